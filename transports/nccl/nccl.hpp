#pragma once

// The part of NCCL's interface that Tiga calls; tests/cuda/interface_test.cpp holds it against
// nccl.h.

#include <climits>

#include "device/driver.hpp"

namespace tiga::transports {

struct Nccl {
  using Handle = device::Handle;
  template <class... Args> using Call = int (*)(Args...);

  static constexpr int success = 0;
  static constexpr int remote_error = 6;
  static constexpr int in_progress = 7;
  static constexpr int byte_type = 0;

  struct Id {
    std::array<char, 128> bytes;
  };

  /// As version 2.14 had it, the first that could be aborted. Later ones go by `version`.
  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int blocking = 0;
    int unset_cluster_size = INT_MIN; ///< It only fills the padding.
  };

  device::Library from;
  Call<int*> get_version = from["ncclGetVersion"];
  const char* (*describe)(int) = from["ncclGetErrorString"];
  const char* (*last_error)(Handle) = from["ncclGetLastError"];
  Call<Id*> get_id = from["ncclGetUniqueId"];
  Call<Handle*, int, Id, int, Config*> create = from["ncclCommInitRankConfig"];
  Call<Handle, int*> get_state = from["ncclCommGetAsyncError"];
  Call<Handle> abort = from["ncclCommAbort"];
  Call<> open_group = from["ncclGroupStart"];
  Call<> close_group = from["ncclGroupEnd"];
  Call<const void*, std::size_t, int, int, Handle, Handle> send = from["ncclSend"];
  Call<void*, std::size_t, int, int, Handle, Handle> receive = from["ncclRecv"];
};

} // namespace tiga::transports
