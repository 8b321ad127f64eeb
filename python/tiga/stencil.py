"""Neighbourhoods for `Graph.stencil`, in any number of dimensions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tiga._arguments import flag, integer

__all__ = ["Neighborhood", "moore", "von_neumann"]

_MOST_OFFSETS = 1 << 20


@dataclass(frozen=True)
class Neighborhood:
    kind: Literal["von_neumann", "moore"]
    radius: int = 1
    include_center: bool = True

    def __post_init__(self) -> None:
        if self.kind not in ("von_neumann", "moore"):
            raise ValueError(f"kind is {self.kind!r}, but must be 'von_neumann' or 'moore'")
        integer(self.radius, "radius", 1)
        flag(self.include_center, "include_center")

    def offsets(self, ndim: int) -> tuple[tuple[int, ...], ...]:
        """In lexicographic order."""
        found: list[tuple[int, ...]] = [()]
        for _ in range(integer(ndim, "ndim", 1, 65)):
            is_box = self.kind == "moore"
            reaches = [self.radius - (0 if is_box else sum(map(abs, each))) for each in found]
            if 2 * sum(reaches) + len(found) > _MOST_OFFSETS:
                raise ValueError(f"{self} has more than {_MOST_OFFSETS} offsets in {ndim} axes")
            found = [
                (*each, step)
                for each, reach in zip(found, reaches, strict=True)
                for step in range(-reach, reach + 1)
            ]
        return tuple(each for each in found if self.include_center or any(each))


def von_neumann(radius: int = 1, *, include_center: bool = True) -> Neighborhood:
    """The cells that at most `radius` steps along the axes reach: 5 in a plane, 7 in space."""
    return Neighborhood("von_neumann", radius, include_center)


def moore(radius: int = 1, *, include_center: bool = True) -> Neighborhood:
    """The box of cells within `radius` along every axis: 9 in a plane, 27 in space."""
    return Neighborhood("moore", radius, include_center)
