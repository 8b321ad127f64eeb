#pragma once

#include <map>
#include <string>

#include "comm/communicator.hpp"

namespace tiga::transports {

struct PluginOptions {
  std::map<std::string, std::string> given;
  std::string address; ///< As in TigaJob.
  bool bound = false;
};

/// Takes what `tiga_transport_plugin` is. Throws an input error if the plugin is of another
/// version, or does not take the options that are `given`.
const TigaTransport& checked_plugin(void* entry, const std::map<std::string, std::string>& given);

/// Collective. Opens a transport on the C interface, whose ranks find each other through `comm`.
std::unique_ptr<comm::Transport> open_plugin(const TigaTransport& plugin, comm::Communicator& comm,
                                             PluginOptions options);

} // namespace tiga::transports
