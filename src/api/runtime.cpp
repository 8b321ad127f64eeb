#include "tiga/runtime.hpp"

#include <thread>

#include "api/connect.hpp"
#include "api/launcher.hpp"
#include "api/state.hpp"
#include "base/hash.hpp"
#include "base/host.hpp"
#include "device/memory.hpp"
#include "storage/result_file.hpp"
#include "transports/local/local_transport.hpp"

namespace tiga {
namespace {

constexpr int most_threads = 4096;

void check(const RuntimeOptions& options) {
  if (options.threads < 0 || options.threads > most_threads) {
    reject("the number of threads is {}, but must be from 1 to {}", options.threads, most_threads);
  }
  if (!(options.timeout_seconds > 0)) {
    reject("the timeout is {} s, but must be positive", options.timeout_seconds);
  }
}

std::shared_ptr<api::RuntimeState> join_job(const RuntimeOptions& options) {
  check(options);
  return std::make_shared<api::RuntimeState>(api::connect(options), options);
}

} // namespace

api::RuntimeState::RuntimeState(std::unique_ptr<comm::Communicator> job,
                                const RuntimeOptions& options)
    : connected(std::move(job)), comm(*connected), overlap(options.overlap),
      threads(default_threads(comm)), chosen_gpu(options.gpu), local_rank(local_rank_in(comm)),
      progress(options.progress) {
  comm.share_memory(options.shared_memory && variable("TIGA_SHARED_MEMORY") != "0");
  threads = options.threads > 0 ? options.threads : threads;
  if (options.memory) {
    constexpr std::size_t unlimited = Budget::unlimited;
    budget = std::make_shared<Budget>(
        Budget::ByTier{*options.memory, unlimited, unlimited, unlimited}, options.scratch_folder);
    budget->overflows = true;
  }
  // The ranks have just met, so their timelines start together.
  if (options.trace) {
    trace.start();
  }
}

void api::RuntimeState::insist_on(DType dtype, std::span<const std::int64_t> shape) {
  comm.enter_call(hash_of({reinterpret_cast<const char*>(shape.data()), shape.size_bytes()},
                          static_cast<std::uint64_t>(dtype)));
}

Runtime::Runtime(const RuntimeOptions& options) : Runtime(join_job(options)) {}

Runtime::~Runtime() {
  try {
    if (std::uncaught_exceptions() > exceptions_at_start_ && !state_->all_know_last_error) {
      state_->collective([&] { fail("rank {} left the job with an exception", rank()); });
    }
    close();
  } catch (const std::exception&) {
    return; // the other ranks have the error, and close() is the way to see it here
  }
}

void Runtime::run_on_threads(int ranks, const std::function<void(Runtime&)>& body,
                             const RuntimeOptions& options) {
  if (ranks < 1 || ranks > most_threads) {
    reject("the number of ranks is {}, but must be from 1 to {}", ranks, most_threads);
  }
  check(options);
  auto transports = transports::connect_local(ranks);
  std::vector<std::exception_ptr> errors(ranks);
  const auto run_rank = [&](int rank) {
    try {
      auto job = std::make_unique<comm::Communicator>(
          std::move(transports[rank]), comm::Patience{options.timeout_seconds, options.interrupt});
      Runtime runtime(std::make_shared<api::RuntimeState>(std::move(job), options));
      runtime.state_->collective([&] { body(runtime); });
      runtime.close();
    } catch (...) {
      errors[rank] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads.emplace_back(run_rank, rank);
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) {
      std::rethrow_exception(error);
    }
  }
}

int Runtime::rank() const {
  return state_->comm.rank();
}

int Runtime::size() const {
  return state_->comm.size();
}

int Runtime::threads() const {
  return state_->threads;
}

std::string_view Runtime::transport() const {
  return state_->comm.transport().name();
}

bool Runtime::failed() const {
  return state_->comm.failed();
}

Device Runtime::gpu() const {
  return state_->gpu();
}

Tensor Runtime::all_reduce(const Tensor& tensor, Fold fold) {
  return state_->collective([&] {
    state_->insist_on(tensor.dtype(), tensor.shape());
    const auto room = [&] {
      return device::passing_buffer(tensor.device(), tensor.buffer().size());
    };
    const Buffer values = room();
    device::copy(values, tensor.buffer());
    comm::all_reduce(state_->comm, values, room(), tensor.dtype(), fold);
    if (size() > 1) {
      state_->comm.finish(tensor.device());
    }
    return Tensor(tensor.dtype(), tensor.shape(), values);
  });
}

Tensor Runtime::all_gather(const Tensor& tensor) {
  return state_->collective([&] {
    Shape shape = tensor.shape();
    state_->insist_on(tensor.dtype(), shape);
    shape.insert(shape.begin(), size());
    return Tensor(tensor.dtype(), shape,
                  comm::all_gather_bytes(state_->comm, tensor.buffer().to({})))
        .to(tensor.device());
  });
}

void Runtime::agree(const std::function<void()>& step) {
  state_->collective([&] { comm::agree(state_->comm, step); });
}

void Runtime::require_same(std::string_view what, std::string_view content) {
  state_->collective([&] { comm::require_same(state_->comm, what, content); });
}

void Runtime::write_trace(const std::string& path) {
  state_->collective([&] {
    const std::string text = (rank() == 0 ? "{\"traceEvents\":[\n" : ",\n") +
                             state_->trace.events(rank()) + (rank() + 1 == size() ? "\n]}\n" : "");
    storage::write_text(state_->comm, path, text);
  });
}

void Runtime::close() {
  state_->comm.close();
}

} // namespace tiga
