#pragma once

#include <vector>

#include "comm/transport.hpp"
#include "tiga/buffer.hpp"

namespace tiga::comm {

/// Bytes to send to a peer, or room for exactly the bytes that it will send.
struct Message {
  int peer;
  Buffer bytes;
};

/// Names one collective call: a hash of what it and all calls before it are meant to do.
using Stamp = std::uint64_t;

/// A batch of sends and receives. It can be started again once it is complete, without allocating.
///
/// Messages between two ranks are matched in the order in which they were started. A transfer
/// that is destroyed in flight keeps its buffers for ever, since a peer may still touch them.
///
/// Buffers on a GPU are read and written in the order of this thread's stream. Where the transport
/// takes them as they are, an empty message beside each carries its stamp. Otherwise they go
/// through pinned memory, and start() waits for the stream.
class Transfer {
public:
  explicit Transfer(Transport& transport) : transport_(&transport) {}
  ~Transfer();
  Transfer(Transfer&&) noexcept = default;
  Transfer& operator=(Transfer&&) = delete;

  /// Never waits for a peer. The buffers belong to the transfer until poll() returns true.
  void start(std::span<const Message> sends, std::span<const Message> receives, Stamp stamp);

  /// Makes progress and says whether the batch is complete, as one that never started is.
  /// Throws if a message arrives with another stamp or size than its receive.
  /// With `for_stream` it is enough that later work on this thread's stream will see it complete.
  bool poll(bool for_stream = false);

  /// A rank that an incomplete batch waits for.
  int awaited_peer() const { return postings_.at(settled_).peer; }

private:
  struct Stage {
    Buffer pinned;
    Buffer target; ///< Of a receive.
  };

  void add(const Message& message, bool incoming, Stamp stamp);
  Buffer staged(const Buffer& on_gpu, bool incoming);
  bool settled();

  Transport* transport_;
  std::vector<Posting> postings_;
  std::vector<Buffer> held_;
  std::size_t settled_ = 0;   // the postings before this one are done
  std::vector<Stage> stages_; // kept for the next batch
  std::size_t stages_in_use_ = 0;
  std::optional<Device> staged_from_;
  std::vector<Posting> on_gpu_;
  std::optional<device::Event> done_on_gpu_;
};

/// What a rank reports of a message or a heartbeat that is not the one that it expected.
inline constexpr std::string_view disagreement =
    "the ranks disagree: rank {} is in another collective call than rank {}, or passed other "
    "arguments to it";

} // namespace tiga::comm
