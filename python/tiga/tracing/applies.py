"""Reductions of messages, as symbolic values with a row for each destination."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tiga import dtypes
from tiga.tracing.promotion import (
    broadcast,
    broadcast_shape,
    cast,
    from_real_parts,
    promoted,
    real_parts,
)
from tiga.tracing.traced import Traced, node, operand


class Region(NamedTuple):
    """One of a user's reducer methods, in real values."""

    arguments: tuple[Traced, ...]
    results: tuple[Traced, ...]


class Algebra(NamedTuple):
    """A user's reducer, with each method taking and giving flat lists."""

    identity: Callable[[], Sequence[Any]]
    lift: Callable[[list[Traced]], Sequence[Any]]
    combine: Callable[[list[Traced], list[Traced]], Sequence[Any]]
    finalize: Callable[[list[Traced]], Sequence[Any]]


def _results(
    messages: Sequence[Traced],
    reducer: object,
    order: str,
    like: Sequence[Traced],
    prunes: float | None = None,
) -> list[Traced]:
    applied = node(
        "apply", real_parts(messages), rows=True, reducer=reducer, order=order, prunes=prunes
    )
    parts = (
        node("result", [applied], part.element, part.item, index=index)
        for index, part in enumerate(real_parts(like))
    )
    return from_real_parts(parts, like)


def in_degree(beside: Traced) -> Traced:
    return node("gf.in_degree", real_parts([beside]), dtypes.int64, ())


def builtin_reduction(
    name: str, order: str, messages: Sequence[Traced], prunes: float | None = None
) -> list[Traced]:
    """One of the core's reducers. The results have the dtypes in which they were accumulated."""
    sent = [promoted([message])[0][0] for message in messages]
    return _results(sent, name, order, sent[-1:] if name == "online_softmax" else sent, prunes)


def _arguments(host: Traced, region: str, like: Sequence[Traced]) -> list[Traced]:
    parts = (
        node("argument", [host], part.element, part.item, True, place=(region, index, part.item))
        for index, part in enumerate(real_parts(like))
    )
    return from_real_parts(parts, like)


def _region(arguments: Sequence[Traced], results: Sequence[Traced]) -> Region:
    return Region(tuple(real_parts(arguments)), tuple(real_parts(results)))


def _conformed(values: Sequence[Any], like: Sequence[Traced], method: str) -> list[Traced]:
    if len(values) != len(like):
        raise ValueError(f"lift gives a state of {len(like)} values, but {method} of {len(values)}")
    pairs = zip(map(operand, values), like, strict=True)
    return [broadcast(cast(value, part.element), part.item) for value, part in pairs]


def _computable(value: Any) -> Traced:
    return promoted([value], lambda dtype: dtype)[0][0]


def _holding(part: Traced, other: Traced) -> Traced:
    """`part`, with a dtype and shape that can hold `other` too."""
    dtype = dtypes.computing(promoted([part, other], lambda dtype: dtype)[1])
    return broadcast(cast(part, dtype), broadcast_shape([part.item, other.item]))


def custom_reduction(algebra: Algebra, order: str, messages: Sequence[Traced]) -> list[Traced]:
    sent = list(map(_computable, messages))
    host = real_parts(sent)[0]
    taken = _arguments(host, "lift", sent)
    lifted = algebra.lift(taken)
    # A number in the state, such as a count, is as exact as the first message.
    number_dtype = dtypes.part_of(sent[0].element) if sent[0].element.is_inexact else dtypes.float32
    state = [
        cast(operand(part), number_dtype) if isinstance(part, float) else _computable(part)
        for part in lifted
    ]
    # Each part of the state must hold what combine makes of it.
    while True:
        left, right = _arguments(host, "left", state), _arguments(host, "right", state)
        combined = [operand(part) for part in algebra.combine(left, right)]
        wider = [_holding(part, made) for part, made in zip(left, combined, strict=False)]
        if all(part is same for part, same in zip(wider, left, strict=False)):
            break
        state = _conformed(state, wider, "combine")
    last = _arguments(host, "finalize", state)
    results = list(map(_computable, algebra.finalize(last)))
    regions = (
        _region([], _conformed(algebra.identity(), state, "identity")),
        _region(taken, state),
        _region(left + right, _conformed(combined, state, "combine")),
        _region(last, results),
    )
    return _results(sent, regions, order, results)
