// A paged apply whose source fields do not fit in memory, by blocks of rows and of sources.

#include "base/numbers.hpp"
#include "runtime/paged_apply.hpp"

namespace tiga::runtime {

/// The states of a block of rows stay in memory, while each block of sources that they read passes
/// by. Returns the number of pages.
std::int64_t PagedApply::run_in_blocks(Pass& pass) {
  graph::PageRequest& request = pass.request;
  request.with_positions = request.with_edge_ids;
  const ApplySteps& steps =
      of_blocks_ ? *of_blocks_
                 : of_blocks_.emplace(place_.executor, place_.program, op_, request.with_positions);
  const PageCosts costs = costs_of(pass.results);
  const std::int64_t block_rows =
      size_blocks(request, costs, steps.state_bytes(), place_.options, device_);
  const std::int64_t sources = place_.stored.all_sources;
  const std::int64_t block_sources = std::int64_t{1} << request.block.bits;
  std::int64_t pages = 0;
  std::int64_t first_row = 0;
  do {
    const graph::StoredRows rows =
        place_.stored.part(first_row, std::min(block_rows, place_.stored.rows - first_row));
    const std::vector<Buffer> states = steps.new_states(rows.rows);
    // The first block is always taken, and its pages tell which others are needed.
    std::vector<bool> is_read(divide_up(sources, block_sources));
    const std::int64_t first_block = first_row * std::ssize(is_read) / (place_.stored.rows + 1);
    const auto reduce = [&](graph::Page page) {
      for (std::size_t block = 0; block < is_read.size() && page.edges > 0; ++block) {
        is_read[block] = is_read[block] || page.reads_block[block];
      }
      const std::vector<Buffer> own = steps.part(states, page.first_row, page.rows);
      page.first_row += first_row;
      steps.advance(page, page.resumes || request.block.index != first_block,
                    inputs_of(page, pass, nullptr), own, own);
    };
    for (std::int64_t turn = 0; turn < std::ssize(is_read); ++turn) {
      request.block.index = (first_block + turn) % std::ssize(is_read);
      if (turn == 0 || is_read[request.block.index]) {
        const std::int64_t first = request.block.index * block_sources;
        load_sources(pass, first, std::min(block_sources, sources - first));
        pages +=
            for_each_page(place_.environment.comm, rows, request, place_.environment.trace, reduce);
      }
    }
    pass.sources.clear();
    finish_rows(pass, steps, states, first_row, rows.rows);
    first_row += rows.rows;
  } while (first_row < place_.stored.rows);
  return pages;
}

void PagedApply::load_sources(Pass& pass, std::int64_t first, std::int64_t count) const {
  pass.sources.clear();
  for (const ir::Read& read : reads_) {
    if (const std::size_t bytes = item_bytes(read); is_gathered(read)) {
      pass.sources[read] = array_of(read).slice(first * bytes, count * bytes).to(device_);
    }
  }
}

void PagedApply::finish_rows(Pass& pass, const ApplySteps& steps, const std::vector<Buffer>& states,
                             std::int64_t first_row, std::int64_t rows) const {
  for (std::int64_t done = 0; done < std::max<std::int64_t>(rows, 1);
       done += pass.request.most_rows) {
    const graph::Page window{.first_row = first_row + done,
                             .rows = std::min(pass.request.most_rows, rows - done),
                             .fields = std::vector<Buffer>(pass.request.fields.size())};
    std::vector<Buffer> parts(op_.results.size());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      parts[index] = pass.results.open(index, window.first_row, window.rows);
    }
    steps.finish(window.rows, inputs_of(window, pass, nullptr),
                 steps.part(states, done, window.rows), parts);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      pass.results.close(index, window.first_row, parts[index]);
    }
  }
}

} // namespace tiga::runtime
