#include "transports/tcp/secret.hpp"

#include <cstdlib>
#include <filesystem>

#include <fmt/ranges.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/file.hpp"
#include "base/host.hpp"

namespace tiga::transports::tcp {
namespace {

namespace fs = std::filesystem;

fs::path token_path() {
  if (const std::string folder = variable("XDG_CONFIG_HOME"); !folder.empty()) {
    return fs::path(folder) / "tiga" / "token";
  }
  if (variable("HOME").empty()) {
    reject("TCP needs a secret, and there is no home folder to keep one in; set TIGA_TOKEN");
  }
  return fs::path(variable("HOME")) / ".config" / "tiga" / "token";
}

/// Ranks may do this at once. Unlike renaming, linking never replaces the file of the first.
void make_token_file(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) {
    reject("cannot make the secret {}: {}; set TIGA_TOKEN instead", path.string(),
           system_message(errno));
  }
  File(descriptor, draft).write(fmt::format("{:02x}\n", fmt::join(fresh_nonce(), "")));
  fs::create_hard_link(draft, path, ignored);
  fs::remove(draft, ignored);
}

std::string read_token_file(const fs::path& path) {
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    make_token_file(path);
  }
  const File file(path);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    reject("the secret {} must be yours alone: run chmod 600 on it", path.string());
  }
  std::string token(4096, '\0');
  token.resize(file.read(token));
  return token;
}

const unsigned char* bytes_of(const void* data) {
  return static_cast<const unsigned char*>(data);
}

} // namespace

Nonce fresh_nonce() {
  Nonce nonce{};
  randombytes_buf(nonce.data(), nonce.size());
  return nonce;
}

Secret::Secret(const std::string& token) : origin_(token.empty() ? "TIGA_TOKEN" : "its token") {
  ensure(sodium_init() >= 0, "libsodium starts");
  std::string text = token.empty() ? variable("TIGA_TOKEN") : token;
  if (text.empty()) {
    origin_ = token_path();
    text = read_token_file(origin_);
  }
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  if (text.empty()) {
    reject("the secret in {} is empty", origin_);
  }
  crypto_generichash(key_.data(), key_.size(), bytes_of(text.data()), text.size(), nullptr, 0);
}

Proof Secret::prove(std::span<const std::byte> said) const {
  Proof proof{};
  crypto_auth(proof.data(), bytes_of(said.data()), said.size(), key_.data());
  return proof;
}

bool Secret::accepts(const Proof& proof, std::span<const std::byte> said) const {
  return crypto_auth_verify(proof.data(), bytes_of(said.data()), said.size(), key_.data()) == 0;
}

} // namespace tiga::transports::tcp
