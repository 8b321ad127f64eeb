#pragma once

#include <array>
#include <optional>

#include "storage/array_file.hpp"

namespace tiga::storage {

/// Which datasets of an HDF5 group are a graph, and what their numbers mean.
struct Hdf5Layout {
  enum class Form : std::uint8_t {
    edge_arrays, ///< `first` has the sources and `second` the destinations.
    edge_index,  ///< `first` is 2 by E, and there is no `second`.
    edge_pairs,  ///< Likewise, E by 2.
    coo,         ///< `first` has the rows and `second` the columns.
    csr,         ///< `first` has where each row starts in `second`, which has the columns.
    csc,
  };

  Form form = Form::edge_arrays;
  std::string first;
  std::string second = {};
  std::string weights = {}; ///< Empty without any.
  /// The numbers of rows and columns, if the group gives them. Those of edges are the same.
  std::optional<std::array<std::int64_t, 2>> shape = {};

  bool is_matrix() const { return form == Form::coo || is_compressed(); }
  bool is_compressed() const { return form == Form::csr || form == Form::csc; }
};

/// Goes by names and attributes alone, and throws an input error unless they allow one reading.
/// `chosen` has the datasets that the user named, if any. Messages call the group `name`.
Hdf5Layout find_layout(const DatasetGroup& group, const std::string& name,
                       const std::vector<std::string>& chosen);

} // namespace tiga::storage
