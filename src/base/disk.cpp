#include "base/disk.hpp"

#include <bit>
#include <cstring>
#include <filesystem>
#include <numeric>

#include <fcntl.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/file.hpp"
#include "base/numbers.hpp"
#include "base/parallel.hpp"

namespace tiga {
namespace {

/// A buffer's address is this plus its offset, so slices need nothing special. No memory is there.
constexpr std::uintptr_t origin = std::uintptr_t{1} << 62;

struct Owner {
  std::shared_ptr<const Backing> backing;
  void operator()(std::byte*) const {}
};

const Backing& backing_of(const Buffer& buffer) {
  const Owner* owner = std::get_deleter<Owner>(buffer.shared());
  ensure(owner != nullptr, "a buffer on disk has a backing");
  return *owner->backing;
}

std::size_t offset_of(const Buffer& buffer) {
  return std::bit_cast<std::uintptr_t>(buffer.data()) - origin;
}

class ScratchFile final : public Backing {
public:
  ScratchFile(const std::filesystem::path& folder, std::shared_ptr<void> charge)
      : charge_(std::move(charge)), file_(open_in(folder), "a scratch file in " + folder.string()) {
  }

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    const std::size_t got =
        file_.read({reinterpret_cast<char*>(bytes.data()), bytes.size()}, offset);
    std::ranges::fill(bytes.subspan(got), std::byte{0});
  }

  void write(std::size_t offset, std::span<const std::byte> bytes) const override {
    file_.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, offset);
  }

private:
  static int open_in(const std::filesystem::path& folder) {
    std::string name = folder / ".tiga-XXXXXX";
    const int descriptor = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) {
      fail("cannot make a scratch file in {}: {}", folder.string(), system_message(errno));
    }
    unlink(name.c_str());
    return descriptor;
  }

  std::shared_ptr<void> charge_;
  File file_;
};

class Generator final : public Backing {
public:
  Generator(std::size_t element_bytes, std::function<void(std::int64_t, std::span<std::byte>)> make)
      : element_bytes_(element_bytes), make_(std::move(make)) {}

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    ensure(offset % element_bytes_ == 0 && bytes.size() % element_bytes_ == 0,
           "generated elements are read whole");
    make_(static_cast<std::int64_t>(offset / element_bytes_), bytes);
  }

private:
  std::size_t element_bytes_;
  std::function<void(std::int64_t, std::span<std::byte>)> make_;
};

} // namespace

void Backing::write(std::size_t, std::span<const std::byte>) const {
  broken_invariant("only a scratch buffer is written");
}

Buffer disk_buffer(std::shared_ptr<const Backing> backing, std::size_t size) {
  return {{std::bit_cast<std::byte*>(origin), Owner{std::move(backing)}}, size, Device::disk()};
}

Buffer scratch_buffer(std::size_t size) {
  Budget* budget = Budget::current();
  const bool has_folder = budget != nullptr && !budget->folder().empty();
  return disk_buffer(
      std::make_shared<ScratchFile>(has_folder ? std::filesystem::path(budget->folder())
                                               : std::filesystem::temp_directory_path(),
                                    budget == nullptr ? nullptr : budget->charge(Tier::nvme, size)),
      size);
}

Buffer generated_buffer(std::int64_t count, std::size_t element_bytes,
                        std::function<void(std::int64_t, std::span<std::byte>)> make) {
  return disk_buffer(std::make_shared<Generator>(element_bytes, std::move(make)),
                     count * element_bytes);
}

void read_bytes(std::span<std::byte> to, const Buffer& from) {
  ensure(to.size() <= from.size(), "a read lies inside its buffer");
  if (from.device().is_disk() && !to.empty()) {
    backing_of(from).read(offset_of(from), to);
  } else {
    std::copy_n(from.data(), to.size(), to.data());
  }
}

void write_bytes(const Buffer& to, std::span<const std::byte> from) {
  ensure(from.size() <= to.size(), "a write lies inside its buffer");
  if (to.device().is_disk() && !from.empty()) {
    backing_of(to).write(offset_of(to), from);
  } else {
    std::ranges::copy(from, to.data());
  }
}

void for_each_window(const Buffer& buffer, std::size_t row_bytes,
                     FunctionRef<void(std::int64_t, const Buffer&)> use) {
  const std::size_t step = round_up(window_bytes(), row_bytes);
  const Buffer room =
      Buffer::allocate(buffer.device().is_disk() ? std::min(step, buffer.size()) : 0);
  for (std::size_t offset = 0; offset < buffer.size(); offset += step) {
    Buffer part = buffer.slice(offset, std::min(step, buffer.size() - offset));
    if (part.device().is_disk()) {
      read_bytes({room.data(), part.size()}, part);
      part = room.slice(0, part.size());
    }
    use(static_cast<std::int64_t>(offset / row_bytes), part);
  }
}

void visit_rows(const Buffer& buffer, const IndexArray& rows, std::size_t row_bytes, bool changes,
                FunctionRef<void(std::int64_t, std::byte*)> use) {
  constexpr std::size_t widest_gap = 64 << 10; // reading so much is as quick as skipping it
  const bool ascends = rows.visit([](auto all) { return std::ranges::is_sorted(all); });
  const Array<std::uint32_t> order(ascends ? 0 : rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t position) { return rows[position]; });
  const auto position_of = [&](std::int64_t place) { return ascends ? place : order[place]; };
  const auto offset_at = [&](std::int64_t place) { return rows[position_of(place)] * row_bytes; };

  const std::size_t longest = std::min<std::size_t>(window_bytes() / thread_count(), 1 << 20);
  const std::int64_t grain =
      std::max(divide_up(rows.size(), std::int64_t{4} * thread_count()), light_grain);
  parallel_ranges(rows.size(), grain, [&](std::int64_t begin, std::int64_t stop) {
    const Buffer window = Buffer::allocate(longest + row_bytes);
    for (std::int64_t end = begin; begin < stop; begin = end) {
      const std::size_t first = offset_at(begin);
      for (++end; end < stop && offset_at(end) - first <= longest &&
                  offset_at(end) - offset_at(end - 1) <= widest_gap;) {
        ++end;
      }
      const Buffer part = buffer.slice(first, offset_at(end - 1) + row_bytes - first);
      read_bytes({window.data(), part.size()}, part);
      for (std::int64_t place = begin; place < end; ++place) {
        use(position_of(place), window.data() + (offset_at(place) - first));
      }
      if (changes) {
        write_bytes(part, {window.data(), part.size()});
      }
    }
  });
}

} // namespace tiga
