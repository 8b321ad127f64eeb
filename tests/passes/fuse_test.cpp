#include "passes/passes.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

/// The operations of `region` that pass over rows.
std::string passes_over_rows(const ir::Program& program, const ir::Region& region) {
  std::string names;
  for (const ir::Op& op : region.ops) {
    CHECK_FALSE(op.is_tensor_op());
    if (op.has_item_regions() && !ir::row_space(program, op).empty()) {
      names += std::string(ir::name_of(op)) + ":" + std::to_string(op.results.size()) + " ";
    }
  }
  return names;
}

TEST_CASE("a PageRank step is one pass, which stores two fields and two totals") {
  const ir::Program program = passes::optimize(programs::pagerank().code());
  const auto loop = std::ranges::find_if(program.body.ops, &ir::Op::is_loop);
  REQUIRE(loop != program.body.ops.end());
  CHECK(passes_over_rows(program, loop->regions.back()) == "gf.apply:4 ");
}

TEST_CASE("what needs a total or a neighbour waits for it, and what is dead is dropped") {
  Builder builder;
  const Relation graph = builder.relation();
  const Value x = builder.input("x", graph.sources, DType::float32);
  const Value squared = x * x;
  const Value scaled = (squared + 1) / reduce_rows(squared);
  apply(graph, [&] { return at_source(x); });
  const Value y = exp(apply(graph, [&] { return at_source(scaled); })) - x;
  const ir::Program program = passes::optimize(builder.finish({{"y", y}}).code());
  CHECK(passes_over_rows(program, program.body) == "gf.map:2 gf.map:1 gf.apply:1 ");
}

} // namespace
} // namespace tiga::test
