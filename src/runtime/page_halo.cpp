#include "runtime/page_halo.hpp"

#include "device/memory.hpp"
#include "device/rows.hpp"

namespace tiga::runtime {
namespace {

/// Where the rows of an array are picked out.
Device place_of(const Buffer& array) {
  return array.device().is_disk() ? Device() : array.device();
}

} // namespace

Buffer gathered(const Buffer& array, const IndexArray& rows, std::size_t row_bytes, Device device) {
  const Buffer picked = device::passing_buffer(place_of(array), rows.size() * row_bytes);
  device::gather_rows(picked, array, device::on_device(picked.device(), rows), row_bytes);
  return picked.to(device);
}

PageHalo::PageHalo(comm::Communicator& comm, const partition::Ownership& sources,
                   const Array<std::uint64_t>& ascending, std::uint64_t signature)
    : comm_(comm), stamp_(comm.enter_call(signature)), sources_(ascending.size()) {
  const auto place = [&](std::uint64_t id) {
    return std::ranges::lower_bound(ascending, id) - ascending.begin();
  };
  for (int distance = 0; distance < comm.size(); ++distance) {
    const int owner = (comm.rank() + distance) % comm.size();
    const int reader = (comm.rank() + comm.size() - distance) % comm.size();
    const std::int64_t first = place(sources.begin(owner));
    const Array<std::uint32_t> asked(place(sources.end(owner)) - first);
    std::ranges::transform(ascending.slice(first, asked.size()), asked.begin(),
                           [begin = sources.begin(owner)](std::uint64_t id) { return id - begin; });
    Array<std::uint32_t> wanted = asked;
    if (distance > 0) {
      const Array<std::int64_t> count(1);
      trade({owner, Array<std::int64_t>(1, asked.size()).buffer()}, {reader, count.buffer()});
      wanted = Array<std::uint32_t>(count[0]);
      trade({owner, asked.buffer()}, {reader, wanted.buffer()});
    }
    turns_.push_back({owner, first, asked.size(), reader, IndexArray(wanted)});
  }
}

void PageHalo::trade(const comm::Message& sent, const comm::Message& received) {
  comm_.exchange({&sent, 1}, {&received, 1}, stamp_);
  comm_.finish(received.bytes.device());
  bytes_sent_ += static_cast<std::int64_t>(sent.bytes.size());
}

Buffer PageHalo::gather(const Buffer& owned, std::size_t row_bytes, Device device) {
  if (turns_.size() == 1) {
    return gathered(owned, turns_[0].wanted, row_bytes, device);
  }
  Buffer all = device::passing_buffer(device, sources_ * row_bytes);
  for (const Turn& turn : turns_) {
    const Buffer sent = gathered(owned, turn.wanted, row_bytes, device);
    const Buffer part = all.slice(turn.first * row_bytes, turn.count * row_bytes);
    turn.owner == comm_.rank() ? device::copy(part, sent)
                               : trade({turn.reader, sent}, {turn.owner, part});
  }
  return all;
}

void PageHalo::fold_back(const Buffer& owned, const Buffer& rows, Fold fold, DType dtype,
                         std::int64_t width) {
  const std::size_t row_bytes = width * size_of(dtype);
  for (const Turn& turn : turns_) {
    Buffer part = rows.slice(turn.first * row_bytes, turn.count * row_bytes);
    if (turn.owner != comm_.rank()) {
      const Buffer received = device::passing_buffer(rows.device(), turn.wanted.size() * row_bytes);
      trade({turn.owner, part}, {turn.reader, received});
      part = received;
    }
    device::fold_rows(fold, dtype, owned, part.to(place_of(owned)),
                      device::on_device(place_of(owned), turn.wanted), width);
  }
}

} // namespace tiga::runtime
