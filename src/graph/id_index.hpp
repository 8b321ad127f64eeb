#pragma once

#include <vector>

#include "base/array.hpp"

namespace tiga::graph {

/// Local numbers are 32-bit, which bounds a rank's owned and ghost vertices together.
inline constexpr std::int64_t max_local_vertices = std::numeric_limits<std::int32_t>::max();

/// Throws an input error if one rank would have `count` vertices and cannot.
void check_local_vertices(std::int64_t count);

/// In ascending order. Columns on disk are taken a few at a time, within the budget.
Array<std::uint64_t> distinct_ids(const std::vector<IndexArray>& columns);

/// The distinct ids of some columns, and the position of each among them in ascending order.
/// It is a bitmap where the ids are dense enough, and a hash table where they are not.
class IdIndex {
public:
  explicit IdIndex(const std::vector<IndexArray>& columns);

  const Array<std::uint64_t>& ids() const { return ids_; }

  /// Writes the position of each of `ids`, all of which must be in the index.
  void find_all(const IndexArray& ids, std::uint32_t* positions) const;

private:
  struct Word {
    std::uint64_t bits = 0;
    std::uint64_t ids_before = 0;
  };

  struct Slot {
    static constexpr std::int64_t vacant = -1;
    std::uint64_t id = 0;
    std::int64_t position = vacant;
  };

  void build_bitmap(const std::vector<IndexArray>& pieces, std::uint64_t largest);
  void build_table(const std::vector<IndexArray>& pieces);
  void resize_table(std::int64_t slots);

  /// Calls `use(index, slot)` with the slot that holds, or would hold, each of `ids`.
  template <class Ids, class Use> void probe_each(const Ids& ids, Use use) const;

  Array<std::uint64_t> ids_;
  std::uint64_t smallest_ = 0;
  Array<Word> bitmap_;
  Array<Slot> table_;
  std::uint64_t table_seed_ = 0;
};

} // namespace tiga::graph
