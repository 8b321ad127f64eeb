// Usage: mpirun -n 2 halo_times TRANSPORT PROVIDER PETSC_MODULE REPEATS
// Times one exchange of float64 values, with a read of each cache line that arrived. As in a real
// step, the owner has just written them, so that they are not in the reader's cache. It prints
// "PATTERN BYTES TIGA RAW PETSC", in seconds, for each repeat. PROVIDER and the module may be "".

#include <numeric>

#include "api/state.hpp"
#include "base/hash.hpp"
#include "base/module.hpp"
#include "runtime/halo_exchange.hpp"
#include "tests/bench/halo/raw_sends.hpp"

namespace tiga::bench {
namespace {

/// Makes an exchange, and returns the ghosts.
using Exchange = std::function<Array<double>()>;

double seconds_of(comm::Communicator& comm, const Exchange& exchange, const Array<double>& written,
                  std::int64_t bytes) {
  const std::int64_t calls = std::clamp<std::int64_t>((256 << 20) / bytes, 4, 5000);
  double total = 0;
  for (std::int64_t call = -2; call < calls; ++call) {
    for (std::int64_t index = 0; index < written.size(); index += 8) {
      written[index] += 1;
    }
    const double began = now();
    const Array<double> ghosts = exchange();
    for (std::int64_t index = 0; index < ghosts.size(); index += 8) {
      static_cast<void>(*static_cast<volatile double*>(&ghosts[index]));
    }
    total += call < 0 ? 0 : now() - began;
  }
  return comm::all_reduce(comm, total / static_cast<double>(calls), Fold::max);
}

/// Each rank needs one of every `spread` values of the other.
void time_halo(comm::Communicator& comm, const Swap& swap, const std::string& petsc, int repeats,
               std::int64_t bytes, std::int64_t spread) {
  const std::int64_t count = bytes / 8;
  const Array<double> owned(count * spread);
  std::iota(owned.begin(), owned.end(), comm.rank() * owned.size());
  const Array<std::int64_t> needed(count);
  for (std::int64_t ghost = 0; ghost < count; ++ghost) {
    needed[ghost] =
        ((1 - comm.rank()) * owned.size()) + (ghost * spread) + (mix(0, ghost) % spread);
  }
  const auto map =
      partition::HaloMap::request(comm, partition::Ownership::even(2 * owned.size(), 2), needed);
  runtime::HaloExchange halo(comm, map, runtime::HaloExchange::Direction::to_ghosts, {8}, 0);
  const Array<double> packed(count);
  std::ranges::transform(map.send_rows, packed.begin(), [&](auto row) { return owned[row]; });
  const Array<double> ghosts(count, 0);
  std::vector<Exchange> exchanges{[&, field = &owned.buffer()] {
                                    halo.pack({&field, 1});
                                    halo.start();
                                    comm.wait(halo.transfer());
                                    halo.unpack();
                                    return Array<double>(halo.ghosts(0));
                                  },
                                  [&] {
                                    swap(packed.buffer(), ghosts.buffer());
                                    return Array<double>(ghosts);
                                  }};
  std::function<void()> scatter;
  if (!petsc.empty()) {
    reinterpret_cast<decltype(&petsc_scatter)>(library_symbol(petsc, "petsc_scatter"))(
        owned, map.send_rows, ghosts, scatter);
    exchanges.emplace_back([&] {
      scatter();
      return Array<double>(ghosts);
    });
  }
  for (const Exchange& exchange : exchanges) {
    std::ranges::fill(ghosts, 0);
    ensure(std::ranges::equal(exchange(), needed, {}, [](double id) { return std::int64_t(id); }),
           "the right values arrive");
  }
  for (int repeat = 0; repeat < repeats; ++repeat) {
    std::string line = fmt::format("{} {}", spread == 1 ? "consecutive" : "scattered", bytes);
    for (const Exchange& exchange : exchanges) {
      const bool is_raw = &exchange == &exchanges[1];
      line += fmt::format(" {}", seconds_of(comm, exchange, is_raw ? packed : owned, bytes));
    }
    if (comm.rank() == 0) {
      fmt::print("{}\n", line);
    }
  }
}

void time_halos(const std::vector<std::string>& arguments) {
  const std::string& provider = arguments.at(2);
  RuntimeOptions options{.transport = arguments.at(1), .threads = 1};
  if (!provider.empty()) {
    options.transport_options["provider"] = provider;
  }
  Runtime runtime(options);
  comm::Communicator& comm = runtime.state()->comm;
  const Swap swap = raw_sends(comm, provider);
  for (const std::int64_t spread : {1, 4}) {
    for (std::int64_t bytes = 1 << 10; bytes <= 64 << 20; bytes *= 16) {
      time_halo(comm, swap, arguments.at(3), std::stoi(arguments.at(4)), bytes, spread);
    }
  }
}

} // namespace
} // namespace tiga::bench

int main(int count, char** arguments) {
  try {
    tiga::bench::time_halos({arguments, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
