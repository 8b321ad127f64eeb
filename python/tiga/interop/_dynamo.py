"""Keeps `torch.compile` out of Tiga's own Python, without importing Torch."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def graph_break(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Once Torch's compiler is loaded, neither the function nor what it calls is traced.

    Asking `is_compiling()` would not do: after a break it is false, and callees are still traced.
    """
    disabled: list[Callable[..., _Result]] = []

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Result:
        if not disabled:
            if "torch._dynamo" not in sys.modules:
                return function(*args, **kwargs)
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*args, **kwargs)

    return call
