"""Writes a Python function as a job file for `tiga-run run`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tiga import _core, dtypes
from tiga._arguments import path_bytes
from tiga._context import Stage, context
from tiga._families import family_of
from tiga._function import GRAPH, Function
from tiga.control import argument
from tiga.graph import Graph
from tiga.native import recipes
from tiga.native.creation import tensor
from tiga.native.inlining import Inliner, Value
from tiga.native.tensor import Tensor, adopted, from_array
from tiga.tracing.traced import Shape

# The function is traced on graphs of both these sizes, which no array of its own is likely to have.
_SIZES = 10_007, 10_009
_DEGREE = 3

_PARAMETER_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}


class _AnyGraph(Graph):
    """Stands for the graph that the job will be run on."""

    _other: _AnyGraph

    @classmethod
    def with_transpose(cls, nodes: int) -> _AnyGraph:
        one, other = (cls(_core.Graph.regular(nodes, _DEGREE)) for _ in range(2))
        one._other, other._other = other, one
        return one

    def transpose(self) -> Graph:
        return self._other


class _JobInliner(Inliner):
    """Whatever has the graph's number of rows is in its spaces, and other inputs are constants."""

    def __init__(self, graph: _AnyGraph) -> None:
        super().__init__()
        self.names: dict[int, str] = {}  # of the inputs that the user declared, by id
        nodes, _, edges = graph._counts
        self.of_graph = {count: Inliner.new_space(self, count) for count in (nodes, edges)}
        spaces = 0, 0, 1
        relation = Value((next(self._numbers), 0), None, ())
        self._declared.append(recipes.Relation(relation.name[0], GRAPH, spaces))
        self._relations[graph._core] = relation.name, spaces
        transposed = self._single("gf.transpose", relation, None, ())
        self._relations[graph._other._core] = transposed.name, spaces

    def new_space(self, extent: int) -> int:
        return self.of_graph[extent] if extent in self.of_graph else super().new_space(extent)

    def _space_name(self, root: int) -> str:
        return (f"{GRAPH}.nodes", f"{GRAPH}.edges")[root] if root < 2 else f"rows.{root}"

    def _input_name(self, value: Any) -> str:
        return self.names.get(id(value), f"constant.{len(self.values)}")

    def _relation(self, graph: _core.Graph) -> tuple[recipes.Name, tuple[int, ...]]:
        if graph not in self._relations:
            raise ValueError(
                "a job has only its `graph` and that one's transpose; gather, segment_sum and "
                "cumsum depend on the order of rows, which it does not have"
            )
        return self._relations[graph]

    def _leaf(self, tensor: Tensor, space: int | None, item: Shape) -> Value:
        if id(tensor) in self.names or not self.of_graph.keys() & tensor.shape:
            return super()._leaf(tensor, space, item)
        array = tensor._values()
        if tensor.shape[0] not in self.of_graph or array.byte_strides[0] != 0:
            raise ValueError(
                "the function uses an array with a row for each node or edge that it was not "
                "given; declare it in nodes= or edges="
            )
        row = from_array(array.row(0))
        whole = super()._leaf(row, None, row.shape)
        return self._single("gf_tensor.spread", whole, self.of_graph[tensor.shape[0]], whole.item)


class _Job(NamedTuple):
    function: Function
    constants: dict[str, Any]
    extents: dict[str, int]

    def meaning(self) -> tuple[str, str]:
        values = [x.numbers() if isinstance(x, _core.Array) else x for x in self.constants.values()]
        return self.function.program.text_without_lines(), repr(values)


def _arguments(
    graph: Graph, stage: Stage, fields: Sequence[Mapping[str, Any]], params: Mapping[str, Any]
) -> dict[str, Tensor]:
    given = {}
    for examples, count in zip(fields, graph._counts[1:], strict=True):
        for name, example in examples.items():
            family_of(example, f"the example of {name!r}")
            like = adopted(example)
            if like.dtype.kind == "complex" or not like.shape:
                raise ValueError(f"the example of {name!r} must be real, and have a leading axis")
            tracked = bool(getattr(example, "requires_grad", False))
            like = tensor(0, dtype=like.dtype, device="cpu", requires_grad=tracked)
            given[name] = argument(like, stage, (count, *example.shape[1:]))
    for name, default in params.items():
        if type(default) not in _PARAMETER_DTYPES:
            raise TypeError(f"the parameter {name!r} must be a float, int or bool, not {default!r}")
        like = tensor(0, dtype=_PARAMETER_DTYPES[type(default)], device="cpu")
        given[name] = argument(like, stage)
        given[name]._is_weak = True
    return given


def _results(returned: Any, names: Sequence[str]) -> list[Tensor]:
    if isinstance(returned, Mapping):
        returned = [returned[name] for name in names]
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != len(names):
        raise ValueError(
            f"the function gives {len(results)} results, but outputs names {len(names)}"
        )
    for name, result in zip(names, results, strict=True):
        if not isinstance(result, Tensor) or result.dtype.kind == "complex":
            raise TypeError(f"the output {name!r} must be a real tensor, but is {result!r}")
    return [result.to(dtypes.computing(result.dtype)) for result in results]


def _traced(
    function: Callable[..., Any],
    size: int,
    fields: Sequence[Mapping[str, Any]],
    params: Mapping[str, Any],
    outputs: Sequence[str],
) -> _Job:
    graph, stage = _AnyGraph.with_transpose(size), Stage()
    given = _arguments(graph, stage, fields, params)
    with context.having(is_capturing=True, is_exporting=True, stage=stage, program=None):
        results = _results(function(graph=graph, **given), outputs)
    inliner = _JobInliner(graph)
    for name, value in given.items():
        inliner.names[id(value)] = name
        inliner.bind(value, inliner.take_plainly(value))
    inliner.add(results, lambda each: each._array is None)
    values = [*map(inliner.take_plainly, results)]
    site, whole = inliner.finish(values, [False] * len(values), dtypes.CPU, outputs)
    constants = {
        port.name: value._values() if isinstance(value, Tensor) else value
        for port, value in zip(whole.inputs, inliner.values, strict=True)
        if port.name not in given
    }
    extents = {name: count for name, count in site.extents.items() if name.startswith("rows.")}
    return _Job(whole, constants, extents)


def export(
    function: Callable[..., Any],
    path: str | os.PathLike[str],
    *,
    nodes: Mapping[str, Any] | None = None,
    edges: Mapping[str, Any] | None = None,
    params: Mapping[str, float] | None = None,
    outputs: Sequence[str],
) -> None:
    """Writes `function(graph=..., **inputs)` as a job for any graph and any number of ranks.

    `nodes` and `edges` have examples, of which the dtype and the shape of a row are kept. `params`
    has defaults. Sums over nodes are those of the whole graph, and other arrays are constants.
    """
    fields, params = (nodes or {}, edges or {}), params or {}
    names = [GRAPH, *fields[0], *fields[1], *params]
    if isinstance(outputs, str) or not outputs or not all(isinstance(x, str) for x in outputs):
        raise TypeError(f"outputs must list the names of the results, but is {outputs!r}")
    for name in names:
        if not isinstance(name, str) or not name.isidentifier() or names.count(name) > 1:
            raise ValueError(f"the name {name!r} is taken, or is not an identifier")
    job, other = (_traced(function, size, fields, params, outputs) for size in _SIZES)
    if job.meaning() != other.meaning():
        raise ValueError(
            "the function gives another program on another graph, as it does if it uses a number "
            "of nodes or edges, or random numbers; count the nodes by tg.ones_like(x).sum()"
        )
    _core.write_job(
        path_bytes(path), job.function.program, dict(params), job.constants, job.extents
    )
