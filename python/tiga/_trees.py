"""Nested tuples, lists and dicts of values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(function, value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        values = [mapped(function, value) for value in tree]
        return type(tree)(*values) if hasattr(tree, "_fields") else type(tree)(values)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    return (
        [leaf for value in tree for leaf in leaves(value)]
        if isinstance(tree, tuple | list)
        else [tree]
    )


def like(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with `values` as its leaves."""
    rest = iter(values)
    return mapped(lambda _: next(rest), tree)
