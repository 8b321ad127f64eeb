#pragma once

#include <vector>

#include "base/array.hpp"

namespace tiga {

/// A stable counting sort, as the places that it would move its elements to.
struct Grouping {
  Array<std::uint32_t> places;
  std::vector<std::int64_t> counts; ///< By key.

  /// The sorted copy of a column that has a row for each element.
  Buffer arrange(const Buffer& rows, std::size_t row_bytes) const;

  template <class T> Array<T> arrange(const Array<T>& rows) const {
    return Array<T>(arrange(rows.buffer(), sizeof(T)));
  }

  /// The element that goes to each place.
  Array<std::uint32_t> order() const;
};

/// Groups fewer than 2^32 elements by their `keys`, which are below `key_count`. The keys are
/// overwritten: they become the places.
Grouping group_by(Array<std::uint32_t> keys, std::int64_t key_count);

} // namespace tiga
