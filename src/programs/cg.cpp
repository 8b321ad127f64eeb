#include <limits>

#include "tiga/builder.hpp"
#include "tiga/programs.hpp"

namespace tiga::programs {
namespace {

/// The parts of the loop's state. `curvature` is that of the last direction.
enum Part : std::uint8_t { solution, residual, direction, rho, squares, curvature };

/// This rank's part, in float64 whatever the dtype.
Value dot(Value left, Value right) {
  return reduce_rows(cast(left, DType::float64) * cast(right, DType::float64));
}

} // namespace

Program cg(const CgOptions& options) {
  const DType dtype = options.dtype;
  const Reducer sum = options.deterministic ? reducers::sum().deterministic() : reducers::sum();
  Builder builder;
  const Relation graph = builder.relation();
  const Value tolerance = builder.input("tolerance", DType::float64);
  const Value limit = builder.input("iterations", DType::int64);
  const Value one = builder.constant(1, dtype);
  const Value weight =
      options.weighted ? cast(builder.input("weight", graph.edges, DType::float64), dtype) : one;
  const auto entry = [&] { return options.weighted ? at_edge(weight) : one; };
  const Value given =
      options.from_ones ? apply(graph, entry, sum) : builder.input("b", graph.sources, dtype);
  const Value largest = all_reduce(reduce_rows(abs(given), Fold::max), Fold::max);
  require(largest < std::numeric_limits<double>::infinity(), ErrorKind::input,
          "cg needs a finite right-hand side, but this one has {}", {largest});
  const Value unit = where(largest > 0, largest, 1); // in which no square overflows or vanishes
  const Value b = given / unit;

  Value scale = one;
  if (options.jacobi) {
    const Value id = builder.input("id", graph.sources, DType::int64);
    const Value diagonal = apply(
        graph, [&] { return where(equal(at_source(id), at_destination(id)), entry(), 0); }, sum);
    const Value least = all_reduce(reduce_rows(diagonal, Fold::min), Fold::min);
    require(least > 0, ErrorKind::failure,
            "cg needs a symmetric positive definite matrix, but this one has {} on its diagonal",
            {least});
    scale = 1 / diagonal;
  }
  const Values totals = all_reduce({dot(b, b * scale), dot(b, b)});
  const Value enough = tolerance * tolerance * totals[1];

  const auto step = [&](const Values& now) {
    const Value p = now[direction];
    const Value q = apply(graph, [&] { return entry() * at_source(p); }, sum);
    const Value pq = all_reduce(dot(p, q));
    const Value alpha = cast(now[rho] / pq, dtype);
    const Value r = now[residual] - (alpha * q);
    const Values next = all_reduce({dot(r, r * scale), dot(r, r)});
    const Value turned = (cast(next[0] / now[rho], dtype) * p) + (r * scale);
    return Values{now[solution] + (alpha * p), r, turned, next[0], next[1], pq};
  };
  const WhileResults last = while_loop(
      limit,
      {spread(builder.constant(0, dtype), graph.sources), b, b * scale, totals[0], totals[1],
       builder.constant(1, DType::float64)},
      [&](const Values& now) { return (now[squares] > enough) & (now[curvature] > 0); }, step);

  require(last.state[curvature] > 0, ErrorKind::failure,
          "cg broke down in step {}: p'Ap is {}, so the matrix is not symmetric positive definite",
          {last.iterations, last.state[curvature]});
  const Value relative = where(totals[1] > 0, sqrt(last.state[squares] / totals[1]), 0);
  require(last.state[squares] <= enough, ErrorKind::failure,
          "cg did not converge: the relative residual is {} after {} steps, and the tolerance is "
          "{}; allow more steps, or check that the matrix is symmetric",
          {relative, last.iterations, tolerance});
  return builder.finish({{"x", last.state[solution] * unit},
                         {"iterations", last.iterations},
                         {"residual", relative}});
}

} // namespace tiga::programs
