#include "transports/mpi/mpi_process.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include <mpi.h>
#include <unistd.h>

#include "base/fail.hpp"

namespace tiga::transports::mpi {
namespace {

enum class Stage : std::uint8_t { untouched, starting, running, ending, ended };

std::atomic<Stage> stage = Stage::untouched;
std::atomic<bool> job_failed = false;
pid_t owner_process = 0;

bool finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

void enter(Stage next) {
  stage = next;
  stage.notify_all();
}

/// It has a thread of its own, so that the caller can stop waiting for ranks that never start.
/// The thread that starts MPI must also end it.
void own_mpi() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  enter(Stage::running);
  stage.wait(Stage::running);
  MPI_Finalize();
  enter(Stage::ended);
}

void finalize_at_exit() {
  if (stage == Stage::running && getpid() == owner_process && usable()) {
    enter(Stage::ending);
    stage.wait(Stage::ending);
  }
}

/// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void abort_in_finalize_after_failure() {
  const auto on_delete = [](MPI_Comm, int, void*, void*) {
    return job_failed ? MPI_Abort(MPI_COMM_WORLD, 1) : MPI_SUCCESS;
  };
  int key = 0;
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr),
        "MPI_Comm_create_keyval");
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
}

} // namespace

std::string describe(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.data();
}

void check(int code, std::string_view call) {
  if (code != MPI_SUCCESS) {
    fail("{} failed: {}", call, describe(code));
  }
}

bool started() {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag != 0;
}

void start(const comm::Patience& patience) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (stage != Stage::starting && finalized()) {
    reject("MPI was finalized, and cannot start again in this process");
  }
  if (stage == Stage::untouched && !started()) {
    stage = Stage::starting;
    owner_process = getpid();
    std::thread(own_mpi).detach();
  }
  for (comm::Backoff backoff(patience); stage == Stage::starting;) {
    pause_in_start_up(backoff, patience);
  }
  int level = 0;
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_MULTIPLE) {
    reject("Tiga watches its peers from a second thread, so MPI must be started with "
           "MPI_THREAD_MULTIPLE");
  }
  static std::once_flag once;
  std::call_once(once, [] {
    abort_in_finalize_after_failure();
    ensure(std::atexit(finalize_at_exit) == 0, "an exit handler can be registered");
  });
}

void pause_in_start_up(comm::Backoff& backoff, const comm::Patience& patience) {
  try {
    backoff.pause();
    if (backoff.overdue()) {
      fail(PeerFault::silence, "not all ranks started within {:g} s", patience.timeout_seconds);
    }
  } catch (...) {
    note_failure();
    throw;
  }
}

void note_failure() {
  job_failed = true;
}

bool usable() {
  return !job_failed && !finalized();
}

} // namespace tiga::transports::mpi
