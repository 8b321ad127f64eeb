"""Heat spreads around a ring, in NumPy. The step is prepared once and changes `heat` in place."""

import numpy as np

import tiga as tg


class Diffuse(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.conductance * (src.heat - dst.heat)

    def node(self, dst, inflow, dt):
        return dst.heat + dt * inflow


nodes = np.arange(1000)
left, right = np.roll(nodes, 1), np.roll(nodes, -1)
graph = tg.Graph.from_coo(np.r_[left, right], np.r_[nodes, nodes], edge_order="input")

heat = np.where(nodes == 500, 1.0, 0.0)
step = Diffuse().prepare(
    graph=graph, ndata={"heat": heat}, edge={"conductance": np.ones(graph.num_edges)}, dt=0.25
)
for _ in range(400):
    heat[:] = step()

# The total is conserved, and the variance grows by 2 * dt a step.
print(f"total {heat.sum():.6f}, variance {heat @ (nodes - 500.0) ** 2:.6f}")
