// Both executors against answers that were worked out from the definitions.

#include <cmath>
#include <limits>

#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

void check_numbers(const Tensor& actual, const std::vector<double>& expected) {
  const std::vector<double> got = numbers_of(actual);
  REQUIRE(got.size() == expected.size());
  for (std::size_t index = 0; index < got.size(); ++index) {
    CAPTURE(index);
    CAPTURE(got[index]);
    const bool close = std::abs(got[index] - expected[index]) <= 1e-15 * std::abs(got[index]);
    CHECK((std::isfinite(expected[index])
               ? close && std::isfinite(got[index])
               : got[index] == expected[index] ||
                     (std::isnan(got[index]) && std::isnan(expected[index]))));
  }
}

/// Applies `function` to single items, on both executors.
void check_function(const std::vector<Tensor>& arguments,
                    const std::function<Value(const Values&)>& function,
                    const std::vector<double>& expected) {
  Builder builder;
  Values values;
  Tensors inputs;
  for (const Tensor& argument : arguments) {
    const std::string name = std::to_string(values.size());
    values.push_back(builder.input(name, argument.dtype(), argument.shape()));
    inputs[name] = argument;
  }
  const Program program = builder.finish({{"y", function(values)}});
  Runtime runtime;
  for (const Backend backend : {Backend::reference, tested_backend()}) {
    check_numbers(Executable(runtime, program, {}, backend).run(inputs).at("y").to({}), expected);
  }
}

/// Reduces rows whose messages are given, once plainly and once in a loop, which slices the rows.
void check_reducer(const Reducer& reducer, const std::vector<std::vector<double>>& rows,
                   const std::vector<double>& expected, int messages = 1) {
  Edges edges{std::ssize(rows), {}, {}};
  std::vector<double> sent;
  for (std::int64_t row = 0; row < edges.vertices; ++row) {
    sent.insert(sent.end(), rows[row].begin(), rows[row].end());
    for (std::int64_t edge = 0; edge < std::ssize(rows[row]) / messages; ++edge) {
      edges.add(edge % edges.vertices, row);
    }
  }
  Builder builder;
  const Relation graph = builder.relation();
  const Value all = builder.input("sent", graph.edges, DType::float64, {messages});
  Values fields;
  for (int message = 0; message < messages; ++message) {
    fields.push_back(slice(all, 0, message, message + 1));
  }
  const auto edge = [&] {
    EdgeResults results;
    std::ranges::transform(fields, std::back_inserter(results.messages),
                           [](Value field) { return at_edge(field); });
    return results;
  };
  const auto reduced = [&](const Values&) { return apply(graph, edge, reducer).of_rows; };
  const Values plain = reduced({});
  const Program program =
      builder.finish({{"plain", plain[0]}, {"looped", repeat(1, plain, reduced)[0]}});
  for (const Placement placement : {Placement{.backend = Backend::reference}, {1}, {3}}) {
    const Tensors inputs{{"sent", Tensor::of(sent, {edges.size(), messages})}};
    for (const auto& output : run(program, edges, inputs, placement).outputs) {
      check_numbers(output.second, expected);
    }
  }
}

TEST_CASE("integers wrap, and their division never traps") {
  constexpr std::int32_t lowest = std::numeric_limits<std::int32_t>::min();
  const Tensor left = Tensor::of<std::int32_t>({7, -7, 7, lowest, lowest});
  const Tensor right = Tensor::of<std::int32_t>({2, 2, 0, -1, 1});
  check_function({left, right}, [](const Values& v) { return v[0] / v[1]; },
                 {3, -3, 0, lowest, lowest});
  check_function({left, right}, [](const Values& v) { return v[0] + v[1]; },
                 {9, -5, 7, 2147483647, lowest + 1});
}

TEST_CASE("casts round toward zero and saturate") {
  const Tensor reals = Tensor::of<double>({2.9, -2.9, 1e30, -inf, nan, 0});
  check_function({reals}, [](const Values& v) { return cast(v[0], DType::int32); },
                 {2, -2, 2147483647, -2147483648.0, 0, 0});
  check_function({reals}, [](const Values& v) { return cast(v[0], DType::boolean); },
                 {1, 1, 1, 1, 1, 0});
}

TEST_CASE("NaN wins a minimum or a maximum from either side") {
  const std::vector pair{Tensor::of<double>({nan, 1, 1}), Tensor::of<double>({1, nan, 2})};
  check_function(pair, [](const Values& v) { return minimum(v[0], v[1]); }, {nan, nan, 1});
  check_function(pair, [](const Values& v) { return maximum(v[0], v[1]); }, {nan, nan, 2});
}

TEST_CASE("the math functions have their known values") {
  const std::vector one{Tensor::of<double>({1, 0})};
  check_function(one, [](const Values& v) { return exp(v[0]); }, {2.718281828459045, 1});
  check_function(one, [](const Values& v) { return log(2 * v[0]); }, {0.6931471805599453, -inf});
  check_function(one, [](const Values& v) { return sin(v[0]); }, {0.8414709848078965, 0});
  check_function(one, [](const Values& v) { return cos(v[0]); }, {0.5403023058681398, 1});
  check_function(one, [](const Values& v) { return tanh(v[0]); }, {0.7615941559557649, 0});
  check_function(one, [](const Values& v) { return pow(v[0] + 2, 3); }, {27, 8});
}

TEST_CASE("elements move as their operations say") {
  const std::vector matrix{Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3})};
  check_function(matrix, [](const Values& v) { return reduce(v[0], 0); }, {5, 7, 9});
  check_function(matrix, [](const Values& v) { return reduce(v[0], 1, Fold::max); }, {3, 6});
  check_function(matrix, [](const Values& v) { return concat({slice(v[0], 1, 2, 3), v[0]}, 1); },
                 {3, 1, 2, 3, 6, 4, 5, 6});
  check_function(matrix, [](const Values& v) { return v[0] - slice(v[0], 1, 0, 1); },
                 {0, 1, 2, 0, 1, 2});
}

TEST_CASE("reducers give their results on full, empty and awkward rows") {
  const std::vector<std::vector<double>> rows{{-1, -3}, {}, {0, 2, 3}, {1, nan, 2}};
  check_reducer(reducers::sum(), rows, {-4, 0, 5, nan});
  check_reducer(reducers::product(), rows, {3, 1, 0, nan});
  check_reducer(reducers::mean(), rows, {-2, nan, 5.0 / 3, nan});
  check_reducer(reducers::min(), rows, {-3, inf, 0, nan});
  check_reducer(reducers::max(), rows, {-1, -inf, 3, nan});
}

TEST_CASE("online softmax is stable, and 0 without a finite score") {
  const std::vector<std::vector<double>> scores_and_values{
      {-inf, 5, 0, 7}, {1000, 1, 1000, 3}, {-inf, 1, -inf, 2}, {}, {0, 4, std::log(3), 8}};
  check_reducer(reducers::online_softmax(), scores_and_values, {7, 2, 0, 0, 7}, 2);
}

TEST_CASE("a strict reducer folds from the left in edge order") {
  Reducer digits = reducers::sum().deterministic();
  digits.combine = [](const Values& left, const Values& right) {
    return Values{(10 * left[0]) + right[0]};
  };
  check_reducer(digits, {{3, 1, 4, 1, 5}, {}, {2, 7}}, {31415, 0, 27});
}

} // namespace
} // namespace tiga::test
