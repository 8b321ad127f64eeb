"""Descriptions of how a graph is spread. None of them starts or needs a process."""

from __future__ import annotations

import array
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tiga import _core
from tiga._arguments import integer
from tiga._families import find_family

# The part of each destination, and of each source.
Parts = tuple[_core.Array, _core.Array]


@dataclass(frozen=True, init=False)
class DeviceMesh:
    """Ranks in a grid, numbered along the last axis first."""

    device_type: str
    shape: tuple[int, ...]
    names: tuple[str, ...]

    def __init__(
        self, device_type: str, shape: int | Sequence[int], *, names: Sequence[str] = ()
    ) -> None:
        if not isinstance(device_type, str) or not device_type:
            raise ValueError(f"device_type must be a name such as 'cpu', but is {device_type!r}")
        given = shape if isinstance(shape, Sequence) else (shape,)
        extents = tuple(integer(extent, "an extent of the mesh", 1) for extent in given)
        if not extents:
            raise ValueError("a mesh needs at least one axis")
        if names and (
            isinstance(names, str)
            or len({name for name in names if isinstance(name, str) and name}) != len(extents)
            or len(names) != len(extents)
        ):
            raise ValueError(f"names must be {len(extents)} different strings, but is {names!r}")
        self.__dict__.update(device_type=device_type, shape=extents, names=tuple(names))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def _check_axis(axis: int | str) -> None:
    if not isinstance(axis, str):
        integer(axis, "mesh_axis", 0)


@dataclass(frozen=True)
class ByDestination:
    """Ranges of nodes: those of `owned_range`, or with "edges", ranges with equal edges."""

    mesh_axis: int | str = 0
    balance: Literal["auto", "edges", "entities"] = "auto"

    def __post_init__(self) -> None:
        _check_axis(self.mesh_axis)
        if self.balance not in ("auto", "edges", "entities"):
            raise ValueError(f"balance is {self.balance!r}, but must be auto, edges or entities")

    def _parts(self, whole: _core.Graph, count: int) -> Parts:
        return _core.choose_parts(whole, "edges" if self.balance == "edges" else "entities", count)


@dataclass(frozen=True)
class ByLocality:
    """Any nodes, so that few edges are cut and each rank's work is within 20% of even."""

    mesh_axis: int | str = 0

    def __post_init__(self) -> None:
        _check_axis(self.mesh_axis)

    def _parts(self, whole: _core.Graph, count: int) -> Parts:
        return _core.choose_parts(whole, "locality", count)


@dataclass(frozen=True, init=False, repr=False)
class ByOwner:
    """Destination `i` goes to place `ranks[i]` along the axis. It keeps a copy of `ranks`."""

    _ranks: bytes
    mesh_axis: int | str

    def __init__(self, ranks: Any, mesh_axis: int | str = 0) -> None:
        _check_axis(mesh_axis)
        family = find_family(ranks)
        if family is None:
            given = _core.Array.view(array.array("q", ranks))
        elif family.check(ranks, "ranks").kind != "int" or len(ranks.shape) != 1:
            raise TypeError("ranks must be integers along one axis")
        else:
            given = family.array(ranks)
        copy = bytes(memoryview(_core.checked_parts(given, 1 << 20)))
        self.__dict__.update(_ranks=copy, mesh_axis=mesh_axis)

    def __repr__(self) -> str:
        return f"ByOwner({len(self.ranks)} nodes, mesh_axis={self.mesh_axis!r})"

    @property
    def ranks(self) -> Sequence[int]:
        return memoryview(self._ranks).cast("i")

    def _parts(self, whole: _core.Graph, count: int) -> Parts:
        sources, rows, _ = whole.counts()
        if len(self.ranks) != rows:
            raise ValueError(f"ByOwner has {len(self.ranks)} ranks for {rows} destinations")
        of_rows = _core.checked_parts(_core.Array.view(self.ranks), count)
        return of_rows, of_rows if sources == rows else ByDestination()._parts(whole, count)[1]


Partition = ByDestination | ByLocality | ByOwner


@dataclass(frozen=True)
class GraphPlacement:
    """`halo_depth` changes nothing: each call exchanges the one layer that it reads."""

    mesh: DeviceMesh
    partition: Partition
    halo_depth: int | Literal["auto"]

    def __post_init__(self) -> None:
        if not isinstance(self.mesh, DeviceMesh):
            raise TypeError(f"mesh must be a tg.DeviceMesh, but is {self.mesh!r}")
        if not isinstance(self.partition, Partition):
            raise TypeError(
                f"partition must be a ByDestination, ByLocality or ByOwner, not {self.partition!r}"
            )
        if isinstance(self.halo_depth, str) and self.halo_depth != "auto":
            raise ValueError(f"the halo's depth is {self.halo_depth!r}, but may only be 'auto'")
        if self.halo_depth != "auto":
            integer(self.halo_depth, "the halo's depth", 0)
        if self.partition.mesh_axis not in (*range(len(self.mesh.shape)), *self.mesh.names):
            raise ValueError(f"{self.mesh} has no axis {self.partition.mesh_axis!r}")

    def _team(self, rank: int) -> range:
        """The ranks that share a graph with `rank`: those along the partition's axis."""
        axis = self.partition.mesh_axis
        axis = self.mesh.names.index(axis) if isinstance(axis, str) else axis
        count, stride = self.mesh.shape[axis], math.prod(self.mesh.shape[axis + 1 :])
        first = rank - rank // stride % count * stride
        return range(first, first + count * stride, stride)
