"""What tiga-run computes, against published answers and SciPy."""

import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import gmres

SNAP = {
    "wiki-Vote.txt": (7115, 103689),
    "cit-HepTh.rebuilt.txt.gz": (27770, 352807),
    "soc-Slashdot0902.txt.gz": (82168, 948464),
    "facebook_combined.txt.gz": (4039, 2 * 88234),
}


def solved_pagerank(edges):
    """Not an iteration: the ranks are proportional to the solution of (I - d P) r = 1."""
    ids, places = np.unique(edges, return_inverse=True)
    sources, targets = places.reshape(edges.shape).T
    size = len(ids)
    shares = 1 / np.bincount(sources, minlength=size)[sources]
    walk = sp.csr_array((shares, (targets, sources)), (size, size))
    ranks, status = gmres(sp.eye_array(size) - 0.85 * walk, np.ones(size), rtol=1e-13, maxiter=100)
    assert status == 0
    return ids.tolist(), ranks / ranks.sum()


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_ldbc_pagerank(tiga, data, ranks, kind):
    stem = data / "graphalytics" / f"example-{kind}"
    options = ["--vertices", f"{stem}.v", "--iterations", 2] + ["--undirected"] * (kind[0] == "u")
    ids, values = tiga.result("pagerank", f"{stem}.e", *options, ranks=ranks)
    expected = np.loadtxt(f"{stem}-PR")
    assert ids == expected[:, 0].tolist()
    np.testing.assert_allclose(values, expected[:, 1], rtol=1e-12)


@pytest.mark.parametrize("name", SNAP)
def test_snap_pagerank(tiga, data, ranks, name):
    edges = np.loadtxt(data / "snap" / name, np.int64)
    options = ["--report", "report.json"]
    if name.startswith("facebook"):
        edges, options = np.vstack([edges, edges[:, ::-1]]), [*options, "--undirected"]
    expected_ids, expected = solved_pagerank(edges)
    ids, values = tiga.result("pagerank", data / "snap" / name, *options, ranks=ranks)
    assert ids == expected_ids
    assert np.abs(values - expected).sum() < 1e-8
    report = json.loads((tiga.folder / "report.json").read_text())
    assert (report["vertices"], report["edges"]) == SNAP[name]

    single = tiga.result("pagerank", data / "snap" / name, *options, "--dtype=float32", ranks=ranks)
    assert np.abs(single[1] - expected).sum() < 1e-4


def test_ranks_that_own_nothing(tiga):
    tiga.write("base.txt", "0 0 2\n2 0 3\n1 1 4\n0 2 5\n1 2 6\n")
    tiga.write("x.csv", "0,1\n1,2\n2,3\n")
    tiga.write("one.txt", "0 1\n")
    tiga.write("y.csv", "0,3\n1,0\n")
    for ranks in (1, 2, 3, 5, 8):
        base = tiga.result("propagate", "base.txt", "--input", "x=x.csv", ranks=ranks)
        assert base[1].tolist() == [11, 8, 17]
        one = tiga.result("propagate", "one.txt", "--input", "x=y.csv", ranks=ranks)
        assert one[1].tolist() == [0, 3]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("width", [1, 5])
def test_deterministic_is_the_fold_in_line_order(tiga, ranks, dtype, width):
    rng = np.random.default_rng(width)
    size, count = 500, 30_000
    sources, targets = rng.integers(size, size=count), size * rng.random(count) ** 3
    targets = targets.astype(int)
    weights = rng.normal(size=count) * 10.0 ** rng.integers(-3, 3, count)
    x = rng.normal(size=(size, width)).astype(dtype)
    lines = zip(sources.tolist(), targets.tolist(), weights.tolist(), strict=True)
    tiga.write("graph.txt", "".join(f"{u} {v} {weight!r}\n" for u, v, weight in lines))
    np.save(tiga.folder / "x.npy", x.squeeze())
    for _ in range(3):
        x, messages = np.zeros_like(x), weights.astype(dtype)[:, None] * x[sources]
        np.add.at(x, targets, messages)  # unbuffered, so it adds in order

    options = "--steps", 3, "--input", "x=x.npy", "--dtype", dtype, "--deterministic"
    for partition in ("edges", "entities"):
        result = tiga.result(
            "propagate", "graph.txt", *options, "--partition", partition, ranks=ranks
        )
        assert result[1].astype(dtype).tobytes() == x.tobytes()


def test_deterministic_on_real_graphs(tiga, data, ranks):
    for graph in (data / "mtx" / "bcsstk13.mtx", data / "snap" / "cit-HepTh.rebuilt.txt.gz"):
        command = (
            "propagate",
            graph,
            "--steps",
            12 if graph.suffix == ".gz" else 2,
            "--deterministic",
        )
        command += ("--dtype", "float32")
        one = tiga.result(*command, "--threads", 1)[1]
        assert np.isfinite(one).all()
        assert tiga.result(*command, "--threads", 3, ranks=ranks)[1].tobytes() == one.tobytes()


def test_every_matrix_reads_as_in_scipy(tiga, data, ranks):
    paths = sorted(data.glob("mtx*/*.mtx"))
    assert len(paths) > 25
    for path in paths:
        matrix = scipy.io.mmread(path)
        rows, columns = matrix.shape
        stored = matrix.nnz if sp.issparse(matrix) else matrix.size
        if not sp.issparse(matrix) and "skew-symmetric" in path.read_text().splitlines()[0]:
            stored -= rows  # the file has no diagonal
        if rows != columns or np.iscomplexobj(matrix):
            printed = tiga("info", path, "--as", "matrix", ranks=ranks).stdout
            assert f"vertices    {rows}\n" in printed, path
            assert f"edges       {stored}\n" in printed, path
            continue
        x = np.random.default_rng(0).normal(size=(rows, 2))
        np.save(tiga.folder / "x.npy", x)
        options = "--input", "x=x.npy", "--report", "report.json"
        ids, values = tiga.result("propagate", path, *options, ranks=ranks)
        assert ids == list(range(1, rows + 1))
        assert (np.abs(values - matrix @ x) <= 1e-13 * (abs(matrix) @ np.abs(x))).all(), path
        assert json.loads((tiga.folder / "report.json").read_text())["edges"] == stored, path


def test_grid_is_the_27_point_stencil(tiga, ranks):
    lines = [sp.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)) for n in (4, 5, 30)]
    matrix = sp.kron(sp.kron(lines[0], lines[1]), lines[2]).tocsr()
    x = np.random.default_rng(0).integers(9, size=600)
    np.save(tiga.folder / "x.npy", x)
    result = tiga.result(
        "propagate", "grid:4x5x30", "--steps", 2, "--input", "x=x.npy", ranks=ranks
    )
    assert result[1].tolist() == (matrix @ (matrix @ x)).tolist()
    wide = tiga.result("propagate", "grid:4x5x30", "--features", 3, ranks=ranks)[1]
    assert wide.tolist() == (matrix @ np.ones((600, 3))).tolist()


def test_rmat_has_graph500_degrees_on_any_ranks(tiga, ranks):
    scale, edges = 17, 16 << 17
    degrees = tiga.result("propagate", f"rmat:{scale}", ranks=ranks)[1]
    assert (len(degrees), degrees.sum()) == (1 << scale, edges)
    # An edge ends in a vertex that has k ones in its unshuffled id with odds 0.76^(scale-k) 0.24^k.
    ones = np.array([number.bit_count() for number in range(1 << scale)])
    means = edges * 0.76 ** (scale - ones) * 0.24**ones
    assert degrees.max() == pytest.approx(means.max(), rel=0.03)
    assert (degrees == 0).sum() == pytest.approx(np.exp(-means).sum(), rel=0.02)
    assert abs(np.corrcoef(degrees, means)[0, 1]) < 0.05

    twice = "propagate", f"rmat:{scale}", "--steps", 2
    assert (tiga.result(*twice, ranks=ranks)[1] == tiga.result(*twice, "--deterministic")[1]).all()
    assert (tiga.result("propagate", f"rmat:{scale}:16:2")[1] != degrees).any()


def test_memory_is_bounded_and_falls_with_ranks(tiga, full):
    def report(graph, ranks):
        tiga("pagerank", graph, "--iterations", 2, "--report", "report.json", ranks=ranks)
        return json.loads((tiga.folder / "report.json").read_text())

    peaks = []
    for ranks in (1, 2, 3, 5, 8) if full else (1, 3):
        job = report("rmat:22" if full else "rmat:20", ranks)
        peaks.append(job["peak_rss_bytes"] - report("grid:1x1x1", ranks)["peak_rss_bytes"])
        assert peaks[-1] * ranks <= 24 * job["edges"] + 64 * (job["vertices"] + job["ghosts"])
    assert peaks == sorted(peaks, reverse=True)
