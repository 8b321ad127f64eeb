"""Brings operands to one dtype and shape, by Torch's rules."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tiga import dtypes
from tiga.dtypes import KINDS, DType
from tiga.tracing.traced import Shape, Traced, constant, node, operand, pair


def _standing(value: Traced) -> int:
    """A number yields to a tensor without axes, and that to any other, but for a higher kind."""
    if (value.args[0] if value.is_complex_pair else value).attributes.get("weak"):
        return 0
    return 2 if value.ndim else 1


def result_dtype(values: Sequence[Traced]) -> DType:
    result: DType | None = None
    for standing, group in itertools.groupby(sorted(values, key=_standing)[::-1], _standing):
        dtype = functools.reduce(dtypes.common, (value.element for value in group))
        dtype = dtype if standing else dtypes.DEFAULTS[dtype.kind]
        if result is None:
            result = dtype
        elif KINDS.index(dtype.kind) > KINDS.index(result.kind):
            result = dtypes.complex_of(result) if result.kind == "float" else dtype
    assert result is not None
    return result


def inexact(dtype: DType) -> DType:
    return dtype if dtype.is_inexact else dtypes.float32


def numeric(dtype: DType) -> DType:
    return dtypes.int64 if dtype is dtypes.bool_ else dtype


def filled(like: Traced, value: Traced) -> Traced:
    """`value`, which is one number, in the shape of `like`."""
    return node("gf_tensor.broadcast", (value,), item=like.item, rows=like.rows, shape=like.item)


def cast(value: Traced, dtype: DType) -> Traced:
    if value.element is dtype and _standing(value):
        return value
    if dtype.kind == "complex":
        part = dtypes.part_of(dtype)
        parts = value.args if value.is_complex_pair else (value, filled(value, constant(0.0, part)))
        return pair(*(cast(each, part) for each in parts))
    if value.is_complex_pair:
        return cast(value.args[0], dtype)
    if value.op == "gf_tensor.constant" and dtype in (dtypes.float32, dtypes.float64):
        return constant(float(value.attributes["value"]), dtype)
    return node("gf_tensor.cast", (value,), dtype, dtype=dtype.name)


def on_parts(value: Traced, function: Callable[[Traced], Traced]) -> Traced:
    """A function that is linear over the reals, for complex values too."""
    return pair(*map(function, value.args)) if value.is_complex_pair else function(value)


def real_parts(values: Iterable[Traced]) -> list[Traced]:
    return [part for value in values for part in (value.args if value.is_complex_pair else [value])]


def from_real_parts(parts: Iterable[Traced], like: Iterable[Traced]) -> list[Traced]:
    """The inverse of `real_parts`."""
    rest = iter(parts)
    return [pair(next(rest), next(rest)) if each.is_complex_pair else next(rest) for each in like]


def reshaped(value: Traced, item: Shape) -> Traced:
    if value.item == item:
        return value
    return on_parts(value, lambda part: node("gf_tensor.reshape", (part,), item=item, shape=item))


def broadcast(value: Traced, item: Shape, rows: bool | None = None) -> Traced:
    if value.item == item and rows in (None, value.rows):
        return value
    return on_parts(
        value, lambda part: node("gf_tensor.broadcast", (part,), item=item, rows=rows, shape=item)
    )


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    result = []
    for extents in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        others = set(extents) - {1}
        if len(others) > 1:
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(others.pop() if others else 1)
    return tuple(result[::-1])


def aligned(values: Sequence[Traced]) -> list[Traced]:
    """A parameter of shape (1, H, D) stands beside rows of (H, D) as it would in Torch."""
    rank = max((value.ndim for value in values if value.rows), default=0)
    return [
        reshaped(value, value.item[1:])
        if not value.rows and value.ndim == rank and value.item[:1] == (1,)
        else value
        for value in values
    ]


def promoted(
    given: Sequence[Any], rule: Callable[[DType], DType] = numeric
) -> tuple[list[Traced], DType]:
    """The operands in the dtype to compute with, and the dtype of the result."""
    values = aligned([operand(value) for value in given])
    dtype = rule(result_dtype(values))
    return [cast(value, dtypes.computing(dtype)) for value in values], dtype


def scalar_op(name: str, values: Sequence[Traced], dtype: DType) -> Traced:
    if dtype.kind == "complex" or any(value.is_complex_pair for value in values):
        raise TypeError(f"{name} does not take complex values")
    return node(f"gf_tensor.{name}", values, dtype, broadcast_shape([each.item for each in values]))
