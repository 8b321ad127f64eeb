"""`python -m tiga` prints what a bug report needs to say of an installation."""

from importlib import metadata
from pathlib import Path

import tiga as tg


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _cuda() -> str:
    try:
        major, minor, warp = tg.runtime.cuda_compute_capability()
    except RuntimeError as error:
        return f"unavailable ({error})"
    return f"sm_{major}{minor}, warp {warp} ({tg.runtime.cuda_device_name()})"


def main() -> None:
    print(f"Tiga compiler {tg.__version__}")
    print(f"Torch adapter: {_version('torch')}")
    print(f"CUDA runtime: {_cuda()}")
    print(f"NumPy: {_version('numpy')}")
    print(f"Package: {Path(tg.__file__).parent}")
    execution = tg.tensor([0.0]).exp().realize().execution or {}
    print(f"CPU backend: {execution['backend']}")


if __name__ == "__main__":
    main()
