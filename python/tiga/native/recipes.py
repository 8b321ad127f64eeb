"""A program as hashable steps, so that one that comes again is found and not recorded again."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from tiga import _core
from tiga._function import Function
from tiga.tracing.traced import Line, Shape

# A value is the number of its input or step, and which of that one's results it is. A loop's state
# has the loop's number both inside it and after it.
Name = tuple[int, int]


class Input(NamedTuple):
    number: int
    name: str
    dtype: str
    item: Shape
    space: int | None
    is_complex: bool


class Relation(NamedTuple):
    number: int
    name: str
    spaces: tuple[int, ...]


class Inlined(NamedTuple):
    number: int
    function: Function
    spaces: tuple[tuple[str, int], ...]  # by the function's names for them
    arguments: tuple[Name | None, ...]


class Single(NamedTuple):
    """One operation of the core. With a `space`, that is its attribute of the same name."""

    number: int
    op: str
    argument: Name
    attributes: tuple[tuple[str, Any], ...] = ()
    space: int | None = None


class Block(NamedTuple):
    steps: tuple[Inlined | Single | Loop, ...]
    results: tuple[Name, ...]


class Loop(NamedTuple):
    number: int
    bound: Name
    initial: tuple[Name, ...]
    condition: Block | None
    body: Block
    line: Line


class Recipe(NamedTuple):
    spaces: tuple[str, ...]  # the name of each; those that are one have the same
    relations: tuple[Relation, ...]
    inputs: tuple[Input, ...]
    body: Block
    output_names: tuple[str, ...]
    complex_outputs: tuple[bool, ...]


class _Cook:
    def __init__(self, recipe: Recipe) -> None:
        self.spaces = recipe.spaces
        self.recorder = _core.Recorder.start()
        self.made: dict[int, list[int]] = {}
        for number, name, spaces in recipe.relations:
            self.made[number] = [self.recorder.relation(name, [*map(self.space, spaces)])]
        for number, name, dtype, item, space, _ in recipe.inputs:
            self.made[number] = [self.recorder.input(name, dtype, item, self.space(space))]

    def space(self, number: int | None) -> str:
        return "" if number is None else self.spaces[number]

    def value(self, name: Name) -> int:
        return self.made[name[0]][name[1]]

    def block(self, block: Block) -> list[int]:
        for step in block.steps:
            self.made[step.number] = self.step(step)
        return [*map(self.value, block.results)]

    def step(self, step: Inlined | Single | Loop) -> list[int]:
        if isinstance(step, Inlined):
            arguments = [None if name is None else self.value(name) for name in step.arguments]
            spaces = {own: self.space(number) for own, number in step.spaces}
            return self.recorder.inline(step.function.program, arguments, spaces)
        if isinstance(step, Single):
            attributes = {"space": self.space(step.space), **dict(step.attributes)}
            if step.op not in ("gf.regroup", "gf_tensor.spread"):
                del attributes["space"]
            operands = [self.value(step.argument)]
            return [self.recorder.record(step.op, operands, attributes, ("a view", 0))]

        def region(block: Block) -> Callable[[list[int]], list[int]]:
            def record(state: list[int]) -> list[int]:
                self.made[step.number] = state
                return self.block(block)

            return record

        start = self.value(step.bound), [*map(self.value, step.initial)]
        condition = None if step.condition is None else region(step.condition)
        return self.recorder.loop(*start, condition, region(step.body), step.line)


@functools.lru_cache(maxsize=4096)
def function_of(recipe: Recipe) -> Function:
    cook = _Cook(recipe)
    program = cook.recorder.finish(recipe.output_names, cook.block(recipe.body))
    flags = [each.is_complex for each in recipe.inputs]
    return Function(program, flags, list(recipe.complex_outputs))
