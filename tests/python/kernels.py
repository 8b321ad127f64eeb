"""Graphs and kernels that several test files use."""

import numpy as np
import torch

import tiga as tg


def kernel(edge, reducer=None, node=None):
    """A kernel from plain functions. An edge function may return the arguments of its reducer."""
    made = type("Kernel", (tg.MessagePassing,), {})()
    made.reducer = reducer or tg.sum()
    made.edge = edge
    if isinstance(reducer, tg.OnlineSoftmaxReducer):
        made.edge = lambda *fields, **params: reducer(*edge(*fields, **params))
    if node:
        made.node = node
    return made


class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x


class Variance(tg.Reducer):
    """Adds up in each part, so its gradient needs no scan."""

    associative = commutative = True

    def identity(self):
        return 0.0, 0.0, 0.0

    def lift(self, x):
        return x, x * x, 1.0

    def combine(self, left, right):
        return tuple(a + b for a, b in zip(left, right, strict=True))

    def finalize(self, state):
        total, squares, count = state
        count = tg.math.maximum(count, 1.0)
        return squares / count - (total / count) ** 2


class Affine(tg.Reducer):
    """Composes the maps h -> a * h + b, which does not commute."""

    associative = True

    def identity(self):
        return 1.0, 0.0

    def lift(self, x):
        return tg.math.tanh(x), x

    def combine(self, left, right):
        return left[0] * right[0], right[0] * left[1] + right[1]

    def finalize(self, state):
        return state[0] + state[1]


class Decaying(tg.Reducer):
    """Not associative."""

    def __init__(self, rate=0.5):
        super().__init__()
        self.rate = rate

    def identity(self):
        return 0.25

    def combine(self, left, right):
        return tg.math.sin(left) * self.rate + right


def base_graph():
    return tg.Graph.from_csr(torch.tensor([0, 2, 3, 5]), torch.tensor([0, 2, 1, 0, 1]))


def base_fields(dtype=torch.float32):
    """On the base graph the weighted sums are [11, 8, 17]."""
    return (torch.tensor(x, dtype=dtype, requires_grad=True) for x in ([1, 2, 3], [2, 3, 4, 5, 6]))


def weighted(graph, x, w):
    return Weighted()(graph=graph, src={"x": x}, dst={}, edge={"w": w})


def of_one_row(reducer, *messages):
    """The reduction of edge fields over a graph of one destination."""
    count = len(messages[0])
    graph = tg.Graph.from_csr(np.array([0, count]), np.zeros(count, int), num_src=1)
    names = "ab"[: len(messages)]
    sent = kernel(lambda src, dst, edge: edge.a if names == "a" else (edge.a, edge.b), reducer)
    return sent(graph=graph, src={}, dst={}, edge=dict(zip(names, messages, strict=True)))[0]


def random_edges(seed, sources=7, rows=6, edges=20):
    """Unsorted, with repeats. The last destination has no edge."""
    generator = torch.Generator().manual_seed(seed)
    src = torch.randint(sources, (edges,), generator=generator)
    dst = torch.randint(rows - 1, (edges,), generator=generator)
    return src, dst, tg.Graph.from_coo(src, dst, num_src=sources, num_dst=rows, edge_order="input")


def randn(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, requires_grad=True)
