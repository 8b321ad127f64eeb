"""Runs what a capture has recorded, and gives results of the kind of array that it was given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tiga import _trees, math
from tiga._context import Stage, context
from tiga._families import NUMPY, Family
from tiga._function import Function, Site
from tiga.native.inlining import Inliner
from tiga.native.tensor import NATIVE, Tensor, adopted
from tiga.tracing.traced import torch_call


def is_marked(value: Any) -> bool:
    return isinstance(value, Tensor) and bool(value._marks)


def is_symbolic(value: Any) -> bool:
    return is_marked(value) and any(isinstance(mark, Stage) for mark in value._marks)


def family_behind(values: Sequence[Any]) -> Family:
    marks = {mark for value in filter(is_marked, values) for mark in value._marks}
    families = [mark for mark in marks if isinstance(mark, Family)]
    return min(families, key=lambda family: family is NUMPY, default=NATIVE)


def program_of(
    tensors: Sequence[Tensor], is_inside: Callable[[Tensor], bool] = is_marked
) -> tuple[Site, Function, list[Any]]:
    """A program that gives `tensors`, and its inputs."""
    inliner = Inliner()
    inliner.add(tensors, is_inside)
    outputs = [inliner.take_plainly(tensor) for tensor in tensors]
    flags = [tensor.dtype.kind == "complex" for tensor in tensors]
    return *inliner.finish(outputs, flags, tensors[0].device), inliner.values


def _given_to(family: Family, value: Any) -> Any:
    if family is NATIVE or not isinstance(value, Tensor):
        return value
    if value._foreign is not None and family in value._marks:
        return value._foreign
    if value.requires_grad:
        raise TypeError(f"a tg.Tensor gets no gradient from a program on {family.name} arrays")
    return family.wrap(value._values().copy())


def delivered(tree: Any, histories: Sequence[Any] = ()) -> Any:
    """`tree` without marked tensors. They run as one program, which the `histories` note."""
    leaves = _trees.leaves(tree)
    results = {id(x): x._foreign for x in filter(is_marked, leaves) if x._foreign is not None}
    tensors = list({id(x): x for x in filter(is_marked, leaves) if id(x) not in results}.values())
    if tensors:
        site, function, values = program_of(tensors)
        family = family_behind(tensors)
        with context.suspended():
            computed = family.run(site, function, [_given_to(family, value) for value in values])
        results.update(zip(map(id, tensors), computed, strict=True))
        for history in histories:
            history.note(function, function.planned)
    return _trees.mapped(lambda value: results.get(id(value), value), tree)


def call_torch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """One of Torch's functions, on what a capture has made of Torch's tensors."""
    leaves = _trees.leaves([list(args), kwargs])
    if not all(is_marked(value) for value in leaves if isinstance(value, Tensor)):
        return NotImplemented
    if any(map(is_symbolic, leaves)):
        name, args = torch_call(function, args)
        return math._on_native(name, *_trees.mapped(adopted, (args, kwargs)))
    if family_behind(leaves).name != "Torch":
        return NotImplemented
    args, kwargs = delivered((args, kwargs))
    return function(*args, **kwargs)
