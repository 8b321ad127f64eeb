#pragma once

// A cache in a store, for applies that may take a row's edges in any order. Sources with many edges
// get small numbers, which keeps their values together in the processor's caches and makes the
// differences within a sorted row short.

#include "storage/store/draft.hpp"
#include "tiga/progress.hpp"

namespace tiga::storage {

/// As in graph::StoredRows.
struct PreparedLayout {
  Buffer out_degrees;
  Buffer source_order;
  Buffer sorted_sources;
};

bool is_of_prepared_layout(const std::string& file);

/// Nothing if the store has none, or one that is incomplete or of another version.
std::optional<PreparedLayout> prepared_layout(const Store& store);

/// Adds one to a store that has its rows, if the budget holds 12 bytes for each source.
void add_prepared_layout(Draft& draft, const Progress& progress);

} // namespace tiga::storage
