// Programs that the builder and the verifier must refuse.

#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

struct Fixture {
  Builder builder;
  Relation graph = builder.relation();
  Value x = builder.input("x", graph.sources, DType::float32, {3});
  Value w = builder.input("w", graph.edges, DType::float32);
  Value count = builder.input("count", DType::int64);

  void refuses(const std::function<Value()>& make, const std::string& cause) {
    check_contains(error_of([&] { builder.finish({{"y", make()}}); }), cause);
  }
};

TEST_CASE_FIXTURE(Fixture, "an error names the operation and its line") {
  const std::string line = std::to_string(__LINE__ + 1);
  const std::string message = error_of([&] { x + w; });
  check_contains(message, "gf_tensor.add (operation 0, ");
  check_contains(message, "builder_test.cpp:" + line + "): it mixes rows of graph.nodes with");
}

TEST_CASE_FIXTURE(Fixture, "tensor operations check their types") {
  refuses([&] { return x * count; }, "mixes float32 with int64");
  refuses([&] { return x + slice(x, 0, 0, 2); }, "[3] and [2] do not broadcast");
  refuses([&] { return exp(count); }, "needs a floating-point value");
  refuses([&] { return count + 0.5; }, "0.5 is not a value of int64");
  refuses([&] { return cast(count, DType::int32) + 5'000'000'000; }, "does not fit int32");
  refuses([&] { return where(x, x, x); }, "needs a boolean");
  refuses([&] { return reshape(x, {2, 2}); }, "[3] cannot become [2, 2]");
  refuses([&] { return slice(x, 0, 2, 4); }, "not a part of an axis of extent 3");
  refuses([&] { return reduce(x, 1); }, "has no axis 1");
  refuses([&] { return broadcast(w, {1 << 13, 1 << 13}); }, "1 to 16777216 elements");
  refuses([&] { return all_reduce(x); }, "must be one item");
  refuses([&] { return x + Value(); }, "before anything was assigned");
  Builder other;
  refuses([&] { return x + other.constant(1, DType::float32); }, "two builders");
}

TEST_CASE_FIXTURE(Fixture, "fields are read only where and how they can be") {
  SUBCASE("a field as a message") {
    refuses([&] { return apply(graph, [&] { return x; }); }, "read fields with at_source");
  }
  SUBCASE("an edge field at a source") {
    refuses([&] { return apply(graph, [&] { return at_source(w); }); }, "cannot be read this way");
  }
  SUBCASE("outside an apply") {
    refuses([&] { return at_source(x); }, "cannot be read this way");
  }
  SUBCASE("a collective on an edge") {
    refuses([&] { return apply(graph, [&] { return all_reduce(at_edge(w)); }); }, "single items");
  }
  SUBCASE("a value that escapes") {
    Value escaped;
    apply(graph, [&] { return escaped = at_source(x); });
    refuses([&] { return escaped + 1; }, "another function or loop body");
  }
}

TEST_CASE_FIXTURE(Fixture, "a loop or a reducer keeps the types of its state") {
  const auto narrowing = [](const Values& state) { return Values{reduce(state[0], 0)}; };
  refuses([&] { return repeat(count, {x}, narrowing)[0]; }, "value 0 of the next state must be");
  Reducer reducer = reducers::sum();
  reducer.combine = [&](const Values& left, const Values&) { return narrowing(left); };
  refuses([&] { return apply(graph, [&] { return at_source(x); }, reducer); }, "result of combine");
}

TEST_CASE_FIXTURE(Fixture, "names are unique") {
  builder.input("x", DType::int32);
  refuses([&] { return x; }, "'x' is empty or used twice");
}

} // namespace
} // namespace tiga::test
