// The METIS graph format: a header, and then a line for each vertex that lists its neighbours.

#include <fmt/ranges.h>

#include "base/hash.hpp"
#include "base/numbers.hpp"
#include "storage/graph_source.hpp"
#include "storage/line_scanner.hpp"
#include "storage/table_reader.hpp"

namespace tiga::storage {
namespace {

struct Header {
  std::int64_t vertices = 0;
  std::int64_t edges = 0;
  std::int64_t leading_numbers = 0; ///< A vertex's size and weights, which are not kept.
  bool has_edge_weights = false;
  TextPosition data;
};

Header read_header(TextSource& source) {
  constexpr std::int64_t largest = std::int64_t{1} << 48;
  Header header{.data = source.start()};
  const std::vector<std::string> words = source.read_words(header.data);
  std::vector<std::int64_t> numbers(std::max<std::size_t>(words.size(), 4));
  std::ranges::transform(words, numbers.begin(), [](const std::string& word) {
    return parse_number<std::int64_t>(word).value_or(-1);
  });
  const std::int64_t flags = numbers[2];
  if (words.size() < 2 || words.size() > 4 || std::ranges::min(numbers) < 0 ||
      std::ranges::max(numbers) > largest || flags > 111 || flags / 10 % 10 > 1 || flags % 10 > 1 ||
      (numbers[3] > 0 && flags / 10 % 10 == 0)) {
    source.reject_line(
        header.data.line - 1,
        "expected a METIS header, 'VERTICES EDGES [FORMAT [WEIGHTS]]', but found {}; "
        "if this is an edge list, say --format edgelist",
        excerpt(fmt::format("{}", fmt::join(words, " "))));
  }
  header.vertices = numbers[0];
  header.edges = numbers[1];
  header.leading_numbers =
      (flags / 100) + (flags / 10 % 10 * std::max<std::int64_t>(numbers[3], 1));
  header.has_edge_weights = flags % 10 == 1;
  return header;
}

class ListReader {
public:
  ListReader(const GraphRequest& request, TextSource& source, const Header& header)
      : source_(source), header_(header),
        weighted_(header.has_edge_weights && request.options.keep_weights),
        table_(request.comm, source,
               {.start = header.data, .columns = {{Column::Role::id, "entry"}}, .has_lists = true},
               request.progress) {}

  TableReader& table() { return table_; }
  bool weighted() const { return weighted_; }

  /// Zero on all ranks together if every edge is listed at both of its ends.
  std::int64_t asymmetry() const { return static_cast<std::int64_t>(asymmetry_); }

  graph::EdgeBatch edges_of(const Rows& rows) {
    const IndexArray& numbers = rows.ids[0];
    const std::int64_t step = header_.has_edge_weights ? 2 : 1;
    const std::int64_t most = numbers.size() / step;
    const auto vertices = static_cast<std::uint64_t>(header_.vertices);
    const graph::EdgeBatch batch{
        {most, vertices}, {most, vertices}, Array<double>(weighted_ ? most : 0)};
    std::int64_t edges = 0;
    for (std::int64_t row = 0, at = 0; row < rows.count; at += rows.list_lengths[row++]) {
      const std::int64_t length = rows.list_lengths[row];
      const std::uint64_t vertex = rows.first + row + 1;
      check_length(row, vertex, length);
      for (std::int64_t entry = header_.leading_numbers; entry < length; entry += step, ++edges) {
        const std::uint64_t neighbour = numbers[at + entry];
        const std::uint64_t weight = header_.has_edge_weights ? numbers[at + entry + 1] : 1;
        if (neighbour < 1 || neighbour > vertices || neighbour == vertex) {
          source_.reject_line(
              table_.lines()[row],
              "vertex {} has the neighbour {}, but may only have others from 1 to {}", vertex,
              neighbour, vertices);
        }
        batch.sources.set(edges, neighbour);
        batch.destinations.set(edges, vertex);
        if (weighted_) {
          batch.weights[edges] = static_cast<double>(weight);
        }
        const std::uint64_t hash =
            mix(mix(mix(weight), std::min(vertex, neighbour)), std::max(vertex, neighbour));
        asymmetry_ += vertex < neighbour ? hash : -hash;
      }
    }
    return {batch.sources.slice(0, edges), batch.destinations.slice(0, edges),
            batch.weights.slice(0, weighted_ ? edges : 0)};
  }

private:
  void check_length(std::int64_t row, std::uint64_t vertex, std::int64_t length) const {
    const std::int64_t listed = length - header_.leading_numbers;
    if (std::cmp_greater(vertex, header_.vertices)) {
      if (length > 0) {
        source_.reject_line(table_.lines()[row],
                            "there are more vertices than the {} that the header announces; a "
                            "blank line is a vertex without neighbours",
                            header_.vertices);
      }
    } else if (listed < 0 || (header_.has_edge_weights && listed % 2 != 0)) {
      source_.reject_line(table_.lines()[row], "vertex {} lacks a weight that the header announces",
                          vertex);
    }
  }

  TextSource& source_;
  const Header& header_;
  bool weighted_;
  TableReader table_;
  std::uint64_t asymmetry_ = 0;
};

} // namespace

LoadedGraph read_metis(const GraphRequest& request, TextSource& source) {
  comm::Communicator& comm = request.comm;
  Header header;
  comm::agree(comm, [&] { header = read_header(source); });
  ListReader reader(request, source, header);
  LoadedGraph loaded{
      {{{}, reader.weighted()}, {}},
      {fmt::format("METIS; each edge in both directions{}",
                   header.leading_numbers > 0 ? ", without the vertices' weights" : ""),
       header.has_edge_weights}};
  graph::EdgeList& edges = loaded.graph.edges;
  while (const std::optional<Rows> rows = reader.table().next()) {
    comm::agree(comm, [&] { edges.batches.push_back(request.kept(reader.edges_of(*rows))); });
  }
  const std::int64_t listed = comm::all_reduce(comm, edges.size(), Fold::sum);
  const std::int64_t asymmetry = comm::all_reduce(comm, reader.asymmetry(), Fold::sum);
  // An editor may have dropped the blank lines of the last vertices. These checks show whether
  // anything else is missing.
  comm::agree(comm, [&] {
    if (listed != 2 * header.edges) {
      source.reject_line(
          reader.table().last_line(),
          "the file ends after {} neighbours of {} vertices, but the header announces "
          "{} vertices and {} edges, each of which is listed at both ends",
          listed, reader.table().total_rows(), header.vertices, header.edges);
    }
    if (asymmetry != 0) {
      reject("{} lists an edge at only one of its ends, or with two weights; a blank line is a "
             "vertex without neighbours",
             source.path());
    }
  });
  loaded.graph.destinations = partition::VertexSet::range(comm, 1, header.vertices);
  return loaded;
}

} // namespace tiga::storage
