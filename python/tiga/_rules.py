"""The calls that make graphs which store no edges. Such a graph is pickled as its rule."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tiga import _core
from tiga._arguments import flag, integer
from tiga.stencil import Neighborhood, von_neumann


class Rule(NamedTuple):
    kind: Literal["dense", "sequences", "stencil", "cat", "transposed"]
    arguments: tuple[Any, ...]

    def build(self) -> _core.Graph:
        match self.kind:
            case "dense":
                return _core.Graph.dense(*self.arguments)
            case "sequences":
                bounds, causal = self.arguments
                return _core.Graph.sequences(_core.Array.view(bounds), causal)
            case "stencil":
                return _core.Graph.stencil(*self.arguments)
            case "cat":
                return _core.Graph.cat([each.build() for each in self.arguments])
            case "transposed":
                original: Rule = self.arguments[0]
                return original.build().transposed()


def dense(num_src: Any, num_dst: Any) -> Rule:
    sources = integer(num_src, "num_src", 0, 1 << 31)
    rows = sources if num_dst is None else integer(num_dst, "num_dst", 0, 1 << 31)
    return Rule("dense", (sources, rows))


def sequences(bounds: Sequence[int], causal: Any) -> Rule:
    return Rule("sequences", (array.array("q", bounds), flag(causal, "causal")))


def stencil(dims: Any, offsets: Any, periodic: Any) -> Rule:
    if not isinstance(dims, tuple) or not dims:
        raise ValueError(f"dims must be a tuple of the grid's extents, but is {dims!r}")
    extents = [integer(extent, "an extent of the grid", 1, 1 << 31) for extent in dims]
    offsets = von_neumann() if offsets is None else offsets
    steps = offsets.offsets(len(dims)) if isinstance(offsets, Neighborhood) else list(offsets)
    for step in steps:
        if not hasattr(step, "__len__") or len(step) != len(dims):
            raise ValueError(f"the offset {step!r} must have a number for each of {dims}")
    checked = [[integer(x, "an offset", -(1 << 62), 1 << 62) for x in step] for step in steps]
    return Rule("stencil", (extents, checked, flag(periodic, "periodic")))
