"""One suite for every transport, with a process for each rank."""

import os
import re
import signal
import sys
from subprocess import TimeoutExpired

import pytest
from conftest import BUILD, run
from jobs import HERE, NATIVE, TRANSPORTS, Job

NATIVE_SUITE = BUILD / "tests" / "transport_test"
TIMEOUT = 3


def failing(folder, transport, ranks, what, when="forward", timeout=TIMEOUT, **options):
    command = sys.executable, HERE / "rank_fails.py", what, when, timeout
    return Job(folder, transport, ranks, command, **options)


def errors_of(ends):
    """By rank. Each process must have failed."""
    output = "".join(end.output for end in ends)
    assert all(end.status != 0 for end in ends), output
    assert "done" not in output.split(), output
    return {int(rank): error for rank, error in re.findall(r"^rank (\d+) got (.*)", output, re.M)}


def some_of(full, transport, cases):
    """All cases in a full run. Otherwise they are dealt out among the transports."""
    return cases if full else cases[TRANSPORTS.index(transport) :: len(TRANSPORTS)]


def new_folder(parent):
    folder = parent / str(len(list(parent.iterdir())))
    folder.mkdir()
    return folder


def test_stencils_and_points_give_the_results_of_one_process(tmp_path, ranks):
    with Job(tmp_path, "tcp", ranks, [sys.executable, HERE / "rank_implicit.py"]) as job:
        assert job.succeeded().count("agrees") == ranks


@pytest.mark.parametrize("transport", NATIVE)
def test_messages_and_collectives(tmp_path, transport, ranks):
    with Job(tmp_path, transport, ranks, [NATIVE_SUITE, "--test-case=conforms"]) as job:
        assert job.succeeded().count("1 passed") >= ranks


@pytest.mark.parametrize("transport", ["fabric-tcp", "fabric-shm"])
def test_fabric_with_registered_memory(tmp_path, transport):
    command, forced = [NATIVE_SUITE, "--test-case=conforms"], {"TIGA_TEST_REGISTER": "always"}
    with Job(tmp_path, transport, 3, command, variables=forced) as job:
        assert job.succeeded().count("1 passed") >= 3


@pytest.mark.parametrize("transport", NATIVE)
def test_a_message_of_more_than_two_gibibytes(tmp_path, transport, full):
    if not full:
        pytest.skip("it takes 8 GiB; --full runs it")
    with Job(tmp_path, transport, 2, [NATIVE_SUITE, "--test-case=long"]) as job:
        assert job.succeeded().count("1 passed") >= 2


@pytest.mark.parametrize("how", ["call", "size", "skip", "error"])
@pytest.mark.parametrize("transport", NATIVE)
def test_a_collective_out_of_step(tmp_path, transport, how):
    chosen = {"TIGA_TEST_HOW": how, "OMPI_MCA_orte_allowed_exit_without_sync": "1"}
    command = NATIVE_SUITE, "--test-case=out of step"
    with Job(tmp_path, transport, 3, command, variables=chosen) as job:
        output = job.succeeded()
    cause = "rank 1 gives up" if how == "error" else "the ranks disagree"
    assert output.count(f"this rank was told: {cause}") == 3, output


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_values_and_gradients_are_those_of_one_process(tmp_path, transport, ranks, full):
    if ranks == 1 and transport != "tcp" and not full:
        pytest.skip("one rank sends nothing; --full runs it")
    command = sys.executable, HERE / "rank_agrees.py", *["thorough"] * (full or transport == "tcp")
    with Job(tmp_path, transport, ranks, command) as job:
        assert job.succeeded().count("agrees") == ranks


def test_they_are_also_through_shared_memory(tmp_path):
    command, allowed = [sys.executable, HERE / "rank_agrees.py"], {"TIGA_SHARED_MEMORY": "1"}
    with Job(tmp_path, "tcp", 3, command, variables=allowed) as job:
        assert job.succeeded().count("agrees") == 3


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_dead_or_stopped_rank_is_named(tmp_path, transport, full):
    stages = ("start", 3), ("forward", 4), ("backward", 2), ("backward", 3)
    cases = [(how, *stage) for how in ("SIGKILL", "SIGSTOP") for stage in stages]
    for how, when, ranks in some_of(full, transport, cases[::-1]):
        with failing(new_folder(tmp_path), transport, ranks, how, when) as job:
            errors = errors_of(job.ended(but=1))
        if transport != "mpi" or how == "SIGSTOP":  # mpirun ends a job that has lost a rank
            named = "not all ranks started" if (transport, when) == ("mpi", "start") else "rank 1 "
            assert errors.keys() == set(range(ranks)) - {1}, (how, when, errors)
            assert all(named in error for error in errors.values()), (how, when, errors)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_cut_link_fails_every_rank(tmp_path, transport, network, full):
    if transport not in ("mpi", "fabric-tcp") and not full:
        pytest.skip("--full runs it")
    inside = network.add_host()
    over_loopback = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    with failing(tmp_path, transport, 3, "go on", prefix=inside, variables=over_loopback) as job:
        job.await_marks("reached")
        run([*inside, "ip", "link", "set", "lo", "down"], check=True)
        errors = errors_of(job.ended())
    assert len(errors) == 3
    assert all(re.search(r"rank \d .*cut off", error) for error in errors.values()), errors


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_rank_that_differs_is_an_error_on_all(tmp_path, transport, full):
    cases = ["width", "dtype", "rows", "skip", "shape", "graph", "raise"]
    for what in some_of(full or transport == "tcp", transport, cases):
        with failing(new_folder(tmp_path), transport, 3, what, timeout=60) as job:
            errors = errors_of(job.ended())
        cause = "its own fault" if what == "raise" else "disagree"
        assert len(errors) == 3, (what, errors)
        assert all(cause in error for error in errors.values()), (what, errors)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_busy_rank_is_waited_for(tmp_path, transport, full):
    if transport != "python-plugin" and not full:
        pytest.skip("--full runs it")
    with failing(tmp_path, transport, 3, "hold the GIL") as job:
        assert job.succeeded().count("done") == 3


@pytest.mark.parametrize("when", ["start", "forward"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_ctrl_c_ends_a_waiting_rank(tmp_path, transport, when):
    with failing(tmp_path, transport, 2, "sleep", when, timeout=600) as job:
        waiting = job.await_marks("reached")[0]
        with pytest.raises(TimeoutExpired):
            job.processes[0].wait(0.5)
        os.kill(waiting, signal.SIGINT)
        assert errors_of(job.ended(but=1)) == {0: "KeyboardInterrupt()"}
