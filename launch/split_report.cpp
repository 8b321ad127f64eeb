#include "launch/split_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace tiga::launch {

Json figures_of(const Split& split, std::int64_t row_bytes) {
  using Part = Split::Part;
  const auto total = [&](auto figure) {
    std::int64_t sum = 0;
    for (const Part& part : split.parts) {
      sum += std::invoke(figure, part);
    }
    return sum;
  };
  const auto most = [&](auto figure) {
    return std::invoke(figure, std::ranges::max(split.parts, {}, figure));
  };
  const double even =
      static_cast<double>(total(&Part::work)) / static_cast<double>(split.parts.size());
  return {
      {"parts", split.parts.size()},
      {"partition", name_of(split.chosen)},
      {"edges", total(&Part::edges)},
      {"cut", total(&Part::cut_edges)},
      {"ghosts", total(&Part::ghosts)},
      {"halo_bytes", total(&Part::ghosts) * row_bytes},
      {"most_halo_bytes", most(&Part::ghosts) * row_bytes},
      {"most_peers", most(&Part::peers)},
      {"most_owned_edges", most(&Part::edges)},
      {"balance", static_cast<double>(most(&Part::work)) / even},
  };
}

std::string describe_split(const Json& figures) {
  const auto count = [&](const char* name) { return figures[name].get<std::int64_t>(); };
  return fmt::format(
      "parts       {}, by {}\n"
      "cut         {} of {} edges ({:.2f}%)\n"
      "ghosts      {}\n"
      "halo bytes  {} an exchange; one part receives up to {}, and has up to {} peers\n"
      "balance     {:.3f}, the most work over the mean\n",
      count("parts"), figures["partition"].get<std::string>(), count("cut"), count("edges"),
      100 * figures["cut"].get<double>() / std::max(figures["edges"].get<double>(), 1.0),
      count("ghosts"), count("halo_bytes"), count("most_halo_bytes"), count("most_peers"),
      figures["balance"].get<double>());
}

} // namespace tiga::launch
