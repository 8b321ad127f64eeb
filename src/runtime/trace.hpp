#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tiga::runtime {

/// When each task of one rank ran.
class Trace {
public:
  /// Messages travel while other tasks run, so they have a track of their own.
  enum class Track : std::uint8_t { tasks, messages };

  static constexpr std::size_t most_spans = 1 << 20;

  /// Starts recording, with the present as time 0.
  void start();
  bool is_recording() const { return recording_; }

  /// `name` must be a literal of plain letters. Times are those of now().
  void add(std::string_view name, double begin, double end, Track track = Track::tasks);

  /// The spans as events of the Chrome trace format, separated by commas.
  std::string events(int rank) const;

private:
  struct Span {
    std::string_view name;
    double begin;
    double end;
    Track track;
  };

  bool recording_ = false;
  double origin_ = 0;
  std::vector<Span> spans_;
  std::size_t dropped_ = 0;
};

} // namespace tiga::runtime
