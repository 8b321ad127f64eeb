"""Straight-line compositions of kernels, which run as one program."""

from __future__ import annotations

import functools
import hashlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tiga import _trees
from tiga._context import context
from tiga._function import Function, Site
from tiga.inspection import Artifacts, History
from tiga.interop._dynamo import graph_break
from tiga.native.operations import Call, Operation
from tiga.native.tensor import Tensor, adopted, operands_of, output_type
from tiga.staging.delivery import delivered, is_marked, program_of
from tiga.tracing.emit import post_order

Source = tuple[Operation, int]


class ProgramValue(Tensor):
    """A kernel's result in a GraphProgram."""

    program: GraphProgram

    def materialize(self) -> Any:
        """Its values, as the kind of array that the kernel was given."""
        result = delivered(self, self.program._histories)
        return result.realize() if isinstance(result, Tensor) else result

    @property
    def semantic_hash(self) -> str:
        return self.program.semantic_hash

    def ir(self, stage: str = "domain") -> str:
        return self.program.ir(stage)


class GraphProgram:
    """Kernel calls that run together. Those over one graph share its traversal and its exchange."""

    def __init__(self) -> None:
        # It has operations and no ProgramValue, since those have it, and a cycle is freed late.
        self._leaves: dict[Source, frozenset[object]] = {}  # with their marks
        self._selected: list[Source] = []
        self._histories: list[History] = []

    def _value_of(self, tensor: Tensor) -> ProgramValue:
        tensor.__class__ = ProgramValue
        assert isinstance(tensor, ProgramValue)
        tensor.program = self
        return tensor

    def _add(self, results: Any, history: History) -> None:
        self._histories.append(history)
        for tensor in _trees.leaves(results):
            if isinstance(tensor, Tensor) and tensor._source:
                self._leaves[tensor._source] = self._value_of(tensor)._marks

    def apply(self, kernel: Callable[..., Any], **call: Any) -> Any:
        """Adds the call of a kernel with these keywords, and gives its ProgramValue."""
        with context.having(is_capturing=True, program=self):
            return kernel(**call)

    def _leaves_under(self, values: Sequence[Tensor]) -> list[Source]:
        tensors = post_order(values, lambda x: [] if x._source in self._leaves else operands_of(x))
        return [x._source for x in tensors if x._source and x._source in self._leaves]

    def outputs(self, *values: Tensor) -> GraphProgram:
        """Selects what `run` gives. An expression stands for the kernels' results in it."""
        for value in values:
            if not isinstance(value, Tensor):
                raise TypeError(f"an output must be a ProgramValue or a tg.Tensor, not {value!r}")
            if not self._leaves_under([value]):
                raise ValueError(f"{value!r} does not come from this GraphProgram")
        self._selected = self._leaves_under(values)
        return self

    def _tensor_of(self, source: Source) -> Tensor:
        call, index = source
        assert isinstance(call, Call)
        tensor = call.outputs[index]()
        if tensor is None:
            shape, dtype = output_type(call.site, call.function, index)
            tracked = dtype.is_inexact and any(getattr(x, "requires_grad", 0) for x in call.inputs)
            tensor = Tensor(shape, dtype, tracked, None, source, call.site.device)
            tensor._marks, call.outputs[index] = self._leaves[source], weakref.ref(tensor)
        return tensor

    def _outputs(self) -> list[Tensor]:
        """Without a selection, the results that no other kernel reads."""
        if not self._leaves:
            raise ValueError("the GraphProgram has no kernel calls")
        read = {
            source
            for call, _ in self._leaves
            for source in self._leaves_under([x for x in call.inputs if isinstance(x, Tensor)])
        }
        sources = self._selected or [source for source in self._leaves if source not in read]
        return [*map(self._tensor_of, sources)]

    def run(self) -> Any:
        results = delivered(self._outputs(), self._histories)
        results = [x.realize() if isinstance(x, Tensor) else x for x in results]
        return results[0] if len(results) == 1 else tuple(results)

    def _program(self) -> tuple[Site, Function]:
        return program_of(self._outputs(), lambda x: is_marked(x) or x._source in self._leaves)[:2]

    def _artifacts(self) -> Artifacts:
        site, function = self._program()
        site.plan(function)
        assert function.planned is not None
        return Artifacts(function.program.text(), [function.planned])

    def ir(self, stage: str = "domain") -> str:
        """At the stage domain, fused, iter, kernel or task."""
        return self._artifacts()["iter" if stage == "iteration" else stage]

    def code(self, kind: str = "ptx") -> str:
        return self._artifacts()[kind]

    @property
    def semantic_hash(self) -> str:
        return hashlib.sha256(self._program()[1].program.text_without_lines().encode()).hexdigest()

    def explain(self) -> str:
        artifacts = self._artifacts()
        before, after = (artifacts[stage].count('"gf.apply"') for stage in ("domain", "fused"))
        return (
            f"GraphProgram: applies={before}, post_fusion={after}\n"
            f"semantic hash: {self.semantic_hash}\n{artifacts['task']}"
        )


def program(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a function's kernel calls, and the arithmetic on their results, as one program."""
    if not callable(function):
        raise TypeError(f"tg.program takes a function, not {function!r}")

    @functools.wraps(function)
    def composed(*args: Any, **kwargs: Any) -> Any:
        if context.is_capturing:
            return function(*args, **kwargs)
        composition = GraphProgram()
        with context.having(is_capturing=True, program=composition):
            captured = function(*args, **kwargs)
        leaves = _trees.leaves(captured)
        if not any(map(is_marked, leaves)):
            return captured
        composition._selected = composition._leaves_under([*filter(is_marked, leaves)])
        pairs = zip(leaves, delivered(leaves, composition._histories), strict=True)
        return _trees.like(
            captured,
            (
                composition._value_of(adopted(new)) if isinstance(old, ProgramValue) else new
                for old, new in pairs
            ),
        )

    result: Any = graph_break(composed)
    result._tiga_original = getattr(function, "_tiga_original", function)  # for tg.jit
    return result  # type: ignore[no-any-return]
