#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "device/stream.hpp"
#include "tiga/transport.h"

namespace tiga::comm {

/// A send or a receive in a transport's hands. The C interface has its contract.
using Posting = TigaMessage;

/// Ends a posting, from any thread. `matches` is false for a receive that met another message.
inline void settle(Posting& posting, bool matches = true) {
  std::atomic_ref(posting.status)
      .store(matches ? TIGA_DONE : TIGA_MISMATCH, std::memory_order_release);
}

/// Moves bytes between the ranks of a job. One thread at a time uses it, and no call blocks.
class Transport {
public:
  virtual ~Transport() = default;

  virtual std::string_view name() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void post(std::span<Posting> batch) = 0;

  /// The GPU whose memory it takes, if there is one. Messages of any other are staged on the host.
  virtual std::optional<Device> gpu() const { return {}; }

  /// Queues messages in that memory to follow this thread's stream, and moves `done` to their end.
  /// It leaves their status alone. It may wait for a peer that it has not talked to before.
  virtual void post_on_gpu(std::span<const Posting> /*batch*/, const device::Event& /*done*/) {}

  /// Moves all postings along. It throws if a peer that one of them needs is lost.
  virtual void progress() = 0;

  /// Marks the job as failed: nothing that this rank does from here on may wait for a peer.
  virtual void abort() {}

  /// Longer messages are posted in pieces, since many libraries count bytes in an `int`.
  std::uint64_t largest_message = std::uint64_t{1} << 30;
};

/// Two transports between the same ranks, which two threads can use at once.
struct Lanes {
  std::unique_ptr<Transport> data;
  std::unique_ptr<Transport> control; ///< It only has to reach the neighbours.
};

/// Whether two ranks are 1, 2, 4 or another power of two apart around the ring. Heartbeats,
/// barriers and gathers use only such links.
bool are_neighbours(int one, int other, int size);

} // namespace tiga::comm
