"""The rows that are about ranks: halo, overlap and ranks, and the table of large partitions."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from products import STEPS

sys.path.append(str(Path(__file__).parent.parent / "distributed"))
from hosts import Network

PROGRAMS = Path("build/release/tests/bench").resolve()
TRANSPORTS = {"MPI": ("mpi", ""), "TCP": ("tcp", "")} | {
    f"libfabric {provider}": ("fabric", provider) for provider in ("tcp", "shm")
}


def halo(board):
    """Raw sends have nothing to pack, so they are the peer of consecutive rows only."""
    for label, shared in [*((label, False) for label in TRANSPORTS), ("MPI", True)]:
        petsc = PROGRAMS / "petsc_scatter.so" if label == "MPI" else ""
        arguments = *TRANSPORTS[label], petsc, str(3 * board.options.repeats)
        printed = subprocess.check_output(
            ["mpirun", "-n", "2", PROGRAMS / "halo_times", *arguments],
            env=os.environ | {"TIGA_SHARED_MEMORY": str(int(shared))},
            text=True,
        )
        for pattern, size, *times in map(str.split, printed.splitlines()):
            ours, raw, *scatter = map(float, times)
            name = f"{int(size) >> 10} KiB {pattern}, {'shared memory' if shared else label}"
            if scatter:
                row = "halo" if shared else "halo-as-messages"
                board.record(row, f"{name}, PETSc", ours, {"PETSc": scatter[0]})
            if pattern == "consecutive" and not shared:
                board.record("halo-raw", name, ours, {"raw": raw})
    return []


def results(path):
    with h5py.File(path) as file:
        return file["x"][:1000]


def ranks(board):
    """The peer of two ranks of one thread is one rank of two."""
    output = board.options.folder / "result.h5"
    for graph in ("tetrahedra", "rmat"):
        for width in (1, 64):
            arguments = "propagate", board.inputs.matrix(graph)[1], "--dtype", "float32"
            arguments += "--features", width, "--steps", 5 * STEPS if width == 1 else STEPS
            for repeat in range(board.options.repeats):
                times, answers = [], []
                for launcher in ([], ["mpirun", "-n", "2"]):
                    report = board.tiga(
                        launcher, *arguments, *["--output", output] * (repeat == 0)
                    )[0]
                    times.append(report["seconds"]["compute"] / report["iterations"])
                    answers.append(results(output))
                np.testing.assert_allclose(*answers, rtol=1e-3)
                board.record("ranks", f"{graph}, width {width}", times[1], {"2 threads": times[0]})
    return []


class ShapedPair:
    """Two hosts of one core each, with a link of any rate between them."""

    def __init__(self, board, network):
        self.options, self.hosts = board.options, network.add_pair()
        # A network card cuts packets up and paces them by itself. Here the two cores would have to.
        for host in self.hosts:
            for command in (
                "link set link0 mtu 65000",
                "route change 10.77.0.0/24 dev link0 congctl cubic",
            ):
                subprocess.run([*host, "ip", *command.split()], check=True)

    def limit(self, bytes_per_second):
        burst = max(bytes_per_second / 4000, 1 << 17)
        bucket = f"tbf rate {bytes_per_second:.0f}bps burst {burst:.0f} limit 16mb"
        for host in self.hosts:
            command = f"tc qdisc replace dev link0 root {bucket}"
            subprocess.run([*host, *command.split()], check=True)

    def run(self, *arguments):
        report = self.options.folder / "report.json"
        common = [self.options.tiga_run, *map(str, arguments), "--report", report]
        common += ["--world-size", "2", "--rendezvous", "10.77.0.1:29570"]
        cores = sorted(os.sched_getaffinity(0))
        jobs = [
            subprocess.Popen(
                [*host, "taskset", "-c", str(cores[rank]), *common, "--rank", str(rank)],
                env=os.environ | {"TIGA_TOKEN": "benchmark"},
                stdout=subprocess.DEVNULL,
            )
            for rank, host in enumerate(self.hosts)
        ]
        if any([job.wait() for job in jobs]):
            sys.exit("a rank failed")
        return json.loads(report.read_text())


def overlap(board):
    """The rate is the one at which a halo takes as long as a step does on an unlimited link."""
    notes, output = [], board.options.folder / "result.h5"
    for graph, width in (
        ("grid:64x64x64", 64),
        ("grid:128x128x16", 16),
        ("rmat:20", 1),
        ("rmat:18", 16),
    ):
        with Network() as network:
            pair = ShapedPair(board, network)
            steps = 100
            arguments = (
                "propagate",
                graph,
                "--features",
                width,
                "--steps",
                steps,
                "--output",
                output,
            )
            free = min(
                (pair.run(*arguments) for _ in range(3)), key=lambda r: r["seconds"]["compute"]
            )
            rate = free["halo_bytes"] / 2 / free["seconds"]["compute"]
            pair.limit(rate)
            for _ in range(board.options.repeats):
                times, answers = [], []
                for schedule in ("serialized", "overlapped"):
                    times.append(pair.run(*arguments, "--schedule", schedule)["seconds"]["compute"])
                    answers.append(results(output))
                np.testing.assert_allclose(*answers, rtol=1e-9)
                case = board.record(
                    "overlap",
                    f"{graph}, width {width}",
                    times[1] / steps,
                    {"serialized": times[0] / steps},
                )
                unlimited = 1e3 * free["seconds"]["compute"] / steps
                case.note = f"; {unlimited:.3g} ms unlimited, link {rate / 1e6:.0f} MB/s"
    return notes


def parts(board):
    """What `tiga-run partition` finds, and the step time that a simple model makes of it."""
    latency, bandwidth = 2e-6, 12.5e9
    lines = [
        "graph, parts, partition, MB of all halos, KB of the largest, peers, balance, model ms"
    ]
    for graph in ("tetrahedra", "rmat"):
        source = board.inputs.matrix(graph)[1], "--as", "matrix"
        launcher = ["mpirun", "-n", "2"]
        report = board.tiga(launcher, "propagate", *source, "--steps", STEPS)[0]
        per_edge = report["seconds"]["compute"] / STEPS / report["most_owned_edges"]
        lines.append(f"  {graph}: {1e9 * per_edge:.2f} ns an edge on one core")
        for count in (16, 64, 256, 1024, 4096):
            split = board.tiga(launcher, "partition", *source, "--parts", count)[0]
            edges, halo_bytes = split["most_owned_edges"], split["most_halo_bytes"]
            interior = per_edge * edges * (1 - split["cut"] / split["edges"])
            exchange = latency * split["most_peers"] + halo_bytes / bandwidth
            step = max(interior, exchange) + per_edge * edges - interior
            lines.append(
                f"  {graph}, {count}, {split['partition']}, {split['halo_bytes'] / 1e6:.1f}, "
                f"{halo_bytes / 1e3:.0f}, {split['most_peers']}, {split['balance']:.2f}, "
                f"{1e3 * step:.3g} (split in {split['seconds']['compute']:.1f} s)"
            )
    return ["\n".join(lines)]
