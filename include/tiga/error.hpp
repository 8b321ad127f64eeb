#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace tiga {

enum class ErrorKind : std::uint8_t {
  input,    ///< A wrong argument, program or file. The caller can correct it.
  failure,  ///< The run failed: I/O, memory, a peer, or a loop that did not converge.
  internal, ///< A broken invariant, which is a bug in Tiga.
  budget,   ///< The memory budget is too small.
};

/// How a failure that is a peer's showed itself.
enum class PeerFault : std::uint8_t { none, silence, connection };

/// The one exception type that Tiga throws.
class Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string& message, std::optional<int> origin = {},
        PeerFault peer_fault = PeerFault::none)
      : std::runtime_error(message), kind_(kind), peer_fault_(peer_fault), origin_(origin) {}

  ErrorKind kind() const { return kind_; }
  PeerFault peer_fault() const { return peer_fault_; }

  /// The rank that found the error, once every rank has been told of it. To report an error once
  /// per job, report it where this is empty or equal to the own rank.
  std::optional<int> origin() const { return origin_; }

private:
  ErrorKind kind_;
  PeerFault peer_fault_;
  std::optional<int> origin_;
};

} // namespace tiga
