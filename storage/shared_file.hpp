#pragma once

#include <memory>

#include "base/file.hpp"
#include "base/function_ref.hpp"
#include "comm/communicator.hpp"

namespace tiga::storage {

/// Collective. Opens `path` on every rank, and makes sure by its size and a sampled hash that all
/// of them see the same file. A pipe will do for one rank only.
std::unique_ptr<File> open_shared(comm::Communicator& comm, const std::string& path);

/// The size of something, and some pieces of it that `read` fills from their offsets.
std::string sample_of(std::int64_t size, FunctionRef<void(std::span<char>, std::int64_t)> read);

void refuse_shared_pipe(const comm::Communicator& comm, const std::string& path);

} // namespace tiga::storage
