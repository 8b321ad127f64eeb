"""The edges that a search found, and the fields that their positions give them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tiga import _core, math
from tiga._binding import Fields, makers_of
from tiga._eager import converted
from tiga._families import Family, family_of, find_family
from tiga.dtypes import Device
from tiga.graph import ROLES, Graph, Roles

Makers = Mapping[str, Callable[[], Any]]
Callback = Callable[[Fields, Fields, Fields], Any]

# A kernel's call has the graph's own fields too, under names with this prefix.
_OWN = "graph."


def displacement(source: Any, destination: Any, shift: Any, cell: Any) -> Any:
    """For traced values and for real ones. Without a periodic axis `shift` is None."""
    if shift is None:
        return source - destination
    shift = shift.to(source.dtype)
    cell = converted(cell, find_family(source) or family_of(cell, "periodic"))
    if cell.ndim == 2:
        return (source - destination) + math.matmul(shift, cell)
    return (source - destination) + shift * math.where(math.isinf(cell), 0.0, cell)


def _as(family: Family, value: Any, name: str) -> Any:
    if getattr(value, "requires_grad", False) and find_family(value) is not family:
        raise TypeError(f"the graph's {name} gets no gradient from {family.name} fields")
    return converted(value, family)


class FoundGraph(Graph):
    """A radius or kNN graph as it is during one call."""

    def __init__(
        self,
        core: _core.Graph,
        shifts: _core.Array | None,
        ends: tuple[Mapping[str, Any], Mapping[str, Any]],
        device: Device,
        cell: Any = None,
        metric: Callback | None = None,
    ) -> None:
        """`ends` has the fields of the sources and of the destinations, with their `position`."""
        family = family_of(ends[1]["position"], "positions")
        super().__init__(core, family=family, device=device)
        of_edges = {} if shifts is None else {"shift": family.wrap(shifts.to(device.gpu))}
        self._own_fields = *ends, of_edges
        self._cell, self._metric = cell, metric

    def _of_share(self, core: _core.Graph) -> Graph:
        rows = object.__new__(FoundGraph)  # which has this rank's rows already
        vars(rows).update(vars(self), _placed=None)
        return rows

    def _with_own_fields(self, roles: Roles) -> Roles:
        if not all(isinstance(fields, Mapping) for fields in roles):
            return roles  # the checks say what is wrong
        for name in ("displacement", "distance"):
            if name in roles[2]:
                raise ValueError(f"the graph gives each edge its {name}, so it cannot be bound")
        given = (find_family(value) for fields in roles for value in fields.values())
        family = next(filter(None, given), self._family)
        whole: Any = tuple(
            {**fields, **{_OWN + name: _as(family, value, name) for name, value in own.items()}}
            for fields, own in zip(roles, self._own_fields, strict=True)
        )
        return whole  # type: ignore[no-any-return]

    def _for_edge_function(self, *fields: Any) -> tuple[Any, ...]:
        def makers(role: int, wanted: bool) -> Makers:
            return {
                name.removeprefix(_OWN): functools.partial(getattr, fields[role], name)
                for name in makers_of(fields[role])
                if name.startswith(_OWN) == wanted
            }

        src, dst, own = (Fields(name, makers(at, True)) for at, name in enumerate(ROLES))

        @functools.cache
        def apart() -> Any:
            shift = getattr(own, "shift", None)
            return displacement(src.position, dst.position, shift, self._cell)

        def distance() -> Any:
            if self._metric is None:
                return math.norm(apart(), dim=-1)
            return self._metric(src, dst, Fields("edge", {"displacement": apart}))

        of_edges: Makers = {**makers(2, False), "displacement": apart, "distance": distance}
        return tuple(map(Fields, ROLES, (makers(0, False), makers(1, False), of_edges)))
