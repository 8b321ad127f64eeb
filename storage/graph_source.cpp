#include "storage/graph_source.hpp"

#include <array>
#include <map>

#include "base/budget.hpp"
#include "base/hash.hpp"
#include "base/names.hpp"
#include "base/parallel.hpp"
#include "storage/hdf5_graph.hpp"

namespace tiga::storage {
namespace {

using Reader = LoadedGraph (*)(const GraphRequest&, TextSource&);

Reader reader_for(TextSource& source, const std::string& chosen) {
  const std::map<std::string, Reader> by_name{{"edgelist", read_edge_list},
                                              {"mtx", read_matrix_market},
                                              {"metis", read_metis},
                                              {"dimacs", read_dimacs},
                                              {"pace", read_dimacs}};
  if (!chosen.empty()) {
    if (!by_name.contains(chosen)) {
      reject("the format {} is unknown; there are edgelist, mtx, metis, dimacs, pace and hdf5",
             excerpt(chosen));
    }
    return by_name.at(chosen);
  }
  const std::string suffix = content_suffix(source.path());
  if (suffix == ".gfg") { // it could pass for an edge list, and be misread as one
    reject("by its name {} is a store, but it is not a directory; if it is an edge list, say "
           "--format edgelist",
           source.path());
  }
  const std::int64_t offset = source.start().offset;
  const std::string_view start = source.window(0, 1 << 16).substr(offset);
  if (lower_case(start.substr(0, 64)).find("%matrixmarket") != std::string::npos ||
      suffix == ".mtx") {
    return read_matrix_market;
  }
  if (suffix == ".gr" || starts_like_dimacs(start)) {
    return read_dimacs;
  }
  return suffix == ".graph" || suffix == ".mgraph" || suffix == ".metis" ? read_metis
                                                                         : read_edge_list;
}

/// Whether some edge and its reverse are both in the list. Beyond 262,144 edges a rank, or fewer in
/// a small budget, it looks at a sample of the pairs of vertices.
bool has_both_directions(comm::Communicator& comm, const graph::EdgeList& edges) {
  using Edge = std::array<std::uint64_t, 2>;
  const auto kept_per_rank = static_cast<std::int64_t>(window_bytes() / 32);
  const std::uint64_t one_in =
      1 + (comm::all_reduce(comm, edges.size(), Fold::sum) / (kept_per_rank * comm.size() + 1));
  const std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max() / one_in;
  std::vector<Edge> kept;
  std::vector<std::uint32_t> judges;
  for (const graph::EdgeBatch& given : edges.batches) {
    const graph::EdgeBatch batch = given.on_host();
    for (std::int64_t index = 0; index < batch.size(); ++index) {
      const Edge edge{batch.sources[index], batch.destinations[index]};
      const std::uint64_t pair = mix(mix(std::min(edge[0], edge[1])), std::max(edge[0], edge[1]));
      if (pair <= threshold && edge[0] != edge[1]) {
        kept.push_back(edge);
        judges.push_back(pair % comm.size());
      }
    }
  }
  const Grouping groups = group_by(Array<std::uint32_t>::copy_of(judges), comm.size());
  const Array<Edge> mine =
      comm::Route(comm, groups.counts).deliver(groups.arrange(Array<Edge>::copy_of(kept)));
  std::ranges::sort(mine);
  const bool found = std::ranges::any_of(mine, [&](const Edge& edge) {
    return edge[0] < edge[1] && std::ranges::binary_search(mine, Edge{edge[1], edge[0]});
  });
  return comm::all_reduce<std::int32_t>(comm, found, Fold::max) != 0;
}

void make_undirected(const GraphRequest& request, const std::string& name, LoadedGraph& loaded) {
  comm::Communicator& comm = request.comm;
  comm::agree(comm, [&] {
    if (loaded.graph.sources) {
      reject("{} is not square, so it cannot be read as undirected", name);
    }
  });
  std::vector<graph::EdgeBatch>& batches = loaded.graph.edges.batches;
  if (has_both_directions(comm, loaded.graph.edges)) {
    loaded.origin.warnings.push_back(fmt::format(
        "{} has some edges in both directions already; as undirected, those count twice", name));
  }
  const ThreadScope threads(request.spool == nullptr ? thread_count() : 1);
  parallel_for(std::ssize(batches), [&](std::int64_t index, int) {
    batches[index] = request.kept(graph::with_reverse_edges(batches[index].on_host(), 1));
  });
  loaded.origin.description += "; each edge also reversed";
}

} // namespace

void require_direction(const ReadOptions& options, const std::string& path) {
  if (options.matrix_as == MatrixAs::either) {
    reject("{} is not declared symmetric, and a store has one direction: give --as graph for an "
           "edge from i to j, or --as matrix for row i reading column j",
           path);
  }
}

LoadedGraph load_graph(const GraphRequest& request, const std::string& name) {
  const ReadOptions& options = request.options;
  const auto refuse_edge_list_options = [&] {
    comm::agree(request.comm, [&] {
      if (!options.columns.empty() || !options.vertices.empty() || options.names ||
          options.header) {
        reject("--columns, --header, --names and --vertices are for edge lists, and {} is not one",
               name);
      }
    });
  };
  // A file may have another path on each machine, and is compared by its content.
  const bool is_hdf5 = options.format.empty() ? names_hdf5(name) : options.format == "hdf5";
  comm::require_same(request.comm, "the graph",
                     names_a_generator(name) ? name : std::string(is_hdf5 ? "hdf5" : ""));
  LoadedGraph loaded;
  if (names_a_generator(name)) {
    refuse_edge_list_options();
    loaded = generate_graph(request, name);
  } else if (is_hdf5) {
    loaded = read_hdf5_graph(request, name);
  } else {
    TextSource source(request.comm, name);
    Reader read = nullptr;
    comm::agree(request.comm, [&] { read = reader_for(source, options.format); });
    if (read != read_edge_list) {
      refuse_edge_list_options();
    }
    loaded = read(request, source);
  }
  comm::agree(request.comm, [&] {
    if (loaded.graph.destinations.ownership().total() == 0) {
      reject("{} has no vertices", name);
    }
  });
  if (options.undirected || loaded.needs_reverses) {
    make_undirected(request, name, loaded);
  }
  return loaded;
}

} // namespace tiga::storage
