"""The peers' way from an edge list to a CSV file of ranks. Prints the seconds, without imports."""

import sys
import time
from functools import partial

import graphblas as gb
import networkit as nk
import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from products import STEPS, THREADS

DAMPING = 0.85


def read_edges(path):
    """Returns the ids that occur, and the edges as positions among them."""
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=["source", "target"], block_size=1 << 22),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types={"source": pa.int32(), "target": pa.int32()}),
    )
    sources, targets = (column.to_numpy() for column in table.columns)
    occurs = np.zeros(max(sources.max(), targets.max()) + 1, bool)
    occurs[sources] = occurs[targets] = True
    if occurs.all():
        return np.arange(len(occurs)), sources, targets
    position = np.cumsum(occurs, dtype=np.int32) - 1
    return np.flatnonzero(occurs), position.take(sources), position.take(targets)


def power_iteration(multiply, degrees):
    size = len(degrees)
    dangling = np.flatnonzero(degrees == 0)
    share = DAMPING / np.maximum(degrees, 1)
    rank = np.full(size, 1 / size)
    for _ in range(STEPS):
        base = (1 - DAMPING + DAMPING * rank[dangling].sum()) / size
        rank = multiply(rank * share) + base
    return rank


def with_scipy(path, form):
    ids, sources, targets = read_edges(path)
    matrix = sp.coo_array((np.ones(len(sources)), (targets, sources)), (len(ids),) * 2)
    return ids, power_iteration(matrix.asformat(form).dot, np.bincount(sources, minlength=len(ids)))


def with_graphblas(path):
    ids, sources, targets = read_edges(path)
    size = len(ids)
    matrix = gb.Matrix.from_coo(
        targets, sources, np.ones(len(sources)), nrows=size, ncols=size, dup_op=gb.binary.plus
    )

    def multiply(x):
        return matrix.mxv(gb.Vector.from_dense(x)).new().to_dense(fill_value=0)

    return ids, power_iteration(multiply, np.bincount(sources, minlength=size))


def with_networkit(path):
    ids, sources, targets = read_edges(path)
    edges = sources.astype(np.uint64), targets.astype(np.uint64)
    graph = nk.GraphFromCoo(edges, n=len(ids), directed=True)
    sinks = nk.centrality.SinkHandling.DistributeSinks
    pagerank = nk.centrality.PageRank(graph, DAMPING, 0, distributeSinks=sinks)
    pagerank.maxIterations = STEPS
    return ids, np.array(pagerank.run().scores())


JOBS = {
    "scipy-coo": partial(with_scipy, form="coo"),
    "scipy-csr": partial(with_scipy, form="csr"),
    "graphblas": with_graphblas,
    "networkit": with_networkit,
}

if __name__ == "__main__":
    job, graph_path, output = sys.argv[1:]
    pa.set_cpu_count(THREADS)
    nk.setNumberOfThreads(THREADS)
    gb.ss.config["nthreads"] = THREADS
    start = time.perf_counter()
    vertex_ids, ranks = JOBS[job](graph_path)
    pyarrow.csv.write_csv(pa.table({"id": vertex_ids, "rank": ranks}), output)
    print(time.perf_counter() - start)
