"""Torch's own CUDA tensors. The stand-in cannot run Torch, so these need a real GPU."""

import pytest
import torch
from kernels import Weighted, base_fields, base_graph, kernel, random_edges, weighted
from torch.testing import assert_close

import tiga as tg


@pytest.fixture(autouse=True)
def real_gpu(gpu):
    if gpu != "real" or not torch.cuda.is_available():
        pytest.skip("it needs a real GPU, and a Torch that sees it")


def base_case():
    graph = tg.Graph.from_csr(*(torch.tensor(x).cuda() for x in ([0, 2, 3, 5], [0, 2, 1, 0, 1])))
    return graph, *(x.detach().cuda().requires_grad_() for x in base_fields())


def test_values_and_gradients_with_no_synchronisation():
    graph, x, w = base_case()
    weighted(graph, x, w).sum().backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        y = weighted(graph, x, w)
        gradients = torch.autograd.grad(y.sum(), [x, w])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert y.device == x.device
    assert [each.tolist() for each in (y, *gradients)] == [[11, 8, 17], [7, 10, 3], [1, 3, 2, 1, 2]]


def test_a_fresh_process_starts_with_backward_from_a_warm_cache(python):
    script = """
        import torch, tiga as tg
        class Sum(tg.MessagePassing):
            def edge(self, src, dst, edge):
                return src.x
        x = torch.ones(4, device="cuda", requires_grad=True)
        Sum()(graph=tg.Graph.regular(4, 2, device="cuda"), ndata={"x": x}).sum().backward()
        print(x.grad.tolist())
    """
    assert python(script) == python(script) == str([2.0] * 4)


def test_a_call_follows_the_current_stream():
    graph, x, w = base_case()
    weighted(graph, x, w).sum().backward()
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        late.copy_(x.detach()).requires_grad_()
        y = weighted(graph, late, w)
        assert not stream.query()
        assert torch.autograd.grad(y.sum(), late)[0].tolist() == [7, 10, 3]
        assert y.tolist() == [11, 8, 17]


def test_results_are_torchs_memory():
    graph, x, w = base_case()
    weighted(graph, x, w)
    before = torch.cuda.memory_allocated()
    y = weighted(graph, x, w)
    assert torch.cuda.memory_allocated() > before
    del y
    assert torch.cuda.memory_allocated() == before


def test_a_prepared_call_inside_a_cuda_graph():
    graph, x, w = (each.detach() if torch.is_tensor(each) else each for each in base_case())
    call = Weighted().prepare(graph=graph, src={"x": x}, dst={}, edge={"w": w})
    call()
    with torch.cuda.graph(recorded := torch.cuda.CUDAGraph()):
        y = call()
    x *= 2
    recorded.replay()
    assert y.tolist() == [22, 16, 34]


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
@pytest.mark.parametrize("reducer", [tg.sum(), tg.max(empty=0), tg.prod()])
@pytest.mark.parametrize("inner", [torch.tanh, lambda x: x.sort(-1).values])
def test_strided_fields_against_the_reference(reducer, inner):
    graph = random_edges(0)[2].to("cuda")
    program = kernel(lambda src, dst, edge, p: inner(src.x * p) * 0.5, reducer)
    x, p = (torch.randn(*shape, device="cuda").double() for shape in ((20, 7), (21,)))

    def call(x, p, function=program):
        return function(graph=graph, src={"x": x.T}, dst={}, p=p[1:])

    assert_close(call(x, p), call(x, p, program.reference))
    torch.autograd.gradcheck(call, (x.requires_grad_(), p.requires_grad_()), nondet_tol=1e-12)


def test_native_tensors_share_torchs():
    x = torch.arange(4.0, device="cuda")
    doubled = tg.from_torch(x) * 2
    assert (
        torch.from_dlpack(doubled).tolist() == doubled.to_torch(copy=True).tolist() == [0, 2, 4, 6]
    )
    assert tg.from_dlpack(x).device == doubled.device


def test_wrong_devices_are_refused():
    graph, x, w = base_case()
    with pytest.raises(ValueError, match="is on cuda:0, but the graph is on cpu:0"):
        weighted(base_graph(), x, w)
    with pytest.raises(ValueError, match="a tensor is on cpu:0"):
        kernel(lambda src, dst, edge, p: src.x * p)(graph=graph, ndata={"x": x}, p=torch.ones(2))
