"""Finds a GPU for the tests, or else sets up the stand-in for one. Ranks use this module too."""

import atexit
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tiga import _core

STAND_IN = Path(__file__).resolve().parents[2] / "build/release/tests/cuda/libstand_in.so"
LIBRARIES = "TIGA_CUDA_DRIVER", "TIGA_NVRTC_LIBRARY", "TIGA_NCCL_LIBRARY"


def provide():
    """Returns "real", "stand-in" or None. This process and its children then have that one."""
    probe = "import tiga; tiga.runtime.cuda_compute_capability()"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0:
        return "stand-in" if "TIGA_STAND_IN_FOLDER" in os.environ else "real"
    if not STAND_IN.exists():
        return None
    folder = tempfile.mkdtemp(prefix="tiga-stand-in-")
    atexit.register(shutil.rmtree, folder)
    os.environ.update(dict.fromkeys(LIBRARIES, str(STAND_IN)), TIGA_STAND_IN_FOLDER=folder)
    return "stand-in"


def without_stand_in():
    return {name: value for name, value in os.environ.items() if name not in LIBRARIES}


def count(name):
    """See tiga_stand_in_count."""
    return ctypes.CDLL(STAND_IN).tiga_stand_in_count(name.encode())


class OnGpu:
    """In place of the core's Executable, it runs calls with host arrays on a GPU.

    So the tests of the CPU, with Torch's gradient checks, serve CUDA as they are.
    """

    real = _core.Executable

    def __init__(self, executable, gpu):
        self.executable, self.gpu = executable, gpu

    def __getattr__(self, name):
        return getattr(self.executable, name)

    @classmethod
    def plan(cls, job, *arguments):
        gpu = job.gpu() if job else 0
        *before, _, pages = arguments
        return cls(cls.real.plan(job, *before, gpu, pages), gpu)

    def run(self, values, as_capsules, into):
        arrays = [None if x is None else _core.Array.view(x).to(self.gpu) for x in values]
        results = [array.to(None) for array in self.executable.run(arrays, False, into)]
        return [array.capsule(False) for array in results] if as_capsules else results
