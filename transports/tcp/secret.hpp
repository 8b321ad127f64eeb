#pragma once

#include <array>
#include <span>
#include <string>

namespace tiga::transports::tcp {

using Nonce = std::array<unsigned char, 32>;
using Proof = std::array<unsigned char, 32>;

Nonce fresh_nonce();

/// What the ranks of a job share. It never leaves the process.
class Secret {
public:
  /// Without a `token` it is TIGA_TOKEN, or else the user's token file, which is made on first use.
  explicit Secret(const std::string& token);

  /// An HMAC of all that was said so far.
  Proof prove(std::span<const std::byte> said) const;
  bool accepts(const Proof& proof, std::span<const std::byte> said) const;

  /// Where it came from, for messages.
  const std::string& origin() const { return origin_; }

private:
  std::array<unsigned char, 32> key_{};
  std::string origin_;
};

} // namespace tiga::transports::tcp
