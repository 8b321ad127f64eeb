"""What radius and kNN graphs share: each use sees the present positions."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, NoReturn

from tiga import _core, dtypes
from tiga._families import family_of
from tiga.dtypes import Device, DType
from tiga.geometry.found import FoundGraph
from tiga.graph import Graph, GraphSchema


def array_of(value: Any) -> _core.Array:
    return family_of(value, "an array").array(value)


def describe(value: Any, name: str) -> tuple[DType, Device]:
    family = family_of(value, name)
    return family.check(value, name), family.device(value)


def check_points(points: Any, name: str) -> None:
    if (dtype := describe(points, name)[0]).kind != "float":
        raise TypeError(f"{name} must be floating-point, but is {dtype.name}")
    if len(points.shape) != 2 or points.shape[1] == 0:
        raise ValueError(f"{name} must have the shape (N, D), not {tuple(points.shape)}")


def check_alike(value: Any, name: str, positions: Any) -> None:
    (dtype, device), wanted = describe(value, name), describe(positions, "positions")
    if (dtype, device) != wanted:
        raise ValueError(
            f"{name} is {dtype.name} on {device}, but positions is {wanted[0].name} on {wanted[1]}"
        )


def _present(name: str) -> Any:
    return property(lambda graph: getattr(graph._now(), name))


class LiveGraph(Graph, abc.ABC):
    """It searches again only if one of the arrays has changed."""

    _kind: str

    def __init__(self, positions: Any) -> None:
        check_points(positions, "positions")
        self.positions = positions
        self.device = describe(positions, "positions")[1]
        self.build_info: dict[str, Any] = {}
        self._family = family_of(positions, "positions")
        self._index_dtype, self._order_is_open = dtypes.int64, False
        self._last: tuple[object, _core.Pairs, FoundGraph] | None = None

    @abc.abstractmethod
    def _arrays(self) -> Sequence[Any]:
        """Checks what the search reads, and gives it. None stands for one that was left out."""

    @abc.abstractmethod
    def _search(self, *arrays: Any) -> tuple[_core.Pairs, FoundGraph]: ...

    @abc.abstractmethod
    def _traits(self) -> str: ...

    def _views(self) -> list[Any]:
        return [None if value is None else array_of(value) for value in self._arrays()]

    @staticmethod
    def _key_of(arrays: Sequence[Any]) -> object:
        return [array and (array.shape, array.part_dtype, _core.digest(array)) for array in arrays]

    def _note_search(self, count: int | None, is_known: bool) -> None:
        self.build_info = {
            "builder": "kd_tree",
            "candidate_pairs": count,
            "selected_pairs": count,
            "reused_snapshot": is_known,
        }

    def _searched(self) -> tuple[_core.Pairs, FoundGraph]:
        arrays = self._views()
        key = self._key_of(arrays)
        last = self._last
        is_known = last is not None and last[0] == key
        if last is None or not is_known:
            last = self._last = None  # so that the search can use its memory
            last = self._last = key, *self._search(*arrays)
        self._note_search(last[1].count, is_known)
        return last[1:]

    def _now(self) -> Graph:
        return self._searched()[1]

    _core, _counts, _site, _labels, _names = map(
        _present, ("_core", "_counts", "_site", "_labels", "_names")
    )

    @property
    def schema(self) -> GraphSchema:
        kind = f"geometric_{self._kind}", "dynamic", f"procedural_{self._kind}"
        return GraphSchema(self._sources(), self.positions.shape[0], *kind, dtypes.int64, True)

    def _sources(self) -> int:
        return int(self.positions.shape[0])

    @property
    def num_edges(self) -> None:  # type: ignore[override]
        """It changes with the positions. `degree_statistics` has the present number."""

    def degree_statistics(self) -> tuple[int, int, int]:
        return self._now().degree_statistics()

    def resolve_csr(self) -> tuple[Any, Any]:
        """As Torch tensors, if the positions are one."""
        starts, ids = self._now().resolve_csr()
        if self._family.name == "Torch":
            return self._family.wrap(starts._values()), self._family.wrap(ids._values())
        return starts, ids

    def transpose(self) -> Graph:
        """A stored graph of the present edges, which has no `displacement` or `distance`."""
        return self._now().transpose()

    def _on(self, device: Device) -> NoReturn:
        raise ValueError(
            f"a {self._kind} graph is where its positions are, and cannot be moved or placed"
        )

    def explain(self) -> str:
        schema = self.schema
        return (
            f"Graph(origin={schema.origin}, lifecycle={schema.lifecycle}, "
            f"realization={schema.realization}, src={schema.num_src:,}, dst={schema.num_dst:,}, "
            f"edges=generated, device={self.device}, {self._traits()})"
        )

    __repr__ = explain
