"""Living with Torch's autograd, modes and compiler."""

import gc
import weakref

import pytest
import torch
from kernels import Weighted, base_fields, base_graph, kernel, randn, weighted
from torch.autograd import forward_ad, grad
from torch.testing import assert_close

import tiga as tg


def check_base_case(call):
    x, w = base_fields()
    result = call(x, w)
    result.sum().backward()
    assert [each.tolist() for each in (result, x.grad, w.grad)] == [
        [11, 8, 17],
        [7, 10, 3],
        [1, 3, 2, 1, 2],
    ]


@pytest.mark.usefixtures("compiled")
def test_second_derivative():
    x = torch.tensor([2.0], requires_grad=True)
    value = kernel(lambda src, dst, edge: src.x**4)(graph=tg.Graph.regular(1, 1), ndata={"x": x})
    (first,) = grad(value, x, create_graph=True)
    assert [value, first, *grad(first, x)] == [16, 32, 48]


def test_retain_graph_and_release():
    (x, w), graph = base_fields(), base_graph()
    gc.disable()
    try:
        scaled = x * 1
        alive = weakref.ref(scaled)
        loss = weighted(graph, scaled, w).sum()
        del scaled
        loss.backward(retain_graph=True)
        loss.backward()
        assert alive() is None
    finally:
        gc.enable()
    assert x.grad.tolist() == [14, 20, 6]
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_modes():
    (x, w), graph = base_fields(), base_graph()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            changed = x.clone()
            assert not weighted(graph, x, w).requires_grad
            changed += 1
            assert weighted(graph, changed, w).tolist() == [16, 12, 28]
    check_base_case(lambda x, w: weighted(graph, x, w))


def test_forward_mode_is_refused():
    x, w = (each.detach() for each in base_fields())
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        weighted(base_graph(), forward_ad.make_dual(x, x), w)


def test_changes_in_place():
    (x, w), graph = base_fields(), base_graph()
    assert grad(weighted(graph, x, w).mul_(2).sum(), x)[0].tolist() == [14, 20, 6]
    saved = w.detach().clone()
    result = weighted(graph, x, saved)
    saved += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.usefixtures("compiled")
def test_an_integer_result_beside_a_differentiable_one():
    x, _ = base_fields()
    total, count = kernel(lambda src, dst, edge: (src.x, src.x > 1))(
        graph=base_graph(), ndata={"x": x}
    )
    assert (count.tolist(), count.requires_grad) == ([1, 1, 1], False)
    assert grad(total.sum(), x)[0].tolist() == [2, 2, 1]


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.within = torch.nn.Linear(4, 4), torch.nn.Linear(8, 3)
        self.kernel = kernel(
            lambda src, dst, edge: self.within(torch.cat([src.x, dst.x], 1)).relu()
        )

    def forward(self, graph, x, call=None):
        return (call or self.kernel)(graph=graph, ndata={"x": self.before(x)}).tanh()


def with_gradients(result, inputs):
    return result, *grad(result.square().sum(), inputs)


def test_modules_inside_a_kernel_and_autocast():
    layer, graph, x = Layer(), base_graph(), randn(3, 4, dtype=torch.float32)
    inputs = x, *layer.parameters()
    expected = with_gradients(layer(graph, x, layer.kernel.reference), inputs)
    assert_close(with_gradients(layer(graph, x), inputs), expected)
    with torch.autocast("cpu"):
        result = layer(graph, x)
    assert_close(with_gradients(result, inputs), expected, rtol=0.05, atol=0.05)


def test_torch_compile_with_a_graph_break():
    layer = Layer()
    compiled = torch.compile(layer, backend="aot_eager")
    for nodes in (3, 5, 9):
        graph, x = tg.Graph.regular(nodes, 2), randn(nodes, 4, dtype=torch.float32)
        inputs = x, *layer.parameters()
        assert_close(
            with_gradients(compiled(graph, x), inputs), with_gradients(layer(graph, x), inputs)
        )
    assert layer.kernel.cache_info["variants"] == 1


def test_torch_compile_around_graph_building_and_a_prepared_call():
    @torch.compile(backend="aot_eager")
    def compiled(x, w):
        graph = tg.Graph.from_edge_index(torch.tensor([[0, 2, 1, 0, 1], [0, 0, 1, 2, 2]]))
        return weighted(graph, x * 2, w) / 2

    check_base_case(compiled)
    x, w = base_fields()
    prepared = Weighted().prepare(graph=base_graph(), ndata={"x": x}, edge={"w": w.detach()})
    loss = torch.compile(lambda: (prepared() * 2).sum(), backend="aot_eager")()
    assert grad(loss, x)[0].tolist() == [14, 20, 6]
    torch.compile(lambda: prepared().sum().backward(), backend="aot_eager")()
    assert x.grad.tolist() == [7, 10, 3]


def test_torch_compile_of_a_registered_operator(full):
    x, w = base_fields()
    register = tg.interop.torch.register_message_passing
    operator = register(Weighted(), graph=base_graph(), src={"x": x}, dst={}, edge={"w": w})
    assert operator.qualified_name.startswith("tiga::message_passing_")
    assert set(operator.opcheck(x, w).values()) == {"SUCCESS"}

    @torch.compile(fullgraph=True, backend="inductor" if full else "aot_eager")
    def compiled(x, w):
        return operator(src={"x": 2 * x}, dst={}, edge={"w": w}) / 2

    check_base_case(compiled)
    with pytest.raises(ValueError, match=r"src.x.*float32\[3\].*float32\[4\]"):
        operator(src={"x": torch.ones(4)}, dst={}, edge={"w": w})
    with pytest.raises(TypeError, match="no tensor parameters"):
        register(
            kernel(lambda src, dst, edge: src.x * w[0]), graph=base_graph(), src={"x": x}, dst={}
        )
