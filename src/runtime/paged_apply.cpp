#include "runtime/paged_apply.hpp"

#include "base/clock.hpp"
#include "base/disk.hpp"
#include "base/parallel.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "ir/recording.hpp"

namespace tiga::runtime {
namespace {

using graph::Numbering;
using ir::Access;

template <class T> T identity_of(Fold fold) {
  if constexpr (std::is_integral_v<T>) {
    const T extreme =
        fold == Fold::min ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
    return fold == Fold::sum ? T() : extreme;
  } else {
    const float extreme =
        (fold == Fold::min ? 1.0F : -1.0F) * std::numeric_limits<float>::infinity();
    return static_cast<T>(fold == Fold::sum ? 0 : extreme);
  }
}

} // namespace

/// An edge's id must be the same in every pass, and those cut their pages differently.
graph::LayoutTraits PagedApply::traits_for(const ir::Op& op, bool transposed) {
  const bool has_ids = ir::contains(op.region(ir::ApplyRegion::edge), ir::OpKind::edge_id) ||
                       (transposed && ir::addresses_edges(op));
  return {.edge_id_bytes = has_ids ? sizeof(std::int64_t) : 0};
}

PagedApply::PagedApply(const Place& place, const ir::Op& op, Arrays arrays)
    : place_(place), op_(op), arrays_(std::move(arrays)), device_(place.executor.device()),
      reads_(ir::reads_of(place.program, op)),
      edge_outputs_(op.attributes.outputs("edge_outputs").size()),
      has_positions_(traits_for(op, place.transposed).edge_id_bytes > 0) {}

const Buffer& PagedApply::array_of(const ir::Read& read) const {
  return *arrays_.inputs[std::ranges::find(reads_, read) - reads_.begin()];
}

std::size_t PagedApply::item_bytes(const ir::Read& read) const {
  return place_.program.tensor(read.value).item_bytes();
}

/// Whether it is a field of the stored graph's sources.
bool PagedApply::is_gathered(const ir::Read& read) const {
  return read.access == (place_.transposed ? Access::row : Access::source);
}

void PagedApply::choose_numbering(Pass& pass) {
  const graph::StoredRows& stored = place_.stored;
  std::size_t row_bytes = 0;
  std::size_t on_disk = 0;
  for (const ir::Read& read : reads_) {
    row_bytes += is_gathered(read) ? item_bytes(read) : 0;
    on_disk += is_gathered(read) && array_of(read).device().is_disk() ? array_of(read).size() : 0;
  }
  const std::size_t used = stored.source_order.size() / sizeof(std::uint32_t);
  const std::size_t order_bytes = source_order_.empty() ? stored.source_order.size() : 0;
  Numbering& numbering = pass.request.numbering = Numbering::own;
  if (place_.transposed || place_.environment.comm.size() > 1) {
    return;
  }
  if (used > 0 && op_.attributes.order() == Order::free && !op_.attributes.scan() &&
      !ir::addresses_edges(op_) && leaves_room(Tier::ram, order_bytes + (used * row_bytes)) &&
      leaves_room(tier_of(device_), used * (row_bytes + 4))) {
    numbering = Numbering::prepared;
    if (source_order_.empty()) {
      source_order_ = {stored.source_order.to({}), sizeof(std::uint32_t)};
    }
  } else if (on_disk == 0 || leaves_room(tier_of(device_), on_disk)) {
    numbering = Numbering::whole;
  } else if (op_.attributes.order() == Order::free && edge_outputs_ == 0) {
    numbering = Numbering::block;
    return;
  }
  for (const ir::Read& read : reads_) {
    if (is_gathered(read) && numbering != Numbering::own) {
      pass.sources[read] = numbering == Numbering::whole
                               ? array_of(read).to(device_)
                               : gathered(array_of(read), source_order_, item_bytes(read), device_);
    }
  }
}

PageCosts PagedApply::costs_of(const PartialResults& results) const {
  PageCosts costs;
  for (const ir::Read& read : reads_) {
    if (read.access == Access::edge) {
      costs.edge += item_bytes(read);
    } else if (read.access != Access::whole) {
      (is_gathered(read) ? costs.source : costs.row) += item_bytes(read);
    }
  }
  for (std::size_t index = 0; index < op_.results.size(); ++index) {
    std::size_t& of_rows = place_.transposed ? costs.source : costs.row;
    (index < edge_outputs_ ? costs.edge : of_rows) +=
        results.is_folded(index) ? 0 : results.type(index).item_bytes();
  }
  costs.source *= place_.environment.comm.size() > 1 ? 2 : 1; // and as much for a peer's page
  return costs;
}

void PagedApply::fill_with_identities(const PartialResults& results) const {
  const auto folds = ir::partwise_folds(op_.region(ir::ApplyRegion::combine));
  for (std::size_t part = 0; folds && part < folds->size(); ++part) {
    const Buffer& result = *arrays_.results[edge_outputs_ + part];
    with_type(results.type(edge_outputs_ + part).dtype, [&]<class T> {
      const auto fill = [value = identity_of<T>((*folds)[part])](std::int64_t, std::span<T> to) {
        std::ranges::fill(to, value);
      };
      device::copy(result, generated<T>(result.size() / sizeof(T), fill));
    });
  }
}

Inputs PagedApply::inputs_of(const graph::Page& page, const Pass& pass, PageHalo* halo) const {
  Inputs inputs = pass.sources;
  auto read_ahead = page.fields.begin();
  for (const ir::Read& read : reads_) {
    const Buffer& whole = array_of(read);
    const std::size_t bytes = item_bytes(read);
    Buffer& input = inputs[read];
    if (read.access == Access::whole) {
      input = whole;
    } else if (is_gathered(read)) {
      input = halo == nullptr ? input : halo->gather(whole, bytes, device_);
    } else if (read.access != Access::edge) {
      input = whole.slice(page.first_row * bytes, page.rows * bytes).to(device_);
    } else if (whole.device().is_disk()) {
      input = (read_ahead++)->to(device_);
    } else {
      input = page.edge_ids.empty() ? whole.slice(page.first_edge * bytes, page.edges * bytes)
                                    : gathered(whole, page.edge_ids, bytes, device_);
    }
  }
  return inputs;
}

/// `parts` has room for the edge outputs, and for the others too if the page finishes its row.
void PagedApply::continue_row(const graph::Page& page, Pass& pass, const Inputs& inputs,
                              std::vector<Buffer> parts) {
  const ApplySteps& kept =
      of_long_rows_ ? *of_long_rows_
                    : of_long_rows_.emplace(place_.executor, place_.program, op_, has_positions_);
  const std::vector<Buffer> of_row(parts.begin() + static_cast<std::ptrdiff_t>(edge_outputs_),
                                   parts.end());
  parts.resize(edge_outputs_);
  const std::vector<Buffer> before = std::exchange(pass.states, kept.new_states(1));
  kept.advance(page, page.resumes, inputs, before, ir::joined(parts, pass.states));
  if (page.finishes) {
    kept.finish(1, inputs, pass.states, of_row);
  }
}

std::pair<std::int64_t, std::int64_t>
PagedApply::first_row_and_edge(const graph::Page& page) const {
  return {place_.transposed ? -1 : page.first_row, page.edge_ids.empty() ? page.first_edge : -1};
}

/// The page's parts of the results. It changes `pass` only for a part of a row.
std::vector<Buffer> PagedApply::compute(const graph::Page& page, const Routine& routine, Pass& pass,
                                        PageHalo* halo) {
  const Inputs inputs = inputs_of(page, pass, halo);
  const bool is_part_of_row = !place_.transposed && page.is_part_of_row();
  const std::int64_t rows = place_.transposed ? page.source_ids.size() : page.rows;
  const auto [first_row, first_edge] = first_row_and_edge(page);
  std::vector<Buffer> parts;
  const std::size_t count = is_part_of_row && !page.finishes ? edge_outputs_ : op_.results.size();
  parts.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    parts.push_back(index < edge_outputs_ ? pass.results.open(index, first_edge, page.edges)
                                          : pass.results.open(index, first_row, rows));
  }
  if (is_part_of_row) {
    continue_row(page, pass, inputs, parts);
  } else {
    launch_once(
        place_.program, op_, routine, rows, &page.layout, has_positions_ ? page.first_edge : 0,
        [&](const ir::Read& read) { return inputs.at(read); }, parts);
  }
  return parts;
}

void PagedApply::run_page(const graph::Page& page, const Routine& routine, Pass& pass,
                          PageHalo* halo) {
  const std::vector<Buffer> parts =
      page.results ? *page.results : compute(page, routine, pass, halo);
  const auto [first_row, first_edge] = first_row_and_edge(page);
  const auto folds = ir::partwise_folds(op_.region(ir::ApplyRegion::combine));
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const ir::TensorType& type = pass.results.type(index);
    if (index < edge_outputs_) {
      pass.results.close(index, first_edge, parts[index], page.edge_ids);
    } else if (place_.transposed && folds) {
      halo->fold_back(*arrays_.results[index], parts[index], (*folds)[index - edge_outputs_],
                      type.dtype, type.item_size());
    } else {
      pass.results.close(index, first_row, parts[index]);
    }
  }
}

void PagedApply::run(const Routine& routine, Statistics& statistics) {
  comm::Communicator& comm = place_.environment.comm;
  Trace& trace = place_.environment.trace;
  Pass pass{{place_.program, op_, arrays_, device_},
            {.transposed = place_.transposed,
             .with_positions = has_positions_,
             .with_edge_ids = ir::addresses_edges(op_),
             .backward = op_.attributes.scan() == Direction::backward}};
  for (const ir::Read& read : reads_) {
    if (read.access == Access::edge && array_of(read).device().is_disk()) {
      pass.request.fields.push_back({array_of(read), item_bytes(read)});
    }
  }
  choose_numbering(pass);
  if (pass.request.numbering == Numbering::block) {
    statistics.pages = std::max(statistics.pages, run_in_blocks(pass));
    return;
  }
  // Threads that each take a whole page never wait for each other, and find it in their caches.
  const int threads = thread_count();
  graph::PageRequest& request = pass.request;
  if (size_pages(request, costs_of(pass.results), place_.options, device_) >
          request.ahead + threads &&
      request.ahead > 0 && request.numbering != Numbering::own && !device_.is_gpu() &&
      place_.stored.edges > threads * request.most_edges) {
    request.ahead += threads;
    request.when_read = [&](graph::Page& page) {
      if (!page.is_part_of_row()) {
        page.results = compute(page, routine, pass, nullptr);
      }
    };
  }
  if (place_.transposed) {
    fill_with_identities(pass.results);
  }
  const auto use = [&](const graph::Page& page) {
    const double began = now();
    std::optional<PageHalo> halo;
    if (pass.request.numbering == Numbering::own) {
      halo.emplace(comm, place_.graph.sources.ownership(), page.source_ids, place_.signature);
    }
    run_page(page, routine, pass, halo ? &*halo : nullptr);
    statistics.halo_bytes += halo ? halo->bytes_sent() : 0;
    trace.add("page", began, now());
  };
  statistics.pages =
      std::max(statistics.pages, for_each_page(comm, place_.stored, pass.request, trace, use));
}

} // namespace tiga::runtime
