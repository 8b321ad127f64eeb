#include "transports/fabric/endpoint.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <rdma/fi_cm.h>

#include "base/fail.hpp"

namespace tiga::transports::fabric {
namespace {

/// The providers that fit, best first. `source` is an address of this machine, or null.
Owned<fi_info> offers(const char* provider, const char* source) {
  const Owned<fi_info> hints(fi_allocinfo());
  hints->caps = FI_TAGGED;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->mem_tag_format = (std::uint64_t{1} << tag_bits) - 1;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = provider == nullptr ? nullptr : strdup(provider);
  fi_info* found = nullptr;
  fi_getinfo(FI_VERSION(1, 9), source, nullptr, source == nullptr ? 0 : FI_SOURCE, hints.get(),
             &found);
  return Owned<fi_info>(found);
}

/// "tcp" for "tcp;ofi_rxm".
std::string_view core_of(const fi_info& info) {
  const std::string_view name = info.fabric_attr->prov_name;
  return name.substr(0, name.find(';'));
}

Owned<fi_info> choose_provider(const TigaJob& job) {
  const char* wanted = job.option(&job, "provider");
  const Owned<fi_info> all = offers(wanted, nullptr);
  const fi_info* best = all.get();
  while (best != nullptr && core_of(*best) == "shm" && job.on_one_host == 0) {
    best = best->next;
  }
  if (best == nullptr) {
    fail("libfabric has no provider {}that can carry this job's messages; fi_info lists its own",
         wanted == nullptr ? "" : excerpt(wanted) + ' ');
  }
  // A provider on the system's sockets would otherwise guess an interface. An RDMA card has a
  // network of its own, and is bound only on request.
  constexpr std::array<std::string_view, 4> on_sockets{"tcp", "net", "udp", "sockets"};
  const bool has_ip = best->addr_format == FI_SOCKADDR || best->addr_format == FI_SOCKADDR_IN ||
                      best->addr_format == FI_SOCKADDR_IN6;
  if (!has_ip || *job.address == '\0' ||
      (job.bound == 0 && std::ranges::count(on_sockets, core_of(*best)) == 0)) {
    return Owned<fi_info>(fi_dupinfo(best));
  }
  Owned<fi_info> placed = offers(best->fabric_attr->prov_name, job.address);
  if (!placed) {
    fail("libfabric's provider {} cannot use the address {}", core_of(*best), job.address);
  }
  return placed;
}

template <class Object, class Open> Owned<Object> opened(std::string_view call, Open open) {
  Object* object = nullptr;
  check(open(&object), call);
  return Owned<Object>(object);
}

void learn_addresses(const TigaJob& job, const Endpoint& own) {
  struct Card {
    std::array<char, 256> address{};
    std::array<char, 64> provider{};
  };
  Card card;
  std::size_t length = card.address.size();
  check(fi_getname(&own.endpoint->fid, card.address.data(), &length), "fi_getname");
  std::strncpy(card.provider.data(), own.info->fabric_attr->prov_name, card.provider.size() - 1);
  std::vector<Card> cards(job.size);
  check(-job.all_gather(&job, &card, cards.data(), sizeof card), "gathering the addresses");
  for (int rank = 0; rank < job.size; ++rank) {
    if (cards[rank].provider != card.provider) {
      fail("it chose the provider {}, and rank {} chose {}; name one that all have",
           card.provider.data(), rank, cards[rank].provider.data());
    }
    fi_addr_t place = FI_ADDR_NOTAVAIL;
    check(fi_av_insert(own.addresses.get(), cards[rank].address.data(), 1, &place, 0, nullptr),
          "fi_av_insert");
    if (place != static_cast<fi_addr_t>(rank)) {
      fail("libfabric does not take the address of rank {}", rank);
    }
  }
}

} // namespace

void check(std::int64_t result, std::string_view call) {
  if (result < 0) {
    fail("{} failed: {}", call, fi_strerror(static_cast<int>(-result)));
  }
}

Endpoint::Endpoint(const TigaJob& job) : info(choose_provider(job)) {
  fi_av_attr table{};
  table.type = FI_AV_TABLE;
  table.count = job.size;
  fi_cq_attr queue{};
  queue.format = FI_CQ_FORMAT_TAGGED;
  queue.size = info->tx_attr->size + info->rx_attr->size;
  fabric = opened<fid_fabric>("fi_fabric",
                              [&](auto to) { return fi_fabric(info->fabric_attr, to, nullptr); });
  domain = opened<fid_domain>(
      "fi_domain", [&](auto to) { return fi_domain(fabric.get(), info.get(), to, nullptr); });
  addresses = opened<fid_av>(
      "fi_av_open", [&](auto to) { return fi_av_open(domain.get(), &table, to, nullptr); });
  completions = opened<fid_cq>(
      "fi_cq_open", [&](auto to) { return fi_cq_open(domain.get(), &queue, to, nullptr); });
  endpoint = opened<fid_ep>(
      "fi_endpoint", [&](auto to) { return fi_endpoint(domain.get(), info.get(), to, nullptr); });
  check(fi_ep_bind(endpoint.get(), &addresses->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint.get(), &completions->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint.get()), "fi_enable");
  learn_addresses(job, *this);
}

} // namespace tiga::transports::fabric
