"""A rank's runtime, and the collective calls that need no graph."""

from __future__ import annotations

import array
import atexit
import contextlib
import contextvars
import functools
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, Self

from tiga import _core, dtypes, math
from tiga._arguments import integer, seconds
from tiga._context import context
from tiga._families import Family, family_of
from tiga._function import Function, Site
from tiga.distributed import _python_lane, providers
from tiga.distributed import halo as halos
from tiga.distributed.transports import BuiltInTransport, NeighborTransport, numbered_gpu
from tiga.interop._dynamo import graph_break
from tiga.native.tensor import call
from tiga.tracing.traced import users_line

Schedule = Literal["overlapped", "serialized"]

_active: contextvars.ContextVar[DistributedRuntime | None] = contextvars.ContextVar(
    "runtime", default=None
)
_open: dict[_core.Job, DistributedRuntime] = {}


class NoRuntimeError(NotImplementedError):
    """A placed graph, or a gradient across ranks, was used outside its runtime."""


class HaloCompletion:
    """An exchange that a thread of the runtime sees through. Times are `perf_counter_ns`."""

    def __init__(self, workers: ThreadPoolExecutor, finish: Callable[[], halos.HaloBuffer]) -> None:
        self.started_ns: int | None = time.perf_counter_ns()
        self.finished_ns: int | None = None
        self._future: Future[halos.HaloBuffer] = workers.submit(self._run, finish)

    def _run(self, finish: Callable[[], halos.HaloBuffer]) -> halos.HaloBuffer:
        try:
            return finish()
        finally:
            self.finished_ns = time.perf_counter_ns()

    @property
    def ready(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        self.result()

    def result(self) -> halos.HaloBuffer:
        return self._future.result()


class DistributedRuntime:
    """Inside `with runtime:`, placed graphs run across the ranks of its transport.

    All ranks must make the same calls in the same order, and leave together. An exception that
    leaves the block on one rank is an error on all, and ends the transport.

    `timeout` and `bind` are for a transport written in Python, whose heartbeats go over TCP.
    """

    def __init__(
        self,
        transport: NeighborTransport,
        *,
        progress_threads: int = 1,
        schedule: Schedule = "overlapped",
        timeout: float | None = None,
        bind: str = "",
    ) -> None:
        _check_options(progress_threads, schedule)
        self.transport = providers.checked_transport(transport)
        self.progress_threads = progress_threads
        self.schedule = schedule
        if isinstance(transport, BuiltInTransport) and (timeout is not None or bind):
            raise TypeError("a built-in transport takes its timeout and bind when it is created")
        given = getattr(transport, "timeout", None) if timeout is None else timeout
        self._meeting = seconds(60 if given is None else given), bind
        self._lane = _python_lane.PythonLane(transport)
        self._core: _core.Job | None = None
        self._workers: ThreadPoolExecutor | None = None
        self._entered: tuple[contextvars.Token[Any], ...] | None = None
        self._shares: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._last_call: tuple[_core.Graph, _core.Executable, dtypes.Device] | None = None
        if isinstance(transport, BuiltInTransport):
            self._opened()  # so that a rank which is slow to enter it is waited for

    @classmethod
    def from_provider(
        cls,
        name: str | os.PathLike[str],
        *,
        progress_threads: int = 1,
        schedule: Schedule = "overlapped",
        **options: Any,
    ) -> Self:
        """Collective. The `options` go to the provider."""
        _check_options(progress_threads, schedule)
        transport = providers.create_transport(name, **options)
        return cls(transport, progress_threads=progress_threads, schedule=schedule)

    @classmethod
    def from_env(
        cls,
        transport: str | os.PathLike[str] = "",
        *,
        progress_threads: int = 1,
        schedule: Schedule = "overlapped",
        timeout: float = 60.0,
        bind: str = "",
        token: str | None = None,
        shared_memory: bool = True,
        device: Any = None,
        **options: Any,
    ) -> Self:
        """Collective. Joins the job of mpirun, srun or torchrun; without one it has one rank.

        `device` is this rank's GPU, in place of that of its local rank.
        """
        _check_options(progress_threads, schedule)
        world = providers.launched_communicator()
        joined = BuiltInTransport(
            transport=os.fspath(transport),
            communicator=world.py2f() if world and world.Get_size() > 1 else None,
            options={key: str(value) for key, value in options.items()},
            timeout=timeout,
            bind=bind,
            token=token,
            gpu=numbered_gpu(device),
            shared_memory=shared_memory,
        )
        return cls(joined, progress_threads=progress_threads, schedule=schedule)

    @property
    def rank(self) -> int:
        return self.transport.rank

    @property
    def world_size(self) -> int:
        return self.transport.world_size

    @property
    def device(self) -> dtypes.Device:
        """This rank's GPU, which "cuda" stands for inside the runtime.

        The ranks of a host take the GPUs that they see in turn, unless NCCL was given one.
        """
        return dtypes.device_of((self._core or self._opened()).gpu())

    def _is_open(self) -> bool:
        return self._core is not None and _open.get(self._core) is self

    def _opened(self) -> _core.Job:
        if isinstance(self.transport, BuiltInTransport):
            self._core = self.transport._job()
        elif self._core is None:
            self._core = _python_lane.connect(self.transport, self._lane, *self._meeting)
        if not self._is_open():
            if other := _open.get(self._core):
                if other._entered:
                    raise RuntimeError("another runtime is using this transport")
                other._stop_workers()
            self._core.open(self.schedule == "overlapped")
            _open[self._core] = self
        return self._core

    def _job(self) -> _core.Job:
        if self._core is None or not self._is_open():
            raise NoRuntimeError("this needs the other ranks, but its runtime has been left")
        return self._core

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError("the runtime has been entered already")
        self._opened()
        self._entered = _active.set(self), dtypes.own_gpu.set(lambda: self.device.ordinal)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._entered:
            for token in self._entered:
                token.var.reset(token)
        self._entered = None
        self._leave(None if isinstance(error, SystemExit) and not error.code else error)

    def close(self) -> None:
        """Collective. The transport stays open, and can serve this or another runtime again."""
        self._leave(None)

    def _stop_workers(self) -> None:
        if self._workers:
            self._workers.shutdown()
        self._workers = None

    def _leave(self, error: BaseException | None) -> None:
        if not self._is_open():
            return
        job = self._job()
        try:
            if error is None or job.size == 1:
                self._stop_workers()
                job.close()
            else:
                job.abort(f"rank {job.rank} raised {error!r}")
        finally:
            del _open[job]
            self._stop_workers()
            self._lane.stop()

    @contextlib.contextmanager
    def _collective(self) -> Iterator[_core.Job]:
        """A call that is refused still counts, so that it cannot meet the others' next one."""
        job = self._job()
        try:
            yield job
        except BaseException:
            if not job.failed:
                job.skip_call()
            raise

    def exchange_halo(
        self, halo: halos.HaloMap, owned_data: halos.Bytes, *, element_bytes: int
    ) -> HaloCompletion:
        """Collective. It starts the exchange, and does not wait for it."""
        if self._core is None:
            self._opened()
        with self._collective() as job:
            packed = halos.pack_halo(halo, owned_data, element_bytes=element_bytes)
            messages = halos.messages_of(halo, packed, self.transport)
            transfer = job.start(*messages, f"halo of {element_bytes} bytes")
        self._workers = self._workers or ThreadPoolExecutor(self.progress_threads, "tiga-progress")
        return HaloCompletion(
            self._workers,
            lambda: halos.unpack_halo(halo, halos.as_packed(halo, transfer.wait(), element_bytes)),
        )

    @property
    def last_execution_trace(self) -> dict[str, Any] | None:
        """Of this rank's last kernel or gradient. An interior row reads no ghost."""
        if self._last_call is None:
            return None
        graph, executable, device = self._last_call
        rows = graph.counts()[1]
        boundary = graph.boundary_rows() if self.schedule == "overlapped" else rows
        is_direct = device.gpu is not None and self._core and self._core.transport == "nccl"
        return {
            "schema": "tiga.distributed-execution-trace.v1",
            "schedule": f"{'device-direct' if is_direct else 'host-staged'}-{self.schedule}",
            "interior_rows": rows - boundary,
            "boundary_rows": boundary,
            "measured_overlap_ms": 1e3 * executable.last_overlap_seconds,
        }


class CollectiveSite(Site):
    is_collective = True

    def __init__(
        self,
        runtime: DistributedRuntime,
        graphs: dict[str, _core.Graph],
        extents: dict[str, int],
        device: dtypes.Device,
    ) -> None:
        super().__init__(graphs, extents, device)
        self._runtime = weakref.ref(runtime)

    def runtime(self) -> DistributedRuntime:
        runtime = self._runtime()
        if runtime is None:
            raise NoRuntimeError("this needs the other ranks, but its runtime is gone")
        return runtime

    def job(self) -> _core.Job:
        return self.runtime()._job()

    def run(
        self,
        function: Function,
        values: list[Any],
        as_capsules: bool = False,
        interpreted: bool = False,
        into: tuple[Any, ...] = (),
    ) -> list[Any]:
        self.job()
        results = super().run(function, values, as_capsules, interpreted, into)
        for graph in self.graphs.values():
            self.runtime()._last_call = graph, self.plan(function, interpreted), self.device
        return results


def _check_options(progress_threads: int, schedule: str) -> None:
    integer(progress_threads, "progress_threads", 1)
    if schedule not in ("overlapped", "serialized"):
        raise ValueError(f"schedule is {schedule!r}, but must be 'overlapped' or 'serialized'")


def active_runtime() -> DistributedRuntime:
    runtime = _active.get()
    if runtime is None:
        raise NoRuntimeError("a placed graph needs its ranks: use it inside `with runtime:`")
    return runtime


@atexit.register
def _leave_open_runtimes() -> None:
    for runtime in list(_open.values()):
        runtime._leave(getattr(sys, "last_value", None))


os.register_at_fork(after_in_child=_open.clear)


@graph_break
def all_reduce(x: Any, op: Literal["sum", "min", "max"] = "sum") -> Any:
    """Collective. Folds a tensor or a number over all ranks; without a runtime it gives `x`.

    Every rank gets the same bits. The gradient of an extreme goes to the first rank that has it.
    """
    runtime = _active.get()
    with runtime._collective() if runtime else contextlib.nullcontext():
        if op not in ("sum", "min", "max"):
            raise ValueError(f"op is {op!r}, but must be 'sum', 'min' or 'max'")
        if runtime is None or context.is_exporting:
            return x
        if getattr(x, "_marks", None):
            function = _folding(x.dtype, x.shape, op)
            return call("all_reduce", CollectiveSite(runtime, {}, {}, x.device), function, [x])[0]
        number = x.item() if type(x).__module__ == "numpy" and not hasattr(x, "__len__") else x
        if isinstance(number, int | float):
            given = _core.Array.view(array.array("q" if isinstance(number, int) else "d", [number]))
            return runtime._job().all_reduce(given, op).numbers()[0]
        family = family_of(x, "x")
        if family.check(x, "x").kind == "complex" and op != "sum":
            raise TypeError(f"complex values have no {op}")
        if op == "sum":
            return family.linear(x, lambda values, _: runtime._job().all_reduce(values, op))
        return _extreme(runtime, family, x, op)


@functools.cache
def _folding(dtype: dtypes.DType, shape: tuple[int, ...], op: str) -> Function:
    """all_reduce, for a staged program."""
    is_complex = dtype.kind == "complex"
    if is_complex and op != "sum":
        raise TypeError(f"complex values have no {op}")
    recorder = _core.Recorder.start()
    own = recorder.input("x", dtypes.part_of(dtype).name, shape + (2,) * is_complex, "")
    folded = recorder.record("gf.all_reduce", [own], {"fold": op}, users_line())
    return Function(recorder.finish(["folded"], [folded]), [is_complex], [is_complex])


def _extreme(runtime: DistributedRuntime, family: Family, x: Any, op: str) -> Any:
    best = family.wrap(runtime._job().all_reduce(family.array(x), op))
    if not getattr(x, "requires_grad", False):
        return best
    claim = runtime.world_size - runtime.rank
    claims = ((x == best) | (x != x)).to(family.dtype(dtypes.int64)) * claim
    return all_reduce(math.where(all_reduce(claims, "max") == claim, x, 0))
