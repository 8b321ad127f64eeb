// The libfabric transport. It is a plugin on the C interface, as a third party's would be.

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include <rdma/fi_tagged.h>

#include "base/fail.hpp"
#include "transports/fabric/endpoint.hpp"

namespace tiga::transports::fabric {
namespace {

// A tag is the sender's rank and then the stamp. A receive ignores the stamp and compares it
// afterwards, so that a message of another call is an error and not a hang.
constexpr int stamp_bits = 28;
constexpr std::uint64_t stamp_mask = (std::uint64_t{1} << stamp_bits) - 1;

std::uint64_t tag_of(int sender, const TigaMessage& message) {
  return (static_cast<std::uint64_t>(sender) << stamp_bits) | (message.stamp & stamp_mask);
}

struct Operation : fi_context2 {
  TigaMessage* message = nullptr;
  Owned<fid_mr> registration;
};

/// The messages to a peer, or those from it.
struct Line {
  std::size_t submitted = 0;
  std::size_t finished = 0;
  std::size_t barrier = 0; ///< How many must finish before another is submitted.
  bool stalled = false;    ///< During one pass over the backlog.
};

class Fabric {
public:
  explicit Fabric(const TigaJob& job) : job_(job), own_(job), lines_(std::size_t{2} * job.size) {
    if (job.size > 1 << (tag_bits - stamp_bits)) {
      fail("it has room for {} ranks", 1 << (tag_bits - stamp_bits));
    }
    const char* forced = job.option(&job, "register_memory");
    registers_ = (own_.info->domain_attr->mr_mode & FI_MR_LOCAL) != 0 ||
                 (forced != nullptr && std::string_view(forced) == "always");
  }

  /// Operations that are still pending end with the endpoint, before their registrations do.
  ~Fabric() { own_.endpoint.reset(); }
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  const TigaJob& job() const { return job_; }
  std::uint64_t largest_message() const { return own_.info->ep_attr->max_msg_size; }

  void post(TigaMessage& message) {
    if (spare_.empty()) {
      spare_.push_back(&operations_.emplace_back());
    }
    Operation& operation = *backlog_.emplace_back(spare_.back());
    spare_.pop_back();
    operation.message = &message;
    if (registers_ && message.size > 0) {
      operation.registration = registered(message);
    }
  }

  /// A provider refuses work while its queue is full or it is still connecting. What it refuses
  /// holds up only the later messages of that peer and direction.
  void submit_backlog() {
    std::erase_if(backlog_, [&](Operation* operation) {
      Line& line = line_of(*operation);
      line.stalled = line.stalled || line.finished < line.barrier || !submit(*operation, line);
      return !line.stalled;
    });
    for (const Operation* operation : backlog_) {
      line_of(*operation).stalled = false;
    }
  }

  void read_completions() {
    std::array<fi_cq_tagged_entry, 16> entries;
    const ssize_t count = fi_cq_read(own_.completions.get(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) {
      read_error();
    } else if (count != -FI_EAGAIN) {
      check(count, "fi_cq_read");
    }
    for (ssize_t index = 0; index < count; ++index) {
      const fi_cq_tagged_entry& entry = entries.at(index);
      Operation& operation = operation_of(entry.op_context);
      const TigaMessage& message = *operation.message;
      finish(operation, message.incoming == 0 || (entry.len == message.size &&
                                                  entry.tag == tag_of(message.peer, message)));
    }
  }

private:
  static Operation& operation_of(void* context) {
    return *static_cast<Operation*>(static_cast<fi_context2*>(context));
  }

  Line& line_of(const Operation& operation) {
    return lines_[(2 * operation.message->peer) + operation.message->incoming];
  }

  /// Providers that need this keep a cache, so registering a halo's buffer again is cheap.
  Owned<fid_mr> registered(const TigaMessage& message) {
    fid_mr* region = nullptr;
    check(fi_mr_reg(own_.domain.get(), message.data, message.size,
                    message.incoming != 0 ? FI_RECV : FI_SEND, 0, ++keys_, 0, &region, nullptr),
          "fi_mr_reg");
    Owned<fid_mr> registration(region);
    if ((own_.info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
      check(fi_mr_bind(region, &own_.endpoint->fid, 0), "fi_mr_bind");
      check(fi_mr_enable(region), "fi_mr_enable");
    }
    return registration;
  }

  bool submit(Operation& operation, Line& line) {
    const TigaMessage& message = *operation.message;
    const bool incoming = message.incoming != 0;
    // The provider shm never confirms the delivery of an empty message.
    const bool ends_window =
        line.submitted + 1 >= line.barrier + window_ && (incoming || message.size > 0);
    void* descriptor = operation.registration ? fi_mr_desc(operation.registration.get()) : nullptr;
    const iovec bytes{message.data, message.size};
    const fi_msg_tagged request{&bytes,
                                &descriptor,
                                1,
                                incoming ? FI_ADDR_UNSPEC : message.peer,
                                tag_of(incoming ? message.peer : job_.rank, message),
                                incoming ? stamp_mask : 0,
                                static_cast<fi_context2*>(&operation),
                                0};
    const std::uint64_t wait = ends_window && awaits_receivers_ ? FI_DELIVERY_COMPLETE : 0;
    const ssize_t result = incoming
                               ? fi_trecvmsg(own_.endpoint.get(), &request, FI_COMPLETION)
                               : fi_tsendmsg(own_.endpoint.get(), &request, FI_COMPLETION | wait);
    if (result == -FI_EAGAIN) {
      return false;
    }
    if (result < 0) {
      lose(message.peer, static_cast<int>(-result));
    }
    ++line.submitted;
    line.barrier = ends_window ? line.submitted : line.barrier;
    return true;
  }

  void read_error() {
    fi_cq_err_entry entry{};
    check(fi_cq_readerr(own_.completions.get(), &entry, 0), "fi_cq_readerr");
    if (entry.op_context == nullptr) {
      lose(-1, entry.err);
    }
    Operation& operation = operation_of(entry.op_context);
    if (entry.err != FI_ETRUNC) {
      lose(operation.message->peer, entry.err);
    }
    finish(operation, false);
  }

  [[noreturn]] void lose(int peer, int error) const {
    job_.report(&job_, peer, fi_strerror(error));
    fail("a message failed");
  }

  void finish(Operation& operation, bool matches) {
    ++line_of(operation).finished;
    operation.registration.reset();
    operation.message->status = matches ? TIGA_DONE : TIGA_MISMATCH;
    spare_.push_back(&operation);
  }

  const TigaJob& job_;
  Endpoint own_;
  /// A line pauses after so many messages, so that no peer fills the queues that all share.
  std::size_t window_ = std::max<std::size_t>(own_.info->rx_attr->size / 2 / job_.size, 1);
  /// The provider shm stalls for good once too many messages wait for their receives.
  bool awaits_receivers_ = std::string_view(own_.info->fabric_attr->prov_name) == "shm";
  bool registers_ = false;
  std::uint64_t keys_ = 0;
  std::deque<Operation> operations_;
  std::vector<Operation*> spare_;
  std::vector<Operation*> backlog_;
  std::vector<Line> lines_;
};

/// No exception may cross the C interface.
template <class Body> int reported(const TigaJob& job, Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    job.report(&job, -1, error.what());
    return 1;
  }
}

void* open(const TigaJob* job, std::uint64_t* largest_message) {
  Fabric* fabric = nullptr;
  reported(*job, [&] {
    fabric = new Fabric(*job);
    *largest_message = std::min(*largest_message, fabric->largest_message());
  });
  return fabric;
}

int post(void* state, TigaMessage* messages, std::size_t count) {
  Fabric& fabric = *static_cast<Fabric*>(state);
  return reported(fabric.job(), [&] {
    std::for_each_n(messages, count, [&](TigaMessage& message) { fabric.post(message); });
    fabric.submit_backlog();
  });
}

int progress(void* state) {
  Fabric& fabric = *static_cast<Fabric*>(state);
  return reported(fabric.job(), [&] {
    fabric.read_completions();
    fabric.submit_backlog();
  });
}

void close(void* state) {
  delete static_cast<Fabric*>(state);
}

} // namespace
} // namespace tiga::transports::fabric

const TigaTransport* tiga_transport_plugin() {
  namespace fabric = tiga::transports::fabric;
  static constexpr std::array<const char*, 3> options{"provider", "register_memory", nullptr};
  static constexpr TigaTransport transport{TIGA_TRANSPORT_VERSION, "fabric",     options.data(),
                                           fabric::open,           fabric::post, fabric::progress,
                                           fabric::close};
  return &transport;
}
