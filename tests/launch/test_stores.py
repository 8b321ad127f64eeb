"""Stores and budgets, through tiga-run."""

import json
import os
import re
import shutil
import signal

import h5py
import numpy as np
import pytest
import scipy.sparse
from conftest import run

MIB = 1 << 20


def write_edges(tiga, vertices, edges, hub=0):
    """Ids are sparse, and with `hub` that many more edges end in one vertex."""
    random = np.random.default_rng(vertices)
    sources = (vertices * random.random(edges + hub) ** 3).astype(int)
    rows = random.permutation(np.append(random.integers(vertices, size=edges), [7] * hub)).astype(
        int
    )
    sources[:vertices] = range(vertices)
    weights = random.integers(1, 9, edges + hub)
    lines = map(
        "{} {} {}\n".format, *(a.tolist() for a in (3 * sources + 5, 3 * rows + 5, weights))
    )
    tiga.write("g.txt", "".join(lines))
    return scipy.sparse.csr_array((weights * 1.0, (rows, sources)), (vertices, vertices))


def report(tiga, *arguments, **options):
    tiga(*arguments, "--report", "report.json", **options)
    return json.loads((tiga.folder / "report.json").read_text())


def computed(tiga, *arguments, **options):
    figures = report(tiga, *arguments, "--output", "out.h5", **options)
    with h5py.File(tiga.folder / "out.h5") as file:
        return file["x" if "x" in file else "rank"][:], figures


def test_numpy_reads_what_convert_wrote(tiga):
    tiga.write("g.txt", "30 20 1.5\n10 20 2.5\n20 10 3.5\n30 20 4.5\n")
    tiga(
        "convert", "g.txt", "new/g.gfg", "--input", "x=" + tiga.write("x.txt", "20 2\n10 1\n30 3\n")
    )
    store = tiga.folder / "new/g.gfg"
    manifest = json.loads((store / "manifest.json").read_text())
    assert (manifest["format"], manifest["num_dst"], manifest["num_edges"]) == (
        "tiga.gfg.csr.v2",
        3,
        4,
    )
    assert np.fromfile(store / "row_ptr.bin", "<i4").tolist() == [0, 1, 4, 4]
    assert np.fromfile(store / "col_idx.bin", "<i4").tolist() == [1, 2, 0, 2]
    assert np.fromfile(store / "fields/edge.weight.bin").tolist() == [3.5, 1.5, 2.5, 4.5]
    ids, values = tiga.result("propagate", store)
    assert (ids, values.tolist()) == ([10, 20, 30], [7, 20.5, 0])


def test_paging_gives_the_result_of_scipy(tiga, ranks):
    matrix = write_edges(tiga, 20_000, 500_000, hub=700_000)
    tiga("convert", "g.txt", "g.gfg", "--memory", "12MiB")
    np.save(tiga.folder / "x.npy", x := np.random.default_rng(0).integers(9, size=(20_000, 3)))
    for graph in ("g.gfg", "g.txt")[: 1 + (ranks < 5)]:
        arguments = "propagate", graph, "--input", "x=x.npy", "--steps", 2, "--memory", "12MiB"
        values, figures = computed(tiga, *arguments, ranks=ranks)
        np.testing.assert_array_equal(values, matrix @ (matrix @ x))
        assert figures["pages"] > 1
    ranking = "pagerank", "g.gfg", "--iterations", 4
    paged, _ = computed(tiga, *ranking, "--memory", "12MiB", ranks=ranks)
    np.testing.assert_allclose(
        paged, computed(tiga, "pagerank", "g.txt", *ranking[2:])[0], rtol=1e-10
    )
    np.testing.assert_allclose(paged, computed(tiga, *ranking, ranks=ranks)[0], rtol=1e-10)


def test_wide_fields_pass_in_blocks(tiga):
    matrix = write_edges(tiga, 40_000, 400_000, hub=100_000)
    tiga("convert", "g.txt", "g.gfg")
    np.save(tiga.folder / "x.npy", x := np.random.default_rng(0).integers(9, size=(40_000, 40)))
    values, figures = computed(
        tiga, "propagate", "g.gfg", "--input", "x=x.npy", "--memory", "12MiB"
    )
    np.testing.assert_array_equal(values, matrix @ x)
    assert figures["bytes_read"] < 16 * x.nbytes


@pytest.mark.parametrize("budget", [[], ["--memory", "10MiB"]])
def test_a_hub_keeps_its_small_terms(tiga, budget):
    """One running float32 sum would stay at 1."""
    tiga.write("g.txt", "0 0 1\n" + "0 0 5e-8\n" * 400_000)
    for features in (1, 3):
        sums = tiga.result(
            "propagate", "g.txt", "--dtype", "float32", "--features", features, *budget
        )
        np.testing.assert_allclose(sums[1], 1.02, rtol=3e-4)


def test_peak_memory_follows_the_budget(tiga):
    budget = "--memory", "20MiB", "--threads", 2
    idle = report(tiga, "convert", "rmat:4", "small.gfg", *budget)["peak_rss_bytes"]
    assert report(tiga, "convert", "rmat:18", "g.gfg", *budget)["peak_rss_bytes"] < idle + 25 * MIB
    for command in (["pagerank", "--iterations", 3], ["propagate", "--features", 16, "--steps", 2]):
        whole, _ = computed(tiga, *command, "rmat:18")
        for store in ("small.gfg", "g.gfg"):  # so that neither run below starts the compiler
            computed(tiga, *command, store, *budget)
        idle = computed(tiga, *command, "small.gfg", *budget)[1]["peak_rss_bytes"]
        paged, figures = computed(tiga, *command, "g.gfg", *budget)
        np.testing.assert_allclose(paged, whole, rtol=1e-10)
        assert figures["peak_rss_bytes"] < idle + 25 * MIB


def test_too_small_a_budget_names_the_minimum(tiga):
    message = tiga.error("pagerank", "rmat:17:1", "--memory", "1MiB")
    [least] = re.findall(r"the minimum is (\d+) MiB", message)
    tiga("pagerank", "rmat:17:1", "--iterations", 2, "--memory", f"{least}MiB")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["convert", "a.mtx", "new.gfg"], "give --as graph"),
        (["convert", "rmat:3", "g.gfg"], "it exists"),
        (["convert", "rmat:3"], "the store to write"),
        (["convert", "rmat:3", "new.gfg", "--input", "x=missing.npy"], "missing.npy"),
        (["info", "g.gfg", "--undirected"], "read as it was converted"),
        (["info", "g.gfg", "--report", "g.gfg/manifest.json"], "already reads"),
        (["info", "g.gfg/prepared"], "is not a store"),
        (["info", "g.gfg", "--memory", "lots"], "must be a size"),
    ],
)
def test_wrong_usage(tiga, arguments, cause):
    tiga.write("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n")
    tiga("convert", "rmat:3", "g.gfg")
    assert cause in tiga.error(*arguments)


def test_the_prepared_layout_is_a_cache(tiga):
    tiga("convert", "rmat:16", "g.gfg")
    ranking = "pagerank", "g.gfg", "--iterations", 8, "--memory", "16MiB"
    prepared, with_it = computed(tiga, *ranking)
    shutil.rmtree(tiga.folder / "g.gfg/prepared")
    plain, without = computed(tiga, *ranking)
    np.testing.assert_allclose(prepared, plain, rtol=1e-10)
    assert with_it["bytes_read"] < 0.8 * without["bytes_read"]


@pytest.mark.parametrize("fault", ["error", "kill"])
def test_a_store_is_whole_or_absent(tiga, faults, fault):
    expected = tiga.result("propagate", "rmat:4")[1]
    for call in range(1, 200):
        variables = {"LD_PRELOAD": faults, "FAULT_AT": str(call), "FAULT": fault}
        folder = tiga.folder / str(call)
        folder.mkdir()
        command = tiga.program, "convert", "rmat:4", folder / "g.gfg", "--memory", "16MiB"
        done = run(command, env=os.environ | variables)
        if (folder / "g.gfg").exists():
            np.testing.assert_array_equal(tiga.result("propagate", folder / "g.gfg")[1], expected)
        if done.returncode == 0:
            break
        if fault == "kill":
            assert done.returncode == -signal.SIGKILL
        else:
            assert (done.returncode, "No space left" in done.stderr) == (1, True)
            assert set(os.listdir(folder)) <= {"g.gfg"}
    assert 20 < call < 199


@pytest.mark.parametrize("budget", ["", "--memory 10MiB"])
def test_a_full_disk_leaves_nothing(tiga, budget):
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=600k small . && cd $PWD"
    if run([*mounted, mount], cwd=tiga.folder).returncode != 0:
        pytest.skip("a small file system cannot be mounted here")
    script = f'{mount}; "$0" convert rmat:14 g.gfg {budget}; echo $?; ls -A'
    done = run([*mounted, script, tiga.program], cwd=tiga.folder)
    assert (done.stdout, "No space left" in done.stderr) == ("1\n", True)


def test_strict_sums_have_the_same_bits_in_pages(tiga):
    write_edges(tiga, 5000, 100_000, hub=300_000)
    np.save(tiga.folder / "x.npy", np.random.default_rng(0).random(5000))
    strict = "propagate", "g.txt", "--input", "x=x.npy", "--deterministic", "--dtype", "float32"
    whole, _ = computed(tiga, *strict)
    for ranks in (1, 3):
        paged, figures = computed(tiga, *strict, "--memory", "10MiB", ranks=ranks)
        assert (paged.tobytes(), figures["pages"] > 1) == (whole.tobytes(), True)


@pytest.mark.parametrize(
    "command", [["pagerank", "--iterations", 3], ["propagate", "--features", 2]]
)
def test_paging_on_a_gpu(tiga, gpu, command):
    paged, figures = computed(tiga, *command, "rmat:13:100", "--memory", "9MiB", "--device", "cuda")
    np.testing.assert_allclose(paged, computed(tiga, *command, "rmat:13:100")[0], rtol=1e-10)
    assert (figures["backend"], figures["pages"] > 1) == ("cuda-nvrtc", True)


@pytest.mark.parametrize(
    "reading",
    [
        ["a.mtx", "--as", "matrix"],
        ["g.txt", "--undirected", "--vertices", "listed.txt"],
        ["g.h5"],
        ["g.graph"],
        ["grid:3x2x2"],
    ],
)
def test_a_store_gives_what_its_input_does(tiga, reading):
    tiga.write("a.mtx", "%%MatrixMarket matrix coordinate real skew-symmetric\n3 3 1\n2 1 5\n")
    tiga.write("g.txt", f"1 {2**64 - 1} 2\n9 1 3\n9 9 4\n")
    tiga.write("listed.txt", f"1\n4\n9\n{2**64 - 1}\n")
    tiga.write("g.graph", "3 1\n2\n1\n\n")
    with h5py.File(tiga.folder / "g.h5", "w") as file:
        file["source"], file["target"] = [4, 8, 8], [8, 6, 8]
    tiga("convert", reading[0], "g.gfg", *reading[1:])
    np.testing.assert_equal(
        tiga.result("propagate", "g.gfg", ranks=3), tiga.result("propagate", *reading)
    )
