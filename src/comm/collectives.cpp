#include "comm/collectives.hpp"

#include <bit>
#include <cstring>
#include <numeric>
#include <optional>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/rows.hpp"
#include "device/rows.hpp"

namespace tiga::comm {
namespace {

Stamp enter(Communicator& comm, std::string_view name, std::uint64_t detail) {
  return comm.enter_call(hash_of(name, detail));
}

void send(Communicator& comm, int peer, const Buffer& bytes, Stamp stamp) {
  const Message message{peer, bytes};
  comm.exchange({&message, 1}, {}, stamp);
}

void receive(Communicator& comm, int peer, const Buffer& bytes, Stamp stamp) {
  const Message message{peer, bytes};
  comm.exchange({}, {&message, 1}, stamp);
}

void trade(Communicator& comm, const Message& outgoing, const Message& incoming, Stamp stamp) {
  comm.exchange({&outgoing, 1}, {&incoming, 1}, stamp);
}

void send_sized(Communicator& comm, int peer, const Buffer& bytes, Stamp stamp) {
  send(comm, peer, Array<std::uint64_t>(1, bytes.size()).buffer(), stamp);
  send(comm, peer, bytes, stamp);
}

Buffer receive_sized(Communicator& comm, int peer, Stamp stamp) {
  const Array<std::uint64_t> size(1);
  receive(comm, peer, size.buffer(), stamp);
  Buffer bytes = Buffer::allocate(size[0]);
  receive(comm, peer, bytes, stamp);
  return bytes;
}

/// Bruck's algorithm: in each round a rank doubles the run of ranks after it whose bytes it holds.
Buffer gather_around_ring(Communicator& comm, const Buffer& own, Stamp stamp) {
  const int rank = comm.rank();
  const int size = comm.size();
  const std::size_t width = own.size();
  Buffer all = Buffer::allocate(width * size);
  copy_bytes(all.data(), own.data(), width);
  for (int held = 1; held < size; held *= 2) {
    const std::size_t bytes = width * std::min(held, size - held);
    trade(comm, {(rank + size - held) % size, all.slice(0, bytes)},
          {(rank + held) % size, all.slice(width * held, bytes)}, stamp);
  }
  std::rotate(all.data(), all.data() + (width * (size - rank)), all.data() + all.size());
  return all;
}

std::vector<std::int64_t> starts_of(std::span<const std::int64_t> counts) {
  std::vector<std::int64_t> starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  return starts;
}

} // namespace

void barrier(Communicator& comm, std::string_view purpose) {
  gather_around_ring(comm, Array<char>(1, 0).buffer(), enter(comm, purpose, 0));
}

Buffer all_gather_bytes(Communicator& comm, const Buffer& own) {
  return gather_around_ring(comm, own, enter(comm, "all_gather", own.size()));
}

Buffer concatenate_bytes(Communicator& comm, const Buffer& own) {
  const std::vector<std::int64_t> starts = starts_of(all_gather<std::int64_t>(comm, own.size()));
  Buffer all = Buffer::allocate(starts.back());
  copy_bytes(all.data() + starts[comm.rank()], own.data(), own.size());
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int peer = 0; peer < comm.size(); ++peer) {
    const std::int64_t size = starts[peer + 1] - starts[peer];
    if (peer != comm.rank() && own.size() > 0) {
      sends.push_back({peer, own});
    }
    if (peer != comm.rank() && size > 0) {
      receives.push_back({peer, all.slice(starts[peer], size)});
    }
  }
  comm.exchange(sends, receives, enter(comm, "concatenate", 0));
  return all;
}

std::string broadcast(Communicator& comm, std::string_view text, int root) {
  const Stamp stamp = enter(comm, "broadcast", root);
  const int size = comm.size();
  const int place = (comm.rank() + size - root) % size;
  Buffer bytes = Buffer::copy_of(text.data(), text.size());
  for (int informed = 1; informed < size; informed *= 2) {
    if (place < informed && place + informed < size) {
      send_sized(comm, (comm.rank() + informed) % size, bytes, stamp);
    } else if (place >= informed && place < 2 * informed) {
      bytes = receive_sized(comm, (comm.rank() + size - informed) % size, stamp);
    }
  }
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void all_reduce(Communicator& comm, const Buffer& values, const Buffer& scratch, DType dtype,
                Fold fold) {
  const std::uint64_t kind = mix(static_cast<int>(dtype), static_cast<int>(fold));
  const Stamp stamp = enter(comm, "all_reduce", mix(kind, values.size()));
  const int rank = comm.rank();
  const auto merge_with = [&](int peer) {
    const Buffer& left = peer < rank ? scratch : values;
    const Buffer& right = peer < rank ? values : scratch;
    device::fold_elements(fold, dtype, values, left, right);
  };
  // The first ranks pair up, so that a power of two of them is left for recursive doubling.
  const int players = static_cast<int>(std::bit_floor(static_cast<unsigned>(comm.size())));
  const int pairs = comm.size() - players;
  const bool paired = rank < 2 * pairs;
  if (paired && rank % 2 == 1) {
    send(comm, rank - 1, values, stamp);
    receive(comm, rank - 1, values, stamp);
    return;
  }
  if (paired) {
    receive(comm, rank + 1, scratch, stamp);
    merge_with(rank + 1);
  }
  const int player = paired ? rank / 2 : rank - pairs;
  for (int distance = 1; distance < players; distance *= 2) {
    const int partner = player ^ distance;
    const int peer = partner < pairs ? 2 * partner : partner + pairs;
    trade(comm, {peer, values}, {peer, scratch}, stamp);
    merge_with(peer);
  }
  if (paired) {
    send(comm, rank + 1, values, stamp);
  }
}

Route::Route(Communicator& comm, std::span<const std::int64_t> counts)
    : comm_(&comm), sent_(counts.size() + 1) {
  ensure(std::ssize(counts) == comm.size(), "a route has a count for each rank");
  std::iota(sent_.begin(), sent_.end(), 0);
  received_ = sent_;
  const Array<std::int64_t> arriving = deliver(Array<std::int64_t>::copy_of(counts));
  sent_ = starts_of(counts);
  received_ = starts_of(arriving);
}

Buffer Route::deliver(const Buffer& rows, std::size_t row_bytes) const {
  const Stamp stamp = enter(*comm_, "deliver", row_bytes);
  const auto part = [row_bytes](const Buffer& bytes, const auto& starts, int rank) {
    return bytes.slice(starts[rank] * row_bytes, (starts[rank + 1] - starts[rank]) * row_bytes);
  };
  Buffer arrived = Buffer::allocate(received_.back() * row_bytes);
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int peer = 0; peer < comm_->size(); ++peer) {
    const Buffer outgoing = part(rows, sent_, peer);
    const Buffer incoming = part(arrived, received_, peer);
    if (peer == comm_->rank()) {
      copy_bytes(incoming.data(), outgoing.data(), outgoing.size());
      continue;
    }
    if (outgoing.size() > 0) {
      sends.push_back({peer, outgoing});
    }
    if (incoming.size() > 0) {
      receives.push_back({peer, incoming});
    }
  }
  comm_->exchange(sends, receives, stamp);
  return arrived;
}

Route Route::reversed() const {
  Route back = *this;
  std::swap(back.sent_, back.received_);
  return back;
}

void agree(Communicator& comm, FunctionRef<void()> step) {
  struct Outcome {
    bool failed = false;
    ErrorKind kind = ErrorKind::failure;
  };
  Outcome own;
  std::string message;
  try {
    step();
  } catch (...) {
    const Error error = current_error();
    own = {true, error.kind()};
    message = error.what();
  }
  const Array<Outcome> outcomes = all_gather(comm, own);
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (outcomes[rank].failed) {
      throw Error(outcomes[rank].kind, broadcast(comm, message, rank), rank);
    }
  }
}

void require_same(Communicator& comm, std::string_view what, std::string_view content) {
  const Array<std::uint64_t> hashes = all_gather(comm, hash_of(content));
  for (int rank = 1; rank < comm.size(); ++rank) {
    if (hashes[rank] != hashes[0]) {
      throw Error(ErrorKind::input, fmt::format("ranks 0 and {} disagree on {}", rank, what), 0);
    }
  }
}

void funnel(Communicator& comm, FunctionRef<Buffer()> produce,
            FunctionRef<void(const Buffer&)> consume) {
  const Stamp stamp = enter(comm, "funnel", 0);
  std::exception_ptr failure;
  if (comm.rank() != 0) {
    for (bool more = true; more;) {
      const Buffer piece = produce();
      send_sized(comm, 0, piece, stamp);
      more = piece.size() > 0;
    }
  }
  for (int rank = 0; comm.rank() == 0 && rank < comm.size();) {
    const Buffer piece = rank == 0 ? produce() : receive_sized(comm, rank, stamp);
    try {
      if (piece.size() == 0) {
        ++rank;
      } else if (!failure) {
        consume(piece);
      }
    } catch (...) {
      failure = std::current_exception();
    }
  }
  agree(comm, [&] {
    if (failure) {
      std::rethrow_exception(failure);
    }
  });
}

} // namespace tiga::comm
