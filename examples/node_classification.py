"""Trains a two-layer GCN or GAT to classify nodes.

Without --data it makes a graph of communities. A file is an .npz with edge_index, features,
labels, train_idx and test_idx, such as the Cora citation graph.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F

import tiga as tg


class WeightedSum(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.weight * src.x


class Attention(tg.MessagePassing):
    reducer = tg.online_softmax()

    def edge(self, src, dst, edge):
        return self.reducer(F.leaky_relu(src.score + dst.score, 0.2), src.x)


def glorot(*shape):
    return torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(shape)))


class GcnLayer(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.matrix = glorot(inputs, outputs)
        self.kernel = WeightedSum()

    def forward(self, graph, weight, x):
        return self.kernel(graph=graph, ndata={"x": x @ self.matrix}, edge={"weight": weight})


class GatLayer(torch.nn.Module):
    def __init__(self, inputs, outputs, heads=1):
        super().__init__()
        self.matrix = glorot(inputs, heads * outputs)
        self.of_source, self.of_destination = glorot(heads, outputs), glorot(heads, outputs)
        self.kernel = Attention()

    def forward(self, graph, weight, x):
        x = (x @ self.matrix).unflatten(1, self.of_source.shape)
        src = {"x": x, "score": (x * self.of_source).sum(-1)}
        dst = {"score": (x * self.of_destination).sum(-1)}
        return self.kernel(graph=graph, src=src, dst=dst).flatten(1)


def communities(nodes=600, classes=4):
    """Most edges join nodes of one class, and the features alone say little of it."""
    labels = torch.arange(nodes) % classes
    ends = torch.randint(nodes, (2, 12 * nodes))
    ends = ends[:, (labels[ends[0]] == labels[ends[1]]) | (torch.rand(ends.shape[1]) < 0.05)]
    chances = 0.1 + 0.15 * (torch.arange(32) % classes == labels[:, None])
    return {
        "edge_index": torch.cat([ends, ends.flip(0)], 1),
        "features": torch.rand(nodes, 32) < chances,
        "labels": labels,
        "train_idx": torch.arange(80),
        "test_idx": torch.arange(80, nodes),
    }


def with_self_loops(edge_index, nodes):
    """The edges, and the symmetric normalisation of each."""
    edges = torch.cat([edge_index, torch.arange(nodes).expand(2, -1)], 1)
    return edges, torch.bincount(edges[1])[edges].prod(0).rsqrt()


def train(data, first, second, epochs=200):
    """Returns the loss of each epoch, and the accuracy on the test nodes."""
    x, labels = F.normalize(data["features"].float(), p=1), data["labels"]
    edges, weight = with_self_loops(data["edge_index"], len(x))
    graph = tg.Graph.from_edge_index(edges)
    present = x.nonzero(as_tuple=True)  # most features are 0, and need no dropout

    def predict(training):
        dropped = x.index_put(present, F.dropout(x[present], 0.5, training))
        hidden = first(graph, weight, dropped).relu()
        return second(graph, weight, F.dropout(hidden, 0.5, training))

    groups = [{"params": first.parameters(), "weight_decay": 5e-4}, {"params": second.parameters()}]
    optimizer = torch.optim.Adam(groups, lr=0.01)
    losses = []
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = F.cross_entropy(predict(True)[data["train_idx"]], labels[data["train_idx"]])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    with torch.no_grad():
        right = predict(False).argmax(1) == labels
    return losses, right[data["test_idx"]].float().mean().item()


def load(path):
    return {name: torch.from_numpy(array) for name, array in np.load(path).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["gcn", "gat"])
    parser.add_argument("--data")
    options = parser.parse_args()
    torch.manual_seed(0)
    data = load(options.data) if options.data else communities()
    features, classes = data["features"].shape[1], int(data["labels"].max()) + 1
    if options.model == "gcn":
        layers = GcnLayer(features, 16), GcnLayer(16, classes)
    else:
        layers = GatLayer(features, 8, heads=8), GatLayer(64, classes)
    losses, accuracy = train(data, *layers)
    print(f"loss {losses[0]:.3f} to {losses[-1]:.3f}, test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
