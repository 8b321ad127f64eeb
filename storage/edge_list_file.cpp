// Edge lists: a line for each edge, with its source, its destination and perhaps more columns.

#include <array>

#include <fmt/ranges.h>

#include "base/names.hpp"
#include "base/numbers.hpp"
#include "storage/graph_source.hpp"
#include "storage/line_scanner.hpp"
#include "storage/table_head.hpp"

namespace tiga::storage {
namespace {

using Role = Column::Role;

constexpr auto source_names = std::to_array<std::string_view>(
    {"source", "src", "from", "origin", "start", "u", "node1", "id1", "vertex1", "sender"});
constexpr auto destination_names =
    std::to_array<std::string_view>({"target", "dst", "to", "destination", "dest", "tgt", "end",
                                     "v", "node2", "id2", "vertex2", "receiver"});
constexpr auto weight_names = std::to_array<std::string_view>(
    {"weight", "weights", "w", "edgeweight", "value", "cost", "length", "distance"});

/// Positions of columns, from 0.
struct EdgeColumns {
  std::size_t source = 0;
  std::size_t destination = 1;
  std::optional<std::size_t> weight;
};

/// A name in lower case, without what is not a letter or a digit.
std::string simplified(std::string_view name) {
  std::string simple = lower_case(name);
  std::erase_if(simple, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return simple;
}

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
                        "--columns SRC,DST[,WEIGHT]; if it is a title, start it with #. Ids must "
                        "be integers",
                        problem, excerpt(fmt::format("{}", fmt::join(head_.names, ","))));
  }

  /// The one column with a name among `known`, which may be followed by "node" or "id".
  std::optional<std::size_t> named(std::span<const std::string_view> known,
                                   std::string_view what) const {
    std::optional<std::size_t> found;
    for (std::size_t column = 0; column < head_.names.size(); ++column) {
      const std::string name = simplified(head_.names[column]);
      const auto matches = [&](std::string_view stem) {
        const std::string rest = name.substr(std::min(stem.size(), name.size()));
        return name.starts_with(stem) && (rest.empty() || rest == "id" || rest == "node" ||
                                          rest == "nodeid" || rest == "vertex");
      };
      if (std::ranges::any_of(known, matches) && std::exchange(found, column)) {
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

/// Gives the chosen columns of `head.table` their roles, and describes the file.
GraphOrigin assign_roles(TableHead& head, const EdgeColumns& chosen, bool keep_weights) {
  std::vector<Column>& columns = head.table.columns;
  columns.resize(std::max<std::size_t>(columns.size(), 2));
  columns[chosen.source] = {Role::id, "source"};
  columns[chosen.destination] = {Role::id, "destination"};
  GraphOrigin origin{fmt::format("edge list{}, separated by {}; source in column {}, destination "
                                 "in column {}",
                                 head.names.empty() ? "" : " with a header", head.separator_name(),
                                 chosen.source + 1, chosen.destination + 1)};
  if (const std::optional<std::size_t> weight = chosen.weight) {
    // A column that is not needed is still checked, unless it never held numbers.
    origin.has_weights = keep_weights || (*weight < head.first_row.size() &&
                                          LineScanner::parse_real(head.first_row[*weight]));
    if (origin.has_weights) {
      columns[*weight] = {keep_weights ? Role::number : Role::checked_number, "weight"};
      origin.description += fmt::format(", weight in column {}", *weight + 1);
    }
  }
  return origin;
}

/// SNAP's files say "# Nodes: 7115 Edges: 103689".
std::optional<std::string> check_announced_edges(const std::string& path, const TableHead& head,
                                                 std::int64_t edges) {
  for (const TableHead::Comment& comment : head.comments) {
    const std::string text = lower_case(comment.text);
    const std::size_t label = text.find("edges:");
    if (label == std::string::npos) {
      continue;
    }
    const auto words = LineScanner::split(text.substr(label + 6), blanks);
    const auto announced = words.empty() ? std::nullopt : parse_number<std::int64_t>(words[0]);
    if (announced && *announced != edges) {
      return fmt::format("{}, line {}: the comment announces {} edges, but the file has {}", path,
                         comment.line, *announced, edges);
    }
  }
  return std::nullopt;
}

partition::VertexSet read_vertices(const GraphRequest& request) {
  TextSource source(request.comm, request.options.vertices);
  TableHead head;
  comm::agree(request.comm, [&] { head = read_head(source); });
  Table& table = head.table;
  table.columns.resize(std::max<std::size_t>(table.columns.size(), 1));
  table.columns[head.id_column()] = {Role::id, "vertex id"};
  std::vector<IndexArray> ids;
  TableReader reader(request.comm, source, table, request.progress);
  while (const std::optional<Rows> rows = reader.next()) {
    ids.push_back(rows->ids[0]);
  }
  return partition::VertexSet::collect(request.comm, ids);
}

/// Reads the edges once more, to find the line on which `stranger` first appears.
[[noreturn]] void reject_stranger(const GraphRequest& request, const TextSource& first_reading,
                                  const Table& table, std::uint64_t stranger,
                                  std::int64_t vertices) {
  const std::string problem = fmt::format("vertex {} is not among the {} vertices of {}", stranger,
                                          vertices, request.options.vertices);
  if (first_reading.is_rereadable()) {
    TextSource source(request.comm, first_reading.path());
    TableReader reader(request.comm, source, table);
    while (const std::optional<Rows> rows = reader.next()) {
      comm::agree(request.comm, [&] {
        for (std::int64_t row = 0; row < rows->count; ++row) {
          if (rows->ids[0][row] == stranger || rows->ids[1][row] == stranger) {
            source.reject_line(reader.lines()[row], "{}", problem);
          }
        }
      });
    }
  }
  throw Error(ErrorKind::input, fmt::format("{}: {}", first_reading.path(), problem), 0);
}

} // namespace

LoadedGraph read_edge_list(const GraphRequest& request, TextSource& source) {
  const ReadOptions& options = request.options;
  LoadedGraph loaded;
  TableHead head;
  EdgeColumns chosen;
  comm::agree(request.comm, [&] {
    head = read_head(source);
    if (!head.table.columns.empty()) {
      chosen = ColumnChooser(source, head).choose(options.columns);
    }
    loaded.origin = assign_roles(head, chosen, options.keep_weights);
  });

  graph::EdgeList& edges = loaded.graph.edges;
  edges.weighted = options.keep_weights && loaded.origin.has_weights;
  const std::size_t source_place = chosen.source < chosen.destination ? 0 : 1;
  {
    TableReader reader(request.comm, source, head.table, request.progress);
    while (const std::optional<Rows> rows = reader.next()) {
      edges.batches.push_back(
          {rows->ids[source_place], rows->ids[1 - source_place], rows->numbers});
    }
    if (const auto warning = check_announced_edges(source.path(), head, reader.total_rows())) {
      loaded.origin.warnings.push_back(*warning);
    }
  }

  partition::VertexSet& vertices = loaded.graph.destinations;
  if (options.vertices.empty()) {
    vertices = partition::VertexSet::collect(request.comm, edges.id_columns());
    return loaded;
  }
  vertices = read_vertices(request);
  if (const auto stranger = partition::find_stranger(request.comm, vertices, edges.id_columns())) {
    reject_stranger(request, source, head.table, *stranger, vertices.ownership().total());
  }
  return loaded;
}

} // namespace tiga::storage
