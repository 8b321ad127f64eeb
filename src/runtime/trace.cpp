#include "runtime/trace.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"

namespace tiga::runtime {

void Trace::start() {
  recording_ = true;
  origin_ = now();
}

void Trace::add(std::string_view name, double begin, double end, Track track) {
  if (recording_ && spans_.size() < most_spans) {
    spans_.push_back({name, begin, end, track});
  } else if (recording_) {
    ++dropped_;
  }
}

std::string Trace::events(int rank) const {
  const auto label = [rank](std::string_view what, Track track, std::string_view name) {
    return fmt::format(R"({{"name":"{}","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}})", what,
                       rank, static_cast<int>(track), name);
  };
  const std::string cut = dropped_ > 0 ? fmt::format(" (the last {} are left out)", dropped_) : "";
  std::string text = label("process_name", Track::tasks, fmt::format("rank {}", rank)) + ",\n" +
                     label("thread_name", Track::tasks, "tasks" + cut) + ",\n" +
                     label("thread_name", Track::messages, "messages");
  for (const Span& span : spans_) {
    text += ",\n";
    text += fmt::format(R"({{"name":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                        span.name, rank, static_cast<int>(span.track), (span.begin - origin_) * 1e6,
                        (span.end - span.begin) * 1e6);
  }
  return text;
}

} // namespace tiga::runtime
