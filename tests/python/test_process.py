"""What needs a process of its own: imports, forks, the code cache, the GIL and memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import run

PRELUDE = """
import os, resource, sys
import tiga as tg

class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x

def weighted(graph, x, w):
    return Weighted()(graph=graph, src={"x": x}, dst={}, edge={"w": w})

def base_case():
    graph = tg.Graph.from_csr(tg.tensor([0, 2, 3, 5]), tg.tensor([0, 2, 1, 0, 1]))
    return weighted(graph, tg.tensor([1.0, 2, 3]), tg.tensor([2.0, 3, 4, 5, 6])).tolist()

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
"""
BASE = "[11.0, 8.0, 17.0]"
FORK = """
import torch
torch.set_num_threads(3)
graph, x = tg.Graph.regular(100_000, 2), torch.ones(100_000, 8)
w = torch.ones(200_000)
x.exp().sum()
threads = len(os.listdir("/proc/self/task"))
assert weighted(graph, x, w).sum() == 1_600_000
assert len(os.listdir("/proc/self/task")) == threads
if os.fork() == 0:
    os._exit(int(weighted(graph, x[:, :3], w)[-1].tolist() != [2, 2, 2]))
print(os.wait()[1], base_case())
"""


def test_it_needs_no_other_library(python):
    script = """
print(base_case(), [name for name in ("torch", "numpy") if name in sys.modules])
print(any(name in open("/proc/self/maps").read() for name in ("libmpi", "libtorch", "libcuda")))
"""
    assert python(PRELUDE + script) == f"{BASE} []\nFalse"


def test_module_describes_the_installation():
    lines = run([sys.executable, "-m", "tiga"], check=True).stdout.splitlines()
    assert (lines[0], lines[-1]) == ("Tiga compiler 0.1.0", "CPU backend: cpu-llvm-jit")


def test_halves_without_their_instructions(python):
    script = "print((tg.tensor([1.5] * 9, dtype=tg.float16) * 3).sum().tolist())"
    assert python(PRELUDE + script, TIGA_TARGET_CPU="x86-64-v2") == "40.5"


@pytest.mark.parametrize("first", ["torch", "tiga"])
def test_it_shares_torchs_threads_and_survives_a_fork(python, first):
    assert python(f"import {first}" + PRELUDE + FORK) == f"0 {BASE}"


def test_a_fork_while_another_thread_is_in_a_call(python):
    script = """
import threading, numpy as np
graph, x, w = tg.Graph.regular(20_000, 2), np.ones((20_000, 4)), np.ones(40_000)
def work():
    while not done:
        weighted(graph, x[::-1], w)
done = base_case() is None
thread = threading.Thread(target=work)
thread.start()
for _ in range(30):
    if os.fork() == 0:
        os._exit(int(weighted(graph, x, w).min() != 2))
    assert os.wait()[1] == 0
done = True
thread.join()
print(base_case())
"""
    assert python(PRELUDE + script) == BASE


def test_processes_share_a_cache_that_may_be_damaged(python, tmp_path):
    cache = tmp_path / "cache"

    def result(_):
        return python(PRELUDE + "print(base_case())", TIGA_CACHE_DIR=str(cache))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(result, range(8))) == [BASE] * 8
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    cache.chmod(0o500)
    assert result(0) == BASE
    cache.chmod(0o700)


def test_a_call_releases_the_gil(python):
    # With so long an interval, the other thread runs only if this one lets go.
    script = """
import threading, time, numpy as np
graph, x, w = tg.Graph.regular(1000, 5000), np.ones((1000, 64)), np.ones(5_000_000)
weighted(graph, x, w)
sys.setswitchinterval(1000)
ticks = []
def tick():
    while True:
        ticks.append(time.sleep(0.0001))
threading.Thread(target=tick, daemon=True).start()
before = len(ticks)
for _ in range(10):
    weighted(graph, x, w)
print(len(ticks) > before)
"""
    assert python(PRELUDE + script) == "True"


def test_steps_take_no_more_memory_without_the_cycle_collector(python):
    script = """
import gc, torch
gc.disable()
graph = tg.Graph.regular(2000, 4)
x, w = torch.ones(2000, 32, requires_grad=True), torch.ones(8000, requires_grad=True)
for step in range(1100):
    weighted(graph, x * 2, w).sum().backward()
    native = tg.from_torch(x * 2)
    tg.autograd.grad(weighted(graph, native, tg.from_torch(w)).sum(), native).realize()
    before = peak() if step == 100 else before if step else 0
print(peak() - before)
"""
    assert int(python(PRELUDE + script)) < 16 << 20  # a leaked field a step would be 256 MB


@pytest.mark.parametrize(
    ("nodes", "degree", "width", "limit"), [(10_000, 1000, 128, 400e6), (110_000, 8, 200, 600e6)]
)
def test_nothing_is_stored_for_each_edge_or_pair(python, nodes, degree, width, limit):
    script = f"""
import torch
before = peak()
graph = tg.Graph.regular({nodes}, {degree})
x = torch.ones({nodes}, {width}, requires_grad=True)
w = torch.ones(graph.num_edges, requires_grad=True)
weighted(graph, x, w).sum().backward()
assert x.grad.min() == x.grad.max() == {degree} and w.grad.min() == w.grad.max() == {width}
print(peak() - before)
"""
    assert int(python(PRELUDE + script)) < limit


def test_offsets_past_32_bits(python):
    # Pages of zeros that nothing reads take no memory.
    script = """
import numpy as np
x = np.zeros((2**20 + 1, 2048), np.float16)
x[-1] = 7
graph = tg.Graph.from_csr(np.array([0, 1], np.int32), np.array([2**20], np.int32))
print(set(weighted(graph, x, np.ones(1, np.float16))[0].tolist()))
"""
    assert python(PRELUDE + script) == "{7.0}"
