"""Staged loops, against the same steps in plain Torch or NumPy."""

import sys

import numpy as np
import pytest
import scipy.sparse
import torch
from conftest import ROOT

import tiga as tg

sys.path.insert(0, str(ROOT / "examples"))
import solvers

NODES, EDGES = 30, 120
RANDOM = np.random.default_rng(7)
ENDS = RANDOM.integers(NODES, size=(2, EDGES))
X, W = RANDOM.random(NODES), RANDOM.random(EDGES) / 3


class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x


class Largest(tg.MessagePassing):
    reducer = tg.max(empty=0.0)

    def edge(self, src, dst, edge):
        return src.x


def graph_in(place, folder):
    graph = tg.Graph.from_edge_index(ENDS, num_nodes=NODES)
    if place == "paged":
        tg.save(graph, folder / "g.gfg")
        return tg.load(folder / "g.gfg")
    return graph


def product(x, w, graph=None):
    if graph is not None:
        return Weighted()(graph=graph, ndata={"x": x}, edge={"w": w})
    sources, rows = torch.from_numpy(ENDS)
    return torch.zeros_like(x).index_add(0, rows, w * x[sources])


def leaves():
    return [torch.tensor(each, requires_grad=True) for each in (X, W, np.float64(0.7))]


@pytest.mark.parametrize("place", ["memory", "paged"])
@pytest.mark.parametrize("steps", [0, 1, 11])
def test_values_and_two_derivatives_match_torch(compiled, tmp_path, place, steps):
    graph = graph_in(place, tmp_path)

    def outcome(staged):
        x, w, rate = inputs = leaves()

        def step(y, total):
            y = torch.tanh(rate * product(y, w * 2, graph if staged else None) + y)
            return y, total + (y * y).sum()

        state = x, x.sum()
        if staged:
            state = tg.repeat(state, step, iterations=steps)
        for _ in range(0 if staged else steps):
            state = step(*state)
        loss = state[0].sin().sum() + state[1] * rate * w.sum()
        first = torch.autograd.grad(loss, inputs, create_graph=True)
        return *state, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), inputs)

    torch.testing.assert_close(outcome(True), outcome(False), rtol=1e-9, atol=1e-9)


def test_nested_loops_a_break_and_a_while_are_differentiable(compiled):
    graph = graph_in("memory", None)

    def function(x, w, rate, graph):
        for i in range(2, 40, 3):
            if x.sum() > 60 or i > 30:
                break
            scale = 1 + 1 / i.to(x.dtype) if graph else 1 + 1 / i
            while x.amax() < 2 * scale and not x.sum() < 0:
                x = x + rate * product(x, w, graph)
            x = x * scale
        return x

    def outcome(function, graph):
        inputs = leaves()
        result = function(*inputs, graph)
        return result, *torch.autograd.grad(result.square().sum(), inputs)

    staged = tg.jit(function, max_iterations=50)
    torch.testing.assert_close(outcome(staged, graph), outcome(function, None))


@pytest.mark.parametrize("limit", [None, "600KiB"])
def test_a_long_gradient_keeps_few_states(limit):
    start = np.linspace(0, 1, 4096)
    x = tg.tensor(start, requires_grad=True)
    with tg.execution(memory={"ram": limit or "1GiB"}) as scope:
        y = tg.repeat(x, lambda x: x + 0.001 * x.sin(), iterations=1000)
        gradient = tg.autograd.grad(y.sum(), x).to_numpy()
        peak = scope.memory_report()["peak_bytes"]["ram"]
    slope = np.ones_like(start)
    for _ in range(1000):
        slope, start = slope * (1 + 0.001 * np.cos(start)), start + 0.001 * np.sin(start)
    np.testing.assert_allclose(gradient, slope, rtol=1e-11)
    assert peak < 100 * start.nbytes


def test_a_body_can_view_gather_and_differentiate():
    matrix, order = RANDOM.random((3, 4)), [2, 0, 1]
    index = tg.tensor(order)

    def step(m, z):
        m = (m @ m.T @ m).gather(index).reshape(4, 3).T / m.sum().broadcast_to((3, 4))
        return m - 0.1 * tg.autograd.grad((m * m).sum(), m), z * z.conj() + 1j

    start = tg.tensor(matrix, requires_grad=True), tg.tensor([0.1 + 0.2j], dtype=tg.complex128)
    got, z = tg.repeat(start, step, iterations=3), 0.1 + 0.2j
    for _ in range(3):
        matrix = 0.8 * (matrix @ matrix.T @ matrix)[order].reshape(4, 3).T / matrix.sum()
        z = abs(z) ** 2 + 1j
    np.testing.assert_allclose(got[0].to_numpy(), matrix)
    np.testing.assert_allclose(got[1].to_numpy(), [z])


def test_numpy_gives_numpy_and_a_kernel_tells_how_it_ran():
    kernel, graph = Weighted(), graph_in("memory", None)
    got = tg.repeat(X, lambda x: kernel(graph=graph, ndata={"x": x}, edge={"w": W}), iterations=2)
    matrix = scipy.sparse.coo_array((W, ENDS[::-1]), (NODES, NODES))
    np.testing.assert_allclose(got, matrix @ (matrix @ X))
    assert (type(got), kernel.last_variant.lowering) == (np.ndarray, "sliced")


def test_siblings_share_a_traversal_and_the_arithmetic_joins_it():
    graph = graph_in("memory", None)

    @tg.jit
    def both(x, w):
        one, other = product(x, w, graph), Largest()(graph=graph, ndata={"x": x})
        return one, one * other + x

    x, w, _ = leaves()
    one, combined = both(x, w)
    assert "applies=2, post_fusion=1" in one.program.explain()
    largest = Largest()(graph=graph, ndata={"x": x})
    expected = product(x, w) * largest + x
    torch.testing.assert_close((one.materialize(), combined), (product(x, w), expected))
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), (x, w)) for y in (combined, expected))
    )


def test_a_graph_program_runs_what_is_selected():
    graph, x = graph_in("memory", None), tg.tensor(X, requires_grad=True)
    composition = tg.GraphProgram()
    first = composition.apply(Weighted(), graph=graph, ndata={"x": x}, edge={"w": tg.tensor(W)})
    composition.apply(Largest(), graph=graph, ndata={"x": first})
    expected = product(torch.tensor(X), torch.tensor(W))
    np.testing.assert_allclose(
        composition.run().to_numpy(), Largest()(graph=graph, ndata={"x": expected})
    )
    assert "applies=2, post_fusion=2" in composition.explain()
    np.testing.assert_allclose(composition.outputs(first * 2).run().to_numpy(), expected)
    gradient = tg.autograd.grad(first.sum(), x).to_numpy()
    np.testing.assert_allclose(gradient, np.bincount(ENDS[0], W, NODES))
    with pytest.raises(ValueError, match="does not come from"):
        tg.GraphProgram().outputs(first)


def test_a_users_own_relaxation_gets_a_frontier():
    class Widest(tg.MessagePassing):
        reducer = tg.max()

        def edge(self, src, dst, edge):
            return tg.math.minimum(src.x, edge.w)

    kernel, graph = Widest(), graph_in("memory", None)

    @tg.jit(max_iterations=NODES)
    def widest_paths(x, changed):
        while changed > 0:
            wider = tg.math.maximum(x, kernel(graph=graph, ndata={"x": x}, edge={"w": W}))
            x, changed = wider, (wider != x).sum()
        return x

    expected = np.where(np.arange(NODES) == 0, np.inf, 0)
    got = widest_paths(expected, np.array(1))
    for _ in range(NODES):
        np.maximum.at(expected, ENDS[1], np.minimum(expected[ENDS[0]], W))
    np.testing.assert_array_equal(got, expected)
    steps = kernel.ir("task").split("loop")[1]
    assert ("frontier" in steps, "map: rows" in steps) == (True, False)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in [1, 2]: x = x + 1", "range"),
        ("for i in range(2): i = x = x + 1", "cannot be assigned"),
        ("for i in range(2): y = x = x + 1\n return y", "used after"),
        ("for i in range(2): x = x + 1; continue", "continue"),
        ("for i in range(2): x = x + 1; break", "leading"),
        ("for i in range(2): x = x + 1; return x", "return"),
        ("for i in range(2): x = x + 1\n else: pass", "else"),
        ("for i in range(2): print(x)", "changes no tensor"),
        ("while True: x = x + 1", "condition on tensors"),
        ("while x < 1: x = x + 1", "max_iterations"),
    ],
)
def test_what_jit_refuses(tmp_path, body, cause):
    path, names = tmp_path / "module.py", {}
    path.write_text(f"def function(x):\n {body}\n")
    exec(compile(path.read_text(), path, "exec"), names)
    with pytest.raises(SyntaxError, match=cause) as raised:
        tg.jit(names["function"])
    assert raised.value.lineno in (2, 3)


def test_wrong_loops():
    x, kept = tg.tensor([1.0, 2.0]), []
    for error, cause, attempt in [
        (TypeError, "integer", lambda: tg.repeat(x, abs, iterations=True)),
        (ValueError, "from 0 to", lambda: tg.repeat(x, abs, iterations=-1)),
        (ValueError, "makes it", lambda: tg.repeat(x, lambda x: x.sum(), iterations=1)),
        (ValueError, "gives 2", lambda: tg.repeat(x, lambda x: (x, x), iterations=1)),
        (ValueError, "no axes", lambda: tg.while_loop(x, lambda x: x < 1, abs, max_iterations=1)),
        (RuntimeError, "no value", lambda: tg.repeat(x, lambda x: x.tolist(), iterations=1)),
        (TypeError, "by def", lambda: tg.jit(lambda x: x)),
    ]:
        with pytest.raises(error, match=cause):
            attempt()
    tg.repeat(x, lambda x: kept.append(x + 1) or x, iterations=1)
    with pytest.raises(RuntimeError, match="no value"):
        kept[0].tolist()


def test_ctrl_c_ends_a_long_loop(python):
    printed = python("""
        import signal, tiga as tg
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        endless = tg.repeat(tg.tensor([1.0]), lambda x: -x, iterations=10**15)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            endless.tolist()
        except KeyboardInterrupt:
            print((tg.tensor(1.0) + 1).tolist())
    """)
    assert printed == "2.0"


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cg", "tolerance": 1e-12, "max_iterations": 99},
        {"method": "cg", "iterations": 20, "preconditioner": lambda r: r / 4},
        {"method": "bicgstab", "tolerance": 1e-12, "max_iterations": 99},
        {"method": "richardson", "iterations": 200, "relaxation": 0.2},
    ],
)
def test_the_solvers_and_their_gradients(options):
    half = scipy.sparse.coo_array((W, ENDS), (NODES, NODES))
    matrix = (half + half.T + 4 * scipy.sparse.eye_array(NODES)).tocsr()
    b, binding = tg.tensor(X, requires_grad=True), {"edge": {"w": tg.tensor(matrix.data)}}
    x = solvers.linear_solve(
        Weighted(), b, graph=tg.Graph.from_scipy(matrix), field="x", **binding, **options
    )
    inverse = np.linalg.inv(matrix.toarray())
    np.testing.assert_allclose(x.to_numpy(), inverse @ X, atol=1e-10)
    np.testing.assert_allclose(tg.autograd.grad(x.sum(), b).to_numpy(), inverse.sum(0), atol=1e-5)
