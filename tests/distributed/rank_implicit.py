"""One rank of a job on stencils, sequences and points. It compares results with one process's."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from jobs import connect
from kernels import kernel
from test_points import PUBLISHED, SKEWED, LennardJones, particles
from torch.testing import assert_close

import tiga as tg
from tiga.distributed import owned_range, rebalance


def check_placed(whole, graph, program, *item):
    """Values, and the gradients of a node field and of an edge field."""
    x, w = (torch.randn(n, *item).double() for n in (whole.schema.num_dst, whole.num_edges))

    def results(graph, *inputs):
        x, w = inputs = [each.requires_grad_() for each in inputs]
        y = program(graph=graph, ndata={"x": x}, edge={"w": w})
        return y, *torch.autograd.grad(y.sin().sum(), inputs)

    found = results(graph, graph.shard(x), graph.shard_edges(w))
    y, of_x, of_w = results(whole, x, w)
    assert_close(found, (graph.shard(y), graph.shard(of_x), graph.shard_edges(of_w)))


def check_graphs_by_rule(mesh):
    flux = kernel(lambda s, d, e: e.w * (s.x - d.x).tanh())
    box = tg.Graph.stencil((9, 31), tg.stencil.moore(), periodic=True)
    for whole, partition in (
        (box, None),
        (box, tg.ByLocality()),
        (tg.Graph.stencil((2,), [(1,)]), None),
        (tg.Graph.stencil((40, 900), [(0, 1), (-1, 0)]), tg.ByDestination(balance="edges")),
        (box.transpose(), None),
        (tg.Graph.triangular(20), None),
    ):
        check_placed(whole, whole.halo(mesh, partition=partition), flux)
    module = tg.nn.trace(torch.nn.Sequential(torch.nn.Linear(24, 8), torch.nn.Tanh()).double())
    network = kernel(lambda s, d, e: module(s.x, d.x, e.w))
    for whole in (box, tg.Graph.regular(50, 7)):
        check_placed(whole, whole.halo(mesh), network, 8)


def check_a_placed_stencil_lists_no_edge(mesh):
    def peak():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10

    graph = tg.Graph.stencil((60_000,), tg.stencil.moore(500), periodic=True).halo(mesh)
    x = graph.shard(torch.ones(60_000)).requires_grad_()
    before = peak()
    y = kernel(lambda s, d, e: s.x)(graph=graph, ndata={"x": x})
    assert (y == 1001).all()
    assert peak() - before < graph.num_edges // mesh.size * 4


def check_points(runtime, mesh, count, cutoff, cell):
    points = torch.randn(count, 3).double() * 2
    charges, cutoffs = torch.randn(count).double(), cutoff * torch.rand(count).double() ** 0.2
    springs = kernel(lambda s, d, e: s.q * e.distance.sin() + e.displacement[:, 0])

    def results(place, points, charges, cutoffs, ids):
        given = points.requires_grad_()
        points, charges, cutoffs, ids = place(given, charges, cutoffs, ids)
        graph = tg.Graph.radius(points, cutoffs, periodic=cell)
        y = springs(graph=graph if place is in_one else graph.halo(mesh), ndata={"q": charges})
        [forces] = torch.autograd.grad((y * y).sum(), given, create_graph=True)
        return ids, y, forces, *torch.autograd.grad((forces * forces).sum(), given)

    def in_one(*fields):
        return fields

    whole = points, charges, cutoffs, torch.arange(count)
    _, y, *gradients = results(in_one, *(each.clone() for each in whole))
    own = slice(*owned_range(count, runtime.world_size, runtime.rank))
    for place in (lambda *fields: fields, rebalance):
        ids, *found = results(place, *(each[own].clone() for each in whole))
        assert_close(found, [y[ids], *(each[own] for each in gradients)])


def check_rebalancing(runtime, mesh):
    size = runtime.world_size
    points = np.random.default_rng(0).random((3000, 2))[: 3000 if runtime.rank == 0 else 0]
    [points] = rebalance(points)
    assert len(points) == pytest.approx(3000 / size, abs=size)
    assert tg.all_reduce(np.array(np.ptp(points, axis=0).prod())) < 1  # the boxes do not overlap
    assert len(rebalance(np.zeros((100, 2)))[0]) == pytest.approx(100, abs=size)

    graph = tg.Graph.radius(points, 0.05).halo(mesh)
    count = kernel(lambda s, d, e: e.distance * 0 + 1)
    before = count(graph=graph, ndata={})
    assert count(graph=graph, ndata={}).tolist() == before.tolist()
    assert graph.build_info["reused_snapshot"]
    if runtime.rank == 0:
        points += 10
    whole = graph.unshard(points)
    expected = count(graph=tg.Graph.radius(whole, 0.05), ndata={})
    assert graph.unshard(count(graph=graph, ndata={})).tolist() == expected.tolist()
    if runtime.rank == size - 1:
        points[0, 0] = np.nan
    with pytest.raises(ValueError, match="must be finite"):
        count(graph=graph, ndata={})


def check_published_systems(runtime, mesh, folder):
    for name, cutoff, pairs, energy, virial in PUBLISHED:
        points, box = particles(folder / name)
        [own] = rebalance(points[runtime.rank :: runtime.world_size])
        graph = tg.Graph.radius(own, cutoff, periodic=box).halo(mesh)
        sums = LennardJones()(graph=graph, ndata={}, sigma=3.16555789 if "spce" in name else 1.0)
        assert tg.all_reduce(np.array(graph.build_info["selected_pairs"])) == 2 * pairs
        for got, expected in zip(sums, (energy, virial), strict=True):
            total = tg.all_reduce(np.array(got.sum()))
            assert expected is None or total == pytest.approx(expected, rel=5e-5)


def main():
    torch.manual_seed(0)
    with connect() as runtime:
        mesh = tg.DeviceMesh("cpu", runtime.world_size)
        check_a_placed_stencil_lists_no_edge(mesh)
        check_graphs_by_rule(mesh)
        check_points(runtime, mesh, 200, 1.5, None)
        check_points(runtime, mesh, 30, 2.2, torch.tensor(SKEWED))
        check_points(runtime, mesh, 2, 2.2, torch.tensor([1.5, 0, 2]).double())
        if data := os.environ.get("TIGA_TEST_DATA"):
            check_published_systems(runtime, mesh, Path(data, "particles"))
        check_rebalancing(runtime, mesh)
    print(f"rank {runtime.rank} agrees", flush=True)


if __name__ == "__main__":
    main()
