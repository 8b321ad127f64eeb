#include "launch/check.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "api/state.hpp"
#include "base/file.hpp"
#include "base/host.hpp"
#include "base/module.hpp"
#include "device/driver.hpp"
#include "device/memory.hpp"
#include "launch/report.hpp"
#include "tiga/tiga.hpp"

namespace tiga::launch {
namespace {

/// Each vertex reads itself and its two neighbours.
Graph ring(Runtime& runtime, std::int64_t vertices) {
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> destinations;
  for (std::int64_t edge = 0; runtime.rank() == 0 && edge < 3 * vertices; ++edge) {
    destinations.push_back(edge / 3);
    sources.push_back((destinations.back() + vertices - 1 + (edge % 3)) % vertices);
  }
  return Graph::from_edges(runtime, vertices, sources, destinations, {}, Partition::entities);
}

/// The ring is its own transpose, so sums and gradients have one closed form.
Json test_halo(Runtime& runtime, const Graph& graph, Backend backend, std::int64_t width,
               Costs& costs) {
  Builder builder;
  const Relation relation = builder.relation();
  const Value x = builder.input("x", relation.sources, DType::float64, {width});
  const Program sum = builder.finish({{"y", apply(relation, [&] { return at_source(x); })}});
  Executable forward(sum, graph, backend);
  Executable reverse(differentiate(sum, {"x"}).joint, graph, backend);

  const auto field = [&](int scale, bool summed) {
    const std::span<const std::uint64_t> ids = graph.owned_ids();
    const auto count = static_cast<std::uint64_t>(graph.vertices());
    Tensor values(DType::float64, {std::ssize(ids), width});
    std::uint64_t place = 0;
    for (double& value : values.values<double>()) {
      const std::uint64_t id = ids[place / width];
      const std::uint64_t around = ((id + count - 1) % count) + ((id + 1) % count);
      value = static_cast<double>(scale * (1 + (place++ % width)) * (summed ? id + around : id));
    }
    return values;
  };
  const auto all_have = [&](const Tensor& found, const Tensor& expected) {
    const bool same = std::ranges::equal(found.values<double>(), expected.values<double>());
    return runtime.all_reduce(Tensor::scalar<std::int32_t>(same), Fold::min).at<bool>();
  };
  Json records = Json::array();
  for (const int scale : {1, 1, 2}) {
    const Tensor y = forward.run({{"x", field(scale, false)}}).at("y").to({});
    const Tensor dx =
        reverse.run({{"y.cotangent", field(3 * scale, false)}}).at("x.gradient").to({});
    records.push_back({{"width", width},
                       {"scale", scale},
                       {"forward", all_have(y, field(scale, true))},
                       {"reverse", all_have(dx, field(3 * scale, true))}});
  }
  costs.program = forward.statistics();
  costs.backend = forward.backend();
  return records;
}

/// The median time of one way, between the first rank and the last.
double seconds_to_send(Runtime& runtime, Device device, std::size_t bytes, int trips) {
  comm::Communicator& comm = runtime.state()->comm;
  const int last = comm.size() - 1;
  const comm::Message message{last - comm.rank(), device::zeros(device, bytes)};
  std::vector<double> times(trips);
  runtime.state()->collective([&] {
    const comm::Stamp stamp = comm.enter_call(bytes);
    for (int trip = 0; trip < trips && comm.rank() % last == 0; ++trip) {
      const double began = now();
      for (const bool sends : {comm.rank() == 0, comm.rank() != 0}) {
        comm.exchange({&message, sends ? 1U : 0U}, {&message, sends ? 0U : 1U}, stamp);
      }
      comm.finish(device);
      times[trip] = (now() - began) / 2;
    }
  });
  std::ranges::sort(times);
  return runtime.all_reduce(Tensor::scalar(times[trips / 2]), Fold::max).at<double>();
}

} // namespace

std::string check(Runtime& runtime, const Options& options) {
  std::optional<AtomicFile> verdict_file;
  runtime.agree([&] {
    if (!options.report.empty()) {
      verdict_file.emplace(options.report);
    }
  });
  const Graph graph = ring(runtime, std::int64_t{4} * std::max(runtime.size(), 2));
  Costs costs;
  Json records = test_halo(runtime, graph, options.backend, 1, costs);
  const Json wide = test_halo(runtime, graph, options.backend, 1 << 15, costs);
  records.insert(records.end(), wide.begin(), wide.end());
  const bool correct = std::ranges::all_of(records, [](const Json& record) {
    return record["forward"].get<bool>() && record["reverse"].get<bool>();
  });
  Json verdict{{"schema", "tiga.check.v1"},    {"host", host_name()}, {"rank", runtime.rank()},
               {"world_size", runtime.size()}, {"correct", correct},  {"records", records}};

  std::vector<std::string_view> modules{"mpi", "tcp", "fabric", "nccl", "cuda", "metis", "hdf5"};
  std::erase_if(modules, std::not_fn(has_module));
  std::string summary = fmt::format("version     " TIGA_VERSION "\n"
                                    "built with  {}\n"
                                    "backend     {}\n"
                                    "job         {} x {} threads, over {}\n"
                                    "halo        forward and reverse are correct\n",
                                    fmt::join(modules, ", "), costs.backend, runtime.size(),
                                    runtime.threads(), runtime.transport());
  const Device device = options.backend == Backend::cuda ? runtime.gpu() : Device();
  verdict["device"] = name_of(device);
  if (device.is_gpu()) {
    const device::Gpu& gpu = device::gpu(device);
    verdict["gpu"] = gpu.name;
    summary += fmt::format("gpu         {}, {}, sm_{}{}\n", name_of(device), gpu.name, gpu.major,
                           gpu.minor);
  }
  if (runtime.size() > 1) {
    constexpr std::size_t long_message = 8 << 20;
    const double latency = seconds_to_send(runtime, device, 8, 201);
    const double bandwidth = long_message / seconds_to_send(runtime, device, long_message, 5);
    verdict["latency_seconds"] = latency;
    verdict["bandwidth_bytes_per_second"] = bandwidth;
    summary += fmt::format("link        {:.1f} us and {:.0f} MB/s, between ranks 0 and {}\n",
                           1e6 * latency, bandwidth / 1e6, runtime.size() - 1);
  }

  const Report report(runtime, sizes_of(graph), costs);
  if (!options.trace.empty()) {
    runtime.write_trace(options.trace);
  }
  // Where ranks name one file, that of rank 0 stays.
  for (const bool is_turn : {runtime.rank() != 0, runtime.rank() == 0}) {
    runtime.agree([&] {
      if (verdict_file && is_turn) {
        verdict_file->write(report.json(verdict));
        verdict_file->sync();
        verdict_file->commit();
      }
    });
  }
  runtime.agree([&] {
    if (!correct) {
      fail("the halo test gave wrong values: {}", records.dump());
    }
  });
  return summary;
}

} // namespace tiga::launch
