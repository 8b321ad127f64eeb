#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/array.hpp"
#include "comm/communicator.hpp"

namespace tiga::storage {

/// The names of all vertices, sorted by their bytes. A vertex's id is the position of its name.
struct VertexNames {
  Array<std::int64_t> starts; ///< In `text`, and then its end.
  Array<char> text;

  std::int64_t size() const { return starts.size() - 1; }
  std::size_t bytes() const { return starts.buffer().size() + text.size(); }

  std::string_view operator[](std::uint64_t id) const {
    return {text.data() + starts.data()[id], text.data() + starts.data()[id + 1]};
  }

  std::optional<std::uint64_t> find(std::string_view name) const;
};

/// Numbers names in the order in which they first appear.
class NameTable {
public:
  std::uint32_t number_of(std::string_view name);
  std::optional<std::uint32_t> find(std::string_view name) const;

  std::int64_t size() const { return std::ssize(starts_) - 1; }

  std::string_view operator[](std::size_t number) const {
    return std::string_view(text_).substr(starts_[number], starts_[number + 1] - starts_[number]);
  }

  /// Collective. The names in any rank's table.
  VertexNames of_all_ranks(comm::Communicator& comm) const;

private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t number = vacant;
  };

  static constexpr std::uint32_t vacant = ~0U;

  void grow();

  /// The slot that has, or would have, `name`.
  std::size_t place_of(std::string_view name, std::uint32_t hash) const;

  std::string text_;
  std::vector<std::int64_t> starts_{0};
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

/// Whether a field is a name, and not a number. "NaN" and "inf" are names.
bool is_name(std::string_view field);

} // namespace tiga::storage
