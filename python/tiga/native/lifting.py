"""Gives native tensors the functions that edge functions have, by tracing them.

A tensor's leading axis becomes the rows of the program where the function allows it, so that the
program serves any number of rows and threads share them. Otherwise the tensor is one item.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, cast

from tiga import _trees
from tiga._context import context
from tiga._function import Site
from tiga.dtypes import CPU, float64
from tiga.native.inlining import fits_rows
from tiga.native.tensor import NATIVE, Tensor, adopted, call
from tiga.tracing import traced
from tiga.tracing.emit import emitted
from tiga.tracing.promotion import broadcast_shape
from tiga.tracing.reductions import reduced_axes
from tiga.tracing.traced import Trace, Traced, Untraceable

_leaves: dict[object, Traced] = {}


def is_operand(value: object) -> bool:
    return isinstance(value, Tensor | numbers.Complex)


def _each_tensor(value: Any, function: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(each, Tensor) for each in value):
        return tuple(_each_tensor(each, function) for each in value)
    return function(value) if isinstance(value, Tensor) else value


def _traced_call(
    name: str, with_rows: Sequence[Tensor], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    rows = with_rows[0].shape[0] if with_rows else None
    with Trace(NATIVE, _leaves, [], rows) as trace:

        def symbolic(tensor: Tensor) -> Traced:
            return trace.tensor(tensor, "rows" if any(tensor is each for each in with_rows) else "")

        result = traced.call(
            name,
            *(_each_tensor(value, symbolic) for value in args),
            **{key: _each_tensor(value, symbolic) for key, value in kwargs.items()},
        )
    results = result if isinstance(result, tuple) else (result,)
    function, slots = emitted(results, has_graph=False)
    device = next((value.device for value in trace.values if isinstance(value, Tensor)), CPU)
    site = Site({}, {} if rows is None else {"rows": rows}, device)
    outputs = call(name, site, function, [trace.values[slot] for slot in slots])
    for output, value in zip(outputs, results, strict=True):
        output._by_row = value.rows and with_rows[0]._by_row
        output._is_weak = all(x._is_weak for x in trace.values if isinstance(x, Tensor))
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def by_rows(name: str, tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Traces a function with the rows of its first argument."""
    result: Tensor = _traced_call(name, [tensor], (tensor, *args), kwargs)
    return result


def _with_rows(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Those whose leading axis is the result's, if the others broadcast along it."""
    if marked := [tensor for tensor in tensors if tensor._by_row]:
        return marked
    rank = max(tensor.ndim for tensor in tensors)
    leading = [tensor for tensor in tensors if tensor.ndim == rank > 0]
    chosen = [tensor for tensor in leading if tensor.shape[0] != 1] or leading
    return chosen if len({tensor.shape[0] for tensor in chosen}) == 1 else []


def lifted(name: str, *args: Any, **kwargs: Any) -> Tensor:
    """Any of the traced functions."""
    if context.is_capturing:
        args, kwargs = _trees.mapped(adopted, (args, kwargs))
    tensors: list[Tensor] = []
    for value in (*args, *kwargs.values()):
        _each_tensor(value, tensors.append)
    try:
        return cast(Tensor, _traced_call(name, _with_rows(tensors), args, kwargs))
    except Untraceable:
        return cast(Tensor, _traced_call(name, [], args, kwargs))


def elementwise(name: str, *operands: Any, **kwargs: Any) -> Tensor:
    """The same for a function of each element alone, which takes tensors of any size."""
    tensors = [value for value in operands if isinstance(value, Tensor)]
    if not any(tensor._by_row for tensor in tensors):
        shape = broadcast_shape([tensor.shape for tensor in tensors])
        if shape and not fits_rows(shape):
            flat = _each_tensor(
                operands, lambda each: each.broadcast_to(shape).reshape(math.prod(shape))
            )
            return lifted(name, *flat, **kwargs).reshape(shape)
    return lifted(name, *operands, **kwargs)


def _common_dtype(name: str, tensors: Sequence[Tensor]) -> None:
    if tensors[0].dtype is not tensors[-1].dtype and not any(each._by_row for each in tensors):
        raise ValueError(
            f"{name} got {tensors[0].dtype.name} and {tensors[-1].dtype.name}; cast with to()"
        )


def _as_numbers(name: str, operands: Sequence[Any], tensors: Sequence[Tensor]) -> tuple[Any, ...]:
    """Gives the weak tensors the dtypes that Python's numbers would get."""
    strong = [tensor.dtype for tensor in tensors if not tensor._is_weak]
    is_real = name in ("div", "exp", "sqrt") or any(
        isinstance(value, float) or getattr(value, "dtype", None) is float64 for value in operands
    )
    dtype = strong[0] if strong else float64 if is_real else tensors[0].dtype
    if not dtype.is_inexact and is_real:
        return tuple(operands)
    return tuple(x.to(dtype) if isinstance(x, Tensor) and x._is_weak else x for x in operands)


def arithmetic(name: str, *operands: Any) -> Tensor:
    """An operator, which unlike a traced one converts no tensor's dtype."""
    tensors = [value for value in operands if isinstance(value, Tensor)]
    if tensors[0]._is_weak or tensors[-1]._is_weak:
        operands = _as_numbers(name, operands, tensors)
        tensors = [value for value in operands if isinstance(value, Tensor)]
    _common_dtype(name, tensors)
    dtype = tensors[0].dtype
    if not dtype.is_inexact and not any(tensor._by_row for tensor in tensors):
        if name in ("div", "exp", "sqrt"):
            raise TypeError(f"{name} needs floating-point values, but got {dtype.name}")
        operands = tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in operands)
    return elementwise(name, *operands)


def total(tensor: Tensor, axis: Any, keepdims: bool) -> Tensor:
    summed = reduced_axes(axis, tensor.ndim)[::-1]
    if not tensor.shape or fits_rows(tensor.shape):
        return lifted("sum", tensor, summed, keepdims)
    # The summed axes become one, in front of the others or behind them.
    others = [each for each in range(tensor.ndim) if each not in summed]
    terms, sums = (math.prod(tensor.shape[each] for each in part) for part in (summed, others))
    if terms == 0 or sums == 0:
        flat = tensor.reshape(0).sum().broadcast_to([sums])
    elif terms >= sums:
        flat = by_rows("sum", tensor.permute(summed + others).reshape(terms, sums), 0)
    else:
        flat = by_rows("sum", tensor.permute(others + summed).reshape(sums, terms), 1)
    extents = enumerate(tensor.shape)
    return flat.reshape([1 if at in summed else n for at, n in extents if keepdims or at in others])


def matmul(left: Tensor, right: Tensor) -> Tensor:
    if not isinstance(right, Tensor):
        raise TypeError(f"matmul takes a tg.Tensor, not a {type(right).__name__}")
    if left._by_row or right._by_row:
        return lifted("matmul", left, right)
    _common_dtype("matmul", (left, right))
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise ValueError(
            f"matmul takes two matrices that fit, but got {left.shape} and {right.shape}"
        )
    if left.shape[1] > max(left.shape[0], right.shape[1]) or right.numel == 0:
        # The longest axis is the one that is summed over, as in the gradient of a weight matrix.
        return (left.T.unsqueeze(2) * right.unsqueeze(1)).sum(0)
    return by_rows("matmul", left, right.reshape(right.shape) if right is left else right)
