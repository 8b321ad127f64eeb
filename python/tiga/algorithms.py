"""The programs of `tiga-run`, for a graph in memory, on disk, on a GPU or across ranks.

Nodes are known by their numbers. A result is of the kind of the arrays that were given, or without
any of the kind that the graph was made from. On a placed graph the calls are collective, and take
and give this rank's rows.
"""

from __future__ import annotations

import functools
from typing import Any

from tiga import _core, dtypes
from tiga._arguments import integer
from tiga._binding import bound, checked_family
from tiga._context import context
from tiga._families import Family
from tiga._function import Function
from tiga.dtypes import DType
from tiga.graph import Graph
from tiga.interop._dynamo import graph_break
from tiga.native.tensor import NATIVE, Tensor

__all__ = ["bfs", "cg", "pagerank", "sssp", "wcc"]


@functools.cache
def _function(name: str, dtype: DType, weighted: bool, option: bool) -> Function:
    program = _core.Program.built_in(name, dtype.name, weighted, option)
    return Function(program, [False] * len(program.inputs()), [False] * len(program.outputs()))


def _real(dtype: Any) -> DType:
    chosen = dtype if isinstance(dtype, DType) else dtypes.named(dtype)
    if chosen not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"the dtype must be float32 or float64, but is {chosen.name}")
    return chosen


def _ids(graph: Graph) -> Tensor:
    if graph.is_distributed:
        return graph.owned_ids
    return graph._tensor(_core.positions(graph._counts[1]))


def _is_source(graph: Graph, source: int) -> Tensor:
    return _ids(graph) == integer(source, "source", 0, graph._counts[1])


def _as_float64(family: Family, value: Any) -> Any:
    wanted = family.dtype(dtypes.float64)
    return value.astype(wanted, copy=False) if hasattr(value, "astype") else value.to(wanted)


@graph_break
def _run(
    name: str,
    graph: Graph,
    dtype: DType = dtypes.float64,
    option: bool = False,
    nodes: dict[str, Any] | None = None,
    weight: Any = None,
    **others: Any,
) -> list[Any]:
    if context.is_capturing and context.stage is not None:
        raise TypeError(f"{name} is a whole program, and cannot stand in a loop or a job")
    edges = {} if weight is None else {"weight": weight}
    with context.suspended(), bound(graph, None, None, edges, nodes or {}) as (rows, roles):
        family = checked_family(rows, roles) or graph._family
        given = {
            key: family.wrap(value._values()) if isinstance(value, Tensor) else value
            for key, value in others.items()
        }
        given |= nodes or {}
        if weight is not None:
            given["weight"] = _as_float64(family, weight)
        function = _function(name, dtype, weight is not None, option)
        site = rows._call_site().of_built_ins()
        results = family.run(site, function, [given[port.name] for port in function.inputs])
        return list(NATIVE.finished(results))


def pagerank(
    graph: Graph,
    *,
    damping: float = 0.85,
    iterations: int | None = None,
    tolerance: float | None = None,
    max_iterations: int = 10_000,
    dtype: Any = dtypes.float64,
) -> Any:
    """LDBC's PageRank: `iterations` steps, or until one changes it by `tolerance` in the 1-norm."""
    dtype = _real(dtype)
    if not 0 <= damping <= 1:
        raise ValueError(f"damping is {damping}, but must be from 0 to 1")
    if iterations is not None:
        if tolerance is not None:
            raise ValueError("give iterations or tolerance, not both")
        steps = integer(iterations, "iterations", 0)
        return _run("pagerank", graph, dtype, damping=float(damping), iterations=steps)[0]
    usual = 1e-9 if dtype is dtypes.float64 else 1e-5
    tolerance = usual if tolerance is None else float(tolerance)
    limit = integer(max_iterations, "max_iterations", 1)
    rank, _, change = _run(
        "pagerank",
        graph,
        dtype,
        True,
        damping=float(damping),
        iterations=limit,
        tolerance=tolerance,
    )
    if not float(change) <= tolerance:
        raise RuntimeError(
            f"pagerank did not converge: step {limit} changed the ranks by {float(change):g}"
        )
    return rank


def bfs(graph: Graph, source: int) -> Any:
    """The fewest edges on a path from `source`, or the largest int64 where there is none."""
    return _run("bfs", graph, source=_is_source(graph, source))[0]


def sssp(graph: Graph, source: int, weight: Any = None, *, dtype: Any = None) -> Any:
    """The least sum of weights on such a path, or infinity. Without weights each edge counts 1."""
    is_single = weight is not None and dtypes.named(weight.dtype) is dtypes.float32
    dtype = _real(dtype or (dtypes.float32 if is_single else dtypes.float64))
    return _run("sssp", graph, dtype, weight=weight, source=_is_source(graph, source))[0]


def wcc(graph: Graph) -> Any:
    """The lowest number in each node's weak component."""
    return _run("wcc", graph, id=_ids(graph))[0]


def cg(
    graph: Graph,
    weight: Any,
    b: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int = 100_000,
    preconditioner: str | None = "jacobi",
) -> Any:
    """Solves `A x = b` to a residual of `tolerance` relative to `b`, in the dtype of that.

    Row i of A has the weights of node i's edges. It is a RuntimeError if the iteration does not
    converge, or shows that A is not positive definite.
    """
    if preconditioner not in ("jacobi", "none", None):
        raise ValueError(f"preconditioner is {preconditioner!r}, but must be 'jacobi' or 'none'")
    dtype = _real(getattr(b, "dtype", type(b).__name__))
    usual = 1e-8 if dtype is dtypes.float64 else 1e-5
    return _run(
        "cg",
        graph,
        dtype,
        preconditioner == "jacobi",
        {"b": b},
        weight,
        id=_ids(graph),
        tolerance=usual if tolerance is None else float(tolerance),
        iterations=integer(max_iterations, "max_iterations", 0),
    )[0]
