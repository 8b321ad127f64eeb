import math
import subprocess

import numpy as np
import pytest
import torch
from kernels import (
    Affine,
    Decaying,
    Variance,
    base_fields,
    base_graph,
    kernel,
    of_one_row,
    randn,
    random_edges,
    weighted,
)
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.testing import assert_close

import tiga as tg

pytestmark = pytest.mark.usefixtures("compiled")

INF = math.inf
REDUCERS = {
    "sum": tg.sum(identity=3),
    "strict sum": tg.sum(deterministic=True),
    "mean": tg.mean(empty=0),
    "prod": tg.prod(),
    "min": tg.min(empty=0),
    "max": tg.max(empty=-1),
    "softmax": tg.online_softmax(),
    "variance": Variance(),
    "affine": Affine(),
    "decaying": Decaying(),
}


class ComplexAffine(Affine):
    def lift(self, x):
        return x.conj(), x


def tracked(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("name", REDUCERS)
def test_values_and_two_derivatives(name):
    graph = random_edges(1, 4, 4, 7)[2]

    def edge(src, dst, edge, scale):
        message = (edge.w * src.x + dst.y * scale).sin()
        return (message.sum(-1), message) if name == "softmax" else message

    program = kernel(edge, REDUCERS[name], lambda dst, reduced: reduced * dst.y)

    def through(call):
        return lambda x, y, w, scale: call(
            graph=graph, src={"x": x}, dst={"y": y}, edge={"w": w}, scale=scale
        )

    inputs = randn(4, 2), randn(4, 2), randn(7), randn(2)
    assert_close(through(program)(*inputs), through(program.reference)(*inputs))
    assert gradcheck(through(program), inputs)
    assert gradgradcheck(through(program), inputs)
    scans = name in ("prod", "affine", "decaying")
    assert ("scan each row" in program.explain()) == scans
    assert ("store nothing for each edge" in program.explain()) != scans


def test_third_derivative():
    x = tracked(2.0, 3.0)
    result = of_one_row(tg.prod(), x**3)
    for expected in (324, 324, 162):  # of 27 x^3 at 2
        result = grad(result, x, create_graph=True)[0][0]
        assert result == expected


def test_custom_reducers_fold_in_edge_order():
    values = [0.3, -1.2, 0.7, 2.0]
    a, b, state = 1.0, 0.0, 0.25
    for x in values:
        a, b, state = a * math.tanh(x), b * math.tanh(x) + x, math.sin(state) * 0.5 + x
    given = np.array(values)
    assert of_one_row(Affine(), given) == pytest.approx(a + b)
    assert of_one_row(Decaying(), given) == pytest.approx(state)
    assert of_one_row(Variance(), given) == pytest.approx(given.var())


def test_a_reducers_tensor_attribute_gets_its_gradient():
    assert gradcheck(lambda x, rate: of_one_row(Decaying(rate), x), (randn(5), randn(())))


def test_a_state_grows_to_what_combine_makes_of_it():
    class Outer(tg.Reducer):
        def identity(self):
            return 0, 0

        def lift(self, x):
            return x, 0

        def combine(self, left, right):
            return right[0], left[1] + left[0] * right[0]

        def finalize(self, state):
            return state[1]

    assert of_one_row(Outer(), torch.tensor([[1.0, 2], [3, 4], [5, 6]])).tolist() == [18, 32]


@pytest.mark.parametrize(("row", "expected"), [((0, 2, 3), [6, 0, 0]), ((0, 0, 3), [0, 0, 0])])
def test_product_with_zeros(row, expected):
    x = tracked(*row)
    result = of_one_row(tg.prod(), x)
    assert result == 0
    assert grad(result, x)[0].tolist() == expected


@pytest.mark.parametrize(
    ("scores", "values", "expected", "dscores", "dvalues"),
    [
        ((-INF, 0), (5, 7), 7, [0, 0], [0, 1]),
        ((1000, 1000), (1, 3), 2, [-0.5, 0.5], [0.5, 0.5]),
        ((-INF, -INF), (5, 7), 0, [0, 0], [0, 0]),
    ],
)
def test_softmax_of_extreme_scores(scores, values, expected, dscores, dvalues):
    inputs = tracked(*scores), tracked(*values)
    result = of_one_row(tg.online_softmax(), *inputs)
    assert result == expected
    assert [each.tolist() for each in grad(result, inputs)] == [dscores, dvalues]


def test_softmax_with_heads_is_attention():
    src, dst = torch.cartesian_prod(torch.arange(5), torch.arange(4)).T
    graph = tg.Graph.from_coo(src, dst, num_src=5, num_dst=4)
    inputs = q, k, v = randn(4, 3, 8), randn(5, 3, 8), randn(5, 3, 2)
    attention = kernel(
        lambda src, dst, edge, scale: ((dst.q * src.k).sum(dim=-1) * scale, src.v),
        tg.online_softmax(),
    )
    actual = attention(graph=graph, src={"k": k, "v": v}, dst={"q": q}, scale=8**-0.5)
    by_head = (each.transpose(0, 1) for each in inputs)
    expected = torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(0, 1)
    assert_close(actual, expected)
    assert_close(grad(actual.square().sum(), inputs), grad(expected.square().sum(), inputs))


def test_extremes():
    assert of_one_row(tg.max(), tracked(-1, -3)) == -1
    assert of_one_row(tg.min(), tracked(1, math.nan, 0)).isnan()
    for row, winner in (
        ((2, 2, 1), 0),
        ((1, 2, 2), 1),
        ((-INF, -INF), 0),
        ((1, math.nan, math.nan), 1),
    ):
        x = tracked(*row)
        assert grad(of_one_row(tg.max(), x), x)[0].tolist() == np.eye(len(row))[winner].tolist()


@pytest.mark.parametrize(("empty", "first"), [(None, INF), (0, 0)])
def test_only_a_row_without_edges_is_empty(empty, first):
    path = tg.Graph.from_coo(np.array([0, 1]), np.array([1, 2]))
    relax = kernel(lambda src, dst, edge: src.d + 1, tg.min(empty=empty))
    assert relax(graph=path, ndata={"d": np.array([0, INF, INF])}).tolist() == [first, 1, INF]


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        (tg.sum(), 0),
        (tg.sum(identity=5), 5),
        (tg.mean(), math.nan),
        (tg.mean(empty=0), 0),
        (tg.prod(), 1),
        (tg.min(), INF),
        (tg.max(), -INF),
        (tg.online_softmax(), 0),
    ],
)
def test_graph_without_edges(reducer, expected):
    graph = tg.Graph.from_csr(torch.zeros(4, dtype=torch.int64), torch.zeros(0, dtype=torch.int64))
    x = randn(3)
    two = isinstance(reducer, tg.OnlineSoftmaxReducer)
    program = kernel(lambda src, dst, edge: (src.x, dst.x) if two else src.x * dst.x, reducer)
    for call in (program, program.reference):
        result = call(graph=graph, ndata={"x": x})
        assert_close(result, torch.full_like(x, expected), equal_nan=True)
        assert grad(result.sum(), x)[0].tolist() == [0, 0, 0]


def test_identity_of_a_sum_changes_no_other_row():
    assert of_one_row(tg.sum(identity=5), np.array([1, 2])) == 3


def test_integers_and_booleans():
    big = np.array([2**62, 1, -3])
    assert of_one_row(tg.sum(), big) == 2**62 - 2
    assert of_one_row(tg.max(), big[:0]) == -(2**63)
    assert of_one_row(tg.min(), big[1:].astype(np.int32)).dtype == np.int32
    assert of_one_row(tg.sum(), big > 0) == 2
    assert of_one_row(tg.mean(), big[1:]) == -1
    assert of_one_row(tg.prod(), big[1:]) == -3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    assert of_one_row(tg.sum(), torch.ones(4096, dtype=dtype)) == 4096
    mean = of_one_row(tg.mean(), torch.ones(100_000, dtype=dtype))
    assert (mean.item(), mean.dtype) == (1, dtype)
    star = tg.Graph.from_csr(torch.arange(4097), torch.zeros(4096, dtype=torch.int64))
    hub = torch.ones(1, dtype=dtype, requires_grad=True)
    result = weighted(star, hub, torch.ones(4096, dtype=dtype))
    assert grad(result, hub, torch.ones_like(result))[0].item() == 4096


@pytest.mark.parametrize("reducer", [tg.sum(), tg.mean(empty=0), tg.prod(), ComplexAffine()])
def test_complex_messages(reducer):
    graph = random_edges(2, 4, 4, 6)[2]
    program = kernel(lambda src, dst, edge: (src.x * edge.w + 1j) / (dst.y.exp() + 2), reducer)

    def through(call):
        return lambda x, y, w: call(graph=graph, src={"x": x}, dst={"y": y}, edge={"w": w})

    inputs = randn(4, 2, dtype=torch.complex128), randn(4, dtype=torch.complex128), randn(6)
    assert_close(through(program)(*inputs), through(program.reference)(*inputs))
    assert gradcheck(through(program), inputs)


def test_repeated_edges():
    twice = tg.Graph.from_coo(torch.tensor([0, 0]), torch.tensor([0, 0]))
    x, w = tracked(1), tracked(2, 3)
    result = weighted(twice, x, w)
    assert [each.tolist() for each in (result, *grad(result, (x, w)))] == [[5], [5], [1, 1]]


def test_bits_do_not_depend_on_the_run_or_the_threads():
    count = 1_000_000
    src = torch.randint(5000, (count,))
    dst = torch.where(torch.rand(count) < 0.8, 0, torch.randint(5000, (count,)))
    graph = tg.Graph.from_coo(src, dst, edge_order="input")
    w = (torch.randn(count) * 10 ** (6 * torch.rand(count))).requires_grad_()
    x, scale = randn(5000, dtype=torch.float32), randn((), dtype=torch.float32)
    program = kernel(lambda src, dst, edge: edge.w * src.x * scale)
    seen, before = set(), torch.get_num_threads()
    try:
        for threads in [1, 2, 7] * 7:
            torch.set_num_threads(threads)
            result = program(graph=graph, ndata={"x": x}, edge={"w": w})
            results = result, *grad(result, (x, w, scale), x)
            seen.add(b"".join(each.detach().numpy().tobytes() for each in results))
    finally:
        torch.set_num_threads(before)
    assert len(seen) == 1


def test_wrong_uses():
    graph, (x, _) = base_graph(), base_fields()
    fields = {"graph": graph, "ndata": {"x": x}}
    with pytest.raises(ValueError, match="another reducer"):
        kernel(lambda src, dst, edge: tg.mean()(src.x), tg.mean())(**fields)
    with pytest.raises(TypeError, match="at least one message"):
        tg.sum()()
    with pytest.raises(TypeError, match="must be an instance"):
        kernel(lambda src, dst, edge: src.x, tg.sum)(**fields)
    unbound = kernel(lambda src, dst, edge: (src.x, src.x))
    unbound.reducer = tg.online_softmax()
    with pytest.raises(TypeError, match=r"self.reducer\(score, value\)"):
        unbound(**fields)
    with pytest.raises(ValueError, match=r"not in \(0, 1\]"):
        tg.online_softmax(block_prune_threshold=2)
    with pytest.raises(NotImplementedError, match="prunes tiles"):
        of_one_row(tg.online_softmax(block_prune_threshold=0.5), x, x)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2, 4\)"):
        of_one_row(tg.online_softmax(), randn(5, 3), randn(5, 2, 4))


@pytest.mark.parametrize("name", REDUCERS)
def test_mlir_reads_a_reducer(name):
    text = REDUCERS[name].mlir(symbol="mine")
    command = ["mlir-opt-22", "--allow-unregistered-dialect"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert printed.count("gf.yield") == 4
    assert '"gf.reducer"' in printed
    assert "mine" in printed
