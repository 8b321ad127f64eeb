#include "launch/progress_display.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "base/clock.hpp"

namespace tiga::launch {
namespace {

constexpr int bar_width = 30;
constexpr double bar_seconds = 0.1;
constexpr double first_line_seconds = 2;
constexpr double most_line_seconds = 60;
constexpr std::string_view erase_line = "\r\x1b[K";

} // namespace

ProgressDisplay::ProgressDisplay()
    : on_terminal_(isatty(STDERR_FILENO) != 0), began_(now()),
      next_update_(began_ + (on_terminal_ ? bar_seconds : first_line_seconds)) {}

void ProgressDisplay::update(std::string_view stage, std::int64_t done, std::int64_t total) {
  const double time = now();
  if (time < next_update_) {
    return;
  }
  const double elapsed = time - began_;
  // Lines grow rarer as a job goes on, so that a long one does not fill its log.
  next_update_ =
      time +
      (on_terminal_ ? bar_seconds : std::clamp(elapsed / 2, first_line_seconds, most_line_seconds));
  std::string amount = done > 0 ? fmt::format(" {}", done) : "";
  if (total > 0) {
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const std::string bar(static_cast<std::size_t>(share * bar_width), '#');
    amount = fmt::format(
        "{} {:.0f}%", on_terminal_ ? fmt::format(" [{:.<{}}]", bar, bar_width) : "", 100 * share);
  }
  const std::string text = on_terminal_
                               ? fmt::format("{}{}{} {:.1f} s", erase_line, stage, amount, elapsed)
                               : fmt::format("tiga-run: {:.0f} s: {}{}\n", elapsed, stage, amount);
  std::fputs(text.c_str(), stderr);
  bar_shown_ = on_terminal_;
}

void ProgressDisplay::clear() {
  if (std::exchange(bar_shown_, false)) {
    std::fwrite(erase_line.data(), 1, erase_line.size(), stderr);
  }
}

} // namespace tiga::launch
