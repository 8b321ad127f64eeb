"""Searches among a million points, each with the kernel that uses it, against vesin and SciPy."""

import numpy as np
import torch
import vesin
from products import THREADS
from python_rows import compare
from scipy.spatial import cKDTree

import tiga as tg

CUTOFF, DENSITY, K = 2.5, 0.8, 16


def force(apart):
    inverse_square = 1 / (apart * apart).sum(-1, keepdim=True)
    sixth = inverse_square * inverse_square * inverse_square
    return apart * (24 * inverse_square * sixth * (1 - 2 * sixth))


class Force(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return force(edge.displacement)


class Spread(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.distance


def liquid(side, rng):
    """A shaken lattice in random order, so that no two points nearly meet."""
    cells = rng.permutation(np.indices((side,) * 3).reshape(3, -1).T)
    spacing = DENSITY ** (-1 / 3)
    return (cells + rng.uniform(0.35, 0.65, cells.shape)) * spacing, np.full(3, side * spacing)


def lennard_jones(board, name, points, box):
    """The peers find each pair once, and add its force to both ends."""

    def forces(first, second, apart):
        each = force(apart)
        return [
            torch.zeros(points.shape).double().index_add(0, first, each).index_add(0, second, -each)
        ]

    def with_vesin():
        finder = vesin.NeighborList(cutoff=CUTOFF, full_list=False, n_threads=THREADS)
        *ends, apart = finder.compute(points, np.diag(box), True, "ijD", copy=False)
        return forces(*(torch.from_numpy(end.astype(int)) for end in ends), torch.from_numpy(apart))

    def with_scipy():
        pairs = cKDTree(points, boxsize=box).query_pairs(CUTOFF, output_type="ndarray")
        (first, second), positions, lengths = map(torch.from_numpy, (pairs.T, points, box))
        apart = positions[second] - positions[first]
        return forces(first, second, apart - lengths * (apart / lengths).round())

    def ours():
        return [Force()(graph=tg.Graph.radius(points, CUTOFF, periodic=box), ndata={})]

    compare(board, "particles", name, ours, {"vesin": with_vesin, "cKDTree": with_scipy})


def nearest(board, name, points):
    def with_scipy():
        return [cKDTree(points).query(points, K + 1, workers=THREADS)[0].sum(1)]

    def ours():
        return [Spread()(graph=tg.Graph.knn(points, K), ndata={})]

    compare(board, "particles", name, ours, {"cKDTree": with_scipy})


def particles(board):
    rng = np.random.default_rng(board.options.seed)
    for side in (20, round(100 / 2 ** (board.options.shrink / 3))):
        points, box = liquid(side, rng)
        lennard_jones(board, f"Lennard-Jones, {len(points):,} points", points, box)
        nearest(board, f"kNN, {len(points):,} points", points)
    nearest(board, "kNN, clustered with outliers", rng.standard_cauchy(points.shape))
    return []
