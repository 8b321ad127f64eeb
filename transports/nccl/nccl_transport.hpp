#pragma once

#include <string>

#include "comm/transport.hpp"
#include "comm/waiting.hpp"
#include "tiga/buffer.hpp"

namespace tiga::transports {

struct NcclOptions {
  std::string id; ///< Of NcclLibrary::new_id, and the same on all ranks.
  int rank = 0;
  int size = 1;
  Device device;
  comm::Patience patience;
};

/// An NCCL communicator. It moves only a GPU's memory, and knows nothing of tags or lost peers.
class NcclLink {
public:
  virtual ~NcclLink() = default;

  /// Collective. Every rank's `own` host bytes in rank order, for ranks that have no other link
  /// yet. It fails after the timeout.
  virtual Buffer all_gather(const Buffer& own) = 0;

  /// The transport that has this link for the GPU's messages, and `host_lane` for all others.
  /// `check` throws once the job has failed.
  virtual std::unique_ptr<comm::Transport> beside(std::unique_ptr<comm::Transport> host_lane,
                                                  std::function<void()> check) = 0;
};

class NcclLibrary {
public:
  virtual ~NcclLibrary() = default;

  virtual std::string path() const = 0;
  virtual int version() const = 0;
  virtual std::string new_id() const = 0;

  /// Collective.
  virtual std::shared_ptr<NcclLink> connect(const NcclOptions& options) const = 0;
};

} // namespace tiga::transports

/// The entry point of the module "nccl". Without a `path` it takes $TIGA_NCCL_LIBRARY, or searches.
extern "C" void tiga_load_nccl(const std::string& path,
                               std::unique_ptr<tiga::transports::NcclLibrary>& library);
