#include "api/run_checksums.hpp"

#include <numeric>

#include "api/state.hpp"
#include "base/disk.hpp"
#include "base/hash.hpp"
#include "base/rows.hpp"
#include "comm/collectives.hpp"
#include "ir/text.hpp"
#include "tiga/builder.hpp"
#include "tiga/executable.hpp"

namespace tiga::api {
namespace {

std::uint64_t key_of(const Graph& graph, std::int64_t row) {
  const std::uint64_t id = graph.owned_ids()[row];
  return graph.has_names() ? hash_of(graph.id_text(id)) : mix(1, id);
}

/// Odd numbers, so that no product loses anything.
Tensor keys_of(std::int64_t count, const std::function<std::uint64_t(std::int64_t)>& key) {
  const auto make = [key](std::int64_t row, std::span<std::uint64_t> keys) {
    std::ranges::generate(keys, [&] { return key(row++) | 1; });
  };
  return {DType::int64, {count}, generated<std::uint64_t>(count, make)};
}

Tensor keys_of_rows(const Tensor& field) {
  const std::size_t bytes = row_bytes_of(field);
  const auto make = [=](std::int64_t first, std::span<std::uint64_t> keys) {
    const Buffer rows = field.buffer().slice(first * bytes, keys.size() * bytes).to({});
    for (std::size_t row = 0; row < keys.size(); ++row) {
      keys[row] = hash_of({reinterpret_cast<const char*>(rows.data()) + (row * bytes), bytes}) | 1;
    }
  };
  const std::int64_t count = field.shape()[0];
  return {DType::int64, {count}, generated<std::uint64_t>(count, make)};
}

/// This rank's sum over the edges of a product of their ends' keys, and of their own in `field`.
std::uint64_t sum_over_edges(const Graph& graph, const std::optional<Tensor>& field) {
  Builder builder;
  const Relation relation = builder.relation();
  const Value from = builder.input("from", relation.sources, DType::int64);
  const Value to = builder.input("to", relation.sources, DType::int64);
  const Value own = builder.input("own", relation.edges, DType::int64);
  const Value sums =
      apply(relation, [&] { return field ? at_source(from) * at_edge(own) : at_source(from); });
  const auto rows = std::ssize(graph.owned_ids());
  Tensors inputs{{"from", keys_of(rows, [&](std::int64_t row) { return key_of(graph, row); })},
                 {"to", keys_of(rows, [&](std::int64_t row) { return mix(key_of(graph, row)); })}};
  if (field) {
    inputs["own"] = keys_of_rows(*field);
  }
  Executable executable(builder.finish({{"sum", reduce_rows((sums + 1) * to)}}), graph);
  return executable.run(inputs).at("sum").at<std::int64_t>();
}

} // namespace

storage::RunChecksums checksums_of_run(const Program& program, const ir::RelationType& spaces,
                                       const Graph& graph, const Tensors& inputs) {
  const ir::Program& code = program.code();
  const auto total = [&](std::uint64_t own) {
    const Array<std::uint64_t> all = comm::all_gather(graph.state()->runtime->comm, own);
    return std::reduce(all.begin(), all.end());
  };
  const std::vector<int> uses = ir::count_uses(code);
  std::uint64_t of_fields = 0;
  std::uint64_t of_parameters = 0;
  for (std::size_t index = 0; index < code.input_names.size(); ++index) {
    const auto given = inputs.find(code.input_names[index]);
    if (given == inputs.end() || uses[code.body.arguments[index]] == 0) {
      continue;
    }
    const Tensor& input = given->second;
    const Buffer rows = input.device().is_gpu() ? input.buffer().to({}) : input.buffer();
    const std::string& space = code.tensor(code.body.arguments[index]).space;
    if (space == spaces.edges) {
      of_fields = mix(of_fields, total(sum_over_edges(graph, input)));
    } else if (space == spaces.sources) {
      const auto key = [&](std::int64_t row) { return key_of(graph, row); };
      of_fields = mix(of_fields, total(storage::checksum_of_rows(rows, row_bytes_of(input), key)));
    } else {
      const auto key = [](std::int64_t element) { return element; };
      of_parameters =
          mix(of_parameters, storage::checksum_of_rows(rows, size_of(input.dtype()), key));
    }
  }
  return {hash_of(ir::print(code, ir::Locations::hidden)), total(sum_over_edges(graph, {})),
          of_fields, of_parameters};
}

} // namespace tiga::api
