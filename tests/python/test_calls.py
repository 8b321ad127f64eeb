"""Calling a kernel: fields, parameters, errors, inspection and `prepare`."""

import copy
import pickle
import subprocess
import threading

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from kernels import Weighted, base_fields, base_graph, kernel, randn, random_edges, weighted
from torch.autograd import grad
from torch.testing import assert_close

import tiga as tg


@pytest.mark.parametrize("convert", [torch.tensor, np.array, tg.tensor])
def test_each_kind_of_array_gives_its_own(convert, compiled):
    graph = tg.Graph.from_csr(convert([0, 2, 3, 5]), convert([0, 2, 1, 0, 1]))
    program, x = Weighted(), convert([1.0, 2, 3])
    result = program(graph=graph, src={"x": x}, dst={}, edge={"w": convert([2.0, 3, 4, 5, 6])})
    assert (type(result), result.dtype, result.tolist()) == (type(x), x.dtype, [11, 8, 17])
    assert program.last_variant.backend == compiled
    degrees = kernel(lambda src, dst, edge: 1)(graph=graph, ndata={})
    assert (type(degrees), degrees.tolist()) == (type(x), [2, 1, 2])


@pytest.mark.parametrize("shape", [(5,), (5, 1)])
@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.usefixtures("compiled")
def test_an_edge_scalar_is_one_whatever_the_sizes(shape, width):
    (x, w), graph = base_fields(), base_graph()
    fields = {"src": {"x": x[:, None].repeat(1, width)}, "dst": {}, "edge": {"w": w.reshape(shape)}}
    for call in (Weighted(), Weighted().reference):
        assert call(graph=graph, **fields).tolist() == [[n] * width for n in (11, 8, 17)]


@pytest.mark.usefixtures("compiled")
def test_nested_messages_and_results():
    (x, w), graph = base_fields(), base_graph()
    program = kernel(
        lambda src, dst, edge: {"sum": edge.w * src.x, "parts": (src.x, [edge.w])},
        node=lambda dst, got: (
            got["sum"],
            {"ratio": got["sum"] / got["parts"][1][0]},
            got["sum"],
            None,
        ),
    )
    total, rest, again, nothing = program(graph=graph, ndata={"x": x}, edge={"w": w})
    assert_close(rest["ratio"], torch.tensor([11 / 5, 2, 17 / 11]))
    assert total.tolist() == again.tolist() == [11, 8, 17]
    assert total.data_ptr() != again.data_ptr()
    assert nothing is None
    assert grad((total + again).sum(), x)[0].tolist() == [14, 20, 6]


@pytest.mark.usefixtures("compiled")
def test_strided_aliased_and_unaligned_fields():
    src, dst, graph = random_edges(0, 6, 6)
    program = kernel(lambda src, dst, edge: src.x * dst.x + edge.w)
    x, w = randn(3, 12).T[::2], randn(1).expand(20)
    actual = program(graph=graph, ndata={"x": x}, edge={"w": w})
    expected = torch.zeros_like(x).index_add(0, dst, x[src] * x[dst] + w[:, None])
    assert_close(actual, expected)
    assert_close(grad(actual.sum(), (x, w)), grad(expected.sum(), (x, w)))

    odd = np.zeros(8 * 18 + 1, np.uint8)[1:].view(np.float64).reshape(6, 3)
    odd[:] = x.detach()
    backwards = w.detach().numpy().copy()[::-1]
    backwards.flags.writeable = False
    assert_close(
        program(graph=graph, ndata={"x": odd}, edge={"w": backwards}), expected.detach().numpy()
    )


@pytest.mark.usefixtures("compiled")
def test_lazily_conjugated_fields():
    z = torch.tensor([1 + 2j, 3 - 1j])
    program, graph = kernel(lambda src, dst, edge: src.x), tg.Graph.regular(2, 1)
    for x in (z.conj(), z.conj().imag):
        assert program(graph=graph, ndata={"x": x}).tolist() == x.tolist()


@pytest.mark.usefixtures("compiled")
def test_changes_take_effect_without_compiling_again():
    class Scaled(tg.MessagePassing):
        factor = 1.0

        def edge(self, src, dst, edge, shift):
            return edge.w * src.x * self.factor + shift

        def node(self, dst, total, *, flip=False):
            return -total if flip else total

    row_ptr, col = torch.tensor([0, 2, 3, 5]), torch.tensor([0, 2, 1, 0, 1])
    graph, program, (x, w) = tg.Graph.from_csr(row_ptr, col), Scaled(), base_fields()
    fields = {"graph": graph, "ndata": {"x": x}, "edge": {"w": w}}
    first = program(**fields, shift=0.0)
    col.numpy()[0] = 1
    program.factor = 2.0
    assert program(**fields, shift=1.0).tolist() == [24, 17, 36]
    assert program.cache_info == {"hits": 1, "misses": 1, "variants": 1}
    assert program(**fields, shift=0.0, flip=True).tolist() == [-22, -16, -34]
    assert len(program.variants) == 2
    assert first.tolist() == [11, 8, 17]
    assert grad(first.sum(), x)[0].tolist() == [7, 10, 3]  # with the factor of its own call


@pytest.mark.usefixtures("compiled")
def test_graphs_of_many_sizes_share_one_program():
    program = Weighted()
    for nodes in range(1, 51):
        fields = {"src": {"x": torch.ones(nodes, 4)}, "edge": {"w": torch.ones(2 * nodes)}}
        assert program(graph=tg.Graph.regular(nodes, 2), dst={}, **fields).sum() == 8 * nodes
    assert program.cache_info == {"hits": 49, "misses": 1, "variants": 1}


X, W = torch.ones(3), torch.ones(5)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"src": {"x": torch.ones(4, 2)}}, ValueError, r"src field 'x'.*\(4, 2\).* 3 sources"),
        ({"dst": {"unread": torch.ones(())}}, ValueError, r"dst field 'unread'.*\(\).* 3 dest"),
        ({"edge": {"w": X}}, ValueError, r"edge field 'w'.*\(3,\).* 5 edges"),
        ({"src": {"x": X.to("meta")}}, ValueError, "src field 'x' is on meta.*cpu"),
        ({"src": {"x": X.to(torch.int8)}}, TypeError, "src field 'x'.*int8.*float32"),
        ({"src": {"x": X.to_sparse()}}, TypeError, "src field 'x' must be dense"),
        ({"src": {"x": [1, 2, 3]}}, TypeError, "src field 'x' must be.*list"),
        ({"src": {"x": X.numpy()}}, TypeError, "edge field 'w' is a Torch.*'x' a NumPy"),
        ({"src": {"x": np.ones(3, ">f4")}, "edge": {}}, TypeError, "src field 'x'.*>f4"),
        ({"src": {"x": np.ma.ones(3)}, "edge": {}}, TypeError, "src field 'x' is a masked"),
        ({"src": {"y": X}}, AttributeError, "src has no field 'x'; its fields are: y"),
        ({"src": {"x": torch.ones(3, 0)}}, ValueError, r"src.x has rows of shape \(0,\)"),
        (
            {"src": {"x": torch.ones(3, 2)}, "edge": {"w": torch.ones(5, 3)}},
            ValueError,
            "broadcast",
        ),
        ({"src": X}, TypeError, "src must map names"),
        ({"dst": None}, TypeError, "both src and dst"),
        ({"ndata": {"x": X}}, TypeError, "ndata cannot be combined"),
        ({"graph": None}, TypeError, "must be a tg.Graph"),
        ({"scale": 2}, TypeError, "a parameter 'scale'"),
    ],
)
def test_wrong_call(fields, error, message):
    right = {"graph": base_graph(), "src": {"x": X}, "dst": {}, "edge": {"w": W}}
    assert Weighted()(**right).tolist() == [2, 1, 2]
    with pytest.raises(error, match=message):
        Weighted()(**right | fields)


def test_ndata_needs_a_square_graph():
    with pytest.raises(ValueError, match="7 sources and 6 destinations"):
        Weighted()(graph=random_edges(0)[2], ndata={})


def test_a_traced_value_cannot_leave_its_function():
    kept = []
    program = kernel(lambda src, dst, edge: kept.append(src.x) or src.x, node=lambda *_: kept[0])
    with pytest.raises(ValueError, match="used outside"):
        program(graph=base_graph(), ndata={"x": X})
    with pytest.raises(RuntimeError, match="after the call"):
        kept[0] * 2


def test_a_field_cannot_be_assigned_to():
    def edge(src, dst, edge):
        src.x += 1

    with pytest.raises(AttributeError, match="'x' cannot be assigned"):
        kernel(edge)(graph=base_graph(), ndata={"x": X})


def test_a_long_chain_of_operations():
    def edge(src, dst, edge):
        value = src.x
        for _ in range(1500):
            value = value + dst.x
        return value

    x = torch.ones(3, 20, requires_grad=True)
    result = kernel(edge)(graph=base_graph(), ndata={"x": x})
    assert result[:, 0].tolist() == [3002, 1501, 3002]
    assert grad(result.sum(), x)[0][:, 0].tolist() == [3002, 1502, 3001]


def test_inspection():
    program = kernel(lambda src, dst, edge: src.x.exp(), node=lambda dst, total: total * dst.x)
    with pytest.raises(RuntimeError, match="not been called"):
        program.explain()
    program(graph=base_graph(), ndata={"x": X})
    lines = program.explain().splitlines()
    assert (lines[0], lines[-1]) == ("backend: cpu-llvm-jit", "variant cache: hits=0, misses=1")
    (schedule,) = program.schedules  # the node function has joined the apply
    assert (schedule.operation, schedule.kind, schedule.pipeline_stages) == ("gf.apply", "rows", 1)
    assert __file__ in program.ir("domain")
    assert program.diagnostics[0].disposition == "accepted"
    for stage in ("domain", "fused"):
        command = ["mlir-opt-22", "--allow-unregistered-dialect"]
        subprocess.run(command, input=program.ir(stage).encode(), check=True, capture_output=True)
    assert "3 rows" in program.ir("gf.iter")
    assert "= exp " in program.ir("kernel") == program.code("cpu_loop")
    assert "interior: rows" in program.ir("task")
    assert "define void @kernel" in program.code("llir") == program.code("llvm")
    assert "Sleef_expf" in program.code("asm")
    for kind in ("ptx", "ttir", "ttgir"):
        with pytest.raises(KeyError, match=kind):
            program.code(kind)


def test_kernels_and_graphs_can_be_copied_and_pickled():
    program, graph = Weighted(), random_edges(0)[2]
    fields = {"src": {"x": torch.randn(7)}, "dst": {}, "edge": {"w": torch.randn(20)}}
    expected = program(graph=graph, **fields)
    for clone in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
        assert torch.equal(clone(program)(graph=clone(graph), **fields), expected)


@pytest.mark.parametrize("width", [(), (5,)])
def test_prepare(width, compiled):
    graph = tg.Graph.read("rmat:17:4")
    row_ptr, col = (each.to_numpy() for each in graph.resolve_csr())
    x, w = randn(len(row_ptr) - 1, *width), torch.rand(len(col), dtype=torch.float64)
    matrix = sp.csr_array((w.numpy().copy(), col, row_ptr), (len(x), len(x)))
    program = Weighted()
    prepared = program.prepare(graph=graph, src={"x": x}, dst={}, edge={"w": w})
    assert program.schedules[0].kind == ("rows" if width or "cuda" in compiled else "sliced")
    w.zero_()
    for _ in range(2):
        x.data += 1
        result = prepared()
        assert_close(result.detach().numpy(), matrix @ x.detach().numpy())
        assert_close(grad(result, x, x)[0].numpy(), matrix.T @ x.detach().numpy())
    with pytest.raises(ValueError, match="edge field 'w'"):
        program.prepare(graph=graph, src={"x": x}, dst={}, edge={"w": w.requires_grad_()})


@pytest.mark.usefixtures("compiled")
def test_prepare_with_native_tensors_and_unsorted_edges():
    src, dst, graph = random_edges(0)
    x, w = torch.randn(7), torch.randn(20)
    native = tg.from_torch(x, requires_grad=True)
    prepared = Weighted().prepare(
        graph=graph, src={"x": native}, dst={}, edge={"w": tg.from_torch(w)}
    )
    assert_close(prepared().to_torch(copy=True), torch.zeros(6).index_add(0, dst, w * x[src]))
    gradient = tg.autograd.grad(prepared().sum(), native)
    assert_close(gradient.to_torch(copy=True), torch.zeros(7).index_add(0, src, w))


@pytest.mark.usefixtures("compiled")
def test_threads_share_a_kernel_and_a_graph():
    graph, results = base_graph(), {}
    program = kernel(lambda src, dst, edge, scale: src.x * scale)

    def work(scale):
        sums = (program(graph=graph, ndata={"x": X}, scale=scale).sum() for _ in range(500))
        results[scale] = {each.item() for each in sums}

    threads = [threading.Thread(target=work, args=(float(n),)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: {5 * n} for n in range(4)}


@pytest.mark.usefixtures("compiled")
def test_results_are_fresh():
    graph, x, w = tg.Graph.regular(50_000, 1), torch.ones(50_000, 4), torch.ones(50_000)
    view = weighted(graph, x, w)[:, 0]
    for scale in (2, 3):
        assert weighted(graph, x, scale * w).min() == scale
    assert view.max() == 1
