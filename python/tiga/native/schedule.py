"""Turns deferred tensors into a few fused programs, and runs those.

Operations are sorted into levels. One stays on the level of its inputs if it takes them as they
were made, row by row or whole. The calls of a level on one device become one fused program.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tiga import _core
from tiga._execution import is_evicting, note_use, with_room
from tiga._function import Function, Planned, Site, policy
from tiga.inspection import Artifacts
from tiga.native.inlining import Inliner
from tiga.native.operations import Argument, Call, Operation, View
from tiga.tracing.emit import post_order

if TYPE_CHECKING:
    from tiga.native.tensor import Tensor

_MOST_CALLS_FUSED = 200  # compiling takes longer than in proportion

Source = tuple[Operation, int]  # an output


def _pending(value: Any) -> Source | None:
    source: Source | None = getattr(value, "_source", None)
    return source if source and value._array is None else None


def _fuses(operation: Operation) -> bool:
    if not isinstance(operation, Call):
        return False
    site = operation.site
    return site.fixed is None and not (site.pages or site.is_staged or site.is_collective)


def _levels(operations: Sequence[Operation]) -> list[list[Operation]]:
    level_of: dict[Operation, int] = {}
    fused: dict[tuple[int, int | None], list[Operation]] = collections.defaultdict(list)
    alone: list[tuple[int, list[Operation]]] = []
    for operation in operations:
        level = 0
        for index, value in enumerate(operation.inputs):
            if source := _pending(value):
                maker, output = source
                apart = not (_fuses(maker) and _fuses(operation))
                if isinstance(maker, Call) and isinstance(operation, Call):
                    made, taken = maker.function.outputs[output], operation.function.inputs[index]
                    apart = (
                        apart or made.item != taken.item or bool(made.space) != bool(taken.space)
                    )
                level = max(level, level_of[maker] + apart)
        if isinstance(operation, Call) and _fuses(operation):
            while len(fused[level, operation.site.gpu]) == _MOST_CALLS_FUSED:
                level += 1
            fused[level, operation.site.gpu].append(operation)
        else:
            alone.append((level, [operation]))
        level_of[operation] = level
    together = [(level, group) for (level, _), group in fused.items()]
    return [group for _, group in sorted(together + alone, key=lambda entry: entry[0])]


@dataclass
class _Step:
    """It reads and writes numbered places of a schedule."""

    name: str
    reads: list[int]
    writes: list[int]
    look: Callable[[_core.Array], _core.Array] | None = None
    program: tuple[Site, Function] | None = None
    planned: Planned | None = None


class Schedule:
    """The steps that compute `targets`. It holds the arrays that they start from and no tensor."""

    def __init__(self, targets: Sequence[Tensor]) -> None:
        self._places: dict[object, int] = {}
        self._given: dict[int, Any] = {}
        self._steps: list[_Step] = []
        self.seconds = {"compile": 0.0, "launch": 0.0}
        self.cache_hit = True
        self.is_spent = False
        self.saved_bytes = 0

        def makers(values: Sequence[Any]) -> list[Operation]:
            return [source[0] for source in map(_pending, values) if source]

        last = makers(targets)
        operations = list(post_order(last, lambda operation: makers(operation.inputs)))
        if any(isinstance(operation, Argument) for operation in operations):
            raise RuntimeError(
                "this tensor depends on a loop's state or a job's input, so it has no value: such "
                "code is traced once, and can neither look at values nor keep them"
            )
        groups = _levels(operations)
        # Results that will be asked for are kept: the targets' siblings, and what is saved.
        self.kept = {
            self._place(tensor): reference
            for operation in operations
            for reference in operation.outputs
            if (tensor := reference()) is not None and _pending(tensor)
            if tensor._saved or operation in last
        }
        self.targets = [self._place(target) for target in targets]
        needed = set(self.kept)
        for group in reversed(groups):
            self._steps.append(self._step(group, needed))
            needed.update(self._steps[-1].reads)
        self._steps.reverse()
        self._places.clear()

    def _place(self, value: Any) -> int:
        source = _pending(value)
        is_tensor = hasattr(value, "_array")
        place = self._places.setdefault(
            source or (id(value) if is_tensor else object()), len(self._places)
        )
        if source is None:
            self._given[place] = value._array if is_tensor else value
            if is_tensor:
                note_use(value)
        return place

    def _step(self, group: Sequence[Operation], needed: set[int]) -> _Step:
        first = group[0]
        name = ", ".join(operation.name for operation in group)
        calls = [operation for operation in group if isinstance(operation, Call)]
        if len(group) > 1:
            return self._fused_step(name, calls, needed)
        reads = [self._place(value) for value in first.inputs]
        writes = [self._places.get((first, index), -1) for index in range(len(first.outputs))]
        if isinstance(first, View):
            return _Step(name, reads, writes, look=first.look)
        return _Step(name, reads, writes, program=(calls[0].site, calls[0].function))

    def _fused_step(self, name: str, calls: Sequence[Call], needed: set[int]) -> _Step:
        inliner = Inliner()
        outputs, flags = {}, []
        for call in calls:
            for index, value in enumerate(inliner.add_call(call)):
                if (place := self._places.get((call, index), -1)) in needed:
                    outputs[place] = value
                    flags.append(call.function.complex_outputs[index])
        program = inliner.finish(list(outputs.values()), flags, calls[0].site.device)
        return _Step(name, [*map(self._place, inliner.values)], list(outputs), None, program)

    def run(self) -> dict[int, _core.Array]:
        """The arrays of the targets and of what is kept, by place."""
        if self.is_spent:
            raise RuntimeError("what was computed under eviction='lru' cannot be computed again")
        interpreted = policy() == "python"
        arrays = dict(self._given)
        last_reader = {place: step for step in self._steps for place in step.reads}
        for step in self._steps:
            inputs = [arrays[place] for place in step.reads]
            if step.program:
                site, function = step.program
                before, began = function.planned, time.perf_counter()
                site.plan(function, interpreted)
                planned = time.perf_counter()
                run = functools.partial(site.run, function, inputs, interpreted=interpreted)
                results = run() if site.is_collective else with_room(run, arrays.values())
                step.planned = function.planned
                self.cache_hit &= before is not None
                self.seconds["compile"] += planned - began if before is None else 0
                self.seconds["launch"] += time.perf_counter() - planned
            else:
                results = [step.look(inputs[0])] if step.look else []
            arrays.update(zip(step.writes, results, strict=True))
            for place in step.reads:
                if last_reader[place] is step and place not in (*self.kept, *self.targets):
                    arrays.pop(place, None)
        return arrays

    def programs(self) -> list[_core.Program]:
        return [step.program[1].program for step in self._steps if step.program]

    def explain(self) -> str:
        return "\n".join(
            f"{number}. {'program' if step.program else 'view'}: {step.name}"
            for number, step in enumerate(self._steps, 1)
        )

    def execution(self) -> dict[str, Any] | None:
        planned = [step.planned for step in self._steps if step.planned]
        if not planned:
            return None
        text = "".join(program.text() for program in self.programs())
        meaning = "".join(program.text_without_lines() for program in self.programs())
        return {
            "backend": planned[0].backend,
            "cache_hit": self.cache_hit,
            "compile_ms": 1e3 * self.seconds["compile"],
            "launch_ms": 1e3 * self.seconds["launch"],
            "materialize_ms": 1e3 * sum(self.seconds.values()),
            "saved_bytes": self.saved_bytes,
            "checkpoint_plan": self.explain(),
            "fast_math": False,
            "semantic_hash": hashlib.sha256(meaning.encode()).hexdigest(),
            "ir": text,
            "artifacts": Artifacts(text, planned),
        }


def realize(targets: Sequence[Tensor]) -> None:
    if not any(map(_pending, targets)):
        return
    schedule = Schedule(targets)
    arrays = schedule.run()
    if is_evicting():
        schedule.is_spent = True
        schedule._given.clear()  # or evicting an input would free nothing
    for place, reference in schedule.kept.items():
        if (tensor := reference()) is not None:
            schedule.saved_bytes += tensor.nbytes if tensor._saved else 0
            tensor._settle(arrays[place], schedule, place)
