#include "launch/report.hpp"

#include <fstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace tiga::launch {
namespace {

std::int64_t own_figure(const std::string& file, std::string_view label) {
  std::ifstream figures("/proc/self/" + file);
  std::string word;
  while (figures >> word && word != label) {
  }
  std::int64_t figure = 0;
  figures >> figure;
  return figure;
}

} // namespace

Report::Report(Runtime& runtime, const Sizes& graph, const Costs& own)
    : costs(own), vertices(graph.vertices), edges(graph.edges), ranks(runtime.size()),
      threads(runtime.threads()), transport(runtime.transport()), partition(graph.partition) {
  const auto across_ranks = [&]<class T>(T value, Fold fold) {
    return runtime.all_reduce(Tensor::scalar(value), fold).template at<T>();
  };
  for (double* seconds :
       {&costs.load_seconds, &costs.program.prepare_seconds, &costs.program.compile_seconds,
        &costs.program.compute_seconds, &costs.program.overlap_seconds, &costs.write_seconds}) {
    *seconds = across_ranks(*seconds, Fold::max);
  }
  costs.program.halo_bytes = across_ranks(costs.program.halo_bytes, Fold::sum);
  ghosts = across_ranks(graph.ghosts, Fold::sum);
  most_owned_edges = across_ranks(graph.owned_edges, Fold::max);
  costs.program.pages = across_ranks(costs.program.pages, Fold::max);
  // getrusage would not do: its peak is inherited from the process that started this one.
  peak_rss_bytes = across_ranks(1024 * own_figure("status", "VmHWM:"), Fold::max);
  bytes_read = across_ranks(own_figure("io", "rchar:"), Fold::sum);
}

std::string Report::json(const Json& more) const {
  Json report{
      {"vertices", vertices},
      {"edges", edges},
      {"ranks", ranks},
      {"threads", threads},
      {"iterations", costs.iterations},
      {"backend", costs.backend.empty() ? Json() : Json(costs.backend)},
      {"transport", transport},
      {"partition", name_of(partition)},
      {"pages", std::max<std::int64_t>(costs.program.pages, 1)}, // a graph in memory is one page
      {"bytes_read", bytes_read},
      {"peak_rss_bytes", peak_rss_bytes},
      {"halo_bytes", costs.program.halo_bytes},
      {"overlap_seconds", costs.program.overlap_seconds},
      {"ghosts", ghosts},
      {"most_owned_edges", most_owned_edges},
      {"seconds",
       {{"load", costs.load_seconds},
        {"prepare", costs.program.prepare_seconds},
        {"compile", costs.program.compile_seconds},
        {"compute", costs.program.compute_seconds},
        {"write", costs.write_seconds}}},
  };
  report.update(more);
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string Report::times() const {
  return fmt::format("seconds: load {:.3f}, prepare {:.3f}, compile {:.3f}, compute {:.3f}, write "
                     "{:.3f}\n",
                     costs.load_seconds, costs.program.prepare_seconds,
                     costs.program.compile_seconds, costs.program.compute_seconds,
                     costs.write_seconds);
}

} // namespace tiga::launch
