"""Each traced function against Torch's own, in values and gradients."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import kernel, randn, random_edges
from torch.autograd import grad
from torch.testing import assert_close

import tiga as tg

pytestmark = pytest.mark.usefixtures("compiled")

W, B, STACK = (torch.linspace(-1, 2, n).double() for n in (12, 3, 24))
W, STACK = W.reshape(4, 3), STACK.reshape(1, 3, 8)

# Functions of two (E, 2, 3) tensors. Each group is compiled as one kernel.
GROUPS = {
    "arithmetic": lambda x, y: [
        x + y, 2 - x, x * y, x / y, 1 / x, -x, abs(x), x**2, x**-3, x**0, abs(x) ** 0.5,
        2**x, abs(x) ** y, torch.add(x, y, alpha=2), x.square(), x.reciprocal(), abs(x) ** 1.7,
        B * x, B - x, B / x,
        torch.lerp(x, y, 0.3), torch.maximum(x, y), torch.min(x, y), x.maximum(x), x * x.detach(),
    ],
    "math": lambda x, y: [
        x.exp(), x.expm1(), x.exp2(), abs(x).log(), abs(x).log1p(), abs(x).log2(), abs(x).log10(),
        abs(x).sqrt(), abs(x).rsqrt(), x.sin(), x.cos(), x.tan(), x.tanh().asin(), x.tanh().acos(),
        x.atan(), torch.atan2(x, y), x.sinh(), x.cosh(), torch.erf(x), x.floor(), x.ceil(),
        x.round(), x.trunc(), x.sign(), torch.logaddexp(x, y), x.tanh().atanh(),
        x.sigmoid().logit(), torch.nan_to_num(x.floor().log(), 2.0, 3.0, 4.0).detach(),
    ],
    "activations": lambda x, y: [
        F.relu(x), F.relu6(4 * x), F.leaky_relu(x, 0.2), F.elu(x), F.elu(x, 2.0), F.selu(x),
        F.celu(x, 2.0), F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x),
        torch.sigmoid(500 * x), F.softplus(15 * x), F.softsign(x), F.hardtanh(x),
        F.hardswish(3 * x),
        F.logsigmoid(500 * x), F.dropout(x, training=False), torch.nn.Hardsigmoid()(x).detach(),
        F.prelu(x, B[:2]), F.prelu(x, B[:1]), F.tanhshrink(x),
    ],
    "choices": lambda x, y: [
        torch.where(x > y, x, 0.5), x.where(y < 0, y), B.where(y < 0, y), x.clamp(min=0),
        x.clamp(-0.5, 0.5), torch.clamp(x, max=y), x.masked_fill((x > 0) & ~(y > 0), 3),
        x * (x != y),
        x * ((x >= 0) | (y <= 0)), x * ((x > 0) ^ (y == y)), x * torch.isfinite(1 / x.floor()),
        x.float().double(), x.to(torch.int32) * y, x.half() * y, x.bfloat16().to(x.dtype).detach(),
        (9 * x).long() // 4 * y, (9 * x).long() % -4 * y, torch.ones_like(x) + torch.zeros_like(y),
    ],
    "axes": lambda x, y: [
        x.reshape(-1, 6), x.view(x.shape[0], -1), x.flatten(1), x.reshape(x.size(0), 3, 2), x.mT,
        x.permute(0, 2, 1).flatten(1).unflatten(1, (2, 3)), x.unsqueeze(1), x[:, :1].squeeze(1),
        x[:, 1], x[..., -1], x[:, None, :, 1:], x[:, :, ::2], x[:, :, [2, 0]], x.flip(2),
        x[:, :1].expand(-1, 4, 3), torch.cat([x, y], dim=-1), torch.stack([x, y], 1),
        *x.chunk(2, -1), *x.split([1, 2], 2), *x.unbind(1), x.cumsum(2), x * B[None, None],
        x.repeat(1, 2, 3),
    ],
    "reductions": lambda x, y: [
        x.sum(-1), x.sum(axis=1, keepdims=True), x.sum((1, 2)), x.mean(dim=2), x.amax(1),
        x.min(dim=2).values, x.norm(dim=-1), torch.linalg.norm(x, dim=1), x.norm(p=1, dim=2),
        torch.linalg.vector_norm(x, ord=3, dim=2), x.norm(float("inf"), 2), F.normalize(x, dim=-1),
        F.cosine_similarity(x, y, dim=2), torch.linalg.vecdot(x, y), torch.linalg.cross(x, y),
        x.softmax(-1), F.log_softmax(x, 1), x.logsumexp(2), F.layer_norm(x, (3,), B, B),
        x.max(1)[0], x.prod(2), x.var(2), x.std(dim=1, keepdim=True), (x > 0).sum(1, dtype=x.dtype),
    ],
    "products": lambda x, y: [
        x @ W.T, x[:, 0] @ W.T, x @ B, W @ x.mT, x @ y.mT, torch.bmm(x.mT, y), F.linear(x, W),
        F.linear(x[:, 0], W[:3], B), x[:, 0, :1] @ W[:1], x @ STACK, W[:1] @ x.mT,
        torch.einsum("ehd,ehd->eh", x, y), torch.einsum("ehd,kd,egd->ekgh", x, W, y),
    ],
}  # fmt: skip


def check_against_torch(function, seed=0, shape=(2, 3), edges=None):
    src, dst, graph = edges or random_edges(seed)
    rows = graph.schema.num_dst
    x, y = randn(graph.schema.num_src, *shape), randn(rows, *shape)
    program = kernel(lambda src, dst, edge: function(src.x, dst.y))
    actual = program(graph=graph, src={"x": x}, dst={"y": y})
    expected = [
        m.new_zeros(rows, *m.shape[1:]).index_add(0, dst, m) for m in function(x[src], y[dst])
    ]
    assert_close(actual, expected)
    weights = [torch.randn_like(each) for each in expected]
    losses = (
        sum((a * b).sum() for a, b in zip(side, weights, strict=True))
        for side in (actual, expected)
    )
    return [grad(loss + 0 * (x.sum() + y.sum()), (x, y)) for loss in losses]


@pytest.mark.parametrize("group", GROUPS)
def test_function_agrees_with_torch(group):
    loose = {"rtol": 1e-2, "atol": 1e-2} if group == "choices" else {}  # Torch rounds to float16
    assert_close(*check_against_torch(GROUPS[group]), **loose)


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("tiles", ["of ranges", "of edges"])
def test_it_does_in_tiles_too(group, tiles, compiled, full):
    if compiled != "cpu-llvm-jit" and not full:
        pytest.skip("--full runs it")
    matrix = randn(6, 12).detach()

    def function(x, y):
        product = [(x * y).flatten(1) @ matrix] if tiles == "of edges" else []
        return [*GROUPS[group](x, y), *product]

    dst, src = torch.tril_indices(9, 9)
    graph = tg.Graph.triangular(9) if tiles == "of ranges" else tg.Graph.from_coo(src, dst)
    loose = {"rtol": 1e-2, "atol": 1e-2} if group == "choices" else {}
    assert_close(*check_against_torch(function, edges=(src, dst, graph)), **loose)


UNARY = [torch.tanh, torch.sin, F.softplus, F.leaky_relu, torch.neg, lambda x: x.flip(-1)]
UNARY += [lambda x: x.softmax(-1), lambda x: x - x.mean(-1, keepdim=True), lambda x: x * 0.7]
BINARY = [torch.add, torch.mul, torch.sub, torch.maximum, lambda x, y: x / (1 + y * y)]
BINARY += [lambda x, y: torch.where(x > 0.1, x, y), lambda x, y: x * y.sum(-1, keepdim=True)]


def expressions(leaves):
    return st.recursive(
        st.integers(0, leaves - 1),
        lambda inner: (
            st.tuples(st.sampled_from(UNARY), inner)
            | st.tuples(st.sampled_from(BINARY), inner, inner)
        ),
        max_leaves=6,
    )


def evaluate(expression, leaves):
    if isinstance(expression, int):
        return leaves[expression]
    return expression[0](*(evaluate(each, leaves) for each in expression[1:]))


def scattered(name, message, dst, rows):
    index = dst[:, None].expand_as(message)
    if name == "softmax":
        weights = message.flip(-1).exp()
        total = scattered("sum", weights, dst, rows)
        return scattered("sum", weights * message, dst, rows) / total.masked_fill(total == 0, 1)
    start = message.new_full((rows, message.shape[1]), float(name == "prod"))
    if name in ("amin", "amax"):  # of edges that tie, Tiga takes the first
        best = start.scatter_reduce(0, index, message.detach(), name, include_self=False)
        position = torch.arange(len(dst))[:, None].where(message == best[dst], len(dst))
        first = torch.full_like(best, len(dst), dtype=int).scatter_reduce(
            0, index, position, "amin"
        )
        return torch.cat([message, start[:1]]).gather(0, first)
    return start.scatter_reduce(0, index, message, name, include_self=name != "mean")


REDUCERS = {
    "sum": tg.sum(),
    "mean": tg.mean(empty=0),
    "prod": tg.prod(),
    "amin": tg.min(empty=0),
    "amax": tg.max(empty=0),
    "softmax": tg.online_softmax(),
}


def test_random_programs_agree_with_gather_and_scatter(full):
    @settings(max_examples=400 if full else 40, deadline=None, derandomize=True, database=None)
    @given(
        expressions(4),
        expressions(3),
        st.sampled_from(sorted(REDUCERS)),
        st.sampled_from([1, 3, 16, 21, 300]),
        st.sampled_from([0, 1, 30]),
    )
    def check(message, update, name, width, edges):
        torch.manual_seed(width + edges)
        src, dst, graph = random_edges(width, edges=edges)
        inputs = x, y, w, p = randn(7, width), randn(6, width), randn(edges, width), randn(width)

        def edge(src, dst, edge):
            sent = evaluate(message, [src.x, dst.y, edge.w, src.x * p])
            return (sent.flip(-1), sent) if name == "softmax" else sent

        def node(dst, reduced):
            return evaluate(update, [reduced, dst.y, reduced + p])

        program = kernel(edge, REDUCERS[name], node)
        actual = program(graph=graph, src={"x": x}, dst={"y": y}, edge={"w": w})
        reduced = scattered(name, evaluate(message, [x[src], y[dst], w, x[src] * p]), dst, 6)
        expected = evaluate(update, [reduced, y, reduced + p])
        assert_close(actual, expected)
        cotangent = torch.randn_like(expected)
        assert_close(
            *(grad(side, inputs, cotangent, materialize_grads=True) for side in (actual, expected))
        )

    check()


def test_flipping_long_axes():
    x = torch.randn(1, 23, 2, 37)
    flipped = kernel(lambda src, dst, edge: src.x.flip(1, 3))
    assert flipped(graph=tg.Graph.regular(1, 1), ndata={"x": x}).equal(x.flip(1, 3))


def test_a_norm_at_zero_and_a_masked_infinity_have_the_gradient_zero():
    graph = tg.Graph.from_coo(torch.tensor([0]), torch.tensor([1]))
    x = torch.ones(2, 3, requires_grad=True)

    def edge(src, dst, edge):
        r = (src.x - dst.x).norm(dim=-1)
        masked = (src.x - dst.x).square().sum(-1).sqrt()
        return r + torch.where(masked > 0, 1 / masked, 0)

    (first,) = grad(kernel(edge)(graph=graph, ndata={"x": x}).sum(), x, create_graph=True)
    assert first.tolist() == grad(first.sum(), x)[0].tolist() == [[0] * 3] * 2


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "int32", "bool", "complex64"])
def test_dtypes_promote_as_in_torch(name):
    x = torch.tensor([[1.5, 0.0], [2.0, 3.0]]).to(getattr(torch, name))
    wide = torch.tensor([2.0, 4.0], dtype=torch.float64)
    graph = tg.Graph.regular(2, 1)

    def results(x):
        return (
            x * 2,
            x * 2.5,
            x / 2,
            x * wide,
            x * wide[0],
            x.float() * 1j if name != "complex64" else x,
            x != 0,
        )

    program = kernel(lambda *_: 1, node=lambda dst, _: results(dst.x))
    assert_close(program(graph=graph, ndata={"x": x}), results(x))


def test_one_kernel_in_tg_math_serves_every_kind_of_field():
    graph = random_edges(0, 6, 6)[2]
    m = tg.math

    def edge(src, dst, edge, matrix):
        joined = m.cat([m.gelu(src.x), m.cross(src.x, dst.x)], axis=1)
        size = m.maximum(m.norm(joined, axis=1), 1.0) + m.dot(src.x, dst.x)
        return m.where(size > 1, m.linear(joined, m.tanh(matrix)), m.clamp(size, min=0))

    program, x, matrix = kernel(edge), torch.randn(6, 3), torch.randn(2, 6)
    expected = program.reference(graph=graph, ndata={"x": x}, matrix=matrix)
    for convert in (torch.clone, torch.Tensor.numpy, tg.from_torch):
        actual = program(graph=graph, ndata={"x": convert(x)}, matrix=convert(matrix))
        assert type(actual) is type(convert(x))
        assert_close(torch.tensor(actual.tolist()), expected)


def test_numpy_functions_trace():
    src, dst, graph = random_edges(0, 6, 6)
    x, scale = np.random.default_rng(0).normal(size=(6, 3)), np.array([1.0, 2.0, 3.0])

    def message(a, b):
        size = np.linalg.norm(a - b, axis=1, keepdims=True)
        return np.concatenate(
            [np.where(a > 0, np.exp(scale * a), size), np.float32(2) * np.clip(b, 0, 1)], axis=1
        )

    expected = np.zeros((6, 6))
    np.add.at(expected, dst.numpy(), message(x[src], x[dst]))
    actual = kernel(lambda src, dst, edge: message(src.x, dst.x))(graph=graph, ndata={"x": x})
    np.testing.assert_allclose(actual, expected)
