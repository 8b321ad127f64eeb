#include "launch/options.hpp"

#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include <cxxopts.hpp>
#include <fmt/ranges.h>

#include "base/fail.hpp"
#include "base/names.hpp"
#include "base/numbers.hpp"

namespace tiga::launch {
namespace {

constexpr auto command_names =
    std::to_array<std::string_view>({"pagerank", "propagate", "bfs", "sssp", "wcc", "cg", "run",
                                     "info", "partition", "convert", "check"});

constexpr std::string_view overview = R"(Usage: [mpirun -n RANKS] tiga-run COMMAND GRAPH [OPTION...]

Commands:
  pagerank    PageRank, as LDBC Graphalytics defines it
  propagate   x = A x, repeated, with the graph's weights
  bfs         each vertex's depth from --source
  sssp        each vertex's distance from --source
  wcc         weak components, labelled by their smallest ids
  cg          solves A x = b by conjugate gradients
  run         a program that tg.export wrote: run JOB GRAPH
  info        sizes and degrees, and how the graph was read
  partition   the cut, halo and balance on any number of ranks, without them
  convert     builds a store: convert GRAPH OUT.gfg
  check       what this build and host offer; in a job, a test of its links (no GRAPH)

GRAPH is a .gfg store, an HDF5 file, an edge list, or a Matrix Market, METIS, DIMACS
or PACE file, plain or compressed (.gz, .bz2, .xz, .zst), or a generator:
rmat:SCALE[:EDGES_PER_VERTEX[:SEED]], grid:NXxNYxNZ.

'tiga-run COMMAND --help' lists the options of a command.
)";

constexpr std::int64_t most_steps = 1'000'000'000'000;

struct OptionHelp {
  const char* name;
  const char* value; ///< Null for a switch.
  const char* meaning;
};

void add(cxxopts::Options& parser, const std::string& group,
         std::initializer_list<OptionHelp> options) {
  for (const auto& [name, value, meaning] : options) {
    if (value == nullptr) {
      parser.add_options(group)(name, meaning);
    } else {
      parser.add_options(group)(name, meaning, cxxopts::value<std::string>(), value);
    }
  }
}

cxxopts::Options make_parser(Command command, const std::string& name) {
  cxxopts::Options parser("tiga-run " + name);
  const std::string operands = (command == Command::run ? "JOB GRAPH " : "GRAPH ") +
                               std::string(command == Command::convert ? "OUT.gfg " : "");
  parser.custom_help((command == Command::check ? "" : operands) + "[OPTION...]").set_width(100);
  add(parser, "", {{"h,help", nullptr, "print this help"}});
  if (command == Command::pagerank) {
    add(parser, "",
        {{"damping", "D", "the damping factor (0.85)"},
         {"iterations", "N", "run exactly N steps"},
         {"tolerance", "T",
          "or run until a step changes the ranks by at most T in the 1-norm (1e-9; 1e-5 for "
          "float32)"},
         {"max-iterations", "N", "fail if the tolerance is not met in N steps (10000)"}});
  } else if (command == Command::propagate) {
    add(parser, "",
        {{"steps", "N", "how often to multiply (1)"},
         {"features", "F", "start from F columns of ones (one column)"},
         {"input", "x=FILE", "or start from name.h5:/dataset, .npy or id,value text"}});
  } else if (command == Command::bfs || command == Command::sssp) {
    add(parser, "", {{"source", "ID", "the vertex to start from"}});
  } else if (command == Command::cg) {
    add(parser, "",
        {{"input", "b=FILE", "b from name.h5:/dataset, .npy or id,value text (A times ones)"},
         {"tolerance", "T", "the residual to reach, relative to b (1e-8; 1e-5 for float32)"},
         {"max-iterations", "N", "fail if the tolerance is not met in N steps (100000)"},
         {"preconditioner", "NAME", "jacobi or none (jacobi)"}});
  } else if (command == Command::run) {
    add(parser, "",
        {{"input", "NAME=FILE",
          "a field from name.h5:/dataset, .npy or id,value text; may be repeated"},
         {"param", "NAME=VALUE", "in place of a parameter's default; may be repeated"}});
  } else if (command == Command::partition) {
    add(parser, "",
        {{"parts", "N", "the number of ranks to split for"},
         {"features", "F", "count halo bytes for F values a vertex (1)"},
         {"dtype", "TYPE", "of this type, float64 or float32 (float64)"},
         {"output", "FILE", "write each vertex's part as .csv, .txt or .h5"}});
  } else if (command == Command::convert) {
    add(parser, "",
        {{"input", "NAME=FILE",
          "store a field from name.h5:/dataset, .npy or id,value text; may be repeated"}});
  }
  const bool sums =
      command == Command::pagerank || command == Command::propagate || command == Command::cg;
  if (sums || command == Command::sssp) {
    add(parser, "", {{"dtype", "TYPE", "float64 or float32 (float64)"}});
  }
  if (sums) {
    add(parser, "",
        {{"deterministic", nullptr,
          "sum each row in edge order, to the same bits on any number of ranks"}});
  }
  if (command <= Command::run) {
    add(parser, "", {{"output", "FILE", "write the result as .csv, .txt or .h5"}});
  }
  if (command <= Command::run && command != Command::wcc) {
    add(parser, "Restarting",
        {{"checkpoint", "FILE",
          "save the loop's state there on SIGUSR1, and on SIGTERM before exiting"},
         {"checkpoint-every", "N", "and after every N steps"},
         {"resume", nullptr, "go on from the checkpoint if it exists, on any number of ranks"}});
  }
  if (command != Command::check) {
    add(parser, "Reading",
        {{"undirected", nullptr, "add the reverse of each edge"},
         {"vertices", "FILE",
          "an edge list's vertices, one to a line, so that isolated ones are kept"},
         {"columns", "SRC,DST[,WEIGHT]", "columns by name or number from 1, or HDF5 datasets"},
         {"header", "yes|no", "whether an edge list starts with a header, if it does not show it"},
         {"names", nullptr, "take all of an edge list's ids as names, even numbers"},
         {"format", "NAME", "edgelist, mtx, metis, dimacs, pace or hdf5, if not evident"},
         {"as", "matrix|graph",
          "entry (i, j) of a matrix is row i reading column j, or an edge from i to j"},
         {"partition", "HOW",
          "auto, locality, or ranges of ids with equal work, edges or entities (auto)"},
         {"memory", "SIZE", "a rank's budget, such as 2GiB; a larger graph is paged from disk"}});
  }
  add(parser, "Running",
      {{"threads", "N", "threads for each rank (its share of the cores that it may use)"},
       {"schedule", "HOW", "overlapped, or serialized to compute only after each exchange"},
       {"device", "NAME",
        "cpu, cuda for the GPU of the local rank, or cuda:N (cpu; cuda with nccl)"},
       {"report", "FILE", "write sizes, times and memory as JSON"},
       {"trace", "FILE", "write every rank's tasks in the Chrome trace format"}});
  add(parser, "Connecting",
      {{"transport", "NAME",
        "mpi, tcp, fabric, nccl, local, or a plugin's path (what the launcher offers)"},
       {"transport-options", "NAME=VALUE,...",
        "for fabric, nccl or a plugin, such as provider=verbs"},
       {"rank", "R", "without a launcher: this rank, from 0"},
       {"world-size", "W", "and the number of ranks"},
       {"rendezvous", "HOST:PORT", "where rank 0 listens and the others meet it"},
       {"bind", "ADDRESS", "listen on this address only"},
       {"timeout", "SECONDS", "how long a silent rank is waited for (60)"}});
  return parser;
}

/// The options that were given, each at most once.
class Given {
public:
  explicit Given(const cxxopts::ParseResult& parsed) {
    for (const cxxopts::KeyValue& option : parsed.arguments()) {
      if (option.key() == "input" || option.key() == "param") {
        add_named(option.key(), option.value());
      } else if (!values_.emplace(option.key(), option.value()).second) {
        reject("--{} is given twice", option.key());
      }
      if (option.value().empty() || option.value().starts_with("--")) {
        reject("--{} needs a value", option.key());
      }
    }
  }

  /// The values of an option that is repeated, as NAME=VALUE.
  std::map<std::string, std::string> named(const std::string& option) const {
    return has(option) ? named_.at(option) : std::map<std::string, std::string>();
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? values_.at(name) : ""; }
  bool flag(const std::string& name) const { return choice(name, {"false", "true"}, 0) == 1; }

  template <class T> std::optional<T> number(const std::string& name, T lowest, T highest) const {
    if (!has(name)) {
      return std::nullopt;
    }
    const std::optional<T> value = parse_number<T>(text(name));
    if (!value || !(*value >= lowest && *value <= highest)) {
      reject("--{} is {}, but must be {} from {} to {}", name, excerpt(text(name)),
             std::is_integral_v<T> ? "an integer" : "a number", lowest, highest);
    }
    return value;
  }

  /// The position of the value among `choices`.
  int choice(const std::string& name, const std::vector<std::string_view>& choices,
             int otherwise) const {
    const std::optional<int> position = enumerator_named<int>(choices, text(name));
    if (has(name) && !position) {
      reject("--{} is {}, but this version has {}", name, excerpt(text(name)),
             fmt::join(choices, ", "));
    }
    return position.value_or(otherwise);
  }

  void exclude(const std::string& one, const std::string& other) const {
    if (has(one) && has(other)) {
      reject("--{} and --{} cannot be used together", one, other);
    }
  }

  std::vector<std::string> list(const std::string& name) const {
    std::vector<std::string> items;
    std::istringstream stream(text(name));
    for (std::string item; std::getline(stream, item, ',');) {
      items.push_back(item);
    }
    return items;
  }

  /// Some options differ between machines, and a path may: files are compared by content.
  std::string agreement() const {
    const std::set<std::string> own{
        "threads", "transport", "transport-options", "rank", "rendezvous", "bind", "device"};
    std::string text;
    for (const auto& [name, value] : values_) {
      if (!own.contains(name)) {
        text += name + '=' + (name == "vertices" ? "" : value) + '\n';
      }
    }
    for (const auto& [name, value] : named("param")) {
      text += fmt::format("{}={}\n", name, value);
    }
    return text;
  }

private:
  void add_named(const std::string& option, const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals >= text.size() - 1) {
      reject("--{} is {}, but must be NAME={}", option, excerpt(text),
             option == "input" ? "FILE" : "VALUE");
    }
    if (!named_[option].emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
      reject("--{} is given twice for {}", option, excerpt(text.substr(0, equals)));
    }
    values_[option] = "";
  }

  std::map<std::string, std::string> values_;
  std::map<std::string, std::map<std::string, std::string>> named_;
};

/// The nearest folder above `output` that exists, or else the working directory: the system's
/// folder for scratch files is often in memory.
std::string scratch_folder_for(const std::string& output) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::path folder =
      fs::absolute(output.empty() || fs::is_other(output, ignored) ? "." : output, ignored);
  while (folder.has_relative_path() && !fs::is_directory(folder, ignored)) {
    folder = folder.parent_path();
  }
  return folder;
}

/// A number with a unit. K, M, G and T alone count in 1024s, as in batch systems.
std::size_t bytes_in(const std::string& text) {
  const std::size_t unit_start = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = parse_number<double>(text.substr(0, unit_start));
  std::string unit = lower_case(text.substr(unit_start));
  std::erase(unit, ' ');
  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  for (int power = 1; const std::string letter : {"k", "m", "g", "t"}) {
    units[letter] = units[letter + "ib"] = std::pow(1024, power);
    units[letter + "b"] = std::pow(1000, power++);
  }
  if (!number || !units.contains(unit) || *number * units[unit] >= 0x1p60) {
    reject("--memory is {}, but must be a size such as 512MiB or 2GiB", excerpt(text));
  }
  return static_cast<std::size_t>(*number * units[unit]);
}

void read_common(const Given& given, Options& options) {
  options.report = given.text("report");
  options.trace = given.text("trace");
  options.dtype =
      given.choice("dtype", {"float64", "float32"}, 0) == 0 ? DType::float64 : DType::float32;
  options.deterministic = given.flag("deterministic");

  ReadOptions& reading = options.reading;
  const bool multiplies = options.command == Command::propagate || options.command == Command::cg;
  const bool has_one_direction =
      options.command == Command::convert || options.command == Command::run;
  reading.keep_weights = multiplies || has_one_direction || options.command == Command::sssp;
  reading.matrix_as =
      has_one_direction && !given.has("as")
          ? MatrixAs::either
          : static_cast<MatrixAs>(given.choice("as", {"graph", "matrix"}, multiplies));
  std::vector<std::string_view> partitions;
  for (int known = 0; known <= static_cast<int>(Partition::locality); ++known) {
    partitions.push_back(name_of(static_cast<Partition>(known)));
  }
  options.partition = static_cast<Partition>(given.choice("partition", partitions, 0));
  reading.partition = options.computes() ? options.partition : Partition::work;
  reading.undirected = given.flag("undirected");
  reading.vertices = given.text("vertices");
  reading.format = given.text("format");
  reading.columns = given.list("columns");
  reading.names = given.flag("names");
  if (given.has("header")) {
    reading.header = given.choice("header", {"no", "yes"}, 0) == 1;
  }
  if (given.has("memory")) {
    options.runtime.memory = bytes_in(given.text("memory"));
    options.runtime.scratch_folder = scratch_folder_for(options.output);
  }
}

void read_runtime(const Given& given, RuntimeOptions& runtime) {
  constexpr int most_ranks = 1 << 20;
  runtime.transport = given.text("transport");
  for (const std::string& option : given.list("transport-options")) {
    const std::size_t equals = option.find('=');
    if (equals == std::string::npos) {
      reject("--transport-options has {}, but takes NAME=VALUE", excerpt(option));
    }
    runtime.transport_options[option.substr(0, equals)] = option.substr(equals + 1);
  }
  runtime.world_size = given.number("world-size", 1, most_ranks);
  runtime.rank = given.number("rank", 0, runtime.world_size.value_or(most_ranks) - 1);
  runtime.rendezvous = given.text("rendezvous");
  runtime.bind = given.text("bind");
  runtime.overlap = given.choice("schedule", {"overlapped", "serialized"}, 0) == 0;
  runtime.threads = given.number("threads", 1, 4096).value_or(0);
  runtime.timeout_seconds = given.number("timeout", 0.1, 1e6).value_or(runtime.timeout_seconds);
  runtime.trace = given.has("trace");
}

void read_device(const Given& given, Options& options) {
  const bool needs_gpu = options.runtime.transport == "nccl";
  const std::string usual = needs_gpu ? "cuda" : "cpu";
  const std::string name = given.has("device") ? given.text("device") : usual;
  if (name.starts_with("cuda:")) {
    options.runtime.gpu = parse_number<std::uint16_t>(name.substr(name.find(':') + 1));
  }
  if (name == "cuda" || options.runtime.gpu) {
    options.backend = Backend::cuda;
  } else if (name != "cpu") {
    reject("--device is {}, but must be cpu, cuda or cuda:N", excerpt(name));
  } else if (needs_gpu) {
    reject("--transport nccl moves a GPU's memory, so it cannot be used with --device cpu");
  }
}

void read_own(const Given& given, Options& options) {
  given.exclude("iterations", "tolerance");
  given.exclude("iterations", "max-iterations");
  options.damping = given.number("damping", 0.0, 1.0).value_or(options.damping);
  options.iterations = given.number<std::int64_t>("iterations", 0, most_steps);
  const bool solves = options.command == Command::cg;
  const double usual_tolerance = solves ? 1e-8 : 1e-9;
  options.tolerance = given.number("tolerance", 0.0, 2.0)
                          .value_or(options.dtype == DType::float64 ? usual_tolerance : 1e-5);
  options.max_iterations = given.number<std::int64_t>("max-iterations", 1, most_steps)
                               .value_or(solves ? 100'000 : 10'000);
  options.jacobi = given.choice("preconditioner", {"jacobi", "none"}, 0) == 0;
  options.source = given.text("source");
  if ((options.command == Command::bfs || options.command == Command::sssp) &&
      !given.has("source")) {
    reject("{} needs --source ID", options.name);
  }
  options.parameters = given.named("param");

  options.parts = given.number("parts", 1, 1 << 16).value_or(0);
  if (options.command == Command::partition && options.parts == 0) {
    reject("partition needs --parts N");
  }

  given.exclude("features", "input");
  options.steps = given.number<std::int64_t>("steps", 0, most_steps).value_or(options.steps);
  options.features = given.number<std::int64_t>("features", 1, 1 << 24);
  options.inputs = given.named("input");
  if (solves && options.inputs.size() > options.inputs.count("b")) {
    reject("cg has one input, so --input must be b=FILE");
  }
  if (options.command == Command::propagate) {
    if (options.inputs.size() > options.inputs.count("x")) {
      reject("propagate has one input, so --input must be x=FILE");
    }
    // The width of an input is not known before the graph is read.
    constexpr std::int64_t widest_expected = 1 << 12;
    options.reading.bytes_per_vertex =
        size_of(options.dtype) *
        options.features.value_or(options.inputs.empty() ? 1 : widest_expected);
  }
}

void read_checkpoints(const Given& given, CheckpointOptions& checkpoints) {
  checkpoints.path = given.text("checkpoint");
  checkpoints.every = given.number<std::int64_t>("checkpoint-every", 1, most_steps).value_or(0);
  checkpoints.resume = given.flag("resume");
  if (checkpoints.path.empty() && (checkpoints.every > 0 || checkpoints.resume)) {
    reject("--{} needs --checkpoint FILE", checkpoints.resume ? "resume" : "checkpoint-every");
  }
}

} // namespace

Options parse_options(std::span<const char* const> arguments) {
  Options options;
  options.name = arguments.size() > 1 ? arguments[1] : "";
  if (options.name == "--help" || options.name == "-h" || options.name == "help") {
    options.message = overview;
    return options;
  }
  if (options.name == "--version") {
    options.message = "tiga-run " TIGA_VERSION "\n";
    return options;
  }
  const std::optional<Command> command = enumerator_named<Command>(command_names, options.name);
  if (!command) {
    reject("{}; the commands are {}. See tiga-run --help",
           options.name.empty() ? "no command was given"
                                : excerpt(options.name) + " is not a command",
           fmt::join(command_names, ", "));
  }
  try {
    cxxopts::Options parser = make_parser(*command, options.name);
    const cxxopts::ParseResult parsed =
        parser.parse(static_cast<int>(arguments.size()) - 1, arguments.data() + 1);
    const Given given(parsed);
    if (given.has("help")) {
      options.message =
          parser.help({"", "Reading", "Restarting", "Running", "Connecting"}).substr(1);
      return options;
    }
    const bool takes_graph = *command != Command::check;
    const bool converts = *command == Command::convert;
    const std::size_t operands = parsed.unmatched().size();
    if (converts && operands != 2) {
      reject("convert takes a graph and the store to write");
    }
    const bool runs = *command == Command::run;
    if (runs && operands != 2) {
      reject("run takes a job file and a graph");
    }
    if (!converts && !runs && operands != (takes_graph ? 1 : 0)) {
      reject("{} takes {} graph, but got {}", options.name, takes_graph ? "one" : "no", operands);
    }
    options.output = converts ? parsed.unmatched()[1] : given.text("output");
    options.command = *command;
    options.job = runs ? parsed.unmatched()[0] : "";
    options.graph = takes_graph ? parsed.unmatched()[runs ? 1 : 0] : "";
    // Each host of a check keeps a verdict of its own.
    options.agreement =
        options.name + '\n' + (takes_graph ? given.agreement() : given.text("trace"));
    read_runtime(given, options.runtime);
    read_device(given, options);
    read_common(given, options);
    read_own(given, options);
    read_checkpoints(given, options.checkpoints);
  } catch (const cxxopts::exceptions::exception& error) {
    reject("{}. See tiga-run {} --help", error.what(), options.name);
  }
  return options;
}

} // namespace tiga::launch
