"""The rows that call Tiga from Python. Each takes the board, and returns lines to print last."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from fused_layers import LAYERS, NARROW_MLPS, WIDE_MLPS
from inputs import Inputs
from products import THREADS, MklMatrix

import tiga as tg

WIDTHS = 1, 3, 8, 16, 33, 64, 100, 256

torch.set_num_threads(THREADS)
warnings.filterwarnings("ignore", "Sparse")


class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x


def seconds(call, least=0.02):
    """The mean of as many calls as take `least` seconds. A GPU is waited for every ten."""
    on_gpu = torch.cuda.is_initialized()
    finish, batch = (torch.cuda.synchronize, range(10)) if on_gpu else (tuple, range(1))
    finish()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < least:
        for _ in batch:
            call()
        finish()
        calls += len(batch)
    return elapsed / calls


def compare(board, row, name, ours, peers, repeats=1):
    """Each call returns a list of arrays, and its first run is checked and not timed."""
    actual = ours()
    for peer, call in peers.items():
        for one, other in zip(actual, call(), strict=True):
            one, other = (
                np.asarray(x.detach().cpu() if torch.is_tensor(x) else x) for x in (one, other)
            )
            error = np.linalg.norm(one.ravel() - other.ravel()) / np.linalg.norm(other)
            assert error < 1e-3, f"{name}: {peer} differs by {error}"
    for _ in range(repeats * board.options.repeats):
        times = {peer: seconds(call) for peer, call in peers.items()}
        case = board.record(row, name, seconds(ours), times)
    return case


def matrices(board, smaller=0):
    """R-MAT 18 and a Delaunay mesh, each of about 4 million edges."""
    for name, shrink in (("rmat", 4), ("tetrahedra", 3)):
        inputs = Inputs(
            board.options.folder, board.options.seed, board.options.shrink + shrink + smaller
        )
        matrix, _, path = inputs.matrix(name)
        yield name, matrix.astype(np.float32), path


def torch_csr(matrix):
    arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape)


def weighted_sums(board, name, matrix, graph, width):
    csr, kernel = torch_csr(matrix), Weighted()
    x, cotangent = torch.randn(2, matrix.shape[0], width)
    w = torch.from_numpy(matrix.data)
    mkl, prepared_mkl = MklMatrix(matrix), MklMatrix(matrix).optimize(width)

    def ours(x, w):
        return kernel(graph=graph, src={"x": x}, dst={}, edge={"w": w})

    def bag(x, w):
        return torch.nn.functional.embedding_bag(
            csr.col_indices(),
            x,
            csr.crow_indices(),
            mode="sum",
            per_sample_weights=w,
            include_last_offset=True,
        )

    def by_mkl(handle, x, *operation):
        return handle.product(x.numpy(), np.empty(x.shape, np.float32), *operation)

    def with_gradients(function, count):
        inputs = [each.detach().requires_grad_(at < count) for at, each in enumerate((x, w))]
        result = function(*inputs)
        return [result, *torch.autograd.grad(result, inputs[:count], cotangent)]

    def by_hand(count):
        """What a backward pass written with MKL and Torch's sampled product would do."""
        results = [by_mkl(mkl, x), by_mkl(mkl, cotangent, mkl.TRANSPOSE)]
        return results + [
            torch.sparse.sampled_addmm(csr, cotangent, x.T, beta=0).values()
            for _ in range(count - 1)
        ]

    label = f"{name}, width {width}"
    peers = {
        "MKL": lambda: [by_mkl(mkl, x)],
        "torch.sparse": lambda: [csr @ x],
        "embedding_bag": lambda: [bag(x, w)],
    }
    compare(board, "features", f"{label}, forward", lambda: [ours(x, w)], peers, 2)
    prepared = kernel.prepare(graph=graph, src={"x": x}, dst={}, edge={"w": w})
    peers["MKL"] = lambda: [by_mkl(prepared_mkl, x)]
    compare(board, "features", f"{label}, prepared", lambda: [prepared()], peers, 2)
    for count, which in ((1, "dx"), (2, "dx and dw")):
        peers = {
            "MKL": lambda n=count: by_hand(n),
            "embedding_bag": lambda n=count: with_gradients(bag, n),
        }
        if count == 1:  # for the weights it would make a dense matrix
            peers["torch.sparse"] = lambda: with_gradients(lambda x, _: csr @ x, 1)
        compare(
            board,
            "features",
            f"{label}, with {which}",
            lambda n=count: with_gradients(ours, n),
            peers,
        )


def features(board):
    for name, matrix, _ in matrices(board):
        graph = tg.Graph.from_scipy(matrix)
        for width in WIDTHS:
            weighted_sums(board, name, matrix, graph, width)
    return []


def fused(board, row="fused", layers=LAYERS, smaller=1):
    script = Path(__file__).with_name("fused_layers.py")
    for name, matrix, path in matrices(board, smaller):
        for label, layer in layers.items():
            steps = layer(matrix).steps()
            ours = steps.pop("Tiga")
            case = compare(board, row, f"{name}, {label}", ours, steps)
            fastest = min(case.peers[-1], key=case.peers[-1].get)
            for who in dict.fromkeys(("Tiga", fastest, "PyG")):
                peak = int(subprocess.check_output([sys.executable, script, label, who, path]))
                case.note += f"; {who} {peak / 1e6:.0f} MB"
    return []


def mlp(board):
    return fused(board, "mlp", NARROW_MLPS) + fused(board, "mlp-wide", WIDE_MLPS, smaller=2)


def small_matrices():
    yield "3 nodes", sp.csr_array(([2.0, 3, 4, 5, 6], [0, 2, 1, 0, 1], [0, 2, 3, 5])), 1
    if data := os.environ.get("TIGA_TEST_DATA"):
        src, dst = np.load(Path(data, "planetoid", "cora.npz"))["edge_index"].astype(np.int32)
        for width in (16, 64):
            yield (
                f"Cora, width {width}",
                sp.csr_array((np.linspace(0, 1, len(src)), (dst, src))),
                width,
            )


def small(board):
    for name, matrix, width in small_matrices():
        matrix = matrix.astype(np.float32)
        csr, kernel, x = torch_csr(matrix), Weighted(), torch.randn(matrix.shape[1], width)
        fields = {
            "graph": tg.Graph.from_scipy(matrix),
            "src": {"x": x},
            "dst": {},
            "edge": {"w": csr.values()},
        }
        peers = {"torch.sparse.mm": lambda csr=csr, x=x: [torch.sparse.mm(csr, x)]}
        prepared = kernel.prepare(**fields)
        compare(board, "small", f"{name}, plain", lambda k=kernel, f=fields: [k(**f)], peers, 5)
        compare(board, "small", f"{name}, prepared", lambda call=prepared: [call()], peers, 5)
    return []


def first_calls():
    script = Path(__file__).with_name("first_call.py")
    runs = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            variables = os.environ | {"TIGA_CACHE_DIR": cache}
            runs.append(
                [
                    json.loads(subprocess.check_output([sys.executable, script], env=variables))
                    for _ in range(2)
                ]
            )
    for name in runs[0][0]:
        cold, cached = (1e3 * statistics.median(run[at][name] for run in runs) for at in (0, 1))
        yield f"  first call, {name}: {cold:.0f} ms cold, {cached:.1f} ms from the disk cache"


def calls(board):
    """First calls, each kind of array, and calls that alternate with Torch's."""
    lines = [
        "calls: the floors of a first call are 200 ms cold and 20 ms from the cache",
        *first_calls(),
    ]
    large = next(matrices(board))[1]
    for name, matrix, width in (*small_matrices(), ("rmat, width 64", large, 64)):
        graph, kernel = tg.Graph.from_scipy(matrix), Weighted()
        x, w = torch.randn(matrix.shape[1], width), torch.from_numpy(matrix.data).float()

        def call(x=x, w=w, graph=graph, kernel=kernel):
            return kernel(graph=graph, src={"x": x}, dst={}, edge={"w": w})

        def dense(x=x, square=torch.randn(width, width)):  # noqa: B008
            return (x @ square).relu()

        arrays, natives = (x.numpy(), w.numpy()), (tg.from_torch(x), tg.from_torch(w))
        timed = {
            "Torch": call,
            "NumPy": lambda call=call, given=arrays: call(*given),
            "native": lambda call=call, given=natives: call(*given).realize(),
            "a dense layer": dense,
            "both in turn": lambda call=call, dense=dense: (call(), dense()),
        }
        rounds = [{label: seconds(each) for label, each in timed.items()} for _ in range(9)]
        listed = (
            f"{label} {1e6 * statistics.median(r[label] for r in rounds):.1f}" for label in timed
        )
        lines.append(f"  {name}, in microseconds: {', '.join(listed)}")
    return lines
