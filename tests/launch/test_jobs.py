"""Usage, progress, the code cache, and ranks that fail or disagree."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import launcher, messages_in, run

ENDLESS = "pagerank", "rmat:10", "--iterations", str(10**12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no command was given"),
        ("rank rmat:4", "'rank' is not a command"),
        ("pagerank", "takes one graph, but got 0"),
        ("pagerank absent.txt", "cannot read absent.txt: No such file or directory"),
        ("pagerank rmat:4 --steps 2", "does not exist"),
        ("pagerank rmat:4 --damping 1.5", "--damping is '1.5', but must be a number from 0 to 1"),
        ("pagerank rmat:4 --iterations 2 --tolerance 1", "cannot be used together"),
        ("propagate rmat:4 --steps 1 --steps 2", "--steps is given twice"),
        ("propagate rmat:4 --input y=a.npy", "must be x=FILE"),
        ("propagate rmat:4 --device gpu", "must be cpu, cuda or cuda:N"),
        ("propagate rmat:4 --device cuda:-1", "must be cpu, cuda or cuda:N"),
        ("partition rmat:4", "needs --parts"),
        ("check rmat:4", "takes no graph"),
    ],
)
def test_wrong_usage(tiga, ranks, arguments, cause):
    assert cause in tiga.error(*arguments.split(), ranks=ranks)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--rank 1", "must be given together"),
        ("--rank 2 --world-size 2", "must be an integer from 0 to 1"),
        ("--rank 1 --world-size 2", "need a rendezvous"),
        ("--rank 1 --world-size 2 --rendezvous localhost", "must be HOST:PORT"),
        ("--rendezvous localhost:1", "needs a rank and a world size"),
        ("--transport mpi --rank 0 --world-size 1", "takes no rank"),
        ("--transport pigeon", "no transport 'pigeon'"),
        ("--transport ./absent.so", "no transport plugin ./absent.so"),
        ("--transport tcp --transport-options provider=shm", "has no option 'provider'"),
    ],
)
def test_wrong_ways_to_connect(tiga, arguments, cause):
    assert cause in tiga.error("check", *arguments.split())


def test_help_is_printed_once(tiga, ranks):
    assert tiga("pagerank", "--help", ranks=ranks).stdout.count("--damping") == 1


def test_no_convergence_is_a_failure(tiga, ranks):
    arguments = "pagerank", "rmat:8", "--max-iterations", 2, "--output", "y.csv"
    assert "did not converge: step 2" in tiga.error(*arguments, ranks=ranks, status=1)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("a.txt", "b.txt", "disagree on the content of a.txt"),
        ("a.txt", "a.txt --damping 0.5", "disagree on the command or its options"),
        ("rmat:4", "rmat:4:16:2", "disagree on the graph"),
        ("a.txt", "rmat:4", "disagree on the graph"),
        ("a.txt", "absent.txt", "cannot read absent.txt"),
    ],
)
def test_ranks_that_disagree(tiga, first, second, cause):
    tiga.write("a.txt", "1 2\n")
    tiga.write("b.txt", "2 1\n")
    other = ":", "-n", 1, tiga.program, "pagerank", *second.split()
    assert cause in tiga.error("pagerank", first, *other, ranks=2)


def ranks_of(job):
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    by_rank = {}
    for child in children:
        variables = Path(f"/proc/{child}/environ").read_text().split("\0")
        [rank] = [entry for entry in variables if entry.startswith("OMPI_COMM_WORLD_RANK=")]
        by_rank[int(rank.split("=")[1])] = int(child)
    return by_rank


def test_a_stopped_rank_is_named(tiga):
    command = [*launcher(3), tiga.program, *ENDLESS, "--timeout", "3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            assert "iterating" in job.stderr.readline()
            os.kill(ranks_of(job)[1], signal.SIGSTOP)
            errors = messages_in(job.communicate(timeout=120)[1], "error")
        finally:
            job.terminate()
    assert job.returncode == 1
    assert errors == ["rank 1 has been silent for 3 s: it died, was stopped or is cut off"]


def test_a_rank_that_never_starts_ends_the_job(tiga):
    done = tiga(*ENDLESS, "--timeout", 1, ":", "-n", 1, "sleep", 600, ranks=2, status=1)
    assert "not all ranks started within 1 s" in messages_in(done.stderr, "error")


def test_progress_is_a_bar_on_a_terminal(tiga):
    screen, terminal = pty.openpty()
    with subprocess.Popen([tiga.program, *ENDLESS], stderr=terminal) as job:
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 1000)
        job.kill()
    os.close(screen)
    os.close(terminal)
    assert b"\r" in shown
    assert b"\n" not in shown


def test_ranks_share_one_cache_and_survive_its_damage(tiga):
    cache = tiga.folder / "cache"
    options = {"ranks": 8, "env": os.environ | {"TIGA_CACHE_DIR": str(cache)}}

    def entries():
        result = tiga.result("propagate", "grid:1x1x9", **options)
        assert result[1].tolist() == [2, 3, 3, 3, 3, 3, 3, 3, 2]
        return {path: path.stat().st_ino for path in cache.iterdir()}

    compiled = entries()
    assert compiled
    assert entries() == compiled
    for path in compiled:
        os.truncate(path, 100)
    assert all(path.stat().st_size > 100 for path in entries())


def test_a_launcher_of_another_mpi_is_refused(tiga):
    done = run([tiga.program, "info", "rmat:4"], env=os.environ | {"PMI_SIZE": "2"})
    assert done.returncode == 2
    assert "the launcher started 2 ranks, but MPI sees 1" in done.stderr
