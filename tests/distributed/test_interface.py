"""The Python interface, with threads as ranks and pipes between them."""

import itertools
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import ROOT, launcher, run
from kernels import base_fields, base_graph, kernel, randn, random_edges, weighted

import tiga as tg
from tiga import distributed
from tiga.distributed import PipeTransport

TWO = tg.DeviceMesh("cpu", 2)


class Counting(PipeTransport):
    def send(self, peer, payload):
        self.sizes.append(len(payload))
        super().send(peer, payload)


def pipes(size):
    ends = [{} for _ in range(size)]
    for one, other in itertools.combinations(range(size), 2):
        ends[one][other], ends[other][one] = multiprocessing.Pipe()
    transports = [Counting(rank, size, own) for rank, own in enumerate(ends)]
    for transport in transports:
        transport.sizes = []
    return transports


def on_ranks(size, body, **options):
    def rank(transport):
        with tg.DistributedRuntime(transport, **options) as runtime:
            return body(runtime)

    with ThreadPoolExecutor(size) as threads:
        return list(threads.map(rank, pipes(size)))


def ring():
    sources = [(row + step) % 8 for row in range(8) for step in (-1, 0, 1)]
    return tg.Graph.from_csr(np.arange(0, 25, 3), np.array(sources))


@pytest.mark.parametrize("schedule", ["overlapped", "serialized"])
def test_the_ring_and_its_trace(schedule):
    def body(runtime):
        assert runtime.last_execution_trace is None
        x = tg.tensor([4.0 * runtime.rank + i for i in range(4)], requires_grad=True)
        y = kernel(lambda src, dst, edge: src.x)(graph=ring().halo(TWO), src={"x": x}, dst={})
        return y, tg.autograd.grad(y.sum(), x), runtime.last_execution_trace

    sums, gradients, traces = zip(*on_ranks(2, body, schedule=schedule), strict=True)
    assert [y.tolist() for y in sums] == [[8, 3, 6, 9], [12, 15, 18, 13]]
    assert [dx.tolist() for dx in gradients] == [[3] * 4] * 2
    assert traces[0]["schedule"] == f"host-staged-{schedule}"
    rows = traces[0]["interior_rows"], traces[0]["boundary_rows"]
    assert rows == ((2, 2) if schedule == "overlapped" else (0, 4))
    assert schedule == "overlapped" or traces[0]["measured_overlap_ms"] == 0


def test_only_fields_that_are_read_travel_and_in_one_message():
    def body(runtime):
        widths = {"a": 100, "b": 1000, "of_rows": 10_000, "unread": 10_000}
        fields = {name: np.ones((4, width), np.float32) for name, width in widths.items()}
        both = kernel(lambda src, dst, edge: src.a.sum(-1) + src.b.sum(-1) + dst.of_rows.sum(-1))
        graph = ring().halo(TWO)
        both(graph=graph, ndata=fields)
        runtime.transport.sizes.clear()
        both(graph=graph, ndata=fields)
        return list(runtime.transport.sizes)

    stamp, ghosts = 8, 2
    assert on_ranks(2, body) == [[stamp + ghosts * 1100 * 4]] * 2


@pytest.mark.parametrize(("axis", "teams"), [("data", [0, 1, 2] * 2), (1, [0, 0, 0, 1, 1, 1])])
def test_each_line_of_a_mesh_has_a_graph_of_its_own(axis, teams):
    mesh = tg.DeviceMesh("cpu", (2, 3), names=("data", "nodes"))
    wholes = [random_edges(team, 30 + team, 30 + team, 200)[2] for team in range(3)]
    fields = [(randn(30 + team), randn(200)) for team in range(3)]

    def body(runtime):
        whole, (x, w) = wholes[teams[runtime.rank]], fields[teams[runtime.rank]]
        graph = whole.halo(mesh, partition=tg.ByLocality(mesh_axis=axis))
        own = graph.shard(x.detach()).requires_grad_()
        y = weighted(graph, own, graph.shard_edges(w.detach()))
        y.sum().backward()
        expected = weighted(whole, x, w)
        torch.testing.assert_close(graph.unshard(y), expected)
        torch.testing.assert_close(graph.unshard(own.grad), *torch.autograd.grad(expected.sum(), x))
        return len(own)

    assert sum(on_ranks(6, body)) == sum(30 + team for team in set(teams))


def test_partitions_give_what_they_say():
    rows = np.repeat(np.arange(100), np.where(np.arange(100) < 10, 90, 10))
    whole = tg.Graph.from_coo(np.zeros_like(rows), rows, num_src=100, num_dst=100)

    def owned(partition):
        return on_ranks(2, lambda _: whole.halo(TWO, partition=partition).owned_ids.tolist())

    assert owned(None) == [list(range(50)), list(range(50, 100))]
    assert owned(tg.ByDestination(balance="edges"))[0] == list(range(10))
    assert owned(tg.ByOwner([1, 0] * 50)) == [list(range(1, 100, 2)), list(range(0, 100, 2))]


def test_sharding_keeps_the_kind_and_the_dtype_and_has_gradients():
    whole = base_graph().halo(TWO, partition=tg.ByOwner(np.array([1, 0, 1])))

    def body(runtime):
        for x in (
            np.array([True, False, True]),
            torch.arange(6).reshape(2, 3).T.to(torch.bfloat16),
            tg.tensor([1j, 2, 3], dtype=tg.complex64),
        ):
            back = whole.unshard(whole.shard(x))
            assert (type(back), back.dtype, back.tolist()) == (type(x), x.dtype, x.tolist())
        x, _ = base_fields()
        (whole.unshard(whole.shard(x)) * torch.tensor([1, 10, 100])).sum().backward()
        return x.grad.tolist()

    assert on_ranks(2, body) == [[0, 20, 0], [2, 0, 200]]


def test_gradgradcheck_across_two_ranks():
    """Both ranks check the same function of the whole fields."""

    def body(runtime):
        graph = base_graph().halo(TWO)

        def function(x, w):
            x, w = tg.all_reduce(x) / 2, tg.all_reduce(w) / 2
            return graph.unshard(weighted(graph, graph.shard(x) ** 2, graph.shard_edges(w)))

        cotangent = torch.tensor([1.0, -2, 3], dtype=torch.float64, requires_grad=True)
        return torch.autograd.gradgradcheck(function, tuple(base_fields(torch.float64)), cotangent)

    assert on_ranks(2, body) == [True, True]


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
def test_code_that_cannot_be_traced_runs_unless_it_mixes_rows():
    whole, x = ring(), randn(8, 3)

    def sorted_sources(src, dst, edge):
        x = src.x.sort(-1).values
        ones = torch.ones(x.shape[0], x.shape[-1]) * x.new_ones(x.size(0), 1)
        return x.reshape(x.shape[0], -1).view(x.size()) * dst.x * ones / x.size(1)

    sorting = kernel(sorted_sources)
    expected = sorting(graph=whole, ndata={"x": x})
    (gradient,) = torch.autograd.grad(expected.sum(), x)

    def body(runtime):
        graph = whole.halo(TWO)
        own = {"x": graph.shard(x.detach()).requires_grad_()}
        for mixing in (
            lambda src, dst, edge: src.x - src.x.mean(0),
            lambda src, dst, edge: src.x.sort(0).values,
            lambda src, dst, edge: src.x.sort(-1).values / src.x.max(),
            lambda src, dst, edge: (x := src.x.sort(-1).values) / x.shape[0],
            lambda src, dst, edge: (x := src.x.sort(-1).values) * (1.0 / x.size(0)),
            lambda src, dst, edge: (x := src.x.sort(-1).values) * len(x),
            lambda src, dst, edge: (x := src.x.sort(-1).values).div(x.numel()),
            lambda src, dst, edge: torch.nn.BatchNorm1d(3).double()(src.x),
        ):
            with pytest.raises(ValueError, match="only some rows"):
                kernel(mixing)(graph=graph, ndata=own)
        for call in sorting, sorting.reference:
            y = call(graph=graph, ndata=own)
            torch.testing.assert_close(y, graph.shard(expected))
            torch.testing.assert_close(
                *torch.autograd.grad(y.sum(), own["x"]), graph.shard(gradient)
            )

    on_ranks(2, body)


def test_an_error_that_all_ranks_make_leaves_the_runtime_usable():
    def body(runtime):
        x, w = base_fields()
        with pytest.raises(ValueError, match="the mesh has 3 ranks"):
            weighted(base_graph().halo(tg.DeviceMesh("cpu", 3)), x, w)
        graph = base_graph().halo(TWO)
        with pytest.raises(ValueError, match=f"rank {runtime.rank} owns"):
            weighted(graph, x, w)
        with pytest.raises(ValueError, match="disagree on the graph"):
            tg.Graph.regular(4, 1 + runtime.rank).halo(TWO).shard(np.zeros(4))
        with pytest.raises(RuntimeError, match="entered already"), runtime:
            pass
        return weighted(graph, graph.shard(x), graph.shard_edges(w))

    results = on_ranks(2, body)
    assert [y.tolist() for y in results] == [[11, 8], [17]]
    with pytest.raises(RuntimeError, match="its runtime"):
        results[0].sum().backward()


def test_a_runtime_can_be_entered_again():
    def rank(transport):
        runtime, sums = tg.DistributedRuntime(transport), []
        for again in (runtime, runtime, tg.DistributedRuntime(transport)):
            with again:
                sums.append(tg.all_reduce(len(sums)))
        return sums

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(rank, pipes(2))) == [[0, 2, 4]] * 2


def test_without_a_runtime():
    graph, (x, w) = base_graph().halo(TWO, depth=2), base_fields()
    assert tg.all_reduce(x) is x
    assert graph.placement == tg.GraphPlacement(TWO, tg.ByDestination(), 2)
    assert pickle.loads(pickle.dumps(graph)).placement == graph.placement
    assert (graph.is_distributed, base_graph().is_distributed) == (True, False)
    assert "halo=" in graph.explain()
    with pytest.raises(NotImplementedError, match="with runtime"):
        weighted(graph, x, w)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: tg.DeviceMesh("cpu", (2, 0)), "extent"),
        (lambda: tg.DeviceMesh("cpu", (2, 2), names=("a", "a")), "different"),
        (lambda: tg.ByDestination(balance="rows"), "balance"),
        (lambda: base_graph().halo(TWO, depth=-1), "depth"),
        (lambda: base_graph().halo(TWO, partition=tg.ByLocality("rows")), "no axis 'rows'"),
        (lambda: base_graph().halo(TWO, partition=tg.ByOwner([0, 1])), "2 ranks for 3"),
        (lambda: base_graph().halo(TWO, partition=tg.ByOwner([0, 1, 2])), "node 2 has the owner 2"),
        (lambda: tg.DistributedRuntime(pipes(1)[0], progress_threads=0), "progress_threads"),
        (lambda: tg.derive_halo_map([0, 1], [1], num_entities=1, world_size=1, rank=0), "source 1"),
        (lambda: pipes(2)[0].send(5, b""), "no connection to rank 5"),
    ],
)
def test_wrong_descriptions(make, error):
    with pytest.raises(ValueError, match=error):
        make()


def test_halo_maps():
    ranges = [distributed.owned_range(10, 3, rank) for rank in range(3)]
    assert ranges == [(0, 4), (4, 7), (7, 10)]
    assert [distributed.destination_owner(i, 10, 3) for i in range(10)] == [0] * 4 + [1] * 3 + [
        2
    ] * 3
    csr, sizes = ([0, 2, 3, 5], [0, 2, 1, 0, 1]), {"num_entities": 3, "world_size": 4}
    maps = tg.collective_halo_maps(*csr, **sizes)
    assert maps[2] == tg.HaloMap(2, 4, 2, 3, (0, 1), ((0, (0,)), (1, (1,))), ((0, (2,)),))
    assert maps[3] == tg.HaloMap(3, 4, 3, 3, (), (), ())
    assert maps[2].bytes_for(4, 3) == 24
    assert tg.derive_halo_map(*csr, **sizes, rank=2, peer_requests=[[2], [], [], []]) == maps[2]

    def exchange(halo, transport):
        owned = b"aabbcc"[2 * halo.owned_begin : 2 * halo.owned_end]
        return tg.exchange_halo(halo, owned, element_bytes=2, transport=transport)

    with ThreadPoolExecutor(4) as threads:
        ghosts = list(threads.map(exchange, maps, pipes(4)))
    assert [each.data for each in ghosts] == [b"cc", b"", b"aabb", b""]
    assert ghosts[2].value_bytes(1) == b"bb"
    with pytest.raises(KeyError):
        ghosts[2].value_bytes(2)


def test_the_registry(monkeypatch):
    monkeypatch.setattr(distributed.providers, "_registered", {})

    class Provider:
        capabilities = distributed.TransportCapabilities("pipe", ("cpu",), False, False)

        def create(self, made):
            return made

    distributed.register_transport("pipe", Provider())
    assert distributed.discover_transports() == ("fabric", "mpi", "nccl", "pipe", "tcp")
    assert distributed.transport_conformance(Provider())["abi_version"] == 1
    with tg.DistributedRuntime.from_provider("pipe", made=pipes(1)[0]):
        assert tg.all_reduce(5) == 5
    with pytest.raises(ValueError, match="already"):
        distributed.register_transport("tcp", Provider())
    with pytest.raises(TypeError, match="is no transport"):
        distributed.create_transport("pipe", made=3)
    with pytest.raises(LookupError, match="pigeon"):
        distributed.create_transport("pigeon")
    with pytest.raises(ValueError, match="no option 'speed'; it has provider"):
        distributed.create_transport("fabric", speed=9)


def test_the_distributed_gcn_follows_one_process(monkeypatch):
    """The losses of one process come from dense matrices."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    from node_classification import GcnLayer, communities, with_self_loops

    data = communities()
    edges, weight = with_self_loops(data["edge_index"], 600)
    mixing = torch.zeros(600, 600).index_put((edges[1], edges[0]), weight, accumulate=True)
    x = torch.nn.functional.normalize(data["features"].float(), p=1)
    first, second = GcnLayer(32, 16).matrix, GcnLayer(16, 4).matrix
    optimizer, losses = torch.optim.Adam([first, second], lr=0.01, weight_decay=5e-4), []
    for _ in range(100):
        optimizer.zero_grad()
        scores = mixing @ (mixing @ x @ first).relu() @ second
        loss = torch.nn.functional.cross_entropy(scores[:80], data["labels"][:80])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    script = ROOT / "examples" / "distributed_gcn.py"
    done = run([*launcher(3), sys.executable, script, "--epochs", 100])
    assert done.returncode == 0, done.stderr
    printed = [float(word) for word in done.stdout.splitlines()[0].split()[1:]]
    assert printed == pytest.approx(losses[::10], rel=1e-3)
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("balance", ["auto", "edges"])
def test_ranks_page_their_own_rows_of_a_store(tmp_path, balance):
    random = np.random.default_rng(0)
    graph = tg.Graph.from_coo(*random.integers(30, size=(2, 200)), edge_order="csr")
    x, w = random.random((30, 2)), random.random(200)
    tg.save(graph, tmp_path / "g", fields={"src": {"x": x}, "edge": {"w": w}})
    product = kernel(lambda src, dst, edge: edge.w * src.x)

    def values(graph, x, w, **options):
        y = product(graph=graph, src={"x": x}, dst={}, edge={"w": w}, **options)
        return y, *tg.autograd.grad((y * y).sum(), [x])

    def rank(runtime):
        partition = tg.ByDestination(balance=balance)
        placed = tg.load(tmp_path / "g").halo(tg.DeviceMesh("cpu", 3), partition=partition)
        own = placed.shard(placed.fields("src", requires_grad=True)["x"])
        assert not own.residency["resident"]
        results = values(placed, own, placed.shard_edges(placed.fields("edge")["w"]), page_rows=4)
        return [placed.unshard(each).to_numpy() for each in results]

    expected = values(graph, tg.tensor(x, requires_grad=True), tg.tensor(w))
    for results in on_ranks(3, rank):
        np.testing.assert_allclose(results, [each.to_numpy() for each in expected])
