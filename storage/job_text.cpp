#include "storage/job_text.hpp"

#include <charconv>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "ir/text.hpp"

namespace tiga::storage {
namespace {

using Json = nlohmann::json;

constexpr std::string_view mark = "// Tiga job, version ";
constexpr std::string_view version = "1,";

Json to_json(const Tensors& tensors) {
  Json all = Json::object();
  for (const auto& [name, tensor] : tensors) {
    const Buffer bytes = tensor.buffer().to({});
    const std::span numbers(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    all[name] = {{"dtype", name_of(tensor.dtype())},
                 {"shape", tensor.shape()},
                 {"bytes", fmt::format("{:02x}", fmt::join(numbers, ""))}};
  }
  return all;
}

Tensors tensors_in(const Json& all) {
  Tensors tensors;
  for (const auto& [name, entry] : all.get_ref<const Json::object_t&>()) {
    const auto& digits = entry.at("bytes").get_ref<const std::string&>();
    const std::optional<DType> dtype = dtype_named(entry.at("dtype").get<std::string>());
    const Buffer bytes = Buffer::allocate(digits.size() / 2);
    auto* byte = reinterpret_cast<std::uint8_t*>(bytes.data());
    bool is_sound = dtype && digits.size() % 2 == 0;
    for (const char* pair = digits.data(); is_sound && pair != digits.data() + digits.size();
         pair += 2, ++byte) {
      is_sound = std::from_chars(pair, pair + 2, *byte, 16).ptr == pair + 2 &&
                 (dtype != DType::boolean || *byte <= 1);
    }
    if (!is_sound || !dtype) {
      reject("the value of {} is malformed", excerpt(name));
    }
    tensors.emplace(name, Tensor(*dtype, entry.at("shape").get<Shape>(), bytes));
  }
  return tensors;
}

/// Undoes what a checkout or an editor does to the start of a text, and to the ends of its lines.
std::string as_written(std::string_view text) {
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (const std::size_t last = line.find_last_not_of(" \t"); last != std::string_view::npos) {
      lines.append(line.substr(0, last + 1)).push_back('\n');
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

} // namespace

std::string sealed_job(std::string_view body) {
  return fmt::format("{}{} checksum {:016x}\n{}", mark, version, hash_of(body), body);
}

std::string print_job(const JobText& job) {
  const Json values{{"parameters", to_json(job.parameters)},
                    {"constants", to_json(job.constants)},
                    {"extents", job.extents}};
  return sealed_job(fmt::format("// {}\n{}", values.dump(), ir::print(job.program)));
}

JobText parse_job(std::string text) {
  text = as_written(text);
  if (!text.starts_with(mark)) {
    reject("it is not a job file, as tg.export writes them");
  }
  if (!std::string_view(text).substr(mark.size()).starts_with(version)) {
    reject("it is from a later version of Tiga");
  }
  const std::string_view body = std::string_view(text).substr(text.find('\n') + 1);
  if (sealed_job(body) != text || !body.starts_with("//")) {
    reject("it is damaged, or has been edited: its checksum does not match");
  }
  try {
    const Json values = Json::parse(body.substr(2, body.find('\n') - 2));
    return {ir::parse(text), tensors_in(values.at("parameters")),
            tensors_in(values.at("constants")),
            values.at("extents").get<std::map<std::string, std::int64_t>>()};
  } catch (const Json::exception& error) {
    reject("its second line is malformed: {}", excerpt(error.what()));
  }
}

} // namespace tiga::storage
