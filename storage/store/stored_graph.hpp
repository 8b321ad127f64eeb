#pragma once

// A rank's part of a store, which is a range of its rows. It reads no other rows.

#include "partition/local_graph.hpp"
#include "storage/store/store.hpp"

namespace tiga::storage {

/// Collective. A `partition` that is not one of ranges gives those of equal work.
partition::LocalGraph paged_part(comm::Communicator& comm, const Store& store, Partition partition);

/// The rows that `part` has of each field, still on disk. Edge fields follow the edge ids on one
/// rank, and the rows on several.
std::vector<StoredField> fields_of(const Store& store, const partition::LocalGraph& part, int rank);

/// The edge field `weight` as float64, if it has one real number for each edge.
std::optional<Buffer> weights_among(const std::vector<StoredField>& fields);

/// Collective. Brings the rows of a paged part into memory.
void load_rows(comm::Communicator& comm, partition::LocalGraph& part);

} // namespace tiga::storage
