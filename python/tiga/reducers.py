"""How the messages of a destination become its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiga import _trees, dtypes
from tiga._families import native_family
from tiga.tracing.applies import Algebra, builtin_reduction, custom_reduction, in_degree
from tiga.tracing.elementwise import where
from tiga.tracing.emit import emitted
from tiga.tracing.promotion import (
    broadcast,
    broadcast_shape,
    cast,
    inexact,
    numeric,
    promoted,
    reshaped,
)
from tiga.tracing.traced import ONE, ZERO, Trace, Traced, operand, unpacked


@dataclass(frozen=True, eq=False)
class ReducerCall:
    """An edge's messages for a reducer's `lift`."""

    reducer: Reducer
    messages: tuple[Any, ...]


class OnlineSoftmaxItem(ReducerCall):
    @property
    def score(self) -> Any:
        return self.messages[0]

    @property
    def value(self) -> Any:
        return self.messages[1]


class Reducer:
    """The base of users' reducers. A state is one value, or a tuple of them.

    A row's result is `finalize(combine(... combine(identity(), lift(m1)) ..., lift(mn)))`. Tiga may
    group that otherwise only if `associative` is set, and reorder it only if `commutative` is too.
    """

    name = "custom"
    associative = False
    commutative = False
    deterministic = False
    block_prune_threshold: float | None = None

    def __init__(self, *, deterministic: bool | None = None) -> None:
        if deterministic is not None:
            self.deterministic = bool(deterministic)

    def identity(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define identity()")

    def lift(self, *messages: Any) -> Any:
        return messages[0] if len(messages) == 1 else messages

    def combine(self, left: Any, right: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define combine()")

    def finalize(self, state: Any) -> Any:
        return state

    def __call__(self, *messages: Any) -> ReducerCall:
        if not messages:
            raise TypeError("a reducer is called with at least one message")
        return ReducerCall(self, messages)

    def mlir(
        self, *, message_dtypes: Sequence[dtypes.DType] | None = None, symbol: str | None = None
    ) -> str:
        """The reducer's four regions as a `gf.reducer`."""
        given = message_dtypes or [dtypes.float32] * (
            2 if isinstance(self, OnlineSoftmaxReducer) else 1
        )
        with Trace(native_family(), {}, [], literal=True) as trace:
            fields = (
                trace.leaf(at, f"message.{at}", dtypes.checked(dtype), (), "edges")
                for at, dtype in enumerate(given)
            )
            results = _trees.leaves(
                self._reduced(self(*(unpacked(field, "gf.at_edge") for field in fields)))
            )
        return emitted(results, has_graph=True).function.program.reducer_text(symbol or self.name)

    def _order(self) -> str:
        if self.deterministic or not self.associative:
            return "strict"
        return "free" if self.commutative else "ordered"

    def _messages(self, sent: Any) -> tuple[Any, ...]:
        """The arguments of `lift`, from what an edge function returned."""
        if not isinstance(sent, ReducerCall):
            return tuple(sent) if isinstance(sent, tuple) else (sent,)
        if sent.reducer is not self:
            raise ValueError("edge() bound its messages to another reducer than the kernel's")
        return sent.messages

    def _reduced(self, sent: Any) -> Any:
        """The traced results, from what an edge function returned."""
        messages = self._messages(sent)
        given = [operand(message) for message in _trees.leaves(messages)]
        shapes: dict[str, Any] = {}  # the nesting of the state and of the result

        def flat(name: str, tree: Any) -> list[Any]:
            return _trees.leaves(shapes.setdefault(name, tree))

        def state(parts: list[Traced]) -> Any:
            return _trees.like(shapes["state"], parts)

        algebra = Algebra(
            lambda: _trees.leaves(self.identity()),
            lambda taken: flat("state", self.lift(*_trees.like(messages, taken))),
            lambda left, right: _trees.leaves(self.combine(state(left), state(right))),
            lambda last: flat("result", self.finalize(state(last))),
        )
        results = custom_reduction(algebra, self._order(), given)
        stored = given[0].element
        return _trees.like(
            shapes["result"],
            (
                cast(each, stored) if each.element is dtypes.computing(stored) else each
                for each in results
            ),
        )


class _Builtin(Reducer):
    """One of the core's reducers, whose four methods are not Python's."""

    associative = commutative = True

    def __init_subclass__(cls) -> None:
        if {"identity", "lift", "combine", "finalize"} & set(vars(cls)):
            raise TypeError(f"{cls.__name__} must subclass tg.Reducer to define its own algebra")


class _EachMessage(_Builtin):
    """It takes each of an edge's messages on its own."""

    empty: float | None = None  # the result of a destination without edges, if not the usual one

    def __init__(self, *, empty: float | None = None, deterministic: bool = False) -> None:
        super().__init__(deterministic=deterministic)
        if not isinstance(empty, int | float | None):
            raise TypeError(f"the value of an empty row must be a number, but is {empty!r}")
        self.empty = empty

    def _result_dtype(self, dtype: dtypes.DType) -> dtypes.DType:
        return numeric(dtype)

    def _sent(self, sent: Any) -> Any:
        """The messages as they nest."""
        if isinstance(sent, ReducerCall):
            messages = self._messages(sent)
            return messages[0] if len(messages) == 1 else messages
        return sent

    def _totals(self, messages: list[Traced]) -> list[Traced]:
        return builtin_reduction(self.name, self._order(), messages)

    def _reduced(self, sent: Any) -> Any:
        if type(sent) is not Traced or self.empty is not None:
            return self._traced(self._sent(sent))
        key = type(self), self.deterministic
        result = sent.memo.get(key)
        return sent.memo.setdefault(key, self._traced(sent)) if result is None else result

    def _traced(self, sent: Any) -> Any:
        given = [promoted([message], self._result_dtype) for message in _trees.leaves(sent)]
        if not given:
            raise TypeError(f"edge() returned no message, but {sent!r}")
        results = []
        for total, (_, dtype) in zip(
            self._totals([each[0] for each, _ in given]), given, strict=True
        ):
            if self.empty is not None:
                total = where(
                    in_degree(total) == ZERO, cast(operand(self.empty), total.element), total
                )
            results.append(cast(total, dtype))
        return _trees.like(sent, results)


class SumReducer(_EachMessage):
    name = "sum"

    def __init__(self, *, identity: float = 0, deterministic: bool = False) -> None:
        super().__init__(empty=identity if identity != 0 else None, deterministic=deterministic)


class MeanReducer(_EachMessage):
    name = "mean"

    def _result_dtype(self, dtype: dtypes.DType) -> dtypes.DType:
        return inexact(dtype)


class ProductReducer(_EachMessage):
    name = "prod"

    def _totals(self, messages: list[Traced]) -> list[Traced]:
        if not any(message.is_complex_pair for message in messages):
            return super()._totals(messages)
        algebra = Algebra(
            lambda: [ONE] * len(messages),
            lambda taken: taken,
            lambda left, right: [a * b for a, b in zip(left, right, strict=True)],
            lambda last: last,
        )
        return custom_reduction(algebra, self._order(), messages)


class _Extreme(_EachMessage):
    def _result_dtype(self, dtype: dtypes.DType) -> dtypes.DType:
        if dtype.kind == "complex":
            raise TypeError(f"complex messages have no {self.name}")
        return numeric(dtype)


class MinReducer(_Extreme):
    name = "min"


class MaxReducer(_Extreme):
    name = "max"


class OnlineSoftmaxReducer(_Builtin):
    name = "online_softmax"

    def __init__(
        self,
        *,
        accumulation_dtype: Any = None,
        deterministic: bool = False,
        block_prune_threshold: float | None = None,
    ) -> None:
        super().__init__(deterministic=deterministic)
        if block_prune_threshold is not None and not 0 < block_prune_threshold <= 1:
            raise ValueError(f"block_prune_threshold is {block_prune_threshold}, not in (0, 1]")
        if accumulation_dtype is not None and dtypes.named(accumulation_dtype).kind != "float":
            raise TypeError(f"accumulation_dtype must be a float, but is {accumulation_dtype}")
        self.accumulation_dtype = accumulation_dtype
        self.block_prune_threshold = block_prune_threshold

    def __call__(self, *messages: Any) -> OnlineSoftmaxItem:
        if len(messages) != 2:
            raise TypeError(
                f"online_softmax takes a score and a value, not {len(messages)} messages"
            )
        return OnlineSoftmaxItem(self, messages)

    def _messages(self, sent: Any) -> tuple[Any, ...]:
        if not isinstance(sent, ReducerCall):
            raise TypeError("with online_softmax, edge() must return self.reducer(score, value)")
        return super()._messages(sent)

    def _working_dtype(self, score: dtypes.DType, value: dtypes.DType) -> dtypes.DType:
        if score.kind != "float" or value.kind != "float":
            raise TypeError(f"online_softmax needs floats, but got {score.name} and {value.name}")
        asked = dtypes.named(self.accumulation_dtype or score)
        return dtypes.computing(dtypes.common(dtypes.common(score, value), asked))

    @staticmethod
    def _lanes(score: tuple[int, ...], value: tuple[int, ...]) -> tuple[int, ...]:
        """The item shape in which a score stands against the leading axes of its value."""
        lanes = list(score)
        while lanes and lanes[-1] == 1:
            lanes.pop()
        shape = (*lanes, *[1] * (len(value) - len(lanes)))
        if len(shape) != len(value) or any(
            1 not in pair and pair[0] != pair[1] for pair in zip(shape, value, strict=True)
        ):
            raise ValueError(f"an edge's score has the shape {score}, but its value's is {value}")
        return shape

    def _reduced(self, sent: Any) -> Any:
        score, value = map(operand, self._messages(sent))
        stored = promoted([value], lambda dtype: dtype)[1]
        dtype = self._working_dtype(promoted([score], lambda dtype: dtype)[1], stored)
        score = reshaped(cast(score, dtype), self._lanes(score.item, value.item))
        value = broadcast(cast(value, dtype), broadcast_shape([score.item, value.item]))
        prunes = self.block_prune_threshold and float(self.block_prune_threshold)
        return cast(builtin_reduction(self.name, self._order(), [score, value], prunes)[0], stored)


def sum(*, identity: float = 0, deterministic: bool = False) -> SumReducer:
    """A destination without edges gets `identity`, which changes no other."""
    return SumReducer(identity=identity, deterministic=deterministic)


def mean(*, empty: float | None = None, deterministic: bool = False) -> MeanReducer:
    """A destination without edges gets NaN, or `empty`."""
    return MeanReducer(empty=empty, deterministic=deterministic)


def prod(*, deterministic: bool = False) -> ProductReducer:
    """A destination without edges gets 1."""
    return ProductReducer(deterministic=deterministic)


def min(*, empty: float | None = None, deterministic: bool = False) -> MinReducer:
    """A destination without edges gets infinity or the largest integer, or `empty`.

    NaN propagates. Of edges that tie, the first gets the gradient.
    """
    return MinReducer(empty=empty, deterministic=deterministic)


def max(*, empty: float | None = None, deterministic: bool = False) -> MaxReducer:
    """The mirror image of `min`."""
    return MaxReducer(empty=empty, deterministic=deterministic)


def online_softmax(
    *,
    accumulation_dtype: Any = None,
    deterministic: bool = False,
    block_prune_threshold: float | None = None,
) -> OnlineSoftmaxReducer:
    """The mean of the values, weighted by the softmax of the scores; 0 if none is finite."""
    return OnlineSoftmaxReducer(
        accumulation_dtype=accumulation_dtype,
        deterministic=deterministic,
        block_prune_threshold=block_prune_threshold,
    )
