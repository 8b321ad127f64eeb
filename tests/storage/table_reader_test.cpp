// Blocks of a few bytes put a boundary at every place in a file.

#include "storage/table_reader.hpp"

#include <mutex>

#include <zlib.h>

#include "api/state.hpp"
#include "storage/line_scanner.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

using storage::Column;
using Row = std::tuple<std::int64_t, std::uint64_t, double>; // line, id and number

std::vector<Row> read_rows(const std::string& path, int ranks, std::int64_t block_bytes) {
  std::map<std::int64_t, Row> by_position;
  std::mutex mutex;
  Runtime::run_on_threads(ranks, [&](Runtime& runtime) {
    comm::Communicator& comm = runtime.state()->comm;
    storage::TextSource source(comm, path);
    const storage::Table table{
        {}, ' ', {{Column::Role::id, "id"}, {Column::Role::number, "value"}}};
    storage::TableReader reader(comm, source, table, {}, block_bytes);
    while (const auto rows = reader.next()) {
      const Array<std::int64_t> lines = reader.lines();
      const std::scoped_lock lock(mutex);
      for (std::int64_t row = 0; row < rows->count; ++row) {
        const Row found{lines[row], rows->ids[0][row], rows->numbers[row]};
        CHECK(by_position.emplace(rows->first + row, found).second);
      }
    }
  });
  std::vector<Row> rows;
  rows.reserve(by_position.size());
  for (const auto& entry : by_position) {
    rows.push_back(entry.second);
  }
  return rows;
}

std::string write_gzip(const Scratch& scratch, const std::string& text) {
  std::string path = scratch.folder() / "table.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return path;
}

TEST_CASE("every cut into blocks gives the same rows and lines") {
  const std::string text =
      "1 0.5\r\n\r\n# 9 9\n22\t-3\r333 4e2  \n\n\r  18446744073709551615 +7\r\n5 6";
  const std::vector<Row> expected{
      {1, 1, 0.5}, {4, 22, -3}, {5, 333, 400}, {8, UINT64_MAX, 7}, {9, 5, 6}};
  const Scratch scratch;
  for (const char* end : {"", "\r", "\r\n"}) {
    for (const std::string& path :
         {scratch.write("table", text + end), write_gzip(scratch, text + end)}) {
      for (std::int64_t block_bytes = 1; block_bytes <= std::ssize(text) + 3; ++block_bytes) {
        CAPTURE(block_bytes);
        CHECK(read_rows(path, 1 + static_cast<int>(block_bytes % 3), block_bytes) == expected);
      }
    }
  }
}

TEST_CASE("a file of many windows and pieces keeps its order, and the first bad line is named") {
  Random random(4);
  std::string text;
  std::vector<Row> expected;
  for (std::int64_t line = 1; line <= 90'000; ++line) {
    const std::uint64_t id = random.below(std::int64_t{1} << (1 + random.below(62)));
    expected.emplace_back(line, id, line);
    text += fmt::format("{} {}{}", id, line, line % 2 == 0 ? "\r\n" : "\n");
  }
  const Scratch scratch;
  for (const std::int64_t block_bytes : {70'001, 600'000}) {
    for (const bool compressed : {false, true}) {
      const auto read = [&](const std::string& content) {
        return read_rows(compressed ? write_gzip(scratch, content)
                                    : scratch.write("table", content),
                         3, block_bytes);
      };
      CHECK(read(text) == expected);
      check_contains(error_of([&] { read(fmt::format("{0}7 x\n{0}y 1\n", text)); }),
                     "line 90001: the value is 'x'");
      check_contains(error_of([&] { read(text + "1 " + std::string(3 << 20, '1')); }),
                     "line 90001: the line is longer than");
    }
  }
}

TEST_CASE("an id may be spelled as a float only if no digit of it is lost") {
  using storage::LineScanner;
  CHECK(LineScanner::parse_id("1.200000000000000000e+01") == 12);
  CHECK(LineScanner::parse_id("007") == 7);
  for (const char* wrong :
       {"1.23457E+11", "1.5", "-1", "18446744073709551616", "nan", "", "0x10"}) {
    CHECK_FALSE(LineScanner::parse_id(wrong));
  }
}

} // namespace
} // namespace tiga::test
