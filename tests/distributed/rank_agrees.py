"""One rank of the conformance suite. It compares the job's results with those of one process."""

import array
import importlib
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from jobs import connect
from kernels import Affine, base_fields, base_graph, kernel, randn, random_edges, weighted

import tiga as tg
from tiga.distributed import owned_range

close = torch.testing.assert_close


def check_base_case(runtime, mesh):
    graph = base_graph().halo(mesh)
    begin, end = owned_range(3, runtime.world_size, runtime.rank)
    assert graph.owned_ids.tolist() == list(range(begin, end))
    x, w = (each.detach() for each in base_fields())
    x, w = graph.shard(x).requires_grad_(), graph.shard_edges(w).requires_grad_()
    y = weighted(graph, x, w)
    y.sum().backward()
    assert graph.unshard(y).tolist() == [11, 8, 17]
    assert x.grad.tolist() == [7, 10, 3][begin:end]
    assert w.grad.tolist() == graph.shard_edges(np.array([1, 3, 2, 1, 2])).tolist()
    assert weighted(graph, x.detach().numpy(), w.detach().numpy()).tolist() == y.tolist()


def check_native_tensors(runtime, mesh):
    """One edge, from 0 to 1, with the message x^4. Some ranks have no ghost, and some nothing."""
    graph = tg.Graph.from_coo(np.array([0]), np.array([1])).halo(mesh)
    x = graph.shard(tg.tensor([2.0, 0.0])).detach(requires_grad=True)
    y = kernel(lambda src, dst, edge: src.x**4)(graph=graph, ndata={"x": x * 1})
    first = tg.autograd.grad(y.sum(), x)
    second = tg.autograd.grad(first.sum(), x)
    assert [graph.unshard(each).tolist() for each in (y, first, second)] == [
        [0, 16],
        [32, 0],
        [48, 0],
    ]
    total = tg.all_reduce((x * x).sum())
    assert tg.autograd.grad(total, x).tolist() == [2 * runtime.world_size * v for v in x.tolist()]
    later = weighted(graph, x, graph.shard_edges(tg.tensor([3.0]))) + 1
    if runtime.rank == 0:  # looking at a result is not collective
        assert later.tolist() == [1, 7][: len(x)]


def check_loops(runtime, mesh):
    sources, rows = (np.array(ends) for ends in ([0, 1, 2, 3, 4, 0, 5], [1, 2, 3, 4, 0, 3, 6]))
    whole = tg.Graph.from_edge_index(np.array([sources, rows]))
    graph = whole.halo(mesh)

    def settled(graph, x, w, total):
        def step(x, size):
            x = torch.tanh(weighted(graph, x, w) + x) / 2
            return x, total((x * x).sum())

        start = x, total((x * x).sum())
        return tg.while_loop(start, lambda x, size: size > 0.01, step, max_iterations=50)[0]

    x, w = (torch.rand(7, dtype=torch.float64, requires_grad=True) for _ in range(2))
    expected = settled(whole, x, w, lambda own: own)
    own = [each.detach().requires_grad_() for each in (graph.shard(x), graph.shard_edges(w))]
    got = settled(graph, *own, tg.all_reduce)
    close(graph.unshard(got), expected)
    of_x, of_w = torch.autograd.grad(expected.sum(), (x, w))
    close(torch.autograd.grad(got.sum(), own), (graph.shard(of_x), graph.shard_edges(of_w)))

    both = tg.program(lambda x, w: (weighted(graph, x, w), weighted(graph, x * 2, w)))(*own)
    close(both[1].materialize(), 2 * both[0].materialize())
    assert both[0].program.ir("task").count("exchange") == 1

    assert graph.unshard(tg.algorithms.bfs(graph, 1)).tolist()[:5] == [4, 0, 1, 2, 3]
    assert graph.unshard(tg.algorithms.wcc(graph)).tolist() == [0, 0, 0, 0, 0, 5, 5]

    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    solvers, weights = importlib.import_module("solvers"), tg.tensor(own[1])
    b = tg.tensor(own[0])
    solution = solvers.bicgstab(
        lambda x: 3 * x + weighted(graph, x, weights), b, tolerance=1e-12, max_iterations=50
    )
    matrix = 3 * np.eye(7)
    matrix[rows, sources] = w.detach()
    close(graph.unshard(solution).to_numpy(), np.linalg.solve(matrix, x.detach().numpy()))

    if runtime.world_size > 1:
        with pytest.raises(ValueError, match="disagree on the condition"):
            tg.while_loop(
                b,
                lambda x: x.sum() * 0 + runtime.rank < 1,
                lambda x: weighted(graph, x, weights),
                max_iterations=3,
            )


def derivatives(loss, inputs):
    first = torch.autograd.grad(loss, inputs, create_graph=True)
    of_fields = sum(each.square().sum() for each in first[:-1])
    return [*first, *torch.autograd.grad(of_fields, inputs)]


def check_derivatives(mesh, partition, reducer, sources, rows):
    def edge(src, dst, edge, scale):
        sent = torch.sin(src.x * edge.w + dst.z * scale)
        return (sent.sum(-1), sent) if isinstance(reducer, tg.OnlineSoftmaxReducer) else sent

    def loss_on(graph, x, z, w, scale):
        fields = {"src": {"x": x, "unread": x}, "dst": {"z": z}, "edge": {"w": w}}
        y = kernel(edge, reducer)(graph=graph, **fields, scale=scale)
        return y, y.square().sum()

    whole = random_edges(1, sources, rows, 400)[2]
    graph = whole.halo(mesh, partition=partition)
    inputs = randn(sources, 3), randn(rows, 3), randn(400), randn(3)
    expected, loss = loss_on(whole, *inputs)
    shards = graph.shard, graph.shard, graph.shard_edges, lambda scale: scale.clone()
    own = [
        shard(each.detach()).requires_grad_() for shard, each in zip(shards, inputs, strict=True)
    ]
    found, own_loss = loss_on(graph, *own)
    close(graph.unshard(found), expected)
    pairs = zip(derivatives(own_loss, own), derivatives(loss, inputs), shards * 2, strict=True)
    for index, (part, of_whole, shard) in enumerate(pairs):
        close(tg.all_reduce(part) if index % 4 == 3 else part, shard(of_whole))


def check_deterministic_sums_keep_their_bits(mesh):
    whole = random_edges(2, 90, 90, 3000)[2]
    graph, x = whole.halo(mesh, partition=tg.ByLocality()), torch.randn(90, 70) * 1e3
    strict = kernel(lambda src, dst, edge: src.x, tg.sum(deterministic=True))
    for placed, plain in ((graph, whole), (graph.transpose(), whole.transpose())):
        found = strict(graph=placed, ndata={"x": graph.shard(x)})
        assert torch.equal(graph.unshard(found), strict(graph=plain, ndata={"x": x}))
    prepared = strict.prepare(graph=graph, ndata={"x": graph.shard(x)})
    assert torch.equal(prepared(), prepared())
    assert torch.equal(prepared(), graph.shard(strict(graph=whole, ndata={"x": x})))


def check_local_rows(runtime):
    """Rank r has r rows. Each reads row 0 and the last one."""
    rank, total = runtime.rank, runtime.world_size * (runtime.world_size - 1) // 2
    ends = np.array([0, total - 1] * rank, int)
    graph = tg.Graph.from_local_csr(np.arange(rank + 1) * 2, ends)
    assert (graph.schema.num_dst, graph.num_edges) == (total, 2 * total)
    x, w = graph.shard(torch.arange(total) + 1.0), graph.shard_edges(torch.arange(2.0 * total))
    y = weighted(graph, x.requires_grad_(), w)
    y.sum().backward()
    assert graph.unshard(y).tolist() == [2 * row + (2 * row + 1) * total for row in range(total)]
    assert tg.all_reduce(x.grad.sum()) == total * (2 * total - 1)
    with pytest.raises(
        ValueError, match=f"on rank {runtime.world_size - 1}, edge 0 has the source"
    ):
        tg.Graph.from_local_csr(np.array([0, 1]), np.array([rank + 1]))


def check_collectives(runtime):
    rank, size = runtime.rank, runtime.world_size
    assert tg.all_reduce(rank) == size * (size - 1) // 2
    assert tg.all_reduce(np.array([rank, -rank]), op="min").tolist() == [0, 1 - size]
    assert tg.all_reduce(torch.tensor(1j)) == size * 1j
    x = torch.tensor([rank, 1.0, -math.inf], requires_grad=True)
    greatest = tg.all_reduce(x, "max")
    greatest.sum().backward()
    assert greatest.tolist() == [size - 1, 1, -math.inf]
    assert x.grad.tolist() == [size * (rank == first) for first in (size - 1, 0, 0)]


def check_plain_bytes(runtime):
    nodes = 2 * runtime.world_size + 1
    sources = [(row + step) % nodes for row in range(nodes) for step in (2, 5)]
    starts = range(0, 2 * nodes + 1, 2)
    halo = tg.collective_halo_maps(
        starts, sources, num_entities=nodes, world_size=runtime.world_size
    )[runtime.rank]
    owned = array.array("i", range(halo.owned_begin, halo.owned_end))
    completion = runtime.exchange_halo(halo, owned, element_bytes=4)
    assert array.array("i", completion.result().data).tolist() == list(halo.ghost_ids)
    assert completion.ready
    direct = tg.exchange_halo(halo, owned, element_bytes=4, transport=runtime.transport)
    assert direct == completion.result()


def main(thorough):
    torch.manual_seed(0)
    with connect() as runtime:
        size = runtime.world_size
        mesh = tg.DeviceMesh("cpu", size)
        check_base_case(runtime, mesh)
        check_native_tensors(runtime, mesh)
        check_derivatives(mesh, tg.ByLocality(), tg.online_softmax(), 60, 60)
        check_derivatives(mesh, tg.ByDestination(balance="edges"), tg.sum(), 25, 40)
        if thorough:
            owners = tg.ByOwner(torch.randint(size, (40,)))
            check_derivatives(mesh, owners, tg.max(empty=0), 40, 40)
            check_derivatives(mesh, owners, tg.prod(), 55, 40)
            check_derivatives(mesh, tg.ByLocality(), Affine(), 70, 50)
        check_deterministic_sums_keep_their_bits(mesh)
        check_loops(runtime, mesh)
        check_local_rows(runtime)
        check_collectives(runtime)
        check_plain_bytes(runtime)
    print(f"rank {runtime.rank} agrees", flush=True)


if __name__ == "__main__":
    main("thorough" in sys.argv)
