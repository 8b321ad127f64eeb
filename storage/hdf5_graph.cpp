// Graphs in HDF5: sparse matrices, and arrays of edges. The edges keep the order of the file.

#include "storage/hdf5_graph.hpp"

#include <fmt/ranges.h>

#include "base/budget.hpp"
#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "storage/field_file.hpp"
#include "storage/hdf5_layout.hpp"
#include "storage/shared_file.hpp"

namespace tiga::storage {
namespace {

using Form = Hdf5Layout::Form;
using Content = Dataset::Content;
using partition::VertexSet;

constexpr std::int64_t offsets_at_once = 1 << 14;

/// Integers that are not negative: a dataset with one axis, or one side of a table of edges.
class IdVector {
public:
  /// `side` is 0 for the sources of a table, and 1 for its destinations.
  IdVector(const DatasetGroup& group, const std::string& group_name, const std::string& dataset,
           Form form, std::int64_t side)
      : dataset_(group.open(dataset)), name_(fmt::format("{} in {}", excerpt(dataset), group_name)),
        shape_(dataset_->shape()), axis_(form == Form::edge_index ? 1 : 0), side_(side) {
    const bool is_table = form == Form::edge_index || form == Form::edge_pairs;
    if (shape_.size() != (is_table ? 2 : 1) || (is_table && shape_[1 - axis_] != 2)) {
      reject("{} has the shape {}, but must {}", name_, shape_,
             !is_table    ? "have one axis"
             : axis_ == 1 ? "be 2 by the number of edges"
                          : "be the number of edges by 2");
    }
    // An empty list is saved as floats, unless one says otherwise.
    if (size() != 0 && dataset_->content() != Content::signed_integers &&
        dataset_->content() != Content::unsigned_integers) {
      reject("{} does not hold integers, as ids and offsets must be", name_);
    }
    if (size() < 0 || !dataset_->is_written()) {
      reject("{} has the shape {}, but not all of it was ever written", name_, shape_);
    }
  }

  const std::string& name() const { return name_; }
  std::int64_t size() const { return shape_[axis_]; }

  Array<std::uint64_t> read(std::int64_t first, std::int64_t count) const {
    Shape extents(shape_.size(), 1);
    extents[axis_] = count;
    Array<std::uint64_t> ids(count);
    dataset_->read_integers(place_of(first), extents, ids.data());
    const auto* negative = dataset_->content() == Content::signed_integers
                               ? std::ranges::find_if(ids, [](std::int64_t id) { return id < 0; })
                               : ids.end();
    if (negative != ids.end()) {
      reject("{} has {} at {}, which is negative", name_, static_cast<std::int64_t>(*negative),
             place_of(first + (negative - ids.begin())));
    }
    return ids;
  }

  std::uint64_t at(std::int64_t index) const { return read(index, 1)[0]; }

  /// The same in as few bits as will do. All must be below `limit`, if there is one.
  IndexArray read_ids(std::int64_t first, std::int64_t count,
                      std::optional<std::int64_t> limit) const {
    const Array<std::uint64_t> wide = read(first, count);
    const std::uint64_t largest = count > 0 ? std::ranges::max(wide) : 0;
    if (count > 0 && limit && std::cmp_greater_equal(largest, *limit)) {
      const auto* beyond = std::ranges::find_if(
          wide, [end = *limit](std::uint64_t id) { return std::cmp_greater_equal(id, end); });
      reject("{} has {} at {}, but must be below {}; ids start at 0, and the attribute shape or "
             "num_nodes says how many there are",
             name_, *beyond, place_of(first + (beyond - wide.begin())), *limit);
    }
    IndexArray ids(count, largest);
    ids.visit([&](auto narrow) { std::ranges::copy(wide, narrow.begin()); });
    return ids;
  }

private:
  Shape place_of(std::int64_t index) const {
    Shape place(shape_.size(), side_);
    place[axis_] = index;
    return place;
  }

  std::unique_ptr<Dataset> dataset_;
  std::string name_;
  Shape shape_;
  std::size_t axis_;
  std::int64_t side_;
};

/// The entries of a matrix or the edges of a list, by their position in the file.
class Entries {
public:
  Entries(const DatasetGroup& group, const std::string& name, const ReadOptions& options)
      : layout_(find_layout(group, name, options.columns)),
        first_(group, name, layout_.first, layout_.form, 0),
        second_(group, name, layout_.second.empty() ? layout_.first : layout_.second, layout_.form,
                1),
        as_matrix_(layout_.is_matrix() && options.matrix_as == MatrixAs::matrix) {
    if (layout_.is_matrix()) {
      require_direction(options, name);
    }
    if (layout_.is_compressed()) {
      check_offsets_fit();
    } else if (first_.size() != size()) {
      reject("{} has {} entries, but {} has {}", first_.name(), first_.size(),
             excerpt(layout_.second), size());
    }
    if (!layout_.weights.empty()) {
      std::unique_ptr<Dataset> weights = group.open(layout_.weights);
      if (const Shape shape = weights->shape();
          shape != Shape{size()} && shape != Shape{size(), 1}) {
        reject("{} in {} has the shape {}, but must have a weight for each of the {} edges",
               excerpt(layout_.weights), name, shape, size());
      }
      weights_ = options.keep_weights ? std::move(weights) : nullptr;
    }
  }

  std::int64_t size() const { return second_.size(); }
  bool weighted() const { return weights_ != nullptr; }

  /// How many there are, if the file says.
  std::optional<std::int64_t> sources() const { return extent(as_matrix_ ? 1 : 0); }
  std::optional<std::int64_t> destinations() const { return extent(as_matrix_ ? 0 : 1); }

  GraphOrigin origin() const {
    constexpr auto forms = std::to_array<std::string_view>(
        {"edge arrays", "edge table", "edge table", "COO matrix", "CSR matrix", "CSC matrix"});
    std::vector<std::string> datasets{layout_.first, layout_.second, layout_.weights};
    std::erase(datasets, "");
    std::string text = fmt::format("HDF5 {} in {}", forms.at(static_cast<int>(layout_.form)),
                                   fmt::join(datasets, ", "));
    if (layout_.is_matrix()) {
      text += layout_.shape ? fmt::format("; {}", fmt::join(*layout_.shape, " by ")) : "";
      text += as_matrix_ ? "; row i reads column j" : "; entry (i, j) is an edge from i to j";
    }
    return {text, !layout_.weights.empty()};
  }

  /// Checks one of `shares` parts of the offsets. read() relies on all of them.
  void check_offsets_ascend(int share, int shares) const {
    const auto parts =
        partition::Ownership::even(layout_.is_compressed() ? first_.size() - 1 : 0, shares);
    for (std::int64_t row = parts.begin(share); row < parts.end(share); row += offsets_at_once) {
      const Array<std::uint64_t> offsets =
          first_.read(row, std::min(offsets_at_once, parts.end(share) - row) + 1);
      if (const auto* drop = std::ranges::is_sorted_until(offsets); drop != offsets.end()) {
        reject("{} must ascend, but has {} at [{}] after {}", first_.name(), *drop,
               row + (drop - offsets.begin()), drop[-1]);
      }
    }
  }

  /// `first` may not go back.
  graph::EdgeBatch read(std::int64_t first, std::int64_t count) {
    const bool by_columns = layout_.form == Form::csc;
    graph::EdgeBatch batch{layout_.is_compressed() ? expand_offsets(first, count)
                                                   : first_.read_ids(first, count, extent(0)),
                           second_.read_ids(first, count, extent(by_columns ? 0 : 1)),
                           Array<double>(weighted() ? count : 0)};
    if (weighted()) {
      weights_->read_rows(first, count, batch.weights.data());
    }
    if (by_columns != as_matrix_) {
      std::swap(batch.sources, batch.destinations);
    }
    return batch;
  }

private:
  std::optional<std::int64_t> extent(std::size_t axis) const {
    return layout_.shape ? std::optional(layout_.shape->at(axis)) : std::nullopt;
  }

  /// A compressed matrix that does not give its shape is square.
  void check_offsets_fit() {
    const std::int64_t rows = first_.size() - 1;
    if (rows < 0 || first_.at(0) != 0) {
      reject("{} must start with 0", first_.name());
    }
    if (const std::uint64_t last = first_.at(rows); std::cmp_not_equal(last, size())) {
      reject("{} ends with {}, but {} has {} entries", first_.name(), last, excerpt(layout_.second),
             size());
    }
    const std::array shape = layout_.shape.value_or(std::array{rows, rows});
    const bool by_columns = layout_.form == Form::csc;
    if (shape.at(by_columns ? 1 : 0) != rows) {
      reject("{} has offsets for {} {}, but the matrix is {} by {}{}", first_.name(), rows,
             by_columns ? "columns" : "rows", shape[0], shape[1],
             shape[1] == rows ? "; if it is CSC, set its attribute format to csc" : "");
    }
    layout_.shape = shape;
  }

  /// The row that holds each of the entries, which for CSC is a column.
  IndexArray expand_offsets(std::int64_t first, std::int64_t count) {
    const std::int64_t rows = first_.size() - 1;
    IndexArray ids(count, rows);
    for (std::int64_t done = 0; done < count;) {
      advance_to(first + done);
      const Array<std::uint64_t> ends =
          first_.read(row_ + 1, std::min(offsets_at_once, rows - row_));
      const std::int64_t before = done;
      for (std::int64_t index = 0; index < ends.size() && done < count; ++index) {
        for (; done < count && std::cmp_less(first + done, ends[index]); ++done) {
          ids.set(done, row_ + index);
        }
      }
      if (done == before) {
        fail("{} changed while it was being read", first_.name());
      }
    }
    return ids;
  }

  /// Moves on to the row that holds `entry`, in steps that grow and then shrink, so that the
  /// offsets of other ranks' entries stay unread.
  void advance_to(std::int64_t entry) {
    const auto step_over = [&](std::int64_t rows) {
      const bool passes =
          row_ + rows < first_.size() && std::cmp_less_equal(first_.at(row_ + rows), entry);
      row_ += passes ? rows : 0;
      return passes;
    };
    std::int64_t rows = 1;
    while (step_over(rows)) {
      rows *= 2;
    }
    while ((rows /= 2) > 0) {
      step_over(rows);
    }
  }

  Hdf5Layout layout_;
  IdVector first_;
  IdVector second_;
  bool as_matrix_;
  std::unique_ptr<Dataset> weights_;
  std::int64_t row_ = 0; // it starts no later than any entry that is still to be read
};

/// The file in a graph's name. Without a known suffix, a group has to start with its slash.
std::string file_in(const std::string& name) {
  const std::string path = field_path(name);
  return names_hdf5(path) ? path : name.substr(0, name.rfind(":/"));
}

std::unique_ptr<Entries> open_entries(const GraphRequest& request, const std::string& name) {
  const std::string path = file_in(name);
  const std::string group = name.size() > path.size() + 1 ? name.substr(path.size() + 1) : "/";
  const std::unique_ptr<File> file = open_shared(request.comm, path);
  comm::require_same(request.comm, fmt::format("the group of {}", path), group);
  std::unique_ptr<Entries> entries;
  comm::agree(request.comm, [&] {
    if (!request.options.vertices.empty()) {
      reject("--vertices is for edge lists; in {}, the attribute num_nodes keeps isolated ones",
             name);
    }
    if (!file->size() || !compression_suffix(path).empty()) {
      reject("{} is compressed or a pipe, but HDF5 is read from a plain file; its datasets may be "
             "compressed",
             path);
    }
    entries =
        std::make_unique<Entries>(*Hdf5::load().open_group(path, group), name, request.options);
  });
  return entries;
}

} // namespace

bool names_hdf5(const std::string& name) {
  const std::string suffix = content_suffix(field_path(name));
  return suffix == ".h5" || suffix == ".hdf5";
}

LoadedGraph read_hdf5_graph(const GraphRequest& request, const std::string& name) {
  comm::Communicator& comm = request.comm;
  const std::unique_ptr<Entries> entries = open_entries(request, name);
  LoadedGraph loaded{{{{}, entries->weighted()}, {}}, entries->origin()};
  // These come first, since a size may be too large.
  const std::optional<std::int64_t> destinations = entries->destinations();
  if (destinations) {
    loaded.graph.destinations = VertexSet::range(comm, 0, *destinations);
  }
  if (const std::optional<std::int64_t> sources = entries->sources();
      sources && sources != destinations) {
    loaded.graph.sources = VertexSet::range(comm, 0, *sources);
  }
  comm::agree(comm, [&] { entries->check_offsets_ascend(comm.rank(), comm.size()); });

  // Equal batches, so that no rank idles in the last round.
  const std::int64_t total = entries->size();
  const std::int64_t share = divide_up(total, comm.size());
  const auto largest_batch = static_cast<std::int64_t>(window_bytes() / 32);
  const std::int64_t rounds = std::max<std::int64_t>(divide_up(share, largest_batch), 1);
  const std::int64_t batch_size = divide_up(share, rounds);
  graph::EdgeList& edges = loaded.graph.edges;
  for (std::int64_t round = 0; round < rounds; ++round) {
    const std::int64_t first = std::min(((round * comm.size()) + comm.rank()) * batch_size, total);
    graph::EdgeBatch batch;
    comm::agree(comm, [&] { batch = entries->read(first, std::min(batch_size, total - first)); });
    edges.batches.push_back(request.kept(batch));
    if (request.progress) {
      request.progress("reading", std::min((round + 1) * comm.size() * batch_size, total), total);
    }
  }
  if (!destinations) {
    loaded.graph.destinations = VertexSet::collect(comm, edges.id_columns());
  }
  return loaded;
}

} // namespace tiga::storage
