"""Operations that move or sum whole rows. Each is an apply over a graph made for it."""

from __future__ import annotations

import functools
import math
import operator

from tiga import _core, dtypes
from tiga._function import GRAPH, SPACES, Function, site_of
from tiga.native.tensor import NATIVE, Tensor, call
from tiga.tracing.applies import builtin_reduction
from tiga.tracing.axes import axis_number
from tiga.tracing.emit import emitted
from tiga.tracing.promotion import cast
from tiga.tracing.traced import Shape, Trace, Traced, check_item

_leaves: dict[object, Traced] = {}


def _index(index: Tensor, tensor: Tensor, operation: str) -> _core.Array:
    if not isinstance(index, Tensor) or index.dtype.kind != "int":
        raise TypeError(f"the index of {operation} must be a tg.Tensor of integers, not {index!r}")
    if index.ndim != 1 or tensor.ndim == 0:
        raise ValueError(
            f"{operation} got a tensor of {tensor.shape} and an index of {index.shape}"
        )
    if index.device != tensor.device:
        raise ValueError(
            f"{operation} got a tensor on {tensor.device} and an index on {index.device}"
        )
    return index._values()


def _sums(name: str, graph: _core.Graph, tensor: Tensor) -> Tensor:
    with Trace(NATIVE, _leaves, []) as trace:
        sent = trace.tensor(tensor, SPACES[0], "gf.at_source")
        result = cast(builtin_reduction("sum", "free", [sent])[0], tensor.dtype)
    return call(
        name, site_of(graph, tensor.device), emitted([result], has_graph=True).function, [tensor]
    )[0]


def gather(tensor: Tensor, index: Tensor) -> Tensor:
    ids = _index(index, tensor, "gather")
    graph = _core.Graph.from_csr(_core.positions(index.numel + 1), ids, tensor.shape[0])
    result = _sums("gather", graph, tensor)
    result._by_row = index._by_row
    return result


def segment_sum(tensor: Tensor, index: Tensor, num_segments: int) -> Tensor:
    ids = _index(index, tensor, "segment_sum")
    rows = tensor.shape[0]
    if index.numel != rows:
        raise ValueError(f"segment_sum got {rows} rows, but an index of {index.numel}")
    graph = _core.Graph.from_coo(_core.positions(rows), ids, rows, operator.index(num_segments))
    return _sums("segment_sum", graph, tensor)


@functools.cache
def _running_sum(dtype: dtypes.DType, item: Shape, reverse: bool) -> Function:
    is_complex = dtype.kind == "complex"
    check_item(item, "the tensor")
    recorder = _core.Recorder.start()
    relation = recorder.relation(GRAPH, SPACES)
    terms = recorder.input("terms", dtypes.part_of(dtype).name, item + (2,) * is_complex, SPACES[2])
    sums = recorder.running_sum(relation, terms, reverse, ("cumsum", 0))
    return Function(recorder.finish(["sums"], [sums]), [is_complex], [is_complex])


def cumsum(tensor: Tensor, dim: int, reverse: bool) -> Tensor:
    """The axis becomes the edges of a graph, which has a row for each line along it."""
    axis, shape = axis_number(dim, tensor.ndim), tensor.shape
    dtype = dtypes.int64 if tensor.dtype is dtypes.bool_ else tensor.dtype
    if tensor.numel == 0:
        return tensor.to(dtype)
    lines, width = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    terms = tensor.to(dtypes.computing(dtype)).reshape(lines * shape[axis], width)
    site = site_of(_core.Graph.regular(lines, shape[axis]), tensor.device)
    (sums,) = call("cumsum", site, _running_sum(terms.dtype, (width,), bool(reverse)), [terms])
    result = sums.reshape(shape).to(dtype)
    result._by_row = tensor._by_row
    return result
