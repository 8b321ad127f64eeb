"""The C++ tests on a GPU, and what NVRTC makes of the kernels that matter most."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from conftest import cases_of, run_case
from gpus import STAND_IN, without_stand_in

# Those whose calls use the backend under test.
CONFORMANCE = [
    case
    for case in cases_of(
        "unit_test",
        "*agreement_test*,*semantics_test*,*differentiate_test*,*halo_test*,*tiles_test*",
    )
    if "shared memory" not in case[1]
]
LARGE = "graphs of several tiles", "the bits do not depend", "a loop over a skewed graph"


@pytest.mark.parametrize(
    ("program", "case"), CONFORMANCE + cases_of("gpu_test") + cases_of("cuda/interface_test")
)
def test_case(gpu, program, case, full):
    if gpu == "stand-in" and case.startswith(LARGE) and not full:
        pytest.skip("the stand-in is slow on large graphs; --full runs it")
    programs = "120" if full or gpu == "real" else "16"
    run_case(program, case, TIGA_TEST_DEVICE="cuda", TIGA_TEST_PROGRAMS=programs)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(gpu, tool):
    if gpu != "real" or not shutil.which("compute-sanitizer"):
        pytest.skip("it needs a real GPU and compute-sanitizer")
    prefix = "compute-sanitizer", "--tool", tool, "--error-exitcode", "1"
    for program, case in cases_of("gpu_test") + CONFORMANCE[:1]:
        if "full GPU" not in case:  # the sanitizer reports the allocation that is meant to fail
            run_case(program, case, prefix, TIGA_TEST_DEVICE="cuda", TIGA_TEST_PROGRAMS="16")


COMMON_KERNELS = """
import tiga as tg
from tiga import math

graph = tg.Graph.regular(4, 2, device="cuda")

def step(edge, reducer, dtype, **items):
    kernel = tg.MessagePassing()
    kernel.edge, kernel.reducer = edge, reducer
    def field(rows, item):
        return tg.ones_like(tg.empty((rows, *item), dtype=dtype, device="cuda"), requires_grad=True)
    nodes, w = {name: field(4, item) for name, item in items.items()}, field(8, ())
    y = kernel(graph=graph, ndata=nodes, edge={"w": w})
    inputs = [*nodes.values(), *[w] * (type(reducer) is tg.SumReducer)]
    for gradient in tg.autograd.grad(y, inputs, grad_output=tg.ones_like(y)):
        gradient.realize()
    y.realize()
    return kernel

def weighted(src, dst, edge):
    return edge.w * src.x

for width in 1, 3, 16, 33, 100, 256:
    step(weighted, tg.sum(), tg.float32, x=(width,))
for dtype in tg.float32, tg.float64, tg.bfloat16:
    print(step(weighted, tg.sum(), dtype, x=(64,)).code("ptx").count("ld.global.nc.v4"))
step(lambda s, d, e: e.w * math.clamp(s.x - d.x, -1, 1), tg.sum(), tg.float32, x=(16,))
step(lambda s, d, e: s.x, tg.max(empty=0), tg.float32, x=(64,))
softmax = tg.online_softmax()
heads = {"x": (4, 16), "a": (4,)}
step(lambda s, d, e: softmax(math.leaky_relu(s.a + d.a), s.x), softmax, tg.float32, **heads)
"""


def test_common_kernels_stay_in_registers_and_load_16_bytes(gpu, python, tmp_path):
    if gpu != "stand-in":
        pytest.skip("only the stand-in keeps the reports of ptxas")
    apart = {"TIGA_STAND_IN_FOLDER": str(tmp_path), "TIGA_CACHE_DIR": str(tmp_path / "cache")}
    wide_loads = [int(count) for count in python(COMMON_KERNELS, **apart).split()]
    assert [count >= 4 for count in wide_loads] == [True] * 3
    reports = (tmp_path / "kernels").read_text().splitlines()
    assert len(reports) > 24
    for report in reports:
        assert int(report.split()[0]) > 0
        assert "for 'sm_90'" in report
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
        assert "smem" not in report
        assert int(re.search(r"Used (\d+) registers", report)[1]) <= 128


def test_libraries_are_found_in_wheels(python, gpu, tmp_path):
    """The library is one that the system cannot have, since it is for a later CUDA."""
    if gpu != "stand-in":
        pytest.skip("only the stand-in can claim another version")
    folder = tmp_path / "packages" / "nvidia" / "cu99" / "lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.99").symlink_to(STAND_IN)
    script = "import tiga as tg; print((tg.tensor([2.0], device='cuda') ** 3).tolist())"
    later = {"TIGA_NVRTC_LIBRARY": "", "TIGA_STAND_IN_VERSION": "99000"}
    assert python(script, PYTHONPATH=str(tmp_path / "packages"), **later) == "[8.0]"


def test_the_real_nccl_loads(python, gpu):
    script = "import tiga as tg; print(tg._core.describe_nccl('')[1])"
    assert int(python(script, TIGA_NCCL_LIBRARY="")) >= 21400


@pytest.mark.parametrize(
    "command", ["pagerank rmat:7", "propagate grid:5x4x3 --features 20 --steps 3"]
)
def test_a_job_gives_the_result_of_the_cpu(tiga, gpu, command, ranks):
    ids, expected = tiga.result(*command.split())
    more = "--device", "cuda", "--report", "report.json", "--trace", "trace.json"
    found_ids, found = tiga.result(*command.split(), *more[: 4 if ranks == 1 else 6], ranks=ranks)
    assert found_ids == ids
    np.testing.assert_allclose(found, expected, rtol=1e-11)
    assert json.loads((tiga.folder / "report.json").read_text())["backend"] == "cuda-nvrtc"


def test_what_is_missing_is_named(tiga, gpu):
    command = "pagerank", "rmat:4", "--device"
    assert "there is no cuda:99" in tiga.error(*command, "cuda:99", ranks=2)
    assert "--device cpu" in tiga.error(*command, "cpu", "--transport", "nccl")
    for name in "TIGA_CUDA_DRIVER", "TIGA_NVRTC_LIBRARY":
        wrong = os.environ | {name: "/no/such.so"}
        assert "cannot load /no/such.so" in tiga.error(*command, "cuda", status=1, env=wrong)
    hidden = without_stand_in() | {"CUDA_VISIBLE_DEVICES": ""}
    assert "driver" in tiga.error(*command, "cuda", status=1, env=hidden)
