#include "comm/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/host.hpp"
#include "base/memory.hpp"
#include "comm/collectives.hpp"

namespace tiga::comm {
namespace {

struct stat status_of(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) {
    fail("cannot use shared memory: {}", system_message(errno));
  }
  return status;
}

/// It is mapped over a buffer of the usual kind, which is aligned for huge pages.
Buffer mapped(const File& file) {
  const auto size = static_cast<std::size_t>(status_of(file).st_size);
  const Buffer place = Buffer::allocate(std::max(size, huge_page));
  if (mmap(place.data(), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.descriptor(),
           0) == MAP_FAILED) {
    fail("cannot map {} bytes of shared memory: {}", size, system_message(errno));
  }
  return place.slice(0, size);
}

} // namespace

SharedSegment::SharedSegment(std::size_t size)
    : file_(memfd_create("tiga-halo", MFD_CLOEXEC), "shared memory") {
  if (file_.descriptor() < 0 ||
      fallocate(file_.descriptor(), 0, 0, static_cast<off_t>(size)) != 0) {
    fail("cannot allocate {} bytes of shared memory: {}; TIGA_SHARED_MEMORY=0 does without", size,
         system_message(errno));
  }
  bytes_ = mapped(file_);
  std::fill_n(bytes_.data(), size, std::byte{0});
  // Shared memory gets huge pages only by this advice of Linux 6.1, and works without them.
  constexpr int collapse = 25;
  madvise(bytes_.data(), size / huge_page * huge_page, collapse);
}

SharedSegment::Handle SharedSegment::handle() const {
  return {getpid(), file_.descriptor(), status_of(file_).st_ino};
}

Buffer SharedSegment::map(const Handle& handle) {
  const std::string path = fmt::format("/proc/{}/fd/{}", handle.process, handle.descriptor);
  const File file(open(path.c_str(), O_RDWR | O_CLOEXEC), path);
  if (file.descriptor() < 0 || status_of(file).st_ino != handle.inode) {
    fail(PeerFault::connection, "cannot open the shared memory of process {}", handle.process);
  }
  return mapped(file);
}

std::vector<bool> find_memory_sharers(Communicator& comm, bool want) {
  struct Offer {
    std::uint64_t host = host_key();
    SharedSegment::Handle sample;
  };
  // Shared memory is a file, and so falls under a limit on the size of files.
  rlimit file_size{};
  bool works = want && comm.size() > 1 && getrlimit(RLIMIT_FSIZE, &file_size) == 0 &&
               file_size.rlim_cur == RLIM_INFINITY;
  const auto attempt = [&](FunctionRef<void()> step) {
    try {
      works ? step() : void();
    } catch (const Error&) {
      works = false;
    }
  };
  Offer own;
  std::optional<SharedSegment> sample;
  attempt([&] { own.sample = sample.emplace(1).handle(); });
  const Array<Offer> offers = all_gather(comm, own);
  std::vector<bool> sharers(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) {
    sharers[rank] = rank != comm.rank() && offers[rank].host == own.host;
    if (sharers[rank]) {
      attempt([&] { SharedSegment::map(offers[rank].sample); });
    }
  }
  const bool all_can = std::ranges::count(all_gather(comm, works), true) == comm.size();
  return all_can ? sharers : std::vector<bool>(comm.size());
}

} // namespace tiga::comm
