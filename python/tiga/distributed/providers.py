"""Transports by name: the built-in ones, and those of the entry-point group `tiga.transport`."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tiga import _core
from tiga._arguments import integer, place_in_job
from tiga.distributed.transports import (
    BuiltInTransport,
    NCCLTransport,
    NeighborTransport,
    TCPTransport,
    meeting,
)


@dataclass(frozen=True)
class TransportCapabilities:
    name: str
    backends: tuple[str, ...]
    device_direct: bool
    asynchronous: bool
    object_messages: bool = True
    abi_version: int = 1

    def __post_init__(self) -> None:
        if self.abi_version != 1:
            raise ValueError(f"{self.name} has the ABI version {self.abi_version}, and not 1")


@dataclass(frozen=True)
class _Provider:
    capabilities: TransportCapabilities
    create: Callable[..., NeighborTransport]


class _Communicator:
    """For an object that only behaves like a communicator of mpi4py's."""

    def __init__(self, communicator: Any, tag: int, timeout: float) -> None:
        self.rank, self.world_size = communicator.Get_rank(), communicator.Get_size()
        self.timeout = timeout
        self._communicator, self._tag = communicator, tag

    def send(self, peer: int, payload: Any) -> None:
        self._communicator.send(payload, dest=peer, tag=self._tag)

    def receive(self, peer: int) -> Any:
        return self._communicator.recv(source=peer, tag=self._tag)


def launched_communicator() -> Any:
    """mpi4py's world if it has started an MPI, which the core can then check to be its own."""
    module = sys.modules.get("mpi4py.MPI")
    return module.COMM_WORLD if module and module.Is_initialized() else None


def _mpi(
    *, communicator: Any = None, tag: int = 0, timeout: float = 60.0, shared_memory: bool = True
) -> NeighborTransport:
    """The core copies a real communicator, so its messages need no `tag` to stay apart."""
    integer(tag, "tag", 0)
    communicator = launched_communicator() if communicator is None else communicator
    if communicator is not None and not hasattr(communicator, "py2f"):
        return _Communicator(communicator, tag, timeout)
    handle = None if communicator is None else communicator.py2f()
    return BuiltInTransport(
        transport="mpi", communicator=handle, timeout=timeout, shared_memory=shared_memory
    )


def _plugin(
    name: str,
    /,
    *,
    rank: int | None = None,
    world_size: int | None = None,
    port: int | None = None,
    host: str | None = None,
    bind: str = "",
    timeout: float = 60.0,
    token: str | None = None,
    shared_memory: bool = True,
    **options: Any,
) -> NeighborTransport:
    """The ranks meet as those of TCP do, or else as their launcher suggests."""
    if rank is not None and world_size is not None and port is not None:
        place = meeting(rank, world_size, host, port)
    elif (rank, world_size, port, host) == (None,) * 4:
        place = {}
    else:
        raise TypeError(f"{name} needs rank, world_size and port together, or none of them")
    own = {key: str(value) for key, value in options.items() if value is not None}
    common = {"bind": bind, "timeout": timeout, "token": token, "shared_memory": shared_memory}
    return BuiltInTransport(transport=name, options=own, **common, **place)


def _provider(name: str, create: Callable[..., NeighborTransport]) -> _Provider:
    return _Provider(TransportCapabilities(name, ("cpu", "cuda"), name == "nccl", True), create)


_BUILT_IN = {
    "fabric": _provider("fabric", functools.partial(_plugin, "fabric")),
    "mpi": _provider("mpi", _mpi),
    "nccl": _provider("nccl", NCCLTransport),
    "tcp": _provider("tcp", TCPTransport),
}
_registered: dict[str, Any] = {}


def _entry_points() -> dict[str, Any]:
    from importlib import metadata  # it takes as long to import as all of Tiga

    return {entry.name: entry for entry in metadata.entry_points(group="tiga.transport")}


def transport_conformance(provider: Any) -> dict[str, Any]:
    """Checks that `provider` has the form of one, and returns its capabilities."""
    capabilities = getattr(provider, "capabilities", None)
    if not isinstance(capabilities, TransportCapabilities) or not hasattr(provider, "create"):
        raise TypeError(f"{provider!r} needs TransportCapabilities as `capabilities`, and create()")
    return dataclasses.asdict(capabilities)


def register_transport(name: str, provider: Any, *, replace: bool = False) -> None:
    transport_conformance(provider)
    if not isinstance(name, str) or not name:
        raise ValueError(f"a transport's name must be a string, but is {name!r}")
    if not replace and name in discover_transports():
        raise ValueError(f"there is a transport {name!r} already; replace=True takes its place")
    _registered[name] = provider


def discover_transports() -> tuple[str, ...]:
    return tuple(sorted({*filter(_core.has_module, _BUILT_IN), *_entry_points(), *_registered}))


def get_transport_provider(name: str | os.PathLike[str]) -> Any:
    """`name` can also be the path of a plugin on the C interface."""
    name = os.fspath(name)
    if name in _registered:
        return _registered[name]
    if entry := _entry_points().get(name):
        target = entry.load()
        is_factory = isinstance(target, type) or not hasattr(target, "create")
        provider = target() if is_factory and callable(target) else target
        transport_conformance(provider)
        return _registered.setdefault(name, provider)
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if "/" in name or name.endswith(".so"):
        return _provider(name, functools.partial(_plugin, name))
    raise LookupError(f"there is no transport {name!r}; there are {discover_transports()}")


def checked_transport(transport: Any) -> NeighborTransport:
    if not isinstance(transport, NeighborTransport):
        raise TypeError(
            f"{transport!r} is no transport: one has rank, world_size, send and receive"
        )
    place_in_job(transport.rank, transport.world_size)
    return transport


def create_transport(name: str | os.PathLike[str], **options: Any) -> NeighborTransport:
    """Collective."""
    return checked_transport(get_transport_provider(name).create(**options))
