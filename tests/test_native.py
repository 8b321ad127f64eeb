"""Runs the C++ tests, and checks what needs other programs: mpirun, mlir-opt and a compiler."""

import os
import re
import shlex

import numpy as np
import pytest
import scipy.sparse as sp
from conftest import BUILD, PREFIX, ROOT, cases_of, launcher, run, run_case


@pytest.mark.parametrize(("program", "case"), cases_of("unit_test") + cases_of("replay_test"))
def test_case(program, case, full):
    run_case(program, case, TIGA_TEST_PROGRAMS="600" if full else "80")


@pytest.mark.parametrize("level", ["x86-64-v2", "x86-64-v3"])
def test_code_for_narrower_vectors(level, full):
    with open("/proc/cpuinfo") as processor:
        if "avx2" not in processor.read():
            pytest.skip("the processor cannot run both levels")
    chosen = {"TIGA_TARGET_CPU": level, "TIGA_TEST_PROGRAMS": "80" if full else "16"}
    cases = "--test-case=random programs agree*,the math*"
    done = run([BUILD / "tests" / "unit_test", cases], env=os.environ | chosen)
    assert re.search(r"test cases: +2 \| +2 passed", done.stdout), done.stdout


def test_mlir_reads_the_text_form():
    text = run([BUILD / "tests" / "print_programs"], check=True).stdout
    done = run(["mlir-opt-22", "--allow-unregistered-dialect"], input=text)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('"gf.program"') == text.count('"gf.program"') > 0


def test_library_exports_only_its_own_symbols():
    listing = run(["nm", "-DC", "--defined-only", PREFIX / "lib" / "libtiga.so"], check=True)
    symbols = listing.stdout.splitlines()
    assert symbols
    assert [symbol for symbol in symbols if "tiga::" not in symbol] == []


def test_library_needs_no_llvm_mpi_or_hdf5_to_load():
    needed = run(["ldd", PREFIX / "lib" / "libtiga.so"], check=True).stdout
    assert "libgomp" in needed
    assert not re.search(
        "libLLVM|libomp|libmpi|libhdf5|libfabric|libsodium|libmetis|libcuda|libnvrtc|libnccl",
        needed,
    )


def test_example_builds_against_the_installed_library(tmp_path):
    found = os.environ | {"PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
    flags = run(["pkg-config", "--cflags", "--libs", "tiga"], env=found, check=True).stdout
    source, program = ROOT / "examples" / "heat.cpp", tmp_path / "heat"
    run(["c++", "-std=c++23", source, *shlex.split(flags), "-o", program], check=True)

    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(9, 9))
    grid = sp.kron(sp.kron(line, line), line).tocsr()
    heat, steps = np.eye(1, 9**3)[0], 0
    while heat.max() > 0.01:
        heat, steps = heat + 0.02 * (grid @ heat - grid.sum(axis=1) * heat), steps + 1
    printed = run([*launcher(3), program, "grid:9x9x9"], check=True).stdout
    assert printed == f"cool after {steps} steps; the total heat is 1\n"
