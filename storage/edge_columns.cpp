#include "storage/edge_columns.hpp"

#include <fmt/ranges.h>

#include "base/names.hpp"
#include "base/numbers.hpp"
#include "storage/edge_names.hpp"
#include "storage/vertex_names.hpp"

namespace tiga::storage {
namespace {

class ColumnChooser {
public:
  ColumnChooser(const TextSource& source, const TableHead& head) : source_(source), head_(head) {}

  EdgeColumns choose(const std::vector<std::string>& wanted) const {
    if (!wanted.empty()) {
      return as_asked(wanted);
    }
    if (!head_.names.empty()) {
      return by_known_names();
    }
    if (head_.first_row.size() < 2) {
      source_.reject_line(head_.table.start.line,
                          "an edge needs a source and a destination, but there is only {}",
                          excerpt(head_.first_row[0]));
    }
    return {0, 1, head_.first_row.size() > 2 ? std::optional<std::size_t>(2) : std::nullopt};
  }

private:
  [[noreturn]] void reject_header(std::string_view problem) const {
    source_.reject_line(head_.header_line,
                        "{} in {}. If this is the header, choose columns with "
                        "--columns SRC,DST[,WEIGHT]; if it is a title, start it with #; if it is "
                        "an edge, give --header no",
                        problem, excerpt(fmt::format("{}", fmt::join(head_.names, ","))));
  }

  /// The one column with a name among `known`.
  std::optional<std::size_t> named(std::span<const std::string_view> known,
                                   std::string_view what) const {
    std::optional<std::size_t> found;
    for (std::size_t column = 0; column < head_.names.size(); ++column) {
      if (is_called(head_.names[column], known) && std::exchange(found, column)) {
        reject_header(fmt::format("two columns could be the {}", what));
      }
    }
    return found;
  }

  EdgeColumns by_known_names() const {
    if (head_.names[0].empty()) {
      reject_header("the first column has no name");
    }
    const std::optional<std::size_t> from = named(source_names, "source");
    const std::optional<std::size_t> to = named(destination_names, "destination");
    if (!from || !to) {
      reject_header(fmt::format("no column is named {}", from ? "target" : "source"));
    }
    return {*from, *to, named(weight_names, "weight")};
  }

  std::size_t find(const std::string& wanted) const {
    const std::size_t count = head_.table.columns.size();
    if (const auto number = parse_number<std::size_t>(wanted); number > 0 && number <= count) {
      return number.value_or(1) - 1;
    }
    auto found = std::ranges::find(head_.names, wanted);
    if (found == head_.names.end()) {
      found = std::ranges::find(head_.names, lower_case(wanted), lower_case);
    }
    if (found == head_.names.end()) {
      reject("{} has no column {}; it has {}{}", source_.path(), excerpt(wanted), count,
             head_.names.empty() ? ", and no header"
                                 : ": " + excerpt(fmt::format("{}", fmt::join(head_.names, ","))));
    }
    return found - head_.names.begin();
  }

  EdgeColumns as_asked(const std::vector<std::string>& wanted) const {
    if (wanted.size() != 2 && wanted.size() != 3) {
      reject("--columns takes SRC,DST or SRC,DST,WEIGHT");
    }
    const EdgeColumns chosen{find(wanted[0]), find(wanted[1]),
                             wanted.size() == 3 ? std::optional(find(wanted[2])) : std::nullopt};
    if (chosen.source == chosen.destination || chosen.weight == chosen.source ||
        chosen.weight == chosen.destination) {
      reject("--columns names a column twice");
    }
    return chosen;
  }

  const TextSource& source_;
  const TableHead& head_;
};

} // namespace

EdgeColumns choose_columns(const TextSource& source, const TableHead& head,
                           const std::vector<std::string>& wanted) {
  return ColumnChooser(source, head).choose(wanted);
}

bool names_columns(const TableHead& head, const std::vector<std::string>& wanted) {
  return std::ranges::any_of(wanted, is_name) ||
         std::ranges::any_of(head.names, [](const std::string& name) {
           return name.empty() || is_called(name, source_names) ||
                  is_called(name, destination_names);
         });
}

} // namespace tiga::storage
