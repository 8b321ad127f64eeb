#include "tiga/program.hpp"

#include "api/state.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "passes/passes.hpp"

namespace tiga {

std::shared_ptr<runtime::Compilation>
api::ProgramState::compiled_for(const runtime::Executor& executor, bool in_parts) {
  const bool spread = in_parts && ir::contains(code.body, ir::OpKind::transpose);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<runtime::Compilation>& compilation = compilations[{&executor, spread}];
  if (!compilation) {
    compilation = std::make_shared<runtime::Compilation>(executor, code, spread);
  }
  return compilation;
}

Program::Program(ir::Program code) : state_(std::make_shared<api::ProgramState>()) {
  ir::verify(code);
  state_->code = std::move(code);
}

Program Program::parse(std::string_view text) {
  return Program(ir::parse(text));
}

std::string Program::text() const {
  return ir::print(code());
}

const ir::Program& Program::code() const {
  return state_->code;
}

Program distribute(const Program& program) {
  return Program(passes::distribute(program.code()));
}

Derivative differentiate(const Program& program, const std::vector<std::string>& wrt) {
  const ir::Program& code = program.code();
  std::vector<std::size_t> positions;
  for (const std::string& name : wrt) {
    const std::size_t input = std::ranges::find(code.input_names, name) - code.input_names.begin();
    if (input == code.input_names.size()) {
      reject("the program has no input {}", excerpt(name));
    }
    const ir::Type& type = code.types[code.body.arguments[input]];
    const auto* tensor = std::get_if<ir::TensorType>(&type);
    if (tensor == nullptr || !is_floating(tensor->dtype)) {
      reject("the input {} has no gradient: it is {}", excerpt(name), ir::describe(type));
    }
    positions.push_back(input);
  }
  auto [forward, backward, joint] = passes::differentiate(code, positions);
  return {Program(std::move(forward)), Program(std::move(backward)), Program(std::move(joint))};
}

} // namespace tiga
