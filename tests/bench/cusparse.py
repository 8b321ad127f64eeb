"""cuSPARSE's product of a float32 CSR matrix with int32 indices, with its set-up kept."""

import ctypes
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p

import torch

# From cusparse.h and library_types.h.
PLAIN, FROM_ZERO, FLOAT32, INT32, ROW_MAJOR = 0, 0, 0, 2, 2
ALGORITHMS = {"SpMV": {"ALG1": 2, "ALG2": 3}, "SpMM": {"ALG1": 4, "ALG2": 6, "ALG3": 12}}

library = ctypes.CDLL("libcusparse.so.12")  # the one that Torch has loaded


def call(name, *arguments):
    given = [c_void_p(x.data_ptr()) if torch.is_tensor(x) else x for x in arguments]
    if status := getattr(library, f"cusparse{name}")(*given):
        raise RuntimeError(f"cusparse{name} failed with the status {status}")


def created(kind, *arguments):
    handle = c_void_p()
    call(f"Create{kind}", byref(handle), *arguments)
    return handle


def dense(tensor):
    rows, width = map(c_int64, tensor.shape)
    if tensor.shape[1] == 1:
        return created("DnVec", rows, tensor, FLOAT32)
    return created("DnMat", rows, width, width, tensor, FLOAT32, ROW_MAJOR)


def product(handle, csr, x, routine, algorithm):
    y = x.new_empty(csr.shape[0], x.shape[1])
    arrays = csr.crow_indices(), csr.col_indices(), csr.values()
    assert arrays[0].dtype == arrays[1].dtype == torch.int32
    sizes = map(c_int64, (*csr.shape, len(arrays[2])))
    matrix = created("Csr", *sizes, *arrays, INT32, INT32, FROM_ZERO, FLOAT32)
    operations = [PLAIN] * (1 if routine == "SpMV" else 2)
    one, zero = byref(c_float(1)), byref(c_float(0))
    arguments = handle, *operations, one, matrix, dense(x), zero, dense(y), FLOAT32, algorithm
    size = c_size_t()
    call(f"{routine}_bufferSize", *arguments, byref(size))
    scratch = torch.empty(size.value + 1, dtype=torch.uint8, device=x.device)
    call(f"{routine}_preprocess", *arguments, scratch)

    def run():
        call(routine, *arguments, scratch)
        return [y]

    return run


def products(csr, x):
    """A call for each algorithm, by name. `csr` and `x` must outlive them."""
    handle, routine = created(""), "SpMV" if x.shape[1] == 1 else "SpMM"
    return {
        f"cuSPARSE {name}": product(handle, csr, x, routine, algorithm)
        for name, algorithm in ALGORITHMS[routine].items()
    }
