#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "tiga/error.hpp"

namespace tiga {

/// Throws for a wrong argument, program or file.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::input, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws for a failure of the system or of a peer.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::failure, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(PeerFault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::failure, fmt::format(format, std::forward<Args>(args)...), {}, fault);
}

[[noreturn]] void broken_invariant(std::string_view expectation);

inline void ensure(bool holds, std::string_view expectation) {
  if (!holds) {
    broken_invariant(expectation);
  }
}

/// The exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

/// The system's description of an `errno` value.
std::string system_message(int code);

/// Text from a file, made safe for a message: quoted, cut short, and with control bytes escaped.
std::string excerpt(std::string_view text);

} // namespace tiga
