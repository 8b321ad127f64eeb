// The DIMACS and PACE formats: comments that start with c, a line 'p KIND VERTICES EDGES', and then
// an edge to a line.

#include <array>

#include <fmt/ranges.h>

#include "base/numbers.hpp"
#include "storage/graph_source.hpp"
#include "storage/line_scanner.hpp"
#include "storage/table_reader.hpp"

namespace tiga::storage {
namespace {

using Role = Column::Role;

struct Kind {
  std::string_view name;
  std::string_view keyword; ///< Starts the line of an edge. Arcs have a direction and a weight.
};

constexpr auto kinds = std::to_array<Kind>({{"sp", "a"},
                                            {"edge", "e"},
                                            {"col", "e"},
                                            {"tw", ""},
                                            {"td", ""},
                                            {"tdp", ""},
                                            {"cep", ""},
                                            {"tww", ""},
                                            {"ds", ""}});

struct Header {
  Kind kind;
  std::int64_t vertices = 0;
  std::int64_t edges = 0;
  TextPosition data;
};

Header read_header(TextSource& source) {
  TextPosition next = source.start();
  std::vector<std::string> words;
  do {
    words = source.read_words(next);
  } while (!words.empty() && words[0].starts_with('c'));
  const std::string found = excerpt(fmt::format("{}", fmt::join(words, " ")));
  const auto count = [&](std::size_t word) {
    return words.size() == 4 ? parse_number<std::int64_t>(words[word]).value_or(-1) : -1;
  };
  if (count(2) < 0 || count(3) < 0 || words[0] != "p") {
    source.reject_line(next.line - 1,
                       "expected 'p KIND VERTICES EDGES', but found {}; if this is an edge list, "
                       "say --format edgelist",
                       found);
  }
  const auto* kind = std::ranges::find(kinds, words[1], &Kind::name);
  if (kind == kinds.end()) {
    source.reject_line(next.line - 1,
                       "{} is not a kind of graph that can be read; sp, edge and tw are",
                       excerpt(words[1]));
  }
  if (constexpr std::int64_t most = std::int64_t{1} << 48; count(2) > most) {
    source.reject_line(next.line - 1, "there are {} vertices, but the limit is {}", count(2), most);
  }
  return {*kind, count(2), count(3), next};
}

} // namespace

bool starts_like_dimacs(std::string_view text) {
  LineScanner scanner(text.substr(0, text.find_last_of("\r\n") + 1), blanks);
  while (scanner.start_row() && scanner.letter() == 'c') {
    scanner.finish_line();
  }
  return scanner.letter() == 'p' && scanner.field() == "p" && scanner.next_field() &&
         std::ranges::count(kinds, scanner.field(), &Kind::name) > 0;
}

LoadedGraph read_dimacs(const GraphRequest& request, TextSource& source) {
  comm::Communicator& comm = request.comm;
  Header header;
  comm::agree(comm, [&] { header = read_header(source); });
  const bool has_arcs = header.kind.keyword == "a";
  LoadedGraph loaded{
      {{{}, has_arcs && request.options.keep_weights}, {}},
      {fmt::format("{} '{}'", header.kind.keyword.empty() ? "PACE" : "DIMACS", header.kind.name),
       has_arcs},
      !has_arcs};
  graph::EdgeList& edges = loaded.graph.edges;

  const auto last = static_cast<std::uint64_t>(header.vertices);
  Table table{header.data,
              blanks,
              {{Role::id, "first vertex", 1, last}, {Role::id, "second vertex", 1, last}},
              'c'};
  if (!header.kind.keyword.empty()) {
    table.columns.insert(table.columns.begin(), {Role::keyword, std::string(header.kind.keyword)});
  }
  if (has_arcs) {
    table.columns.push_back({edges.weighted ? Role::number : Role::checked_number, "weight"});
  }
  TableReader reader(comm, source, table, request.progress);
  while (const std::optional<Rows> rows = reader.next()) {
    comm::agree(comm, [&] { reader.refuse_more_than(header.edges, *rows, "edges"); });
    edges.batches.push_back(request.kept({rows->ids[0], rows->ids[1], rows->numbers}));
  }
  comm::agree(comm, [&] { reader.refuse_fewer_than(header.edges, "edges"); });
  loaded.graph.destinations = partition::VertexSet::range(comm, 1, header.vertices);
  return loaded;
}

} // namespace tiga::storage
