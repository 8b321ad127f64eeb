"""Loops whose bodies are traced once, and that run as a part of one compiled program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tiga import dtypes
from tiga._arguments import integer
from tiga._context import DEFERRED, Stage, context
from tiga._families import family_of
from tiga.interop._dynamo import graph_break
from tiga.native.inlining import Inliner
from tiga.native.operations import Argument
from tiga.native.tensor import Tensor, adopted, call
from tiga.staging.delivery import delivered
from tiga.tracing.traced import Shape, users_line

__all__ = ["Repeat", "While", "repeat", "while_loop"]


def argument(like: Tensor, stage: Stage, shape: Shape | None = None) -> Tensor:
    """A tensor without a value, for tracing."""
    shape = like.shape if shape is None else shape
    tensor = Tensor(shape, like.dtype, like.requires_grad, None, (Argument([]), 0), like.device)
    tensor._marks = like._marks | {stage}
    return tensor


def _tensors(values: Any, what: str) -> list[Tensor]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    for index, value in enumerate(listed):
        family_of(value, f"value {index} of {what}")
    return [adopted(value) for value in listed]


def _checked_bound(bound: Any, name: str) -> int | Tensor:
    if not isinstance(bound, Tensor):
        return integer(bound, name, 0, 1 << 63)
    if bound.shape or bound.dtype.kind != "int":
        raise TypeError(f"{name} must be an integer, but is {bound!r}")
    return bound.to(dtypes.int64)


def _check_following(state: Sequence[Tensor], following: Sequence[Tensor]) -> None:
    if len(following) != len(state):
        raise ValueError(
            f"the loop carries {len(state)} values, but its body gives {len(following)}"
        )
    for index, (old, new) in enumerate(zip(state, following, strict=True)):
        if (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
            raise ValueError(f"the loop's value {index} is {old!r}, but its body makes it {new!r}")


def _traced_condition(condition: Callable[..., Any], state: Sequence[Tensor]) -> Tensor:
    holds = adopted(condition(*state))
    if not isinstance(holds, Tensor) or holds.dtype is not dtypes.bool_:
        raise TypeError(f"a loop's condition must be a boolean tensor, but is {holds!r}")
    if holds.shape:
        raise ValueError(f"a loop's condition must have no axes, but has the shape {holds.shape}")
    return holds


@graph_break
def _loop(
    initial: Any,
    condition: Callable[..., Any] | None,
    body: Callable[..., Any],
    bound: int | Tensor,
) -> Any:
    start = _tensors(initial, "the loop's state")
    if not start:
        raise ValueError("a loop needs a value to carry")
    stage, outer = Stage(), context.stage
    state = [argument(tensor, stage) for tensor in start]
    with context.having(is_capturing=True, stage=stage):
        holds = None if condition is None else _traced_condition(condition, state)
        following = _tensors(body(*state), "the body's result")
        _check_following(state, following)

        inliner = Inliner()
        limit = (
            inliner.take(bound, None, ())
            if isinstance(bound, Tensor)
            else inliner.declare(bound, "int64", None, ())
        )
        last = inliner.add_loop(
            limit, start, state, holds, following, lambda x: stage in x._marks, users_line()
        )
        flags = [tensor.dtype.kind == "complex" for tensor in start]
        site, function = inliner.finish(last, flags, start[0].device)
        results = call("loop", site, function, inliner.values)
    for result in results:
        result._marks |= {DEFERRED}
    if outer is None:
        results = delivered(results, stage.histories)
    else:
        outer.histories += stage.histories
    return tuple(results) if isinstance(initial, list | tuple) else results[0]


def repeat(initial: Any, body: Callable[..., Any], *, iterations: int | Tensor) -> Any:
    """Applies `body` so many times to one array, or to the members of a sequence of them."""
    return _loop(initial, None, body, _checked_bound(iterations, "iterations"))


def while_loop(
    initial: Any,
    condition: Callable[..., Any],
    body: Callable[..., Any],
    *,
    max_iterations: int | Tensor,
) -> Any:
    """The same for as long as `condition` holds. At `max_iterations` it just stops."""
    return _loop(initial, condition, body, _checked_bound(max_iterations, "max_iterations"))


class Repeat:
    """`repeat`, for a subclass that defines `body`."""

    body: Callable[..., Any]

    def __call__(self, initial: Any, *, iterations: int | Tensor) -> Any:
        return repeat(initial, _method(self, "body"), iterations=iterations)


class While:
    """`while_loop`, for a subclass that defines `condition` and `body`."""

    condition: Callable[..., Any]
    body: Callable[..., Any]

    def __call__(self, initial: Any, *, max_iterations: int | Tensor) -> Any:
        functions = _method(self, "condition"), _method(self, "body")
        return while_loop(initial, *functions, max_iterations=max_iterations)


def _method(loop: object, name: str) -> Any:
    if not hasattr(loop, name):
        raise NotImplementedError(f"{type(loop).__name__} must define {name}()")
    return getattr(loop, name)
