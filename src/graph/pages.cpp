#include "graph/pages.hpp"

#include <numeric>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "graph/id_index.hpp"
#include "graph/whole.hpp"

namespace tiga::graph {
namespace {

/// Drops the edges of `csr` whose sources lie in other blocks. Its edge ids become the positions
/// that the rest had.
void keep_block(Csr& csr, const PageRequest& request, Page& page) {
  const auto [bits, index] = request.block;
  const auto first_source = static_cast<std::uint32_t>(index << bits);
  const Array<std::uint8_t> is_read((csr.owned_sources >> bits) + 1, 0);
  const Array<std::uint32_t> positions(request.with_positions ? csr.edges() : 0);
  std::uint32_t* sources = csr.sources.data();
  std::int64_t kept = 0;
  for (std::int64_t edge = 0; std::int64_t& end : csr.row_starts) {
    for (; edge < end; ++edge) {
      const std::int64_t block = std::int64_t{sources[edge]} >> bits;
      is_read[block] = 1;
      sources[kept] = sources[edge] - first_source;
      if (!positions.empty()) {
        positions[kept] = edge;
      }
      kept += block == index ? 1 : 0;
    }
    end = kept;
  }
  csr.sources = csr.sources.slice(0, kept);
  csr.edge_ids = positions.slice(0, positions.empty() ? 0 : kept);
  page.reads_block.assign(is_read.begin(), is_read.end());
}

} // namespace

Array<std::int64_t> StoredRows::read_starts(std::int64_t first, std::int64_t count) const {
  const Array<std::int64_t> starts = read_array<std::int64_t>(row_starts, first, count + 1);
  if (!std::ranges::is_sorted(starts) || starts[0] < first_edge ||
      starts.back() > first_edge + edges) {
    reject("{} is damaged: its row_ptr does not ascend", name);
  }
  return starts;
}

StoredRows StoredRows::part(std::int64_t first, std::int64_t count) const {
  StoredRows some = *this;
  some.rows = count;
  some.row_starts =
      row_starts.slice(first * sizeof(std::int64_t), (count + 1) * sizeof(std::int64_t));
  return some;
}

PageReader::PageReader(const StoredRows& stored, PageRequest request)
    : stored_(stored), request_(std::move(request)), rooms_(request_.ahead + 1) {
  for (int read = 0; read < request_.ahead; ++read) {
    start_read();
  }
}

std::optional<PageReader::Stretch> PageReader::cut() {
  if (next_row_ == stored_.rows && reads_ > 0) {
    return std::nullopt;
  }
  if (starts_.size() <= 1) {
    starts_ =
        stored_.read_starts(next_row_, std::min(request_.most_rows, stored_.rows - next_row_));
  }
  const std::int64_t longest = request_.numbering == Numbering::own
                                   ? std::min(request_.most_edges, request_.most_sources)
                                   : request_.most_edges;
  std::int64_t rows = 0;
  while (rows + 1 < starts_.size() && starts_[rows + 1] - starts_[0] <= request_.most_edges &&
         starts_[rows + 1] - starts_[rows] <= longest) {
    ++rows;
  }
  Stretch stretch{{next_row_, rows}, starts_.slice(0, rows + 1)};
  if (rows == 0 && starts_.size() > 1) {
    const std::int64_t left = starts_[1] - starts_[0] - edges_of_row_done_;
    const std::int64_t edges = std::min(left, longest);
    stretch.starts = Array<std::int64_t>(2);
    stretch.starts[0] = starts_[0] + (request_.backward ? left - edges : edges_of_row_done_);
    stretch.starts[1] = stretch.starts[0] + edges;
    stretch.page.rows = 1;
    stretch.page.resumes = edges_of_row_done_ > 0;
    stretch.page.finishes = edges == left;
    edges_of_row_done_ = edges == left ? 0 : edges_of_row_done_ + edges;
    rows = edges == left ? 1 : 0;
  }
  next_row_ += rows;
  starts_ = starts_.slice(rows, starts_.size() - rows);
  return stretch;
}

Page PageReader::completed(Page page, const Array<std::int64_t>& starts,
                           const Array<std::uint32_t>& sources) const {
  page.first_edge = starts[0] - stored_.first_edge;
  page.edges = sources.size();
  Csr csr{Array<std::int64_t>(starts.size()), sources, stored_.all_sources};
  std::ranges::transform(starts, csr.row_starts.begin(),
                         [first = starts[0]](std::int64_t start) { return start - first; });
  if (request_.numbering == Numbering::own) {
    const IdIndex index({IndexArray(sources)});
    index.find_all(IndexArray(sources), sources.data());
    page.source_ids = index.ids();
    csr.owned_sources = page.source_ids.size();
  }
  if (request_.numbering == Numbering::block) {
    keep_block(csr, request_, page);
  }
  csr = request_.transposed ? transposed(csr) : csr;
  page.layout = build_layout(csr, {}, {});
  if (request_.with_positions) {
    const Array<std::int64_t> positions(csr.edges());
    for (std::int64_t slot = 0; slot < csr.edges(); ++slot) {
      positions[slot] = page.first_edge + (csr.edge_ids.empty() ? slot : csr.edge_ids[slot]);
    }
    page.layout.edge_ids = IndexArray(positions);
  }
  if (request_.with_edge_ids && stored_.edge_ids.size() > 0) {
    page.edge_ids = IndexArray(read_array<std::uint32_t>(stored_.edge_ids, starts[0], page.edges));
  }
  for (const auto& [field, bytes] : request_.fields) {
    const Buffer& rows = page.fields.emplace_back(device::passing_buffer({}, page.edges * bytes));
    device::gather_rows(
        rows, page.edge_ids.empty() ? field.slice(page.first_edge * bytes, rows.size()) : field,
        page.edge_ids, bytes);
  }
  if (request_.when_read) {
    request_.when_read(page);
  }
  return page;
}

std::deque<Page> PageReader::load(const Stretch& stretch, const Buffer& room) const {
  const Array<std::int64_t>& starts = stretch.starts;
  const Array<std::uint32_t> sources =
      Array<std::uint32_t>(room).slice(0, starts.back() - starts[0]);
  const bool is_prepared = request_.numbering == Numbering::prepared;
  device::copy(sources.buffer(), (is_prepared ? stored_.sorted_sources : stored_.sources)
                                     .slice(starts[0] * 4, sources.buffer().size()));
  const auto sources_of = [&](std::int64_t begin, std::int64_t end) {
    return sources.slice(starts[begin] - starts[0], starts[end] - starts[begin]);
  };
  std::deque<Page> pages;
  std::int64_t begin = 0;
  const auto add_page = [&](std::int64_t end) {
    Page page = stretch.page;
    page.first_row += begin;
    page.rows = end - begin;
    pages.push_back(completed(page, starts.slice(begin, page.rows + 1), sources_of(begin, end)));
    begin = end;
  };
  if (request_.numbering == Numbering::own &&
      std::min(sources.size(), stored_.all_sources) > request_.most_sources) {
    std::vector<bool> seen(stored_.all_sources);
    for (std::int64_t row = 0, distinct = 0; row < stretch.page.rows; ++row) {
      if (distinct + starts[row + 1] - starts[row] > request_.most_sources) {
        add_page(row);
        seen.assign(seen.size(), false);
        distinct = 0;
      }
      for (const std::uint32_t source :
           std::span(sources.data() + (starts[row] - starts[0]), starts[row + 1] - starts[row])) {
        distinct += seen[source] ? 0 : 1;
        seen[source] = true;
      }
    }
  }
  add_page(stretch.page.rows);
  return pages;
}

void PageReader::start_read() {
  const std::optional<Stretch> stretch = cut();
  if (!stretch) {
    return;
  }
  Buffer& room = rooms_[reads_++ % rooms_.size()];
  if (room.size() == 0) {
    room = device::passing_buffer({}, 4 * std::min(request_.most_edges, stored_.edges));
  }
  // A thread would cost more than the only read of a small graph.
  const bool is_all = reads_ == 1 && next_row_ == stored_.rows;
  reading_.push_back(
      std::async(is_all || request_.ahead == 0 ? std::launch::deferred : std::launch::async,
                 [this, given = *stretch, room, budget = Budget::current()] {
                   const BudgetScope scope(budget);
                   return load(given, room);
                 }));
}

std::optional<Page> PageReader::next() {
  if (ready_.empty()) {
    start_read();
    if (reading_.empty()) {
      return std::nullopt;
    }
    ready_ = reading_.front().get();
    reading_.pop_front();
  }
  Page page = std::move(ready_.front());
  ready_.pop_front();
  return page;
}

} // namespace tiga::graph
