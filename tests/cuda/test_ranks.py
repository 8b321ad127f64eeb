"""GPUs across ranks: by NCCL, and staged through the host by the other transports."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from jobs import HERE, TRANSPORTS, Job
from test_meeting import together
from test_transports import errors_of, failing, new_folder

import tiga as tg

pytestmark = pytest.mark.usefixtures("gpu")
ON_GPU = {"TIGA_TEST_DEVICE": "cuda"}
OWN_SCRIPT = sys.executable, Path(__file__).with_name("rank_on_gpu.py")


@pytest.mark.parametrize("transport", ["nccl", *TRANSPORTS])
def test_the_conformance_suite(tmp_path, transport, gpu, full):
    if not full and gpu != "real":
        pytest.skip("--full runs it")
    command = sys.executable, HERE / "rank_agrees.py", "thorough"
    with Job(tmp_path, transport, 3, command, variables=ON_GPU) as job:
        assert job.succeeded().count("agrees") == 3


@pytest.mark.parametrize("transport", ["nccl", *TRANSPORTS])
def test_tensors_on_the_ranks_gpus(tmp_path, transport, gpu):
    with Job(tmp_path, transport, 2, OWN_SCRIPT) as job:
        output = job.succeeded()
    schedule = "device-direct" if transport == "nccl" else "host-staged"
    devices = sorted(re.findall(f"{schedule}-overlapped (cuda:.)", output))
    assert devices == ["cuda:0", "cuda:1"] or (gpu == "real" and devices == ["cuda:0"] * 2)


def test_ranks_that_share_only_an_id(tmp_path):
    with Job(tmp_path, "nccl", 3, [*OWN_SCRIPT, "by id"]) as job:
        assert job.succeeded().count("device-direct-overlapped cuda:0") == 3


def test_one_rank_and_wrong_options():
    with tg.DistributedRuntime.from_provider("nccl", rank=0, world_size=1) as runtime:
        assert tg.all_reduce(tg.tensor([2.0], device="cuda")).tolist() == [2]
        assert runtime.transport.device == runtime.device
    transport, new_id = tg.distributed.NCCLTransport, tg.distributed.nccl_unique_id
    for kind, message, make in (
        (ValueError, "one communicator_id", lambda: transport(0, 2)),
        (ValueError, "128 bytes", lambda: transport(0, 2, b"short")),
        (ValueError, "must be a GPU", lambda: transport(0, 1, device="cpu")),
        (TypeError, "together", lambda: transport(0)),
        (RuntimeError, "cannot load", lambda: transport(0, 1, library="/no/such.so")),
        (TimeoutError, "to join NCCL", lambda: transport(0, 2, new_id(), timeout=0.5)),
    ):
        with pytest.raises(kind, match=message):
            make()


@pytest.mark.parametrize("more", [[], ["--schedule", "serialized"], ["--iterations", "40"]])
def test_a_loop_over_nccl_gives_the_result_of_one_rank(tiga, more):
    command = "pagerank", "rmat:7", *more
    expected = tiga.result(*command)[1]
    on_gpus = tiga.program, *command, "--transport", "nccl", "--output", "gpu.txt"
    with Job(tiga.folder, "nccl", 3, on_gpus) as job:
        job.succeeded()
    np.testing.assert_allclose(np.loadtxt(tiga.folder / "gpu.txt")[:, 1], expected, rtol=1e-11)


def test_nccl_beside_mpi(tiga, gpu):
    if gpu == "real" and pytest.importorskip("torch").cuda.device_count() < 2:
        pytest.skip("under mpirun, NCCL needs a GPU for each rank")
    assert "over nccl" in tiga("check", "--transport", "nccl", ranks=2).stdout


def test_a_lost_or_differing_rank_is_an_error_under_nccl(tmp_path, full):
    cases = [("SIGKILL", "backward"), ("SIGSTOP", "forward"), ("width", "forward")]
    cases += [("SIGKILL", "start"), ("skip", "forward"), ("graph", "forward"), ("raise", "forward")]
    for what, when in cases if full else cases[:3]:
        timeout = 3 if "SIG" in what else 60
        with failing(new_folder(tmp_path), "nccl", 3, what, when, timeout, variables=ON_GPU) as job:
            errors = errors_of(job.ended(but=1 if "SIG" in what else None))
        cause = "rank 1 " if "SIG" in what or what == "raise" else "disagree"
        assert {0, 2} <= errors.keys(), (what, errors)
        assert all(cause in errors[rank] for rank in (0, 2)), (what, errors)


def test_two_hosts(network, tmp_path, monkeypatch):
    monkeypatch.setenv("TIGA_TOKEN", "the tests' secret")
    script = ROOT / "launch" / "two-hosts", "--host", "10.77.0.1", "--transport", "nccl"
    ends = together(
        [
            [
                *host,
                "env",
                f"NCCL_HOSTID={rank}",
                *script,
                "--rank",
                rank,
                "--output",
                tmp_path / f"{rank}",
            ]
            for rank, host in enumerate(network.add_pair())
        ]
    )
    for rank, end in enumerate(ends):
        assert end.returncode == 0, end.stderr
        verdict = json.loads((tmp_path / str(rank)).read_text())
        assert (verdict["transport"], verdict["backend"]) == ("nccl", "cuda-nvrtc")
        assert verdict["correct"]
