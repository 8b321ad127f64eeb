#pragma once

#include "partition/halo_map.hpp"

namespace tiga::runtime {

/// A halo exchange of only those rows that have changed.
class ChangedGhosts {
public:
  ChangedGhosts(const partition::HaloMap& halo, std::int64_t owned, std::size_t row_bytes);

  /// Collective. `rows` has the owned rows and then the ghosts. It sends the owned ones that
  /// `changed` lists, and appends to that list the ghosts that it gets.
  void exchange(comm::Communicator& comm, std::byte* rows,
                std::vector<std::uint32_t>& changed) const;

private:
  /// A peer that has a row as a ghost, and the row's place among those that it is sent.
  struct Reader {
    std::int32_t rank;
    std::uint32_t place;
  };

  const partition::HaloMap& halo_;
  std::int64_t owned_;
  std::size_t row_bytes_;
  std::vector<std::int64_t> first_reader_; // by row
  std::vector<Reader> readers_;
};

} // namespace tiga::runtime
