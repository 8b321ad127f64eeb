"""Dense, triangular, packed and stencil graphs, against lists of their edges and Torch's SDPA."""

import itertools
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kernels import kernel
from torch.testing import assert_close

import tiga as tg

Graph = tg.Graph


def of_grid(dims, offsets, periodic=False):
    rows = []
    for cell in itertools.product(*map(range, dims)):
        cells = [np.add(cell, offset) for offset in offsets]
        inside = [each for each in cells if periodic or ((each >= 0) & (each < dims)).all()]
        rows.append([int(np.ravel_multi_index(each, dims, mode="wrap")) for each in inside])
    return rows, len(rows)


def of_dense(sources, rows):
    return [list(range(sources))] * rows, sources


def of_triangle(size):
    return [list(range(row + 1)) for row in range(size)], size


def in_turn(*blocks):
    rows, before = [], 0
    for own, sources in blocks:
        rows += [[before + source for source in row] for row in own]
        before += sources
    return rows, before


UPWIND = (0, 2), (-1, -1), (0, 0), (0, 2), (1, -30), (7, 0)
BOX = list(itertools.product((-1, 0, 1), repeat=3))

# Each graph, with the sources of each of its rows and their number.
CASES = {
    "dense": (lambda: Graph.dense(37, 70), of_dense(37, 70)),
    "one row": (lambda: Graph.dense(9, 1), of_dense(9, 1)),
    "no source": (lambda: Graph.dense(0, 9), of_dense(0, 9)),
    "no row": (lambda: Graph.dense(3, 0), of_dense(3, 0)),
    "triangle": (lambda: Graph.triangular(67), of_triangle(67)),
    "packed": (
        lambda: Graph.cu_seqlens(torch.tensor([0, 0, 1, 41, 41, 44, 80])),
        in_turn(*map(of_triangle, (1, 40, 3, 36))),
    ),
    "packed, both ways": (
        lambda: Graph.cu_seqlens(np.int32([0, 5, 45]), causal=False),
        in_turn(of_dense(5, 5), of_dense(40, 40)),
    ),
    "rectangles": (
        lambda: Graph.cat([Graph.dense(*size) for size in ((3, 9), (0, 4), (5, 0), (40, 7))]),
        in_turn(of_dense(3, 9), of_dense(0, 4), of_dense(5, 0), of_dense(40, 7)),
    ),
    "box": (lambda: Graph.stencil((2, 3, 21), tg.stencil.moore()), of_grid((2, 3, 21), BOX)),
    "upwind": (lambda: Graph.stencil((4, 23), UPWIND), of_grid((4, 23), UPWIND)),
    "torus": (
        lambda: Graph.stencil((2, 23), UPWIND, periodic=True),
        of_grid((2, 23), UPWIND, True),
    ),
    "mixed": (
        lambda: Graph.cat([Graph.triangular(9), Graph.stencil((20,), [[3]]), Graph.dense(2, 3)]),
        in_turn(of_triangle(9), of_grid((20,), [[3]]), of_dense(2, 3)),
    ),
}


def stored(rows, sources):
    starts = np.cumsum([0, *map(len, rows)])
    return Graph.from_csr(starts, np.int64([*itertools.chain(*rows)]), num_src=sources)


def listing(graph):
    return [each.tolist() for each in (*graph.resolve_csr(), graph.edge_ids)]


@pytest.mark.parametrize("name", CASES)
def test_the_edges_are_those_of_the_definition(name, tmp_path):
    graph, expected = CASES[name][0](), stored(*CASES[name][1])
    assert graph.schema.realization.startswith("implicit")
    assert graph.degree_histogram() == expected.degree_histogram()
    tg.save(graph, tmp_path / "graph.gfg")
    for same in (graph, pickle.loads(pickle.dumps(graph)), tg.load(tmp_path / "graph.gfg")):
        assert listing(same) == listing(expected)
    for change in (
        Graph.transpose,
        lambda each: each.transpose().transpose(),
        lambda each: Graph.cat([each.transpose(), each, Graph.regular(2, 1)]),
    ):
        assert listing(change(graph)) == listing(change(expected))


# Each kernel, and the item shapes of its node fields and of its edge field.
KERNELS = {
    "flux": (kernel(lambda s, d, e: (s.x - d.x).tanh()), (), None),
    "weighted": (kernel(lambda s, d, e: e.w * s.x, tg.sum(deterministic=True)), (), ()),
    "mean": (kernel(lambda s, d, e: (s.x * d.x).sin(), tg.mean(empty=0)), (3,), None),
    "max": (kernel(lambda s, d, e: s.x * d.x + e.w, tg.max(empty=0)), (2,), (2,)),
    "heads": (
        kernel(lambda s, d, e: ((s.x * d.x).sum(-1), s.x), tg.online_softmax()),
        (2, 5),
        None,
    ),
}


def with_gradients(call, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = call(*inputs)
    cotangent = torch.linspace(-1, 2, result.numel()).reshape(result.shape).to(result)
    return result, *torch.autograd.grad(result, inputs, cotangent, materialize_grads=True)


def check_against(graph, explicit, program, item, edge_item):
    counts = explicit.schema.num_src, explicit.schema.num_dst, explicit.num_edges
    items = item, item, edge_item or ()
    inputs = [torch.randn(n, *shape).double() for n, shape in zip(counts, items, strict=True)]

    def results(call, graph):
        return with_gradients(
            lambda s, d, w: call(graph=graph, src={"x": s}, dst={"x": d}, edge={"w": w}), *inputs
        )

    assert_close(results(program, graph), results(program.reference, explicit))


@pytest.mark.parametrize("which", KERNELS)
def test_values_and_gradients_are_those_of_the_stored_graph(compiled, which):
    for make, rows in CASES.values():
        if rows[0] and rows[1]:
            check_against(make(), stored(*rows), *KERNELS[which])


@pytest.mark.parametrize("which", KERNELS)
def test_they_are_also_when_transposed_or_empty(which):
    for make, rows in CASES.values():
        if rows[0] and rows[1]:
            check_against(make().transpose(), stored(*rows).transpose(), *KERNELS[which])
    flux, x = KERNELS["flux"][0], torch.ones(9)
    assert flux(graph=Graph.dense(0, 9), src={"x": x[:0]}, dst={"x": x}).tolist() == [0] * 9
    assert flux(graph=Graph.dense(9, 0), src={"x": x}, dst={"x": x[:0]}).tolist() == []


class Attention(tg.MessagePassing):
    def __init__(self, **options):
        self.reducer = tg.online_softmax(**options)

    def edge(self, src, dst, edge):
        return self.reducer((dst.q * src.k).sum(-1) * dst.q.shape[-1] ** -0.5, src.v)

    def attend(self, graph, q, k, v):
        return self(graph=graph, src={"k": k, "v": v}, dst={"q": q})


def sdpa(q, k, v, **options):
    return F.scaled_dot_product_attention(
        *(x.movedim(0, -2) for x in (q, k, v)), **options
    ).movedim(-2, 0)


@pytest.mark.parametrize(
    ("item", "dtype"), [((64,), torch.float32), ((3, 20), torch.float32), ((4, 4), torch.float64)]
)
def test_attention_is_torchs(compiled, item, dtype):
    lengths = [70, 1, 33]
    inputs = torch.randn(3, sum(lengths), *item, dtype=dtype)
    packed = torch.block_diag(*(torch.ones(n, n).tril() for n in lengths)).bool()
    attention = Attention()
    for graph, options in (
        (Graph.dense(sum(lengths)), {}),
        (Graph.triangular(sum(lengths)), {"is_causal": True}),
        (Graph.cu_seqlens(torch.tensor([0, *lengths]).cumsum(0)), {"attn_mask": packed}),
    ):
        found = with_gradients(lambda *x, graph=graph: attention.attend(graph, *x), *inputs)
        expected = with_gradients(lambda *x, options=options: sdpa(*x, **options), *inputs)
        assert_close(found, expected, rtol=1e-4, atol=2e-5)
        assert attention.last_variant.lowering.endswith("tiles")


def test_halves_accumulate_in_float32():
    inputs = torch.randn(3, 300, 2, 16).bfloat16()
    found = Attention().attend(Graph.triangular(300), *inputs)
    assert_close(found, sdpa(*inputs.float(), is_causal=True).bfloat16())


def test_attention_has_second_derivatives():
    inputs = [torch.randn(9, 2).double().requires_grad_() for _ in range(3)]
    torch.autograd.gradgradcheck(lambda *x: Attention().attend(Graph.triangular(9), *x), inputs)


def test_a_later_position_cannot_spoil_an_earlier_one(compiled):
    q, k, v = torch.randn(3, 40, 16)
    clean = Attention().attend(Graph.triangular(40), q, k, v)
    k[30], v[31], v[32] = 1e4, torch.inf, torch.nan
    spoilt = Attention().attend(Graph.triangular(40), q, k, v)
    assert_close(spoilt[:30], clean[:30])
    assert spoilt[32:].isnan().all()


def test_pruning_skips_only_slight_tiles(compiled):
    q, v = torch.ones(16, 4), torch.ones(256, 1)
    k = torch.full((256, 4), -2.0)  # each score is -4, but for the first, which is 0
    k[0], v[128:] = 0, 1000
    graph = Graph.dense(256, 16)
    exact = sdpa(q, k, v)
    assert_close(Attention(block_prune_threshold=0.01).attend(graph, q, k, v), exact)
    assert exact.min() > 100
    pruned = Attention(block_prune_threshold=0.02)
    assert_close(pruned.attend(graph, q, k, v), torch.ones(16, 1))
    q[5] = -1  # for this row the later sources are the best
    assert_close(pruned.attend(graph, q, k, v), sdpa(q, k, v))
    with pytest.raises(NotImplementedError, match="prunes tiles"):
        pruned.attend(Graph.regular(16, 2), q, q, q)


def test_memory_is_linear_in_the_length(python):
    script = """
        import resource, numpy as np, tiga as tg
        softmax = tg.online_softmax()
        kernel = tg.MessagePassing()
        kernel.reducer, kernel.edge = softmax, lambda s, d, e: softmax((s.x * d.x).sum(-1), s.v)
        n = 32768
        x = tg.tensor(np.zeros((n, 4), np.float32))
        v = tg.tensor(np.arange(n, dtype=np.float32)[:, None], requires_grad=True)
        y = kernel(graph=tg.Graph.triangular(n), ndata={"x": x, "v": v})
        np.testing.assert_allclose(y.to_numpy()[:, 0], np.arange(n) / 2, rtol=1e-4)
        harmonic = np.cumsum(1 / np.arange(n, 0, -1))[::-1]
        gradient = tg.autograd.grad(y.sum(), [v])[0].to_numpy()
        np.testing.assert_allclose(gradient[:, 0], harmonic, rtol=1e-4)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(python(script)) < 200_000  # kB; a byte for each edge would be 524,000


def test_more_edges_than_int32_holds():
    graph = Graph.dense(46_341, index_dtype=tg.int32)
    assert (graph.num_edges, graph.schema.index_dtype) == (2_147_488_281, tg.int64)
    assert pickle.loads(pickle.dumps(Graph.cat([graph, graph]).transpose())).num_edges > 1 << 32
    ones = np.ones(46_341, np.float32)
    assert (kernel(lambda s, d, e: s.x)(graph=graph, ndata={"x": ones}) == 46_341).all()


def test_loops_and_algorithms_on_a_stencil():
    graph, explicit = CASES["upwind"][0](), stored(*CASES["upwind"][1])
    for algorithm in (
        tg.algorithms.pagerank,
        tg.algorithms.wcc,
        lambda g: tg.algorithms.bfs(g, 50),
    ):
        np.testing.assert_allclose(algorithm(graph).tolist(), algorithm(explicit).tolist())
    weighted, x, w = KERNELS["weighted"][0], torch.rand(92), torch.rand(graph.num_edges)
    for change in (lambda each: each, Graph.transpose):
        fields = {"ndata": {"x": x}, "edge": {"w": w}}
        expected = weighted(graph=change(explicit), **fields)
        assert weighted.prepare(graph=change(graph), **fields)().equal(expected)


def test_neighbourhoods_and_schemas():
    assert tg.stencil.von_neumann(include_center=False).offsets(2) == (
        (-1, 0),
        (0, -1),
        (0, 1),
        (1, 0),
    )
    assert tg.stencil.moore().offsets(3) == tuple(BOX)
    assert len(tg.stencil.von_neumann(2).offsets(3)) == 25
    assert Graph.stencil((3, 3)).num_edges == 33
    assert Graph.dense(3, 2).schema.origin == "cartesian"
    assert Graph.triangular(4).degree_histogram() == (0, 1, 1, 1, 1)
    with tg.runtime.auto_offload(0):
        assert Graph.stencil((3, 3)).schema.realization == "paged_csr"


@pytest.mark.parametrize(
    ("kind", "message", "make"),
    [
        (ValueError, "num_src is -1", lambda: Graph.dense(-1)),
        (TypeError, "index_dtype", lambda: Graph.triangular(2, index_dtype=tg.float32)),
        (ValueError, "start with 0", lambda: Graph.cu_seqlens(np.array([1, 2]))),
        (ValueError, "falls from 3 to 2", lambda: Graph.cu_seqlens(np.array([0, 3, 2]))),
        (TypeError, "causal", lambda: Graph.cu_seqlens(np.array([0]), causal=1)),
        (ValueError, "tuple", lambda: Graph.stencil([3, 3])),
        (ValueError, "extent of the grid is 0", lambda: Graph.stencil((3, 0))),
        (ValueError, "number of cells", lambda: Graph.stencil((1 << 20, 1 << 20))),
        (ValueError, "a number for each", lambda: Graph.stencil((3, 3), [(1,)])),
        (TypeError, "an offset", lambda: Graph.stencil((3,), [(0.5,)])),
        (TypeError, "radius", lambda: tg.stencil.moore(True)),
        (ValueError, "more than 1048576 offsets", lambda: tg.stencil.moore(10**9).offsets(2)),
        (ValueError, "list of the graph's edges", lambda: Graph.dense(1 << 20).resolve_csr()),
    ],
)
def test_wrong_arguments(kind, message, make):
    with pytest.raises(kind, match=message):
        make()
