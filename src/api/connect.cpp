#include "api/connect.hpp"

#include <filesystem>
#include <random>

#include "api/launcher.hpp"
#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/module.hpp"
#include "base/numbers.hpp"
#include "comm/collectives.hpp"
#include "transports/local/local_transport.hpp"
#include "transports/mpi/mpi_transport.hpp"
#include "transports/plugin/plugin_transport.hpp"
#include "transports/tcp/tcp_transport.hpp"

namespace tiga::api {
namespace {

using Job = std::unique_ptr<comm::Communicator>;
using transports::TcpOptions;

/// Collective. Every rank's bytes, which have one size, in rank order.
using Gather = std::function<Buffer(const Buffer&)>;

constexpr int most_ranks = 1 << 20;

void read_rendezvous(const std::string& text, bool any_port, TcpOptions& tcp) {
  const std::size_t colon = text.rfind(':');
  const std::optional<int> port = parse_number<int>(text.substr(colon + 1));
  if (colon == std::string::npos || !port || *port < (any_port ? 0 : 1) || *port > 65535 ||
      (colon == 0 && !tcp.hosts)) {
    reject("the rendezvous is {}, but must be HOST:PORT, with a port from 1 to 65535",
           excerpt(text));
  }
  const std::size_t bracket = text.starts_with('[') && text[colon - 1] == ']' ? 1 : 0;
  tcp.host = text.substr(bracket, colon - (2 * bracket));
  tcp.port = *port;
}

std::string fresh_token() {
  std::random_device source;
  return fmt::format("{}-{}-{}-{}-{}", source(), source(), source(), source(), source());
}

class Connector {
public:
  Connector(const RuntimeOptions& options, const Hosting& hosting)
      : options_(options), hosting_(hosting), patience_{options.timeout_seconds, options.interrupt},
        launch_(options.rank || options.transport == "local"
                    ? Launch{options.rank, options.world_size}
                    : find_launch()),
        rendezvous_(options.rendezvous.empty() ? variable("TIGA_RENDEZVOUS") : options.rendezvous),
        address_(options.bind) {
    if (options.rank.has_value() != options.world_size.has_value()) {
      reject("a rank and a world size must be given together");
    }
    const int size = launch_.size.value_or(most_ranks);
    if (const int rank = launch_.rank.value_or(0); rank < 0 || rank >= size || size > most_ranks) {
      reject("there is no rank {} in a world of {}: ranks count from 0, and a world has 1 to {}",
             rank, size, most_ranks);
    }
  }

  Job run() {
    const std::string name = options_.transport.empty() ? usual_transport() : options_.transport;
    if (name == "nccl") {
      return over_nccl();
    }
    if (name == "fabric" || name.find('/') != std::string::npos || name.ends_with(".so")) {
      return over_plugin(name);
    }
    if (!options_.transport_options.empty()) {
      reject("the transport {} has no option {}", excerpt(name),
             excerpt(options_.transport_options.begin()->first));
    }
    if (name != "local" && name != "mpi" && name != "tcp") {
      reject("this version has no transport {}; it has mpi, tcp, fabric, nccl, local and plugins' "
             "paths",
             excerpt(name));
    }
    if (name != "tcp" && (options_.rank || !options_.rendezvous.empty())) {
      reject("the transport {} takes no rank or rendezvous", name);
    }
    Job job = name == "tcp"   ? over_tcp(bool(hosting_.data_lane))
              : name == "mpi" ? over_mpi()
                              : alone();
    if (hosting_.data_lane) {
      job->carry_data_on(hosting_.data_lane());
    }
    return job;
  }

private:
  bool in_a_job() const { return launch_.size ? *launch_.size > 1 : launch_.offers_mpi; }

  std::string usual_transport() const {
    if (options_.rank || !options_.rendezvous.empty()) {
      return "tcp";
    }
    const char* between_processes = launch_.offers_mpi ? "mpi" : "tcp";
    return in_a_job() ? between_processes : "local";
  }

  Job job_of(comm::Lanes lanes) const {
    return std::make_unique<comm::Communicator>(std::move(lanes), patience_);
  }

  Job alone() const { return job_of(std::move(transports::connect_local(1).front())); }

  Job over_mpi() const {
    comm::Lanes lanes;
    reinterpret_cast<decltype(&tiga_connect_mpi)>(module_symbol("mpi", "tiga_connect_mpi", "MPI"))(
        {patience_, options_.mpi_communicator}, lanes);
    if (launch_.size && *launch_.size != lanes.data->size() && !options_.mpi_communicator) {
      reject("the launcher started {} ranks, but MPI sees {}: use the launcher of the MPI that "
             "Tiga was built with, or the transport tcp",
             *launch_.size, lanes.data->size());
    }
    return job_of(std::move(lanes));
  }

  bool only_mpi_knows_the_ranks() const {
    return in_a_job() && launch_.offers_mpi && rendezvous_.empty() && launch_.rendezvous.empty();
  }

  Job over_tcp(bool neighbours_only, const Gather& other_link = {}) {
    TcpOptions tcp{.rank = launch_.rank.value_or(0),
                   .size = launch_.size.value_or(1),
                   .bind = options_.bind,
                   .token = options_.token,
                   .neighbours_only = neighbours_only,
                   .listening = hosting_.listening,
                   .patience = patience_};
    tcp.hosts = hosting_.hosts.value_or(tcp.rank == 0);
    const std::string& place = rendezvous_.empty() ? launch_.rendezvous : rendezvous_;
    Job introducer;
    if (other_link) {
      tcp.listening = [](int) {};
      invite_by(other_link, tcp);
    } else if (only_mpi_knows_the_ranks()) {
      introducer = over_mpi();
      tcp.rank = introducer->rank();
      tcp.size = introducer->size();
      tcp.listening = [&](int) { introducer->close(); };
      invite_by([&](const Buffer& own) { return comm::all_gather_bytes(*introducer, own); }, tcp);
    } else if (!launch_.size && !options_.rendezvous.empty()) {
      reject("a rendezvous needs a rank and a world size, or a launcher that gives them");
    } else if (!place.empty() && launch_.size) {
      read_rendezvous(place, bool(tcp.listening), tcp);
    } else if (tcp.size > 1) {
      reject(
          "the ranks need a rendezvous, HOST:PORT of rank 0, which TIGA_RENDEZVOUS can give too");
    } else {
      tcp.host = "localhost";
      tcp.token = fresh_token();
    }
    // No other machine could call such a host, so none needs to be let in.
    if (tcp.hosts && tcp.bind.empty() &&
        (tcp.host == "localhost" || tcp.host == "127.0.0.1" || tcp.host == "::1")) {
      tcp.bind = tcp.host;
    }
    transports::TcpJob met;
    reinterpret_cast<decltype(&tiga_connect_tcp)>(module_symbol("tcp", "tiga_connect_tcp", "TCP"))(
        tcp, met);
    address_ = met.address;
    return job_of(std::move(met.lanes));
  }

  /// Rank 0 listens on any free port, and tells the others of it and of a new secret.
  static void invite_by(const Gather& gather, TcpOptions& tcp) {
    const auto from_first = [gather](std::string text) {
      text.resize(256); // the longest host name fits
      return std::string(reinterpret_cast<const char*>(
          gather(Buffer::copy_of(text.c_str(), text.size() + 1)).data()));
    };
    const Array<std::uint64_t> hosts(gather(Array<std::uint64_t>(1, host_key()).buffer()));
    const bool one_host = std::ranges::count(hosts, hosts[0]) == tcp.size;
    tcp.hosts = tcp.rank == 0;
    tcp.token = from_first(tcp.hosts ? fresh_token() : "");
    const std::string unbound = one_host ? "127.0.0.1" : host_name();
    tcp.host = from_first(tcp.bind.empty() ? unbound : tcp.bind);
    tcp.listening = [from_first, &tcp, introduced = tcp.listening](int port) {
      tcp.port = std::stoi(from_first(std::to_string(port)));
      introduced(port);
    };
    if (!tcp.hosts) {
      tcp.listening(0);
    }
  }

  /// The ranks' own lane, on which they set up a further one.
  Job first_job(bool neighbours_only) {
    if (only_mpi_knows_the_ranks()) {
      return over_mpi();
    }
    return in_a_job() || !options_.rendezvous.empty() ? over_tcp(neighbours_only) : alone();
  }

  Job over_nccl() {
    std::map<std::string, std::string> given = options_.transport_options;
    const std::string path = given["library"];
    given.erase("library");
    if (!given.empty()) {
      reject("the transport nccl has no option {}", excerpt(given.begin()->first));
    }
    transports::NcclOptions nccl{.id = hosting_.nccl_id.value_or(""),
                                 .rank = launch_.rank.value_or(0),
                                 .size = launch_.size.value_or(1),
                                 .device = {},
                                 .patience = patience_};
    std::shared_ptr<transports::NcclLink> link;
    Job job;
    if (hosting_.nccl_id) {
      nccl.device = gpu_for(options_.gpu, 0);
      link = load_nccl(path)->connect(nccl);
      job = over_tcp(false, [&](const Buffer& own) { return link->all_gather(own); });
    } else {
      job = first_job(false);
      try {
        nccl.device = gpu_for(options_.gpu, local_rank_in(*job));
        nccl.rank = job->rank();
        nccl.size = job->size();
        const auto library = load_nccl(path);
        nccl.id = comm::broadcast(*job, nccl.rank == 0 ? library->new_id() : "", 0);
        comm::barrier(*job, "nccl"); // so that a rank without a GPU is named, and not waited for
        link = library->connect(nccl);
      } catch (...) {
        job->abort(current_error());
      }
    }
    job->wrap_data_lane([&](std::unique_ptr<comm::Transport> host_lane) {
      return link->beside(std::move(host_lane), [&watch = *job] { watch.check(); });
    });
    return job;
  }

  Job over_plugin(const std::string& name) {
    constexpr const char* entry = "tiga_transport_plugin";
    if (name != "fabric" && !std::filesystem::exists(name)) {
      reject("there is no transport plugin {}", name);
    }
    const TigaTransport& plugin = transports::checked_plugin(
        name == "fabric" ? module_symbol(name, entry, "libfabric")
                         : library_symbol(std::filesystem::absolute(name), entry),
        options_.transport_options);
    Job job = first_job(true);
    try {
      job->carry_data_on(transports::open_plugin(
          plugin, *job, {options_.transport_options, address_, !options_.bind.empty()}));
    } catch (...) {
      job->abort(current_error());
    }
    return job;
  }

  const RuntimeOptions& options_;
  const Hosting& hosting_;
  comm::Patience patience_;
  Launch launch_;
  std::string rendezvous_;
  std::string address_;
};

} // namespace

std::unique_ptr<transports::NcclLibrary> load_nccl(const std::string& path) {
  std::unique_ptr<transports::NcclLibrary> library;
  reinterpret_cast<decltype(&tiga_load_nccl)>(module_symbol("nccl", "tiga_load_nccl", "NCCL"))(
      path, library);
  return library;
}

Job connect(const RuntimeOptions& options, const Hosting& hosting) {
  return Connector(options, hosting).run();
}

} // namespace tiga::api
