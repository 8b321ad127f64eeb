"""Operations that move the elements of a row about. The leading axis must stay as it is."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from tiga import dtypes
from tiga.tracing.promotion import (
    broadcast,
    broadcast_shape,
    cast,
    on_parts,
    reshaped,
    result_dtype,
)
from tiga.tracing.traced import (
    ROWS,
    AcrossRows,
    Shape,
    Traced,
    Untraceable,
    current,
    node,
    operand,
    pair,
    traces,
)


def axis_number(dim: Any, ndim: int) -> int:
    """An axis of a tensor that has `ndim`, counted from the front."""
    axis = operator.index(dim)
    if not -ndim <= axis < ndim:
        raise AxisError(f"a tensor of {ndim} axes has no axis {axis}")
    return axis % ndim


class AxisError(ValueError, IndexError):
    pass


def item_axis(x: Traced, dim: Any, operation: str, new_axes: int = 0) -> int:
    axis = axis_number(dim, x.ndim + new_axes) - x.rows
    if axis < 0:
        raise AcrossRows(f"{operation} along the leading axis")
    return axis


def listed(extents: Sequence[Any]) -> tuple[Any, ...]:
    """What was given as `f(2, 3)` or as `f((2, 3))`."""
    return tuple(extents[0] if len(extents) == 1 and isinstance(extents[0], Sequence) else extents)


def resolved(shape: Sequence[Any], size: int) -> Shape:
    """`shape`, with the extent in place of -1 that gives it `size` elements."""
    extents = [operator.index(extent) for extent in shape]
    if extents.count(-1) == 1 and (others := -math.prod(extents)) > 0:
        extents[extents.index(-1)] = size // others
    if math.prod(extents) != size or min(extents, default=0) < 0:
        raise ValueError(f"{size} elements cannot take the shape {tuple(shape)}")
    return tuple(extents)


@traces("reshape", "view")
def reshape(x: Traced, *shape: Any) -> Traced:
    shape, size = listed(shape), math.prod(x.item)
    if not x.rows:
        return reshaped(x, resolved(shape, size))
    keeps_rows = shape and (shape[0] is ROWS or (shape[0] == -1 and math.prod(shape[1:]) == size))
    if not keeps_rows:
        raise AcrossRows("a reshape that changes the leading axis")
    return reshaped(x, resolved(shape[1:], size))


traces("reshape_as", "view_as")(lambda x, y: reshape(x, y.shape))


@traces("flatten")
def flatten(x: Traced, start_dim: int = 0, end_dim: int = -1) -> Traced:
    if x.ndim == 1:
        return x
    first, last = item_axis(x, start_dim, "flatten"), item_axis(x, end_dim, "flatten")
    return reshaped(x, (*x.item[:first], math.prod(x.item[first : last + 1]), *x.item[last + 1 :]))


@traces("unflatten")
def unflatten(x: Traced, dim: int, sizes: Sequence[int]) -> Traced:
    axis = item_axis(x, dim, "unflatten")
    return reshaped(x, (*x.item[:axis], *resolved(sizes, x.item[axis]), *x.item[axis + 1 :]))


@traces("unsqueeze", "expand_dims")
def unsqueeze(x: Traced, dim: int) -> Traced:
    axis = item_axis(x, dim, "unsqueeze", 1)
    return reshaped(x, (*x.item[:axis], 1, *x.item[axis:]))


@traces("squeeze")
def squeeze(x: Traced, dim: Any = None) -> Traced:
    dims = range(x.rows, x.ndim) if dim is None else listed([dim])
    axes = {axis_number(each, x.ndim) - x.rows for each in dims}
    return reshaped(x, tuple(n for axis, n in enumerate(x.item) if n != 1 or axis not in axes))


def axis_order(dims: Sequence[Any], ndim: int) -> Shape:
    axes = tuple(axis_number(dim, ndim) for dim in listed(dims))
    if sorted(axes) != list(range(ndim)):
        raise ValueError(f"{listed(dims)} is not an order of {ndim} axes")
    return axes


@traces("permute")
def permute(x: Traced, *dims: Any) -> Traced:
    axes = axis_order(dims, x.ndim)
    if x.rows:
        if axes[0] != 0:
            raise AcrossRows("a permutation of the leading axis")
        axes = tuple(axis - 1 for axis in axes[1:])
    if list(axes) == sorted(axes):
        return x
    item = tuple(x.item[axis] for axis in axes)
    return on_parts(x, lambda part: node("gf_tensor.permute", (part,), item=item, axes=axes))


def swapped_axes(ndim: int, one: int, other: int) -> Shape:
    one, other = axis_number(one, ndim), axis_number(other, ndim)
    return tuple({one: other, other: one}.get(axis, axis) for axis in range(ndim))


@traces("transpose", "swapaxes")
def transpose(x: Traced, dim0: int, dim1: int) -> Traced:
    return permute(x, swapped_axes(x.ndim, dim0, dim1))


@traces("broadcast_to", "expand")
def broadcast_to(x: Any, *shape: Any) -> Traced:
    x, shape = operand(x), listed(shape)
    rows = bool(shape) and (shape[0] is ROWS or (x.rows and shape[0] == -1))
    if x.rows and not rows:
        raise AcrossRows("a broadcast of the leading axis")
    if rows and not x.rows and x.ndim == len(shape) and x.item[0] == 1:
        x = reshaped(x, x.item[1:])
    asked = shape[rows:]
    before = (1,) * (len(asked) - len(x.item)) + x.item
    item = tuple(
        old if n == -1 else operator.index(n) for old, n in zip(before, asked, strict=False)
    )
    if broadcast_shape([x.item, item]) != item or min(item, default=0) < 0:
        raise ValueError(f"the shape {x.shape} does not broadcast to {shape}")
    return broadcast(x, item, rows)


traces("expand_as")(lambda x, y: broadcast_to(x, y.shape))


def sliced(x: Traced, axis: int, begin: int, end: int) -> Traced:
    if (begin, end) == (0, x.item[axis]):
        return x
    item = (*x.item[:axis], end - begin, *x.item[axis + 1 :])
    return on_parts(
        x, lambda part: node("gf_tensor.slice", (part,), item=item, axis=axis, begin=begin, end=end)
    )


def joined(values: Sequence[Traced], axis: int) -> Traced:
    if len(values) == 1:
        return values[0]
    first = values[0].item
    for value in values:
        if (*value.item[:axis], 0, *value.item[axis + 1 :]) != (
            *first[:axis],
            0,
            *first[axis + 1 :],
        ):
            raise ValueError(f"the shapes {values[0].shape} and {value.shape} cannot be joined")
    dtype = result_dtype(values)
    values = [cast(value, dtypes.computing(dtype)) for value in values]
    if dtype.kind == "complex":
        return pair(*(joined([value.args[part] for value in values], axis) for part in (0, 1)))
    item = (*first[:axis], sum(value.item[axis] for value in values), *first[axis + 1 :])
    return node("gf_tensor.concat", values, dtype, item, axis=axis)


def _alike(tensors: Sequence[Any], operation: str) -> list[Traced]:
    values = [operand(tensor) for tensor in tensors]
    if len({value.rows for value in values}) != 1:
        raise Untraceable(f"{operation} of a field and a parameter")
    if len({value.ndim for value in values}) != 1:
        raise ValueError(f"{operation} got the shapes {[value.shape for value in values]}")
    return values


@traces("cat", "concat", "concatenate")
def cat(tensors: Sequence[Any], dim: int = 0) -> Traced:
    values = _alike(tensors, "cat")
    return joined(values, item_axis(values[0], dim, "cat"))


@traces("stack")
def stack(tensors: Sequence[Any], dim: int = 0) -> Traced:
    return cat([unsqueeze(value, dim) for value in _alike(tensors, "stack")], dim)


def _taken(x: Traced, axis: int, positions: Sequence[int]) -> Traced:
    if not positions:
        raise Untraceable("an empty slice")
    if isinstance(positions, range) and positions.step == 1:
        return sliced(x, axis, positions.start, positions.stop)
    return joined([sliced(x, axis, at, at + 1) for at in positions], axis)


@traces("getitem")
def getitem(x: Any, index: Any) -> Traced:
    if type(x) is Traced and x.op == "values" and type(index) is int:
        if index not in (0, -2):
            raise Untraceable("the indices of max or min")
        return x.args[0]
    entries = list(index) if isinstance(index, tuple) else [index]
    plain = (slice, int, type(None), type(Ellipsis))
    is_list = [isinstance(entry, list) and all(type(n) is int for n in entry) for entry in entries]
    picks = sum(is_list) + sum(type(entry) is int for entry in entries)
    if (any(is_list) and picks > 1) or any(
        type(entry) not in plain and not flag for entry, flag in zip(entries, is_list, strict=True)
    ):
        raise Untraceable("indexing by a tensor, or by a list and another index")
    result = operand(x)
    spare = result.ndim - sum(entry is not None and entry is not Ellipsis for entry in entries)
    if spare < 0:
        raise IndexError(f"a tensor of shape {result.shape} cannot take the index {index}")
    dim = 0
    for entry in entries:
        if entry is None:
            result = unsqueeze(result, dim)
        elif entry is not Ellipsis and entry != slice(None):
            axis = item_axis(result, dim, "indexing")
            positions = range(result.item[axis])
            if isinstance(entry, slice):
                result = _taken(result, axis, positions[entry])
            else:
                result = _taken(result, axis, [positions[at] for at in listed([entry])])
        if type(entry) is int:
            result = squeeze(result, dim)
        else:
            dim += spare if entry is Ellipsis else 1
    return result


def _mirrored(x: Traced) -> Traced:
    """Along the second of three axes. It swaps halves, so that a long axis takes few operations."""
    outer, extent, inner = x.item
    if extent <= 8:
        return _taken(x, 1, range(extent)[::-1])
    if extent % 2:
        return joined([sliced(x, 1, extent - 1, extent), _mirrored(sliced(x, 1, 0, extent - 1))], 1)
    halves = _mirrored(reshaped(x, (2 * outer, extent // 2, inner)))
    return reshaped(_mirrored(reshaped(halves, (outer, 2, extent // 2 * inner))), x.item)


@traces("flip")
def flip(x: Traced, *dims: Any) -> Traced:
    for dim in listed(dims):
        axis = item_axis(x, dim, "flip")
        folded = math.prod(x.item[:axis]), x.item[axis], math.prod(x.item[axis + 1 :])
        x = reshaped(_mirrored(reshaped(x, folded)), x.item)
    return x


@traces("repeat")
def repeat(x: Traced, *counts: Any) -> Traced:
    counts = listed(counts)
    if current().family.name != "Torch" or len(counts) != x.ndim or (x.rows and counts[0] != 1):
        raise Untraceable("this repeat")
    for axis, count in enumerate(counts[x.rows :]):
        x = _taken(x, axis, []) if count < 1 else joined([x] * count, axis)
    return x


@traces("chunk")
def chunk(x: Traced, chunks: int, dim: int = 0) -> tuple[Traced, ...]:
    return split(x, -(-x.item[item_axis(x, dim, "chunk")] // chunks), dim)


@traces("split")
def split(x: Traced, sizes: int | Sequence[int], dim: int = 0) -> tuple[Traced, ...]:
    axis = item_axis(x, dim, "split")
    extent = x.item[axis]
    if isinstance(sizes, int):
        sizes = [min(sizes, extent - begin) for begin in range(0, extent, sizes)]
    if sum(sizes) != extent:
        raise ValueError(f"an axis of {extent} cannot be split into {sizes}")
    return tuple(sliced(x, axis, sum(sizes[:at]), sum(sizes[: at + 1])) for at in range(len(sizes)))


traces("unbind")(lambda x, dim=0: tuple(squeeze(part, dim) for part in split(x, 1, dim)))
