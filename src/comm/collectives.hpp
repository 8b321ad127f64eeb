#pragma once

// Collectives, built once on sends and receives, so that every transport gives the same bits.

#include <string>
#include <vector>

#include "base/array.hpp"
#include "base/function_ref.hpp"
#include "comm/communicator.hpp"
#include "tiga/dtype.hpp"

namespace tiga::comm {

/// Returns once every rank has entered a barrier with the same `purpose`.
void barrier(Communicator& comm, std::string_view purpose);

/// Every rank's `own` bytes, which have one size, joined in rank order.
Buffer all_gather_bytes(Communicator& comm, const Buffer& own);

template <class T> Array<T> all_gather(Communicator& comm, const T& own) {
  return Array<T>(all_gather_bytes(comm, Buffer::copy_of(&own, sizeof own)));
}

/// The `text` of rank `root`, on every rank.
std::string broadcast(Communicator& comm, std::string_view text, int root);

/// Folds `values` across ranks in place, over a tree that depends only on the number of ranks, so
/// every rank gets the same bits. `scratch` has the same size and device. It allocates nothing.
void all_reduce(Communicator& comm, const Buffer& values, const Buffer& scratch, DType dtype,
                Fold fold);

template <class T> T all_reduce(Communicator& comm, T value, Fold fold) {
  const Array<T> values(1, value);
  all_reduce(comm, values.buffer(), Buffer::allocate(sizeof value), dtype_of<T>(), fold);
  return values[0];
}

template <class T> void sum_in_place(Communicator& comm, const Array<T>& values) {
  const Buffer& bytes = values.buffer();
  all_reduce(comm, bytes, Buffer::allocate(bytes.size()), dtype_of<T>(), Fold::sum);
}

/// Every rank's `own` bytes, of any size, joined in rank order.
Buffer concatenate_bytes(Communicator& comm, const Buffer& own);

template <class T> Array<T> concatenate(Communicator& comm, const Array<T>& own) {
  return Array<T>(concatenate_bytes(comm, own.buffer()));
}

/// A delivery of rows that are grouped by the rank that they go to. They arrive grouped by the
/// rank that they came from. One route can carry several columns of the same rows.
class Route {
public:
  /// Collective. `counts[r]` rows go to rank r.
  Route(Communicator& comm, std::span<const std::int64_t> counts);

  /// Collective. Delivers one column.
  Buffer deliver(const Buffer& rows, std::size_t row_bytes) const;

  template <class T> Array<T> deliver(const Array<T>& rows) const {
    return Array<T>(deliver(rows.buffer(), sizeof(T)));
  }

  /// The route that takes one answer for each delivered row back to its sender.
  Route reversed() const;

  /// Where each rank's rows start among those sent or received, and the total at the end.
  const std::vector<std::int64_t>& sent() const { return sent_; }
  const std::vector<std::int64_t>& received() const { return received_; }

private:
  Communicator* comm_;
  std::vector<std::int64_t> sent_;
  std::vector<std::int64_t> received_;
};

/// Runs `step`, which must not communicate, on every rank. If it throws anywhere, every rank throws
/// the error of the lowest such rank, and the communicator stays usable.
void agree(Communicator& comm, FunctionRef<void()> step);

/// Throws an input error on every rank unless all passed the same `content`.
void require_same(Communicator& comm, std::string_view what, std::string_view content);

/// Hands rank 0 the pieces of every rank, in rank order and one at a time. `produce` is called
/// until it returns an empty piece. An error in `consume` is thrown on every rank, at the end.
void funnel(Communicator& comm, FunctionRef<Buffer()> produce,
            FunctionRef<void(const Buffer&)> consume);

} // namespace tiga::comm
