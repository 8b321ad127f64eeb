"""BFS, SSSP and WCC against SciPy, NetworKit and GraphBLAS.

Everyone's graph is built, and transposed or made undirected if that helps, before the time starts.
"""

import time

import graphblas as gb
import h5py
import networkit as nk
import numpy as np
import scipy.sparse as sp
from inputs import LAUNCHERS, pattern_of, public_file, rmat
from products import THREADS
from scipy.sparse import csgraph

import tiga as tg


class Scipy:
    name = "SciPy"

    def __init__(self, matrix, source):
        self.matrix, self.source = matrix, source

    def bfs(self):
        """It is timed without the depths, which it does not give."""
        parents = csgraph.breadth_first_order(self.matrix, self.source)[1]
        children = np.flatnonzero(parents >= 0)
        return lambda: csgraph.dijkstra(
            pattern_of(parents[children], children, len(parents)), indices=self.source
        )

    def sssp(self):
        return csgraph.dijkstra(self.matrix, indices=self.source)

    def wcc(self):
        return csgraph.connected_components(self.matrix, connection="weak")[1]


class Networkit:
    name = "NetworKit"

    def __init__(self, matrix, source):
        nk.setNumberOfThreads(THREADS)
        self.graph = self.graph_of(matrix, directed=True, weighted=True)
        self.undirected = self.graph_of(sp.triu(matrix + matrix.T), directed=False)
        self.source = source

    @staticmethod
    def graph_of(matrix, **kind):
        entries = matrix.tocoo()
        ends = tuple(end.astype(np.uint64) for end in entries.coords)
        return nk.GraphFromCoo((entries.data, ends), n=matrix.shape[0], **kind)

    def bfs(self):
        return nk.distance.BFS(self.graph, self.source, storePaths=False).run().getDistances

    def sssp(self):
        return nk.distance.Dijkstra(self.graph, self.source, storePaths=False).run().getDistances

    def wcc(self):
        found = nk.components.ParallelConnectedComponents(self.undirected).run()
        return lambda: found.getPartition().getVector()


class GraphBlas:
    name = "GraphBLAS"

    def __init__(self, matrix, source):
        gb.ss.config["nthreads"] = THREADS
        self.size, self.source = matrix.shape[0], source
        self.weights = gb.io.from_scipy_sparse(matrix)
        self.forward, self.backward, self.both = (
            gb.Matrix.from_csr(each.indptr, each.indices, True, ncols=self.size)
            for each in (matrix, matrix.T.tocsr(), matrix + matrix.T)
        )

    def bfs(self):
        """Pulls while the frontier is large, as LAGraph does."""
        depths = gb.Vector(np.int32, self.size)
        depths.ss.config["sparsity_control"] = "bitmap"
        frontier = gb.Vector.from_coo([self.source], True, size=self.size)
        step, depth = gb.semiring.any_pair[bool], 0
        while count := frontier.nvals:
            depths(frontier.S) << depth
            pulls = count > self.size / 100
            reached = (
                self.backward.mxv(frontier, step) if pulls else frontier.vxm(self.forward, step)
            )
            frontier(~depths.S, replace=True) << reached
            depth += 1
        return lambda: depths.to_dense(np.inf, float)

    def sssp(self):
        """Bellman and Ford's, from the vertices that changed."""
        distances = gb.Vector.from_scalar(np.inf, self.size)
        frontier = gb.Vector.from_coo([self.source], 0.0, size=self.size)
        while frontier.nvals:
            distances(gb.binary.min) << frontier
            offered = frontier.vxm(self.weights, gb.semiring.min_plus).new()
            frontier = offered.dup(mask=offered.ewise_mult(distances, gb.binary.lt).new().V)
        return distances.to_dense

    def wcc(self):
        """FastSV."""
        parents, before = np.arange(self.size, dtype=np.int32), None
        while not np.array_equal(grandparents := parents[parents], before):
            before = grandparents
            least = gb.Vector.from_dense(grandparents)
            least(gb.binary.min) << self.both.mxv(least.dup(), gb.semiring.min_second)
            offers = least.to_dense()
            np.minimum.at(parents, parents.copy(), offers)
            np.minimum(parents, offers, out=parents)
        return grandparents


class Ours:
    def __init__(self, matrix, source):
        by_destination = matrix.T.tocsr()
        self.graph = tg.Graph.from_scipy(by_destination)
        self.weight, self.source = by_destination.data, source

    def bfs(self):
        return tg.algorithms.bfs(self.graph, self.source)

    def sssp(self):
        return tg.algorithms.sssp(self.graph, self.source, self.weight)

    def wcc(self):
        return tg.algorithms.wcc(self.graph)


def comparable(work, answer):
    """A peer gives a function where fetching the answer is not to be timed."""
    values = np.asarray(answer() if callable(answer) else answer, float)
    if work == "wcc":
        _, first, labels = np.unique(values, return_index=True, return_inverse=True)
        return first[labels]
    return np.where(values > 1e18, np.inf, values)


def checked_seconds(library, work, expected):
    start = time.perf_counter()
    answer = getattr(library, work)()
    seconds = time.perf_counter() - start
    np.testing.assert_array_equal(comparable(work, answer), expected)
    return seconds


def with_lengths(pattern, rng):
    return sp.csr_array(
        (rng.integers(1, 1000, pattern.nnz).astype(float), pattern.indices, pattern.indptr),
        pattern.shape,
    )


def roads(path, rng):
    """The file has no lengths, so each road gets a random one."""
    ends = np.loadtxt(path, np.int32, comments=["c", "p"]) - 1
    one_way = with_lengths(pattern_of(*ends.T, ends.max() + 1), rng)
    return one_way + one_way.T


def graphs(inputs):
    yield (
        "R-MAT",
        inputs.saved("paths", lambda rng: with_lengths(rmat(inputs.shrink + 2, rng), rng)),
    )
    if path := public_file("road/FLA.gr.xz"):
        yield "roads", inputs.saved("roads", lambda rng: roads(path, rng))


def frontier(board):
    output = board.options.folder / "result.h5"
    for name, (matrix, text, _) in graphs(board.inputs):
        rng = np.random.default_rng(board.options.seed)
        source = int(rng.choice(np.flatnonzero(np.diff(matrix.indptr) > 2)))
        peers = [peer(matrix, source) for peer in (Scipy, Networkit, GraphBlas)]
        for work, result in (("bfs", "depth"), ("sssp", "distance"), ("wcc", "component")):
            row = "frontier-sssp-roads" if (name, work) == ("roads", "sssp") else "frontier"
            expected = comparable(work, getattr(peers[0], work)())
            ours = Ours(matrix, source)
            first = checked_seconds(ours, work, expected)
            arguments = work, text, *["--source", source + 1] * (work != "wcc"), "--output", output
            for _ in range(board.options.repeats):
                times = {peer.name: checked_seconds(peer, work, expected) for peer in peers}
                seconds = checked_seconds(ours, work, expected)
                case = board.record(row, f"{name} {work}, Python", seconds, times)
                case.note = f"; the first call {1e3 * first:.0f} ms"
                for label, launcher in LAUNCHERS.items():
                    seconds = board.tiga(launcher, *arguments)[0]["seconds"]
                    with h5py.File(output) as file:
                        np.testing.assert_array_equal(comparable(work, file[result][:]), expected)
                    case = board.record(row, f"{name} {work}, {label}", seconds["compute"], times)
                    case.note = f"; prepare {1e3 * seconds['prepare']:.0f} ms"
    return []
