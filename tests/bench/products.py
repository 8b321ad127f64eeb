"""The peers' sparse products, each set up once and as well as its library allows."""

import ctypes
import os
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

import graphblas as gb
import numpy as np

THREADS = 2
STEPS = 20


def seconds_per_call(call):
    call()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def check_product(name, product, matrix):
    expected = matrix.astype(float) @ np.ones(matrix.shape[1])
    np.testing.assert_allclose(product, expected, rtol=1e-3, err_msg=name)


class Description(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("mode", ctypes.c_int), ("diagonal", ctypes.c_int)]


class MklMatrix:
    """A matrix of the inspector-executor interface."""

    name = "MKL"
    NO_TRANSPOSE, TRANSPOSE, GENERAL, AGGRESSIVE_MEMORY, ROW_MAJOR = 10, 11, 20, 81, 101

    def __init__(self, matrix):
        self.library = ctypes.CDLL(str(max(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))))
        self.library.MKL_Set_Num_Threads(THREADS)
        self.matrix = matrix
        self.real = np.ctypeslib.as_ctypes_type(matrix.dtype)
        self.letter = "d" if matrix.dtype == np.float64 else "s"
        self.handle = ctypes.c_void_p()
        self.general = Description(self.GENERAL, 0, 0)
        arrays = matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data
        created = ctypes.byref(self.handle), 0, *matrix.shape, *(array.ctypes for array in arrays)
        self.call(f"{self.letter}_create_csr", *created)

    def __del__(self):
        self.call("destroy", self.handle)

    def call(self, name, *arguments):
        if status := getattr(self.library, f"mkl_sparse_{name}")(*arguments):
            raise RuntimeError(f"mkl_sparse_{name} returned {status}")

    def optimize(self, width):
        """With a hint of many products."""
        hint = self.handle, self.NO_TRANSPOSE, self.general
        if width == 1:
            self.call("set_mv_hint", *hint, 100_000)
        else:
            self.call("set_mm_hint", *hint, self.ROW_MAJOR, width, 100_000)
        self.call("set_memory_hint", self.handle, self.AGGRESSIVE_MEMORY)
        self.call("optimize", self.handle)
        return self

    def product(self, x, y, operation=NO_TRANSPOSE):
        operator = operation, self.real(1), self.handle, self.general
        if x.size == len(x):
            self.call(f"{self.letter}_mv", *operator, x.ctypes, self.real(0), y.ctypes)
        else:
            width = x.shape[1]
            operands = x.ctypes, width, width, self.real(0), y.ctypes, width
            self.call(f"{self.letter}_mm", *operator, self.ROW_MAJOR, *operands)
        return y


class Mkl(MklMatrix):
    """An optimised product with one vector."""

    def __init__(self, matrix):
        super().__init__(matrix)
        self.optimize(1)
        self.x = np.ones(matrix.shape[1], matrix.dtype)
        self.y = np.empty(matrix.shape[0], matrix.dtype)
        check_product(self.name, self.multiply(), matrix)

    def multiply(self):
        return self.product(self.x, self.y)

    def seconds(self):
        return seconds_per_call(self.multiply)


class GraphBlas:
    """A pull over rows into a full vector. Without weights it reads no values, as in LAGraph."""

    name = "GraphBLAS"

    def __init__(self, matrix, weighted):
        gb.ss.config["nthreads"] = THREADS
        values = matrix.data if weighted else matrix.dtype.type(1)
        self.matrix = gb.Matrix.from_csr(
            matrix.indptr, matrix.indices, values, ncols=matrix.shape[1]
        )
        self.semiring = gb.semiring.plus_times if weighted else gb.semiring.plus_second
        # Not all equal, or GraphBLAS would keep one value for the whole vector.
        x = np.ones(matrix.shape[1], matrix.dtype)
        x[0] += 1e-6
        self.x = gb.Vector.from_dense(x)
        self.y = gb.Vector.from_dense(np.zeros(matrix.shape[0], matrix.dtype))
        self.multiply()
        check_product(self.name, self.y.to_dense(), matrix if weighted else matrix.sign())

    def multiply(self):
        self.y(gb.binary.plus) << self.matrix.mxv(self.x, self.semiring)

    def seconds(self):
        return seconds_per_call(self.multiply)


def petsc_seconds(arrays, work="product"):
    """PETSc has float64 only, and runs as two ranks. TIGA_BENCH_PETSC can name another build."""
    launcher = shlex.split(os.environ.get("TIGA_BENCH_PETSC", "mpirun -n 2 /usr/bin/python3"))
    script = Path(__file__).with_name("petsc_peer.py")
    return float(subprocess.check_output([*launcher, script, work, arrays], text=True))
