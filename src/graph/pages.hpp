#pragma once

// A stored graph is run a page at a time, and a page is a small graph like any other.

#include <deque>
#include <functional>
#include <future>

#include "graph/layout.hpp"
#include "graph/stored_rows.hpp"

namespace tiga::graph {

/// What the sources of a page count.
enum class Numbering : std::uint8_t {
  whole,    ///< The graph's sources.
  prepared, ///< StoredRows::source_order.
  own,      ///< Page::source_ids.
  block,    ///< Those of PageRequest::block. Edges from other sources are left out.
};

struct Page;

struct PageRequest {
  /// An edge field on disk, of which each page gets its rows.
  struct Field {
    Buffer buffer;
    std::size_t row_bytes;
  };

  /// Sources are cut into blocks of 2 to the power of `bits`.
  struct Block {
    int bits = 0;
    std::int64_t index = 0;
  };

  Numbering numbering = Numbering::whole;
  Block block = {};
  bool transposed = false; ///< It needs the `own` numbering.
  /// Whether the layout has, for each edge, its position among this rank's edges as an int64.
  bool with_positions = false;
  bool with_edge_ids = false; ///< Whether Page::edge_ids is wanted.
  bool backward = false;      ///< Whether the parts of a row come last to first.
  std::vector<Field> fields = {};

  std::int64_t most_rows = 1;
  std::int64_t most_edges = 1;
  std::int64_t most_sources = 1; ///< Under the `own` numbering.
  int ahead = 0;                 ///< How many reads are under way while a page is used.
  /// If it is set, the thread that has read a page calls it, beside those of other pages.
  std::function<void(Page&)> when_read = {};
};

struct Page {
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::int64_t first_edge = 0; ///< Among this rank's.
  std::int64_t edges = 0;
  /// A row that is too long for a page has several, each with that row alone.
  bool resumes = false;
  bool finishes = true;
  Array<std::uint64_t> source_ids = {}; ///< Ascending.
  std::vector<bool> reads_block = {};   ///< Under the `block` numbering: those of all its edges.
  IndexArray edge_ids = {};             ///< The edges' rows in fields, if those are not in order.
  Layout layout = {};
  std::vector<Buffer> fields = {};
  std::optional<std::vector<Buffer>> results = {}; ///< For PageRequest::when_read to fill.

  bool is_part_of_row() const { return resumes || !finishes; }
};

/// Reads pages in order, on threads of its own. Where pages end depends on the request alone.
class PageReader {
public:
  PageReader(const StoredRows& stored, PageRequest request);

  /// There is at least one page. It is valid until the next call.
  std::optional<Page> next();

private:
  /// What one thread reads at a time: a page, or several if it has too many sources.
  struct Stretch {
    Page page;
    Array<std::int64_t> starts;
  };

  std::optional<Stretch> cut();
  std::deque<Page> load(const Stretch& stretch, const Buffer& room) const;
  Page completed(Page page, const Array<std::int64_t>& starts,
                 const Array<std::uint32_t>& sources) const;
  void start_read();

  const StoredRows& stored_;
  PageRequest request_;
  std::int64_t next_row_ = 0;
  std::int64_t edges_of_row_done_ = 0;
  Array<std::int64_t> starts_; // from `next_row_` on
  std::vector<Buffer> rooms_;  // for sources; the reads use them in turn
  std::int64_t reads_ = 0;
  std::deque<Page> ready_;
  std::deque<std::future<std::deque<Page>>> reading_; // last, so that it ends first
};

} // namespace tiga::graph
