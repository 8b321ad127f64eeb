#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "tiga/transport.h"

namespace tiga::transports::fabric {

/// Throws for a negative result of libfabric's.
void check(std::int64_t result, std::string_view call);

struct Closer {
  template <class Object> void operator()(Object* object) const { fi_close(&object->fid); }
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};

template <class Object> using Owned = std::unique_ptr<Object, Closer>;

/// The bits of a tag that every provider is asked to match on.
inline constexpr int tag_bits = 48;

/// A reliable datagram endpoint for tagged messages, which knows the address of every rank.
struct Endpoint {
  /// Collective.
  explicit Endpoint(const TigaJob& job);

  Owned<fi_info> info;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> addresses; ///< A table, so a rank is its own address.
  Owned<fid_cq> completions;
  Owned<fid_ep> endpoint;
};

} // namespace tiga::transports::fabric
