#include "runtime/frontier.hpp"

#include <cmath>
#include <numeric>

#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"
#include "comm/collectives.hpp"
#include "runtime/changed_ghosts.hpp"
#include "runtime/message_batch.hpp"

namespace tiga::runtime {
namespace {

using passes::FrontierResult;
using Rows = std::vector<std::uint32_t>;

/// A frontier with more than one in so many of a pull's edges is pulled. Rows that can stop early
/// make that worth it sooner.
constexpr std::int64_t pulled_share = 5;
constexpr std::int64_t pulled_share_with_stops = 16;

/// Threads would cost more than they gain on less work, in edges or sources.
constexpr std::int64_t least_shared_work = 1 << 14;
constexpr std::int64_t rows_a_task = 1 << 13;

template <class T, Fold fold> class TypedFrontier final : public Frontier {
public:
  explicit TypedFrontier(const Place& place)
      : place_(place), csr_(place.graph.local().csr),
        reads_(ir::reads_of(place.program, place.apply)),
        old_read_{place.messages.old_values, ir::Access::source},
        by_source_{&place.graph.transpose().owned.csr(), &place.graph.transpose().ghosts.csr()},
        is_by_source_(std::ranges::all_of(
            place.messages.fields,
            [](const auto& field) { return field.second.access == ir::Access::source; })),
        defers_(!is_by_source_ && place.apply.attributes.settles()),
        sent_(touched_buffer(is_by_source_ ? sources() * sizeof(T) : 0)),
        is_deferred_(defers_ ? sources() : 0) {
    if (place.comm.size() > 1) {
      ghosts_.emplace(place.graph.local().halo, csr_.owned_sources, sizeof(T));
    }
  }

  void restart() override { is_first_ = true; }

  void step(Kernel& apply, const Routine& messages) override {
    while (std::ssize(workers_) < thread_count()) {
      workers_.push_back({MessageBatch(place_.program, place_.messages, messages)});
    }
    old_ = reinterpret_cast<const T*>(array_of({old_read_.value, ir::Access::row}).data());
    next_ = reinterpret_cast<T*>(result(FrontierResult::next));
    is_first_ ? start() : take_changes();
    for (const ir::Read& read : reads_) {
      const auto extended = with_ghosts_.find(read);
      arrays_[read] = (extended == with_ghosts_.end() ? array_of(read) : extended->second).data();
    }

    const T best = is_by_source_ ? compute_sent() : T();
    if (defers_) {
      take_best_sources();
    }
    const bool has_list = !is_first_ || is_by_source_ || defers_;
    const std::int64_t share = is_by_source_ ? pulled_share_with_stops : pulled_share;
    const std::int64_t edges = has_list ? frontier_edges(csr_.edges() / share) : csr_.edges();
    const bool is_tiny = edges * share <= std::min(2 * csr_.rows(), csr_.edges());
    if (is_tiny || edges * share <= pulled_edges(best)) {
      push(edges);
      place_.statistics.frontier_edges += edges;
    } else {
      is_by_source_ ? pull(best) : pull(apply);
      place_.statistics.frontier_edges += csr_.edges();
    }
    count_changes();
    is_first_ = false;
  }

private:
  struct alignas(64) Worker {
    MessageBatch batch;
    Rows found = {};
    std::vector<T> offers = {}; ///< For the rows `found`, in a push.
    T best = worst;
  };

  using Limits = std::numeric_limits<T>;
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T worst = fold == Fold::min ? highest : lowest;

  /// NaN beats every number, as in the fold.
  static bool beats(T one, T other) {
    return static_cast<int>(fold == Fold::min ? one >= other : one <= other) +
               static_cast<int>(std::isnan(other)) ==
           0;
  }

  std::int64_t sources() const { return csr_.owned_sources + csr_.ghost_sources; }

  const Buffer& array_of(const ir::Read& read) const {
    return *place_.arrays.inputs[std::ranges::find(reads_, read) - reads_.begin()];
  }

  std::byte* result(FrontierResult which) const {
    return place_.arrays.results[static_cast<std::size_t>(which)]->data();
  }

  /// The rows whose sources are the edges' destinations, and the row among them of `source`.
  std::pair<const graph::Csr&, std::int64_t> edges_of(std::uint32_t source) const {
    const bool is_ghost = source >= csr_.owned_sources;
    return {*by_source_[is_ghost], source - (is_ghost ? csr_.owned_sources : 0)};
  }

  /// Runs `body` on ranges of `count`, on one thread if that is little `work`.
  void share_out(std::int64_t count, std::int64_t grain, std::int64_t work,
                 FunctionRef<void(Worker&, std::int64_t begin, std::int64_t end)> body) {
    const ThreadScope threads(work < least_shared_work ? 1 : thread_count());
    parallel_for(divide_up(count, grain), [&](std::int64_t task, int thread) {
      body(workers_[thread], task * grain, std::min(count, (task + 1) * grain));
    });
  }

  void collect_found(Rows& rows) {
    for (Worker& worker : workers_) {
      rows.insert(rows.end(), worker.found.begin(), worker.found.end());
      worker.found.clear();
    }
  }

  void start() {
    copy_bytes(result(FrontierResult::next), reinterpret_cast<const std::byte*>(old_),
               csr_.rows() * sizeof(T));
    for (const ir::Read& read : reads_) {
      if (ghosts_ && read.access == ir::Access::source) {
        with_ghosts_[read] = place_.graph.local().halo.with_ghosts(
            place_.comm, array_of(read), place_.program.tensor(read.value).item_bytes());
      }
    }
    nans_ = std::count_if(old_, old_ + csr_.rows(), [](T value) { return std::isnan(value); });
    frontier_.clear();
    changed_.clear();
    drop_deferred();
  }

  void drop_deferred() {
    for (const std::uint32_t source : std::exchange(deferred_, {})) {
      is_deferred_[source] = false;
    }
  }

  /// Leaves in the frontier about the better half of the sources that have changed. The others
  /// wait, since many of them will change again.
  void take_best_sources() {
    const auto* values = reinterpret_cast<const T*>(arrays_.at(old_read_));
    for (std::uint32_t source = 0; is_first_ && source < sources(); ++source) {
      if (beats(values[source], worst)) {
        frontier_.push_back(source);
      }
    }
    for (const std::uint32_t source : frontier_) {
      if (!std::exchange(is_deferred_[source], true)) {
        deferred_.push_back(source);
      }
    }
    std::array<T, 32> sample{};
    sample.fill(worst);
    for (std::size_t index = 0; index < sample.size() && deferred_.size() > sample.size();
         ++index) {
      sample[index] = values[deferred_[index * deferred_.size() / sample.size()]];
    }
    const auto median = sample.begin() + (sample.size() / 2);
    std::ranges::nth_element(sample, median, beats);
    const T limit = comm::all_reduce(place_.comm, *median, fold);

    frontier_.resize(deferred_.size());
    std::size_t taken = 0;
    std::size_t left = 0;
    for (const std::uint32_t source : deferred_) {
      const bool waits = beats(limit, values[source]) && !std::isnan(limit);
      is_deferred_[source] = waits;
      frontier_[taken] = deferred_[left] = source;
      taken += waits ? 0 : 1;
      left += waits ? 1 : 0;
    }
    frontier_.resize(taken);
    deferred_.resize(left);
  }

  /// The result has the values of two steps ago, and lacks only the last one's changes.
  void take_changes() {
    frontier_.swap(changed_);
    changed_.clear();
    const auto extended = with_ghosts_.find(old_read_);
    T* shared = extended == with_ghosts_.end() ? next_ : Array<T>(extended->second).data();
    for (const std::uint32_t row : frontier_) {
      shared[row] = next_[row] = old_[row];
    }
    if (ghosts_ && extended != with_ghosts_.end()) {
      ghosts_->exchange(place_.comm, extended->second.data(), frontier_);
    }
  }

  /// Brings `sent_` up to date, and returns the frontier's best message. The first frontier is the
  /// sources whose messages can beat anything.
  T compute_sent() {
    const std::int64_t count = is_first_ ? sources() : std::ssize(frontier_);
    share_out(count, MessageBatch::capacity, count, [&](Worker& worker, auto begin, auto end) {
      std::uint32_t* list = worker.batch.sources.data();
      if (is_first_) {
        std::iota(list, list + (end - begin), begin);
      } else {
        std::copy(frontier_.begin() + begin, frontier_.begin() + end, list);
      }
      const auto* messages = reinterpret_cast<const T*>(worker.batch.compute(arrays_, end - begin));
      T* sent = sent_.data();
      T best = worker.best;
      for (std::int64_t index = 0; index < end - begin; ++index) {
        sent[list[index]] = messages[index];
        best = beats(messages[index], best) ? messages[index] : best;
        if (is_first_ && beats(messages[index], worst)) {
          worker.found.push_back(list[index]);
        }
      }
      worker.best = best;
    });
    collect_found(frontier_);
    T best = worst;
    for (Worker& worker : workers_) {
      best = beats(worker.best, best) ? worker.best : best;
      worker.best = worst;
    }
    return best;
  }

  /// About how many edges a pull would have to consider, with two more for each row.
  std::int64_t pulled_edges(T best) const {
    constexpr std::int64_t samples = 128;
    std::int64_t open = 0;
    for (std::int64_t index = 0; index < samples; ++index) {
      open += !is_by_source_ || beats(best, next_[csr_.row_of(index * csr_.edges() / samples)]);
    }
    return std::min(csr_.edges(), (2 * csr_.rows()) + (open * csr_.edges() / samples));
  }

  /// It stops counting beyond `enough`.
  std::int64_t frontier_edges(std::int64_t enough) const {
    std::int64_t edges = 0;
    for (const std::uint32_t source : frontier_) {
      if (edges > enough) {
        break;
      }
      const auto [csr, row] = edges_of(source);
      __builtin_prefetch(csr.sources.data() + csr.row_starts[row]);
      edges += csr.degree(row);
    }
    return edges;
  }

  /// Calls `offer(rows, messages, count)` for batches of the edges of some of the frontier's
  /// sources. Meanwhile the rows' values are on their way into the cache.
  template <class Sink>
  void send(Worker& worker, std::span<const std::uint32_t> some, Sink offer) const {
    MessageBatch& batch = worker.batch;
    const std::array lists{batch.sources.data(), batch.rows.data(), batch.edges.data()};
    std::array<T, MessageBatch::capacity> copies; // NOLINT(*-member-init): each is set before use
    std::int64_t count = 0;
    const auto flush = [&] {
      offer(lists[1],
            is_by_source_ ? copies.data()
                          : reinterpret_cast<const T*>(batch.compute(arrays_, count)),
            count);
      count = 0;
    };
    const T* next = next_;
    const T* old = old_;
    for (const std::uint32_t source : some) {
      const auto [csr, own] = edges_of(source);
      const std::uint32_t* rows = csr.sources.data();
      const std::uint32_t* ids = csr.edge_ids.empty() ? nullptr : csr.edge_ids.data();
      const T message = is_by_source_ ? sent_[source] : T();
      for (std::int64_t edge = csr.row_starts[own], end = csr.row_starts[own + 1]; edge < end;
           ++edge) {
        lists[1][count] = rows[edge];
        __builtin_prefetch(next + rows[edge]);
        __builtin_prefetch(old + rows[edge]);
        if (is_by_source_) {
          copies[count] = message;
        } else {
          lists[0][count] = source;
          lists[2][count] = ids == nullptr ? edge : ids[edge];
        }
        if (++count == MessageBatch::capacity) {
          flush();
        }
      }
    }
    if (count > 0) {
      flush();
    }
  }

  /// Has no branch that depends on the values, so that its loads overlap.
  void accept(const std::uint32_t* rows, const T* messages, std::int64_t count) {
    const std::size_t before = changed_.size();
    changed_.resize(before + count);
    std::uint32_t* end = changed_.data() + before;
    const T* old = old_;
    T* next = next_;
    const std::int64_t* starts = by_source_[0]->row_starts.data();
    for (std::int64_t index = 0; index < count; ++index) {
      const std::uint32_t row = rows[index];
      const std::array values{next[row], messages[index]};
      const int wins = beats(values[1], values[0]);
      *end = row;
      end += wins & static_cast<int>(!beats(values[0], old[row]));
      next[row] = values[wins];
      __builtin_prefetch(starts + row);
    }
    changed_.resize(end - changed_.data());
  }

  void push(std::int64_t edges) {
    if (edges < least_shared_work || thread_count() == 1) {
      return send(workers_[0], frontier_, [&](auto... batch) { accept(batch...); });
    }
    // Threads only read, and keep the few messages that can win.
    const auto count = std::ssize(frontier_);
    share_out(count, divide_up<std::int64_t>(count, 64 * std::ssize(workers_)), edges,
              [&](Worker& worker, auto begin, auto end) {
                send(worker, std::span(frontier_).subspan(begin, end - begin),
                     [&](auto... batch) { keep_winners(worker, batch...); });
              });
    for (Worker& worker : workers_) {
      accept(worker.found.data(), worker.offers.data(), std::ssize(worker.found));
      worker.found.clear();
      worker.offers.clear();
    }
  }

  void keep_winners(Worker& worker, const std::uint32_t* rows, const T* messages,
                    std::int64_t count) const {
    std::size_t kept = worker.found.size();
    worker.found.resize(kept + count);
    worker.offers.resize(kept + count);
    for (std::int64_t index = 0; index < count; ++index) {
      worker.found[kept] = rows[index];
      worker.offers[kept] = messages[index];
      kept += beats(messages[index], next_[rows[index]]) ? 1 : 0;
    }
    worker.found.resize(kept);
    worker.offers.resize(kept);
  }

  /// Gives `visit` each stretch of rows for which `is_chosen` holds, as a list that it can shorten.
  /// Those that it leaves are the changed ones.
  template <class Test, class Visit> void sift_rows(Test is_chosen, Visit visit) {
    share_out(csr_.rows(), rows_a_task, csr_.edges(), [&](Worker& worker, auto begin, auto end) {
      const std::size_t before = worker.found.size();
      worker.found.resize(before + (end - begin));
      std::uint32_t* rows = worker.found.data() + before;
      std::size_t count = 0;
      for (std::int64_t row = begin; row < end; ++row) {
        rows[count] = row;
        count += is_chosen(row) ? 1 : 0;
      }
      worker.found.resize(before + visit(std::span(rows, count)));
    });
    collect_found(changed_);
  }

  void pull(T best) {
    constexpr std::size_t ahead = 12; // rows, for a source's message; twice that for its number
    T* next = next_;
    const T* sent = sent_.data();
    const std::int64_t* starts = csr_.row_starts.data();
    const std::uint32_t* sources = csr_.sources.data();
    const auto can_change = [=](std::int64_t row) {
      return beats(best, starts[row] < starts[row + 1] ? next[row] : best);
    };
    sift_rows(can_change, [=](std::span<std::uint32_t> rows) {
      std::size_t changed = 0;
      for (std::size_t index = 0; index < rows.size(); ++index) {
        const std::size_t last = rows.size() - 1;
        __builtin_prefetch(sources + starts[rows[std::min(index + (2 * ahead), last)]]);
        __builtin_prefetch(sent + sources[starts[rows[std::min(index + ahead, last)]]]);
        const std::uint32_t row = rows[index];
        T value = next[row];
        for (std::int64_t edge = starts[row]; edge < starts[row + 1] && beats(best, value);
             ++edge) {
          const T message = sent[sources[edge]];
          value = beats(message, value) ? message : value;
        }
        rows[changed] = row;
        changed += beats(value, std::exchange(next[row], value)) ? 1 : 0;
      }
      return changed;
    });
  }

  void pull(Kernel& apply) {
    KernelArguments arguments;
    for (const ir::Read& read : reads_) {
      arguments.inputs.push_back({arrays_.at(read), arrays_.at(read) + array_of(read).size()});
    }
    for (const Buffer* array : place_.arrays.results) {
      arguments.results.push_back(array->data());
    }
    drop_deferred();
    apply.launch(Phase::interior, arguments, [] {});
    apply.launch(Phase::boundary, arguments, [] {});
    sift_rows([old = old_, next = next_](std::int64_t row) { return beats(next[row], old[row]); },
              [](std::span<std::uint32_t> rows) { return rows.size(); });
  }

  void count_changes() {
    const std::int64_t new_nans = std::ranges::count_if(
        changed_, [next = next_](std::uint32_t row) { return std::isnan(next[row]); });
    const std::int64_t better = std::ssize(changed_) - new_nans + std::ssize(deferred_);
    nans_ += new_nans;
    *reinterpret_cast<std::int64_t*>(result(FrontierResult::better)) = better;
    *reinterpret_cast<std::int64_t*>(result(FrontierResult::unequal)) = better + nans_;
  }

  Place place_;
  const graph::Csr& csr_;
  std::vector<ir::Read> reads_;
  ir::Read old_read_;
  std::array<const graph::Csr*, 2> by_source_; // for the owned sources, and for the ghosts
  bool is_by_source_;                          // whether all edges of a source send the same
  bool defers_;                                // whether a changed source may wait for a later step
  Array<T> sent_;                              // that message, by source
  std::vector<std::uint8_t> is_deferred_;
  std::optional<ChangedGhosts> ghosts_;
  std::map<ir::Read, Buffer> with_ghosts_; // on several ranks, the source fields
  MessageBatch::Arrays arrays_;
  std::vector<Worker> workers_;
  const T* old_ = nullptr;
  T* next_ = nullptr;
  bool is_first_ = true;
  std::int64_t nans_ = 0;
  Rows frontier_; // sources, ghosts too
  Rows deferred_;
  Rows changed_; // by this step
};

template <class T> std::unique_ptr<Frontier> make_for(const Frontier::Place& place) {
  if (ir::partwise_folds(place.apply.region(ir::ApplyRegion::combine)) == std::vector{Fold::min}) {
    return std::make_unique<TypedFrontier<T, Fold::min>>(place);
  }
  return std::make_unique<TypedFrontier<T, Fold::max>>(place);
}

} // namespace

std::unique_ptr<Frontier> Frontier::make(const Place& place) {
  switch (place.program.tensor(place.apply.results[0]).dtype) {
  case DType::int32:
    return make_for<std::int32_t>(place);
  case DType::int64:
    return make_for<std::int64_t>(place);
  case DType::float32:
    return make_for<float>(place);
  default:
    return make_for<double>(place);
  }
}

} // namespace tiga::runtime
