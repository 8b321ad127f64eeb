"""Checks of counts, ranks and times."""

from __future__ import annotations

import math
import numbers
import operator
import os
from typing import Any


def integer(value: Any, name: str, least: int, below: float = math.inf) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    if not least <= value < below:
        allowed = f"at least {least}" if below == math.inf else f"from {least} to {below - 1}"
        raise ValueError(f"{name} is {value}, but must be {allowed}")
    return operator.index(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, but is {value!r}")
    return value


def place_in_job(rank: Any, world_size: Any) -> tuple[int, int]:
    size = integer(world_size, "world_size", 1, 1 << 20)
    return integer(rank, "rank", 0, size), size


def seconds(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds, but is {timeout!r}")
    if not 0 < float(timeout) < math.inf:
        raise ValueError(f"timeout is {timeout}, but must be finite and positive")
    return min(float(timeout), 1e9)


def path_bytes(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path has a null byte")
    return encoded
