"""A step of conjugate gradients with a Jacobi preconditioner, against PETSc's KSP."""

import h5py
import numpy as np
import scipy.io
from inputs import LAUNCHERS, diffusion_matrix, public_file
from products import petsc_seconds


def matrices(inputs):
    for name in ("7-point", "27-point", "tetrahedra"):
        yield name, inputs.weighted(name, diffusion_matrix)
    if path := public_file("mtx/bcsstk13.mtx"):
        yield path.stem, inputs.saved(path.stem, lambda _: scipy.io.mmread(path).tocsr())


def solver(board):
    """Our time is that of the whole solve over its steps, so it includes finding the diagonal."""
    output = board.options.folder / "result.h5"
    for name, (matrix, text, arrays) in matrices(board.inputs):
        b = matrix.sum(axis=1).ravel()
        for _ in range(board.options.repeats):
            peers = {"PETSc": petsc_seconds(arrays, "cg")}
            for label, launcher in LAUNCHERS.items():
                report = board.tiga(launcher, "cg", text, "--output", output)[0]
                with h5py.File(output) as file:
                    assert np.linalg.norm(matrix @ file["x"][:] - b) < 2e-8 * np.linalg.norm(b)
                steps, seconds = report["iterations"], report["seconds"]
                step = seconds["compute"] / steps
                case = board.record("solver", f"{name} CG, {label}", step, peers)
                case.note = f"; {steps} steps, prepare {seconds['prepare']:.2f} s"
    return []
