"""The decorator that stages a function's loops."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

from tiga import dtypes, math
from tiga._arguments import integer
from tiga._families import family_of
from tiga.control import repeat, while_loop
from tiga.native.creation import tensor
from tiga.native.tensor import Tensor, adopted
from tiga.staging.program import program
from tiga.staging.rewriting import rewritten

Function = Callable[..., Any]


def _range(*bounds: Any) -> tuple[Any, Any, int]:
    """The number of steps, the start and the step. All but the last can be integer tensors."""
    if not any(isinstance(bound, Tensor) for bound in bounds):
        steps = range(*bounds)
        return len(steps), steps.start, steps.step
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    span = (stop - start) * (1 if operator.index(step) > 0 else -1)
    return (math.maximum(span, 0) + (abs(step) - 1)).floor_divide(abs(step)), start, step


def _checked(names: Sequence[str], values: Sequence[Any]) -> tuple[Any, ...]:
    for name, value in zip(names, values, strict=True):
        family_of(value, f"{name}, which a loop of tg.jit assigns to,")
    return tuple(values)


class _Loops:
    """What rewritten loops call. With `counts`, the last argument of a step is its index."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit

    def run_while(
        self,
        names: Sequence[str],
        state: Sequence[Any],
        test: Function,
        body: Function,
        counts: bool,
    ) -> Any:
        assert self.limit is not None
        return while_loop(_checked(names, state), test, body, max_iterations=self.limit)

    def run_range(
        self,
        names: Sequence[str],
        state: Sequence[Any],
        test: Function | None,
        body: Function,
        counts: bool,
        *bounds: Any,
    ) -> Any:
        steps, start, step = _range(*bounds)
        state = _checked(names, state)

        def advance(*now: Any) -> Any:
            return (*body(*now), now[-1] + step) if counts else body(*now)

        if counts:
            zero = tensor(0, dtype=dtypes.int64, device=adopted(state[0]).device)
            state = (*state, zero + start)
        if test is None:
            return repeat(state, advance, iterations=steps)[: len(names)]
        return while_loop(state, test, advance, max_iterations=steps)[: len(names)]


def jit(function: Function | None = None, *, max_iterations: int | None = None) -> Any:
    """Turns a function's `for ... in range` and `while` loops into `repeat` and `while_loop`.

    Its other kernel calls become a GraphProgram. `max_iterations` bounds each `while`.
    """
    limit = None if max_iterations is None else integer(max_iterations, "max_iterations", 0)
    if function is None:
        return functools.partial(jit, max_iterations=limit)
    plain = getattr(function, "_tiga_original", function)
    if not isinstance(plain, types.FunctionType) or plain.__name__ == "<lambda>":
        raise TypeError(f"tg.jit takes a function that was defined by def, not {function!r}")
    if hasattr(plain, "__wrapped__"):
        raise TypeError(f"tg.jit must be the innermost decorator of {plain.__name__}")
    if limit is None:
        limit = getattr(function, "_tiga_limit", None)
    staged = functools.wraps(plain)(rewritten(plain, _Loops(limit), limit is not None))
    composed: Any = program(staged)
    composed._tiga_original, composed._tiga_limit = plain, limit
    return composed
