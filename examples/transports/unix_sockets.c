/* A transport plugin for the ranks of one host, over Unix sockets.
 *
 *   cc -std=gnu23 -shared -fPIC $(pkg-config --cflags tiga) unix_sockets.c -o unix_sockets.so
 *   mpirun -n 2 tiga-run check --transport ./unix_sockets.so
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <tiga/transport.h>

struct State {
  const struct TigaJob* job;
  int* sockets;                 /* by peer */
  struct TigaMessage** pending; /* in the order of posting */
  size_t count;
  char* blocked; /* by peer and direction, during one call of progress */
};

/* What a rank tells the others. Callers repeat the password, since any process could call. */
struct Card {
  struct sockaddr_un address;
  socklen_t length;
  int rank;
  char password[16];
};

static int failed(const struct TigaJob* job, int peer) {
  job->report(job, peer, strerror(errno));
  return 1;
}

static void close_state(void* given) {
  struct State* state = given;
  for (int peer = 0; state->sockets != nullptr && peer < state->job->size; ++peer) {
    if (state->sockets[peer] >= 0) {
      close(state->sockets[peer]);
    }
  }
  free(state->sockets);
  free((void*)state->pending);
  free(state->blocked);
  free(state);
}

/* Each rank calls those below it. After a second gather, all calls are waiting to be accepted. */
static int link_up(struct State* state, int listener, struct Card* cards) {
  const struct TigaJob* job = state->job;
  struct Card own = {{AF_UNIX, ""}, sizeof own.address, job->rank, ""};
  struct sockaddr* address = (struct sockaddr*)&own.address;
  if (bind(listener, address, sizeof(sa_family_t)) != 0 || listen(listener, job->size) != 0 ||
      getsockname(listener, address, &own.length) != 0 ||
      getentropy(own.password, sizeof own.password) != 0 ||
      job->all_gather(job, &own, cards, sizeof own) != 0) {
    return failed(job, -1);
  }
  for (int peer = 0; peer < job->rank; ++peer) {
    const int link = state->sockets[peer] = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(link, (struct sockaddr*)&cards[peer].address, cards[peer].length) != 0 ||
        send(link, &own, sizeof own, MSG_NOSIGNAL) < 0) {
      return failed(job, peer);
    }
  }
  if (job->all_gather(job, &own, cards, sizeof own) != 0) {
    return 1;
  }
  for (int missing = job->size - 1 - job->rank; missing > 0;) {
    struct Card caller;
    const int link = accept(listener, nullptr, nullptr);
    if (link < 0) {
      return failed(job, -1);
    }
    if (recv(link, &caller, sizeof caller, MSG_DONTWAIT) == sizeof caller &&
        caller.rank > job->rank && caller.rank < job->size &&
        memcmp(caller.password, cards[caller.rank].password, sizeof caller.password) == 0) {
      state->sockets[caller.rank] = link;
      --missing;
    } else {
      close(link);
    }
  }
  return 0;
}

static void* open_state(const struct TigaJob* job, uint64_t* largest_message) {
  *largest_message = 1 << 16; /* a packet must fit the socket's buffer */
  struct State* state = calloc(1, sizeof *state);
  state->job = job;
  state->blocked = malloc((size_t)job->size * 2);
  state->sockets = malloc(job->size * sizeof(int));
  memset(state->sockets, -1, job->size * sizeof(int));
  struct Card* cards = calloc(job->size, sizeof *cards);
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (link_up(state, listener, cards) != 0) {
    close_state(state);
    state = nullptr;
  }
  close(listener);
  free(cards);
  return state;
}

static int post(void* given, struct TigaMessage* messages, size_t count) {
  struct State* state = given;
  void* longer = realloc((void*)state->pending, (state->count + count) * sizeof(void*));
  if (longer == nullptr) {
    return failed(state->job, -1);
  }
  state->pending = (struct TigaMessage**)longer;
  for (size_t index = 0; index < count; ++index) {
    state->pending[state->count++] = &messages[index];
  }
  return 0;
}

/* A packet is the stamp and then the data. */
static int try_message(struct State* state, struct TigaMessage* message) {
  uint64_t stamp = message->stamp;
  struct iovec parts[] = {{&stamp, sizeof stamp}, {message->data, message->size}};
  struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
  const int link = state->sockets[message->peer];
  const ssize_t size = message->incoming ? recvmsg(link, &packet, MSG_DONTWAIT | MSG_TRUNC)
                                         : sendmsg(link, &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size <= 0) {
    errno = size == 0 ? ECONNRESET : errno;
    return errno == EAGAIN ? 0 : failed(state->job, message->peer);
  }
  const int matches = (size_t)size == sizeof stamp + message->size && stamp == message->stamp;
  message->status = matches ? TIGA_DONE : TIGA_MISMATCH;
  return 0;
}

static int progress(void* given) {
  struct State* state = given;
  memset(state->blocked, 0, (size_t)state->job->size * 2);
  size_t kept = 0;
  int result = 0;
  for (size_t index = 0; index < state->count; ++index) {
    struct TigaMessage* message = state->pending[index];
    char* blocked = &state->blocked[(2 * message->peer) + message->incoming];
    result |= *blocked ? 0 : try_message(state, message);
    if (message->status == TIGA_PENDING) {
      *blocked = 1;
      state->pending[kept++] = message;
    }
  }
  state->count = kept;
  return result;
}

const struct TigaTransport* tiga_transport_plugin(void) {
  static const struct TigaTransport transport = {
      TIGA_TRANSPORT_VERSION, "unix", nullptr, open_state, post, progress, close_state};
  return &transport;
}
