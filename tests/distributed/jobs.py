"""Starts the ranks of a job as processes, on any transport. The ranks use this module too."""

import contextlib
import os
import socket
import subprocess
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# The core's name for each, and libfabric's provider.
NATIVE = {
    "mpi": ("mpi", ""),
    "tcp": ("tcp", ""),
    "fabric-tcp": ("fabric", "tcp"),
    "fabric-shm": ("fabric", "shm"),
    "c-plugin": (str(ROOT / "build" / "release" / "tests" / "unix_sockets.so"), ""),
}
TRANSPORTS = [*NATIVE, "python-plugin"]


def free_port():
    """One below those that the system hands out, so that no outgoing connection takes it."""
    for port in range(20000 + int.from_bytes(os.urandom(2)) % 10000, 32000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("there is no free port")


def install_python_plugin(folder):
    """Lays out the example's entry point as an installer would, and returns the search path."""
    source = ROOT / "examples" / "transports" / "folder"
    groups = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"]
    ((group, entries),) = groups.items()
    record = folder / "tiga_folder-1.0.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text("Name: tiga-folder\nVersion: 1.0\n")
    lines = (f"{name} = {target}\n" for name, target in entries.items())
    (record / "entry_points.txt").write_text(f"[{group}]\n{''.join(lines)}")
    return [folder, source]


@dataclass
class Ended:
    status: int
    output: str


class Job:
    """Under MPI there is one process, mpirun. Otherwise each rank gets torchrun's variables."""

    def __init__(self, folder, transport, ranks, command, *, prefix=(), variables=None):
        self.folder, self.ranks = folder, ranks
        name, provider = (NATIVE | {"nccl": ("nccl", "")}).get(transport, ("folder", ""))
        search = [
            HERE,
            HERE.parent / "python",
            HERE.parent / "cuda",
            *install_python_plugin(folder),
        ]
        (folder / "messages").mkdir(exist_ok=True)
        common = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, search)),
            "TIGA_TOKEN": "the tests' secret",
            "TIGA_TEST_TRANSPORT": name,
            "TIGA_TEST_PROVIDER": provider,
            "TIGA_SHARED_MEMORY": "0",  # or no long message would reach the transport
            "OMP_NUM_THREADS": "1",
            "NCCL_SOCKET_IFNAME": "lo",
        }
        common |= variables or {}
        if transport == "mpi":
            options = "--oversubscribe --mca pml ob1 --mca odls_base_sigkill_timeout 0"
            starts = [([*prefix, "mpirun", *options.split(), "-n", ranks, *command], common)]
        else:
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
            common |= meeting | {"WORLD_SIZE": str(ranks)}
            # NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
            own = ({"RANK": str(rank), "NCCL_HOSTID": str(rank)} for rank in range(ranks))
            starts = [([*prefix, *command], common | each) for each in own]
        self.processes = []
        for index, (words, env) in enumerate(starts):
            with (folder / f"output-{index}").open("w") as output:
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                self.processes.append(
                    subprocess.Popen(list(map(str, words)), cwd=folder, env=env, **streams)
                )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.terminate() if len(self.processes) < self.ranks else process.kill()
            process.wait()
            for leftover in Path("/dev/shm").glob(f"{process.pid}:*"):  # libfabric's, after a kill
                leftover.unlink()

    def ended(self, but=None):
        """The timeout only turns a hang into a failure."""
        return [
            Ended(process.wait(300), (self.folder / f"output-{index}").read_text())
            for index, process in enumerate(self.processes)
            if index != but or len(self.processes) < self.ranks
        ]

    def succeeded(self):
        ends = self.ended()
        output = "".join(end.output for end in ends)
        assert [end.status for end in ends] == [0] * len(ends), output
        return output

    def await_marks(self, name):
        """Waits until every rank has called mark(name), and returns their process ids."""
        files = [self.folder / f"{name}-{rank}" for rank in range(self.ranks)]
        while not all(file.exists() and file.read_text() for file in files):
            assert all(process.poll() is None for process in self.processes), self.ended()
            time.sleep(0.02)
        return [int(file.read_text()) for file in files]


def own_rank():
    return int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"])


def mark(name):
    Path(f"{name}-{own_rank()}").write_text(str(os.getpid()))


def connect(**options):
    """The runtime of a rank that Job has started."""
    import tiga as tg

    name, provider = os.environ["TIGA_TEST_TRANSPORT"], os.environ["TIGA_TEST_PROVIDER"]
    if os.environ.get("TIGA_TEST_DEVICE") == "cuda":
        from gpus import OnGpu

        tg._core.Executable = OnGpu
    if name == "folder":
        place = {"rank": own_rank(), "world_size": int(os.environ["WORLD_SIZE"])}
        return tg.DistributedRuntime.from_provider(name, path="messages", **place, **options)
    options |= {"provider": provider} if provider else {}
    return tg.DistributedRuntime.from_env(name, **options)
