"""--input, --output, --report and --trace."""

import json
import os
import resource

import h5py
import numpy as np
import pytest

GRAPH = "10 10 2\n30 10 3\n20 20 4\n10 30 5\n20 30 6\n"
X = np.array([[1, 10], [2, 20], [3, 30]])
PRODUCT = [[11, 110], [8, 80], [17, 170]]
PROPAGATE = "propagate", "graph.txt"


@pytest.fixture(autouse=True)
def graph(tiga):
    tiga.write("graph.txt", GRAPH)


def test_every_input_form(tiga, ranks):
    np.save(tiga.folder / "plain.npy", X.astype(np.float32))
    np.save(tiga.folder / "odd.npy", np.asfortranarray(X.astype(">i2")))
    with h5py.File(tiga.folder / "x.h5", "w") as file:
        file.create_dataset("group/x", data=X, compression="gzip")
    tiga.write("x.csv", "id,x_0,x_1\r\n30,3,30\r\n10,1,10\r\n20,2,20\r\n")
    tiga.write("pandas.csv", ",a,b,ID\n0,1,10,10\n1,2,20,20\n2,3,30,30\n")
    for name in ("plain.npy", "odd.npy", "x.h5:/group/x", "x.csv", "pandas.csv"):
        assert tiga.result(*PROPAGATE, "--input", f"x={name}", ranks=ranks)[1].tolist() == PRODUCT


def test_wrong_inputs(tiga, ranks):
    np.save(tiga.folder / "short.npy", X[:2])
    np.save(tiga.folder / "complex.npy", X * 1j)
    tiga.write("cut.npy", (tiga.folder / "short.npy").read_bytes()[:-1])
    h5py.File(tiga.folder / "x.h5", "w").close()
    causes = {
        tiga.write("missing.csv", "10,1\n30,3\n"): "missing.csv has no value for vertex 20",
        tiga.write(
            "twice.csv", "10,1\n20,2\n10,1\n"
        ): "line 3: vertex 10 already has a value, on line 1",
        tiga.write("unknown.csv", "10,1\n25,2\n"): "line 2: the graph has no vertex 25",
        "short.npy": "has the shape [2, 2], but must have",
        "complex.npy": "has the dtype '<c16'",
        "cut.npy": "its size does not fit its header",
        "x.h5": "name the dataset",
        "x.h5:/x": "cannot read x.h5:/x: object 'x' doesn't exist",
        "absent.npy": "cannot read absent.npy: No such file or directory",
    }
    for name, cause in causes.items():
        assert cause in tiga.error(*PROPAGATE, "--input", f"x={name}", ranks=ranks)


def test_every_output_form(tiga, ranks):
    tiga(*PROPAGATE, "--output", "y.csv", ranks=ranks)
    assert (tiga.folder / "y.csv").read_text() == "id,x\n10,5\n20,4\n30,11\n"
    tiga(*PROPAGATE, "--output", "y.csv", "--features", 2, ranks=ranks)
    assert (tiga.folder / "y.csv").read_text() == "id,x_0,x_1\n10,5,5\n20,4,4\n30,11,11\n"
    tiga(*PROPAGATE, "--output", "y.txt", ranks=ranks)
    assert (tiga.folder / "y.txt").read_text() == "10 5\n20 4\n30 11\n"


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_hdf5_from_five_ranks(tiga, dtype):
    np.save(tiga.folder / "x.npy", X)
    tiga(*PROPAGATE, "--input", "x=x.npy", "--dtype", dtype, "--output", "y.h5", ranks=5)
    with h5py.File(tiga.folder / "y.h5") as file:
        assert file["id"][:].tolist() == [10, 20, 30]
        assert (file["x"].dtype, file["x"][:].tolist()) == (dtype, PRODUCT)


def test_large_outputs_keep_every_bit(tiga, ranks):
    x = np.random.default_rng(0).integers(2**63, size=(40**3, 70)).view(float)
    x[~np.isfinite(x)] = 0
    x[0, :3] = np.inf, -np.inf, np.nan
    np.save(tiga.folder / "x.npy", x)
    unchanged = "propagate", "grid:40x40x40", "--steps", 0
    tiga(*unchanged, "--input", "x=x.npy", "--output", "y.csv", ranks=ranks)
    with (tiga.folder / "y.csv").open() as file:
        file.readline()
        assert file.readline().startswith("0,Infinity,-Infinity,NaN,")
    tiga(*unchanged, "--input", "x=y.csv", "--output", "y.h5", ranks=ranks)
    with h5py.File(tiga.folder / "y.h5") as file:
        np.testing.assert_array_equal(file["x"], x)


@pytest.mark.parametrize("option", ["--output", "--report", "--trace"])
def test_an_unwritable_path_is_found_before_the_graph_is_read(tiga, ranks, option):
    message = tiga.error("pagerank", "absent.txt", option, "nowhere/y.csv", ranks=ranks)
    assert message == "cannot write nowhere/y.csv: No such file or directory"


def test_wrong_outputs(tiga, ranks):
    (tiga.folder / "folder.csv").mkdir()
    os.link(tiga.folder / "graph.txt", tiga.folder / "link.txt")
    for options, cause in (
        (["--output", "folder.csv"], "Is a directory"),
        (["--output", "y.json"], "must end in .csv, .txt or .h5"),
        (["--output", "link.txt"], "already reads or writes that file"),
        (["--output", "y.txt", "--report", "./y.txt"], "already reads or writes that file"),
        (["--output", "x.h5", "--input", "x=x.h5:/x"], "already reads or writes that file"),
    ):
        assert cause in tiga.error(*PROPAGATE, *options, ranks=ranks)


@pytest.mark.parametrize("name", ["y.csv", "y.h5"])
def test_a_write_that_fails_halfway_keeps_the_earlier_file(tiga, ranks, name):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20, 16 << 20))

    arguments = "pagerank", "rmat:21:1", "--iterations", 1, "--output", tiga.write(name, "kept")
    message = tiga.error(*arguments, ranks=ranks, status=1, preexec_fn=limit_files)
    assert message == f"cannot write {name}: File too large"


def test_report_and_trace(tiga):
    files = "--report", "report.json", "--trace", "trace.json"
    tiga(*PROPAGATE, "--steps", 4, "--partition", "entities", *files, ranks=2)
    report = json.loads((tiga.folder / "report.json").read_text())
    # Rank 0 owns 10 and 20 and needs 30, and rank 1 needs both of those.
    expected = {"vertices": 3, "edges": 5, "ranks": 2, "iterations": 4, "pages": 1, "ghosts": 3}
    expected |= {"backend": "cpu-llvm-jit", "transport": "mpi", "halo_bytes": 4 * 3 * 8}
    assert {key: report[key] for key in expected} == expected
    assert list(report["seconds"]) == ["load", "prepare", "compile", "compute", "write"]

    events = json.loads((tiga.folder / "trace.json").read_text())["traceEvents"]
    for rank in (0, 1):
        spans = [event for event in events if event["ph"] == "X" and event["pid"] == rank]
        step = ["pack", "exchange", "interior", "unpack", "boundary"]
        started = [span["name"] for span in sorted(spans, key=lambda span: span["ts"])]
        assert [name for name in started if name in step] == 4 * step
