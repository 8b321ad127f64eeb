#pragma once

#include <map>

#include "ir/ir.hpp"
#include "tiga/tensor.hpp"

namespace tiga::storage {

inline constexpr std::size_t most_job_bytes = 256 << 20;

/// What a job file holds. See tiga::JobFile.
struct JobText {
  ir::Program program;
  Tensors parameters;
  Tensors constants;
  std::map<std::string, std::int64_t> extents;
};

/// `body` under the first line, which has the version and its checksum.
std::string sealed_job(std::string_view body);

std::string print_job(const JobText& job);

/// The program is not verified yet.
JobText parse_job(std::string text);

} // namespace tiga::storage
