// Edge lists: a line for each edge, with its source, its destination and perhaps more columns.

#include "base/disk.hpp"
#include "base/names.hpp"
#include "base/numbers.hpp"
#include "storage/edge_columns.hpp"
#include "storage/graph_source.hpp"
#include "storage/line_scanner.hpp"

namespace tiga::storage {
namespace {

using Role = Column::Role;

/// Gives the chosen columns of `head.table` their roles, and describes the file.
GraphOrigin assign_roles(TableHead& head, const EdgeColumns& chosen, bool keep_weights) {
  std::vector<Column>& columns = head.table.columns;
  columns.resize(std::max<std::size_t>(columns.size(), 2));
  columns[chosen.source] = {Role::id, "source"};
  columns[chosen.destination] = {Role::id, "destination"};
  columns[chosen.source].may_be_name = columns[chosen.destination].may_be_name = true;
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

/// With `names`, it adds those of the file to them, and gives their numbers.
std::vector<IndexArray> read_vertices(const GraphRequest& request, NameTable* names) {
  TextSource source(request.comm, request.options.vertices);
  TableHead head;
  comm::agree(request.comm, [&] { head = read_head(source); });
  if (names != nullptr) {
    head.expect_named_vertices(*names);
  }
  Table& table = head.table;
  table.columns.resize(std::max<std::size_t>(table.columns.size(), 1));
  table.columns[head.id_column()] = {Role::id, "vertex id"};
  std::vector<IndexArray> ids;
  TableReader reader(request.comm, source, table, request.progress);
  while (const std::optional<Rows> rows = reader.next()) {
    ids.push_back(request.kept({rows->ids[0], {}, {}}).sources);
  }
  return ids;
}

/// Reads the edges once more, to find the line on which `stranger` first appears.
[[noreturn]] void reject_stranger(const GraphRequest& request, const TextSource& first_reading,
                                  const Table& table, std::string_view id, std::uint64_t stranger,
                                  std::int64_t vertices) {
  const std::string problem = fmt::format("vertex {} is not among the {} vertices of {}", id,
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

/// Looks at the top of the file. Where the ids are names, `head` gets `names` for them.
EdgeColumns read_top(TextSource& source, const ReadOptions& options, TableHead& head,
                     NameTable& names) {
  head = read_head(source, options.header);
  if (head.table.columns.empty()) {
    return {};
  }
  const std::vector<std::string>& row = head.first_row;
  if (!options.header && row.size() == head.names.size() && std::ranges::all_of(row, is_name) &&
      !names_columns(head, options.columns)) {
    head.drop_header();
  }
  const EdgeColumns chosen = choose_columns(source, head, options.columns);
  const auto has_name = [&](std::size_t column) {
    return column < row.size() && is_name(row[column]);
  };
  if (options.names || (has_name(chosen.source) && has_name(chosen.destination))) {
    head.expect_names(names, options.names);
  }
  return chosen;
}

/// A line of names looks like a header. It was one if neither of its two ids is an edge's
/// elsewhere.
void confirm_header(const GraphRequest& request, const TextSource& source, const TableHead& head,
                    const EdgeColumns& chosen, const graph::EdgeList& edges,
                    const NameTable& names) {
  const std::vector<std::string>& line = head.names.empty() ? head.first_row : head.names;
  std::int64_t uses = 0;
  for (const IndexArray& given : edges.id_columns()) {
    const IndexArray column(given.buffer().to({}), given.width());
    for (const std::size_t place : {chosen.source, chosen.destination}) {
      const std::uint64_t number = names.find(line[place]).value_or(names.size());
      uses += column.visit([&](auto numbers) { return std::ranges::count(numbers, number); });
    }
  }
  uses = comm::all_reduce(request.comm, uses, Fold::sum);
  comm::agree(request.comm, [&] {
    if (head.names.empty() ? uses <= 2 : uses > 0) {
      source.reject_line(
          head.header_line,
          "{} and {} could be a header or an edge; give --header yes or --header no, "
          "or start a title with #",
          excerpt(line[chosen.source]), excerpt(line[chosen.destination]));
    }
  });
}

/// Gives the names of all ranks their ids, and puts those in place of the numbers in `columns`.
VertexNames number_by_name(comm::Communicator& comm, const NameTable& table,
                           const std::vector<IndexArray>& columns) {
  VertexNames names = table.of_all_ranks(comm);
  const Array<std::uint32_t> ids(table.size());
  for (std::int64_t id = 0; id < names.size(); ++id) {
    if (const std::optional<std::uint32_t> number = table.find(names[id])) {
      ids[*number] = static_cast<std::uint32_t>(id);
    }
  }
  for (const IndexArray& column : columns) {
    const Array<std::uint32_t> numbers = read_array<std::uint32_t>(column.buffer());
    const Array<std::uint32_t> mapped(numbers.size());
    std::ranges::transform(numbers, mapped.begin(),
                           [&](std::uint32_t number) { return ids[number]; });
    write_array(column.buffer(), 0, mapped);
  }
  return names;
}

} // namespace

LoadedGraph read_edge_list(const GraphRequest& request, TextSource& source) {
  comm::Communicator& comm = request.comm;
  const ReadOptions& options = request.options;
  LoadedGraph loaded;
  TableHead head;
  EdgeColumns chosen;
  NameTable names;
  comm::agree(comm, [&] {
    chosen = read_top(source, options, head, names);
    loaded.origin = assign_roles(head, chosen, options.keep_weights);
  });

  graph::EdgeList& edges = loaded.graph.edges;
  edges.weighted = options.keep_weights && loaded.origin.has_weights;
  const std::size_t source_place = chosen.source < chosen.destination ? 0 : 1;
  {
    TableReader reader(comm, source, head.table, request.progress);
    while (const std::optional<Rows> rows = reader.next()) {
      edges.batches.push_back(
          request.kept({rows->ids[source_place], rows->ids[1 - source_place], rows->numbers}));
    }
    if (const auto warning = check_announced_edges(source.path(), head, reader.total_rows())) {
      loaded.origin.warnings.push_back(*warning);
    }
  }

  std::vector<IndexArray> listed;
  if (!options.vertices.empty()) {
    listed = read_vertices(request, head.table.names);
  }
  if (head.table.names != nullptr) {
    if (!options.header && head.header_line > 0) {
      confirm_header(request, source, head, chosen, edges, names);
    }
    std::vector<IndexArray> columns = edges.id_columns();
    columns.insert(columns.end(), listed.begin(), listed.end());
    loaded.names = number_by_name(comm, names, columns);
    loaded.origin.description += "; ids are names";
  }
  partition::VertexSet& vertices = loaded.graph.destinations;
  if (options.vertices.empty()) {
    vertices = loaded.names ? partition::VertexSet::range(comm, 0, loaded.names->size())
                            : partition::VertexSet::collect(comm, edges.id_columns());
    return loaded;
  }
  vertices = partition::VertexSet::collect(comm, listed);
  if (const auto stranger = partition::find_stranger(comm, vertices, edges.id_columns())) {
    const std::string_view name = loaded.names ? (*loaded.names)[*stranger] : "";
    reject_stranger(request, source, head.table,
                    loaded.names ? excerpt(name) : std::to_string(*stranger),
                    loaded.names ? names.number_of(name) : *stranger, vertices.ownership().total());
  }
  return loaded;
}

} // namespace tiga::storage
