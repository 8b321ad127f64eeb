"""Solves -div(k grad u) = 1 on the unit square without a matrix, and differentiates through CG.

The gradient says how the mean temperature depends on each cell's conductivity k.
"""

import numpy as np
from solvers import cg

import tiga as tg

SIDE = 32


class Flux(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return (src.k + dst.k) / 2 * (dst.u - src.u)

    def node(self, dst, outflow):
        # A wall is half a cell away, and at zero.
        return (outflow + 2 * dst.walls * dst.k * dst.u) * SIDE**2


cells = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
low = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
high = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
graph = tg.Graph.from_edge_index(np.array([np.append(low, high), np.append(high, low)]))
walls = tg.tensor(4.0 - np.bincount(np.append(low, high)))


def mean_temperature(k):
    fields = {"src": {"k": k}, "dst": {"k": k, "walls": walls}}
    u = cg(
        Flux(),
        tg.ones_like(k),
        graph=graph,
        field="u",
        **fields,
        tolerance=1e-9,
        max_iterations=1000,
    )
    return u.mean()


k = tg.tensor(np.ones(SIDE * SIDE), requires_grad=True)
mean, gradient = tg.autograd.value_and_grad(mean_temperature)(k)
print(f"mean temperature {float(mean):.5f}")
# Scaling k by c divides u by c, so the gradient sums to minus the mean.
print(f"sum of the gradient {float(gradient.sum()):.5f}")
