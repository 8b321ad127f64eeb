"""Tiga among other libraries. `tg.interop.torch` imports Torch when it is first used."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return importlib.import_module("tiga.interop.torch")
    raise AttributeError(f"module 'tiga.interop' has no attribute {name!r}")
