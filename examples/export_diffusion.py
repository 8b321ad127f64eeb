"""Writes a diffusion as a job, which then runs on any graph without Python.

python export_diffusion.py
mpirun -n 2 tiga-run run diffusion.tiga grid:20x20x20 --param steps=500 --output heat.csv
"""

import numpy as np

import tiga as tg


class Inflow(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.weight * (src.heat - dst.heat)


class Degree(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.weight


@tg.jit
def diffuse(graph, weight, rate, steps):
    heat = Degree()(graph=graph, ndata={}, edge={"weight": weight})
    for _ in range(steps):
        heat = heat + rate * Inflow()(graph=graph, ndata={"heat": heat}, edge={"weight": weight})
    return heat, heat.mean()


ring = tg.Graph.from_edge_index(np.array([[0, 1, 2, 1, 2, 0], [1, 2, 0, 0, 1, 2]]))
weight = np.array([1.0, 2.0, 3.0, 1.0, 2.0, 3.0])
print("on three nodes:", diffuse(ring, weight, 0.02, 100)[0].round(3))

tg.export(
    diffuse,
    "diffusion.tiga",
    edges={"weight": weight},
    params={"rate": 0.02, "steps": 100},
    outputs=["heat", "mean"],
)
