#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tiga {

namespace ir {
struct Program;
}

/// A verified, immutable program. It is independent of any graph, device and number of ranks.
class Program {
public:
  /// Throws an input error that names the operation and its source line if `code` is not valid.
  explicit Program(ir::Program code);

  /// Reads what text() wrote.
  static Program parse(std::string_view text);

  /// The program in MLIR's generic syntax.
  std::string text() const;

  const ir::Program& code() const { return *code_; }

private:
  std::shared_ptr<const ir::Program> code_;
};

} // namespace tiga
