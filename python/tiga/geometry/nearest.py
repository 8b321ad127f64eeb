"""The graph of each point's nearest neighbours."""

from __future__ import annotations

from typing import Any

from tiga import _core
from tiga._arguments import flag, integer
from tiga.geometry.found import FoundGraph
from tiga.geometry.live import LiveGraph, check_alike, check_points


class NearestGraph(LiveGraph):
    _kind = "knn"

    def __init__(self, positions: Any, k: int, candidates: Any, exclude_self: bool | None) -> None:
        super().__init__(positions)
        self.k, self.candidates = integer(k, "k", 1), candidates
        usual = candidates is None
        self.exclude_self = usual if exclude_self is None else flag(exclude_self, "exclude_self")
        if self.exclude_self and candidates is not None:
            raise ValueError("with candidates there is no self to exclude")
        self._arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        return NearestGraph, (self.positions, self.k, self.candidates, self.exclude_self)

    def _sources(self) -> int:
        return int((self.positions if self.candidates is None else self.candidates).shape[0])

    def _arrays(self) -> tuple[Any, Any]:
        check_points(self.positions, "positions")
        if self.candidates is not None:
            check_points(self.candidates, "candidates")
            check_alike(self.candidates, "candidates", self.positions)
            if (width := self.candidates.shape[1]) != self.positions.shape[1]:
                raise ValueError(
                    f"candidates have {width} coordinates, but positions {self.positions.shape[1]}"
                )
        if self.k > (most := max(self._sources() - self.exclude_self, 0)):
            raise ValueError(f"k is {self.k}, but a point has only {most} candidates")
        return self.positions, self.candidates

    def _search(self, *arrays: Any) -> tuple[_core.Pairs, FoundGraph]:
        pairs = _core.Pairs.nearest(arrays[0], arrays[1], self.k, self.exclude_self)
        sources = self.positions if self.candidates is None else self.candidates
        ends = {"position": sources}, {"position": self.positions}
        return pairs, FoundGraph(pairs.graph(), None, ends, self.device)

    def _traits(self) -> str:
        return f"k={self.k}, search={'self' if self.candidates is None else 'bipartite'}"
