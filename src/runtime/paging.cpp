#include "runtime/paging.hpp"

#include <bit>

#include "base/budget.hpp"
#include "base/clock.hpp"
#include "base/hash.hpp"
#include "base/numbers.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"

namespace tiga::runtime {
namespace {

/// A page's sources then stay in the processor's cache between their reading and their use.
constexpr std::int64_t most_cached_edges = 1 << 21;

std::size_t room_for_pages(Device device) {
  constexpr std::size_t usual = 512 << 20;
  const std::size_t room = std::min(room_in(Tier::ram), room_in(tier_of(device)));
  return room == Budget::unlimited ? usual : room;
}

std::int64_t how_many(std::size_t room, std::size_t bytes_each, std::int64_t most) {
  return std::clamp<std::int64_t>(room / std::max<std::size_t>(bytes_each, 1), 1, most);
}

} // namespace

std::int64_t size_pages(graph::PageRequest& request, const PageCosts& costs,
                        const PageOptions& options, Device device) {
  constexpr std::int64_t most = 1 << 30;
  const std::size_t eighth = room_for_pages(device) / 8;
  const bool gathers = request.numbering == graph::Numbering::own;
  request.ahead = options.ahead;
  const std::size_t reads = options.ahead + 1;
  // A page that gathers should be large, since each reads most blocks of the source fields.
  const std::size_t transposing = request.transposed ? 24 : 0;
  const std::size_t edge = costs.edge + transposing + (gathers ? 8 : 4) +
                           (request.with_positions ? 8 : 0) + (request.with_edge_ids ? 8 : 0);
  request.most_edges =
      how_many((gathers ? 3 : 4) * eighth / reads, edge, gathers ? most : most_cached_edges);
  request.most_rows = how_many((gathers ? 1 : 2) * eighth, costs.row + (16 * reads) + 16,
                               options.rows.value_or(gathers ? most : 1 << 17));
  request.most_sources = how_many(3 * eighth, costs.source + (8 * reads) + 24, most);
  return std::min(how_many(4 * eighth, request.most_edges * edge, most),
                  how_many(2 * eighth, request.most_rows * (costs.row + 32), most));
}

std::int64_t size_blocks(graph::PageRequest& request, const PageCosts& costs,
                         std::size_t state_bytes, const PageOptions& options, Device device) {
  constexpr std::int64_t most = 1 << 30;
  const std::size_t eighth = room_for_pages(device) / 8;
  size_pages(request, costs, options, device);
  request.most_edges = divide_up<std::int64_t>(request.most_edges, 4);
  request.most_rows = divide_up<std::int64_t>(request.most_rows, 4);
  request.block.bits = std::bit_width(std::uint64_t(how_many(3 * eighth, costs.source, most))) - 1;
  const std::size_t of_sources = costs.source << request.block.bits;
  return how_many((5 * eighth) - std::min(of_sources, 3 * eighth), state_bytes, most);
}

std::int64_t for_each_page(comm::Communicator& comm, const graph::StoredRows& stored,
                           const graph::PageRequest& request, Trace& trace,
                           FunctionRef<void(const graph::Page&)> use) {
  graph::PageReader reader(stored, request);
  for (std::int64_t pages = 0;;) {
    const double began = now();
    std::optional<graph::Page> page = reader.next();
    trace.add("read", began, now());
    if (comm::all_reduce<std::int32_t>(comm, page.has_value(), Fold::max) == 0) {
      return pages;
    }
    pages += page ? 1 : 0;
    use(page ? *page
             : graph::Page{.layout = graph::build_layout({}, {}, {}),
                           .fields = std::vector<Buffer>(request.fields.size())});
  }
}

Buffer count_out_degrees(comm::Communicator& comm, const partition::LocalGraph& graph,
                         const graph::StoredRows& stored) {
  const std::size_t bytes = graph.owned_sources() * sizeof(std::int64_t);
  Buffer degrees = device::zeros(overflows(Tier::ram, bytes) ? Device::disk() : Device(), bytes);
  graph::PageRequest request{.numbering = graph::Numbering::own};
  size_pages(request, {.source = 16}, {}, {});
  Trace unrecorded;
  for_each_page(comm, stored, request, unrecorded, [&](const graph::Page& page) {
    const Array<std::int64_t> uses(page.source_ids.size(), 0);
    for (const std::uint32_t source : std::get<graph::RowTables>(page.layout.tables).sources) {
      ++uses[source];
    }
    PageHalo(comm, graph.sources.ownership(), page.source_ids, hash_of("degrees"))
        .fold_back(degrees, uses.buffer(), Fold::sum, DType::int64, 1);
  });
  return degrees;
}

PartialResults::PartialResults(const ir::Program& program, const ir::Op& op, const Arrays& arrays,
                               Device device)
    : arrays_(arrays), device_(device), folds_(ir::result_folds(op)), begun_(folds_.size()) {
  for (const ir::ValueId result : op.results) {
    types_.push_back(&program.tensor(result));
  }
}

Buffer PartialResults::open(std::size_t index, std::int64_t first, std::int64_t count) const {
  const std::size_t bytes = type(index).item_bytes();
  const Buffer& whole = *arrays_.results[index];
  if (is_folded(index) || first < 0 || whole.device().is_disk()) {
    return device::passing_buffer(device_, bytes * (is_folded(index) ? 1 : count));
  }
  return whole.slice(first * bytes, count * bytes);
}

void PartialResults::close(std::size_t index, std::int64_t first, const Buffer& part,
                           const IndexArray& scattered) {
  const Buffer& whole = *arrays_.results[index];
  const std::size_t bytes = type(index).item_bytes();
  if (const std::optional<Fold> fold = folds_[index]) {
    begun_[index] ? device::fold_elements(*fold, type(index).dtype, whole, whole, part)
                  : device::copy(whole, part);
    begun_[index] = true;
  } else if (!scattered.empty()) {
    const Device place = whole.device().is_disk() ? Device() : device_;
    device::scatter_rows(whole, part.to(place), device::on_device(place, scattered), bytes);
  } else if (whole.device().is_disk()) {
    device::copy(whole.slice(first * bytes, part.size()), part);
  }
}

void launch_once(const ir::Program& program, const ir::Op& op, const Routine& routine,
                 std::int64_t rows, const graph::Layout* layout, std::int64_t first_edge,
                 FunctionRef<Buffer(const ir::Read&)> input, std::span<const Buffer> results) {
  // Where row 0 would be. A kernel goes only to the rows that are there.
  const auto start_of = [&](const Buffer& buffer, ir::ValueId value, bool is_by_edge) {
    const std::size_t before = is_by_edge ? first_edge * program.tensor(value).item_bytes() : 0;
    return std::bit_cast<std::byte*>(std::bit_cast<std::uintptr_t>(buffer.data()) - before);
  };
  KernelArguments arguments;
  std::vector<Buffer> inputs;
  for (const ir::Read& read : ir::reads_of(program, op)) {
    const Buffer& buffer = inputs.emplace_back(input(read));
    arguments.inputs.push_back({start_of(buffer, read.value, read.access == ir::Access::edge)});
  }
  const auto of_edges = layout == nullptr ? std::vector<std::optional<Fold>>()
                                          : op.attributes.outputs("edge_outputs");
  for (std::size_t index = 0; index < results.size(); ++index) {
    arguments.results.push_back(
        start_of(results[index], op.results[index], index < of_edges.size() && !of_edges[index]));
  }
  const std::unique_ptr<Kernel> kernel = routine.bind(rows, layout);
  if (layout != nullptr) {
    kernel->launch(Phase::interior, arguments, [] {});
  }
  kernel->launch(layout == nullptr ? Phase::whole : Phase::boundary, arguments, [] {});
}

void run_in_windows(const ir::Program& program, const ir::Op& op, const Routine& routine,
                    std::int64_t rows, const Arrays& arrays, Device device) {
  const std::vector<ir::Read> reads = ir::reads_of(program, op);
  PartialResults results(program, op, arrays, device);
  std::size_t row_bytes = 0;
  for (const ir::Read& read : reads) {
    row_bytes += read.access == ir::Access::whole ? 0 : program.tensor(read.value).item_bytes();
  }
  for (std::size_t index = 0; index < op.results.size(); ++index) {
    row_bytes += results.is_folded(index) ? 0 : results.type(index).item_bytes();
  }
  const std::int64_t step =
      how_many(std::min<std::size_t>(room_for_pages(device) / 2, 32 << 20), row_bytes, rows + 1);
  for (std::int64_t first = 0; first < std::max<std::int64_t>(rows, 1); first += step) {
    const std::int64_t count = std::min(step, rows - first);
    const auto input = [&](const ir::Read& read) {
      const Buffer& whole = *arrays.inputs[std::ranges::find(reads, read) - reads.begin()];
      const std::size_t bytes = program.tensor(read.value).item_bytes();
      return read.access == ir::Access::whole
                 ? whole
                 : whole.slice(first * bytes, count * bytes).to(device);
    };
    std::vector<Buffer> parts;
    parts.reserve(op.results.size());
    for (std::size_t index = 0; index < op.results.size(); ++index) {
      parts.push_back(results.open(index, first, count));
    }
    launch_once(program, op, routine, count, nullptr, 0, input, parts);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      results.close(index, first, parts[index]);
    }
  }
}

} // namespace tiga::runtime
