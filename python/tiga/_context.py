"""What this thread is capturing.

While a program is captured, every array becomes a native tensor, and the program is what those
have recorded. A tensor's marks are those of its operands, and say why it is not run as usual:
a Stage if it depends on a loop's state, a Family if it depends on an array of that kind, and
DEFERRED if it waits for the capture to end.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any


class Stage:
    """A loop body or an exported function, which is traced on tensors that have no values."""

    def __init__(self) -> None:
        self.histories: list[Any] = []  # of the kernels that it calls


DEFERRED = object()


class _Context(threading.local):
    is_capturing = False
    is_exporting = False
    stage: Stage | None = None  # the innermost
    program: Any = None  # the GraphProgram that takes straight-line kernel calls

    @contextlib.contextmanager
    def having(self, **values: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def suspended(self) -> contextlib.AbstractContextManager[None]:
        return self.having(is_capturing=False, program=None)


context = _Context()
