#include "base/fail.hpp"

#include <new>
#include <system_error>

namespace tiga {

void broken_invariant(std::string_view expectation) {
  throw Error(ErrorKind::internal, fmt::format("internal error: expected that {}", expectation));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::failure, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorKind::failure, error.what()};
  } catch (...) {
    return {ErrorKind::failure, "an exception of unknown type"};
  }
}

std::string system_message(int code) {
  return std::generic_category().message(code);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 48;
  std::string shown = "'";
  for (const char letter : text.substr(0, longest)) {
    if (letter >= ' ' && letter <= '~') {
      shown += letter;
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

} // namespace tiga
