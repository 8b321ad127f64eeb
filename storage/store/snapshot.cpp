#include "storage/store/snapshot.hpp"

#include <mutex>

#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "storage/store/checked_file.hpp"

namespace tiga::storage {
namespace {

constexpr std::string_view magic = "GFSPILL1\n";
constexpr std::size_t prefix_bytes = magic.size() + sizeof(std::uint32_t);
constexpr std::uint32_t longest_header = 1 << 16;

/// The header's keys before the checksum, which covers them too.
std::string keys_of(const ArrayType& type, std::int64_t version) {
  return fmt::format(R"("shape": [{}], "dtype": "{}", "version": {})",
                     fmt::join(stored_shape(type), ", "), dtype_name(type), version);
}

std::string checksum_for(const std::string& keys, const Buffer& values) {
  return hexadecimal(hash_of(keys, chained_checksum(values)));
}

class VerifiedOnce final : public Backing {
public:
  VerifiedOnce(Buffer values, std::function<void()> verify)
      : values_(std::move(values)), verify_(std::move(verify)) {}

  void read(std::size_t offset, std::span<std::byte> bytes) const override {
    if (const std::scoped_lock lock(mutex_); verify_) {
      verify_();
      verify_ = {};
    }
    read_bytes(bytes, values_.slice(offset, bytes.size()));
  }

private:
  Buffer values_;
  mutable std::mutex mutex_;
  mutable std::function<void()> verify_;
};

Snapshot read_from(const Buffer& file, const std::string& path) {
  if (file.size() < prefix_bytes ||
      !std::ranges::equal(read_array<char>(file, 0, magic.size()), magic)) {
    reject("it does not start with GFSPILL1");
  }
  const std::uint32_t length =
      read_array<std::uint32_t>(file.slice(magic.size(), sizeof length))[0];
  if (length > longest_header || prefix_bytes + length > file.size()) {
    reject("its header cannot have {} bytes", length);
  }
  const Json header = parse_object({read_array<char>(file, prefix_bytes, length).data(), length});
  const ArrayType type = type_in(header);
  const std::int64_t version = count_in(header, "version");
  Buffer values = file.slice(prefix_bytes + length, file.size() - prefix_bytes - length);
  if (values.size() != type.bytes()) {
    reject("it has {} bytes of values, and should have {}", values.size(), type.bytes());
  }
  if (header.contains("checksum")) {
    const auto verify = [=, expected = text_in(header, "checksum")] {
      if (checksum_for(keys_of(type, version), values) != expected) {
        reject("{} is damaged: it does not match its checksum", path);
      }
    };
    if (values.size() == 0) {
      verify(); // since nothing will be read
    }
    values = disk_buffer(std::make_shared<VerifiedOnce>(values, verify), values.size());
  }
  return {type.view(values), type.is_complex, version};
}

} // namespace

void write_snapshot(const std::string& path, const Snapshot& snapshot, bool overwrite) {
  const Tensor& tensor = snapshot.values;
  const Buffer values = tensor.device().is_gpu() ? tensor.buffer().to({}) : tensor.buffer();
  const std::string keys =
      keys_of({tensor.dtype(), tensor.shape(), snapshot.is_complex}, snapshot.version);
  const std::string header =
      fmt::format(R"({{{}, "checksum": "{}"}})", keys, checksum_for(keys, values));
  const auto length = static_cast<std::uint32_t>(header.size());
  AtomicFile file(path);
  file.write(std::string(magic).append(reinterpret_cast<const char*>(&length), sizeof length) +
             header);
  for_each_window(values, size_of(tensor.dtype()), [&](std::int64_t, const Buffer& window) {
    file.write({reinterpret_cast<const char*>(window.data()), window.size()});
  });
  file.sync();
  if (overwrite) {
    file.commit();
  } else {
    file.commit_new();
  }
}

Snapshot open_snapshot(const std::string& path) {
  const auto file = std::make_shared<File>(path);
  try {
    return read_from(file_buffer(file, file->size().value_or(0)), path);
  } catch (const Error& error) {
    reject("{} is not a whole tensor snapshot: {}", path, error.what());
  }
}

} // namespace tiga::storage
