"""Prints the seconds that PETSc takes for one product with the matrix in an .npz file."""

import statistics
import sys
import time

import numpy as np
from petsc4py import PETSc

world = PETSc.COMM_WORLD
with np.load(sys.argv[1]) as arrays:
    starts, columns, values = arrays["indptr"], arrays["indices"], arrays["data"]
size = len(starts) - 1
cuts = np.searchsorted(starts, np.linspace(0, starts[-1], world.size + 1))
cuts[-1] = size
first, end = cuts[world.rank : world.rank + 2]
own = slice(starts[first], starts[end])
own_starts = starts[first : end + 1] - starts[first]
matrix = PETSc.Mat().createAIJ(
    ((end - first, size),) * 2, csr=(own_starts, columns[own], values[own]), comm=world
)
x, y = matrix.createVecs()
x.set(1)

times = []
for _ in range(8):
    world.barrier()
    start = time.perf_counter()
    matrix.mult(x, y)
    world.barrier()
    times.append(time.perf_counter() - start)
np.testing.assert_allclose(y.sum(), values.sum(), rtol=1e-9)
if world.rank == 0:
    print(statistics.median(times[1:]))
