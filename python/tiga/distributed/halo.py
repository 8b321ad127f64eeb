"""Halo maps of the even split, and their exchange as plain bytes."""

from __future__ import annotations

import array
import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tiga import _core
from tiga._arguments import integer, place_in_job
from tiga.distributed.transports import NeighborTransport, exchange_bytes

Ids = tuple[int, ...]
Bytes = bytes | bytearray | memoryview


def owned_range(num_entities: int, world_size: int, rank: int) -> tuple[int, int]:
    """A rank's nodes in the even split. The first ranks get any that are left over."""
    rank, world_size = place_in_job(rank, world_size)
    each, left_over = divmod(integer(num_entities, "num_entities", 0), world_size)
    begin = rank * each + min(rank, left_over)
    return begin, begin + each + (rank < left_over)


def destination_owner(entity: int, num_entities: int, world_size: int) -> int:
    """The inverse of `owned_range`."""
    each, left_over = divmod(num_entities, integer(world_size, "world_size", 1))
    entity = integer(entity, "the id", 0, num_entities)
    in_longer_range = entity < left_over * (each + 1)
    return entity // (each + 1) if in_longer_range else (entity - left_over) // each


@dataclass(frozen=True)
class HaloMap:
    """Peers and ids ascend, and a peer with nothing to trade is left out."""

    rank: int
    world_size: int
    owned_begin: int
    owned_end: int
    ghost_ids: Ids
    receive_from: tuple[tuple[int, Ids], ...]
    send_to: tuple[tuple[int, Ids], ...]

    @property
    def owned_entities(self) -> int:
        return self.owned_end - self.owned_begin

    @property
    def ghost_entities(self) -> int:
        return len(self.ghost_ids)

    def bytes_for(self, itemsize: int, trailing_elements: int = 1) -> int:
        """The size of the ghosts."""
        elements = integer(trailing_elements, "trailing_elements", 1)
        return self.ghost_entities * integer(itemsize, "itemsize", 1) * elements


@dataclass(frozen=True)
class HaloBuffer:
    ids: Ids
    data: bytes
    element_bytes: int

    def value_bytes(self, entity: int) -> bytes:
        row = bisect.bisect_left(self.ids, entity)
        if self.ids[row : row + 1] != (entity,):
            raise KeyError(entity)
        return self.data[row * self.element_bytes : (row + 1) * self.element_bytes]


@dataclass(frozen=True)
class PackedHalo:
    messages: tuple[tuple[int, Ids, bytes], ...]  # each with its peer and the ids of its rows
    element_bytes: int


class _Split:
    """A checked square graph."""

    def __init__(
        self, row_ptr: Iterable[int], col_idx: Iterable[int], nodes: int, ranks: int
    ) -> None:
        self.starts, self.sources = array.array("q", row_ptr), array.array("q", col_idx)
        self.nodes, self.ranks = integer(nodes, "num_entities", 0), integer(ranks, "world_size", 1)
        if len(self.starts) != nodes + 1:
            raise ValueError(f"row_ptr has {len(self.starts)} entries, but must have {nodes + 1}")
        _core.Graph.from_csr(_core.Array.view(self.starts), _core.Array.view(self.sources), nodes)

    def receives(self, rank: int) -> dict[int, Ids]:
        begin, end = owned_range(self.nodes, self.ranks, rank)
        read = sorted(set(self.sources[self.starts[begin] : self.starts[end]]))
        by_owner, first = {}, 0
        while first < len(read):
            owner = destination_owner(read[first], self.nodes, self.ranks)
            last = bisect.bisect_left(read, owned_range(self.nodes, self.ranks, owner)[1])
            by_owner[owner], first = tuple(read[first:last]), last
        by_owner.pop(rank, None)
        return by_owner

    def map(self, rank: int, receives: dict[int, Ids], requests: Iterable[Ids]) -> HaloMap:
        return HaloMap(
            rank,
            self.ranks,
            *owned_range(self.nodes, self.ranks, rank),
            tuple(itertools.chain(*receives.values())),
            tuple(receives.items()),
            tuple((peer, ids) for peer, ids in enumerate(requests) if ids and peer != rank),
        )


def derive_halo_map(
    row_ptr: Sequence[int],
    col_idx: Sequence[int],
    *,
    num_entities: int,
    world_size: int,
    rank: int,
    peer_requests: Sequence[Sequence[int]] | None = None,
) -> HaloMap:
    """`peer_requests[p]` has the ids that rank p needs of this one. Without them it sends none."""
    split = _Split(row_ptr, col_idx, num_entities, world_size)
    begin, end = owned_range(num_entities, world_size, rank)
    if peer_requests is not None and len(peer_requests) != world_size:
        raise ValueError(f"peer_requests has {len(peer_requests)} entries for {world_size} ranks")
    requests = [tuple(sorted(set(array.array("q", ids)))) for ids in peer_requests or ()]
    for peer, ids in enumerate(requests):
        if ids and not begin <= ids[0] <= ids[-1] < end:
            raise ValueError(f"rank {peer} requests ids that rank {rank} does not own")
    return split.map(rank, split.receives(rank), requests)


def collective_halo_maps(
    row_ptr: Sequence[int], col_idx: Sequence[int], *, num_entities: int, world_size: int
) -> tuple[HaloMap, ...]:
    """The maps of all ranks. It does not communicate."""
    split = _Split(row_ptr, col_idx, num_entities, world_size)
    receives = [split.receives(rank) for rank in range(world_size)]
    return tuple(
        split.map(rank, own, (theirs.get(rank, ()) for theirs in receives))
        for rank, own in enumerate(receives)
    )


def pack_halo(halo: HaloMap, data: Bytes, *, element_bytes: int) -> PackedHalo:
    size, owned = integer(element_bytes, "element_bytes", 1), bytes(memoryview(data))
    if len(owned) != halo.owned_entities * size:
        raise ValueError(
            f"the data has {len(owned)} bytes, but rank {halo.rank} owns "
            f"{halo.owned_entities} entities of {size}"
        )

    def rows(ids: Ids) -> bytes:
        starts = ((each - halo.owned_begin) * size for each in ids)
        return b"".join(owned[start : start + size] for start in starts)

    return PackedHalo(tuple((peer, ids, rows(ids)) for peer, ids in halo.send_to), size)


def messages_of(
    halo: HaloMap, packed: PackedHalo, transport: NeighborTransport
) -> tuple[list[tuple[int, bytes]], list[tuple[int, int]]]:
    """What to send to each peer, and how many bytes each will send."""
    if (transport.rank, transport.world_size) != (halo.rank, halo.world_size):
        raise ValueError(
            f"the halo is for rank {halo.rank} of {halo.world_size}, but the transport is rank "
            f"{transport.rank} of {transport.world_size}"
        )
    return (
        [(peer, data) for peer, _, data in packed.messages],
        [(peer, len(ids) * packed.element_bytes) for peer, ids in halo.receive_from],
    )


def as_packed(halo: HaloMap, received: Sequence[bytes], element_bytes: int) -> PackedHalo:
    pairs = zip(halo.receive_from, received, strict=True)
    return PackedHalo(tuple((peer, ids, data) for (peer, ids), data in pairs), element_bytes)


def exchange_packed(
    halo: HaloMap, packed: PackedHalo, *, transport: NeighborTransport
) -> PackedHalo:
    """Collective. Returns what the peers packed for this rank."""
    received = exchange_bytes(transport, *messages_of(halo, packed, transport))
    return as_packed(halo, received, packed.element_bytes)


def unpack_halo(halo: HaloMap, received: PackedHalo) -> HaloBuffer:
    messages, size = sorted(received.messages), received.element_bytes
    if [(peer, ids, len(data)) for peer, ids, data in messages] != [
        (peer, ids, len(ids) * size) for peer, ids in halo.receive_from
    ]:
        raise ValueError(f"the messages are not those that rank {halo.rank}'s halo receives")
    return HaloBuffer(halo.ghost_ids, b"".join(data for *_, data in messages), size)


def exchange_halo(
    halo: HaloMap, owned_data: Bytes, *, element_bytes: int, transport: NeighborTransport
) -> HaloBuffer:
    """Collective. `owned_data` has the owned entities, from `owned_begin` on."""
    packed = pack_halo(halo, owned_data, element_bytes=element_bytes)
    return unpack_halo(halo, exchange_packed(halo, packed, transport=transport))
