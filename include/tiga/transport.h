/* The C interface for transport plugins. See docs/transports.md.
 *
 * A plugin is a shared library that exports tiga_transport_plugin. It only moves bytes: Tiga finds
 * the ranks, watches them over a channel of its own, and builds its collectives on top. It calls
 * a plugin from one thread at a time. A function that fails calls TigaJob.report, and then returns
 * null or a number other than 0. */
#ifndef TIGA_TRANSPORT_H
#define TIGA_TRANSPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TIGA_TRANSPORT_VERSION 1

#define TIGA_PENDING 0
#define TIGA_DONE 1
#define TIGA_MISMATCH 2 /* The message that met this receive has another size or stamp. */

/* A send, or the receive of exactly `size` bytes, which may be 0. Sends and receives between two
 * ranks meet in the order in which they were posted. The peer is never the rank itself. It and its
 * data stay in place until the plugin changes `status`. */
struct TigaMessage {
  void* data;
  uint64_t size;
  uint64_t stamp; /* A hash, so comparing 20 or more of its low bits is enough. */
  int32_t peer;
  int32_t incoming;
  int32_t status;
};

/* What Tiga offers a plugin. It is valid until `close` returns. */
struct TigaJob {
  int32_t rank;
  int32_t size;
  int32_t on_one_host;
  /* The IP address at which the other ranks reach this one, or "" if it is not known. */
  const char* address;
  /* Whether the user chose that address, in which case nothing may listen on another. */
  int32_t bound;
  /* The value of an option, or null if it was not given. */
  const char* (*option)(const struct TigaJob* job, const char* name);
  /* Collective, and only for `open`. Fills `all` with each rank's `size` bytes, in rank order. */
  int (*all_gather)(const struct TigaJob* job, const void* own, void* all, size_t size);
  /* Says why the current function fails. `peer` is the rank that cannot be reached, or -1. */
  void (*report)(const struct TigaJob* job, int32_t peer, const char* reason);
};

struct TigaTransport {
  uint32_t version; /* TIGA_TRANSPORT_VERSION */
  const char* name;
  const char* const* options; /* The names that it takes, ending in null; or null for none. */
  /* Collective. Returns the state that the others are given. It may lower `largest_message`,
   * which is in bytes: Tiga sends longer messages in pieces. */
  void* (*open)(const struct TigaJob* job, uint64_t* largest_message);
  /* Starts `count` messages. It never blocks. */
  int (*post)(void* state, struct TigaMessage* messages, size_t count);
  /* Moves all posted messages along, and sets the status of those that end. It never blocks. */
  int (*progress)(void* state);
  /* It must not wait for a peer. Messages that are still pending keep their memory for ever. */
  void (*close)(void* state);
};

const struct TigaTransport* tiga_transport_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
