#include "storage/field_file.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "base/disk.hpp"
#include "base/names.hpp"
#include "base/numbers.hpp"
#include "device/memory.hpp"
#include "device/rows.hpp"
#include "storage/array_file.hpp"
#include "storage/shared_file.hpp"
#include "storage/table_head.hpp"

namespace tiga::storage {
namespace {

using partition::VertexSet;

bool is_hdf5(const std::string& path) {
  return content_suffix(path) == ".h5" || content_suffix(path) == ".hdf5";
}

/// Rows follow the ascending ids, so each rank's are one stretch.
Tensor read_binary(comm::Communicator& comm, const VertexSet& vertices, const std::string& name) {
  const std::string path = field_path(name);
  const std::unique_ptr<File> file = open_shared(comm, path);
  Tensor field;
  comm::agree(comm, [&] {
    if (is_hdf5(path) && name.size() <= path.size() + 1) {
      reject("name the dataset to read, as in {}:/x", path);
    }
    const std::unique_ptr<ArrayFile> array =
        is_hdf5(path) ? Hdf5::load().open(path, name.substr(path.size() + 1)) : open_npy(*file);
    const partition::Ownership& ownership = vertices.ownership();
    Shape shape = array->shape();
    if (shape.empty() || shape.size() > 2 || shape[0] != ownership.total() || shape.back() == 0) {
      reject("{} has the shape {}, but must have a value or a row of values for each of the {} "
             "vertices",
             name, shape, ownership.total());
    }
    shape[0] = ownership.count(comm.rank());
    const std::int64_t width = element_count({shape.begin() + 1, shape.end()});
    field = {DType::float64, shape,
             device::pageable_buffer({}, element_count(shape) * sizeof(double))};
    const Array<double> window(round_up<std::int64_t>(window_bytes() / sizeof(double), width));
    for (std::int64_t row = 0, count = 0; row < shape[0]; row += count) {
      count = std::min(window.size() / width, shape[0] - row);
      array->read_rows(ownership.begin(comm.rank()) + row, count, window.data());
      write_array(field.buffer(), row * width, window.slice(0, count * width));
    }
  });
  return field;
}

/// A column that the header leaves unnamed, such as the row numbers of pandas, holds no values.
Table table_of_values(TextSource& source, NameTable* names) {
  TableHead head = read_head(source);
  if (names != nullptr) {
    head.expect_named_vertices(*names);
  }
  std::vector<Column>& columns = head.table.columns;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    if (column == head.id_column()) {
      columns[column] = {Column::Role::id, "id"};
    } else if (head.names.empty() || !head.names[column].empty()) {
      columns[column] = {Column::Role::number, "value"};
    }
  }
  if (std::ranges::count(columns, Column::Role::number, &Column::role) == 0) {
    source.reject_line(head.names.empty() ? head.table.start.line : head.header_line,
                       "expected an id and a value on each line, or a header for those");
  }
  return head.table;
}

/// The ids of the names in a round of rows.
IndexArray ids_by_name(const VertexNames& names, const NameTable& given, const Rows& rows,
                       const TextSource& source, const TableReader& reader) {
  const IndexArray ids(rows.count, names.size());
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::string_view name = given[rows.ids[0][row]];
    const std::optional<std::uint64_t> id = names.find(name);
    if (!id) {
      source.reject_line(reader.lines()[row], "the graph has no vertex {}", excerpt(name));
    }
    ids.set(row, *id);
  }
  return ids;
}

Tensor read_text(comm::Communicator& comm, const VertexSet& vertices, const VertexNames* names,
                 const std::string& path) {
  TextSource source(comm, path);
  Table table;
  NameTable given;
  comm::agree(comm, [&] { table = table_of_values(source, names != nullptr ? &given : nullptr); });
  const std::int64_t width = std::ranges::count(table.columns, Column::Role::number, &Column::role);
  const std::size_t row_bytes = width * sizeof(double);
  const std::int64_t owned = vertices.ids().size();
  comm::agree(comm, [&] { require_budget(owned * 16, fmt::format("reading {}", path)); });
  const Array<std::int64_t> given_on(device::zeros({}, owned * sizeof(std::int64_t)));
  Tensor field(DType::float64, width == 1 ? Shape{owned} : Shape{owned, width},
               device::pageable_buffer({}, owned * row_bytes));
  const auto shown = [&](std::uint64_t id) {
    return names != nullptr ? excerpt((*names)[id]) : std::to_string(id);
  };

  TableReader reader(comm, source, table);
  while (std::optional<Rows> rows = reader.next()) {
    if (names != nullptr) {
      comm::agree(comm, [&] {
        rows->ids[0] = ids_by_name(*names, std::exchange(given, {}), *rows, source, reader);
      });
    }
    const Grouping owners = vertices.group_by_owner(rows->ids[0]);
    const comm::Route route(comm, owners.counts);
    const auto ids = route.deliver(owners.arrange(rows->ids[0].widened()));
    const auto lines = route.deliver(owners.arrange(reader.lines()));
    const Buffer numbers =
        route.deliver(owners.arrange(rows->numbers.buffer(), row_bytes), row_bytes);
    comm::agree(comm, [&] {
      const IndexArray places(ids.size(), owned);
      for (std::int64_t row = 0; row < ids.size(); ++row) {
        const std::optional<std::int64_t> vertex = vertices.find(ids[row]);
        if (!vertex) {
          source.reject_line(lines[row], "the graph has no vertex {}", ids[row]);
        }
        if (const std::int64_t earlier = std::exchange(given_on[*vertex], lines[row])) {
          source.reject_line(lines[row], "vertex {} already has a value, on line {}",
                             shown(ids[row]), earlier);
        }
        places.set(row, *vertex);
      }
      device::scatter_rows(field.buffer(), numbers, places, row_bytes);
    });
  }
  comm::agree(comm, [&] {
    if (const auto* missing = std::ranges::find(given_on, 0); missing != given_on.end()) {
      reject("{} has no value for vertex {}", path,
             shown(vertices.ids()[missing - given_on.begin()]));
    }
  });
  return field;
}

/// An integer must be one that float64 cannot have rounded.
template <class T> T narrowed(double value, DType dtype) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value != std::trunc(value) || std::abs(value) >= 0x1p53 ||
        value < static_cast<double>(Limits::min()) || value > static_cast<double>(Limits::max())) {
      reject("the value {} cannot be read as {}", value, name_of(dtype));
    }
  }
  return static_cast<T>(value);
}

} // namespace

std::string field_path(const std::string& name) {
  const std::string lower = lower_case(name);
  for (const std::string_view suffix : {".h5:", ".hdf5:"}) {
    if (const std::size_t at = lower.find(suffix); at != std::string::npos) {
      return name.substr(0, at + suffix.size() - 1);
    }
  }
  return name;
}

Tensor as_dtype(const Tensor& field, DType dtype) {
  const Buffer numbers = with_type(field.dtype(), [&]<class T> {
    return std::is_same_v<T, double> ? field.buffer() : cast_view<double, T>(field.buffer());
  });
  const Buffer view = with_type(dtype, [&]<class T> {
    return converted<T, double>(numbers, [dtype](std::int64_t, const Array<double>& values, T* to) {
      std::ranges::transform(values, to,
                             [dtype](double value) { return narrowed<T>(value, dtype); });
    });
  });
  if (dtype == field.dtype() && (!field.device().is_disk() || overflows(Tier::ram, view.size()))) {
    return field;
  }
  Tensor copy(dtype, field.shape(), device::pageable_buffer({}, view.size()));
  device::copy(copy.buffer(), view);
  return copy;
}

Tensor read_field(comm::Communicator& comm, const VertexSet& vertices, const VertexNames* names,
                  const std::string& name) {
  const bool is_array = is_hdf5(field_path(name)) || content_suffix(name) == ".npy";
  return vertices.from_id_order(is_array ? read_binary(comm, vertices.in_id_order(), name)
                                         : read_text(comm, vertices.in_id_order(), names, name));
}

} // namespace tiga::storage
