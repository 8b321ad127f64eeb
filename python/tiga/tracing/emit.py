"""Writes symbolic values into a program of the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from tiga import _core, dtypes
from tiga._function import GRAPH, SPACES, Function
from tiga.tracing.applies import Region
from tiga.tracing.axes import joined
from tiga.tracing.promotion import reshaped
from tiga.tracing.traced import FIELD_READS, Traced

_T = TypeVar("_T")


def post_order(roots: Iterable[_T], children: Callable[[_T], Iterable[_T]]) -> Iterator[_T]:
    """Each node once, after its children. It does not recurse, since chains can be long."""
    seen: set[_T] = set()
    stack: list[tuple[Any, Iterator[_T]]] = [(None, iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            done = stack.pop()[0]
            if stack:
                yield done


class Emitted(NamedTuple):
    function: Function
    slots: list[int]  # where each input's value is among those of a trace


class _Emitter:
    def __init__(self, has_graph: bool) -> None:
        self.recorder = _core.Recorder.start()
        self.relation = self.recorder.relation(GRAPH, SPACES) if has_graph else -1
        self.leaves: list[Traced] = []
        self.outer: dict[Traced, Any] = {}

    def outside(self, roots: Sequence[Traced]) -> list[int]:
        """Records values at the top of the program."""

        def children(value: Traced) -> Sequence[Traced]:
            return () if value in self.outer or value.op == "apply" else value.args

        for value in post_order(roots, children):
            if value not in self.outer:
                self.outer[value] = self.record(value, self.outer)
        return [self.outer[root] for root in roots]

    def inside(self, roots: Sequence[Traced], scope: dict[Traced, Any]) -> list[int]:
        """Records values in the open region. `scope` has what is known there already."""
        for value in post_order(roots, lambda value: () if value in scope else value.args):
            if value not in scope:
                scope[value] = self.record(value, scope)
        return [scope[root] for root in roots]

    def hoisted(self, roots: Sequence[Traced]) -> dict[Traced, Any]:
        """Records outside an apply its inputs, and what it computes from wide parameters alone."""
        wide: set[Traced] = set()
        chosen = []
        for value in post_order(roots, lambda value: value.args):
            is_input = value.op == "input"
            if not value.local and (wide.intersection(value.args) or is_input):
                if not is_input or math.prod(value.item) > 1:
                    wide.add(value)
                if value.op not in ("gf_tensor.reshape", "gf_tensor.broadcast"):  # those are free
                    chosen.append(value)
        return dict(zip(chosen, self.outside(chosen), strict=True))

    def apply(self, value: Traced) -> list[int]:
        given = value.attributes
        regions = () if isinstance(given["reducer"], str) else given["reducer"]
        known = self.hoisted(
            [*value.args, *(each for region in regions for each in region.results)]
        )

        def body(region: Region) -> Callable[[list[int]], list[int]]:
            def record(arguments: list[int]) -> list[int]:
                scope = known | dict(zip(region.arguments, arguments, strict=False))
                return [self.computable(each, value) for each in self.inside(region.results, scope)]

            return record

        reducer = [body(region) for region in regions] or given["reducer"]
        edge = body(Region((), value.args))
        return self.recorder.apply(
            self.relation, edge, reducer, given["order"], given["prunes"], value.line
        )

    def cast(self, recorded: int, dtype: str, origin: Traced) -> int:
        if self.recorder.type(recorded)[0] == dtype:
            return recorded
        return self.recorder.record("gf_tensor.cast", [recorded], {"dtype": dtype}, origin.line)

    def computable(self, recorded: int, origin: Traced) -> int:
        """The program has a half only where one was read or rounded to."""
        dtype = dtypes.computing(dtypes.named(self.recorder.type(recorded)[0]))
        return self.cast(recorded, dtype.name, origin)

    def with_rows(self, recorded: int, space: str, origin: Traced) -> int:
        """A value that is the same in every row is one item of the program."""
        if self.recorder.type(recorded)[1]:
            return recorded
        return self.recorder.record("gf_tensor.spread", [recorded], {"space": space}, origin.line)

    def record(self, value: Traced, scope: dict[Traced, Any]) -> Any:
        op, given = value.op, value.attributes
        if op == "input":
            self.leaves.append(value)
            return self.recorder.input(
                given["name"], value.element.name, value.item, given["space"]
            )
        if op == "apply":
            return self.apply(value)
        if op == "values":
            return scope[value.args[0]]
        if op == "result":
            return scope[value.args[0]][given["index"]]
        if op == "gf.in_degree":
            return self.recorder.record(op, [self.relation], {}, value.line)
        operands = [scope[arg] for arg in value.args]
        if op == "gf_tensor.cast":
            return self.cast(operands[0], given["dtype"], value)
        if op == "gf_tensor.constant":
            number = float(given["value"]) if value.element.is_inexact else int(given["value"])
            given = {"dtype": value.element.name, "value": number}
        if op == "gf_tensor.reduce_rows":
            operands = [self.with_rows(operands[0], "rows", value)]
        if op not in FIELD_READS:
            operands = [self.computable(operand, value) for operand in operands]
        return self.recorder.record(op, operands, given, value.line)


def _packed(value: Traced) -> Traced:
    if not value.is_complex_pair:
        return value
    return joined([reshaped(part, (*value.item, 1)) for part in value.args], len(value.item))


def emitted(outputs: Sequence[Traced], has_graph: bool) -> Emitted:
    """The function that gives `outputs`, whose rows are a graph's destinations or "rows"."""
    memo, key = outputs[0].memo, ("function", *outputs)
    result: Emitted | None = memo.get(key)
    if result is None:
        if any(output.local for output in outputs):
            raise ValueError("a value of the edge function was used outside it")
        emitter = _Emitter(has_graph)
        recorded = []
        for output in map(_packed, outputs):
            value = emitter.cast(emitter.outside([output])[0], output.element.name, output)
            space = SPACES[1] if has_graph else "rows"
            recorded.append(emitter.with_rows(value, space, output) if output.rows else value)
        program = emitter.recorder.finish([f"result.{at}" for at in range(len(outputs))], recorded)
        given = [leaf.attributes for leaf in emitter.leaves]
        function = Function(
            program, [each["pair"] for each in given], [each.is_complex_pair for each in outputs]
        )
        result = memo.setdefault(key, Emitted(function, [each["slot"] for each in given]))
    return result
