// libFuzzer's targets. A parser must give a sound result or an input error, whatever it reads.

#include <cmath>
#include <cstdlib>
#include <map>

#include <sys/mman.h>
#include <unistd.h>

#include "base/disk.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "storage/array_file.hpp"
#include "storage/field_file.hpp"
#include "storage/graph_source.hpp"
#include "storage/job_text.hpp"
#include "storage/line_scanner.hpp"
#include "storage/store/prepared_layout.hpp"
#include "storage/store/snapshot.hpp"
#include "transports/local/local_transport.hpp"

namespace tiga::fuzz {
namespace {

using partition::VertexSet;
using Target = void (*)(std::string_view bytes);

comm::Communicator& one_rank() {
  static comm::Communicator comm(std::move(transports::connect_local(1).front()), {});
  return comm;
}

/// The path of a file in memory, which holds `bytes` until the next call.
std::string file_of(std::string_view bytes) {
  static const File file(memfd_create("input", 0), "the input");
  ensure(ftruncate(file.descriptor(), 0) == 0 && lseek(file.descriptor(), 0, SEEK_SET) == 0,
         "the input can be emptied");
  file.write(bytes);
  return fmt::format("/proc/self/fd/{}", file.descriptor());
}

void read_graph(std::string_view bytes, const std::string& format) {
  // The length chooses the options, so that a seed is nothing but a file of its format.
  const ReadOptions options{.format = format,
                            .matrix_as = bytes.size() % 3 == 0 ? MatrixAs::matrix : MatrixAs::graph,
                            .undirected = bytes.size() % 5 == 0,
                            .keep_weights = bytes.size() % 2 == 0};
  const partition::UnplacedGraph graph =
      storage::load_graph({one_rank(), options, {}}, file_of(bytes)).graph;
  const VertexSet sources = graph.sources.value_or(graph.destinations);
  for (const graph::EdgeBatch& batch : graph.edges.batches) {
    ensure(batch.destinations.size() == batch.size() &&
               batch.weights.size() == (graph.edges.weighted ? batch.size() : 0),
           "the columns of a batch have one length");
    for (std::int64_t edge = 0; edge < batch.size(); ++edge) {
      ensure(sources.find(batch.sources[edge]) && graph.destinations.find(batch.destinations[edge]),
             "an edge joins vertices of its graph");
    }
  }
}

/// With no more room after the text than is promised, the quick paths give what the slow ones do.
void scan_lines(std::string_view bytes) {
  using storage::LineScanner;
  const Array<char> padded(std::ssize(bytes) + 33, '\0');
  *std::ranges::copy(bytes, padded.begin()).out = '\n';
  for (const char separator : {storage::blanks, '\t', ',', ';', '|'}) {
    for (LineScanner scanner({padded.data(), bytes.size() + 1}, separator); scanner.start_row();
         scanner.finish_line()) {
      do {
        const std::optional<std::uint64_t> id = LineScanner(scanner).id();
        const std::optional<double> number = LineScanner(scanner).number();
        const std::string_view field = scanner.field();
        ensure(id == LineScanner::parse_id(field), "an id reads the same both ways");
        ensure(number == LineScanner::parse_real(field) || std::isnan(number.value_or(0)),
               "a number reads the same both ways");
      } while (scanner.next_field());
    }
  }
}

void read_npy(std::string_view bytes) {
  const File file(file_of(bytes));
  const std::unique_ptr<storage::ArrayFile> array = storage::open_npy(file);
  const Shape shape = array->shape();
  const std::int64_t count = element_count(shape);
  if (count > 0 && (shape.size() == 1 || shape.size() == 2)) {
    array->read_rows(0, shape[0], Array<double>(count).data());
  }
}

void read_values(std::string_view bytes) {
  storage::read_field(one_rank(), VertexSet::range(one_rank(), 1, 3), nullptr, file_of(bytes));
}

void read_manifest(std::string_view bytes) {
  storage::print_manifest(storage::parse_manifest(bytes));
}

void read_snapshot(std::string_view bytes) {
  read_array<char>(storage::open_snapshot(file_of(bytes)).values.buffer());
}

/// The first byte is the number of edges, and the rest is their chunk of a prepared layout.
void read_packed_sources(std::string_view bytes) {
  const std::int64_t edges = bytes.empty() ? 1 : 1 + static_cast<std::uint8_t>(bytes[0]);
  const std::string_view chunk = bytes.substr(bytes.empty() ? 0 : 1);
  constexpr std::int64_t sources = 1000;
  const storage::Store store{
      "the input",
      {.sources = sources, .edges = edges, .prepared_version = 1},
      {{"prepared/out_degrees.bin", Array<std::int64_t>(sources, 0).buffer()},
       {"prepared/source_order.bin", Array<std::uint32_t>(sources, 0).buffer()},
       {"prepared/chunk_ptr.bin", Tensor::of<std::int64_t>({0, std::ssize(chunk)}).buffer()},
       {"prepared/sources.bin", Buffer::copy_of(chunk.data(), chunk.size())}}};
  const auto layout = storage::prepared_layout(store).value_or(storage::PreparedLayout());
  const auto numbers =
      read_array<std::uint32_t>(layout.sorted_sources, edges / 3, edges - (edges / 3));
  ensure(std::ranges::max(numbers) < sources, "an edge has a source of its graph");
}

/// It is given its checksum, which no fuzzer would find.
void read_job(std::string_view bytes) {
  ir::verify(storage::parse_job(storage::sealed_job(bytes)).program);
}

void read_program(std::string_view bytes) {
  const ir::Program program = ir::parse(bytes);
  ir::verify(program);
  const std::string text = ir::print(program);
  try {
    ensure(ir::print(ir::parse(text)) == text, "a program that was printed parses as itself");
  } catch (const Error& error) {
    broken_invariant(fmt::format("the text can be read again, but: {}", error.what()));
  }
}

/// Each has a folder of its name in seeds/.
Target target_named(std::string_view name) {
  const std::map<std::string_view, Target> targets{
      {"dimacs", [](std::string_view bytes) { read_graph(bytes, "dimacs"); }},
      {"edge_list", [](std::string_view bytes) { read_graph(bytes, ""); }},
      {"line_scanner", scan_lines},
      {"manifest", read_manifest},
      {"matrix_market", [](std::string_view bytes) { read_graph(bytes, "mtx"); }},
      {"metis", [](std::string_view bytes) { read_graph(bytes, "metis"); }},
      {"npy", read_npy},
      {"packed_sources", read_packed_sources},
      {"job", read_job},
      {"program", read_program},
      {"snapshot", read_snapshot},
      {"values", read_values},
  };
  if (!targets.contains(name)) {
    fail("TIGA_FUZZ_TARGET is {}, which is not a target", excerpt(name));
  }
  return targets.at(name);
}

} // namespace
} // namespace tiga::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const char* const name = std::getenv("TIGA_FUZZ_TARGET");
  static const tiga::fuzz::Target target = tiga::fuzz::target_named(name != nullptr ? name : "");
  try {
    target({reinterpret_cast<const char*>(bytes), size});
  } catch (const tiga::Error& error) {
    if (error.kind() != tiga::ErrorKind::input) {
      throw;
    }
  }
  return 0;
}
