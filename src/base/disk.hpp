#pragma once

// Buffers whose device is the disk. They are sliced and shared like others, but only these
// functions reach their bytes.

#include <functional>

#include "base/array.hpp"
#include "base/budget.hpp"

namespace tiga {

/// What stands behind such a buffer. Any thread may use it.
class Backing {
public:
  virtual ~Backing() = default;
  virtual void read(std::size_t offset, std::span<std::byte> bytes) const = 0;
  virtual void write(std::size_t offset, std::span<const std::byte> bytes) const;
};

Buffer disk_buffer(std::shared_ptr<const Backing> backing, std::size_t size);

/// Zeros that can be overwritten, in a file without a name: not even a kill leaves it behind.
Buffer scratch_buffer(std::size_t size);

/// Elements that `make` computes whenever they are read. It gets the index of the first.
Buffer generated_buffer(std::int64_t count, std::size_t element_bytes,
                        std::function<void(std::int64_t first, std::span<std::byte>)> make);

template <class T>
Buffer generated(std::int64_t count,
                 const std::function<void(std::int64_t first, std::span<T>)>& make) {
  return generated_buffer(count, sizeof(T), [make](std::int64_t first, std::span<std::byte> bytes) {
    make(first, {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)});
  });
}

// The buffers of the rest are on disk or on the host.

/// Fills `to` from the start of `from`.
void read_bytes(std::span<std::byte> to, const Buffer& from);
void write_bytes(const Buffer& to, std::span<const std::byte> from);

/// Elements on the host, which are a copy only if they must be.
template <class T> Array<T> read_array(const Buffer& from, std::int64_t first, std::int64_t count) {
  const Buffer part = from.slice(first * sizeof(T), count * sizeof(T));
  const Array<T> values = from.device().is_disk() ? Array<T>(count) : Array<T>(part);
  if (from.device().is_disk()) {
    read_bytes({values.buffer().data(), part.size()}, part);
  }
  return values;
}

template <class T> Array<T> read_array(const Buffer& from) {
  return read_array<T>(from, 0, static_cast<std::int64_t>(from.size() / sizeof(T)));
}

/// Writes `values` from element `first` on.
template <class T> void write_array(const Buffer& to, std::int64_t first, const Array<T>& values) {
  const Buffer& bytes = values.buffer();
  write_bytes(to.slice(first * sizeof(T), bytes.size()), {bytes.data(), bytes.size()});
}

/// A view of `from` as other elements. `convert` takes some at a time, and may throw.
template <class To, class From>
Buffer converted(const Buffer& from,
                 const std::function<void(std::int64_t first, const Array<From>&, To*)>& convert) {
  return generated<To>(from.size() / sizeof(From), [=](std::int64_t first, std::span<To> to) {
    constexpr std::int64_t at_once = 1 << 18;
    const auto step = std::min<std::int64_t>(at_once, (window_bytes() / sizeof(From)));
    for (std::int64_t done = 0; done < std::ssize(to); done += step) {
      const std::int64_t count = std::min(step, std::ssize(to) - done);
      convert(first + done, read_array<From>(from, first + done, count), to.data() + done);
    }
  });
}

/// The same by static_cast.
template <class To, class From> Buffer cast_view(const Buffer& from) {
  return converted<To, From>(from, [](std::int64_t, const Array<From>& values, To* to) {
    std::ranges::transform(values, to, [](From value) { return static_cast<To>(value); });
  });
}

/// Calls `use` with each window of whole rows on the host, in order.
void for_each_window(const Buffer& buffer, std::size_t row_bytes,
                     FunctionRef<void(std::int64_t first_row, const Buffer& rows)> use);

/// Calls `use(position, row)` for each entry of `rows`, with that row of `buffer` in memory. It
/// reads them in the order of the file, on all threads. With `changes` it writes them back; then no
/// row may be named twice.
void visit_rows(const Buffer& buffer, const IndexArray& rows, std::size_t row_bytes, bool changes,
                FunctionRef<void(std::int64_t position, std::byte* row)> use);

} // namespace tiga
