#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "tiga/buffer.hpp"

namespace tiga::comm {

/// Bytes to send to a peer, or room for exactly the bytes that it will send.
struct Message {
  int peer;
  Buffer bytes;
};

/// Names one collective call: a hash of its number and of what it is meant to do.
using Stamp = std::uint64_t;

/// A batch of sends and receives. It can be started again once it is complete.
///
/// Messages between two ranks are matched in the order in which they were started. A transfer
/// that is destroyed in flight keeps its buffers alive, since a peer may still touch them.
class Transfer {
public:
  virtual ~Transfer() = default;

  /// Never blocks. The buffers belong to the transfer until poll() returns true.
  virtual void start(std::span<const Message> sends, std::span<const Message> receives,
                     Stamp stamp) = 0;

  /// Makes progress and says whether the batch is complete, as one that never started is.
  /// Throws if a message arrives with another stamp or size than its receive.
  virtual bool poll() = 0;
};

/// Moves bytes between the ranks of a job. One thread at a time uses a transport and its transfers.
class Transport {
public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual bool takes_device_memory() const = 0;
  virtual std::unique_ptr<Transfer> make_transfer() = 0;

  /// Collective. The same ranks again, with messages kept apart and usable by another thread.
  virtual std::unique_ptr<Transport> open_control_lane() = 0;

  /// Marks the job as failed: nothing that this rank does from here on may wait for a peer.
  virtual void abort() = 0;
};

/// What a transfer reports when a message is not the one that it expected.
inline constexpr std::string_view disagreement =
    "the ranks disagree: rank {} is in another collective call than rank {}, or passed other "
    "arguments to it";

} // namespace tiga::comm
