"""Graphs across ranks: placements, transports and the runtime. See docs/distributed.md."""

from typing import Any

from tiga._core import PeerLost, PeerSilent
from tiga.distributed.halo import (
    HaloBuffer,
    HaloMap,
    PackedHalo,
    collective_halo_maps,
    derive_halo_map,
    destination_owner,
    exchange_halo,
    exchange_packed,
    owned_range,
    pack_halo,
    unpack_halo,
)
from tiga.distributed.placement import (
    ByDestination,
    ByLocality,
    ByOwner,
    DeviceMesh,
    GraphPlacement,
)
from tiga.distributed.providers import (
    TransportCapabilities,
    create_transport,
    discover_transports,
    get_transport_provider,
    register_transport,
    transport_conformance,
)
from tiga.distributed.runtime import DistributedRuntime, HaloCompletion, all_reduce
from tiga.distributed.transports import (
    NCCLTransport,
    NeighborTransport,
    PipeTransport,
    TCPTransport,
    nccl_unique_id,
)

__all__ = [
    "ByDestination",
    "ByLocality",
    "ByOwner",
    "DeviceMesh",
    "DistributedRuntime",
    "GraphPlacement",
    "HaloBuffer",
    "HaloCompletion",
    "HaloMap",
    "NCCLTransport",
    "NeighborTransport",
    "PackedHalo",
    "PeerLost",
    "PeerSilent",
    "PipeTransport",
    "TCPTransport",
    "TransportCapabilities",
    "all_reduce",
    "collective_halo_maps",
    "create_transport",
    "derive_halo_map",
    "destination_owner",
    "discover_transports",
    "exchange_halo",
    "exchange_packed",
    "get_transport_provider",
    "nccl_unique_id",
    "owned_range",
    "pack_halo",
    "rebalance",
    "register_transport",
    "transport_conformance",
    "unpack_halo",
]


def rebalance(positions: Any, *fields: Any) -> tuple[Any, ...]:
    """Collective. Moves points so that each rank has about as many, in a compact region.

    It gives this rank's new positions and fields, and gradients go back to the old owners.
    """
    from tiga.geometry import spread  # which builds on this package

    return spread.rebalance(positions, *fields)
