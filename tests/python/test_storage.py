"""Stores, snapshots, paged calls and budgets."""

import json
import os
import shutil
import struct
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT, run
from kernels import Variance, Weighted, kernel

import tiga as tg

STORED = ROOT / "tests/storage/stored"
SOURCES, ROWS, WEIGHTS = [2, 0, 1, 2], [1, 1, 0, 2], [1.0, 2.0, 4.0, 8.0]


def random_graph(nodes=40, edges=300, hub=0):
    random = np.random.default_rng(edges)
    rows = np.append(random.integers(nodes - 3, size=edges), [5] * hub).astype(np.int64)
    sources = random.integers(nodes, size=edges + hub)
    return tg.Graph.from_coo(sources, rows, num_src=nodes, num_dst=nodes, edge_order="input")


def paged(graph, folder, **options):
    tg.save(graph, folder / "g.gfg", **options)
    return tg.load(folder / "g.gfg")


def with_gradients(chosen, graph, **options):
    torch.manual_seed(1)
    shapes = (graph.schema.num_src, 2), (graph.num_edges,), ()
    x, w, a = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    y = chosen(graph=graph, ndata={"x": x}, edge={"w": w}, a=a, **options)
    return y, *torch.autograd.grad(y.nan_to_num(0, 0, 0).square().sum(), (x, w, a))


def message(src, dst, edge, a):
    return a * edge.w * src.x + dst.x


KERNELS = {
    "sum": kernel(message),
    "max": kernel(message, tg.max()),
    "mean": kernel(message, tg.mean()),
    "variance": kernel(message, Variance()),
    "product": kernel(lambda src, dst, edge, a: 1 + 1e-4 * a * edge.w * src.x, tg.prod()),
    "softmax": kernel(lambda src, dst, edge, a: (a * edge.w, src.x), tg.online_softmax()),
}


@pytest.mark.parametrize("name", KERNELS)
def test_paged_calls_equal_those_in_memory(tmp_path, name):
    graph = random_graph()
    expected = with_gradients(KERNELS[name], graph)
    stored = paged(graph, tmp_path)
    for options in ({}, {"page_rows": 7}, {"page_rows": 1, "prefetch": False}):
        torch.testing.assert_close(
            with_gradients(KERNELS[name], stored, **options), expected, equal_nan=True
        )


def test_paging_on_a_gpu(tmp_path, gpu):
    graph, random = random_graph(), np.random.default_rng(0)
    x, w = random.random((40, 2)), random.random(300)
    tg.save(graph, tmp_path / "g", fields={"src": {"x": x}, "edge": {"w": w}})

    def values(device):
        stored = tg.load(tmp_path / "g", device=device)
        src, edge = (stored.fields(role, requires_grad=True) for role in ("src", "edge"))
        y = Weighted()(graph=stored, src=src, dst={}, edge=edge, page_rows=9)
        return [
            each.to_numpy() for each in (y, *tg.autograd.grad((y * y).sum(), [src["x"], edge["w"]]))
        ]

    for ours, expected in zip(values("cuda"), values("cpu"), strict=True):
        np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize("name", KERNELS)
def test_a_row_can_exceed_a_page(tmp_path, name):
    graph = random_graph(hub=30_000)
    stored = paged(graph, tmp_path)
    expected = with_gradients(KERNELS[name], graph)
    random = np.random.default_rng(0)
    fields = {
        "ndata": {"x": random.random((40, 2))},
        "edge": {"w": random.random(graph.num_edges)},
        "a": 0.5,
    }
    with tg.execution(memory={"ram": "64 KiB"}):
        small = KERNELS[name](graph=stored, **fields)
    np.testing.assert_allclose(small, KERNELS[name](graph=graph, **fields))
    with tg.execution(memory={"ram": "1 MiB"}):
        torch.testing.assert_close(with_gradients(KERNELS[name], stored), expected, equal_nan=True)


def test_fields_and_results_beyond_the_budget_stay_on_disk(tmp_path):
    graph, random = random_graph(4000, 30_000), np.random.default_rng(0)
    x, w = random.random((4000, 64)), random.random(30_000)
    stored = paged(graph, tmp_path, fields={"src": {"x": x}, "edge": {"w": w}})

    def values(graph, x, w):
        y = Weighted()(graph=graph, src={"x": x}, dst={}, edge={"w": w})
        return [each.realize() for each in (y, *tg.autograd.grad((y * y).sum(), [x, w]))]

    with tg.execution(memory={"ram": "1 MiB"}, spill_dir=tmp_path) as run:
        fields = [stored.fields(role, requires_grad=True) for role in ("src", "edge")]
        results = values(stored, fields[0]["x"], fields[1]["w"])
    assert not results[0].residency["resident"]
    assert 0 < run.memory_report()["peak_bytes"]["ram"] <= 1 << 20 < x.nbytes
    expected = values(graph, *(tg.tensor(each, requires_grad=True) for each in (x, w)))
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy())


def test_an_operation_across_rows_is_refused(tmp_path):
    across = kernel(lambda src, dst, edge: src.x - src.x.mean(0))
    with pytest.raises(ValueError, match="only some rows"):
        across(graph=paged(random_graph(), tmp_path), ndata={"x": torch.ones(40)})


def result_of(path):
    graph = tg.load(path)
    y = Weighted()(graph=graph, src=graph.fields("src"), dst={}, edge=graph.fields("edge"))
    return y.tolist(), graph.ids.tolist()


def test_what_earlier_versions_stored():
    assert result_of(STORED / "saved.gfg") == ([40, 102, 800], [0, 1, 2])
    assert tg.load(STORED / "saved.gfg").fields("edge")["w"].tolist() == WEIGHTS
    converted = tg.Graph.read(STORED / "converted.gfg")
    assert converted.ids.tolist() == [10, 20, 40]
    assert converted.fields("edge")["weight"].tolist() == [4, 1, 2, 8]
    assert tg.load(STORED / "converted.gfg").paged_page(1, 3) == ((0, 2, 3), (2, 0, 2), 1)
    assert tg.load(STORED / "named.gfg").ids == ["a", "b c"]
    assert tg.load(STORED / "value.tga").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["saved.gfg", "converted.gfg", "value.tga"])
def test_damage_gives_an_error_or_the_right_answer(tmp_path, name):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    path = tmp_path / name
    plain = kernel(lambda src, dst, edge: src.x)

    def content():
        value = tg.load(path)
        if isinstance(value, tg.Tensor):
            return value.tolist(), value.dtype
        fields = [x.tolist() for role in ("src", "edge") for x in value.fields(role).values()]
        sums = plain(graph=value, ndata={"x": np.array([1.0, 10, 100])})
        return value.paged_rows(0, 3), value.ids.tolist(), fields, sums.tolist()

    expected = content()
    for file in [path] if path.is_file() else [f for f in path.rglob("*") if f.is_file()]:
        whole, noticed = file.read_bytes(), 0
        flipped = [
            whole[:at] + bytes([byte ^ 1 << at % 8]) + whole[at + 1 :]
            for at, byte in enumerate(whole)
        ]
        for damaged in flipped + [whole[:size] for size in range(0, len(whole), 3)]:
            file.write_bytes(damaged)
            try:
                assert content() == expected
            except ValueError:
                noticed += 1
        assert noticed or file.name == "out_degrees.bin"
        file.write_bytes(whole)


def write_plain_store(folder, starts=(0, 2, 3), sources=(0, 1, 1), **keys):
    """As a writer that knows nothing of checksums would."""
    folder.mkdir()
    np.array(starts, "<i8").tofile(folder / "row_ptr.bin")
    np.array(sources, "<i8").tofile(folder / "col_idx.bin")
    sizes = {"num_src": 2, "num_dst": 2, "num_edges": 3, "index_dtype": "int64"}
    (folder / "manifest.json").write_text(json.dumps({"format": "tiga.gfg.csr.v1"} | sizes | keys))
    return folder


def field_in(file, shape=(2,)):
    return [{"role": "src", "name": "x", "shape": shape, "dtype": "float64", "file": file}]


def test_files_without_checksums(tmp_path):
    assert tg.load(write_plain_store(tmp_path / "g")).paged_rows(0, 2) == ((0, 2, 3), (0, 1, 1))
    header = b'{"shape": [1], "dtype": "complex64", "version": 3}'
    (tmp_path / "t").write_bytes(
        b"GFSPILL1\n" + struct.pack(f"<I{len(header)}s2f", len(header), header, 1, 2)
    )
    tensor = tg.load(tmp_path / "t")
    assert (tensor.tolist(), tensor.version, tensor.residency["backing"]) == (
        [1 + 2j],
        3,
        "snapshot",
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_edges": 1 << 50}, "should have"),
        ({"num_dst": 1 << 40}, "at most"),
        ({"num_src": -1}, "num_src must be"),
        ({"format": "other"}, "is unknown"),
        ({"starts": (0, 4, 3)}, "does not ascend"),
        ({"sources": (0, -1, 1)}, "has -1"),
        ({"fields": field_in("../outside")}, "not inside"),
        ({"fields": field_in("link")}, "not a plain file inside"),
        ({"fields": field_in("row_ptr.bin", (2, 1 << 59))}, "too large"),
        ({"deep": json.loads("[" * 99 + "]" * 99)}, "nested"),
    ],
)
def test_a_store_that_lies_is_refused(tmp_path, changes, cause):
    np.zeros(2).tofile(tmp_path / "outside")
    (write_plain_store(tmp_path / "g", **changes) / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(ValueError, match=cause):
        tg.load(tmp_path / "g").paged_rows(0, 2)


def test_saving(tmp_path):
    x = tg.tensor([[1, 2], [3, 4]])
    earlier = tg.load(x.T.save(tmp_path / "new/x"))
    with pytest.raises(FileExistsError):
        x.save(tmp_path / "new/x")
    x.save(tmp_path / "new/x", overwrite=True)
    assert (earlier.tolist(), tg.load(tmp_path / "new/x").tolist()) == (
        [[1, 3], [2, 4]],
        x.tolist(),
    )
    tg.save(tg.load(STORED / "saved.gfg"), tmp_path / "g", fields={"src": {"x": np.ones(3)}})
    assert result_of(tmp_path / "g")[0] == [4, 3, 8]
    with pytest.raises(ValueError, match="must have 3 rows"):
        tg.save(tg.Graph.regular(3, 1), tmp_path / "bad", fields={"dst": {"x": np.ones(2)}})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g", "new"]


@pytest.mark.parametrize("fault", ["error", "kill"])
def test_a_snapshot_is_the_old_one_or_the_new(tmp_path, faults, fault):
    tg.tensor([1.0]).save(tmp_path / "x")
    script = "import tiga as tg; tg.tensor([2.0] * 50_000).save('x', overwrite=True)"
    for call in range(1, 20):
        variables = {"LD_PRELOAD": faults, "FAULT_AT": str(call), "FAULT": fault}
        done = run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | variables)
        assert tg.load(tmp_path / "x").tolist() in ([1], [2] * 50_000)
        if done.returncode == 0:
            break
        if fault == "error":
            assert ("No space left" in done.stderr, os.listdir(tmp_path)) == (True, ["x"])
    assert (call > 3, tg.load(tmp_path / "x").shape) == (True, (50_000,))


def test_spilling_keeps_values_and_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("TIGA_SPILL_DIR", str(tmp_path))
    x = tg.tensor([1.0, 2.0], requires_grad=True)
    y = (x * x).spill()
    assert (y.residency["resident"], y.residency["backing"]) == (False, "temporary-spill")
    with pytest.raises(RuntimeError, match="already"):
        y.spill()
    assert tg.autograd.grad((y * y).sum(), [x.disk(name="x")])[0].tolist() == [4, 32]
    assert (y.tolist(), y.residency["resident"], tg.from_disk("x").tolist()) == (
        [1, 4],
        True,
        [1, 2],
    )


def test_budgets_refuse_or_evict(tmp_path):
    with tg.execution(memory={"host": 2000}):
        kept = tg.empty(300)
        with pytest.raises(MemoryError, match="ram budget"):
            tg.empty(kept.shape)
    with tg.execution(memory={"ram": 4000}, spill_dir=tmp_path, eviction="lru") as run:
        tensors = [tg.tensor([float(value)] * 300) for value in range(3)]
        tensors[0].tolist()
        tensors.append(tg.tensor([3.0] * 300))
        assert [each.residency["resident"] for each in tensors] == [True, False, True, True]
        assert (tensors[2] + tensors[3]).tolist()[0] == 5
        assert [each.tolist()[0] for each in tensors] == [0, 1, 2, 3]
        report = run.memory_report()
    assert report["peak_bytes"]["ram"] <= 4000
    assert report["evictions"] >= report["restores"] > 0


def test_large_graphs_are_offloaded():
    with tg.runtime.auto_offload(8 * 13):
        small, large = tg.Graph.regular(4, 2), tg.Graph.regular(4, 3)
    assert (small.schema.realization, large.schema.realization) == ("materialized_csr", "paged_csr")
    y = kernel(lambda src, dst, edge: src.x)(graph=large, ndata={"x": np.arange(4.0)})
    assert y.tolist() == [3, 4, 5, 6]


def test_offsets_beyond_32_bits(tmp_path):
    edges = (1 << 31) + 2
    keys = {"format": "tiga.gfg.csr.v3", "index_dtype": "int32", "num_edges": edges}
    folder = write_plain_store(tmp_path / "g", (0, edges - 2, edges), (), **keys)
    with open(folder / "col_idx.bin", "wb") as sparse:
        sparse.seek(4 * (edges - 2))
        sparse.write(struct.pack("<2i", 1, 0))
    assert tg.load(folder).paged_page(1, 2) == ((0, 2), (1, 0), edges - 2)


@pytest.mark.parametrize(("sources", "rows", "edges"), [(5, 5, 1), (2, 6, 1), (3, 3, 0), (0, 0, 0)])
def test_isolated_nodes_are_kept(tmp_path, sources, rows, edges):
    ends = np.zeros(edges, np.int32), np.ones(edges, np.int32)
    graph = paged(tg.Graph.from_coo(*ends, num_src=sources, num_dst=rows), tmp_path)
    x = torch.ones(sources, requires_grad=True)
    y = kernel(lambda src, dst, edge: src.x)(graph=graph, src={"x": x}, dst={})
    assert y.tolist() == [edges * (row == 1) for row in range(rows)]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [edges * (n == 0) for n in range(sources)]
