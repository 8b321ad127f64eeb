#include "base/code_cache.hpp"

#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("the code cache returns what it kept, and misses on any damage") {
  const Scratch scratch;
  const CodeCache cache(scratch.folder());
  CHECK_FALSE(cache.find("one"));
  cache.keep("one", "machine code");
  CHECK(CodeCache(scratch.folder()).find("one") == "machine code");

  fs::copy(scratch.folder() / "one", scratch.folder() / "other");
  CHECK_FALSE(cache.find("other"));
  for (auto size = fs::file_size(scratch.folder() / "one"); size-- > 0;) {
    fs::resize_file(scratch.folder() / "one", size);
    CHECK_FALSE(cache.find("one"));
  }
}

TEST_CASE("the code cache is private, and ignores a folder that others can write to") {
  const Scratch scratch;
  const fs::path folder = scratch.folder() / "new" / "cache";
  CodeCache(folder).keep("one", "machine code");
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
  CHECK(CodeCache(folder).find("one"));
  fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
  CHECK_FALSE(CodeCache(folder).find("one"));
}

} // namespace
} // namespace tiga::test
