#pragma once

// What people call the columns or arrays of a list of edges.

#include <array>
#include <cctype>

#include "base/names.hpp"

namespace tiga::storage {

inline constexpr auto source_names = std::to_array<std::string_view>(
    {"source", "src", "from", "origin", "start", "u", "node1", "id1", "vertex1", "sender"});
inline constexpr auto destination_names =
    std::to_array<std::string_view>({"target", "dst", "to", "destination", "dest", "tgt", "end",
                                     "v", "node2", "id2", "vertex2", "receiver"});
inline constexpr auto weight_names = std::to_array<std::string_view>(
    {"weight", "weights", "w", "edgeweight", "value", "cost", "length", "distance"});

/// Whether the letters and digits of `name`, in lower case, are among `known`. They may be followed
/// by "id", "node" or "vertex".
inline bool is_called(std::string_view name, std::span<const std::string_view> known) {
  std::string simple = lower_case(name);
  std::erase_if(simple, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return std::ranges::any_of(known, [&](std::string_view stem) {
    const std::string rest = simple.substr(std::min(stem.size(), simple.size()));
    return simple.starts_with(stem) &&
           (rest.empty() || rest == "id" || rest == "node" || rest == "nodeid" || rest == "vertex");
  });
}

} // namespace tiga::storage
