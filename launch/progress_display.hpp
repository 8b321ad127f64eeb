#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tiga::launch {

/// Shows progress on standard error: as a bar on a terminal, and elsewhere as a line every few
/// seconds. A job that is over quickly shows nothing.
class ProgressDisplay {
public:
  ProgressDisplay();

  void update(std::string_view stage, std::int64_t done, std::int64_t total);

  /// Takes the bar off the screen, before something else is printed.
  void clear();

private:
  bool on_terminal_;
  double began_;
  double next_update_;
  bool bar_shown_ = false;
};

} // namespace tiga::launch
