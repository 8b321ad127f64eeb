// Run as the ranks of a job, one case at a time: a failed job cannot be followed by another.

#include "api/state.hpp"
#include "base/host.hpp"
#include "tests/comm/conformance.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

RuntimeOptions chosen_transport() {
  RuntimeOptions options{.transport = variable("TIGA_TEST_TRANSPORT"), .shared_memory = false};
  if (const std::string provider = variable("TIGA_TEST_PROVIDER"); !provider.empty()) {
    options.transport_options = {{"provider", provider},
                                 {"register_memory", variable("TIGA_TEST_REGISTER")}};
  }
  return options;
}

void check_base_case(Runtime& runtime) {
  const Graph graph = base_case().spread_over(runtime);
  Builder builder;
  const Relation relation = builder.relation();
  const Value x = builder.input("x", relation.sources, DType::float64);
  const Program sums = builder.finish({{"y", apply(relation, [&] { return at_source(x); })}});
  const auto own = [&](const std::vector<double>& whole) {
    std::vector<double> rows;
    for (const std::uint64_t id : graph.owned_ids()) {
      rows.push_back(whole[id]);
    }
    return rows;
  };
  const Tensor given = Tensor::of(own({1, 2, 4}));
  CHECK(numbers_of(Executable(sums, graph).run({{"x", given}}).at("y")) == own({5, 2, 3}));
  Executable backward(differentiate(sums, {"x"}).joint, graph);
  CHECK(numbers_of(backward.run({{"y.cotangent", given}}).at("x.gradient")) == own({5, 6, 1}));
}

TEST_CASE("conforms") {
  Runtime runtime(chosen_transport());
  comm::Communicator& comm = runtime.state()->comm;
  for (const std::uint64_t largest : {comm.transport().largest_message, std::uint64_t{7}}) {
    comm.transport().largest_message = largest;
    check_transport(comm);
    check_base_case(runtime);
    comm.close();
    comm.reopen();
  }
  runtime.close();
}

TEST_CASE("long") {
  Runtime runtime(chosen_transport());
  check_long_message(runtime.state()->comm, (std::size_t{1} << 31) + 8);
  runtime.close();
}

TEST_CASE("out of step") {
  Runtime runtime(chosen_transport());
  const std::string error =
      error_of([&] { fall_out_of_step(runtime.state()->comm, variable("TIGA_TEST_HOW")); });
  MESSAGE("this rank was told: ", error);
  CHECK(runtime.failed());
}

} // namespace
} // namespace tiga::test
