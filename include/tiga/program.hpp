#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tiga {

namespace ir {
struct Program;
}

namespace api {
struct ProgramState;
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

  const ir::Program& code() const;
  const std::shared_ptr<api::ProgramState>& state() const { return state_; }

private:
  std::shared_ptr<api::ProgramState> state_;
};

/// The reverse-mode derivative of a program. Each of its programs can be differentiated again.
struct Derivative {
  /// The program, with further outputs after its own: what the backward pass wants saved.
  Program forward;
  /// Takes the program's inputs, `NAME.cotangent` for each floating-point output, and the saved
  /// values. Gives `NAME.gradient` for each input that was asked for.
  Program backward;
  /// The backward pass without saved values, which it computes itself.
  Program joint;
};

/// Differentiates by the floating-point inputs that `wrt` names. A loop is run again backward, from
/// some states that it keeps meanwhile; its number of steps counts as a constant. On several ranks,
/// the gradients are those of the sum of all ranks' outputs, and that of an input without rows is
/// this rank's part of it.
Derivative differentiate(const Program& program, const std::vector<std::string>& wrt);

/// Makes a program that was written for a whole graph run on any number of ranks: each fold over
/// nodes or edges is followed by an all_reduce. Differentiate first. It refuses a program that has
/// an all_reduce already, or that depends on the order of the nodes.
Program distribute(const Program& program);

} // namespace tiga
