#include "tests/comm/conformance.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "comm/collectives.hpp"
#include "tests/support/support.hpp"

namespace tiga::test {
namespace {

void check_collectives(comm::Communicator& comm) {
  const std::int64_t rank = comm.rank();
  const std::int64_t size = comm.size();
  std::vector<std::int64_t> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  CHECK(std::ranges::equal(comm::all_gather(comm, rank), ranks));
  CHECK(comm::all_reduce(comm, rank + 1, Fold::sum) == size * (size + 1) / 2);
  CHECK(comm::all_reduce(comm, -rank, Fold::min) == 1 - size);

  const float sum = comm::all_reduce(comm, 1.0F / static_cast<float>((rank * rank) + 3), Fold::sum);
  CHECK(std::ranges::count(comm::all_gather(comm, sum), sum) == size);
  for (int root = 0; root < size; ++root) {
    CHECK(comm::broadcast(comm, std::string(rank * 50, 'a'), root).size() == root * 50);
  }
}

/// Rank r sends (r + peer) % 3 times 700 numbers to each peer, so some messages are absent.
void check_route(comm::Communicator& comm) {
  std::vector<std::int64_t> counts;
  std::vector<int> outgoing;
  std::vector<int> expected;
  for (int peer = 0; peer < comm.size(); ++peer) {
    counts.push_back(std::int64_t{700} * ((comm.rank() + peer) % 3));
    for (int row = 0; row < counts.back(); ++row) {
      outgoing.push_back((10'000 * row) + (100 * comm.rank()) + peer);
      expected.push_back((10'000 * row) + (100 * peer) + comm.rank());
    }
  }
  const comm::Route route(comm, counts);
  const Array<int> arrived = route.deliver(Array<int>::copy_of(outgoing));
  CHECK(std::ranges::equal(arrived, expected));
  CHECK(std::ranges::equal(route.reversed().deliver(arrived), outgoing));
}

void check_batches_in_flight(comm::Communicator& comm) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  std::vector<comm::Transfer> transfers;
  std::vector<Array<int>> arrived;
  for (int batch = 0; batch < 3; ++batch) {
    const comm::Message send{next, Array<int>(batch, comm.rank() + batch).buffer()};
    const comm::Message receive{previous, arrived.emplace_back(batch).buffer()};
    transfers.emplace_back(comm.transport()).start({&send, 1}, {&receive, 1}, comm.enter_call(0));
  }
  for (int batch = 2; batch >= 0; --batch) {
    comm.wait(transfers[batch]);
    CHECK(std::ranges::count(arrived[batch], previous + batch) == batch);
  }
}

void check_agreed_error(comm::Communicator& comm) {
  const int first = comm.size() / 2;
  try {
    comm::agree(comm, [&] {
      if (comm.rank() >= first) {
        reject("rank {} objects", comm.rank());
      }
    });
    FAIL_CHECK("no error arrived");
  } catch (const Error& error) {
    CHECK(error.what() == fmt::format("rank {} objects", first));
    CHECK(error.origin() == first);
    CHECK(error.kind() == ErrorKind::input);
  }
}

} // namespace

void check_transport(comm::Communicator& comm) {
  check_agreed_error(comm); // first, since the communicator must be usable afterwards
  check_collectives(comm);
  check_route(comm);
  if (comm.size() > 1) {
    check_batches_in_flight(comm);
    check_long_message(comm,
                       std::min<std::size_t>(3000 * comm.transport().largest_message, 5 << 20));
  }
}

void check_long_message(comm::Communicator& comm, std::size_t bytes) {
  const auto number = [](int rank, std::int64_t index) { return index * 3 + rank; };
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  const Array<std::int64_t> sent(static_cast<std::int64_t>(bytes / 8));
  const Array<std::int64_t> arrived(sent.size());
  for (std::int64_t index = 0, *to = sent.data(), count = sent.size(); index < count; ++index) {
    to[index] = number(comm.rank(), index);
  }
  const comm::Message send{(comm.rank() + 1) % comm.size(), sent.buffer()};
  const comm::Message receive{previous, arrived.buffer()};
  comm.exchange({&send, 1}, {&receive, 1}, comm.enter_call(bytes));
  std::int64_t right = 0;
  for (const std::int64_t value : arrived) {
    right += value == number(previous, right) ? 1 : 0;
  }
  CHECK(right == sent.size());
}

void fall_out_of_step(comm::Communicator& comm, std::string_view how) {
  const bool odd_one = comm.rank() == 1;
  if (odd_one && how == "error") {
    comm.abort(Error(ErrorKind::failure, "rank 1 gives up"));
  }
  if (!odd_one || how != "skip") {
    const Array<double> values(odd_one && how == "size" ? 3 : 2, 1);
    comm::all_reduce(comm, values.buffer(), Buffer::allocate(values.buffer().size()),
                     DType::float64, odd_one && how == "call" ? Fold::max : Fold::sum);
  }
  comm.close();
}

} // namespace tiga::test
