// Run under mpirun, one case at a time: a failed job cannot be followed by another.

#include "base/module.hpp"
#include "tests/comm/conformance.hpp"
#include "tests/support/support.hpp"
#include "transports/mpi/mpi_transport.hpp"

namespace tiga::test {
namespace {

std::unique_ptr<comm::Transport> connect(const transports::MpiOptions& options) {
  std::unique_ptr<comm::Transport> transport;
  reinterpret_cast<decltype(&tiga_connect_mpi)>(module_symbol("mpi", "tiga_connect_mpi", "MPI"))(
      options, transport);
  return transport;
}

TEST_CASE("conforms") {
  for (const transports::MpiOptions options : {transports::MpiOptions(), {.piece_bytes = 7}}) {
    comm::Communicator comm(connect(options), 60);
    check_transport(comm);
    comm.close();
  }
}

void report_error(std::string_view how) {
  comm::Communicator comm(connect({}), 60);
  MESSAGE("this rank was told: ", error_of([&] { fall_out_of_step(comm, how); }));
  CHECK(comm.failed());
}

TEST_CASE("call") {
  report_error("call");
}

TEST_CASE("size") {
  report_error("size");
}

TEST_CASE("skip") {
  report_error("skip");
}

TEST_CASE("error") {
  report_error("error");
}

} // namespace
} // namespace tiga::test
