"""The benchmark's graphs. They are made here, apart from Tiga, and kept between runs."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay

LAUNCHERS = {"2 ranks": ["mpirun", "-n", "2"], "2 threads": []}


def public_file(name):
    """Its path, or None without TIGA_TEST_DATA."""
    folder = os.environ.get("TIGA_TEST_DATA")
    return folder and Path(folder, name)


def rmat_edges(scale, rng):
    """Graph500's parameters, 16 edges a vertex, shuffled ids."""
    count = 16 << scale
    sources = np.zeros(count, np.int32)
    targets = np.zeros(count, np.int32)
    for _ in range(scale):
        draw = rng.random(count, np.float32)
        sources = 2 * sources + (draw >= 0.76)
        targets = 2 * targets + ((draw >= 0.57) & (draw < 0.76) | (draw >= 0.95))
    shuffle = rng.permutation(1 << scale).astype(np.int32)
    return shuffle[sources], shuffle[targets]


def pattern_of(rows, columns, size):
    return sp.coo_array((np.ones(len(rows), bool), (rows, columns)), (size, size)).tocsr()


def rmat(shrink, rng):
    scale = 22 - shrink
    sources, targets = rmat_edges(scale, rng)
    return pattern_of(targets, sources, 1 << scale)


def tetrahedra(shrink, rng):
    """The Delaunay mesh of random points in a cube, in reverse Cuthill-McKee order."""
    size = 1_900_000 >> shrink
    cells = Delaunay(rng.random((size, 3))).simplices
    pattern = pattern_of(np.repeat(cells, 4, axis=1).ravel(), np.tile(cells, 4).ravel(), size)
    order = reverse_cuthill_mckee(pattern, symmetric_mode=True)
    return pattern[order][:, order]


def stencil(shrink, rng):
    side = round(106 / 2 ** (shrink / 3))
    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kron(sp.kron(line, line, "csr"), line, "csr")


def seven_points(shrink, rng):
    side = round(128 / 2 ** (shrink / 3))
    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(sp.kronsum(line, line), line))


PATTERNS = {"rmat": rmat, "tetrahedra": tetrahedra, "27-point": stencil, "7-point": seven_points}


def with_random_weights(pattern, rng):
    """Weights of a few digits, scaled so that 20 products stay well inside float32's range."""
    pattern.sort_indices()
    structure = pattern.indices.astype(np.int32), pattern.indptr.astype(np.int32)
    matrix = sp.csr_array((rng.integers(1, 1000, pattern.nnz).astype(float), *structure))
    matrix.resize(pattern.shape)
    x = np.ones(matrix.shape[0])
    for _ in range(5):
        x = matrix @ (x / np.linalg.norm(x))
    matrix.data /= 10 ** np.round(np.log10(np.linalg.norm(x)))
    return matrix


def diffusion_matrix(pattern, rng):
    """Symmetric positive definite: a Laplacian with random weights, and a leak at a few nodes."""
    upper = sp.triu(pattern, 1, "csr").astype(float)
    upper.data = rng.integers(1, 1000, upper.nnz).astype(float)
    weights = upper + upper.T
    leaks = 1000.0 * (rng.random(pattern.shape[0]) < 0.01)
    return sp.csr_array(sp.diags_array(weights.sum(axis=1) + leaks) - weights)


def write_columns(path, head, columns, delimiter):
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        file.write(head.encode())
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table({str(i): c for i, c in enumerate(columns)}), file, options)
    draft.rename(path)


@dataclass
class Inputs:
    folder: Path
    seed: int
    shrink: int  # halves the sizes this many times

    def path(self, name, suffix):
        return self.folder / f"{name}-{self.shrink}-{self.seed}{suffix}"

    def matrix(self, name):
        return self.weighted(name, with_random_weights)

    def weighted(self, name, weigh):
        return self.saved(
            f"{name}-{weigh.__name__}", lambda rng: weigh(PATTERNS[name](self.shrink, rng), rng)
        )

    def saved(self, name, make):
        """Returns the matrix of `make(rng)`, its Matrix Market file, and its .npz file."""
        text, arrays = self.path(name, ".mtx"), self.path(name, ".npz")
        if not text.exists():
            matrix = make(np.random.default_rng(self.seed))
            matrix.indices, matrix.indptr = (np.int32(x) for x in (matrix.indices, matrix.indptr))
            sp.save_npz(arrays, matrix, compressed=False)
            entries = matrix.tocoo()
            head = "%%MatrixMarket matrix coordinate real general\n{} {} {}\n"
            columns = [entries.row + 1, entries.col + 1, entries.data]
            write_columns(text, head.format(*matrix.shape, matrix.nnz), columns, " ")
        return sp.load_npz(arrays), text, arrays

    def edge_list(self, name):
        """A text file of over 30 million edges: R-MAT in random order, or the mesh row by row."""
        path = self.path(name, ".txt")
        if not path.exists():
            if name == "rmat":
                columns = rmat_edges(21 - self.shrink, np.random.default_rng(self.seed))
            else:
                columns = self.matrix(name)[0].tocoo().coords
            write_columns(path, "", columns, "\t")
        return path
