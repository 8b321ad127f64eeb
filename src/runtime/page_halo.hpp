#pragma once

#include "base/array.hpp"
#include "comm/communicator.hpp"
#include "partition/ownership.hpp"
#include "tiga/dtype.hpp"

namespace tiga::runtime {

/// `array[rows]` on `device`. The array is on that device or on disk, and `rows` on the host.
Buffer gathered(const Buffer& array, const IndexArray& rows, std::size_t row_bytes, Device device);

/// The halo of one page: the rows of all its sources, whether they are in memory, on disk or on
/// another rank. A rank deals with one peer at a time, so it never holds more than two pages' rows.
/// Every call is collective.
class PageHalo {
public:
  PageHalo(comm::Communicator& comm, const partition::Ownership& sources,
           const Array<std::uint64_t>& ascending, std::uint64_t signature);

  /// The page's rows of a field, of which this rank has the `owned` ones.
  Buffer gather(const Buffer& owned, std::size_t row_bytes, Device device);

  /// The reverse: folds the page's `rows` into their owners'.
  void fold_back(const Buffer& owned, const Buffer& rows, Fold fold, DType dtype,
                 std::int64_t width);

  std::int64_t bytes_sent() const { return bytes_sent_; }

private:
  /// This rank asks `owner` for a stretch of the page's sources, and is asked by `reader`.
  struct Turn {
    int owner;
    std::int64_t first;
    std::int64_t count;
    int reader;
    IndexArray wanted; ///< Among this rank's rows.
  };

  void trade(const comm::Message& sent, const comm::Message& received);

  comm::Communicator& comm_;
  comm::Stamp stamp_;
  std::int64_t sources_;
  std::vector<Turn> turns_; // the first is with this rank itself
  std::int64_t bytes_sent_ = 0;
};

} // namespace tiga::runtime
