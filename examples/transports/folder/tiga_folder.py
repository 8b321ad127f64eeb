"""A transport plugin in Python, whose messages are files in an empty folder that the ranks share.

After `pip install examples/transports/folder`:

    tg.DistributedRuntime.from_provider("folder", path="/tmp/job", rank=0, world_size=2)
"""

import time
from collections import Counter
from pathlib import Path

from tiga.distributed import TransportCapabilities


class FolderTransport:
    def __init__(self, *, path, rank, world_size, timeout=60.0):
        self.rank, self.world_size, self.timeout = rank, world_size, timeout
        self._folder = Path(path)
        self._counts = Counter()

    def _next_file(self, sender, receiver):
        self._counts[sender, receiver] += 1
        return self._folder / f"{sender}-{receiver}-{self._counts[sender, receiver]}"

    def send(self, peer, payload):
        path = self._next_file(self.rank, peer)
        draft = path.with_suffix(".part")
        draft.write_bytes(payload)
        draft.rename(path)

    def receive(self, peer):
        """It may wait for ever, since the runtime watches the peers by itself."""
        path = self._next_file(peer, self.rank)
        while not path.exists():
            time.sleep(0.0005)
        payload = path.read_bytes()
        path.unlink()
        return payload


class Provider:
    capabilities = TransportCapabilities(
        "folder", ("cpu",), device_direct=False, asynchronous=False, object_messages=False
    )

    def create(self, **options):
        return FolderTransport(**options)
