"""bfs, sssp, wcc and cg, against published results and SciPy."""

import json

import numpy as np
import pytest
import scipy.io

UNREACHED = float(2**63 - 1)


@pytest.mark.parametrize(("name", "source"), [("directed", 1), ("undirected", 2)])
def test_ldbc(tiga, data, ranks, name, source):
    stem = data / "graphalytics" / f"example-{name}"
    graph = f"{stem}.e", "--vertices", f"{stem}.v", *["--undirected"] * (name == "undirected")
    for command in ("bfs", "sssp", "wcc"):
        start = [] if command == "wcc" else ["--source", source]
        ids, values = tiga.result(command, *graph, *start, ranks=ranks)
        expected = np.loadtxt(f"{stem}-{command.upper()}")
        assert ids == expected[:, 0].tolist()
        np.testing.assert_allclose(values, expected[:, 1], rtol=1e-12)


@pytest.mark.parametrize(
    ("file", "source", "reached", "deepest", "depths", "components", "largest"),
    [
        ("snap/wiki-Vote.txt", 30, 2316, 5, 6920, 24, 7066),
        ("snap/cit-HepTh.rebuilt.txt.gz", 1001, 16498, 24, 129973, 143, 27400),
        ("road/NY.gr.xz", 1, 264346, 619, 90771609, 1, 264346),
        ("snap/soc-Slashdot0902.txt.gz", 0, 82168, 8, 259462, 1, 82168),
        ("snap/facebook_combined.txt.gz", 0, 4039, 6, 11428, 1, 4039),
        ("road/FLA.gr.xz", 1, 1070376, 1920, 1206725808, 1, 1070376),
        ("road/rome99.gr", 1, 3353, 47, 92781, 1, 3353),
    ],
)
def test_public_graphs(
    tiga, data, full, file, source, reached, deepest, depths, components, largest
):
    if not full and not any(name in file for name in ("wiki", "cit", "NY")):
        pytest.skip("for --full")
    graph = data / file, *["--undirected"] * ("facebook" in file)
    for ranks in (1, 2, 3) if full else (1, 3):
        depth = tiga.result("bfs", *graph, "--source", source, ranks=ranks)[1]
        depth = depth[depth != UNREACHED]
        assert (len(depth), depth.max(), depth.sum()) == (reached, deepest, depths)
        ids, labels = tiga.result("wcc", *graph, ranks=ranks)
        names, first, sizes = np.unique(labels, return_index=True, return_counts=True)
        assert (len(names), sizes.max()) == (components, largest)
        np.testing.assert_array_equal(names, np.array(ids)[first])


def test_distances_in_rome(tiga, data, ranks):
    distance = tiga.result("sssp", data / "road/rome99.gr", "--source", 1, ranks=ranks)[1]
    assert (distance.max(), distance.sum()) == (69102, 116006476)


def test_a_source_can_be_a_name(tiga, data):
    tiga("bfs", data / "csv/flights-airport.csv", "--source", "ABE", "--output", "d.csv", ranks=2)
    depth = np.loadtxt(tiga.folder / "d.csv", delimiter=",", skiprows=1, usecols=1)
    assert (sum(depth < UNREACHED), depth[depth < UNREACHED].sum()) == (304, 696)


@pytest.mark.parametrize("place", [["--memory", "9MiB"], ["--device", "cuda"]])
def test_paged_and_on_a_gpu(tiga, request, place):
    if "cuda" in place:
        request.getfixturevalue("gpu")
    graph = "rmat:9:2" if "cuda" in place else "rmat:16:3"
    source = tiga.result("pagerank", graph)[0][0]
    for command in (["wcc"], ["bfs", "--source", source]):
        expected = tiga.result(*command, graph)
        for ranks in (1, 3):
            np.testing.assert_equal(tiga.result(*command, graph, *place, ranks=ranks), expected)


@pytest.mark.parametrize(
    ("name", "preconditioner", "steps"),
    [
        ("bcsstk13", "jacobi", 1360),
        ("494_bus", "jacobi", 393),
        ("494_bus", "none", 1145),
        ("pts5ldd03", "jacobi", 36),
    ],
)
def test_cg(tiga, data, ranks, name, preconditioner, steps):
    file = data / "mtx" / f"{name}.mtx"
    options = "--preconditioner", preconditioner, "--report", "r.json"
    x = tiga.result("cg", file, *options, ranks=ranks)[1]
    matrix = scipy.io.mmread(file).tocsr()
    b = matrix @ np.ones(len(x))
    assert np.linalg.norm(b - matrix @ x) < 1.1e-8 * np.linalg.norm(b)
    assert json.loads((tiga.folder / "r.json").read_text())["iterations"] == pytest.approx(
        steps, rel=0.05
    )


def test_cg_takes_a_right_hand_side(tiga):
    tiga.write("a.txt", "1 1 2\n1 2 1\n2 1 1\n2 2 3\n")
    for b, x in (("1 4\n2 7\n", [1, 2]), ("1 0\n2 0\n", [0, 0])):
        found = tiga.result("cg", "a.txt", "--input", "b=" + tiga.write("b.txt", b))[1]
        np.testing.assert_allclose(found, x)


@pytest.mark.parametrize(
    ("edges", "arguments", "status", "cause"),
    [
        ("1 2 1\n2 3 -0.5\n", ["sssp", "--source", 1], 2, "has the weight -0.5"),
        ("1 2\n", ["bfs", "--source", 7], 2, "no such vertex"),
        ("1 2\n", ["sssp", "--source", "a"], 2, "no such vertex"),
        ("1 2\n", ["bfs"], 2, "needs --source"),
        ("1 1 1\n1 2 -3\n2 1 -3\n2 2 1\n", ["cg"], 1, "broke down in step 1"),
        ("1 2 1\n2 1 1\n", ["cg"], 1, "has 0 on its diagonal"),
        (
            "1 1 1\n2 2 9\n",
            ["cg", "--preconditioner", "none", "--max-iterations", 1],
            1,
            "not converge",
        ),
    ],
)
def test_errors(tiga, edges, arguments, status, cause):
    graph = tiga.write("g.txt", edges)
    assert cause in tiga.error(*arguments, graph, "--output", "o.csv", status=status, ranks=2)
