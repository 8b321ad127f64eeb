// An external sort: the edges go to a scratch file as they are read, are sorted into runs that fit
// the budget, and are merged into rows. Each row keeps the order of the input.

#include "storage/store/edge_sorter.hpp"

#include <queue>

#include "base/disk.hpp"
#include "base/parallel.hpp"
#include "base/radix_sort.hpp"

namespace tiga::storage {
namespace {

struct Edge {
  std::uint32_t row;
  std::uint32_t source;
};

struct WeightedEdge : Edge {
  double weight;
};

/// The position of an id among ascending ones, in half a byte for each. graph::IdIndex is quicker,
/// but takes many times the memory.
class IdPositions {
public:
  explicit IdPositions(const Array<std::uint64_t>& ids) : ids_(ids) {
    const std::uint64_t span = ids.empty() ? 0 : ids.back() - ids[0];
    if (std::cmp_less(span, ids.size()) || ids.empty()) {
      return;
    }
    while (std::cmp_greater(span >> shift_, (ids.size() / 8) + 1)) {
      ++shift_;
    }
    guide_.assign((span >> shift_) + 2, 0);
    for (const std::uint64_t id : ids) {
      ++guide_[((id - ids[0]) >> shift_) + 1];
    }
    std::partial_sum(guide_.begin(), guide_.end(), guide_.begin());
  }

  std::uint32_t operator()(std::uint64_t id) const {
    if (guide_.empty()) {
      return id - ids_[0];
    }
    const std::uint64_t part = (id - ids_[0]) >> shift_;
    return std::lower_bound(ids_.begin() + guide_[part], ids_.begin() + guide_[part + 1], id) -
           ids_.begin();
  }

private:
  Array<std::uint64_t> ids_;
  int shift_ = 0;
  std::vector<std::uint32_t> guide_; // where the ids with each value of the high bits start
};

/// Fills a file from its start.
template <class T> class Appender {
public:
  explicit Appender(Buffer file)
      : file_(std::move(file)), room_(static_cast<std::int64_t>(window_bytes() / 2 / sizeof(T))) {}

  void add(T value) {
    room_[held_++] = value;
    if (held_ == room_.size()) {
      flush();
    }
  }

  void flush() {
    write_array(file_, written_, room_.slice(0, held_));
    written_ += std::exchange(held_, 0);
  }

private:
  Buffer file_;
  Array<T> room_;
  std::int64_t held_ = 0;
  std::int64_t written_ = 0;
};

/// Consecutive edges, which can be sorted in memory.
struct Run {
  std::vector<graph::EdgeBatch> batches;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

std::vector<Run> cut_into_runs(const graph::EdgeList& edges, std::int64_t longest) {
  constexpr std::int64_t longest_piece = 1 << 14;
  std::vector<Run> runs(1);
  for (const graph::EdgeBatch& batch : edges.batches) {
    for (std::int64_t done = 0; done < batch.size(); done += longest_piece) {
      const graph::EdgeBatch piece =
          batch.slice(done, std::min(longest_piece, batch.size() - done));
      if (const Run& last = runs.back();
          last.end > last.first && last.end - last.first + piece.size() > longest) {
        runs.push_back({{}, last.end, last.end});
      }
      runs.back().batches.push_back(piece);
      runs.back().end += piece.size();
    }
  }
  return runs;
}

template <class Record> class Sorter {
public:
  Sorter(const Progress& progress, Draft& draft)
      : progress_(progress), draft_(draft), manifest_(draft.store.manifest),
        sorted_(scratch_buffer(manifest_.edges * sizeof(Record))) {}

  void sort_runs(const partition::UnplacedGraph& graph) {
    const IdPositions row_of(graph.destinations.ids());
    const IdPositions source_of = graph.sources ? IdPositions(graph.sources->ids()) : row_of;
    // Longer runs sort no faster. Each thread has a run twice, and a quarter is left for the rest.
    const std::size_t room =
        std::min<std::size_t>(room_in(Tier::ram) / 4 * 3, std::size_t{1} << 30);
    const int threads = std::clamp(static_cast<int>(room >> 22), 1, thread_count());
    const ThreadScope scope(threads);
    runs_ =
        cut_into_runs(graph.edges, static_cast<std::int64_t>(room / threads / 2 / sizeof(Record)));
    parallel_for(std::ssize(runs_), [&](std::int64_t index, int thread) {
      Run& run = runs_[index];
      const Array<Record> records(run.end - run.first);
      Record* record = records.begin();
      for (const graph::EdgeBatch& piece : std::exchange(run.batches, {})) {
        const graph::EdgeBatch batch = piece.on_host();
        for (std::int64_t edge = 0; edge < batch.size(); ++edge, ++record) {
          record->row = row_of(batch.destinations[edge]);
          record->source = source_of(batch.sources[edge]);
          if constexpr (is_weighted) {
            record->weight = batch.weights[edge];
          }
        }
      }
      if (!std::ranges::is_sorted(records, {}, &Record::row)) {
        radix_sort(std::span<Record>(records), Array<Record>(records.size()).data(),
                   manifest_.destinations, 11, [](const Record& edge) { return edge.row; });
      }
      write_array(sorted_, run.first, records);
      if (thread == 0 && progress_) {
        progress_("sorting", run.end, manifest_.edges);
      }
    });
  }

  template <class Start> void merge_runs() {
    Appender<Start> starts(
        draft_.add(store_files::row_starts, (manifest_.destinations + 1) * sizeof(Start)));
    Appender<std::uint32_t> sources(
        draft_.add(store_files::columns, manifest_.edges * sizeof(std::uint32_t)));
    Appender<double> weights(is_weighted ? draft_.add_field(FieldRole::edge, "weight",
                                                            {DType::float64, {manifest_.edges}})
                                         : Buffer());
    const std::size_t share =
        std::clamp<std::size_t>(room_in(Tier::ram) / 2 / runs_.size(), 512, 1 << 20);
    std::vector<Cursor> cursors(runs_.size());
    std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>>
        next; // row, then run
    const auto has_more = [&](std::size_t index) {
      Cursor& cursor = cursors[index];
      if (Run& run = runs_[index]; cursor.next == cursor.held.end()) {
        cursor.held =
            read_array<Record>(sorted_, run.first,
                               std::min<std::int64_t>(run.end - run.first, share / sizeof(Record)));
        cursor.next = cursor.held.begin();
        run.first += cursor.held.size();
      }
      return !cursor.held.empty();
    };
    const auto queue = [&](std::size_t index) {
      if (has_more(index)) {
        next.push(std::uint64_t{cursors[index].next->row} << 32 | index);
      }
    };
    for (std::size_t index = 0; index < runs_.size(); ++index) {
      queue(index);
    }
    std::int64_t edges = 0;
    for (std::int64_t row = 0; row <= manifest_.destinations; ++row) {
      starts.add(static_cast<Start>(edges));
      while (!next.empty() && std::cmp_equal(next.top() >> 32, row)) {
        const auto index = static_cast<std::uint32_t>(next.top());
        next.pop();
        for (const Record*& record = cursors[index].next; has_more(index) && record->row == row;
             ++record, ++edges) {
          sources.add(record->source);
          if constexpr (is_weighted) {
            weights.add(record->weight);
          }
        }
        queue(index);
      }
      if (row % light_grain == 0 && progress_) {
        progress_("merging", edges, manifest_.edges);
      }
    }
    starts.flush();
    sources.flush();
    weights.flush();
  }

private:
  static constexpr bool is_weighted = std::is_same_v<Record, WeightedEdge>;

  struct Cursor {
    Array<Record> held;
    const Record* next = nullptr;
  };

  const Progress& progress_;
  Draft& draft_;
  const Manifest& manifest_;
  Buffer sorted_;
  std::vector<Run> runs_;
};

template <class Record>
void add_rows(partition::UnplacedGraph& graph, const Progress& progress, Draft& draft) {
  Sorter<Record> sorter(progress, draft);
  sorter.sort_runs(graph);
  graph.edges = {};
  if (draft.store.manifest.has_wide_starts) {
    sorter.template merge_runs<std::int64_t>();
  } else {
    sorter.template merge_runs<std::int32_t>();
  }
}

} // namespace

LoadedGraph sort_into_store(comm::Communicator& alone, const ReadOptions& options,
                            const Progress& progress, const std::string& name, Draft& draft) {
  LoadedGraph loaded;
  {
    graph::Spool spool;
    loaded = load_graph({alone, options, progress, &spool}, name);
  }
  partition::UnplacedGraph& graph = loaded.graph;
  const Array<std::uint64_t>& ids = graph.destinations.ids();
  Manifest& manifest = draft.store.manifest;
  manifest.destinations = ids.size();
  manifest.sources = graph.sources ? graph.sources->ids().size() : ids.size();
  manifest.edges = graph.edges.size();
  manifest.has_wide_starts = manifest.edges > std::numeric_limits<std::int32_t>::max();
  manifest.description = loaded.origin.description;
  draft.add_ids(ids, loaded.names ? &*loaded.names : nullptr);
  const std::size_t id_bytes = (9 * manifest.destinations) +
                               (graph.sources ? 8 * manifest.sources : 0) +
                               (loaded.names ? loaded.names->bytes() : 0);
  require_budget(id_bytes, fmt::format("the {} vertices of {}", ids.size(), name));
  const Buffer ids_count = charged(Tier::ram, id_bytes, [] { return Buffer(); });
  (graph.edges.weighted ? add_rows<WeightedEdge> : add_rows<Edge>)(graph, progress, draft);
  return loaded;
}

} // namespace tiga::storage
