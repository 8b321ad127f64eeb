#include "tiga/job_file.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/file.hpp"
#include "storage/job_text.hpp"

namespace tiga {
namespace {

const ir::RelationType& spaces_of(const ir::Program& code) {
  const auto is_relation = [&](ir::ValueId input) {
    return std::holds_alternative<ir::RelationType>(code.types[input]);
  };
  const ir::ValueIds& inputs = code.body.arguments;
  const auto graph = std::ranges::find_if(inputs, is_relation);
  if (std::ranges::count_if(inputs, is_relation) != 1 ||
      code.input_names[graph - inputs.begin()] != "graph") {
    reject("a job has one relation, named graph");
  }
  const ir::RelationType& spaces = code.relation(*graph);
  if (spaces.sources != spaces.destinations || spaces.sources == spaces.edges) {
    reject("a job's graph has one space of nodes, and another of edges");
  }
  return spaces;
}

} // namespace

std::vector<JobFile::Field> JobFile::fields() const {
  const ir::Program& code = program.code();
  const ir::RelationType& spaces = spaces_of(code);
  const std::vector<int> uses = ir::count_uses(code);
  std::vector<Field> found;
  for (std::size_t index = 0; index < code.input_names.size(); ++index) {
    const std::string& name = code.input_names[index];
    const auto* type = std::get_if<ir::TensorType>(&code.types[code.body.arguments[index]]);
    if (type != nullptr && (type->space == spaces.sources || type->space == spaces.edges)) {
      if (uses[code.body.arguments[index]] > 0) {
        found.push_back({name, type->space == spaces.edges, type->dtype, type->shape});
      }
    } else if (type != nullptr && parameters.count(name) + constants.count(name) != 1) {
      reject("the input {} needs one value, as a parameter or as a constant", excerpt(name));
    }
  }
  for (const auto& [name, value] : parameters) {
    if (!value.shape().empty() ||
        (value.dtype() != DType::float64 && value.dtype() != DType::int64 &&
         value.dtype() != DType::boolean)) {
      reject("the parameter {} must be one float64, int64 or boolean", excerpt(name));
    }
  }
  for (std::size_t output = 0; output < code.output_names.size(); ++output) {
    const std::string& name = code.output_names[output];
    const auto is_plain = [](unsigned char letter) { return letter > ' ' && letter != '/'; };
    if (name == "id" || name == "." || !std::ranges::all_of(name, is_plain)) {
      reject("an output cannot be named {}", excerpt(name));
    }
    if (code.tensor(code.body.yielded[output]).space == spaces.edges) {
      reject("the output {} has a row for each edge, but a job's are for nodes or the whole graph",
             excerpt(name));
    }
  }
  return found;
}

bool JobFile::is_by_node(std::size_t output) const {
  const ir::Program& code = program.code();
  return code.tensor(code.body.yielded.at(output)).space == spaces_of(code).sources;
}

const std::vector<std::string>& JobFile::output_names() const {
  return program.code().output_names;
}

JobFile JobFile::parse(std::string text) {
  auto [code, parameters, constants, extents] = storage::parse_job(std::move(text));
  JobFile job{Program(std::move(code)), parameters, constants, extents};
  job.fields();
  return job;
}

JobFile JobFile::read(const std::string& path) {
  const File file(path);
  const auto size = static_cast<std::size_t>(file.size().value_or(-1));
  if (size > storage::most_job_bytes) {
    reject("cannot run {}: a job is a regular file of at most 256 MiB", path);
  }
  std::string text(size, ' ');
  text.resize(file.read(text));
  try {
    return parse(std::move(text));
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("cannot run {}: {}", path, error.what()));
  }
}

std::string JobFile::text() const {
  fields();
  distribute(program); // for what it refuses
  return storage::print_job({program.code(), parameters, constants, extents});
}

void JobFile::write(const std::string& path) const {
  const std::string content = text();
  if (content.size() > storage::most_job_bytes) {
    reject("a job file has at most 256 MiB, but this one's constants need more");
  }
  AtomicFile file(path);
  file.write(content);
  file.sync();
  file.commit();
}

} // namespace tiga
