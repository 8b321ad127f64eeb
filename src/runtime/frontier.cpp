#include "runtime/frontier.hpp"

#include <cmath>
#include <numeric>

#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "base/rows.hpp"
#include "runtime/changed_ghosts.hpp"
#include "runtime/message_batch.hpp"

namespace tiga::runtime {
namespace {

using passes::FrontierResult;
using Rows = std::vector<std::uint32_t>;

/// A frontier with more than one in so many of all edges is pulled. Rows that can stop early make
/// that worth it sooner.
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
        sent_(touched_buffer(is_by_source_ ? sources() * sizeof(T) : 0)) {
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
    const std::int64_t edges = is_first_ && !is_by_source_ ? csr_.edges() : frontier_edges();
    if (edges * (is_by_source_ ? pulled_share_with_stops : pulled_share) <= csr_.edges()) {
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
  struct Offer {
    std::uint32_t row;
    T value;
  };

  struct alignas(64) Worker {
    MessageBatch batch;
    Rows found = {};
    std::vector<Offer> offers = {};
    T best = worst;
  };

  using Limits = std::numeric_limits<T>;
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T worst = fold == Fold::min ? highest : lowest;

  /// NaN beats every number, as in the fold.
  static bool beats(T one, T other) {
    return !(fold == Fold::min ? one >= other : one <= other) && !std::isnan(other);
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

  std::int64_t frontier_edges() const {
    std::int64_t edges = 0;
    for (const std::uint32_t source : frontier_) {
      const auto [csr, row] = edges_of(source);
      __builtin_prefetch(csr.sources.data() + csr.row_starts[row]);
      edges += csr.degree(row);
    }
    return edges;
  }

  /// Calls `offer(row, message)` for each edge of some of the frontier's sources.
  template <class Sink>
  void send(MessageBatch& batch, std::span<const std::uint32_t> some, Sink offer) const {
    const std::array lists{batch.sources.data(), batch.rows.data(), batch.edges.data()};
    std::int64_t count = 0;
    const auto flush = [&] {
      const auto* messages = reinterpret_cast<const T*>(batch.compute(arrays_, count));
      for (std::int64_t index = 0; index < count; ++index) {
        offer(lists[1][index], messages[index]);
      }
      count = 0;
    };
    for (const std::uint32_t source : some) {
      const auto [csr, own] = edges_of(source);
      if (is_by_source_) {
        const T message = sent_[source];
        for (const std::uint32_t row : csr.sources_of(own)) {
          offer(row, message);
        }
        continue;
      }
      const std::uint32_t* rows = csr.sources.data();
      const std::uint32_t* ids = csr.edge_ids.empty() ? nullptr : csr.edge_ids.data();
      for (std::int64_t edge = csr.row_starts[own], end = csr.row_starts[own + 1]; edge < end;
           ++edge) {
        lists[0][count] = source;
        lists[1][count] = rows[edge];
        lists[2][count] = ids == nullptr ? edge : ids[edge];
        __builtin_prefetch(next_ + rows[edge]);
        if (++count == MessageBatch::capacity) {
          flush();
        }
      }
    }
    if (count > 0) {
      flush();
    }
  }

  void push(std::int64_t edges) {
    const auto accept = [this, old = old_, next = next_](std::uint32_t row, T message) {
      if (const T so_far = next[row]; beats(message, so_far)) {
        if (!beats(so_far, old[row])) {
          changed_.push_back(row);
        }
        next[row] = message;
      }
    };
    if (edges < least_shared_work || thread_count() == 1) {
      return send(workers_[0].batch, frontier_, accept);
    }
    // Threads only read, and keep the few messages that can win.
    const auto count = std::ssize(frontier_);
    share_out(count, divide_up<std::int64_t>(count, 64 * std::ssize(workers_)), edges,
              [&](Worker& worker, auto begin, auto end) {
                send(worker.batch, std::span(frontier_).subspan(begin, end - begin),
                     [&worker, next = next_](std::uint32_t row, T message) {
                       if (beats(message, next[row])) {
                         worker.offers.push_back({row, message});
                       }
                     });
              });
    for (Worker& worker : workers_) {
      for (const auto& [row, value] : worker.offers) {
        accept(row, value);
      }
      worker.offers.clear();
    }
  }

  /// Lists the rows for which `update` gives true as changed.
  template <class Update> void update_rows(Update update) {
    share_out(csr_.rows(), rows_a_task, csr_.edges(), [&](Worker& worker, auto begin, auto end) {
      for (std::int64_t row = begin; row < end; ++row) {
        if (update(row)) {
          worker.found.push_back(row);
        }
      }
    });
    collect_found(changed_);
  }

  void pull(T best) {
    update_rows([best, next = next_, sent = sent_.data(), starts = csr_.row_starts.data(),
                 sources = csr_.sources.data()](std::int64_t row) {
      T value = next[row];
      for (std::int64_t edge = starts[row]; edge < starts[row + 1] && beats(best, value); ++edge) {
        const T message = sent[sources[edge]];
        value = beats(message, value) ? message : value;
      }
      return beats(value, std::exchange(next[row], value));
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
    apply.launch(Phase::interior, arguments, [] {});
    apply.launch(Phase::boundary, arguments, [] {});
    update_rows(
        [old = old_, next = next_](std::int64_t row) { return beats(next[row], old[row]); });
  }

  void count_changes() {
    const std::int64_t new_nans = std::ranges::count_if(
        changed_, [next = next_](std::uint32_t row) { return std::isnan(next[row]); });
    const std::int64_t better = std::ssize(changed_) - new_nans;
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
  Array<T> sent_;                              // that message, by source
  std::optional<ChangedGhosts> ghosts_;
  std::map<ir::Read, Buffer> with_ghosts_; // on several ranks, the source fields
  MessageBatch::Arrays arrays_;
  std::vector<Worker> workers_;
  const T* old_ = nullptr;
  T* next_ = nullptr;
  bool is_first_ = true;
  std::int64_t nans_ = 0;
  Rows frontier_; // sources, ghosts too
  Rows changed_;  // by this step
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
