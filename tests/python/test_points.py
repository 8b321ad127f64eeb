"""Radius and kNN graphs, against all pairs in NumPy and NIST's reference energies."""

import itertools
import pickle

import numpy as np
import pytest
import torch

import tiga as tg

RANDOM = np.random.default_rng(8)
SKEWED = np.array([[2.0, 0, 0], [1.7, 1.1, 0], [-0.9, 0.8, 1.5]])


class Geometry(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.displacement, edge.distance, edge.distance * 0 + 1


class LennardJones(tg.MessagePassing):
    def edge(self, src, dst, edge, sigma=1.0):
        sixth = (sigma / edge.distance) ** 6
        return 2 * sixth * (sixth - 1), 12 * sixth * (2 * sixth - 1)


def pairs_of(graph):
    starts, sources = (np.array(part.tolist(), int) for part in graph.resolve_csr())
    return sorted(zip(np.repeat(range(len(starts) - 1), np.diff(starts)), sources, strict=True))


def check_against_all_pairs(points, cutoff, periodic=None, reach=0, **options):
    cell = np.zeros((points.shape[1],) * 2) if periodic is None else periodic
    cell = np.diag(np.where(np.isinf(cell), 0, cell)) if cell.ndim == 1 else cell
    steps = [range(-reach, reach + 1) if vector.any() else [0] for vector in cell]
    offsets = np.array(list(itertools.product(*steps))) @ cell
    apart = points[None, :, None] - points[:, None, None] + offsets
    lengths = np.linalg.norm(apart, axis=-1)
    is_edge = lengths <= np.reshape(cutoff, np.shape(cutoff) + (1,) * (3 - np.ndim(cutoff)))
    if options.get("exclude_self", True):
        is_edge &= ~np.eye(len(points), dtype=bool)[..., None] | offsets.any(axis=1)
    graph = tg.Graph.radius(points, cutoff, periodic=periodic, **options)
    assert pairs_of(graph) == sorted(zip(*np.nonzero(is_edge)[:2], strict=True))
    sums = (apart * is_edge[..., None]).sum((1, 2)), (lengths * is_edge).sum((1, 2))
    for got, expected in zip(Geometry()(graph=graph, ndata={}), sums, strict=False):
        np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 7])
@pytest.mark.parametrize("count", [0, 1, 17, 300])
def test_open_space(dimensions, count):
    points = RANDOM.normal(size=(count, dimensions)) ** 3
    points[::7] = points[:1]
    points[5::50] *= 1e30
    check_against_all_pairs(points, 0.3 * dimensions, exclude_self=count != 17)


@pytest.mark.parametrize(
    "periodic",
    [
        np.array([2.0, 3, 1]),
        np.array([2.0, 0, np.inf]),
        SKEWED,
        SKEWED * [[1], [0], [1]],
        np.zeros(3),
    ],
)
def test_every_image_of_any_cell(compiled, periodic):
    check_against_all_pairs(RANDOM.uniform(-1.5, 1.5, (30, 3)), 1.6, periodic, reach=8)


def test_cutoffs_by_destination_and_by_pair():
    points = RANDOM.random((60, 2))
    for shape in ((), (60,), (60, 60)):
        check_against_all_pairs(points, np.array(RANDOM.random(shape) / 2), np.ones(2), reach=2)


def test_pairs_at_the_cutoff_have_their_reverses():
    points = np.array(list(itertools.product(range(-9, 9), repeat=2))) * 0.1
    pairs = pairs_of(tg.Graph.radius(points, 0.1, periodic=[1.8, 1.8]))
    assert len(pairs) > 300
    assert pairs == sorted((source, row) for row, source in pairs)


@pytest.mark.parametrize(
    ("points", "cutoff", "periodic", "edges", "length"),
    [
        (RANDOM.random((100, 3)), 2, None, 9900, None),
        ([[0.0], [1]], 1, None, 2, 1),
        ([[0.0, 0, 0]], 1.1, [1, 1, 1], 6, 1),
        ([[0.0, 0, 0]], 1.5, [1, 1, 1], 18, None),
        ([[0.0, 0, 0]], 2.1, [1, 1, 1], 32, None),
        ([[0.5], [31.5]], 1.5, [8], 2, 1),
        ([[0.5], [80_000 - 0.5]], 1.5, [8], 2, 1),
        ([[3.0, 1, 2]], 0.8, [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]], 12, 0.5**0.5),
        ([[1, 1, 0.5], [1, 1, 9.5]], 1.5, [10, 10, 0], 0, None),
        ([[1, 1, 9.5], [1, 1, 10.5]], 1.5, [10, 10, np.inf], 2, 1),
    ],
)
def test_known_counts(points, cutoff, periodic, edges, length):
    graph = tg.Graph.radius(np.array(points), cutoff, periodic=periodic)
    _, lengths, degrees = Geometry()(graph=graph, ndata={})
    assert (graph.degree_statistics()[2], degrees.sum()) == (edges, edges)
    assert length is None or lengths.sum() == pytest.approx(edges * length)


def particles(path):
    lines = path.read_text().splitlines()
    if path.suffix == ".gro":
        points = [[line[at : at + 8] for at in (20, 28, 36)] for line in lines[2:-1]]
        return np.array(points, float), np.array(lines[-1].split(), float)
    box = np.array(lines[1].split()[1:], float)
    if len(box) == 6:
        box = np.array([[box[0], 0, 0], [box[3], box[1], 0], [*box[4:], box[2]]])
    rows = [row for row in map(str.split, lines[2:]) if "spce" not in path.name or row[0] == "O"]
    return np.array([row[1:] for row in rows], float), box


PUBLISHED = [
    ("nist-lj-1.xyz", 3, 35_677, -4351.5, -568.67),
    ("nist-lj-1.xyz", 4, 85_488, -4467.5, -1263.9),
    ("nist-lj-4.xyz", 3, 129, -16.790, -46.249),
    ("nist-lj-4.xyz", 4, 249, -17.060, -47.869),
    ("nist-lj-triclinic-3.xyz", 3, 5297, -505.78568, None),
    ("nist-spce-4.xyz", 10, 42_902, 4.48593e5 / 78.19743111, None),
    ("argon5832.gro", 0.8505, 193_536, None, None),
]


@pytest.mark.parametrize(("name", "cutoff", "pairs", "energy", "virial"), PUBLISHED)
def test_published_systems(data, name, cutoff, pairs, energy, virial):
    points, box = particles(data / "particles" / name)
    graph = tg.Graph.radius(points, cutoff, periodic=box)
    assert graph.degree_statistics()[2] == 2 * pairs
    sums = LennardJones()(graph=graph, ndata={}, sigma=3.16555789 if "spce" in name else 1.0)
    for got, expected in zip(sums, (energy, virial), strict=True):
        assert expected is None or got.sum() == pytest.approx(expected, rel=5e-5)


@pytest.mark.parametrize("cell", [SKEWED, np.array([2, np.inf, 1.5])])
def test_two_derivatives_by_positions_and_by_the_cell(compiled, cell):
    class Springs(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return src.charge * edge.distance.sin() + edge.displacement[:, 0] ** 2

    def energies(points, strain, charge):
        graph = tg.Graph.radius(points, 1.3, periodic=strain + torch.tensor(cell))
        return Springs()(graph=graph, ndata={"charge": charge})

    inputs = [torch.randn(shape, dtype=torch.float64) for shape in ((6, 3), cell.shape, (6,))]
    inputs = [x.requires_grad_() for x in (inputs[0], 0.01 * inputs[1], inputs[2])]
    assert torch.autograd.gradcheck(energies, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(energies, inputs, fast_mode=True)


def test_all_kinds_of_array_agree_with_eager_code():
    points, weight = RANDOM.random((40, 3)), RANDOM.random(40)

    class Weighted(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return src.w * edge.distance * edge.displacement

    def call(method, make, of_points):
        graph = tg.Graph.radius(of_points(points), 0.9, periodic=of_points(SKEWED))
        return method(graph=graph, src={"w": make(weight)}, dst={}).tolist()

    def native(x):
        return tg.from_dlpack(x)

    expected = call(Weighted().reference, torch.tensor, torch.tensor)
    for makers in itertools.product((np.array, torch.tensor, native), repeat=2):
        np.testing.assert_allclose(call(Weighted(), *makers), expected)


def test_a_call_sees_the_present_positions_and_backward_its_own():
    points = torch.tensor([[0.0], [1], [5]])
    graph, x = tg.Graph.radius(points, 1.5), torch.tensor([1.0, 10, 100], requires_grad=True)

    class Sum(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return src.x

    call = Sum().prepare(graph=graph, ndata={"x": x})
    before = call()
    assert (call().tolist(), graph.build_info["reused_snapshot"]) == ([10, 1, 0], True)
    points[0] = 4
    assert (call().tolist(), graph.build_info["reused_snapshot"]) == ([100, 0, 1], False)
    assert torch.autograd.grad(before.sum(), x)[0].tolist() == [1, 1, 0]
    assert pairs_of(pickle.loads(pickle.dumps(graph))) == [(0, 2), (2, 0)]
    assert (graph.num_edges, graph.schema.realization) == (None, "procedural_radius")


@pytest.mark.parametrize("make", [np.array, torch.tensor, tg.from_dlpack])
def test_a_metric_and_a_selection(make, monkeypatch):
    monkeypatch.setattr("tiga.geometry.radius._BATCH_PAIRS", 150)
    points, kind, scale = RANDOM.random((30, 2)), np.arange(30) % 3, 1 + RANDOM.random(30)

    class Unlike(tg.RadiusGraph):
        def select(self, src, dst, edge, least):
            return (src.kind != dst.kind) & (edge.distance > least * edge.cutoff)

    class Taxi(Unlike):
        def metric(self, src, dst, edge):
            return abs(edge.displacement).sum(-1) * src.scale

    apart = points - points[:, None]
    apart -= apart.round()
    fields = {"kind": make(kind), "scale": make(scale)}
    for builder, lengths in (
        (Unlike(), np.linalg.norm(apart, axis=-1)),
        (Taxi(), abs(apart).sum(-1) * scale),
    ):
        graph = builder(
            positions=make(points), cutoff=0.45, fields=fields, periodic=[1, 1], least=0.2
        )
        is_edge = (lengths <= 0.45) & (lengths > 0.09) & (kind != kind[:, None])
        assert pairs_of(graph) == sorted(zip(*np.nonzero(is_edge), strict=True))
        got = Geometry()(graph=graph, ndata={})[1].tolist()
        np.testing.assert_allclose(got, (lengths * is_edge).sum(1))


@pytest.mark.parametrize(("dimensions", "k"), [(1, 1), (2, 5), (3, 150), (40, 7)])
@pytest.mark.parametrize("search", ["others", "with self", "bipartite"])
def test_nearest_first_and_ties_to_the_lower_index(dimensions, k, search):
    points = RANDOM.integers(-3, 4, (400, dimensions)) * 1.0
    points[::97] *= 1e5
    queries = RANDOM.normal(size=(50, dimensions)).round() if search == "bipartite" else points
    squares = ((points - queries[:, None]) ** 2).sum(-1)
    options = {"candidates": points} if search == "bipartite" else {"exclude_self": False}
    if search == "others":
        options = {}
        np.fill_diagonal(squares, np.inf)
    expected = squares.argsort(kind="stable")[:, :k]
    graph = tg.Graph.knn(queries, k, **options)
    assert graph.resolve_csr()[1].tolist() == expected.ravel().tolist()
    got = Geometry()(graph=graph, src={}, dst={})[0]
    np.testing.assert_allclose(got, (points[expected] - queries[:, None]).sum(1))


def test_many_coincident_points_have_the_first_as_neighbours():
    sources = tg.Graph.knn(np.zeros((200_000, 3)), 2).resolve_csr()[1].to_numpy().reshape(-1, 2)
    assert sources[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert (sources[3:] == [0, 1]).all()


def test_a_network_on_the_edges(compiled):
    class Residual(torch.nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    class Kernel(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return mlp(src.x, edge.displacement)

    inner = torch.nn.LayerNorm(5), torch.nn.Linear(5, 5), torch.nn.GELU()
    mlp = tg.nn.trace(torch.nn.Sequential(torch.nn.Linear(7, 5), Residual(*inner)).double())
    points, x = (torch.randn(40, n, dtype=torch.float64, requires_grad=True) for n in (3, 4))
    nearest = torch.cdist(points, points).topk(5, largest=False).indices[:, 1:]
    kernel = Kernel()
    results = (
        kernel(graph=tg.Graph.knn(points, 4), ndata={"x": x}),
        mlp(x[nearest], points[nearest] - points[:, None]).sum(1),
    )
    inputs = points, x, *mlp.parameters()
    torch.testing.assert_close(
        *([y, torch.autograd.grad(y.square().sum(), inputs)] for y in results)
    )
    assert kernel.last_variant.backend == compiled


def test_what_is_refused(tmp_path):
    points, radius, knn = RANDOM.random((5, 2)), tg.Graph.radius, tg.Graph.knn
    lost = np.where(np.arange(5)[:, None] == 3, np.nan, points)
    for error, cause, attempt in [
        (ValueError, "position 3 has the coordinate nan", lambda: radius(lost, 1)),
        (ValueError, "candidate 3", lambda: knn(points, 1, candidates=lost)),
        (ValueError, "not negative", lambda: radius(points, -1)),
        (ValueError, "not negative", lambda: radius(points, np.full(5, np.nan))),
        (ValueError, "singular", lambda: radius(points, 1, periodic=[[1, 2], [2, 4]])),
        (ValueError, "length -1", lambda: radius(points, 1, periodic=[1, -1])),
        (ValueError, "images", lambda: radius(points, 1e9, periodic=[1, 1])),
        (ValueError, "cells outside", lambda: radius(points * 1e9, 1, periodic=[1, 1])),
        (ValueError, r"must have \(2,\)", lambda: radius(points, 1, periodic=[1, 1, 1])),
        (ValueError, "only 4 candidates", lambda: knn(points, 5)),
        (ValueError, "no self", lambda: knn(points, 1, candidates=points, exclude_self=True)),
        (ValueError, r"\(N, D\)", lambda: knn(points[0], 1)),
        (TypeError, "floating", lambda: knn(points.astype(int), 1)),
        (TypeError, "function", lambda: radius(points, 1, metric="cosine")),
        (TypeError, "bool", lambda: radius(points, 1, select=lambda src, dst, edge: edge.distance)),
        (TypeError, "no fixed edges", lambda: tg.save(knn(points, 1), tmp_path / "g.gfg")),
        (ValueError, "placed", lambda: knn(points, 1).halo(tg.DeviceMesh("cpu", 2))),
        (TypeError, "Module", lambda: tg.nn.trace(abs)),
        (ValueError, "power of two", lambda: tg.nn.trace(torch.nn.Tanh(), block_e=24)),
    ]:
        with pytest.raises(error, match=cause):
            attempt().resolve_csr()
    with pytest.raises(ValueError, match="cannot be bound"):
        Geometry()(graph=knn(points, 1), ndata={}, edge={"distance": points})
