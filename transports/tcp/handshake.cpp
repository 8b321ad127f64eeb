#include "transports/tcp/handshake.hpp"

#include <asio/read.hpp>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>

#include "base/fail.hpp"

namespace tiga::transports::tcp {
namespace {

using asio::use_awaitable;

template <class Record> asio::mutable_buffer bytes_of(Record& record) {
  static_assert(std::has_unique_object_representations_v<Record>, "it has no padding");
  return {&record, sizeof record};
}

template <class Record> struct Proven {
  Record record;
  Proof proof{};
};

/// All that was said. The two proofs cover different lengths of it, so neither can pass for the
/// other.
class Transcript {
public:
  template <class Record> std::span<const std::byte> add(const Record& record) {
    const auto bytes = std::as_bytes(std::span(&record, 1));
    said_.insert(said_.end(), bytes.begin(), bytes.end());
    return said_;
  }

private:
  std::vector<std::byte> said_;
};

} // namespace

asio::awaitable<std::optional<Hello>> receive_call(Socket& socket, const Secret& secret,
                                                   bool loopback_only,
                                                   std::function<Answer(const Hello&)> judge) {
  Transcript transcript;
  Greeting greeting{.nonce = fresh_nonce(), .loopback_only = loopback_only};
  transcript.add(greeting);
  co_await asio::async_write(socket, bytes_of(greeting), use_awaitable);
  Proven<Hello> hello;
  co_await asio::async_read(socket, bytes_of(hello), use_awaitable);
  if (!secret.accepts(hello.proof, transcript.add(hello.record))) {
    co_return std::nullopt;
  }
  Proven<Answer> answer{judge(hello.record)};
  answer.proof = secret.prove(transcript.add(answer.record));
  co_await asio::async_write(socket, bytes_of(answer), use_awaitable);
  if (answer.record.verdict != Verdict::welcome) {
    co_return std::nullopt;
  }
  co_return hello.record;
}

asio::awaitable<Answer> make_call(Socket& socket, const Secret& secret, std::string whom,
                                  std::function<Hello(const Greeting&)> introduce) {
  Transcript transcript;
  Greeting greeting;
  co_await asio::async_read(socket, bytes_of(greeting), use_awaitable);
  if (greeting.protocol != Greeting().protocol) {
    fail(PeerFault::connection, "{} is another program, or another version of Tiga", whom);
  }
  transcript.add(greeting);
  Proven<Hello> hello{introduce(greeting)};
  hello.record.nonce = fresh_nonce();
  hello.proof = secret.prove(transcript.add(hello.record));
  co_await asio::async_write(socket, bytes_of(hello), use_awaitable);
  Proven<Answer> answer;
  std::error_code dropped;
  co_await asio::async_read(socket, bytes_of(answer), asio::redirect_error(use_awaitable, dropped));
  if (dropped || !secret.accepts(answer.proof, transcript.add(answer.record))) {
    fail(PeerFault::connection,
         "{} did not accept the secret that rank {} has from {}; give every rank the same token",
         whom, hello.record.rank, secret.origin());
  }
  co_return answer.record;
}

} // namespace tiga::transports::tcp
