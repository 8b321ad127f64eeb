"""Prints the seconds and the added peak bytes of a gradient through 1,000 steps of a diffusion.

The argument is `tiga` or `torch`, and the gradient goes to the .npy file that follows it.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import torch

import tiga as tg

SIDE, STEPS = 128, 1000


class Inflow(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * (src.x - dst.x)


def with_tiga(ends, x, w):
    graph, inflow = tg.Graph.from_edge_index(ends), Inflow()
    return tg.repeat(
        x, lambda x: x + 0.1 * inflow(graph=graph, ndata={"x": x}, edge={"w": w}), iterations=STEPS
    )


def with_torch(ends, x, w):
    for _ in range(STEPS):
        x = x.index_add(0, ends[1], w * (x[ends[0]] - x[ends[1]]), alpha=0.1)
    return x


def peak_bytes():
    """getrusage would count the parent's too."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    library, output = sys.argv[1:]
    torch.manual_seed(0)
    cells = torch.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    near = torch.stack([cells.roll(shift, axis) for shift in (-1, 1) for axis in (0, 1)], -1)
    edges = torch.stack([near.ravel(), cells.ravel().repeat_interleave(4)])
    heat = torch.rand(SIDE * SIDE, dtype=torch.float64)
    weight = torch.rand(edges.shape[1], dtype=torch.float64, requires_grad=True)
    idle, start = peak_bytes(), time.perf_counter()
    {"tiga": with_tiga, "torch": with_torch}[library](edges, heat, weight).square().sum().backward()
    print(time.perf_counter() - start, peak_bytes() - idle)
    np.save(output, weight.grad.numpy())
