"""A weighted sum over three nodes, and its gradients."""

import torch

import tiga as tg


class Conduct(tg.MessagePassing):
    reducer = tg.sum()

    def edge(self, src, dst, edge):
        return edge.conductance * src.heat

    def node(self, dst, received):
        return received - dst.loss


# Column e is an edge from the first row's node to the second's.
graph = tg.Graph.from_edge_index(torch.tensor([[0, 1, 2, 0], [1, 2, 0, 2]]))
heat = torch.tensor([10.0, 20.0, 30.0], requires_grad=True)
conductance = torch.tensor([0.5, 0.25, 1.0, 2.0], requires_grad=True)

kernel = Conduct()
result = kernel(
    graph=graph,
    src={"heat": heat},
    dst={"loss": torch.ones(3)},
    edge={"conductance": conductance},
)
result.sum().backward()

print(result.tolist())  # [29.0, 4.0, 24.0]
print(heat.grad.tolist())  # [2.5, 0.25, 1.0]
print(conductance.grad.tolist())  # [10.0, 20.0, 30.0, 10.0]
print(kernel.explain())
