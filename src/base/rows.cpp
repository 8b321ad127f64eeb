#include "base/rows.hpp"

#include <cmath>
#include <cstring>

#include "base/parallel.hpp"

namespace tiga {
namespace {

constexpr std::int64_t task_bytes = 1 << 18;

/// Calls `move(position, rows[position], size)` for each position. The size is a constant for the
/// common rows, so that their memcpy is one instruction.
template <class Move> void move_rows(const IndexArray& rows, std::size_t row_bytes, Move move) {
  const auto grain = static_cast<std::int64_t>((task_bytes / (row_bytes + 1)) + 1);
  parallel_ranges(rows.size(), grain, [&](std::int64_t begin, std::int64_t end) {
    rows.visit([&](auto numbers) {
      const auto run = [numbers, move, begin, end](auto size) {
        for (std::int64_t position = begin; position < end; ++position) {
          move(position, numbers[position], size);
        }
      };
      if (row_bytes == 4) {
        run(std::integral_constant<std::size_t, 4>());
      } else if (row_bytes == 8) {
        run(std::integral_constant<std::size_t, 8>());
      } else {
        run(row_bytes);
      }
    });
  });
}

template <class T> T folded(Fold fold, T left, T right) {
  if (fold != Fold::sum) {
    const bool left_wins = fold == Fold::min ? left < right : left > right;
    return left_wins || std::isnan(left) ? left : right;
  }
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(left) + static_cast<std::uint64_t>(right));
  } else {
    return static_cast<T>(left + right);
  }
}

} // namespace

std::size_t row_bytes_of(const Tensor& rows) {
  return element_count({rows.shape().begin() + 1, rows.shape().end()}) * size_of(rows.dtype());
}

Tensor with_rows(const Tensor& like, std::int64_t count, Buffer bytes) {
  Shape shape = like.shape();
  shape[0] = count;
  return {like.dtype(), shape, std::move(bytes)};
}

void gather_rows(std::byte* to, const std::byte* from, const IndexArray& rows,
                 std::size_t row_bytes) {
  move_rows(rows, row_bytes, [to, from](std::size_t position, std::size_t row, auto size) {
    std::memcpy(to + (position * size), from + (row * size), size);
  });
}

void scatter_rows(std::byte* to, const std::byte* from, const IndexArray& rows,
                  std::size_t row_bytes) {
  move_rows(rows, row_bytes, [to, from](std::size_t position, std::size_t row, auto size) {
    std::memcpy(to + (row * size), from + (position * size), size);
  });
}

void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  parallel_ranges(static_cast<std::int64_t>(size), 8 * task_bytes,
                  [&](std::int64_t begin, std::int64_t end) {
                    std::memcpy(to + begin, from + begin, end - begin);
                  });
}

Buffer touched_buffer(std::size_t size) {
  Buffer buffer = Buffer::allocate(size);
  parallel_ranges(static_cast<std::int64_t>(size), 8 * task_bytes,
                  [&](std::int64_t begin, std::int64_t end) {
                    std::memset(buffer.data() + begin, 0, end - begin);
                  });
  return buffer;
}

void fold_elements(Fold fold, DType dtype, std::byte* to, const std::byte* left,
                   const std::byte* right, std::int64_t count) {
  with_type(dtype, [&]<class T> {
    for (std::int64_t index = 0; index < count; ++index) {
      reinterpret_cast<T*>(to)[index] = folded(fold, reinterpret_cast<const T*>(left)[index],
                                               reinterpret_cast<const T*>(right)[index]);
    }
  });
}

void fold_rows(Fold fold, DType dtype, std::byte* to, const std::byte* from, const IndexArray& rows,
               std::int64_t width) {
  with_type(dtype, [&]<class T> {
    move_rows(rows, width * sizeof(T), [=](std::size_t position, std::size_t row, auto size) {
      T* into = reinterpret_cast<T*>(to + (row * size));
      for (std::size_t index = 0; index < size / sizeof(T); ++index) {
        T other; // in a message of several fields it need not be aligned
        std::memcpy(&other, from + (position * size) + (index * sizeof(T)), sizeof(T));
        into[index] = folded(fold, into[index], other);
      }
    });
  });
}

} // namespace tiga
