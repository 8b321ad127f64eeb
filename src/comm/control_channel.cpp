#include "comm/control_channel.hpp"

#include <algorithm>
#include <cstring>

#include "base/array.hpp"
#include "base/clock.hpp"
#include "base/fail.hpp"

namespace tiga::comm {
namespace {

constexpr double tick_seconds = 0.02;
constexpr double closing_tick_seconds = 0.0001;
constexpr double longest_beat_seconds = 0.25;
constexpr double farewell_seconds = 0.5; // how long an error may take to leave this rank

enum class Signal : std::uint8_t { heartbeat, goodbye, error };

} // namespace

struct ControlChannel::Frame {
  Call call;
  int origin = 0;
  Signal signal = Signal::heartbeat;
  ErrorKind kind = ErrorKind::failure;
  PeerFault peer_fault = PeerFault::none;
  std::array<char, 1000> message{};
};

struct ControlChannel::Link {
  int peer = 0;
  double patience = 0;
  Transfer receive;
  Transfer send;
  Array<Frame> incoming{1, Frame{}};
  Array<Frame> outgoing{1, Frame{}};
  double silence = 0;
  double last_spoke = 0;
  bool heard_last = false;
  bool said_last = false;

  void expect_frame() {
    const Message message{peer, incoming.buffer()};
    receive.start({}, {&message, 1}, 0);
  }
};

ControlChannel::ControlChannel(std::unique_ptr<Transport> lane, double timeout_seconds)
    : lane_(std::move(lane)), timeout_(timeout_seconds) {}

void ControlChannel::open() {
  const int rank = lane_->rank();
  const int size = lane_->size();
  closing_ = false;
  links_.clear();
  for (int peer = 0; peer < size; ++peer) {
    if (are_neighbours(rank, peer, size)) {
      // A silent rank's successor speaks up first, so that the job has one error and not several.
      const double patience = timeout_ + ((peer + 1) % size == rank ? 0 : 4 * longest_beat_seconds);
      links_.push_back({peer, patience, Transfer(*lane_), Transfer(*lane_)});
      links_.back().expect_frame();
    }
  }
  if (!links_.empty()) {
    thread_ = std::thread([this] { serve(); });
  }
}

ControlChannel::~ControlChannel() {
  if (thread_.joinable()) {
    abort(Error(ErrorKind::failure, fmt::format("rank {} left the job early", lane_->rank())));
  }
}

void ControlChannel::enter_call(std::uint64_t number, Stamp stamp) {
  const std::scoped_lock lock(mutex_);
  last_call_ = recent_calls_.at(number % recent_calls_.size()) = {number, stamp};
}

void ControlChannel::check() const {
  if (failed()) {
    const std::scoped_lock lock(mutex_);
    if (error_) {
      throw Error(*error_);
    }
  }
}

void ControlChannel::await_error() const {
  for (const double began = now(); !failed() && now() - began < farewell_seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void ControlChannel::abort(const Error& error) {
  set_error(error);
  stop();
  lane_->abort();
}

void ControlChannel::close() {
  stop();
  check();
}

void ControlChannel::stop() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void ControlChannel::set_error(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) {
    error_.emplace(error.kind(), error.what(), error.origin().value_or(lane_->rank()),
                   error.peer_fault());
    failed_.store(true, std::memory_order_release);
  }
}

void ControlChannel::serve() {
  double previous = now();
  double since_failure = 0;
  bool closing = false;
  while (since_failure < farewell_seconds) {
    // Time in which this process did not run (a suspended job) is not a peer's silence.
    const double listened = std::min(now() - previous, longest_beat_seconds);
    previous = now();
    bool finished = true;
    std::optional<Error> found;
    for (Link& link : links_) {
      try {
        listen(link, listened);
        speak(link, closing);
        finished = finished && link.said_last && link.send.poll() && (link.heard_last || failed());
      } catch (...) {
        found = found.value_or(current_error());
        finished = false;
      }
    }
    // Only now, since a neighbour that left may have said why on a later link.
    if (found) {
      set_error(*found);
    }
    if (finished) {
      return;
    }
    since_failure += failed() ? listened : 0;
    std::unique_lock lock(mutex_);
    if (closing == closing_) {
      const double pause = closing || error_ ? closing_tick_seconds : tick_seconds;
      wake_.wait_for(lock, std::chrono::duration<double>(pause));
    }
    closing = closing_;
  }
}

void ControlChannel::listen(Link& link, double listened) {
  link.silence += listened;
  while (!link.heard_last && link.receive.poll()) {
    const Frame frame = link.incoming[0];
    link.silence = 0;
    link.heard_last = frame.signal != Signal::heartbeat;
    if (!link.heard_last) {
      link.expect_frame();
    }
    if (frame.signal == Signal::error) {
      const std::string message(frame.message.data(),
                                strnlen(frame.message.data(), frame.message.size()));
      set_error(Error(frame.kind, message, frame.origin, frame.peer_fault));
    }
    const std::scoped_lock lock(mutex_);
    const Call& own = recent_calls_.at(frame.call.number % recent_calls_.size());
    if (!error_ && own.number == frame.call.number && own.stamp != frame.call.stamp) {
      fail(disagreement, link.peer, lane_->rank());
    }
  }
  if (!link.heard_last && link.silence > link.patience && !failed()) {
    fail(PeerFault::silence,
         "rank {} has been silent for {:g} s: it died, was stopped or is cut off", link.peer,
         timeout_);
  }
}

void ControlChannel::speak(Link& link, bool closing) {
  const double beat = std::min(timeout_ / 8, longest_beat_seconds);
  const bool due = closing || failed() || now() - link.last_spoke >= beat;
  if (link.said_last || !link.send.poll() || !due) {
    return;
  }
  Frame& frame = link.outgoing[0];
  {
    const std::scoped_lock lock(mutex_);
    frame.call = last_call_;
    frame.signal = closing ? Signal::goodbye : Signal::heartbeat;
    if (error_) {
      frame.signal = Signal::error;
      frame.kind = error_->kind();
      frame.peer_fault = error_->peer_fault();
      frame.origin = error_->origin().value_or(lane_->rank());
      std::string_view(error_->what()).copy(frame.message.data(), frame.message.size());
    }
  }
  link.said_last = frame.signal != Signal::heartbeat;
  link.last_spoke = now();
  const Message message{link.peer, link.outgoing.buffer()};
  link.send.start({&message, 1}, {}, 0);
}

} // namespace tiga::comm
