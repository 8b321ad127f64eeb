"""Transports as Python sees them."""

from __future__ import annotations

import ast
import os
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from tiga import _core
from tiga._arguments import integer, place_in_job, seconds
from tiga.dtypes import Device, device_of

_T = TypeVar("_T")
_LENGTH = struct.Struct("<Q")


@runtime_checkable
class NeighborTransport(Protocol):
    """Both calls may block, and come from several threads. A peer's messages stay in order."""

    rank: int
    world_size: int

    def send(self, peer: int, payload: Any) -> None: ...
    def receive(self, peer: int) -> Any: ...


def _encoded(payload: Any) -> bytes:
    if isinstance(payload, bytes | bytearray | memoryview):
        return b"b" + bytes(payload)
    text = repr(payload)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise TypeError(
            "a message must be bytes, or be made of Python's literals, since nothing is pickled"
        ) from None
    return b"l" + text.encode()


def _decoded(message: bytes) -> Any:
    return message[1:] if message.startswith(b"b") else ast.literal_eval(message[1:].decode())


class BuiltInTransport:
    """One of the core's transports. Outside a runtime, each wait must end within the timeout."""

    def __init__(self, **options: Any) -> None:
        """Collective. Use `create_transport`."""
        self.timeout = options["timeout"] = seconds(options["timeout"])
        self._core: _core.Job | None = _core.Job.connect(options)
        self.rank, self.world_size = self._core.rank, self._core.size
        self.name = self._core.transport

    def _job(self) -> _core.Job:
        if self._core is None:
            raise RuntimeError("the transport is closed")
        return self._core

    def send_bytes(self, peer: int, payload: bytes) -> None:
        self._job().start([(peer, bytes(payload))], [], None).wait()

    def receive_bytes(self, peer: int, size: int) -> bytes:
        return self._job().start([], [(peer, integer(size, "size", 0))], None).wait()[0]

    def send(self, peer: int, payload: Any) -> None:
        message = _encoded(payload)
        self._job().start([(peer, _LENGTH.pack(len(message))), (peer, message)], [], None).wait()

    def receive(self, peer: int) -> Any:
        (length,) = _LENGTH.unpack(self.receive_bytes(peer, _LENGTH.size))
        return _decoded(self.receive_bytes(peer, length))

    def close(self) -> None:
        """It does not wait for the others. The links close once no runtime has them."""
        self._core = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def meeting(rank: int, world_size: int, host: str | None, port: int) -> dict[str, Any]:
    """The core's options for a rendezvous, which the rank without a `host` hosts."""
    rank, world_size = place_in_job(rank, world_size)
    place = f"{host or ''}:{integer(port, 'port', 1, 65536)}"
    return {"rank": rank, "world_size": world_size, "rendezvous": place, "hosts": host is None}


class TCPTransport(BuiltInTransport):
    """Any one rank hosts the rendezvous and the others join it, in any order."""

    port: int | None = None  # on the rank that hosted

    def __init__(
        self,
        *,
        rank: int,
        world_size: int,
        port: int,
        host: str | None = None,
        bind: str = "",
        timeout: float = 30.0,
        token: str | None = None,
        shared_memory: bool = True,
    ) -> None:
        super().__init__(
            transport="tcp",
            bind=bind,
            timeout=timeout,
            token=token,
            shared_memory=shared_memory,
            **meeting(rank, world_size, host, port),
        )
        self.port = port if host is None else None

    @classmethod
    def host(cls, rank: int, world_size: int, *, host: str = "", port: int, **options: Any) -> Self:
        """`host` is the address to listen on; without one it is all."""
        options = {"bind": host} | options
        return cls(rank=rank, world_size=world_size, port=port, **options)

    @classmethod
    def join(cls, rank: int, world_size: int, *, host: str, port: int, **options: Any) -> Self:
        return cls(rank=rank, world_size=world_size, host=host, port=port, **options)


def numbered_gpu(device: object) -> int | None:
    """The N of "cuda:N". Without one it is left to the rank."""
    if device is not None and Device.parse(device).gpu is None:
        raise ValueError(f"device is {device}, but must be a GPU")
    return None if device is None or str(device) == "cuda" else Device.parse(device).gpu


def nccl_unique_id(*, library: str | os.PathLike[str] | None = None) -> bytes:
    """One rank makes it and hands it to the others, and must run until they have all joined."""
    return _core.new_nccl_id(os.fspath(library or ""))


class NCCLTransport(BuiltInTransport):
    """NCCL moves what is on the GPU. The rest goes over TCP, which the ranks arrange through it.

    Without a rank and a size it joins the job of a launcher, and "cuda" is the local rank's GPU.
    """

    def __init__(
        self,
        rank: int | None = None,
        world_size: int | None = None,
        communicator_id: bytes | None = None,
        *,
        device: Any = "cuda",
        library: str | os.PathLike[str] | None = None,
        bind: str = "",
        timeout: float = 60.0,
    ) -> None:
        place: dict[str, Any] = {}
        if rank is not None and world_size is not None:
            rank, world_size = place_in_job(rank, world_size)
            if communicator_id is None and world_size > 1:
                raise ValueError("several ranks need one communicator_id, from nccl_unique_id()")
            if communicator_id is None:
                communicator_id = nccl_unique_id(library=library)
            place = {"rank": rank, "world_size": world_size, "nccl_id": bytes(communicator_id)}
        elif (rank, world_size, communicator_id) != (None,) * 3:
            raise TypeError("nccl needs rank and world_size together, or else no communicator_id")
        path = os.fspath(library or "")
        common = {"gpu": numbered_gpu(device), "bind": bind, "timeout": timeout}
        super().__init__(transport="nccl", options={"library": path}, **common, **place)
        self.device = device_of(self._job().gpu())
        self.library_path, self.version = _core.describe_nccl(path)


class PipeTransport:
    """For processes of one host, over a `multiprocessing` connection to each peer."""

    def __init__(self, rank: int, world_size: int, connections: Mapping[int, Any]) -> None:
        self.rank, self.world_size = place_in_job(rank, world_size)
        self._connections = dict(connections)

    def _to(self, peer: int) -> Any:
        if peer not in self._connections:
            raise ValueError(f"rank {self.rank} has no connection to rank {peer}")
        return self._connections[peer]

    def send(self, peer: int, payload: Any) -> None:
        self._to(peer).send_bytes(_encoded(payload))

    def receive(self, peer: int) -> Any:
        return _decoded(self._to(peer).recv_bytes())

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()


def in_background(function: Callable[..., _T], *args: Any) -> Future[_T]:
    """Unlike an executor's thread, one that a dead peer blocks does not hold up the exit."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def exchange_bytes(
    transport: Any, sent: Sequence[tuple[int, bytes]], expected: Sequence[tuple[int, int]]
) -> list[bytes]:
    """Sends a message to some peers, and returns those of known sizes that others send."""
    if isinstance(transport, BuiltInTransport):
        return transport._job().start(sent, expected, None).wait()
    sized = hasattr(transport, "send_bytes") and hasattr(transport, "receive_bytes")
    sends = [in_background(transport.send_bytes if sized else transport.send, *x) for x in sent]
    received = []
    for peer, size in expected:
        message = bytes(transport.receive_bytes(peer, size) if sized else transport.receive(peer))
        if len(message) != size:
            raise RuntimeError(f"rank {peer} sent {len(message)} bytes, and not {size}")
        received.append(message)
    for send in sends:
        send.result()
    return received
