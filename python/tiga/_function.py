"""Programs of the core, and the places where they are planned and run."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiga import _core
from tiga._execution import Pages
from tiga.dtypes import Device

# The names that a kernel's program has for its relation, and for that relation's spaces.
GRAPH = "graph"
SPACES = "sources", "destinations", "edges"


class Port(NamedTuple):
    """A tensor that a program takes or gives. A complex one has a last axis of 2 here."""

    name: str
    dtype: str
    item: list[int]
    space: str  # of its rows; it has none if this is empty
    used: bool

    @property
    def has_gradient(self) -> bool:
        return "float" in self.dtype


class Function:
    """A program, and which of its inputs and outputs are complex."""

    def __init__(
        self, program: _core.Program, complex_inputs: list[bool], complex_outputs: list[bool]
    ) -> None:
        self.program = program
        self.inputs = [Port(*port) for port in program.inputs()]
        self.outputs = [Port(*port) for port in program.outputs()]
        self.relations = program.relations()  # which come before the other inputs
        self.complex_inputs = complex_inputs
        self.complex_outputs = complex_outputs
        self.planned: Planned | None = None  # where it last ran
        self._derivatives: dict[tuple[bool, ...], Derivative] = {}

    def derivative(self, wanted: tuple[bool, ...]) -> Derivative:
        """By the inputs for which `wanted` is true."""
        if wanted not in self._derivatives:
            inputs = [index for index, is_wanted in enumerate(wanted) if is_wanted]
            forward, backward, joint = self.program.differentiate(
                [self.inputs[index].name for index in inputs]
            )
            saved = [False] * (len(forward.outputs()) - len(self.outputs))
            outputs = zip(self.outputs, self.complex_outputs, strict=True)
            taken = self.complex_inputs + [flag for port, flag in outputs if port.has_gradient]
            gradients = [self.complex_inputs[index] for index in inputs]
            self._derivatives[wanted] = Derivative(
                Function(forward, self.complex_inputs, self.complex_outputs + saved),
                Function(backward, taken + saved, gradients),
                Function(joint, taken, gradients),
            )
        return self._derivatives[wanted]

    def only_used(self, values: Sequence[Any]) -> list[Any]:
        """The inputs, with None for those that nothing reads."""
        pairs = zip(self.inputs, values, strict=True)
        return [value if port.used else None for port, value in pairs]


class Derivative(NamedTuple):
    """The programs of the C++ `tiga::Derivative`."""

    forward: Function
    backward: Function
    joint: Function


@dataclass(frozen=True)
class Planned:
    """What is known of an executable, without the graph that it holds."""

    backend: str
    description: _core.Description


def policy() -> str:
    """What TIGA_TENSOR_BACKEND asks for."""
    chosen = os.environ.get("TIGA_TENSOR_BACKEND", "auto").lower()
    if chosen not in ("auto", "native", "python"):
        raise ValueError(f"TIGA_TENSOR_BACKEND is {chosen!r}, but must be auto, native or python")
    return chosen


class Site:
    """Graphs, sizes and a device for functions to run with. It keeps each function's executable.

    A site with `fixed` inputs, which must be copies that nobody changes, is a prepared one.
    """

    is_collective = False
    is_staged = False  # whether its functions are whole programs, which nothing more is fused into

    def __init__(
        self, graphs: dict[str, _core.Graph], extents: dict[str, int], device: Device
    ) -> None:
        self.device = device
        self.gpu = device.gpu
        self.graphs = graphs
        # How its graph is read, if that is paged.
        self.pages: Pages | None = (None, 2) if any(g.is_paged() for g in graphs.values()) else None
        self.extents = extents
        self.fixed: Mapping[str, _core.Array] | None = None
        self._by_pages: dict[Pages, Site] = {}
        self._of_built_ins: Site | None = None
        self._executables: dict[tuple[Function, bool], tuple[_core.Executable, Planned]] = {}

    def job(self) -> _core.Job | None:
        """The ranks that run its functions together, if there are others than this."""
        return None

    def with_pages(self, pages: Pages) -> Site:
        """The same site, for a paged graph that is read in such pages."""
        if pages not in self._by_pages:
            site = self._by_pages[pages] = copy.copy(self)
            site.pages, site._executables, site._by_pages = pages, {}, {}
            site._of_built_ins = None
        return self._by_pages[pages]

    def staged(self, graphs: dict[str, _core.Graph], extents: dict[str, int]) -> Site:
        """A site with the same ranks, device and paging, for a program that has this one's."""
        site = copy.copy(self)
        site.graphs, site.extents, site.is_staged = graphs, extents, True
        site.fixed, site._executables, site._by_pages = None, {}, {}
        return site

    def of_built_ins(self) -> Site:
        """The site of the core's own programs on this one's graph."""
        if self._of_built_ins is None:
            _, rows, edges = (self.extents[space] for space in SPACES)
            extents = {f"{GRAPH}.nodes": rows, f"{GRAPH}.edges": edges}
            self._of_built_ins = self.staged(self.graphs, extents)
        return self._of_built_ins

    def prepared(self, fixed: Mapping[str, _core.Array]) -> Site:
        site = copy.copy(self)
        site.fixed, site._executables = fixed, {}
        return site

    def plan(self, function: Function, interpreted: bool = False) -> _core.Executable:
        entry = self._executables.get((function, interpreted))
        if entry is None:
            executable = _core.Executable.plan(
                self.job(),
                function.program,
                self.graphs,
                self.extents,
                dict(self.fixed or {}),
                self.fixed is not None,
                interpreted,
                function.complex_outputs,
                self.gpu,
                self.pages or (None, 0),
            )
            entry = executable, Planned(executable.backend(), executable.description())
            self._executables[function, interpreted] = entry
        executable, function.planned = entry
        return executable

    def run(
        self,
        function: Function,
        values: list[Any],
        as_capsules: bool = False,
        interpreted: bool = False,
        into: tuple[Any, ...] = (),
    ) -> list[Any]:
        """With `into` it fills those arrays, and returns none."""
        if self.fixed:
            pairs = zip(function.inputs, values, strict=True)
            values = [value for port, value in pairs if port.name not in self.fixed]
        return self.plan(function, interpreted).run(values, as_capsules, into)


def site_of(graph: _core.Graph, device: Device) -> Site:
    return Site({GRAPH: graph}, dict(zip(SPACES, graph.counts(), strict=True)), device)
