#include "transports/nccl/nccl_transport.hpp"

#include "base/fail.hpp"
#include "base/host.hpp"
#include "device/memory.hpp"
#include "transports/nccl/nccl.hpp"

namespace tiga::transports {
namespace {

using comm::Posting;

void check_status(const Nccl& nccl, int status, std::string_view action) {
  if (status != Nccl::success && status != Nccl::in_progress) {
    fail(status == Nccl::remote_error ? PeerFault::connection : PeerFault::none,
         "NCCL cannot {}: {}. {}", action, nccl.describe(status), nccl.last_error(nullptr));
  }
}

/// The communicator does not block, since only such a one can be aborted while it connects.
class Link final : public NcclLink, public std::enable_shared_from_this<Link> {
public:
  Link(Nccl nccl, NcclOptions options)
      : nccl_(std::move(nccl)), options_(std::move(options)),
        stream_(device::side_stream(options_.device)), ready_(options_.device) {}

  /// Ending it in good order would wait for the other ranks. All of its work is over by now.
  ~Link() override { abort(); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  Device gpu() const { return options_.device; }

  void open() {
    Nccl::Id id{};
    if (options_.id.size() != id.bytes.size()) {
      reject("an NCCL id has {} bytes, but {} were given", id.bytes.size(), options_.id.size());
    }
    options_.id.copy(id.bytes.data(), id.bytes.size());
    const device::Context context(gpu());
    Nccl::Config config;
    check_status(nccl_, nccl_.create(&handle_, options_.size, id, options_.rank, &config), "start");
    meet([&] { return !is_busy(); });
  }

  Buffer all_gather(const Buffer& own) override {
    const Buffer all = device::lasting_buffer(gpu(), own.size() * options_.size);
    const auto part = [&](int rank) { return all.slice(rank * own.size(), own.size()); };
    device::copy(part(options_.rank), own);
    std::vector<Posting> batch;
    for (int peer = 0; peer < options_.size; ++peer) {
      if (peer != options_.rank) {
        batch.push_back({part(peer).data(), own.size(), 0, peer, 1, TIGA_PENDING});
        batch.push_back({part(options_.rank).data(), own.size(), 0, peer, 0, TIGA_PENDING});
      }
    }
    const device::Event done(gpu());
    post(batch, done, [&] { meet([&] { return !is_busy(); }); });
    meet([&] { return !is_busy() && done.reached(); });
    return all.to({});
  }

  std::unique_ptr<comm::Transport> beside(std::unique_ptr<comm::Transport> host_lane,
                                          std::function<void()> check) override;

  /// `await_queued` must return only once is_busy() is false.
  void post(std::span<const Posting> batch, const device::Event& done,
            FunctionRef<void()> await_queued) {
    const device::Context context(gpu());
    is_busy();
    ready_.record();
    ready_.precede(stream_.get());
    // One group, because a send may wait for its receive.
    check_status(nccl_, nccl_.open_group(), "start an exchange");
    int status = Nccl::success;
    for (const Posting& message : batch) {
      const auto [data, size, stamp, peer, incoming, pending] = message;
      const int result =
          incoming != 0 ? nccl_.receive(data, size, Nccl::byte_type, peer, handle_, stream_.get())
                        : nccl_.send(data, size, Nccl::byte_type, peer, handle_, stream_.get());
      status = result == Nccl::success || result == Nccl::in_progress ? status : result;
    }
    const int closed = nccl_.close_group();
    check_status(nccl_, status == Nccl::success ? closed : status, "start an exchange");
    await_queued();
    done.record(stream_.get());
  }

  /// Whether NCCL is still queuing the last call. It throws if the communicator has failed.
  bool is_busy() const {
    if (handle_ == nullptr) {
      fail("the NCCL communicator of rank {} was aborted", options_.rank);
    }
    int state = Nccl::success;
    check_status(nccl_, nccl_.get_state(handle_, &state), "tell its state");
    check_status(nccl_, state, "go on");
    return state == Nccl::in_progress;
  }

  const comm::Patience& patience() const { return options_.patience; }

  /// Ends the kernels that wait for a peer, so that the GPU can go on.
  void abort() {
    if (Nccl::Handle handle = std::exchange(handle_, nullptr)) {
      device::release_on(gpu(), [&](const device::Context&) { nccl_.abort(handle); });
    }
  }

private:
  /// While the ranks meet, nothing tells a busy one from a missing one.
  void meet(FunctionRef<bool()> is_over) {
    for (comm::Backoff backoff(options_.patience); !is_over(); backoff.pause()) {
      if (backoff.overdue()) {
        fail(PeerFault::silence, "rank {} has waited {:g} s for the other ranks to join NCCL",
             options_.rank, options_.patience.timeout_seconds);
      }
    }
  }

  Nccl nccl_;
  NcclOptions options_;
  device::Owned stream_;
  device::Event ready_;
  Nccl::Handle handle_ = nullptr;
};

class NcclTransport final : public comm::Transport {
public:
  NcclTransport(std::shared_ptr<Link> link, std::unique_ptr<Transport> host_lane,
                std::function<void()> check)
      : host_lane_(std::move(host_lane)), link_(std::move(link)), check_(std::move(check)) {
    largest_message = host_lane_->largest_message;
  }

  std::string_view name() const override { return "nccl"; }
  int rank() const override { return host_lane_->rank(); }
  int size() const override { return host_lane_->size(); }
  std::optional<Device> gpu() const override { return link_->gpu(); }

  void post(std::span<Posting> batch) override { host_lane_->post(batch); }

  void post_on_gpu(std::span<const Posting> batch, const device::Event& done) override {
    link_->post(batch, done, [&] {
      for (comm::Backoff backoff(link_->patience()); link_->is_busy(); backoff.pause()) {
        host_lane_->progress();
        check_();
      }
    });
  }

  void progress() override {
    host_lane_->progress();
    link_->is_busy();
  }

  void abort() override {
    host_lane_->abort();
    link_->abort();
  }

private:
  std::unique_ptr<Transport> host_lane_;
  std::shared_ptr<Link> link_;
  std::function<void()> check_;
};

std::unique_ptr<comm::Transport> Link::beside(std::unique_ptr<comm::Transport> host_lane,
                                              std::function<void()> check) {
  return std::make_unique<NcclTransport>(shared_from_this(), std::move(host_lane),
                                         std::move(check));
}

class LoadedLibrary final : public NcclLibrary {
public:
  explicit LoadedLibrary(const std::string& path)
      : nccl_{device::Library(path.empty() ? variable("TIGA_NCCL_LIBRARY") : path, {"libnccl.so.2"},
                              "install NCCL or its wheel, or set TIGA_NCCL_LIBRARY")} {}

  std::string path() const override { return nccl_.from.path(); }

  int version() const override {
    int version = 0;
    check_status(nccl_, nccl_.get_version(&version), "tell its version");
    return version;
  }

  std::string new_id() const override {
    Nccl::Id id{};
    check_status(nccl_, nccl_.get_id(&id), "make an id");
    return {id.bytes.begin(), id.bytes.end()};
  }

  std::shared_ptr<NcclLink> connect(const NcclOptions& options) const override {
    const auto link = std::make_shared<Link>(nccl_, options);
    link->open();
    return link;
  }

private:
  Nccl nccl_;
};

} // namespace
} // namespace tiga::transports

void tiga_load_nccl(const std::string& path,
                    std::unique_ptr<tiga::transports::NcclLibrary>& library) {
  library = std::make_unique<tiga::transports::LoadedLibrary>(path);
}
