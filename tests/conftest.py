import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import gpus
import numpy as np
import pytest
from hosts import Network

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
PREFIX = ROOT / ".venv"
GPU = gpus.provide()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="more ranks, larger inputs, more programs")


def pytest_generate_tests(metafunc):
    if "ranks" in metafunc.fixturenames:
        metafunc.parametrize("ranks", [1, 2, 3, 5, 8] if metafunc.config.option.full else [1, 3])


def launcher(ranks):
    # Naming the messaging layer saves probing for network cards at each start. The last option
    # saves the seconds that mpirun lingers after a failure.
    options = "--oversubscribe --mca pml ob1 --mca odls_base_sigkill_timeout 0"
    return ["mpirun", *options.split(), "-n", str(ranks)] if ranks > 1 else []


def run(command, **options):
    """The timeout only turns a hang into a failure."""
    options = {"capture_output": True, "text": True, "timeout": 900} | options
    return subprocess.run([str(word) for word in command], **options)


def cases_of(program, files="*"):
    """Of a C++ test program, if it was built."""
    if not (BUILD / "tests" / program).exists() and program.startswith("cuda/"):
        return []
    listing = run(
        [BUILD / "tests" / program, "--list-test-cases", "--no-version", f"-sf={files}"], check=True
    )
    return [(program, name) for name in re.findall(r"^(?![=\[])(.+)$", listing.stdout, re.M)]


def run_case(program, case, prefix=(), **variables):
    pattern = case.replace(",", "?")
    command = [*prefix, BUILD / "tests" / program, f"--test-case={pattern}"]
    done = run(command, env=os.environ | variables, timeout=3000)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"test cases: +1 \| +1 passed", done.stdout)


@dataclass
class Tiga:
    """Runs the installed tiga-run in a folder of its own."""

    folder: Path
    program = PREFIX / "bin" / "tiga-run"

    def __call__(self, *arguments, ranks=1, status=0, **options):
        done = run([*launcher(ranks), self.program, *arguments], cwd=self.folder, **options)
        assert done.returncode == status, done.stderr
        return done

    def result(self, *arguments, **options):
        """The ids and the values that a command writes."""
        self(*arguments, "--output", "result.txt", **options)
        rows = [line.split() for line in (self.folder / "result.txt").read_text().splitlines()]
        values = np.array([row[1:] for row in rows], float)
        return [int(row[0]) for row in rows], values[:, 0] if values.shape[1] == 1 else values

    def error(self, *arguments, status=2, **options):
        """The one message of a command that fails and leaves the folder as it was."""
        before = self.contents()
        done = self(*arguments, status=status, **options)
        assert self.contents() == before
        assert done.stdout == ""
        [message] = messages_in(done.stderr, "error")
        return message

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def contents(self):
        return {path.name: path.is_file() and path.read_bytes() for path in self.folder.iterdir()}


def messages_in(stderr, kind):
    mark = f"tiga-run: {kind}: "
    return [line.split(mark)[1] for line in stderr.splitlines() if mark in line]


@pytest.fixture
def tiga(tmp_path):
    return Tiga(tmp_path)


@pytest.fixture
def full(request):
    return request.config.option.full


@pytest.fixture
def gpu():
    """Whether it is "real" or the "stand-in"."""
    return GPU or pytest.skip("there is no GPU, and the stand-in for one needs NVIDIA's headers")


@pytest.fixture(params=["cpu-llvm-jit", "cuda-nvrtc"])
def compiled(request, monkeypatch):
    """The backend that runs the test's calls, whose arrays stay on the host."""
    if request.param == "cuda-nvrtc":
        request.getfixturevalue("gpu")
        monkeypatch.setattr("tiga._core.Executable", gpus.OnGpu)
    return request.param


@pytest.fixture
def network():
    with Network() as made:
        try:
            made.add_host()
        except OSError as error:
            pytest.skip(f"network namespaces cannot be made here: {error}")
        yield made


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TIGA_TEST_DATA"):
        pytest.skip("TIGA_TEST_DATA does not name a folder of public graphs; see docs/testing.md")
    return Path(os.environ["TIGA_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """The path of tests/launch/faults.c as a library to preload."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/launch/faults.c"], check=True)
    return str(library)


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, and returns what it printed."""

    def printed(script, **variables):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = run(command, cwd=tmp_path, env=os.environ | variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return printed
