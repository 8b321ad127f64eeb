#include "storage/field_file.hpp"

#include <fmt/ranges.h>

#include "base/names.hpp"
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
Tensor read_array(comm::Communicator& comm, const VertexSet& vertices, const std::string& name) {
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
    field = Tensor(DType::float64, shape);
    array->read_rows(ownership.begin(comm.rank()), shape[0], field.values<double>().data());
  });
  return field;
}

/// A column that the header leaves unnamed, such as the row numbers of pandas, holds no values.
Table table_of_values(TextSource& source) {
  TableHead head = read_head(source);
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

Tensor read_text(comm::Communicator& comm, const VertexSet& vertices, const std::string& path) {
  TextSource source(comm, path);
  Table table;
  comm::agree(comm, [&] { table = table_of_values(source); });
  const std::int64_t width = std::ranges::count(table.columns, Column::Role::number, &Column::role);
  const std::int64_t owned = vertices.ids().size();
  Tensor field(DType::float64, width == 1 ? Shape{owned} : Shape{owned, width});
  const std::span<double> values = field.values<double>();
  const Array<std::int64_t> given_on(owned, 0);

  TableReader reader(comm, source, table);
  while (const std::optional<Rows> rows = reader.next()) {
    const Grouping owners = vertices.group_by_owner(rows->ids[0]);
    const comm::Route route(comm, owners.counts);
    const std::size_t row_bytes = width * sizeof(double);
    const auto ids = route.deliver(owners.arrange(rows->ids[0].widened()));
    const auto lines = route.deliver(owners.arrange(reader.lines()));
    const Array<double> numbers(
        route.deliver(owners.arrange(rows->numbers.buffer(), row_bytes), row_bytes));
    comm::agree(comm, [&] {
      for (std::int64_t row = 0; row < ids.size(); ++row) {
        const std::optional<std::int64_t> vertex = vertices.find(ids[row]);
        if (!vertex) {
          source.reject_line(lines[row], "the graph has no vertex {}", ids[row]);
        }
        if (const std::int64_t earlier = std::exchange(given_on[*vertex], lines[row])) {
          source.reject_line(lines[row], "vertex {} already has a value, on line {}", ids[row],
                             earlier);
        }
        std::copy_n(&numbers[row * width], width, &values[*vertex * width]);
      }
    });
  }
  comm::agree(comm, [&] {
    if (const auto* missing = std::ranges::find(given_on, 0); missing != given_on.end()) {
      reject("{} has no value for vertex {}", path, vertices.ids()[missing - given_on.begin()]);
    }
  });
  return field;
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

Tensor read_field(comm::Communicator& comm, const VertexSet& vertices, const std::string& name,
                  DType dtype) {
  if (!is_floating(dtype) || is_half(dtype)) {
    reject("a field is read as float32 or float64, not as {}", name_of(dtype));
  }
  const bool is_array = is_hdf5(field_path(name)) || content_suffix(name) == ".npy";
  Tensor field = vertices.from_id_order(
      (is_array ? read_array : read_text)(comm, vertices.in_id_order(), name));
  if (dtype == DType::float64) {
    return field;
  }
  Tensor narrow(dtype, field.shape());
  std::ranges::transform(field.values<double>(), narrow.values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return narrow;
}

} // namespace tiga::storage
