"""Prints the seconds that PETSc takes for one `product`, or one step of `cg`, on an .npz matrix."""

import statistics
import sys
import time

import numpy as np
from petsc4py import PETSc

world = PETSc.COMM_WORLD


def own_rows(starts, columns, values):
    size = len(starts) - 1
    cuts = np.searchsorted(starts, np.linspace(0, starts[-1], world.size + 1))
    cuts[-1] = size
    first, end = cuts[world.rank : world.rank + 2]
    own = slice(starts[first], starts[end])
    own_starts = starts[first : end + 1] - starts[first]
    return PETSc.Mat().createAIJ(
        ((end - first, size),) * 2, csr=(own_starts, columns[own], values[own]), comm=world
    )


def seconds(call):
    world.barrier()
    start = time.perf_counter()
    call()
    world.barrier()
    return time.perf_counter() - start


def product(matrix, x, y):
    return statistics.median(seconds(lambda: matrix.mult(x, y)) for _ in range(7))


def cg(matrix, x, b):
    """The natural norm is the cheapest test of convergence."""
    solver = PETSc.KSP().create(world)
    solver.setOperators(matrix)
    solver.setType("cg")
    solver.getPC().setType("jacobi")
    solver.setNormType(PETSc.KSP.NormType.NATURAL)
    solver.setTolerances(rtol=1e-8)
    solver.setUp()
    solver.getPC().apply(b, x)  # which finds the diagonal
    elapsed = seconds(lambda: solver.solve(b, x))
    assert (matrix * x - b).norm() < 1e-6 * b.norm()
    return elapsed / solver.getIterationNumber()


if __name__ == "__main__":
    work, path = sys.argv[1:]
    with np.load(path) as arrays:
        matrix = own_rows(arrays["indptr"], arrays["indices"], arrays["data"])
        total = arrays["data"].sum()
    ones, sums = matrix.createVecs()
    ones.set(1)
    matrix.mult(ones, sums)
    np.testing.assert_allclose(sums.sum(), total, rtol=1e-9)
    result = {"product": product, "cg": cg}[work](matrix, ones, sums)
    if world.rank == 0:
        print(result)
