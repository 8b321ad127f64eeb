#include "storage/result_file.hpp"

#include <charconv>
#include <cmath>
#include <deque>

#include <fmt/ranges.h>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"
#include "storage/array_file.hpp"
#include "storage/decompress.hpp"

namespace tiga::storage {
namespace {

using partition::VertexSet;

enum class Format : std::uint8_t { csv, text, hdf5 };

Format format_of(const std::string& path) {
  const std::string suffix = compression_suffix(path).empty() ? content_suffix(path) : "";
  if (suffix == ".csv" || suffix == ".txt") {
    return suffix == ".csv" ? Format::csv : Format::text;
  }
  if (suffix != ".h5" && suffix != ".hdf5") {
    reject("cannot tell the format of the output {}: its name must end in .csv, .txt or .h5", path);
  }
  return Format::hdf5;
}

void on_rank_zero(comm::Communicator& comm, FunctionRef<void()> step) {
  comm::agree(comm, [&] {
    if (comm.rank() == 0) {
      step();
    }
  });
}

/// Runs `write` on all ranks with a file that only rank 0 has, and then makes the file appear.
void write_whole(comm::Communicator& comm, const std::string& path,
                 FunctionRef<void(const AtomicFile*)> write) {
  std::unique_ptr<AtomicFile> file;
  on_rank_zero(comm, [&] { file = std::make_unique<AtomicFile>(path); });
  write(file.get());
  on_rank_zero(comm, [&] {
    file->sync();
    file->commit();
  });
}

void write_pieces(comm::Communicator& comm, const std::string& path,
                  FunctionRef<Buffer()> produce) {
  write_whole(comm, path, [&](const AtomicFile* file) {
    comm::funnel(comm, produce, [&](const Buffer& piece) {
      file->write({reinterpret_cast<const char*>(piece.data()), piece.size()});
    });
  });
}

std::int64_t width_of(const Tensor& tensor) {
  return element_count({tensor.shape().begin() + 1, tensor.shape().end()});
}

/// In quotes if it has one of the `special` letters.
std::string csv_field(std::string_view text, std::string_view special = ",\"\r\n") {
  if (text.find_first_of(special) == std::string::npos) {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char letter : text) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

std::string csv_header(const Results& results) {
  std::string header = "id";
  for (const auto& [name, tensor] : results) {
    for (std::int64_t column = 0; column < width_of(tensor); ++column) {
      header +=
          ',' + csv_field(tensor.shape().size() == 1 ? name : fmt::format("{}_{}", name, column));
    }
  }
  return header + '\n';
}

constexpr std::int64_t longest_number = 25; // with its separator

/// Floats get the fewest digits that read back as the same value.
template <class T> char* print(char* to, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      const std::string_view infinity = value > 0 ? "Infinity" : "-Infinity";
      return std::ranges::copy(std::isnan(value) ? "NaN" : infinity, to).out;
    }
  }
  return std::to_chars(to, to + longest_number, +value).ptr;
}

/// Formats rows ahead of their turn to be written, on all threads and up to a bound.
class RowFormatter {
public:
  RowFormatter(const Array<std::uint64_t>& ids, const VertexNames* names, const Results& results,
               char separator)
      : ids_(ids), names_(names), separator_(separator) {
    for (const auto& [name, tensor] : results) {
      columns_.push_back({tensor.dtype(), tensor.buffer(), width_of(tensor)});
      numbers_per_row_ += columns_.back().width;
    }
  }

  void prepend(std::string_view text) {
    ready_.push_front(Buffer::copy_of(text.data(), text.size()));
  }

  Buffer next() {
    if (ready_.empty()) {
      format_ahead();
    }
    if (ready_.empty()) {
      return {};
    }
    Buffer piece = std::move(ready_.front());
    ready_.pop_front();
    return piece;
  }

private:
  struct Columns {
    DType dtype;
    Buffer values;
    std::int64_t width;
  };

  void format_ahead() {
    const auto numbers_per_piece = static_cast<std::int64_t>(window_bytes() / 128);
    constexpr std::int64_t pieces_ahead = 16;
    const std::int64_t piece_rows = divide_up(numbers_per_piece, numbers_per_row_);
    const std::int64_t rows = std::min(ids_.size() - done_, pieces_ahead * piece_rows);
    ready_.resize(divide_up(rows, piece_rows));
    parallel_ranges(rows, piece_rows, [&](std::int64_t begin, std::int64_t end) {
      ready_[begin / piece_rows] = format(done_ + begin, done_ + end);
    });
    done_ += rows;
  }

  Buffer format(std::int64_t begin, std::int64_t end) const {
    std::int64_t longest = (end - begin) * numbers_per_row_ * longest_number;
    for (std::int64_t row = begin; names_ != nullptr && row < end; ++row) {
      longest += 2 * std::ssize((*names_)[ids_[row]]);
    }
    std::vector<Columns> rows = columns_;
    for (auto& [dtype, values, width] : rows) {
      const std::size_t row_bytes = width * size_of(dtype);
      values = values.slice(begin * row_bytes, (end - begin) * row_bytes).to({});
    }
    const Array<char> text(longest);
    char* to = text.data();
    for (std::int64_t row = begin; row < end; ++row) {
      to = names_ == nullptr
               ? print(to, ids_[row])
               : std::ranges::copy(csv_field((*names_)[ids_[row]], ",;|\"' \t#%/"), to).out;
      for (const Columns& columns : rows) {
        with_type(columns.dtype, [&]<class T> {
          const T* values =
              reinterpret_cast<const T*>(columns.values.data()) + ((row - begin) * columns.width);
          for (const T value : std::span(values, columns.width)) {
            *to = separator_;
            to = print(to + 1, value);
          }
        });
      }
      *to++ = '\n';
    }
    return text.buffer().slice(0, to - text.data());
  }

  const Array<std::uint64_t>& ids_;
  const VertexNames* names_;
  char separator_;
  std::vector<Columns> columns_;
  std::int64_t numbers_per_row_ = 1;
  std::int64_t done_ = 0;
  std::deque<Buffer> ready_;
};

/// A row of bytes for each id, which is made when it is read.
Tensor padded_names(const VertexNames& names, const Array<std::uint64_t>& ids) {
  std::size_t width = 1;
  for (std::int64_t id = 0; id < names.size(); ++id) {
    width = std::max(width, names[id].size());
  }
  const auto pad = [=](std::int64_t row, std::span<std::byte> rows) {
    std::ranges::fill(rows, std::byte{0});
    for (; !rows.empty(); rows = rows.subspan(width)) {
      std::ranges::copy(std::as_bytes(std::span(names[ids[row++]])), rows.begin());
    }
  };
  return {DType::boolean,
          {ids.size(), static_cast<std::int64_t>(width)},
          generated_buffer(ids.size(), width, pad)};
}

void write_hdf5(comm::Communicator& comm, const VertexSet& vertices, const VertexNames* names,
                const std::string& path, const Results& results) {
  using Element = DatasetWriter::Element;
  const Array<std::uint64_t>& ids = vertices.ids();
  const bool huge = !ids.empty() && ids.back() > std::numeric_limits<std::int64_t>::max();
  const Element of_ids =
      comm::all_reduce<std::int32_t>(comm, huge, Fold::max) != 0 ? Element::uint64 : Element::int64;
  std::vector<SharedDataset> datasets{
      names != nullptr ? SharedDataset{"id", padded_names(*names, ids), Element::text}
                       : SharedDataset{"id", {DType::int64, {ids.size()}, ids.buffer()}, of_ids}};
  for (const auto& [name, tensor] : results) {
    datasets.push_back({name, tensor});
  }
  write_datasets(comm, path, datasets);
}

} // namespace

void write_datasets(comm::Communicator& comm, const std::string& path,
                    const std::vector<SharedDataset>& datasets) {
  write_whole(comm, path, [&](const AtomicFile* file) {
    std::unique_ptr<DatasetWriter> writer;
    on_rank_zero(comm, [&] { writer = Hdf5::load().create(file->draft_path(), path); });
    for (const SharedDataset& dataset : datasets) {
      const Tensor& tensor = dataset.rows;
      const auto element =
          dataset.element.value_or(static_cast<DatasetWriter::Element>(tensor.dtype()));
      Shape shape = tensor.shape();
      shape[0] = comm::all_reduce(comm, shape[0], Fold::sum);
      on_rank_zero(comm, [&] { writer->create(dataset.name, element, shape); });
      const std::size_t row_bytes = width_of(tensor) * size_of(tensor.dtype());
      const std::size_t piece_bytes = round_up(window_bytes(), row_bytes);
      std::size_t done = 0;
      const auto produce = [&] {
        const std::size_t bytes = std::min(piece_bytes, tensor.buffer().size() - done);
        return tensor.buffer().slice(std::exchange(done, done + bytes), bytes).to({});
      };
      comm::funnel(comm, produce,
                   [&](const Buffer& rows) { writer->append({rows.data(), rows.size()}); });
    }
    on_rank_zero(comm, [&] { writer->close(); });
  });
}

void check_writable(comm::Communicator& comm, const std::string& path) {
  on_rank_zero(comm, [&] { AtomicFile::check(path); });
}

void check_results_path(comm::Communicator& comm, const std::string& path) {
  on_rank_zero(comm, [&] {
    if (format_of(path) == Format::hdf5) {
      Hdf5::load();
    }
    AtomicFile::check(path);
  });
}

void write_results(comm::Communicator& comm, const VertexSet& vertices, const VertexNames* names,
                   const std::string& path, const Results& results) {
  Format format{};
  std::string columns;
  comm::agree(comm, [&] {
    format = format_of(path);
    for (const auto& [name, tensor] : results) {
      if (tensor.shape().empty() || tensor.shape()[0] != vertices.ids().size() ||
          width_of(tensor) == 0) {
        reject("the result {} has the shape {}, but rank {} owns {} vertices", excerpt(name),
               tensor.shape(), comm.rank(), vertices.ids().size());
      }
      if (is_half(tensor.dtype())) {
        reject("the result {} is {}; cast it to float32", excerpt(name), name_of(tensor.dtype()));
      }
      columns += fmt::format("{} {} {};", name, name_of(tensor.dtype()), width_of(tensor));
    }
  });
  comm::require_same(comm, "the results to write", columns);
  Results in_order = results;
  for (auto& [name, tensor] : in_order) {
    tensor = vertices.to_id_order(tensor);
  }
  if (format == Format::hdf5) {
    write_hdf5(comm, vertices.in_id_order(), names, path, in_order);
    return;
  }
  RowFormatter formatter(vertices.in_id_order().ids(), names, in_order,
                         format == Format::csv ? ',' : ' ');
  if (format == Format::csv && comm.rank() == 0) {
    formatter.prepend(csv_header(results));
  }
  write_pieces(comm, path, [&] { return formatter.next(); });
}

void write_text(comm::Communicator& comm, const std::string& path, std::string_view text) {
  Buffer piece = Buffer::copy_of(text.data(), text.size());
  write_pieces(comm, path, [&] { return std::exchange(piece, {}); });
}

} // namespace tiga::storage
