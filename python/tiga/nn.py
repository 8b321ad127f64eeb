"""Torch modules inside edge functions."""

from __future__ import annotations

import sys
from typing import Any

from tiga import math
from tiga._arguments import integer

__all__ = ["TracedModule", "trace"]


class TracedModule:
    """Calls a module on its arguments, joined along their last axis. It has its attributes too."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __call__(self, *inputs: Any) -> Any:
        if not inputs:
            raise TypeError("a traced module takes at least one value")
        return self.module(inputs[0] if len(inputs) == 1 else math.cat(inputs, dim=-1))

    def __getattr__(self, name: str) -> Any:
        if name == "module":  # as while it is being unpickled
            raise AttributeError(name)
        return getattr(self.module, name)


def trace(module: Any, *, block_e: int | None = None, num_warps: int | None = None) -> TracedModule:
    """A module whose layers join the kernel that calls it, and whose parameters get gradients.

    `block_e` and `num_warps` are checked, and change nothing: Tiga chooses a kernel's geometry.
    """
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise TypeError(f"trace takes a torch.nn.Module, not a {type(module).__name__}")
    for name, value, least, most in (
        ("block_e", block_e, 16, 1024),
        ("num_warps", num_warps, 1, 16),
    ):
        if value is not None and integer(value, name, least, most + 1).bit_count() != 1:
            raise ValueError(f"{name} is {value}, but must be a power of two")
    return TracedModule(module)
