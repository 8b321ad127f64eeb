"""Times Tiga against its peers on two cores, and prints the ratios, worst first.

Each of our runs is paired with runs of the peers just before it, and a ratio is the median of
the fastest peer's time over ours. Every answer is checked before its time counts.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import cluster_rows
import h5py
import numpy as np
import pyarrow.csv
from inputs import LAUNCHERS, Inputs
from paged_row import paged
from peer_jobs import JOBS, power_iteration
from products import STEPS, GraphBlas, Mkl, petsc_seconds
from solver_row import solver

FLOORS = {"sweep-skewed": 3, "sweep-mesh": 1.2, "job": 2, "features": 1.5, "fused": 8, "small": 1}
FLOORS |= {"halo": 1, "halo-as-messages": 1, "halo-raw": 0.85, "overlap": 1.5, "ranks": 0.85}
FLOORS |= {"solver": 1.2, "frontier": 1, "frontier-sssp-roads": 0.3}
FLOORS |= {"paged": 0.8, "particles": 3, "gpu-sum": 1.2, "gpu-fused": 4}
FLOORS |= {"attention": 0.9, "gpu-attention": 0.5, "stencil": 2}
FLOORS |= {"attention-gradients": 0, "gpu-attention-gradients": 0}
FLOORS |= {"mlp": 8, "mlp-wide": 1.5, "gpu-mlp": 4, "gpu-mlp-wide": 1}
# What a single case must reach. Otherwise it is 0.9, or nine tenths of a floor below 1.
LEAST = {"paged": 0.8, "small": 0.5, "ranks": 0.85}
SWEEPS = {"sweep-skewed": ["rmat"], "sweep-mesh": ["tetrahedra", "27-point"]}


@dataclass
class Case:
    row: str
    name: str
    ours: list = field(default_factory=list)
    peers: list = field(default_factory=list)  # for each of our times, those of the peers by name
    note: str = ""

    def ratio(self):
        pairs = zip(self.ours, self.peers, strict=True)
        return statistics.median(min(peers.values()) / ours for ours, peers in pairs)

    def line(self):
        peers = {name: statistics.median(run[name] for run in self.peers) for name in self.peers[0]}
        listed = ", ".join(
            f"{name} {1e3 * peers[name]:.3g}" for name in sorted(peers, key=peers.get)
        )
        ours = 1e3 * statistics.median(self.ours)
        return f"{self.ratio():6.2f}  {self.name:42} {ours:7.3g} ms  ({listed}){self.note}"


class Board:
    def __init__(self, options):
        self.options = options
        self.inputs = Inputs(options.folder, options.seed, options.shrink)
        self.cases = {}

    def tiga(self, launcher, *arguments):
        """Returns the report, and the seconds from the launch to the exit."""
        report = self.options.folder / "report.json"
        threads = ["--threads", "1" if launcher else "2"]
        command = [*launcher, self.options.tiga_run, *map(str, arguments), *threads]
        start = time.perf_counter()
        done = subprocess.run([*command, "--report", report], capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(done.stderr)
        return json.loads(report.read_text()), seconds

    def record(self, row, name, ours, peers):
        case = self.cases.setdefault(name, Case(row, name))
        case.ours.append(ours)
        case.peers.append(peers)
        print(f"{name}: {min(peers.values()) / ours:.2f}", file=sys.stderr)
        return case

    def sweep(self, row, graph):
        """The peers do a bare product, and we do a whole step of the program."""
        matrix, text, arrays = self.inputs.matrix(graph)
        petsc = [petsc_seconds(arrays) for _ in range(self.options.repeats)]
        output = self.options.folder / "result.h5"
        for program, steps, result, expected in sweep_programs(matrix):
            for dtype in ("float64", "float32"):
                typed = matrix.astype(dtype)
                peers = [Mkl(typed), GraphBlas(typed, weighted=program == "propagate")]
                arguments = program, text, "--as", "matrix", steps, STEPS, "--dtype", dtype
                for repeat in range(self.options.repeats):
                    for label, launcher in LAUNCHERS.items():
                        times = {peer.name: peer.seconds() for peer in peers}
                        times |= {"PETSc": petsc[repeat]} if dtype == "float64" else {}
                        seconds = self.tiga(launcher, *arguments, "--output", output)[0]["seconds"]
                        with h5py.File(output) as file:
                            tolerance = 1e-9 if dtype == "float64" else 1e-3
                            np.testing.assert_allclose(file[result][:], expected, rtol=tolerance)
                        step = seconds["compute"] / STEPS
                        case = self.record(row, f"{graph} {program} {dtype}, {label}", step, times)
                        saved = min(times.values()) - step
                        even = f"{seconds['prepare'] / saved:.0f} steps" if saved > 0 else "never"
                        case.note = f"; prepare {seconds['prepare']:.2f} s, earned back in {even}"

    def job(self, graph):
        text = self.inputs.edge_list(graph)
        output = self.options.folder / "result.csv"
        script = Path(__file__).with_name("peer_jobs.py")
        for _ in range(self.options.repeats):
            times, answers = {}, []
            for job in JOBS:
                times[job] = float(
                    subprocess.check_output([sys.executable, script, job, text, output])
                )
                answers.append(read_ranks(output))
            for label, launcher in LAUNCHERS.items():
                arguments = "pagerank", text, "--iterations", STEPS, "--output", output
                seconds = self.tiga(launcher, *arguments)[1]
                for answer in answers:
                    np.testing.assert_allclose(read_ranks(output), answer, rtol=1e-9)
                self.record("job", f"{graph} edge list, {label}", seconds, times)

    def memory(self):
        """The peak of the largest rank above an idle run's, against what a rank may take."""
        text = self.inputs.matrix("rmat")[1]
        lines = ["memory: MB for each rank on R-MAT, and the limit"]
        for program, steps, edge_bytes in (
            ("pagerank", "--iterations", 24),
            ("propagate", "--steps", 32),
        ):
            for ranks in (1, 2, 4, 8):
                launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)]
                idle = self.tiga(launcher, program, "grid:1x1x1", steps, 1)[0]["peak_rss_bytes"]
                report = self.tiga(launcher, program, text, "--as", "matrix", steps, 2)[0]
                vertices = report["vertices"] + report["ghosts"]
                limit = (edge_bytes * report["edges"] + 64 * vertices) / ranks
                used = report["peak_rss_bytes"] - idle
                lines.append(f"  {program}, {ranks} ranks: {used / 1e6:5.0f} of {limit / 1e6:5.0f}")
        return "\n".join(lines)

    def loop_gradient(self):
        script, output = Path(__file__).with_name("loop_gradient.py"), self.options.folder / "g.npy"
        lines, gradients = [], []
        for library in ("tiga", "torch"):
            printed = subprocess.check_output([sys.executable, script, library, output])
            seconds, added = map(float, printed.split())
            lines.append(
                f"gradient of 1,000 steps, {library}: {seconds:.2f} s, {added / 1e6:.0f} MB"
            )
            gradients.append(np.load(output))
        np.testing.assert_allclose(*gradients, rtol=1e-7, atol=1e-13)
        return lines

    def rows(self):
        rows = {}
        for case in sorted(self.cases.values(), key=Case.ratio):
            rows.setdefault(case.row, []).append(case)
        means = {row: statistics.geometric_mean(map(Case.ratio, rows[row])) for row in rows}
        for row in sorted(rows, key=lambda row: means[row] / (FLOORS[row] or 1)):
            least = LEAST.get(row, 0.9 * min(FLOORS[row], 1))
            met = means[row] >= FLOORS[row] and rows[row][0].ratio() >= least
            yield f"{row}: {means[row]:.2f} (floor {FLOORS[row]}{'' if met else ', MISSED'})"
            yield from (case.line() for case in rows[row])


def sweep_programs(matrix):
    """Each program's command, its option for steps, its result's name, and SciPy's answer."""
    pattern = matrix.sign()
    yield "pagerank", "--iterations", "rank", power_iteration(pattern.dot, pattern.sum(axis=0))
    x = np.ones(matrix.shape[0])
    for _ in range(STEPS):
        x = matrix @ x
    yield "propagate", "--steps", "x", x


def read_ranks(path):
    return np.array([column.to_numpy() for column in pyarrow.csv.read_csv(path).columns])


def main():
    names = [row for row in FLOORS if not row.startswith(("halo-", "frontier-"))]
    names = [row for row in names if not row.endswith(("-gradients", "-wide"))]
    names += ["memory", "loop-gradient", "calls", "parts"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"any of {', '.join(names)}; by default all that need no GPU"
    )
    parser.add_argument("--tiga-run", default=Path(sys.prefix, "bin", "tiga-run"))
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the inputs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=0, help="halve the inputs this many times")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)

    board = Board(options)
    notes = []
    for row in options.rows or [name for name in names if not name.startswith("gpu-")]:
        for graph in SWEEPS.get(row, []):
            board.sweep(row, graph)
        if row == "job":
            board.job("rmat")
            board.job("tetrahedra")
        if row == "paged":
            notes += paged(board)
        if row == "solver":
            notes += solver(board)
        if row == "frontier":
            notes += importlib.import_module("frontier_row").frontier(board)
        if row == "particles":
            notes += importlib.import_module("particles_row").particles(board)
        if row in ("attention", "stencil"):
            notes += getattr(importlib.import_module("implicit_rows"), row)(board)
        if row == "loop-gradient":
            notes += board.loop_gradient()
        if row == "memory":
            notes.append(board.memory())
        if row in ("halo", "overlap", "ranks", "parts"):
            notes += getattr(cluster_rows, row)(board)
        if row in ("features", "fused", "mlp", "small", "calls"):
            # Importing Torch starts threads, which the rows before these can do without.
            notes += getattr(importlib.import_module("python_rows"), row)(board)
        if row.startswith("gpu-"):
            notes += getattr(importlib.import_module("gpu_rows"), row.replace("-", "_"))(board)
    print(*board.rows(), *notes, sep="\n")


if __name__ == "__main__":
    main()
