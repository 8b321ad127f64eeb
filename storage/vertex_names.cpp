#include "storage/vertex_names.hpp"

#include <random>

#include "base/hash.hpp"
#include "comm/collectives.hpp"
#include "graph/id_index.hpp"
#include "storage/line_scanner.hpp"

namespace tiga::storage {
namespace {

std::uint32_t short_hash(std::string_view name) {
  static const std::uint64_t seed = std::random_device()(); // so that no file can aim at collisions
  return static_cast<std::uint32_t>(hash_of(name, seed));
}

} // namespace

std::optional<std::uint64_t> VertexNames::find(std::string_view name) const {
  const auto is_before = [&](const std::int64_t& start) {
    return (*this)[&start - starts.data()] < name;
  };
  const std::int64_t id =
      std::partition_point(starts.begin(), starts.end() - 1, is_before) - starts.begin();
  return id < size() && (*this)[id] == name ? std::optional(id) : std::nullopt;
}

void NameTable::grow() {
  graph::check_local_vertices(size() + 1);
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot& slot : old) {
    std::size_t place = slot.hash & (slots_.size() - 1);
    while (slot.number != vacant && slots_[place].number != vacant) {
      place = (place + 1) & (slots_.size() - 1);
    }
    if (slot.number != vacant) {
      slots_[place] = slot;
    }
  }
}

std::size_t NameTable::place_of(std::string_view name, std::uint32_t hash) const {
  for (std::size_t place = hash;; ++place) {
    const Slot& slot = slots_[place &= slots_.size() - 1];
    if (slot.number == vacant || (slot.hash == hash && (*this)[slot.number] == name)) {
      return place;
    }
  }
}

std::optional<std::uint32_t> NameTable::find(std::string_view name) const {
  const std::uint32_t number = slots_[place_of(name, short_hash(name))].number;
  return number == vacant ? std::nullopt : std::optional(number);
}

std::uint32_t NameTable::number_of(std::string_view name) {
  if (3 * starts_.size() > 2 * slots_.size()) {
    grow();
  }
  const std::uint32_t hash = short_hash(name);
  Slot& slot = slots_[place_of(name, hash)];
  if (slot.number == vacant) {
    slot = {hash, static_cast<std::uint32_t>(size())};
    starts_.push_back(std::ssize(text_.append(name)));
  }
  return slot.number;
}

VertexNames NameTable::of_all_ranks(comm::Communicator& comm) const {
  std::string lines;
  lines.reserve(text_.size() + size());
  for (std::int64_t number = 0; number < size(); ++number) {
    lines.append((*this)[number]).push_back('\n');
  }
  const Array<char> joined =
      comm::concatenate(comm, Array<char>::copy_of(std::exchange(lines, {})));
  std::vector<std::string_view> all;
  all.reserve(size());
  for (std::string_view rest(joined.begin(), joined.end()); !rest.empty();
       rest.remove_prefix(all.back().size() + 1)) {
    all.push_back(rest.substr(0, rest.find('\n')));
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  VertexNames names{Array<std::int64_t>(std::ssize(all) + 1, 0), {}};
  for (std::int64_t id = 0; id < names.size(); ++id) {
    names.starts[id + 1] = names.starts[id] + std::ssize(all[id]);
  }
  names.text = Array<char>(names.starts.back());
  for (std::int64_t id = 0; id < names.size(); ++id) {
    std::ranges::copy(all[id], names.text.data() + names.starts[id]);
  }
  return names;
}

bool is_name(std::string_view field) {
  const std::size_t first_other = field.find_first_not_of("0123456789+-.eEdD");
  return first_other != std::string_view::npos ||
         (!field.empty() && !LineScanner::parse_real(field));
}

} // namespace tiga::storage
