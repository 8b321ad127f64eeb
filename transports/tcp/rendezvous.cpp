#include "transports/tcp/rendezvous.hpp"

#include <list>
#include <map>
#include <set>

#include <asio/co_spawn.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/read.hpp>
#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>
#include <fcntl.h>
#include <fmt/ranges.h>

#include "base/clock.hpp"
#include "base/fail.hpp"

namespace tiga::transports::tcp {
namespace {

using asio::awaitable;
using asio::use_awaitable;
using Address = asio::ip::address;
using Endpoint = asio::ip::tcp::endpoint;

constexpr std::chrono::milliseconds retry_pause(50);
/// Beyond the job's own connections. The oldest caller that has not proved itself is dropped.
constexpr std::size_t most_strangers = 128;

/// Where a rank listens. The host has no address here, since each rank knows how to reach it.
struct Entry {
  asio::ip::address_v6::bytes_type address{};
  std::uint16_t port = 0;
};

/// What the host says at the end: why it gave up, or else the job's name, with the entries next.
struct Outcome {
  Nonce job{};
  PeerFault fault = PeerFault::none;
  std::array<char, 300> failure{};
};

Address without_mapping(const Address& address) {
  return address.is_v6() && address.to_v6().is_v4_mapped()
             ? asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6())
             : address;
}

Entry entry_of(const Address& address, std::uint16_t port) {
  const asio::ip::address_v6 wide =
      address.is_v6() ? address.to_v6()
                      : asio::ip::make_address_v6(asio::ip::v4_mapped, address.to_v4());
  return {wide.to_bytes(), port};
}

std::string spelled(const std::string& host, int port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

std::string listed(const std::set<int>& ranks) {
  constexpr std::size_t shown = 16;
  const auto end = std::next(ranks.begin(), std::min(ranks.size(), shown));
  return fmt::format("rank{} {}{}", ranks.size() == 1 ? "" : "s",
                     fmt::join(ranks.begin(), end, ", "),
                     ranks.size() > shown ? fmt::format(" and {} more", ranks.size() - shown) : "");
}

void close_on_exec(int descriptor) {
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

class Meeting {
public:
  explicit Meeting(const TcpOptions& options)
      : options_(options), secret_(options.token), listener_(*mesh_.context),
        rendezvous_(spelled(options.host, options.port)), entries_(options.size) {
    mesh_.data.resize(options.size);
    mesh_.control.resize(options.size);
    if (!options.bind.empty()) {
      bound_ = resolve(options.bind).front();
      bound_ = bound_->is_unspecified() && !options.hosts ? std::nullopt : bound_;
    }
  }

  Mesh run() {
    try {
      restart_clock();
      options_.hosts ? host() : join();
      restart_clock();
      link_up();
    } catch (...) {
      end_tasks();
      throw;
    }
    end_tasks();
    return {mesh_.context, std::move(mesh_.data), std::move(mesh_.control), mesh_.address};
  }

private:
  /// A socket that the meeting closes if it ends first.
  class Opening {
  public:
    Opening(Meeting& meeting, Socket given)
        : socket(std::move(given)), list_(meeting.opening_),
          place_(list_.insert(list_.end(), &socket)) {}
    ~Opening() { list_.erase(place_); }
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;

    Socket socket;

  private:
    std::list<Socket*>& list_;
    std::list<Socket*>::iterator place_;
  };

  double timeout() const { return options_.patience.timeout_seconds; }
  void restart_clock() { deadline_ = now() + timeout(); }

  /// Each ends with an error, while what it uses is still there.
  void end_tasks() {
    ending_ = true;
    listener_.close();
    for (Socket* socket : opening_) {
      socket->close();
    }
    mesh_.context->restart();
    mesh_.context->run();
  }

  std::vector<Address> resolve(const std::string& name) const {
    std::error_code error;
    std::vector<Address> addresses;
    using Resolver = asio::ip::tcp::resolver;
    for (const auto& found :
         Resolver(*mesh_.context).resolve(name, "0", Resolver::numeric_service, error)) {
      addresses.push_back(found.endpoint().address());
    }
    if (addresses.empty()) {
      fail(PeerFault::connection, "rank {} cannot find the host of {}: {}", options_.rank,
           spelled(name, options_.port), error.message());
    }
    return addresses;
  }

  void spawn(awaitable<void> task) {
    asio::co_spawn(*mesh_.context, std::move(task), [this](const std::exception_ptr& error) {
      failure_ = failure_ ? failure_ : error;
    });
  }

  /// Runs the tasks, and says whether they were `done` by the deadline.
  bool run_until(const std::function<bool()>& done) {
    while (!done() && now() < deadline_) {
      if (failure_) {
        std::rethrow_exception(failure_);
      }
      mesh_.context->restart();
      if (mesh_.context->run_one_for(retry_pause) == 0 && options_.patience.interrupt) {
        options_.patience.interrupt();
      }
    }
    return done();
  }

  awaitable<void> pause() const {
    asio::steady_timer timer(*mesh_.context, retry_pause);
    co_await timer.async_wait(use_awaitable);
  }

  /// Without an address it listens on all, of both families where the machine has IPv6.
  void listen(const std::optional<Address>& address, int port) {
    std::error_code error;
    Endpoint endpoint(address.value_or(asio::ip::address_v6::any()), port);
    try {
      if (listener_.open(endpoint.protocol(), error)) {
        endpoint.address(address.value_or(asio::ip::address_v4::any()));
        listener_.open(endpoint.protocol());
      }
      close_on_exec(listener_.native_handle());
      listener_.set_option(asio::socket_base::reuse_address(true));
      if (endpoint.address().is_v6()) {
        listener_.set_option(asio::ip::v6_only(false));
      }
      listener_.bind(endpoint);
      listener_.listen();
    } catch (const std::system_error& refusal) {
      fail(PeerFault::connection, "rank {} cannot listen on {}: {}", options_.rank,
           spelled(endpoint.address().to_string(), port), refusal.code().message());
    }
  }

  awaitable<void> accept_calls() {
    while (!ending_) {
      std::error_code error;
      Socket socket = co_await listener_.async_accept(asio::redirect_error(use_awaitable, error));
      if (!error && !ending_) {
        close_on_exec(socket.native_handle());
        spawn(take_call(std::move(socket)));
      } else if (!ending_) {
        trouble_ = fmt::format(" (accepting a connection failed: {})", error.message());
        co_await pause();
      }
    }
  }

  awaitable<void> take_call(Socket accepted) {
    Opening call(*this, std::move(accepted));
    unproved_.push_back(&call.socket);
    if (unproved_.size() > most_strangers + (std::size_t{2} * options_.size)) {
      unproved_.front()->close();
      unproved_.pop_front();
    }
    std::optional<Hello> hello;
    try {
      const bool loopback_only = bound_ && bound_->is_loopback();
      const std::function<Answer(const Hello&)> judge = std::bind_front(&Meeting::answer, this);
      if (!ending_) {
        hello = co_await receive_call(call.socket, secret_, loopback_only, judge);
      }
    } catch (const std::system_error&) {
      hello.reset(); // a stranger, or a rank that will be missed
    }
    unproved_.remove(&call.socket);
    if (hello && hello->purpose == Purpose::rendezvous) {
      co_await keep_guest(call.socket, *hello);
    } else if (hello) {
      keep_link(hello->rank, hello->purpose, call.socket);
    }
  }

  Answer answer(const Hello& hello) {
    const bool joins = hello.purpose == Purpose::rendezvous;
    Answer answer{static_cast<std::int64_t>(1000 * (deadline_ - now())), options_.size};
    if (hello.size != options_.size) {
      answer.verdict = Verdict::other_size;
    } else if (joins ? !options_.hosts : hello.job != job_) {
      answer.verdict = Verdict::other_job;
    } else if (hello.neighbours_only != options_.neighbours_only) {
      answer.verdict = Verdict::other_transport;
    } else if (joins ? unclaimed_.erase(hello.rank) == 0
                     : !unlinked_.contains({hello.rank, hello.purpose})) {
      answer.verdict = Verdict::rank_taken;
    }
    return answer;
  }

  /// A guest says nothing more, so its socket becomes readable only when it is gone.
  awaitable<void> keep_guest(Socket& socket, Hello hello) {
    std::error_code error;
    entries_[hello.rank] = entry_of(socket.remote_endpoint(error).address(), hello.port);
    const Address own = without_mapping(socket.local_endpoint(error).address());
    mesh_.address = mesh_.address.empty() || !own.is_loopback() ? own.to_string() : mesh_.address;
    guests_[hello.rank] = &socket;
    std::array<char, 1> nothing{};
    co_await asio::async_read(socket, asio::buffer(nothing),
                              asio::redirect_error(use_awaitable, error));
    guests_.erase(hello.rank);
    if (job_ == Nonce()) {
      fail(PeerFault::connection, "rank {} left before the job had started", hello.rank);
    }
  }

  void tell_guests(const Outcome& outcome) {
    for (const auto& [rank, socket] : guests_) {
      std::error_code ignored; // the rank will be missed
      const std::array<asio::const_buffer, 2> parts{asio::buffer(&outcome, sizeof outcome),
                                                    asio::buffer(entries_)};
      asio::write(*socket, parts, ignored);
    }
  }

  void host() {
    listen(bound_, options_.port);
    const std::uint16_t port = listener_.local_endpoint().port();
    entries_[options_.rank].port = port;
    for (int rank = 0; rank < options_.size; ++rank) {
      unclaimed_.insert(rank);
    }
    unclaimed_.erase(options_.rank);
    std::set<int> missing = unclaimed_;
    if (options_.listening) {
      options_.listening(port);
    }
    spawn(accept_calls());
    try {
      if (!run_until([&] { return guests_.size() == missing.size(); })) {
        std::erase_if(missing, [&](int rank) { return guests_.contains(rank); });
        fail(PeerFault::silence, "{} did not join rank {} at port {} within {:g} s{}",
             listed(missing), options_.rank, port, timeout(), trouble_);
      }
    } catch (const Error& error) {
      Outcome outcome{.fault = error.peer_fault()};
      std::string_view(error.what()).copy(outcome.failure.data(), outcome.failure.size() - 1);
      tell_guests(outcome);
      throw;
    }
    job_ = fresh_nonce();
    tell_guests({job_});
  }

  awaitable<void> connect(Socket& socket, Endpoint to) const {
    socket.open(to.protocol());
    close_on_exec(socket.native_handle());
    socket.set_option(asio::socket_base::reuse_address(true));
    if (bound_ && !bound_->is_unspecified()) {
      socket.bind({*bound_, 0});
    }
    co_await socket.async_connect(to, use_awaitable);
    // With nobody listening, a socket that is given the port that it calls connects to itself.
    if (socket.local_endpoint() == to) {
      throw std::system_error(std::make_error_code(std::errc::connection_refused));
    }
  }

  Hello hello_for(Purpose purpose) const {
    return {{},
            job_,
            options_.rank,
            options_.size,
            listener_.local_endpoint().port(),
            purpose,
            options_.neighbours_only};
  }

  void require_welcome(const Answer& answer, const std::string& whom) const {
    switch (answer.verdict) {
    case Verdict::welcome:
      return;
    case Verdict::other_size:
      fail("{} is in a job of {} ranks, but rank {} was told that the world size is {}", whom,
           answer.size, options_.rank, options_.size);
    case Verdict::rank_taken:
      fail("{} has a rank {} already: this one is a duplicate", whom, options_.rank);
    case Verdict::other_transport:
      fail("{} has chosen another transport than rank {}", whom, options_.rank);
    default:
      fail("{} belongs to another job than rank {}", whom, options_.rank);
    }
  }

  /// Calls one of the host's addresses until it is there, unless another has answered by then.
  awaitable<void> call_host(Address address) {
    while (!ending_ && !listener_.is_open()) {
      bool chosen = false;
      try {
        Opening call(*this, Socket(*mesh_.context));
        co_await connect(call.socket, Endpoint(address, options_.port));
        ++connected_;
        const std::function<Hello(const Greeting&)> introduce = [&](const Greeting& greeting) {
          if (listener_.is_open()) {
            throw std::system_error(std::make_error_code(std::errc::already_connected));
          }
          const Address own = call.socket.local_endpoint().address();
          listen(greeting.loopback_only != 0 ? own : bound_, 0);
          chosen = true;
          host_address_ = address;
          mesh_.address = own.to_string();
          return hello_for(Purpose::rendezvous);
        };
        co_await hear_outcome(call.socket, introduce);
      } catch (const std::system_error& error) {
        if (chosen) {
          fail(PeerFault::connection, "rank {} lost the host at {} before the job had started: {}",
               options_.rank, rendezvous_, error.code().message());
        }
        trouble_ = ": " + error.code().message();
      }
      if (!chosen) {
        co_await pause();
      }
    }
  }

  awaitable<void> hear_outcome(Socket& socket, std::function<Hello(const Greeting&)> introduce) {
    const std::string whom = "the host at " + rendezvous_;
    const Answer answer = co_await make_call(socket, secret_, whom, introduce);
    require_welcome(answer, whom);
    // The host knows who is missing, so it gets to say so first.
    deadline_ = now() + (static_cast<double>(answer.milliseconds_left) / 1000) + 1;
    Outcome outcome;
    co_await asio::async_read(socket, asio::buffer(&outcome, sizeof outcome), use_awaitable);
    outcome.failure.back() = '\0';
    if (outcome.job == Nonce()) {
      fail(outcome.fault, "{}", outcome.failure.data());
    }
    co_await asio::async_read(socket, asio::buffer(entries_), use_awaitable);
    job_ = outcome.job;
  }

  void join() {
    for (const Address& address : resolve(options_.host)) {
      spawn(call_host(address));
    }
    if (run_until([&] { return job_ != Nonce(); })) {
      spawn(accept_calls());
    } else if (connected_ > 0) {
      fail(PeerFault::silence, "rank {} got no answer from the host at {} within {:g} s",
           options_.rank, rendezvous_, timeout());
    } else {
      fail(PeerFault::connection, "rank {} could not reach the host at {} within {:g} s{}",
           options_.rank, rendezvous_, timeout(), trouble_);
    }
  }

  Endpoint endpoint_of(int rank) const {
    // A rank that reached the host through loopback is on the host's machine.
    const Address address = without_mapping(asio::ip::address_v6(entries_[rank].address));
    const bool at_host =
        address.is_unspecified() || (address.is_loopback() && !host_address_.is_loopback());
    return {at_host ? host_address_ : address, entries_[rank].port};
  }

  std::string whereabouts(int rank) const {
    const Endpoint endpoint = endpoint_of(rank);
    return fmt::format("rank {} at {}", rank,
                       spelled(endpoint.address().to_string(), endpoint.port()));
  }

  void keep_link(int peer, Purpose purpose, Socket& socket) {
    (purpose == Purpose::data ? mesh_.data : mesh_.control)[peer] = std::move(socket);
    unlinked_.erase({peer, purpose});
  }

  awaitable<void> call_peer(int peer, Purpose purpose) {
    const std::string whom = whereabouts(peer);
    const std::function<Hello(const Greeting&)> introduce = [&](const Greeting&) {
      return hello_for(purpose);
    };
    try {
      Opening call(*this, Socket(*mesh_.context));
      if (!ending_) {
        co_await connect(call.socket, endpoint_of(peer));
        require_welcome(co_await make_call(call.socket, secret_, whom, introduce), whom);
        keep_link(peer, purpose, call.socket);
      }
    } catch (const std::system_error& error) {
      fail(PeerFault::connection, "rank {} cannot connect to {}: {}", options_.rank, whom,
           error.code().message());
    }
  }

  void link_up() {
    for (int peer = 0; peer < options_.size; ++peer) {
      const bool neighbour = comm::are_neighbours(options_.rank, peer, options_.size);
      for (const Purpose purpose : {Purpose::data, Purpose::control}) {
        const bool to_all = purpose == Purpose::data && !options_.neighbours_only;
        if (neighbour || (to_all && peer != options_.rank)) {
          unlinked_.insert({peer, purpose});
          if (peer < options_.rank) {
            spawn(call_peer(peer, purpose));
          }
        }
      }
    }
    if (!run_until([&] { return unlinked_.empty(); })) {
      fail(PeerFault::silence, "rank {} got no answer from {} within {:g} s{}", options_.rank,
           whereabouts(unlinked_.begin()->first), timeout(), options_.hosts ? trouble_ : "");
    }
  }

  const TcpOptions& options_;
  Secret secret_;
  Mesh mesh_{std::make_shared<asio::io_context>(1), {}, {}, {}};
  asio::ip::tcp::acceptor listener_;
  std::string rendezvous_;
  std::optional<Address> bound_;
  Address host_address_ = asio::ip::address_v4::loopback();

  std::vector<Entry> entries_;
  Nonce job_{};
  std::set<int> unclaimed_;
  std::map<int, Socket*> guests_;
  std::set<std::pair<int, Purpose>> unlinked_;

  std::list<Socket*> opening_;
  std::list<Socket*> unproved_;
  double deadline_ = 0;
  int connected_ = 0;
  std::string trouble_; // the last error that was not final
  std::exception_ptr failure_;
  bool ending_ = false;
};

} // namespace

Mesh meet(const TcpOptions& options) {
  return Meeting(options).run();
}

} // namespace tiga::transports::tcp
