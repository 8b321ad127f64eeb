"""Joins the operations that tensors have recorded into one program.

Two operations' spaces become one where a tensor passes between them by rows, and never because they
happen to have one size. So every rank makes the same program.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tiga import _core, dtypes
from tiga._function import Function, Site
from tiga.native import recipes
from tiga.native.operations import Call, View
from tiga.native.recipes import Block, Name
from tiga.tracing.emit import post_order
from tiga.tracing.traced import MOST_ITEM_ELEMENTS, Line, Shape

if TYPE_CHECKING:
    from tiga.native.tensor import Tensor


class Value(NamedTuple):
    """A value of the program. It has a tensor's elements in row-major order, in any grouping."""

    name: Name
    space: int | None
    item: Shape


def fits_rows(shape: Shape) -> bool:
    return 0 < len(shape) <= 8 and 0 < math.prod(shape[1:]) <= MOST_ITEM_ELEMENTS // 2


def _whole_item(tensor: Tensor) -> Shape:
    return tensor.shape + (2,) * (tensor.dtype.kind == "complex")


class Inliner:
    def __init__(self) -> None:
        self.values: list[Any] = []  # of the inputs: tensors and numbers
        self._numbers = itertools.count()
        self._extents: list[int] = []  # by space
        self._same_as: list[int] = []
        self._relations: dict[_core.Graph, tuple[Name, tuple[int, ...]]] = {}
        self._declared: list[recipes.Relation] = []
        self._inputs: list[recipes.Input] = []
        self._leaves: dict[object, Value] = {}
        self._known: dict[object, Value] = {}  # by source
        self._steps: list[Any] = []
        self._site: Site | None = None

    # Spaces

    def new_space(self, extent: int) -> int:
        self._extents.append(extent)
        self._same_as.append(len(self._same_as))
        return self._same_as[-1]

    def _root(self, space: int) -> int:
        while self._same_as[space] != space:
            space = self._same_as[space]
        return space

    def _join(self, one: int, other: int) -> None:
        first, second = sorted((self._root(one), self._root(other)))
        self._same_as[second] = first

    def _space_name(self, root: int) -> str:
        return f"rows.{root}"

    # Values

    def _single(self, op: str, value: Value, space: int | None, item: Shape, **given: Any) -> Value:
        step = recipes.Single(next(self._numbers), op, value.name, tuple(given.items()), space)
        self._steps.append(step)
        return Value((step.number, 0), space, item)

    def declare(
        self, value: Any, dtype: str, space: int | None, item: Shape, is_complex: bool = False
    ) -> Value:
        """A new input, which is given `value`."""
        number = next(self._numbers)
        name = self._input_name(value)
        self._inputs.append(recipes.Input(number, name, dtype, item, space, is_complex))
        self.values.append(value)
        return Value((number, 0), space, item)

    def _input_name(self, value: Any) -> str:
        return f"input.{len(self.values)}"

    def _leaf(self, tensor: Tensor, space: int | None, item: Shape) -> Value:
        key = id(tensor if tensor._foreign is None else tensor._foreign), space is None
        if key not in self._leaves:
            whole = _whole_item(tensor)
            rows, row = (None, whole) if space is None else (self.new_space(whole[0]), whole[1:])
            part, is_complex = dtypes.part_of(tensor.dtype), tensor.dtype.kind == "complex"
            self._leaves[key] = self.declare(tensor, part.name, rows, row, is_complex)
        return self._leaves[key]

    def _regrouped(self, value: Value, space: int | None, item: Shape) -> Value:
        if (value.space is None) != (space is None) or math.prod(value.item) != math.prod(item):
            return self._single("gf.regroup", value, space, item, shape=item)
        if value.space is not None and space is not None:
            self._join(value.space, space)
        if value.item == item:
            return value
        return self._single("gf_tensor.reshape", value, space, item, shape=item)

    def take(self, tensor: Tensor, space: int | None, item: Shape) -> Value:
        """The tensor, as rows of `space` or else as one item."""
        value = self._known.get(tensor._source) or self._leaf(tensor, space, item)
        return self._regrouped(value, space, item)

    def take_plainly(self, tensor: Tensor) -> Value:
        """With its leading axis as the rows, if it has one."""
        whole = _whole_item(tensor)
        if not fits_rows(tensor.shape):
            return self.take(tensor, None, whole)
        return self.take(tensor, self.new_space(whole[0]), whole[1:])

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._known[tensor._source] = value

    # Operations

    def _relation(self, graph: _core.Graph) -> tuple[Name, tuple[int, ...]]:
        if graph not in self._relations:
            number, spaces = next(self._numbers), tuple(map(self.new_space, graph.counts()))
            self._declared.append(recipes.Relation(number, f"graph.{len(self._declared)}", spaces))
            self._relations[graph] = (number, 0), spaces
        return self._relations[graph]

    def add_call(self, call: Call) -> list[Value]:
        site, function = call.site, call.function
        self._site = max(
            self._site or site, site, key=lambda each: (each.is_collective, bool(each.pages))
        )
        spaces = {name: self.new_space(extent) for name, extent in site.extents.items()}
        arguments: list[Name | None] = []
        for name, own_spaces in function.relations:
            relation, of_graph = self._relation(site.graphs[name])
            arguments.append(relation)
            for own, space in zip(own_spaces, of_graph, strict=True):
                self._join(spaces[own], space)
        for value, port in zip(call.inputs, function.inputs, strict=True):
            if value is None:
                arguments.append(None)
            elif hasattr(value, "_source"):
                arguments.append(self.take(value, spaces.get(port.space), tuple(port.item)).name)
            else:
                arguments.append(self.declare(value, port.dtype, None, ()).name)
        number = next(self._numbers)
        self._steps.append(
            recipes.Inlined(number, function, tuple(spaces.items()), tuple(arguments))
        )
        results = [
            Value((number, index), spaces.get(port.space), tuple(port.item))
            for index, port in enumerate(function.outputs)
        ]
        self._known.update(((call, index), value) for index, value in enumerate(results))
        return results

    def _viewed(self, view: View, result: Tensor) -> Value:
        (source,) = view.inputs
        old, new = _whole_item(source), _whole_item(result)
        if view.name == "reshape":
            return self.take_plainly(source)
        if view.name == "move":
            raise TypeError("a move between ranks or devices cannot be part of a staged program")
        whole = self.take(source, None, old)
        if view.name == "permute":
            order = (*view.order, *range(len(view.order), len(old)))
            return self._single("gf_tensor.permute", whole, None, new, axes=order)
        padded = (1,) * (len(new) - len(old)) + old
        if padded[0] != 1 or not fits_rows(result.shape):
            return self._single("gf_tensor.broadcast", whole, None, new, shape=new)
        row = self._regrouped(whole, None, padded[1:])
        row = self._single("gf_tensor.broadcast", row, None, new[1:], shape=new[1:])
        return self._single("gf_tensor.spread", row, self.new_space(new[0]), new[1:])

    def add(self, results: Sequence[Tensor], is_inside: Callable[[Tensor], bool]) -> None:
        """Adds what makes the tensors that `is_inside`. Those that it reads become inputs."""

        def operands(tensor: Tensor) -> list[Tensor]:
            return (
                [each for each in tensor._source[0].inputs if is_new(each)]
                if tensor._source
                else []
            )

        def is_new(value: Any) -> bool:
            source = getattr(value, "_source", None)
            return source is not None and source not in self._known and is_inside(value)

        for tensor in list(post_order(filter(is_new, results), operands)):
            assert tensor._source is not None
            operation = tensor._source[0]
            if isinstance(operation, View):
                self.bind(tensor, self._viewed(operation, tensor))
            elif not isinstance(operation, Call):
                raise RuntimeError("a value of one loop body is used outside it")
            elif tensor._source not in self._known:
                self.add_call(operation)

    def add_loop(
        self,
        bound: Value,
        initial: Sequence[Tensor],
        state: Sequence[Tensor],
        condition: Tensor | None,
        following: Sequence[Tensor],
        is_inside: Callable[[Tensor], bool],
        line: Line,
    ) -> list[Value]:
        start = [self.take_plainly(tensor) for tensor in initial]
        number = next(self._numbers)
        parts = [value._replace(name=(number, index)) for index, value in enumerate(start)]

        def block(results: Sequence[Tensor], like: Sequence[Value]) -> Block:
            outer = self._steps, self._known
            self._steps, self._known = [], dict(self._known)
            for tensor, part in zip(state, parts, strict=True):
                self.bind(tensor, part)
            self.add(results, is_inside)
            pairs = zip(results, like, strict=True)
            names = tuple(self.take(tensor, form.space, form.item).name for tensor, form in pairs)
            steps, (self._steps, self._known) = self._steps, outer
            return Block(tuple(steps), names)

        holds = None if condition is None else block([condition], [Value((0, 0), None, ())])
        body = block(following, parts)
        names = tuple(value.name for value in start)
        self._steps.append(recipes.Loop(number, bound.name, names, holds, body, line))
        return parts

    def finish(
        self,
        outputs: Sequence[Value],
        is_complex: Sequence[bool],
        device: dtypes.Device,
        names: Sequence[str] = (),
    ) -> tuple[Site, Function]:
        spaces = tuple(self._space_name(self._root(each)) for each in range(len(self._extents)))
        function = recipes.function_of(
            recipes.Recipe(
                spaces,
                tuple(self._declared),
                tuple(self._inputs),
                Block(tuple(self._steps), tuple(value.name for value in outputs)),
                tuple(names or (f"result.{index}" for index in range(len(outputs)))),
                tuple(is_complex),
            )
        )
        graphs = {
            each.name: core for each, core in zip(self._declared, self._relations, strict=False)
        }
        site = self._site or Site({}, {}, device)
        return site.staged(graphs, dict(zip(spaces, self._extents, strict=True))), function
