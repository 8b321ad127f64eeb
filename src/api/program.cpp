#include "tiga/program.hpp"

#include "ir/text.hpp"
#include "ir/verifier.hpp"

namespace tiga {

Program::Program(ir::Program code) : code_(std::make_shared<ir::Program>(std::move(code))) {
  ir::verify(*code_);
}

Program Program::parse(std::string_view text) {
  return Program(ir::parse(text));
}

std::string Program::text() const {
  return ir::print(*code_);
}

} // namespace tiga
