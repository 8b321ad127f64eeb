#include "transports/plugin/plugin_transport.hpp"

#include <optional>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/rows.hpp"
#include "comm/collectives.hpp"

namespace tiga::transports {
namespace {

/// The job that a plugin sees, with what its functions need behind it.
struct Job : TigaJob {
  const TigaTransport& plugin;
  PluginOptions options;
  comm::Communicator* comm = nullptr; // while the plugin opens
  mutable std::optional<Error> error = {};

  static const Job& of(const TigaJob* job) { return *static_cast<const Job*>(job); }

  [[noreturn]] void throw_error() const {
    const std::string unexplained = fmt::format("the transport {} failed", plugin.name);
    throw std::exchange(error, std::nullopt).value_or(Error(ErrorKind::failure, unexplained));
  }
};

const char* find_option(const TigaJob* job, const char* name) {
  const auto& given = Job::of(job).options.given;
  const auto found = given.find(name);
  return found == given.end() ? nullptr : found->second.c_str();
}

int gather(const TigaJob* job, const void* own, void* all, std::size_t size) {
  try {
    ensure(Job::of(job).comm != nullptr, "a plugin gathers only while it opens");
    const Buffer gathered = comm::all_gather_bytes(*Job::of(job).comm, Buffer::copy_of(own, size));
    copy_bytes(static_cast<std::byte*>(all), gathered.data(), gathered.size());
    return 0;
  } catch (...) {
    Job::of(job).error = current_error();
    return 1;
  }
}

void note_reason(const TigaJob* given, std::int32_t peer, const char* reason) {
  const Job& job = Job::of(given);
  if (!job.error) {
    const std::string what =
        peer < 0 ? fmt::format("the transport {} failed on rank {}", job.plugin.name, job.rank)
                 : fmt::format("rank {} died, left or is cut off from rank {}", peer, job.rank);
    job.error.emplace(ErrorKind::failure, fmt::format("{}: {}", what, reason), std::nullopt,
                      peer < 0 ? PeerFault::none : PeerFault::connection);
  }
}

class PluginTransport final : public comm::Transport {
public:
  PluginTransport(const TigaTransport& plugin, comm::Communicator& comm, PluginOptions options)
      : job_{
            {comm.rank(), comm.size(), 0, nullptr, options.bound, find_option, gather, note_reason},
            plugin,
            std::move(options),
            &comm} {
    comm::require_same(comm, "the transport", plugin.name);
    const Array<std::uint64_t> hosts = comm::all_gather(comm, host_key());
    job_.on_one_host = std::ranges::count(hosts, hosts[0]) == comm.size();
    if (job_.options.address.empty() && job_.on_one_host != 0) {
      job_.options.address = "127.0.0.1";
    }
    job_.address = job_.options.address.c_str();
    state_ = plugin.open(&job_, &largest_message);
    job_.comm = nullptr;
    if (state_ == nullptr) {
      job_.throw_error();
    }
    largest_message = std::max<std::uint64_t>(largest_message, 1);
  }

  ~PluginTransport() override { job_.plugin.close(state_); }

  std::string_view name() const override { return job_.plugin.name; }
  int rank() const override { return job_.rank; }
  int size() const override { return job_.size; }

  void post(std::span<comm::Posting> batch) override {
    if (job_.plugin.post(state_, batch.data(), batch.size()) != 0) {
      job_.throw_error();
    }
  }

  void progress() override {
    if (job_.plugin.progress(state_) != 0) {
      job_.throw_error();
    }
  }

private:
  Job job_;
  void* state_ = nullptr;
};

} // namespace

const TigaTransport& checked_plugin(void* entry, const std::map<std::string, std::string>& given) {
  const TigaTransport* plugin = reinterpret_cast<decltype(&tiga_transport_plugin)>(entry)();
  if (plugin == nullptr || plugin->version != TIGA_TRANSPORT_VERSION) {
    reject("the transport plugin is for version {} of the interface, and this is version {}",
           plugin == nullptr ? 0 : plugin->version, TIGA_TRANSPORT_VERSION);
  }
  if (plugin->name == nullptr || plugin->open == nullptr || plugin->post == nullptr ||
      plugin->progress == nullptr || plugin->close == nullptr) {
    reject("the transport plugin lacks its name or one of its functions");
  }
  std::vector<std::string_view> taken;
  for (const char* const* name = plugin->options; name != nullptr && *name != nullptr; ++name) {
    taken.emplace_back(*name);
  }
  for (const auto& [name, value] : given) {
    if (std::ranges::count(taken, name) == 0) {
      reject("the transport {} has no option {}; it has {}", plugin->name, excerpt(name),
             taken.empty() ? "none" : fmt::format("{}", fmt::join(taken, ", ")));
    }
  }
  return *plugin;
}

std::unique_ptr<comm::Transport> open_plugin(const TigaTransport& plugin, comm::Communicator& comm,
                                             PluginOptions options) {
  auto transport = std::make_unique<PluginTransport>(plugin, comm, std::move(options));
  // Both ends of a message must cut it into the same pieces.
  transport->largest_message = std::ranges::min(comm::all_gather(comm, transport->largest_message));
  return transport;
}

} // namespace tiga::transports
