#pragma once

/// What a kernel that was compiled for the host asks of the stand-in.
struct Hooks {
  struct Index {
    unsigned x;
  };

  Index thread;
  Index block;
  Index blocks;
  void* dynamic_shared;

  /// Waits for the lanes of `mask`, or for the whole block if it is 0, and returns the `value` of
  /// the one at `distance`.
  unsigned long long (*meet)(unsigned mask, unsigned long long value, int distance);
  void (*check_access)(const void* address, unsigned long size);
  void (*require)(bool holds, const char* rule);
};
