"""tiga-run partition, and jobs whose ranks own scattered vertices."""

import json
import lzma
import re

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from conftest import run


def shuffled(matrix, seed=0):
    order = np.random.default_rng(seed).permutation(matrix.shape[0])
    return matrix.tocsr()[order][:, order]


def lattice(side=60):
    line = sp.diags_array([1.0, 2.0], offsets=[-1, 1], shape=(side, side))
    return shuffled(sp.kronsum(line, 3 * line))


def saved(tiga, matrix):
    scipy.io.mmwrite(tiga.folder / "a.mtx", matrix)
    return "a.mtx"


def report_of(tiga, *arguments, **options):
    tiga(*arguments, "--report", "report.json", **options)
    return json.loads((tiga.folder / "report.json").read_text())


@pytest.mark.parametrize("how", ["auto", "entities", "edges"])
def test_the_figures_are_those_of_the_parts(tiga, ranks, how):
    matrix = lattice()
    arguments = "partition", saved(tiga, matrix), "--as", "matrix", "--partition", how, "--parts", 7
    more = "--features", 3, "--dtype", "float32", "--output", "parts.csv"
    report = report_of(tiga, *arguments, *more, ranks=ranks)
    assert (tiga.folder / "parts.csv").read_text().startswith("id,part\n1,")
    part = np.loadtxt(tiga.folder / "parts.csv", int, delimiter=",", skiprows=1)[:, 1]
    rows, columns = matrix.nonzero()
    cut = part[rows] != part[columns]
    ghosts = np.bincount(np.unique([part[rows][cut], columns[cut]], axis=1)[0])
    peers = np.bincount(np.unique([part[rows][cut], part[columns][cut]], axis=1)[0])
    work = np.bincount(part[rows]) + 2 * np.bincount(part)
    assert report["partition"] == ("locality" if how == "auto" else how)
    assert (report["cut"], report["ghosts"]) == (cut.sum(), ghosts.sum())
    assert (report["halo_bytes"], report["most_halo_bytes"]) == (12 * sum(ghosts), 12 * max(ghosts))
    assert report["most_peers"] == peers.max()
    assert report["balance"] == pytest.approx(work.max() / work.mean())


def test_a_job_gets_the_halo_that_was_predicted(tiga):
    name = saved(tiga, lattice())
    predicted = report_of(tiga, "partition", name, "--as", "matrix", "--parts", 3)
    job = report_of(tiga, "propagate", name, ranks=3)
    assert (job["partition"], job["halo_bytes"]) == ("locality", predicted["halo_bytes"])


@pytest.mark.parametrize("given", ["x.npy", "x.csv"])
def test_files_keep_the_order_of_ids(tiga, ranks, given):
    matrix = lattice()
    x = np.random.default_rng(1).random((matrix.shape[0], 2))
    np.save(tiga.folder / "x.npy", x)
    np.savetxt(tiga.folder / "x.csv", np.c_[np.arange(len(x)) + 1, x][::-1], delimiter=",")
    arguments = "propagate", saved(tiga, matrix), "--steps", 2, "--input", f"x={given}"
    ids, values = tiga.result(*arguments, "--partition", "locality", "--deterministic", ranks=ranks)
    assert ids == list(range(1, len(x) + 1))
    np.testing.assert_allclose(values, matrix @ (matrix @ x), rtol=1e-12)
    assert np.array_equal(values, tiga.result(*arguments, "--deterministic")[1])


@pytest.mark.parametrize("graph", ["grid:1x1x3", "grid:2x2x9", "rmat:7"])
def test_more_parts_than_a_graph_can_fill(tiga, graph):
    for parts in (2, 9, 30, 500):
        printed = tiga("partition", graph, "--parts", parts, "--partition", "locality").stdout
        assert printed.startswith(f"parts       {parts}, by locality")


def undirected_graph(path):
    """From a METIS file without weights, or a compressed PACE file."""
    if path.suffix == ".graph":
        lists = [line.split() for line in path.read_text().splitlines()[1:]]
        ends = np.repeat(np.arange(len(lists)), list(map(len, lists))), np.concatenate(lists)
        ends = ends[0], ends[1].astype(int) - 1
    else:
        with lzma.open(path, "rt") as file:
            ends = np.loadtxt(file, int, comments=["c", "p"]).T - 1
    half = sp.coo_array((np.ones(len(ends[0])), tuple(ends)), (np.max(ends) + 1,) * 2)
    return (half + half.T).tocsr()


@pytest.mark.parametrize("name", ["fem/4elt.graph", "road/NY.gr.xz", "road/FLA.gr.xz"])
def test_the_cut_is_close_to_that_of_metis(tiga, data, full, name):
    if "FLA" in name and not full:
        pytest.skip("--full runs it")
    graph = shuffled(undirected_graph(data / name))
    lines = (" ".join(map(str, row + 1)) for row in np.split(graph.indices, graph.indptr[1:-1]))
    tiga.write("g.graph", f"{graph.shape[0]} {graph.nnz // 2}\n" + "\n".join(lines) + "\n")
    printed = run(["gpmetis", "g.graph", 8], cwd=tiga.folder, check=True).stdout
    report = report_of(tiga, "partition", "g.graph", "--parts", 8, ranks=2)
    assert report["cut"] / 2 <= 1.15 * int(re.search(r"Edgecut: (\d+)", printed)[1])
    assert report["balance"] <= 1.2


@pytest.mark.parametrize("how", ["auto", "locality"])
def test_no_rank_needs_half_of_the_file(tiga, full, how):
    """An edge list of 10^8 lines on 4 ranks, or in a quick run of 10^7."""
    vertices, degree = (2_000_000 if full else 200_000), 50
    ids = np.random.default_rng(0).permutation(vertices) + 10**7
    digits = np.char.encode(ids.astype(str)).astype("S8").view(np.uint8).reshape(vertices, 8)
    blank, end = (np.full((vertices, 1), ord(letter), np.uint8) for letter in " \n")
    with (tiga.folder / "big.txt").open("wb") as file:
        for step in range(1, degree + 1):
            kept = slice(step * 7)  # so that the degrees differ
            file.write(
                np.delete(np.hstack([digits, blank, np.roll(digits, step, 0), end]), kept, 0)
            )
    arguments = "pagerank", "big.txt", "--iterations", 3, "--partition", how
    idle = report_of(tiga, "pagerank", "rmat:4", ranks=4)["peak_rss_bytes"]
    report = report_of(tiga, *arguments, "--output", "4.h5", ranks=4)
    tiga(*arguments, "--output", "1.h5")
    assert report["peak_rss_bytes"] - idle < (tiga.folder / "big.txt").stat().st_size / 2
    assert report["halo_bytes"] >= 3 * 8 * report["ghosts"] > 0
    with h5py.File(tiga.folder / "4.h5") as found, h5py.File(tiga.folder / "1.h5") as expected:
        assert np.array_equal(found["id"], expected["id"])
        np.testing.assert_allclose(found["rank"], expected["rank"], rtol=1e-12)
    (tiga.folder / "big.txt").unlink()


@pytest.mark.parametrize("size", [3, 4])
def test_uneven_slices_reach_an_hdf5_file_every_time(tiga, size, full):
    """Each vertex has only loops, of its own number in all, and the first few have many."""
    loops = np.where(np.arange(5000) < 300, 64, 1)
    ids = np.repeat(np.arange(5000), loops)
    np.savetxt(tiga.folder / "loops.txt", np.c_[ids, ids, ids / loops[ids]], "%d %d %.17g")
    for _ in range(50 if full else 2):
        tiga("propagate", "loops.txt", "--partition", "edges", "--output", "x.h5", ranks=size)
        with h5py.File(tiga.folder / "x.h5") as file:
            assert file["x"][:].tolist() == file["id"][:].tolist() == list(range(5000))
        (tiga.folder / "x.h5").unlink()
