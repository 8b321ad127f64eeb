"""The graph of all pairs of points within a cutoff."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tiga import _core, dtypes, math
from tiga._arguments import flag
from tiga._binding import Fields, split_keywords
from tiga._context import context
from tiga._eager import converted
from tiga._families import family_of, find_family
from tiga.distributed.placement import GraphPlacement
from tiga.geometry.found import Callback, FoundGraph, Makers, displacement
from tiga.geometry.live import LiveGraph, array_of, check_alike, check_points, describe
from tiga.graph import Graph
from tiga.inspection import Kernel
from tiga.native.creation import tensor
from tiga.native.tensor import Tensor, from_array

_BATCH_PAIRS = 1 << 20


class WithinRadius(LiveGraph):
    _kind = "radius"

    def __init__(
        self,
        positions: Any,
        cutoff: Any,
        exclude_self: bool | None,
        fields: Mapping[str, Any] | None,
        metric: Callback | None,
        select: Callback | None,
        periodic: Any,
    ) -> None:
        super().__init__(positions)
        for name, callback in (("metric", metric), ("select", select)):
            if callback is not None and not callable(callback):
                raise TypeError(f"{name} must be a function or None, but is {callback!r}")
        if "position" in (fields or {}):
            raise ValueError("the field 'position' is the positions; give yours another name")
        if isinstance(cutoff, numbers.Real) and not isinstance(cutoff, bool):
            if not 0 <= float(cutoff) < float("inf"):
                raise ValueError(f"the cutoff is {cutoff}, but must be finite and not negative")
            cutoff = tensor(float(cutoff), dtype=dtypes.float64, device=self.device)
        if isinstance(periodic, list | tuple):
            dtype = describe(positions, "positions")[0]
            periodic = converted(tensor(periodic, dtype=dtype, device=self.device), self._family)
        self.cutoff, self.metric, self.select, self.periodic = cutoff, metric, select, periodic
        self.exclude_self = exclude_self is None or flag(exclude_self, "exclude_self")
        self._fields = dict(fields or {})
        self._arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        callbacks = self._fields, self.metric, self.select
        return WithinRadius, (
            self.positions,
            self.cutoff,
            self.exclude_self,
            *callbacks,
            self.periodic,
        )

    def _arrays(self) -> tuple[Any, Any, Any]:
        check_points(self.positions, "positions")
        count, width = self.positions.shape
        if (dtype := describe(self.cutoff, "a cutoff that is not a number")[0]).kind == "complex":
            raise TypeError(f"the cutoff must be real, but is {dtype.name}")
        _check_shape(self.cutoff, "cutoff", (), (count,), (count, count))
        if self.periodic is not None:
            check_alike(self.periodic, "periodic", self.positions)
            _check_shape(self.periodic, "periodic", (width,), (width, width))
        for name, value in self._fields.items():
            family_of(value, f"the field {name!r}")
            _check_shape(value, f"the field {name!r}", (count, *value.shape[1:]))
        return self.positions, self.cutoff, self.periodic

    def _placed_by(self, placement: GraphPlacement) -> Graph:
        from tiga.geometry.spread import SpreadRadius

        return SpreadRadius(self, placement)

    def _found(self, pairs: _core.Pairs) -> FoundGraph:
        fields = {"position": self.positions, **(self._fields if self.metric else {})}
        ends = fields, fields
        return FoundGraph(
            pairs.graph(), pairs.shifts(), ends, self.device, self.periodic, self.metric
        )

    def _search(self, *arrays: Any) -> tuple[_core.Pairs, FoundGraph]:
        pairs = _core.Pairs.within(arrays[0], arrays[1], arrays[2], self.exclude_self)
        return pairs, self._found(pairs)

    def _candidates(self) -> Iterator[_core.Pairs]:
        """In batches of rows, of which there is at least one."""
        count = self.positions.shape[0]
        near = None if self.metric else self._searched()[0]
        positions, _, cell = self._views()
        total = count * count if near is None else near.count
        step = max(_BATCH_PAIRS * count // max(total, 1), 1)
        for first in range(0, max(count, 1), step):
            rows = first, min(step, count - first)
            if near is None:
                yield _core.Pairs.all(positions, cell, self.exclude_self, *rows)
            else:
                yield near.rows(*rows)

    def _now(self) -> Graph:
        if self.metric is None and self.select is None:
            return self._searched()[1]
        parts, candidates = [], 0
        with context.suspended():
            for batch in self._candidates():
                candidates += batch.count
                parts.append(batch.filtered(self._keeps(batch)._values()) if batch.count else batch)
        pairs = _core.Pairs.stacked(parts)
        self.build_info = {
            "builder": "all_pairs" if self.metric else "kd_tree",
            "candidate_pairs": candidates,
            "selected_pairs": pairs.count,
            "reused_snapshot": False,
        }
        return self._found(pairs)

    def _keeps(self, batch: _core.Pairs) -> Tensor:
        """The callbacks see arrays of the positions' kind, which are made when they are read."""
        count, dtype = batch.count, describe(self.positions, "positions")[0]

        def native(value: Any) -> Tensor:
            array = value if isinstance(value, _core.Array) else array_of(value)
            return from_array(array.to(self.device.gpu))

        def shown(role: str, makers: Makers) -> Fields:
            def show(make: Callable[[], Tensor]) -> Any:
                return converted(make(), self._family)

            return Fields(role, {name: functools.partial(show, x) for name, x in makers.items()})

        def answer(callback: Callback, name: str, kind: str) -> Tensor:
            given = callback(shown("src", src), shown("dst", dst), shown("edge", edge))
            result = native(given) if find_family(given) else tensor(given, device=self.device)
            if result.dtype.kind != kind:
                raise TypeError(f"{name} must give {kind} values, but gave {result.dtype.name}")
            _check_shape(result, f"the result of {name}", (count,), ())
            return result.broadcast_to((count,))

        def cutoff() -> Tensor:
            given = native(self.cutoff).to(dtype)
            if given.ndim == 2:
                return given.reshape(-1).gather(rows * given.shape[1] + sources)
            return given.gather(rows) if given.ndim else given.broadcast_to((count,))

        sources, rows = map(native, batch.ends())
        fields = {"position": self.positions, **self._fields}
        src, dst = (
            {name: functools.partial(native(value).gather, ids) for name, value in fields.items()}
            for ids in (sources, rows)
        )
        shift, cell = (x if x is None else native(x) for x in (batch.shifts(), self.periodic))

        def apart() -> Any:
            return displacement(src["position"](), dst["position"](), shift, cell)

        edge: dict[str, Callable[[], Any]] = {
            "displacement": apart,
            "distance": lambda: math.norm(apart(), dim=-1),
            "cutoff": cutoff,
        }
        keeps = tensor(True, device=self.device)
        if self.metric is not None:
            distance = answer(self.metric, "metric", "float")
            edge["distance"] = lambda: distance
            keeps = distance <= cutoff().to(distance.dtype)
        return keeps if self.select is None else keeps & answer(self.select, "select", "bool")

    def _traits(self) -> str:
        return (
            f"metric={'custom' if self.metric else 'euclidean'}, select={self.select is not None}, "
            f"periodic={self.periodic is not None}, "
            f"broad_phase={'all_pairs' if self.metric else 'kd_tree'}"
        )


def _check_shape(value: Any, name: str, *allowed: tuple[int, ...]) -> None:
    if tuple(value.shape) not in allowed:
        raise ValueError(
            f"{name} has the shape {tuple(value.shape)}, but must have "
            + " or ".join(map(str, allowed))
        )


class RadiusGraph(Kernel):
    """`Graph.radius`, for a subclass that defines `metric`, `select` or both.

    Each takes `src`, `dst` and `edge`, and those of a call's further keywords that it names.
    """

    metric: Callable[..., Any] | None = None
    select: Callable[..., Any] | None = None
    _last_graph: Graph | None = None

    def __call__(
        self,
        *,
        positions: Any,
        cutoff: Any,
        fields: Mapping[str, Any] | None = None,
        exclude_self: bool = True,
        periodic: Any = None,
        **params: Any,
    ) -> Graph:
        defined = {
            name: (each, 3) for name in ("metric", "select") if (each := getattr(self, name))
        }
        bound = {
            name: functools.partial(defined[name][0], **own)
            for name, own in zip(defined, split_keywords(defined, params), strict=True)
        }
        callbacks = bound.get("metric"), bound.get("select")
        graph = WithinRadius(positions, cutoff, exclude_self, fields, *callbacks, periodic)
        self._last_graph = graph
        return graph

    @property
    def last_graph(self) -> Graph:
        if self._last_graph is None:
            raise RuntimeError(f"{type(self).__name__} has not been called yet")
        return self._last_graph

    def explain(self) -> str:
        return self.last_graph.explain()
