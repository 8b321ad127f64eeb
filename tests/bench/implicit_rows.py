"""Attention against Torch's SDPA, and stencils against MKL on their stored matrices."""

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from products import MklMatrix
from python_rows import compare

import tiga as tg


class Attention(tg.MessagePassing):
    reducer = tg.online_softmax()

    def edge(self, src, dst, edge):
        return self.reducer((dst.q * src.k).sum(-1) * dst.q.shape[-1] ** -0.5, src.v)


def sequences(board, row, name, lengths, causal, item, device):
    """Torch gets its own layout, with the heads first, and takes packed sequences in turn."""
    graph = tg.Graph.cu_seqlens(torch.tensor([0, *lengths], device=device).cumsum(0), causal=causal)
    *inputs, cotangent = torch.randn(4, sum(lengths), *item, device=device)
    kernel = Attention()

    def ours(q, k, v):
        return kernel(graph=graph, src={"k": k, "v": v}, dst={"q": q})

    def sdpa(*whole):
        parts = zip(*(x.split(lengths, 2) for x in whole), strict=True)
        results = [F.scaled_dot_product_attention(*each, is_causal=causal) for each in parts]
        return results[0] if len(results) == 1 else torch.cat(results, 2)

    def step(function, given, cotangent, as_ours):
        def run():
            result = function(*given)
            more = torch.autograd.grad(result, given, cotangent) if result.requires_grad else ()
            return [as_ours(x) for x in (result, *more)]

        return run

    *theirs, their_cotangent = (x.transpose(0, 1)[None].contiguous() for x in (*inputs, cotangent))
    mine = step(ours, inputs, cotangent, lambda x: x)
    peers = {"SDPA": step(sdpa, theirs, their_cotangent, lambda x: x[0].transpose(0, 1))}
    label = f"{device}, {name}, {item[0]} heads of {item[1]}"
    compare(board, row, label, mine, peers)
    for x in (*inputs, *theirs):
        x.requires_grad_()
    compare(board, f"{row}-gradients", f"{label}, with gradients", mine, peers)


def attention(board, row="attention", device="cpu", length=2048):
    rng = np.random.default_rng(board.options.seed)
    length >>= board.options.shrink
    packed = rng.integers(length // 64, length // 4, 24).tolist()
    for item in ((8, 64), (4, 32), (2, 128)):
        sequences(board, row, f"dense {length}", [length], False, item, device)
        sequences(board, row, f"causal {2 * length}", [2 * length], True, item, device)
        sequences(board, row, "24 packed", packed, True, item, device)
    return []


class Laplacian(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return src.u - dst.u


def grid(board, name, graph, dtype):
    starts, columns = (x.to_numpy().astype(np.int32) for x in graph.resolve_csr())
    degrees = np.diff(starts)
    values = np.ones(len(columns), dtype)
    values[columns == np.repeat(np.arange(len(degrees)), degrees)] -= degrees
    mkl = MklMatrix(sp.csr_array((values, columns, starts))).optimize(1)
    u, kernel = np.random.default_rng(0).random(len(degrees)).astype(dtype), Laplacian()
    result = np.empty_like(u)
    peers = {"MKL": lambda: [mkl.product(u, result)]}
    compare(board, "stencil", name, lambda: [kernel(graph=graph, ndata={"u": u})], peers, 2)


def stencil(board):
    for dims, neighbours in (
        ((2000, 2000), tg.stencil.von_neumann()),
        ((1500, 1500), tg.stencil.moore()),
        ((150, 150, 150), tg.stencil.von_neumann()),
        ((106, 106, 106), tg.stencil.moore()),
    ):
        graph = tg.Graph.stencil(dims, neighbours)
        for dtype in ("float32", "float64"):
            grid(board, f"{graph.degree_bounds()[1]}-point on {dims}, {dtype}", graph, dtype)
    return []
