"""The GPUs of this process, and where its graphs are kept."""

from __future__ import annotations

from tiga import _core, dtypes
from tiga.storage import auto_offload as auto_offload


def _ordinal(device: object) -> int:
    gpu = dtypes.chosen(device).gpu
    if gpu is None:
        raise ValueError(f"{device} is not a GPU")
    return gpu


def cuda_compute_capability(device: object = "cuda") -> tuple[int, int, int]:
    """The major and minor version and the warp size. Without a GPU it raises RuntimeError."""
    return _core.describe_gpu(_ordinal(device))[1:]


def cuda_device_name(device: object = "cuda") -> str:
    return _core.describe_gpu(_ordinal(device))[0]


def synchronize(device: object = "cuda") -> None:
    """Waits for all that Tiga has queued on a GPU. Only a timing needs to."""
    _core.finish_gpu(_ordinal(device))
