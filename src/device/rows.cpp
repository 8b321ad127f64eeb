#include "device/rows.hpp"

#include <bit>
#include <map>

#include "base/disk.hpp"
#include "base/fail.hpp"
#include "base/numbers.hpp"
#include "base/rows.hpp"
#include "device/kernel.hpp"
#include "device/memory.hpp"

namespace tiga::device {
namespace {

/// The body of a kernel, which is compiled once for each `Unit` that it moves or `fold`.
struct Helper {
  std::size_t words;
  std::string_view body;
};

constexpr Helper move_helper{7, R"(
  const long long width = (long long)table.word[5];
  for (long long at = thread; at < (long long)table.word[6]; at += threads) {
    const long long row = at / width, unit = at - row * width;
    ((Unit*)table.word[0])[row_in(table.word[2], table.word[4], row) * width + unit] =
        ((const Unit*)table.word[1])[row_in(table.word[3], table.word[4], row) * width + unit];
  }
)"};

constexpr Helper fold_rows_helper{7, R"(
  const long long width = (long long)table.word[5];
  for (long long at = thread; at < (long long)table.word[6]; at += threads) {
    const long long row = at / width;
    const long long place = row_in(table.word[3], table.word[4], row) * width + (at - row * width);
    Unit right; // in a message of several fields it need not be aligned
    memcpy(&right, table.word[2] + at * sizeof right, sizeof right);
    ((Unit*)table.word[0])[place] = fold(((const Unit*)table.word[1])[place], right);
  }
)"};

constexpr Helper fold_items_helper{4, R"(
  const Unit* from = (const Unit*)table.word[1];
  const long long kept = (long long)table.word[2];
  for (long long at = thread; at < kept; at += threads) {
    Unit total = from[at];
    for (long long next = at + kept; next < (long long)table.word[3]; next += kept) {
      total = fold(total, from[next]);
    }
    ((Unit*)table.word[0])[at] = total;
  }
)"};

/// So many axes of two or more elements would not fit in memory.
constexpr std::size_t most_axes = 44;

constexpr Helper strided_helper{4 + (2 * most_axes), R"(
  for (long long at = thread; at < (long long)table.word[2]; at += threads) {
    const char* from = table.word[1];
    long long rest = at;
    for (int axis = 0; axis < (long long)table.word[3]; ++axis) {
      const long long extent = (long long)table.word[4 + 2 * axis], outer = rest / extent;
      from += (rest - outer * extent) * (long long)table.word[5 + 2 * axis];
      rest = outer;
    }
    ((Unit*)table.word[0])[at] = *(const Unit*)from;
  }
)"};

constexpr Helper step_helper{3, R"(
  if (thread == 0) *(long long*)table.word[1] += *(bool*)table.word[0] = *(bool*)table.word[2];
)"};

/// Bytes that are moved, or elements that are folded.
struct Unit {
  std::size_t bytes = 1;
  std::optional<std::pair<Fold, DType>> folded = {};
  auto operator<=>(const Unit&) const = default;

  std::string declaration() const {
    if (!folded) {
      return fmt::format("  using Unit = Bits<{}>::Type;", bytes);
    }
    const auto [fold, dtype] = *folded;
    constexpr std::array names{"add", "minimum", "maximum"};
    return fmt::format(
        fmt::runtime(
            std::string("  using Unit = {0};\n  const auto fold = [](Unit x, Unit y) {{ return ") +
            (is_half(dtype) ? "to_{2}({1}(from_{2}(x), from_{2}(y)))" : "{1}(x, y)") + "; }};"),
        cuda_type_of(dtype), names.at(static_cast<std::size_t>(fold)), name_of(dtype));
  }
};

/// The widest that divides all of these addresses and sizes.
Unit unit_dividing(std::uintptr_t all) {
  return {std::size_t{1} << std::countr_zero(all | 16)};
}

/// With a thread for each of `count` units, or for several where they are very many.
void run(const Helper& helper, Device device, const Unit& unit, std::int64_t count, Words words) {
  thread_local std::map<std::tuple<const Helper*, Device, Unit>, Kernel> known;
  const std::tuple key(&helper, device, unit);
  if (count > 0 && !known.contains(key)) {
    const std::string body = unit.declaration() + std::string(helper.body);
    known.emplace(key, Kernel(device, kernel_source(helper.words, body)));
  }
  if (count > 0) {
    known.at(key).launch(std::min<std::int64_t>(divide_up(count, block_threads), 1 << 16), words);
  }
}

template <class... Parts> auto words_of(Parts... parts) {
  return std::array{(std::uintptr_t)parts...};
}

void move_rows(const Buffer& to, const Buffer& from, const IndexArray& rows, bool scatters,
               std::size_t row_bytes) {
  const std::size_t bytes = (scatters ? from : to).size();
  const std::byte* list = rows.empty() ? nullptr : rows.buffer().data();
  const Unit unit = unit_dividing(word_of(to.data()) | word_of(from.data()) | row_bytes);
  run(move_helper, to.device(), unit, bytes / unit.bytes,
      words_of(to.data(), from.data(), scatters ? list : nullptr, scatters ? nullptr : list,
               rows.width(), row_bytes / unit.bytes, bytes / unit.bytes));
}

} // namespace

void gather_rows(const Buffer& to, const Buffer& from, const IndexArray& rows,
                 std::size_t row_bytes) {
  if (rows.empty() && !Guard::is_set()) {
    copy(to, from);
  } else if (to.device().is_gpu()) {
    move_rows(to, from, rows, false, row_bytes);
  } else if (from.device().is_disk()) {
    visit_rows(from, rows, row_bytes, false, [&](std::int64_t position, std::byte* row) {
      std::copy_n(row, row_bytes, to.data() + (position * row_bytes));
    });
  } else {
    tiga::gather_rows(to.data(), from.data(), rows, row_bytes);
  }
}

void scatter_rows(const Buffer& to, const Buffer& from, const IndexArray& rows,
                  std::size_t row_bytes) {
  if (rows.empty()) {
    copy(to.slice(0, from.size()), from);
  } else if (to.device().is_gpu()) {
    move_rows(to, from, rows, true, row_bytes);
  } else if (to.device().is_disk()) {
    visit_rows(to, rows, row_bytes, true, [&](std::int64_t position, std::byte* row) {
      std::copy_n(from.data() + (position * row_bytes), row_bytes, row);
    });
  } else {
    tiga::scatter_rows(to.data(), from.data(), rows, row_bytes);
  }
}

void fold_elements(Fold fold, DType dtype, const Buffer& to, const Buffer& left,
                   const Buffer& right) {
  const auto count = static_cast<std::int64_t>(to.size() / size_of(dtype));
  if (!to.device().is_gpu()) {
    return tiga::fold_elements(fold, dtype, to.data(), left.data(), right.data(), count);
  }
  run(fold_rows_helper, to.device(), {.folded = {{fold, dtype}}}, count,
      words_of(to.data(), left.data(), right.data(), 0, 0, count, count));
}

void fold_rows(Fold fold, DType dtype, const Buffer& to, const Buffer& from, const IndexArray& rows,
               std::int64_t width) {
  if (to.device().is_disk()) {
    const std::size_t bytes = width * size_of(dtype);
    return visit_rows(to, rows, bytes, true, [&](std::int64_t position, std::byte* row) {
      tiga::fold_elements(fold, dtype, row, row, from.data() + (position * bytes), width);
    });
  }
  if (!to.device().is_gpu()) {
    return tiga::fold_rows(fold, dtype, to.data(), from.data(), rows, width);
  }
  const std::int64_t count = rows.size() * width;
  run(fold_rows_helper, to.device(), {.folded = {{fold, dtype}}}, count,
      words_of(to.data(), to.data(), from.data(), rows.buffer().data(), rows.width(), width,
               count));
}

void fold_items(Fold fold, DType dtype, const Buffer& to, const Buffer& items) {
  constexpr std::int64_t fan_in = 32;
  const auto width = static_cast<std::int64_t>(to.size() / size_of(dtype));
  auto count = static_cast<std::int64_t>(items.size() / to.size());
  do {
    const std::int64_t kept = divide_up(count, fan_in);
    run(fold_items_helper, to.device(), {.folded = {{fold, dtype}}}, kept * width,
        words_of((kept == 1 ? to : items).data(), items.data(), kept * width, count * width));
    count = kept;
  } while (count > 1);
}

void gather_strided(const Buffer& to, const std::byte* first, std::size_t element_bytes,
                    const Shape& shape, const Shape& strides) {
  std::uintptr_t all = word_of(first) | element_bytes;
  for (const std::int64_t stride : strides) {
    all |= stride;
  }
  const Unit unit = unit_dividing(all);
  const std::size_t count = to.size() / unit.bytes;
  std::vector<std::uintptr_t> words{word_of(to.data()), word_of(first), count, 0};
  const auto add_axis = [&](std::uintptr_t extent, std::uintptr_t stride) {
    if (extent > 1 && count > 0) {
      words.insert(words.end(), {extent, stride});
      ++words[3];
    }
  };
  add_axis(element_bytes / unit.bytes, unit.bytes);
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    add_axis(shape[axis], strides[axis]);
  }
  words.resize(strided_helper.words);
  run(strided_helper, to.device(), unit, count, words);
}

void count_step(const Buffer& live, const Buffer& steps, const Buffer& goes_on) {
  run(step_helper, live.device(), {}, 1, words_of(live.data(), steps.data(), goes_on.data()));
}

} // namespace tiga::device
