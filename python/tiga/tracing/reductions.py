"""Sums, norms and products within a row."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tiga import dtypes
from tiga._context import context
from tiga.tracing.axes import axis_number, item_axis, joined, listed, permute, sliced, squeeze
from tiga.tracing.elementwise import (
    absolute,
    clamp,
    conj,
    detach,
    div,
    exp,
    full_like,
    isfinite,
    log,
    maximum,
    minimum,
    mul,
    power,
    root_or_zero,
    sqrt,
    square,
    where,
)
from tiga.tracing.promotion import (
    aligned,
    broadcast,
    broadcast_shape,
    cast,
    filled,
    inexact,
    on_parts,
    promoted,
    reshaped,
)
from tiga.tracing.traced import (
    ONE,
    ZERO,
    AcrossRows,
    Literal,
    Traced,
    Untraceable,
    constant,
    current,
    node,
    operand,
    traces,
)


def reduced_axes(dim: Any, ndim: int) -> list[int]:
    axes = [axis_number(each, ndim) for each in (range(ndim) if dim is None else listed([dim]))]
    if len(set(axes)) != len(axes):
        raise ValueError(f"{dim} names an axis twice")
    return sorted(axes, reverse=True)


def _fold(name: str) -> Callable[..., Traced]:
    def function(x: Traced, dim: Any = None, keepdim: bool = False) -> Traced:
        axes = reduced_axes(dim, x.ndim)
        if x.rows and 0 in axes and current().row_count is None:
            raise AcrossRows(f"{name} along the leading axis")
        (value,), dtype = promoted((x,))
        if value.is_complex_pair and name != "sum":
            raise TypeError(f"complex values have no {name}")
        element = dtypes.part_of(dtype)

        def of_part(part: Traced) -> Traced:
            for axis in (axis - x.rows for axis in axes):
                if axis < 0:
                    part = node("gf_tensor.reduce_rows", (part,), element, rows=False, fold=name)
                else:
                    item = (*part.item[:axis], *part.item[axis + 1 :])
                    part = node("gf_tensor.reduce", (part,), element, item, axis=axis, fold=name)
            return part

        result = on_parts(value, of_part) if axes else cast(value, dtype)
        kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
        return reshaped(result, kept[result.rows :]) if keepdim else result

    return function


total = traces("sum")(_fold("sum"))
greatest = traces("amax")(_fold("max"))
least = traces("amin")(_fold("min"))


def _extreme(name: str, of_axis: Callable[..., Traced], of_two: Callable[..., Traced]) -> None:
    def function(x: Any, dim: Any = None, keepdim: bool = False) -> Traced:
        is_axis = dim is None or isinstance(dim, int | Sequence)
        if not is_axis:
            return of_two(x, dim)
        result = of_axis(x, dim, keepdim)
        if dim is None or current().family.name != "Torch":
            return result
        return node("values", [result])  # Torch gives a pair, whose first is `[0]` or `.values`

    traces(name)(function)


_extreme("max", greatest, maximum)
_extreme("min", least, minimum)


def _count(x: Traced, dim: Any) -> Any:
    axes = reduced_axes(dim, x.ndim)
    count = math.prod(x.item[axis - x.rows] for axis in axes if axis >= x.rows)
    return count * (current().row_count or 0) if x.rows and 0 in axes else Literal(count)


@traces("mean")
def mean(x: Traced, dim: Any = None, keepdim: bool = False) -> Traced:
    if context.is_exporting and x.rows:  # whose number is not known yet
        count = total(filled(x, constant(1, dtypes.int64)), dim, keepdim)
        return div(total(x, dim, keepdim), count)
    return div(total(x, dim, keepdim), _count(x, dim))


@traces("var")
def var(x: Traced, dim: Any = None, *, correction: int = 1, keepdim: bool = False) -> Traced:
    if current().family.name != "Torch":
        raise Untraceable("var or std, whose default differs between libraries,")
    squares = total(square(absolute(x - mean(x, dim, True))), dim, keepdim)
    return div(squares, _count(x, dim) - correction)


traces("std")(lambda x, dim=None, **options: root_or_zero(var(x, dim, **options)))


@traces("prod")
def prod(x: Traced, dim: Any = None, keepdim: bool = False) -> Traced:
    if not isinstance(dim, int):
        raise Untraceable("prod over several axes")
    axis = item_axis(x, dim, "prod")
    product = functools.reduce(mul, (sliced(x, axis, at, at + 1) for at in range(x.item[axis])))
    return product if keepdim else squeeze(product, dim)


@traces("norm", "vector_norm")
def norm(x: Traced, p: Any = 2, dim: Any = None, keepdim: bool = False) -> Traced:
    if p not in (None, "fro") and len(reduced_axes(dim, x.ndim)) > 1:
        raise Untraceable("a norm over several axes")  # libraries differ on which it is
    x = cast(x, inexact(x.element))
    if p in (None, "fro", 2):
        squares = square(x.real) + square(x.imag) if x.is_complex_pair else square(x)
        return root_or_zero(total(squares, dim, keepdim))
    if p == math.inf:
        return greatest(absolute(x), dim, keepdim)
    if isinstance(p, str) or p < 1:
        raise Untraceable(f"the norm of order {p}")
    powers = total(power(absolute(x), p), dim, keepdim)
    return where(powers == ZERO, ZERO, power(where(powers == ZERO, ONE, powers), 1 / p))


@traces("normalize")
def normalize(x: Traced, p: Any = 2.0, dim: Any = 1, eps: float = 1e-12) -> Traced:
    return x / clamp(norm(x, p, dim, True), eps)


@traces("dot", "vecdot")
def dot(x: Any, y: Any, dim: int = -1) -> Traced:
    return total(mul(conj(operand(x)), y), dim)


@traces("cosine_similarity")
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Traced:
    x1, x2 = operand(x1), operand(x2)
    if x1.shape != x2.shape:
        raise Untraceable("cosine_similarity of unlike shapes")
    return dot(normalize(x1, 2, dim, eps), normalize(x2, 2, dim, eps), dim)


@traces("cross")
def cross(x: Any, y: Any, dim: int = -1) -> Traced:
    values, dtype = promoted((x, y))
    item = broadcast_shape([value.item for value in values])
    a, b = (broadcast(value, item, any(each.rows for each in values)) for value in values)
    axis = item_axis(a, dim, "cross")
    if item[axis] != 3:
        raise ValueError(f"cross needs an axis of 3, but axis {dim} has {item[axis]}")
    u, v = ([sliced(value, axis, at, at + 1) for at in range(3)] for value in (a, b))
    return cast(
        joined([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis), dtype
    )


def _shifted(x: Traced, dim: Any) -> tuple[Traced, Traced]:
    top = detach(greatest(x, dim, True))
    top = where(isfinite(top), top, ZERO)
    return x - top, top


@traces("logsumexp")
def logsumexp(x: Traced, dim: Any, keepdim: bool = False) -> Traced:
    shifted, top = _shifted(x, dim)
    result = log(total(exp(shifted), dim, keepdim))
    return result + reshaped(top, result.item)


@traces("softmax")
def softmax(x: Traced, dim: int) -> Traced:
    weights = exp(_shifted(x, dim)[0])
    return weights / total(weights, dim, True)


traces("log_softmax")(lambda x, dim: x - logsumexp(x, dim, True))


@traces("layer_norm")
def layer_norm(
    x: Traced,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Traced:
    dims = range(-len(normalized_shape), 0)
    if x.shape[dims.start :] != tuple(normalized_shape):
        raise ValueError(f"the shape {x.shape} does not end in {tuple(normalized_shape)}")
    centred = x - mean(x, dims, True)
    result = centred / sqrt(mean(square(centred), dims, True) + eps)
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


@traces("cumsum")
def cumsum(x: Traced, dim: int, *, reverse: bool = False) -> Traced:
    """Each round adds the sums so far at twice the distance of the last."""
    axis = item_axis(x, dim, "cumsum")
    (x,), dtype = promoted((x,))
    extent, distance = x.item[axis], 1
    while distance < extent:
        padding = full_like(sliced(x, axis, 0, distance), ZERO)
        if reverse:
            x = x + joined([sliced(x, axis, distance, extent), padding], axis)
        else:
            x = x + joined([padding, sliced(x, axis, 0, extent - distance)], axis)
        distance *= 2
    return cast(x, dtype)


@traces("matmul", "mm", "bmm", "mv")
def matmul(x: Any, y: Any) -> Traced:
    a, b = operand(x), operand(y)
    # Rows of vectors are the rows of one matrix, which a stack of matrices would broadcast.
    if (a.rows and (not a.item or (len(a.item) == 1 and b.ndim > 2))) or (b.rows and b.ndim < 3):
        raise AcrossRows("a matrix product over the leading axis")
    if not a.item or not b.item or a.item[-1] != b.item[-min(len(b.item), 2)]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    if a.ndim == b.ndim > 2:
        a, b = aligned([a, b])
    if len(b.item) == 1:
        return total(a * b, -1)
    # The product is never stored: the sum takes it in as it is computed.
    left = (*a.item, 1)
    right = (*b.item[:-2], 1, *b.item[-2:]) if len(a.item) > 1 else b.item
    rows = a.rows or b.rows
    factors = (broadcast(reshaped(*given), given[1], rows) for given in ((a, left), (b, right)))
    return total(mul(*factors), -2)


@traces("linear")
def linear(x: Any, weight: Any, bias: Any = None) -> Traced:
    matrix = operand(weight)
    if matrix.rows:
        raise Untraceable("linear with a field as its weight")
    result = matmul(x, permute(matrix, range(matrix.ndim)[::-1]))
    return result if bias is None else result + bias


@traces("einsum")
def einsum(equation: str, *tensors: Any) -> Traced:
    """The operands are lined up on all of the letters, multiplied, and summed."""
    values = [operand(tensor) for tensor in listed(tensors)]
    given, arrow, kept = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow or "." in equation or any(len(set(term)) != len(term) for term in (*terms, kept)):
        raise Untraceable("this form of einsum")
    if [len(term) for term in terms] != [value.ndim for value in values] or set(kept) - set(given):
        raise ValueError(f"{equation!r} does not fit the shapes {[each.shape for each in values]}")
    rows = kept[:1] if any(value.rows for value in values) else ""
    for term, value in zip(terms, values, strict=True):
        if (term[0] != rows) if value.rows else (rows and rows in term):
            raise AcrossRows("an einsum along the leading axis")
    summed = sorted(set("".join(terms)) - set(kept))
    letters = [*kept[len(rows) :], *summed]
    factors = []
    for term, value in zip(terms, values, strict=True):
        order = [term.index(letter) for letter in (*rows, *letters) if letter in term]
        extents = dict(zip(term[value.rows :], value.item, strict=True))
        factors.append(reshaped(permute(value, order), tuple(extents.get(x, 1) for x in letters)))
    return total(functools.reduce(mul, factors), range(-len(summed), 0))
