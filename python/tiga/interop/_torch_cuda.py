"""What a call on a GPU borrows from Torch: its current stream, and its allocator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils.dlpack import to_dlpack

from tiga import _core

_T = TypeVar("_T")


def stream_of(gpu: int) -> int:
    """It is asked for in each call: backward runs on another thread, with the forward's stream."""
    return int(torch.cuda.current_stream(gpu).cuda_stream)


def empty(gpu: int, shape: tuple[int, ...], dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device=torch.device("cuda", gpu))


def borrowing(gpu: int, function: Callable[[], _T]) -> _T:
    def allocate(size: int) -> Any:
        return to_dlpack(empty(gpu, (size,), torch.bool))

    return _core.on_stream(gpu, stream_of(gpu), allocate, function)


def shared(array: _core.Array) -> _core.Array:
    """An array that Torch and Tiga both use, perhaps on different streams."""
    return array if array.gpu is None else _core.shared_with(array, stream_of(array.gpu))
