"""Native tensors and graphs that are on a GPU."""

import ctypes
import pickle
from types import SimpleNamespace

import gpus
import numpy as np
import pytest
import torch
from kernels import Weighted, kernel, random_edges, weighted

import tiga as tg
from tiga.interop import _torch_cuda, _torch_family

pytestmark = pytest.mark.usefixtures("gpu")
CUDA = tg.Device.parse("cuda:0")


def base_case():
    graph = tg.Graph.from_csr(
        *(tg.tensor(x, device="cuda") for x in ([0, 2, 3, 5], [0, 2, 1, 0, 1]))
    )
    fields = [1.0, 2, 3], [2.0, 3, 4, 5, 6]
    return graph, *(tg.tensor(x, device="cuda", requires_grad=True) for x in fields)


def test_the_base_case_and_what_it_tells():
    graph, x, w = base_case()
    program = Weighted()
    y = program(graph=graph, src={"x": x}, dst={}, edge={"w": w})
    gradients = tg.autograd.grad(y.sum(), [x, w])
    assert [each.tolist() for each in (y, *gradients)] == [[11, 8, 17], [7, 10, 3], [1, 3, 2, 1, 2]]
    assert {each.device for each in (graph, y, *gradients, *graph.resolve_csr(), graph.ids)} == {
        CUDA
    }
    assert program.last_variant.backend == y.execution["backend"] == "cuda-nvrtc"
    assert "__global__" in program.code("cuda") == y.generated_code()
    assert ".target sm_{}{}".format(*tg.runtime.cuda_compute_capability()) in program.code()
    with pytest.raises(KeyError, match="ptx"):
        program.code("llvm")
    assert "device=cuda:0" in graph.explain()


def test_a_prepared_call_neither_waits_nor_keeps_memory(gpu):
    graph, x, w = base_case()
    call = Weighted().prepare(graph=graph, src={"x": x}, dst={}, edge={"w": w.detach()})
    assert call().tolist() == [11, 8, 17]
    if gpu == "stand-in":
        tg.runtime.synchronize()
        before = gpus.count("waits"), gpus.count("bytes")
        for _ in range(20):
            call()
            (x * 2.5).sum().realize()
        tg.runtime.synchronize()
        assert gpus.count("waits") == before[0] + 1
        assert gpus.count("bytes") <= before[1]


def test_copies_between_devices_have_gradients():
    x = tg.tensor([[1.0, 2], [3, 4]], requires_grad=True)
    there = x.to("cuda")
    assert (there.device, there.to("cuda:0") is there) == (CUDA, True)
    back = (there * there).cpu()
    gradient = tg.autograd.grad((back * x).sum(), x)
    assert (gradient.device, gradient.tolist()) == (x.device, [[3, 12], [27, 48]])


@pytest.mark.parametrize("dtype", [tg.bool, tg.float16, tg.float32, tg.int64, tg.complex128])
def test_views_and_copies(dtype):
    values = (np.arange(30) % 7).reshape(2, 3, 5).astype(dtype.name)
    x = tg.tensor(values, device="cuda")
    np.testing.assert_array_equal(x.permute(2, 0, 1).to_numpy(), values.transpose(2, 0, 1))
    wide = x.reshape(6, 5).T.broadcast_to((2, 5, 6))
    np.testing.assert_array_equal(wide, np.broadcast_to(values.reshape(6, 5).T, (2, 5, 6)))
    for same in pickle.loads(pickle.dumps(x)), tg.from_dlpack(x), tg.tensor(x):
        assert (same.device, same.tolist()) == (CUDA, values.tolist())
    assert x.__dlpack_device__() == (2, 0)
    assert tg.empty((0, 3), dtype=dtype, device="cuda").T.tolist() == [[], [], []]


def test_operations_across_rows():
    x = tg.tensor([[1.0, 2], [3, 4], [5, 6]], device="cuda", requires_grad=True)
    index = tg.tensor([2, 0, 2], device="cuda")
    y = (x.gather(index).cumsum(0) @ x.T).segment_sum(index, 4)
    on_cpu = x.cpu().detach(requires_grad=True)
    expected = (on_cpu.gather(index.cpu()).cumsum(0) @ on_cpu.T).segment_sum(index.cpu(), 4)
    assert y.tolist() == expected.tolist()
    assert (
        tg.autograd.grad(y.sum(), x).tolist() == tg.autograd.grad(expected.sum(), on_cpu).tolist()
    )


def test_the_reference_executor_keeps_results_on_the_device(monkeypatch):
    monkeypatch.setenv("TIGA_TENSOR_BACKEND", "python")
    y = weighted(*base_case()).realize()
    assert (y.device, y.tolist(), y.execution["backend"]) == (CUDA, [11, 8, 17], "reference")
    assert tg.from_dlpack(y).device == CUDA


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
def test_code_that_cannot_be_traced():
    graph, x, _ = base_case()
    y = kernel(lambda src, dst, edge: src.x.cumsum(0))(graph=graph, ndata={"x": x})
    assert (y.device, y.tolist()) == (CUDA, [1 + 4, 6, 7 + 9])


def test_graphs_move_with_all_that_they_have(tmp_path):
    src, dst, graph = random_edges(0)
    x, w = np.arange(6.0), np.arange(20.0)
    moved = pickle.loads(pickle.dumps(tg.Graph.cat([graph.to("cuda")]))).transpose()
    y = weighted(moved, tg.tensor(x, device="cuda"), tg.tensor(w, device="cuda"))
    assert y.tolist() == np.bincount(src, w * x[dst], 7).tolist()
    (tmp_path / "edges.txt").write_text("5 9 0.5\n")
    read = tg.Graph.read(tmp_path / "edges.txt", device="cuda")
    weight = read.fields("edge")["weight"]
    assert weighted(read, read.ids.to(tg.float64), weight).tolist() == [0, 2.5]
    counted = kernel(lambda src, dst, edge: 1)
    from_numpy = tg.Graph.from_csr(np.array([0, 1]), np.array([0])).to("cuda")
    assert counted(graph=from_numpy, ndata={}).device == CUDA


def test_devices_are_never_mixed():
    graph, x, w = base_case()
    scaled = kernel(lambda src, dst, edge, p: src.x * p)
    for message, call in (
        ("is on cpu:0, but the graph is on cuda:0", lambda: weighted(graph, x.cpu(), w)),
        ("is on cuda:0, but the graph is on cpu:0", lambda: weighted(graph.to("cpu"), x, w)),
        ("but the graph is on cuda:0", lambda: weighted(graph, x.to_numpy(), w.to_numpy())),
        ("on cuda:0 and on cpu:0", lambda: x + x.cpu()),
        ("on cuda:0 and on cpu:0", lambda: scaled(graph=graph, ndata={"x": x}, p=w.cpu())),
        ("an index on cpu:0", lambda: x.gather(tg.tensor([0]))),
        ("two index arrays", lambda: tg.Graph.from_coo(graph.ids, graph.ids.cpu())),
        ("one device", lambda: tg.Graph.cat([graph, graph.to("cpu")])),
        ("there is no cuda:99", lambda: x.to("cuda:99")),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(RuntimeError, match="out of memory on cuda:0"):
        tg.empty(1 << 40, device="cuda")


def test_without_a_driver(python, monkeypatch):
    for name in gpus.LIBRARIES:
        monkeypatch.delenv(name, raising=False)
    script = """
        import tiga as tg, tiga.__main__ as main
        for call in tg.runtime.cuda_compute_capability, lambda: tg.tensor(1, device="cuda"):
            try:
                call()
            except RuntimeError as error:
                print("driver" in str(error))
        main.main()
    """
    lines = python(script, CUDA_VISIBLE_DEVICES="").splitlines()
    assert lines[:2] == ["True", "True"]
    assert lines[4].startswith("CUDA runtime: unavailable")


def test_what_a_torch_call_borrows(gpu, monkeypatch):
    """Native tensors play Torch's, which the stand-in cannot have."""
    if gpu != "stand-in":
        pytest.skip("test_torch_cuda.py has the real thing")
    driver, context, stream = ctypes.CDLL(gpus.STAND_IN), ctypes.c_void_p(), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxPushCurrent_v2(context)
    driver.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0)
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))

    graph, x, w = base_case()
    program = Weighted()
    program(graph=graph, src={"x": x}, dst={}, edge={"w": w})
    function, graph = program._history().last, graph.transpose()
    result, *spare = (tg.empty(size, device="cuda") for size in (3, *[99] * 9))
    lent = []

    def empty(shape, dtype, device):
        assert device == torch.device("cuda:0")
        lent.append(result if dtype is torch.float32 else spare.pop())
        return lent[-1]

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=stream.value)
    )
    for module in _torch_cuda, _torch_family:
        monkeypatch.setattr(module, "to_dlpack", lambda tensor: tensor.__dlpack__())
    arrays = [{"src.x": x, "edge.w": w}[port.name]._values() for port in function.inputs]
    before = gpus.count("allocations")
    (y,) = _torch_family.computed(graph._site, function, arrays)
    assert gpus.count("allocations") == before
    assert len(lent) > 1  # the graph's tables too
    assert y is result
    assert y.tolist() == [2 + 15, 8 + 18, 3]
