"""Trains a two-layer GCN on a graph that is spread over the ranks.

    mpirun -n 2 python examples/distributed_gcn.py
    torchrun --nproc-per-node 2 examples/distributed_gcn.py

--data is as in node_classification.py. The losses are those of one process, whatever the ranks.
"""

import argparse

import torch
import torch.nn.functional as F
from node_classification import GcnLayer, communities, load, with_self_loops

import tiga as tg


def train(runtime, data, epochs):
    """Returns the loss of each epoch, and the accuracy on the test nodes."""
    nodes, features = data["features"].shape
    edges, weight = with_self_loops(data["edge_index"], nodes)
    mesh = tg.DeviceMesh("cpu", runtime.world_size)
    graph = tg.Graph.from_edge_index(edges).halo(mesh, partition=tg.ByLocality())

    # From here on, a rank has only its own nodes and the edges that end in them.
    x = graph.shard(F.normalize(data["features"].float(), p=1))
    labels, weight = graph.shard(data["labels"]), graph.shard_edges(weight)
    owned = torch.from_dlpack(graph.owned_ids)
    trains, tests = (torch.isin(owned, data[name]) for name in ("train_idx", "test_idx"))

    first, second = GcnLayer(features, 16), GcnLayer(16, int(data["labels"].max()) + 1)
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=0.01, weight_decay=5e-4)
    losses = []
    for _ in range(epochs):
        optimizer.zero_grad()
        scores = second(graph, weight, first(graph, weight, x).relu())
        # The ranks' losses add up to the mean, and backward() gives the gradients of that sum.
        loss = F.cross_entropy(scores[trains], labels[trains], reduction="sum")
        (loss := loss / len(data["train_idx"])).backward()
        for parameter in parameters:
            parameter.grad = tg.all_reduce(parameter.grad)
        optimizer.step()
        losses.append(tg.all_reduce(loss.item()))
    right = (scores.argmax(1) == labels)[tests].sum()
    return losses, tg.all_reduce(right).item() / len(data["test_idx"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    torch.manual_seed(0)  # so that all ranks start from the same parameters
    data = load(options.data) if options.data else communities()
    with tg.DistributedRuntime.from_env() as runtime:
        losses, accuracy = train(runtime, data, options.epochs)
    if runtime.rank == 0:
        print("losses", *(f"{loss:.6f}" for loss in losses[::10]))
        print(f"test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
