#include "storage/checkpoint_file.hpp"

#include <numeric>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/rows.hpp"
#include "comm/collectives.hpp"
#include "storage/result_file.hpp"

namespace tiga::storage {
namespace {

constexpr std::uint64_t version = 1;

/// The dataset `head`: the version, the fields of CheckpointHead, and the checksum of those.
using HeadWords = std::array<std::uint64_t, 9>;

std::uint64_t checksum_of(const HeadWords& words) {
  return std::accumulate(words.begin(), words.end() - 1, std::uint64_t{0},
                         [](std::uint64_t sum, std::uint64_t word) { return mix(sum, word); });
}

std::string dataset_of(std::size_t part) {
  return fmt::format("state_{}", part);
}

/// HDF5 has no such floats, so they are stored as their bytes.
Tensor stored_form(const Tensor& rows) {
  return is_half(rows.dtype())
             ? Tensor(DType::boolean, {rows.shape()[0], 2 * rows.shape()[1]}, rows.buffer())
             : rows;
}

/// This rank's first row of a part, and the rows of all.
std::pair<std::int64_t, std::int64_t> place_of(comm::Communicator& comm,
                                               const CheckpointPart& part) {
  const std::int64_t own = part.rows.shape()[0];
  if (!part.is_shared_out) {
    return {0, own};
  }
  const Array<std::int64_t> counts = comm::all_gather(comm, own);
  return {std::reduce(counts.begin(), counts.begin() + comm.rank()),
          std::reduce(counts.begin(), counts.end())};
}

std::uint64_t checksum_of(comm::Communicator& comm, const std::vector<CheckpointPart>& state) {
  std::uint64_t total = 0;
  for (const CheckpointPart& part : state) {
    const auto key = [first = place_of(comm, part).first](std::int64_t row) { return first + row; };
    std::uint64_t sum = checksum_of_rows(part.rows.buffer(), row_bytes_of(part.rows), key);
    if (part.is_shared_out) {
      const Array<std::uint64_t> sums = comm::all_gather(comm, sum);
      sum = std::reduce(sums.begin(), sums.end());
    } else {
      comm::require_same(comm, "a part of the loop's state that has no rows", std::to_string(sum));
    }
    total = mix(total, sum);
  }
  return total;
}

void read_rows(const Dataset& dataset, std::int64_t first, const Tensor& to) {
  const std::int64_t rows = to.shape()[0];
  const std::int64_t width = to.shape()[1];
  const std::int64_t step = static_cast<std::int64_t>(window_bytes()) / 8 / width + 1;
  with_type(to.dtype(), [&]<class T> {
    using Read = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    for (std::int64_t row = 0; row < rows; row += step) {
      const std::int64_t count = std::min(step, rows - row);
      const Array<Read> numbers(count * width);
      if constexpr (std::is_integral_v<T>) {
        dataset.read_integers({first + row, 0}, {count, width}, numbers.data());
      } else {
        dataset.read_rows(first + row, count, numbers.data());
      }
      const Array<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(
          numbers.size());
      std::ranges::transform(numbers, values.begin(), [&](Read number) {
        return static_cast<std::remove_reference_t<decltype(values[0])>>(number);
      });
      write_array(to.buffer(), row * width, values);
    }
  });
}

} // namespace

std::uint64_t checksum_of_rows(const Buffer& rows, std::size_t row_bytes,
                               FunctionRef<std::uint64_t(std::int64_t)> key) {
  std::uint64_t sum = 0;
  for_each_window(rows, row_bytes, [&](std::int64_t row, const Buffer& window) {
    const auto* bytes = reinterpret_cast<const char*>(window.data());
    for (std::size_t offset = 0; offset < window.size(); offset += row_bytes) {
      sum += mix(hash_of({bytes + offset, row_bytes}), key(row++));
    }
  });
  return sum;
}

void write_checkpoint(comm::Communicator& comm, const std::string& path, CheckpointHead head,
                      const std::vector<CheckpointPart>& state) {
  head.state_checksum = checksum_of(comm, state);
  const auto [program, graph, inputs, parameters] = head.run;
  HeadWords words{version,
                  program,
                  graph,
                  inputs,
                  parameters,
                  static_cast<std::uint64_t>(head.loop),
                  static_cast<std::uint64_t>(head.step),
                  head.state_checksum};
  words.back() = checksum_of(words);

  const auto once = [&](const Tensor& rows) { return comm.rank() == 0 ? rows : rows.rows(0, 0); };
  std::vector<SharedDataset> datasets{
      {"head", once({DType::int64, {std::ssize(words)}, Buffer::copy_of(&words, sizeof words)}),
       DatasetWriter::Element::uint64}};
  for (const auto& [rows, is_shared_out] : state) {
    datasets.push_back({dataset_of(datasets.size() - 1),
                        is_shared_out ? stored_form(rows) : once(stored_form(rows))});
  }
  write_datasets(comm, path, datasets);
}

CheckpointHead read_checkpoint_head(comm::Communicator& comm, const std::string& path) {
  HeadWords words{};
  comm::agree(comm, [&] {
    const std::unique_ptr<DatasetGroup> group = Hdf5::load().open_group(path, "/");
    if (std::ranges::count(group->members(), "head") == 0) {
      reject("{} is not a checkpoint: it has no dataset head", path);
    }
    const std::unique_ptr<Dataset> head = group->open("head");
    if (head->shape() == Shape{std::ssize(words)}) {
      head->read_integers({0}, head->shape(), words.data());
    }
    if (words[0] != version || words.back() != checksum_of(words)) {
      reject("the checkpoint {} is damaged, or from a later version of Tiga", path);
    }
  });
  comm::require_same(comm, fmt::format("the content of {}", path), std::to_string(words.back()));
  return {{words[1], words[2], words[3], words[4]},
          static_cast<std::int64_t>(words[5]),
          static_cast<std::int64_t>(words[6]),
          words[7]};
}

void read_checkpoint(comm::Communicator& comm, const std::string& path, const CheckpointHead& head,
                     const std::vector<CheckpointPart>& state) {
  const auto refuse = [&] {
    reject("the checkpoint {} is damaged: its state does not match its checksum", path);
  };
  for (std::size_t index = 0; index < state.size(); ++index) {
    const Tensor rows = stored_form(state[index].rows);
    const std::pair place = place_of(comm, state[index]);
    comm::agree(comm, [&] {
      const std::unique_ptr<DatasetGroup> group = Hdf5::load().open_group(path, "/");
      const std::unique_ptr<Dataset> dataset = group->open(dataset_of(index));
      if (dataset->shape() != Shape{place.second, rows.shape()[1]}) {
        refuse();
      }
      read_rows(*dataset, place.first, rows);
    });
  }
  const std::uint64_t found = checksum_of(comm, state);
  comm::agree(comm, [&] {
    if (found != head.state_checksum) {
      refuse();
    }
  });
}

} // namespace tiga::storage
