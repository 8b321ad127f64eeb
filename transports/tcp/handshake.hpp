#pragma once

// How a connection opens. Each side proves the secret on the other's fresh nonce. All records have
// a fixed size, so nothing that a stranger says is ever taken for a length.

#include <optional>
#include <utility>

#include <asio/awaitable.hpp>
#include <asio/ip/tcp.hpp>

#include "transports/tcp/secret.hpp"

namespace tiga::transports::tcp {

using Socket = asio::ip::tcp::socket;

enum class Purpose : std::uint8_t { data, control, rendezvous };

struct Greeting {
  std::array<char, 8> protocol{'t', 'i', 'g', 'a', 't', 'c', 'p', '1'};
  Nonce nonce{};
  std::uint8_t loopback_only = 0; ///< The host cannot be reached from outside, so no rank need be.
};

struct Hello {
  Nonce nonce{};
  Nonce job{}; ///< Zeros at the rendezvous, which hands it out.
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::uint16_t port = 0; ///< Of the caller's listener.
  Purpose purpose = Purpose::rendezvous;
  std::uint8_t neighbours_only = 0;
};

enum class Verdict : std::uint8_t { welcome, other_size, rank_taken, other_job, other_transport };

struct Answer {
  std::int64_t milliseconds_left = 0; ///< For which the listener will still wait for others.
  std::int32_t size = 0;
  Verdict verdict = Verdict::welcome;
  std::array<std::uint8_t, 3> unused{};
};

/// The listener's side. It gives the hello of a caller that knows the secret and is welcome.
/// Socket errors are thrown.
asio::awaitable<std::optional<Hello>> receive_call(Socket& socket, const Secret& secret,
                                                   bool loopback_only,
                                                   std::function<Answer(const Hello&)> judge);

/// The caller's side. `whom` is for the error that it throws if the listener is not a rank, or has
/// another secret.
asio::awaitable<Answer> make_call(Socket& socket, const Secret& secret, std::string whom,
                                  std::function<Hello(const Greeting&)> introduce);

} // namespace tiga::transports::tcp
