"""Budgets for memory, and what happens to tensors and graphs that exceed them."""

from __future__ import annotations

import collections
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tiga import _core, dtypes
from tiga._arguments import path_bytes

if TYPE_CHECKING:
    from tiga.native.tensor import Tensor

T = TypeVar("T")
Pages = tuple[int | None, int]  # the most rows of a page, and how many are read ahead

_TIERS = "ram", "device", "host-pinned", "nvme"
_ALIASES = {"host": "ram", "hbm": "device", "ssd": "nvme"}
_UNITS = "", "B", "KiB", "MiB", "GiB", "TiB"
_UNLIMITED = (1 << 63) - 1
_MOST_AHEAD = 64


class _Active(threading.local):
    scope: ExecutionScope | None = None


active = _Active()


def size_in_bytes(size: object, name: str) -> int:
    """From an integer, or from text such as "512 MiB"."""
    found = re.fullmatch(r"\s*([0-9]+)\s*(\w*)\s*", str(size))
    if type(size) not in (int, str) or not found or found[2] not in _UNITS:
        raise ValueError(f"{name} is {size!r}, but must be bytes or a size such as '512 MiB'")
    return min(int(found[1]) << 10 * max(_UNITS.index(found[2]) - 1, 0), _UNLIMITED)


def _positive(value: object, name: str) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"{name} is {value!r}, but must be a positive integer")
    return min(value, 1 << 31)


def pages_for(
    page_rows: int | None = None, prefetch: bool = True, prefetch_depth: int | None = None
) -> Pages:
    """A call's own arguments come first, then the scope's, and then the environment's."""

    def chosen(name: str, given: int | None) -> int | None:
        if given is None and active.scope:
            given = getattr(active.scope, name)
        variable = f"TIGA_PAGED_{name.upper()}"
        if given is None and (text := os.environ.get(variable)):
            return _positive(int(text) if text.isdecimal() else text, variable)
        return None if given is None else _positive(given, name)

    ahead = min(chosen("prefetch_depth", prefetch_depth) or 2, _MOST_AHEAD)
    return chosen("page_rows", page_rows), ahead if prefetch else 0


class ExecutionScope:
    """Defaults and budgets for this thread, while it is entered. `tg.execution` makes one."""

    def __init__(
        self,
        *,
        device: Any = "cpu",
        memory: Mapping[str, int | str] | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        page_rows: int = 100_000,
        prefetch_depth: int = 2,
        eviction: Literal["error", "lru"] = "error",
    ) -> None:
        self.limits: dict[str, int] = {}
        for name, size in (memory or {}).items():
            tier = _ALIASES.get(name, name)
            if tier not in _TIERS or tier in self.limits:
                raise ValueError(f"memory has {name!r}, but takes each of {_TIERS} at most once")
            self.limits[tier] = size_in_bytes(size, f"the budget of {name}")
        if eviction not in ("error", "lru"):
            raise ValueError(f"eviction is {eviction!r}, but must be 'error' or 'lru'")
        if eviction == "lru" and spill_dir is None:
            raise ValueError("eviction='lru' needs a spill_dir")
        dtypes.Device.parse("cpu" if device is None else device)
        self.device = device
        self.spill_dir = None if spill_dir is None else os.path.abspath(spill_dir)
        self.page_rows = _positive(page_rows, "page_rows")
        self.prefetch_depth = _positive(prefetch_depth, "prefetch_depth")
        self.evicts = eviction == "lru"
        self.counts = {"evictions": 0, "restores": 0}
        limits = [self.limits.get(tier, _UNLIMITED) for tier in _TIERS]
        self._budget = _core.Budget.of(limits, path_bytes(self.spill_dir or ""))
        # The least recently used first.
        self._resident: collections.OrderedDict[int, weakref.ref[Tensor]] = (
            collections.OrderedDict()
        )

    def __enter__(self) -> ExecutionScope:
        if active.scope:
            raise RuntimeError("tg.execution cannot be nested")
        if self.spill_dir:
            os.makedirs(self.spill_dir, exist_ok=True)
        active.scope = self
        _core.use_budget(self._budget)
        return self

    def __exit__(self, *error: object) -> None:
        active.scope = None
        _core.use_budget(None)

    def memory_report(self) -> dict[str, Any]:
        """What was allocated inside the scope. It is not the resident size of the process."""
        return {
            "scope": "native tensors, results, temporaries and pages made in this scope",
            "excludes": ["graphs in memory", "Torch's and NumPy's arrays", "compiled code"],
            "live_bytes": dict(zip(_TIERS, self._budget.live(), strict=True)),
            "peak_bytes": dict(zip(_TIERS, self._budget.peak(), strict=True)),
            "budget_bytes": dict(self.limits),
            "automatic_tensor_eviction": self.evicts,
            "eviction_policy": "lru" if self.evicts else "error",
            **self.counts,
        }

    def _note_use(self, tensor: Tensor, is_new: bool) -> None:
        key, resident = id(tensor), self._resident
        if key in resident:
            resident.move_to_end(key)
        elif is_new:
            resident[key] = weakref.ref(tensor, lambda _: resident.pop(key, None))

    def _evict_one(self, busy: Iterable[object], error: MemoryError) -> bool:
        in_use = set(map(id, busy))
        on_gpu = "the device budget" in str(error)
        for key, reference in list(self._resident.items()):
            tensor = reference()
            if tensor is None or tensor._array is None or id(tensor._array) in in_use:
                continue
            if not tensor._array.on_disk and (tensor.device.gpu is not None) == on_gpu:
                tensor.spill()
                del self._resident[key]
                self.counts["evictions"] += 1
                return True
        return False


execution = ExecutionScope


def note_use(tensor: Tensor, is_new: bool = False) -> None:
    """A tensor can be evicted once it `is_new` in memory."""
    if (scope := active.scope) and scope.evicts:
        scope._note_use(tensor, is_new)


def with_room(allocate: Callable[[], T], busy: Iterable[object] = ()) -> T:
    """Under LRU it evicts tensors, but for those with `busy` arrays, until `allocate` fits."""
    while True:
        try:
            return allocate()
        except MemoryError as error:
            scope = active.scope
            if not (scope and scope.evicts and scope._evict_one(busy, error)):
                raise


def is_evicting() -> bool:
    return bool(active.scope and active.scope.evicts)


def refuse_prepare() -> None:
    if is_evicting():
        raise RuntimeError("prepare() holds on to its tensors, so eviction='lru' cannot be used")


def uncounted(allocate: Callable[[], T]) -> T:
    """For a copy that leaves Tiga."""
    _core.use_budget(None)
    try:
        return allocate()
    finally:
        _core.use_budget(active.scope._budget if active.scope else None)
