// The classes Job and Transfer, and the lane that a transport written in Python serves.

#include <cstring>

#include <pybind11/functional.h>
#include <unistd.h>

#include "api/connect.hpp"
#include "base/hash.hpp"
#include "base/host.hpp"
#include "base/module.hpp"
#include "python/bindings/bindings.hpp"

namespace tiga::python {
namespace {

/// Makes waits and loops run Python's signal handlers.
Job::Interruption heed_signals(RuntimeOptions& options) {
  auto interruption = std::make_shared<std::exception_ptr>();
  options.interrupt = [interruption] {
    const py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) {
      *interruption = std::make_exception_ptr(py::error_already_set());
      fail("process {} on {} was interrupted", getpid(), host_name());
    }
  };
  return interruption;
}

using Text = std::optional<std::string>;

/// Called from any thread when a message is over, with what was received or with what went wrong.
using Finish = std::function<void(const std::optional<py::bytes>& received, const Text& error)>;

/// Queues a send of the bytes, or without them a receive.
using Post = std::function<void(int peer, const std::optional<py::bytes>& sent, Finish finish)>;

/// A message is its stamp and then its bytes.
class PythonLane final : public comm::Transport {
public:
  PythonLane(int rank, int size, Post post) : rank_(rank), size_(size), post_(std::move(post)) {}

  std::string_view name() const override { return "python"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void post(std::span<comm::Posting> batch) override {
    const py::gil_scoped_acquire locked;
    for (comm::Posting& posting : batch) {
      std::optional<py::bytes> sent;
      if (posting.incoming == 0) {
        sent.emplace(nullptr, sizeof posting.stamp + posting.size);
        char* bytes = PyBytes_AS_STRING(sent->ptr());
        std::memcpy(bytes, &posting.stamp, sizeof posting.stamp);
        std::copy_n(static_cast<char*>(posting.data), posting.size, bytes + sizeof posting.stamp);
      }
      post_(posting.peer, sent, std::bind_front(finish, trouble_, &posting));
    }
  }

  void progress() override {
    if (const std::scoped_lock lock(trouble_->mutex); !trouble_->message.empty()) {
      fail(PeerFault::connection, "{}", trouble_->message);
    }
  }

private:
  struct Trouble {
    std::mutex mutex;
    std::string message;
  };

  static void finish(const std::shared_ptr<Trouble>& trouble, comm::Posting* posting,
                     const std::optional<py::bytes>& received, const Text& error) {
    if (error) {
      const std::scoped_lock lock(trouble->mutex);
      trouble->message = *error;
      return;
    }
    if (!received) {
      return comm::settle(*posting);
    }
    const std::string_view bytes = *received;
    const bool matches = bytes.size() == sizeof posting->stamp + posting->size &&
                         std::memcmp(bytes.data(), &posting->stamp, sizeof posting->stamp) == 0;
    if (matches) {
      bytes.copy(static_cast<char*>(posting->data), posting->size, sizeof posting->stamp);
    }
    comm::settle(*posting, matches);
  }

  int rank_;
  int size_;
  Post post_;
  std::shared_ptr<Trouble> trouble_ = std::make_shared<Trouble>();
};

std::unique_ptr<Job> connect(const py::dict& given) {
  const auto take = [&]<class T>(const char* name, T& value) {
    if (given.contains(name) && !given[name].is_none()) {
      value = given[name].cast<T>();
    }
  };
  RuntimeOptions options;
  api::Hosting hosting;
  Post post;
  take("transport", options.transport);
  take("timeout", options.timeout_seconds);
  take("rank", options.rank);
  take("world_size", options.world_size);
  take("rendezvous", options.rendezvous);
  take("bind", options.bind);
  take("token", options.token);
  take("options", options.transport_options);
  take("communicator", options.mpi_communicator);
  take("shared_memory", options.shared_memory);
  take("gpu", options.gpu);
  take("nccl_id", hosting.nccl_id);
  take("hosts", hosting.hosts);
  take("listening", hosting.listening);
  take("post", post);
  if (post) {
    hosting.data_lane = [&] {
      return std::make_unique<PythonLane>(options.rank.value_or(0), options.world_size.value_or(1),
                                          post);
    };
  }
  const Job::Interruption interruption = heed_signals(options);
  try {
    const py::gil_scoped_release unlocked;
    auto state = std::make_shared<api::RuntimeState>(api::connect(options, hosting), options);
    state->comm.close();
    return std::make_unique<Job>(state, interruption);
  } catch (const Error&) {
    std::rethrow_exception(*interruption ? *interruption : std::current_exception());
  }
}

/// Messages of plain bytes. Python keeps the job alive for as long as this.
struct Exchange {
  Job& job;
  comm::Transfer transfer;
  std::vector<comm::Message> receives = {};
};

/// With a `purpose` it is a collective call, and without one it only concerns its peers.
Exchange start(Job& job, const std::vector<std::pair<int, std::string_view>>& sent,
               const std::vector<std::pair<int, std::size_t>>& expected, const Text& purpose) {
  return job.result_of([&](Runtime& runtime) {
    comm::Communicator& comm = runtime.state()->comm;
    const auto checked = [&](int peer) {
      if (peer < 0 || peer >= comm.size() || peer == comm.rank()) {
        reject("rank {} of {} has no peer {}", comm.rank(), comm.size(), peer);
      }
      return peer;
    };
    Exchange exchange{job, comm::Transfer(comm.transport())};
    std::vector<comm::Message> sends;
    sends.reserve(sent.size());
    for (const auto& [peer, bytes] : sent) {
      sends.push_back({checked(peer), Buffer::copy_of(bytes.data(), bytes.size())});
    }
    for (const auto& [peer, size] : expected) {
      exchange.receives.push_back({checked(peer), Buffer::allocate(size)});
    }
    runtime.state()->collective([&] {
      comm.check();
      exchange.transfer.start(sends, exchange.receives,
                              purpose ? comm.enter_call(hash_of(*purpose)) : 0);
    });
    return exchange;
  });
}

/// Other threads can use the job meanwhile, as one must that sends what the peer waits for.
std::vector<py::bytes> wait(Exchange& exchange) {
  comm::Communicator& comm = exchange.job.runtime().state()->comm;
  comm::Backoff backoff(comm.patience());
  for (bool done = false; !done;) {
    exchange.job.use([&](Runtime&) { done = comm.poll_or_pause(exchange.transfer, backoff); });
  }
  std::vector<py::bytes> received;
  received.reserve(exchange.receives.size());
  for (const auto& [peer, bytes] : exchange.receives) {
    received.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return received;
}

void abandon(Runtime& runtime, const std::string& why) {
  try {
    runtime.state()->comm.abort(Error(ErrorKind::failure, why));
  } catch (const Error&) {
    return; // it is the other ranks' to see
  }
}

Strided all_reduce(Job& job, const Strided& array, const std::string& op) {
  const std::map<std::string, Fold> folds{
      {"sum", Fold::sum}, {"min", Fold::min}, {"max", Fold::max}};
  return Strided::of(job.result_of([&](Runtime& runtime) {
    return runtime.all_reduce(array.tensor(), folds.at(op));
  }),
                     array.is_complex);
}

} // namespace

Job::Job(std::shared_ptr<api::RuntimeState> state, Interruption interruption)
    : runtime_(std::make_unique<Runtime>(std::move(state))), interruption_(std::move(interruption)),
      share_of_cores_(runtime_->size() > 1 ? runtime_->threads() : std::numeric_limits<int>::max()),
      process_(getpid()) {}

Job::~Job() {
  if (getpid() != process_) {
    std::ignore = runtime_.release(); // a forked child has the parent's links, and not its threads
  } else if (!runtime_->state()->comm.closed()) {
    abandon(*runtime_, fmt::format("rank {} left the job early", runtime_->rank()));
  }
}

Job& Job::local() {
  // It is never destroyed, since Python frees graphs while the process exits.
  static Job* const job = [] {
    RuntimeOptions options{.transport = "local"};
    const Interruption interruption = heed_signals(options);
    return new Job(std::make_shared<api::RuntimeState>(api::connect(options), options),
                   interruption);
  }();
  return *job;
}

void Job::use(FunctionRef<void(Runtime&)> body) {
  if (runtime_->size() > 1 && getpid() != process_) {
    fail("a forked process cannot use its parent's runtime");
  }
  try {
    const py::gil_scoped_release unlocked;
    const std::scoped_lock lock(mutex_);
    // Torch sets its number of threads through OpenMP.
    const int threads =
        chosen_threads > 0 ? chosen_threads.load() : std::min(openmp_threads(), share_of_cores_);
    runtime_->state()->threads = threads;
    const ThreadScope scope(threads);
    const BudgetScope limits(budget.get());
    body(*runtime_);
  } catch (const Error&) {
    std::rethrow_exception(*interruption_ ? std::exchange(*interruption_, {})
                                          : std::current_exception());
  }
}

void bind_jobs(py::module_& module) {
  module.def("host_key", host_key);
  module.def("has_module", has_module);
  bind_class<Exchange>(module, "Transfer").def("wait", wait);
  bind_class<Job>(module, "Job")
      .def_static("connect", connect)
      .def_property_readonly("rank", [](const Job& job) { return job.runtime().rank(); })
      .def_property_readonly("size", [](const Job& job) { return job.runtime().size(); })
      .def_property_readonly("transport", [](const Job& job) { return job.runtime().transport(); })
      .def_property_readonly("failed", [](const Job& job) { return job.runtime().failed(); })
      .def("gpu", [](const Job& job) { return job.runtime().gpu().ordinal; })
      .def("open",
           [](Job& job, bool overlap) {
             job.use([&](Runtime& runtime) {
               runtime.state()->overlap = overlap;
               runtime.state()->comm.reopen();
             });
           })
      .def("close", [](Job& job) { job.use([](Runtime& runtime) { runtime.close(); }); })
      .def("abort",
           [](Job& job, const std::string& why) {
             job.use([&](Runtime& runtime) { abandon(runtime, why); });
           })
      .def("skip_call",
           [](Job& job) {
             job.use(
                 [](Runtime& runtime) { runtime.state()->comm.enter_call(hash_of("skipped")); });
           })
      .def("start", start, py::keep_alive<0, 1>())
      .def("all_reduce", all_reduce);
}

} // namespace tiga::python
