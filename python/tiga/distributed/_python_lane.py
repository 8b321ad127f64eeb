"""Lets the core's runtime send its messages through a transport that is written in Python.

The heartbeats cannot go that way, since a rank that holds the GIL would fall silent. The ranks use
the transport to arrange TCP connections for those.
"""

from __future__ import annotations

import json
import queue
import secrets
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from tiga import _core
from tiga.distributed.transports import NeighborTransport, in_background

_Finish = Callable[[bytes | None, str | None], None]
_Queue = queue.SimpleQueue[tuple[bytes | None, _Finish] | None]


class PythonLane:
    """A thread for each peer and direction makes the transport's blocking calls, in order."""

    def __init__(self, transport: NeighborTransport) -> None:
        self._transport = transport
        self._queues: dict[tuple[int, bool], _Queue] = {}

    def post(self, peer: int, sent: bytes | None, finish: _Finish) -> None:
        key = peer, sent is None
        if key not in self._queues:
            jobs = self._queues[key] = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(peer, jobs), daemon=True).start()
        self._queues[key].put((sent, finish))

    def _serve(self, peer: int, jobs: _Queue) -> None:
        for sent, finish in iter(jobs.get, None):
            try:
                if sent is None:
                    finish(bytes(self._transport.receive(peer)), None)
                else:
                    self._transport.send(peer, sent)
                    finish(None, None)
            except Exception as error:
                finish(None, _lost(self._transport, peer, error))

    def stop(self) -> None:
        """Later messages start the threads again."""
        while self._queues:
            self._queues.popitem()[1].put(None)


def _lost(transport: NeighborTransport, peer: int, error: BaseException) -> str:
    return f"rank {peer} died, left or is cut off from rank {transport.rank}: {error!r}"


def connect(transport: NeighborTransport, lane: PythonLane, timeout: float, bind: str) -> _core.Job:
    """Collective. Rank 0 listens on any free port, and tells the others of it and of a secret."""
    rank, size, deadline = transport.rank, transport.world_size, time.monotonic() + timeout

    def results(calls: dict[int, Future[Any]], grace: float = 0) -> list[Any]:
        wait(calls.values(), deadline + grace - time.monotonic(), "FIRST_EXCEPTION")
        for peer, call in calls.items():
            if call.done() and (error := call.exception()):
                raise _core.PeerLost(_lost(transport, peer, error)) from error
        for peer, call in calls.items():
            if not call.done():
                raise _core.PeerSilent(f"rank {peer} did not join rank {rank} within {timeout:g} s")
        return [call.result() for call in calls.values()]

    def tell(peers: range, **message: Any) -> dict[int, Future[Any]]:
        text = json.dumps(message).encode()
        return {peer: in_background(transport.send, peer, text) for peer in peers}

    def hear(peers: range, grace: float = 0) -> list[Any]:
        calls = {peer: in_background(transport.receive, peer) for peer in peers}
        return [json.loads(bytes(text)) for text in results(calls, grace)]

    if size == 1:
        return _core.Job.connect({"transport": "local"})
    options = {"transport": "tcp", "rank": rank, "world_size": size, "timeout": timeout}
    options |= {"bind": bind, "post": lane.post, "shared_memory": False}
    if rank > 0:
        results(tell(range(1), host=_core.host_key()))
        # Rank 0 knows who is missing, so it gets to say so first.
        (invitation,) = hear(range(1), grace=min(timeout, 5))
        if "error" in invitation:
            kind = _core.PeerSilent if invitation["silent"] else _core.PeerLost
            raise kind(invitation["error"])
        place = {key: invitation[key] for key in ("rendezvous", "token")}
        return _core.Job.connect(options | place)

    others = range(1, size)
    try:
        one_host = all(each["host"] == _core.host_key() for each in hear(others))
    except (_core.PeerSilent, _core.PeerLost) as error:
        wait(tell(others, error=str(error), silent=isinstance(error, TimeoutError)).values(), 1)
        raise
    host, token = bind or ("127.0.0.1" if one_host else socket.gethostname()), secrets.token_hex()

    def invite(port: int) -> None:
        results(tell(others, rendezvous=f"{host}:{port}", token=token), grace=1)

    return _core.Job.connect(
        options | {"rendezvous": f"{host}:0", "token": token, "listening": invite}
    )
