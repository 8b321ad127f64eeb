"""Jobs that are stopped, and resumed."""

import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from conftest import ROOT, messages_in, run

import tiga as tg

SAVED = "--checkpoint", "c.h5"
STORED = ROOT / "tests/storage/stored"


def step_of(tiga):
    with h5py.File(tiga.folder / "c.h5") as file:
        return int(file["head"][6])


def resumed(tiga, *command, **options):
    """The result, after checking that the run did go on from the checkpoint."""
    step = step_of(tiga)
    done = tiga(*command, *SAVED, "--resume", "--output", "o.csv", **options)
    assert messages_in(done.stderr, "note") == [f"resuming after step {step}, from c.h5"]
    return np.loadtxt(tiga.folder / "o.csv", delimiter=",", skiprows=1, ndmin=2)[:, 1]


@pytest.mark.parametrize(
    "command",
    [
        ["pagerank", "rmat:17:4"],  # which is renumbered
        ["bfs", "grid:40x9x2", "--source", 3],
        ["sssp", "grid:40x9x2", "--source", 3, "--dtype", "float32"],
        ["cg", "a.txt"],
    ],
)
def test_it_resumes_on_other_ranks_and_partitions(tiga, command):
    tiga.write(
        "a.txt",
        "".join(f"{i} {i} 2.1\n{i} {i + 1} -0.{i}\n{i + 1} {i} -0.{i}\n" for i in range(1, 90))
        + "90 90 3\n",
    )
    expected = tiga.result(
        *command, *SAVED, "--checkpoint-every", 7, "--partition", "locality", ranks=3
    )[1]
    assert step_of(tiga) >= 7
    for ranks, options in ((1, []), (2, ["--memory", "12MiB"])):
        np.testing.assert_allclose(
            resumed(tiga, *command, *options, ranks=ranks), expected, rtol=1e-9
        )


def test_a_wavefront_stops_for_a_checkpoint(tiga):
    """The state is larger than most caches."""
    command = "propagate", "grid:100x6000x1", "--steps", 9, "--features", 4, *SAVED
    tiga(*command, "--checkpoint-every", 5, "--output", "whole.h5")
    assert step_of(tiga) == 5
    tiga(*command, "--resume", "--output", "resumed.h5", ranks=2)
    with h5py.File(tiga.folder / "whole.h5") as one, h5py.File(tiga.folder / "resumed.h5") as other:
        assert one["x"][300_050, 0] == 9**9
        np.testing.assert_array_equal(one["x"], other["x"])


def test_a_gpu_resumes(tiga, gpu):
    command = "pagerank", "rmat:8", "--iterations", 9, "--device", "cuda"
    expected = tiga.result(*command, *SAVED, "--checkpoint-every", 5)[1]
    np.testing.assert_allclose(resumed(tiga, *command), expected, rtol=1e-12)


def test_the_second_loop_of_a_job_with_edge_state_resumes(tiga):
    class Sum(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return edge.w * src.x

    @tg.jit
    def job(graph, x, weight):
        for _ in range(4):
            x = x * 0.9
        for _ in range(5):
            x, weight = (
                Sum()(graph=graph, ndata={"x": x}, edge={"w": weight}),
                weight * x.mean().cos(),
            )
        return x

    x = np.arange(60.0)
    tg.export(job, tiga.folder / "job", nodes={"x": x}, edges={"weight": x}, outputs=["x"])
    np.save(tiga.folder / "x.npy", x)
    command = "run", "job", "grid:5x4x3", "--input", "x=x.npy", "--partition", "edges"
    expected = tiga.result(*command, *SAVED, "--checkpoint-every", 3, ranks=2)[1]
    np.testing.assert_allclose(resumed(tiga, *command, ranks=3), expected, rtol=1e-7)
    np.save(tiga.folder / "x.npy", x[::-1])
    assert "another set of inputs" in tiga.error(*command, *SAVED, "--resume")


def test_a_kill_at_each_write_loses_nothing(tiga, faults):
    command = "pagerank", "rmat:6", "--iterations", 5
    expected, steps = tiga.result(*command)[1], set()
    for call in range(1, 200):
        (tiga.folder / "c.h5").unlink(missing_ok=True)
        variables = {"LD_PRELOAD": faults, "FAULT_AT": str(call), "FAULT": "kill"}
        saving = tiga.program, *command, *SAVED, "--checkpoint-every", 2
        if run(saving, cwd=tiga.folder, env=os.environ | variables).returncode == 0:
            break
        if (tiga.folder / "c.h5").exists():
            ranks = 1 if step_of(tiga) in steps else 2
            steps.add(step_of(tiga))
            np.testing.assert_allclose(resumed(tiga, *command, ranks=ranks), expected, rtol=1e-12)
    assert (2 in steps, call < 199) == (True, True)


def test_signals_save_at_once(tiga):
    command = [tiga.program, "propagate", "grid:1x1x1", "--steps", str(10**12), *SAVED, "--resume"]
    with subprocess.Popen(command, cwd=tiga.folder, stderr=subprocess.PIPE, text=True) as process:
        assert "starts afresh" in process.stderr.readline()
        process.send_signal(signal.SIGUSR1)
        while not (tiga.folder / "c.h5").exists() and process.poll() is None:
            time.sleep(0.01)
        first = step_of(tiga)
        process.send_signal(signal.SIGTERM)
        [message] = messages_in(process.stderr.read(), "error")
    assert (process.returncode, step_of(tiga) > first) == (1, True)
    assert f"after step {step_of(tiga)}, and can resume" in message


def test_what_is_refused(tiga):
    edges = "1 2 1\n2 3 2\n3 1 3\n"
    tiga.write("g.txt", edges)
    tiga("propagate", "g.txt", "--steps", 3, *SAVED, "--checkpoint-every", 2)
    again = "--steps", 3, *SAVED, "--resume"
    for arguments, cause in [
        (["propagate", "g.txt", *again[:-1]], "exists; resume"),
        (["pagerank", "g.txt", *again[2:]], "another program"),
        (["propagate", tiga.write("r.txt", "2 1 1\n3 2 2\n1 3 3\n"), *again], "another graph"),
        (["propagate", tiga.write("w.txt", "1 2 2\n2 3 1\n3 1 3\n"), *again], "set of inputs"),
        (["propagate", "g.txt", "--steps", 4, *again[2:]], "set of parameters"),
        (["propagate", "g.txt", "--resume"], "needs --checkpoint"),
        (["propagate", "g.txt", "--checkpoint", "g.txt", "--resume"], "already reads"),
        (["propagate", "g.txt", "--checkpoint", "r.txt", "--resume"], "r.txt"),
    ]:
        assert cause in tiga.error(*arguments)
    for dataset, place in (("state_0", (1, 0)), ("head", 6)):
        with h5py.File(tiga.folder / "c.h5", "r+") as file:
            file[dataset][place] += 1
        assert "damaged" in tiga.error("propagate", "g.txt", *again)


@pytest.mark.parametrize("name", ["pagerank", "propagate", "bfs", "sssp", "cg", "run"])
def test_what_earlier_versions_saved(tiga, name):
    """Each has the hash of its program, so a change to a built-in program needs a migration."""
    job = [STORED / "diffusion.tiga"] * (name == "run")
    source = ["--source", 1] * (name in ("bfs", "sssp"))
    command = name, *job, STORED / "matrix.txt", *source, *["--steps", 3] * (name == "propagate")
    shutil.copy(STORED / f"{name}.checkpoint.h5", tiga.folder / "c.h5")
    np.testing.assert_allclose(resumed(tiga, *command), tiga.result(*command)[1])
