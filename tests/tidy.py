"""Runs clang-tidy on every file of a finished build, skipping those that passed unchanged."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tiga-tidy")


def included_files(build):
    """The files that each object was compiled from, as ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.strip().split("\n\n"))
    return {lines[0].split(":")[0]: [line.strip() for line in lines[1:]] for lines in records}


@cache
def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main(build):
    includes = included_files(build)
    tool = subprocess.check_output([TIDY, "--version"], text=True) + digest(ROOT / ".clang-tidy")
    libgcc = Path(subprocess.check_output(["c++", "-print-libgcc-file-name"], text=True))
    flags = ["-Wno-unknown-warning-option", f"--gcc-install-dir={libgcc.parent}"]
    flags += "-Wno-c2y-extensions", "-Wno-#warnings"  # for doctest's header
    as_gcc = [f"--extra-arg={flag}" for flag in flags]
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(unit):
        contents = [digest(build / path) for path in includes[unit["output"]]]
        folders = (build / unit["file"]).resolve().parents
        own = [each / ".clang-tidy" for each in folders if ROOT in each.parents]
        contents += [digest(path) for path in own if path.exists()]
        inputs = "\n".join([tool, unit["command"].replace(str(ROOT), ""), *contents])
        marker = PASSED / hashlib.sha256(inputs.encode()).hexdigest()
        if not marker.exists():
            command = [TIDY, "--quiet", *as_gcc, "-p", build, build / unit["file"]]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
                return False
            marker.touch()
        return True

    commands = json.loads((build / "compile_commands.json").read_text())
    units = {unit["file"]: unit for unit in commands if unit["output"] in includes}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(passes, units.values()))
    print(f"clang-tidy: {clean} of {len(units)} files are clean")
    return 0 if units and clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
