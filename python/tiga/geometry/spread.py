"""Points of which each rank has its own."""

from __future__ import annotations

from typing import Any

from tiga import _core
from tiga._families import family_of
from tiga.distributed._shares import Placed
from tiga.distributed.placement import GraphPlacement
from tiga.distributed.runtime import active_runtime, all_reduce
from tiga.geometry.found import FoundGraph
from tiga.geometry.live import array_of, check_points
from tiga.geometry.radius import WithinRadius
from tiga.graph import Graph
from tiga.native.creation import tensor


class SpreadRadius(WithinRadius):
    """A radius graph among the points of all ranks. Each use is collective."""

    def __init__(self, own: WithinRadius, placement: GraphPlacement) -> None:
        if own.metric or own.select or len(own.cutoff.shape) > 1:
            raise ValueError(
                "a placed radius graph takes no metric, select or cutoff for each pair"
            )
        if len(placement._team(0)) != placement.mesh.size:
            raise ValueError("a radius graph is spread over all ranks of a mesh")
        super().__init__(
            own.positions, own.cutoff, own.exclude_self, None, None, None, own.periodic
        )
        self._placed = self._wanted = Placed(placement, None, self.device)
        self._known: tuple[object, FoundGraph] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        own = WithinRadius(*super().__reduce__()[1])
        return SpreadRadius, (own, self.placement)

    def _now(self) -> Graph:
        runtime = active_runtime()
        with runtime._collective() as job:
            self._wanted._check_mesh(job)
            arrays = self._views()
        key, found = self._known or (None, None)
        present = self._key_of(arrays)
        is_known = found is not None and key == present and found._placed in runtime._shares
        is_known = bool(all_reduce(tensor(int(is_known)), "min").tolist())
        if found is None or not is_known:
            found = self._known = None  # so that the search can use its memory
            core, shifts = _core.within_across(
                job, arrays[0], arrays[1], arrays[2], self.exclude_self
            )
            ends = {"position": self.positions}
            found = FoundGraph(core, shifts, (ends, ends), self.device, self.periodic)
            found._placed = Placed.of_own_rows(runtime, core, self.device)
            self._known = present, found
        self._note_search(found.num_edges, is_known)
        return found

    def _own_share(self) -> Any:
        return self._now()._own_share()

    def transpose(self) -> Graph:
        raise ValueError("a placed radius graph cannot be transposed")

    def resolve_csr(self) -> tuple[Any, Any]:
        raise ValueError("no rank has all edges of a placed radius graph")


def rebalance(positions: Any, *fields: Any) -> tuple[Any, ...]:
    runtime = active_runtime()
    with runtime._collective() as job:
        check_points(positions, "positions")
        for number, field in enumerate(fields):
            family_of(field, what := f"field {number}").check(field, what)
            if tuple(field.shape[:1]) != tuple(positions.shape[:1]):
                raise ValueError(
                    f"{what} has the shape {tuple(field.shape)}, but this rank has "
                    f"{positions.shape[0]} points"
                )
    migration = _core.Migration.of_points(job, array_of(positions))

    def move(rows: _core.Array, adjoint: bool) -> _core.Array:
        return migration.apply(runtime._job(), rows, adjoint)

    return tuple(family_of(each, "a field").linear(each, move) for each in (positions, *fields))
