"""Installing with pip, which builds everything again."""

import shutil
import sys
import zipfile

import pytest
from conftest import PREFIX, ROOT, launcher, run
from test_process import BASE, FORK, PRELUDE


def check_installation(folder, requirement):
    """In a new environment that has nothing else, and from a folder outside the checkout."""
    programs = folder / "environment" / "bin"
    run([sys.executable, "-m", "venv", programs.parent], check=True)
    done = run([programs / "pip", "install", requirement], timeout=3000)
    assert done.returncode == 0, done.stdout + done.stderr
    example = shutil.copy(ROOT / "examples" / "custom_reducer.py", folder)
    assert run([programs / "python", example], cwd=folder).stdout.endswith("[0.5, 0.5, 0.0]\n")
    command = [programs / "tiga-run", "propagate", "grid:2x1x1", "--output"]
    for output in ("x.h5", "x.txt"):
        run([*launcher(2), *command, output], cwd=folder, check=True)
    assert (folder / "x.txt").read_text().split() == ["0", "2", "1", "2"]


@pytest.fixture(autouse=True)
def only_in_a_full_run(full):
    if not full:
        pytest.skip("it takes minutes; ./dev test --full runs it")


def test_wheel(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--wheel-dir", tmp_path, ROOT]
    done = run(build, timeout=3000)
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = tmp_path.glob("tiga_lang-*.whl")
    assert {"tiga/py.typed", "tiga/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    check_installation(tmp_path, wheel)

    # The same build serves another version of Torch than the other tests have.
    python = tmp_path / "environment" / "bin" / "python"
    run([PREFIX / "bin" / "uv", "pip", "install", "--python", python, "torch==2.5.1"], check=True)
    done = run([python, ROOT / "examples" / "first_program.py"])
    assert done.stdout.startswith("[29.0, 4.0, 24.0]\n[2.5, 0.25, 1.0]"), done.stderr
    assert run([python, "-c", f"import torch{PRELUDE}{FORK}"]).stdout == f"0 {BASE}\n"


def test_git_url(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    check_installation(tmp_path, f"git+{ROOT.as_uri()}")
