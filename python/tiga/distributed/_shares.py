"""What a rank has of a placed graph inside a runtime."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tiga import _core
from tiga._families import family_of
from tiga._function import GRAPH, SPACES
from tiga.distributed.placement import ByDestination, DeviceMesh, GraphPlacement, Parts
from tiga.distributed.runtime import (
    CollectiveSite,
    DistributedRuntime,
    NoRuntimeError,
    active_runtime,
)
from tiga.dtypes import Device

Counts = tuple[int, int, int]  # of sources, destinations and edges


class Share:
    """A rank's rows of a graph of `counts`, which it shares with the others of its `team`."""

    def __init__(
        self,
        runtime: DistributedRuntime,
        core: _core.Graph,
        counts: Counts,
        team: Sequence[int],
        edges: Callable[[], _core.Selection | _core.Stretch],
        device: Device,
        vertices: Sequence[_core.Selection | _core.Stretch] = (),
    ) -> None:
        self.core = core
        self.rank = runtime.rank
        extents = dict(zip(SPACES, core.counts(), strict=True))
        self.site = CollectiveSite(runtime, {GRAPH: core}, extents, device)
        self.graph: Any = None  # the rows as a Graph, which makes that itself
        self._counts = counts
        self._team = team
        vertices = vertices or [
            _core.Selection.of_vertices(core, at == 0, counts[at]) for at in (0, 1)
        ]
        self._vertices, self._edges = vertices, functools.cache(edges)
        self._gatherings: dict[int, tuple[_core.Extension, _core.Selection]] = {}

    def _checked(self, value: Any, space: int, counts: Counts, holder: str) -> Any:
        family = family_of(value, "the field")
        family.check(value, "the field")
        if tuple(value.shape[:1]) != (counts[space],):
            raise ValueError(
                f"the field has the shape {tuple(value.shape)}, but {holder} "
                f"{counts[space]} {SPACES[space]}"
            )
        return family

    def shard(self, value: Any, space: int) -> Any:
        family = self._checked(value, space, self._counts, "the graph has")
        return family.linear(value, (self._vertices[space] if space < 2 else self._edges()).apply)

    def unshard(self, value: Any, space: int) -> Any:
        family = self._checked(value, space, self.core.counts(), f"rank {self.rank} owns")
        if space not in self._gatherings:
            job = self.site.job()
            self._gatherings[space] = _core.gathering(job, self.core, space == 0, self._team)
        extension, order = self._gatherings[space]
        return family.linear(self._extended(value, extension), order.apply)

    def with_ghosts(self, value: Any) -> Any:
        """A source field, with a row for each local source id."""
        return self._extended(value, _core.Extension.by_ghosts(self.core))

    def _extended(self, value: Any, extension: _core.Extension) -> Any:
        return family_of(value, "the field").linear(
            value, lambda rows, adjoint: extension.apply(self.site.job(), rows, adjoint)
        )


class Placed:
    """Finds a graph's share in the active runtime, and takes it there on first use.

    A graph that was joined from the ranks' rows has no `whole`, and only its first share.
    """

    def __init__(
        self,
        placement: GraphPlacement,
        whole: _core.Graph | None,
        device: Device,
        parts: Callable[[], Parts] | None = None,
    ) -> None:
        def choose() -> Parts:
            assert whole is not None
            return placement.partition._parts(whole, len(placement._team(0)))

        self.placement = placement
        self.parts = functools.cache(parts or choose)
        self._whole = whole
        self._device = device

    @classmethod
    def of_own_rows(cls, runtime: DistributedRuntime, core: _core.Graph, device: Device) -> Placed:
        """Collective. For a graph of each rank's rows in turn, of which `core` is this one's."""
        job, counts = runtime._job(), core.whole_counts()
        mesh = DeviceMesh(device.type.value, job.size)
        placed = cls(GraphPlacement(mesh, ByDestination(), "auto"), None, device)
        edges = _core.Stretch.of(_core.edges_before(job, core), core.counts()[2], counts[2])
        runtime._shares[placed] = Share(
            runtime, core, counts, range(job.size), lambda: edges, device
        )
        return placed

    def transposed(self, whole: _core.Graph) -> Placed:
        """Every node keeps its owner."""
        parts = self.parts
        return Placed(self.placement, whole, self._device, lambda: (parts()[1], parts()[0]))

    def share(self) -> Share:
        runtime = active_runtime()
        share: Share | None = runtime._shares.get(self)
        if share is None:
            with runtime._collective() as job:
                share = runtime._shares[self] = self._take(runtime, job)
        return share

    def _take(self, runtime: DistributedRuntime, job: _core.Job) -> Share:
        if self._whole is None:
            raise NoRuntimeError(
                "a graph from from_local_csr works only in the runtime that made it"
            )
        self._check_mesh(job)
        team = self.placement._team(job.rank)
        core, edges = _core.take_share(job, self._whole, *self.parts(), team)
        return Share(runtime, core, self._whole.counts(), team, edges, self._device)

    def _check_mesh(self, job: _core.Job) -> None:
        mesh = self.placement.mesh
        if mesh.size != job.size:
            raise ValueError(f"the mesh has {mesh.size} ranks, but the runtime has {job.size}")
        if mesh.device_type != self._device.type.value:
            raise ValueError(
                f"the mesh is of {mesh.device_type}, but the graph is on {self._device}"
            )


class PlacedStore(Placed):
    """Each rank pages its own range of a store's rows."""

    def __init__(
        self, placement: GraphPlacement, store: _core.Store, counts: Counts, device: Device
    ) -> None:
        super().__init__(
            placement,
            None,
            device,
            lambda: placement.partition._parts(store.whole(), placement.mesh.size),
        )
        self._store = store
        self._counts = counts

    def _take(self, runtime: DistributedRuntime, job: _core.Job) -> Share:
        self._check_mesh(job)
        core, firsts = self._store.take_rows(job, getattr(self.placement.partition, "balance", ""))
        *vertices, edges = map(_core.Stretch.of, firsts, core.counts(), self._counts)
        return Share(
            runtime, core, self._counts, range(job.size), lambda: edges, self._device, vertices
        )
