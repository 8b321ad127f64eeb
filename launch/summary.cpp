#include "launch/summary.hpp"

#include <cmath>

#include <fmt/format.h>

namespace tiga::launch {
namespace {

constexpr std::size_t shown_rows = 5;

struct Entry {
  double value;
  std::uint64_t id;

  /// Higher values come first, NaN last, and ties by id.
  bool operator<(const Entry& other) const {
    return std::tuple(std::isnan(value), std::isnan(value) ? 0 : -value, id) <
           std::tuple(std::isnan(other.value), std::isnan(other.value) ? 0 : -other.value,
                      other.id);
  }
};

/// Text from a file, without what would control a terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return text;
}

std::string shown(const Graph& graph, std::uint64_t id) {
  return printable(graph.id_text(id));
}

void offer(std::vector<Entry>& best, const Entry& entry) {
  if (best.size() < shown_rows || entry < best.back()) {
    best.insert(std::upper_bound(best.begin(), best.end(), entry), entry);
    best.resize(std::min(best.size(), shown_rows));
  }
}

template <class T> bool is_unreached(T value) {
  return std::is_same_v<T, std::int64_t> ? static_cast<double>(value) == 0x1p63
                                         : static_cast<double>(value) == INFINITY;
}

std::string describe(const DegreeSummary& degrees, std::int64_t edges, std::int64_t vertices) {
  return fmt::format("{} to {}, mean {:.2f}; {} with none", degrees.least, degrees.most,
                     static_cast<double>(edges) /
                         static_cast<double>(std::max<std::int64_t>(vertices, 1)),
                     degrees.vertices_with_none);
}

} // namespace

std::string top_of(Runtime& runtime, const Graph& graph, const std::string& name,
                   const Tensor& result) {
  const std::span<const std::uint64_t> ids = graph.owned_ids();
  const std::int64_t width = element_count({result.shape().begin() + 1, result.shape().end()});
  const std::int64_t at_once = (1 << 16) / width + 1; // since it may be on disk
  std::vector<Entry> best;
  for (std::int64_t first = 0; first < std::ssize(ids); first += at_once) {
    const Tensor rows = result.rows(first, std::min(at_once, std::ssize(ids) - first)).to({});
    with_type(rows.dtype(), [&]<class T> {
      const std::span<const T> values = rows.values<T>();
      for (std::int64_t row = 0; row < rows.shape()[0]; ++row) {
        if (const T value = values[row * width]; !is_unreached(value)) {
          offer(best, {static_cast<double>(value), ids[first + row]});
        }
      }
    });
  }

  const Tensor counts = runtime.all_gather(Tensor::scalar<std::int64_t>(std::ssize(best)));
  best.resize(shown_rows);
  const Tensor all = runtime.all_gather(
      {DType::int64, {shown_rows, 2}, Buffer::copy_of(best.data(), shown_rows * sizeof(Entry))});
  const auto* entries = reinterpret_cast<const Entry*>(all.buffer().data());
  best.clear();
  for (const std::int64_t count : counts.values<std::int64_t>()) {
    std::for_each_n(entries, count, [&](const Entry& entry) { offer(best, entry); });
    entries += shown_rows;
  }

  std::string text =
      fmt::format("{:>20}  {}{}\n", "id", name, result.shape().size() > 1 ? "_0" : "");
  for (const Entry& entry : best) {
    const std::string value = result.dtype() == DType::float32
                                  ? fmt::format("{}", static_cast<float>(entry.value))
                                  : fmt::format("{}", entry.value);
    text += fmt::format("{:>20}  {}\n", shown(graph, entry.id), value);
  }
  return text;
}

std::string describe(Runtime& runtime, const Graph& graph) {
  const std::span<const std::uint64_t> ids = graph.owned_ids();
  const auto signed_id = [](std::uint64_t id) { return static_cast<std::int64_t>(id); };
  const Tensor shares = runtime.all_gather(
      Tensor::of<std::int64_t>({std::ssize(ids), ids.empty() ? 0 : signed_id(ids.front()),
                                ids.empty() ? 0 : signed_id(ids.back())}));
  std::optional<std::uint64_t> first;
  std::uint64_t last = 0;
  for (auto share = shares.values<std::int64_t>(); !share.empty(); share = share.subspan(3)) {
    if (share[0] > 0) {
      first = first.value_or(share[1]);
      last = share[2];
    }
  }

  std::string text;
  const auto line = [&](std::string_view label, const auto& value) {
    text += fmt::format("{:<12}{}\n", label, value);
  };
  line("read as", printable(graph.origin().description));
  line("vertices", graph.vertices());
  if (graph.sources() != graph.vertices()) {
    line("sources", graph.sources());
  }
  line("edges", graph.edges());
  line("ids", fmt::format("{} to {}", shown(graph, first.value_or(0)), shown(graph, last)));
  line("in-degree", describe(graph.in_degrees(), graph.edges(), graph.vertices()));
  line("out-degree", describe(graph.out_degrees(), graph.edges(), graph.sources()));
  for (const std::string& field : graph.origin().fields) {
    line("field", printable(field));
  }
  if (graph.origin().fields.empty()) {
    line("fields", graph.origin().has_weights ? "weight, for each edge" : "none");
  }
  return text;
}

} // namespace tiga::launch
