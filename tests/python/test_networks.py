"""Torch modules on edges and nodes, whose matrix products are hoisted or computed in tiles."""

import pytest
import torch
from kernels import kernel
from torch import nn
from torch.testing import assert_close

import tiga as tg


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())

    def forward(self, x):
        return x + self.inner(x)


def skewed_graph():
    """It has a row that fills several tiles, and empty ones."""
    ends = torch.randint(0, 30, (2, 420))
    ends[1, :300] = 7
    return tg.Graph.from_edge_index(ends[:, torch.randperm(420)], num_nodes=35)


def check(program, graph, module, **fields):
    def results(call):
        y = call(graph=graph, **fields)
        inputs = [x for role in fields.values() for x in role.values()] + [*module.parameters()]
        cotangent = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y)
        return y, *torch.autograd.grad(y, inputs, cotangent)

    found, expected = results(program), results(program.reference)
    for one, other in zip(found, expected, strict=True):
        tolerance = 1e-11 if one.dtype == torch.float64 else 1e-4
        assert_close(one, other, rtol=tolerance, atol=tolerance * (1 + other.abs().max().item()))


def field(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize(
    ("width", "dtype", "reducer"),
    [
        (8, torch.float64, tg.max(empty=0)),
        (13, torch.float64, tg.mean(empty=0)),
        (80, torch.float32, tg.sum()),
    ],
)
def test_a_network_on_both_ends_and_the_edge(compiled, width, dtype, reducer):
    layers = nn.Linear(2 * width + 9, width), nn.Tanh(), Residual(width), nn.Linear(width, 10)
    module = tg.nn.trace(nn.Sequential(*layers).to(dtype))
    program = kernel(lambda s, d, e: module(s.x, e.w, d.x), reducer)
    x, w = field(35, width, dtype=dtype), field(420, 9, dtype=dtype)
    check(program, skewed_graph(), module, ndata={"x": x}, edge={"w": w})


@pytest.mark.parametrize(
    "graph", [tg.Graph.triangular(35), tg.Graph.stencil((5, 7)), tg.Graph.regular(35, 3)]
)
def test_a_learned_score_on_any_graph(compiled, graph):
    score = tg.nn.trace(nn.Sequential(nn.Linear(8, 8), nn.GELU(), Residual(8), nn.Linear(8, 1)))
    program = kernel(lambda s, d, e: (score(s.x, d.x), s.x), tg.online_softmax())
    check(program, graph, score.double(), ndata={"x": field(35, 4)})


def test_a_layer_that_reads_one_end_runs_once_a_node():
    module = tg.nn.trace(nn.Sequential(nn.Linear(32, 16), nn.ReLU()))
    program = kernel(lambda s, d, e: module(s.x, d.x))
    check(program, skewed_graph(), module.double(), ndata={"x": field(35, 16)})
    before, _, edge_function = program.ir("fused").partition('"gf.apply"')
    assert before.count('"gf_tensor.reduce"') == 2
    assert '"gf_tensor.reduce"' not in edge_function


def test_a_network_in_the_node_function(compiled):
    module = nn.Sequential(nn.Linear(12, 20), nn.Tanh(), nn.Linear(20, 7)).double()
    program = kernel(lambda s, d, e: s.x)
    program.node = lambda dst, total: module(total + dst.x)
    check(program, skewed_graph(), module, ndata={"x": field(35, 12)})


def test_what_was_masked_out_adds_nothing_to_the_weights():
    layer = nn.Linear(8, 8).double()
    program = kernel(lambda s, d, e: torch.where(e.keeps, layer(e.w), 0))
    w, keeps = torch.randn(70, 8).double(), torch.arange(70)[:, None] % 3 > 0
    expected = torch.autograd.grad((layer(w) * keeps).sum(), layer.weight)
    w[~keeps[:, 0]] = torch.inf
    y = program(graph=tg.Graph.regular(35, 2), ndata={}, edge={"w": w, "keeps": keeps})
    assert_close(torch.autograd.grad(y.sum(), layer.weight), expected)


def test_second_derivatives():
    program = kernel(lambda s, d, e, a, b: (torch.cat([s.x, d.x], -1) @ a).tanh() @ b)
    graph = tg.Graph.regular(3, 2)
    torch.autograd.gradgradcheck(
        lambda x, a, b: program(graph=graph, ndata={"x": x}, a=a, b=b),
        (field(3, 4), field(8, 8), field(8, 8)),
        fast_mode=True,
    )
