#include <thread>

#include "comm/collectives.hpp"
#include "tests/comm/conformance.hpp"
#include "tests/support/support.hpp"
#include "transports/local/local_transport.hpp"

namespace tiga::test {
namespace {

/// Each rank's error. The ranks from `alive` on never show any sign of life.
std::vector<std::string> errors_of(int ranks, double timeout,
                                   const std::function<void(comm::Communicator&)>& body,
                                   std::optional<int> alive = {}) {
  auto transports = transports::connect_local(ranks);
  std::vector<std::string> errors(alive.value_or(ranks));
  std::vector<std::jthread> threads;
  threads.reserve(errors.size());
  for (std::size_t rank = 0; rank < errors.size(); ++rank) {
    threads.emplace_back([&, rank] {
      comm::Communicator comm(std::move(transports[rank]), {timeout});
      errors[rank] = error_of([&] {
        body(comm);
        comm.close();
      });
    });
  }
  threads.clear();
  return errors;
}

void check_all_contain(const std::vector<std::string>& errors, const std::string& part) {
  for (const std::string& error : errors) {
    check_contains(error, part);
  }
}

TEST_CASE("the local transport conforms") {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    check_all_contain(errors_of(ranks, 60, check_transport), "(no error)");
  }
}

TEST_CASE("a rank that falls out of step is an error on every rank") {
  for (const int ranks : {2, 3, 8}) {
    for (const std::string_view how : {"call", "size", "skip", "error"}) {
      const auto body = [&](comm::Communicator& comm) { fall_out_of_step(comm, how); };
      check_all_contain(errors_of(ranks, 60, body), how == "error" ? "gives up" : "ranks disagree");
    }
  }
}

TEST_CASE("ranks that only wait for each other find out from the heartbeats") {
  const auto body = [](comm::Communicator& comm) {
    const comm::Message receive{1 - comm.rank(), Buffer::allocate(8)};
    comm.exchange({}, {&receive, 1}, comm.enter_call(comm.rank()));
  };
  check_all_contain(errors_of(2, 60, body), "ranks disagree");
}

TEST_CASE("every rank is told which one is silent") {
  const auto wait = [](comm::Communicator& comm) { comm::barrier(comm, "test"); };
  check_all_contain(errors_of(8, 1, wait, 7), "rank 7 has been silent for 1 s");
}

TEST_CASE("a rank that is busy for longer than the timeout is waited for") {
  const auto body = [](comm::Communicator& comm) {
    std::this_thread::sleep_for(std::chrono::seconds(comm.rank() == 1 ? 3 : 0));
  };
  check_all_contain(errors_of(3, 1, body), "(no error)");
}

TEST_CASE("an exception on one rank ends the job with its message") {
  const auto body = [](Runtime& runtime) {
    if (runtime.rank() == 2) {
      throw std::runtime_error("the user's own fault");
    }
    runtime.all_reduce(Tensor::scalar(1.0), Fold::sum);
  };
  CHECK(error_of([&] { Runtime::run_on_threads(3, body); }) == "the user's own fault");
}

} // namespace
} // namespace tiga::test
