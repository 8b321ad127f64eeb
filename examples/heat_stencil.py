"""The heat equation on a periodic grid, whose edges are never stored."""

import numpy as np

import tiga as tg

SIDE, RATE, STEPS = 256, 0.2, 1000


class Heat(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return src.u - dst.u

    def node(self, dst, inflow):
        return dst.u + RATE * inflow


grid = tg.Graph.stencil((SIDE, SIDE), tg.stencil.von_neumann(include_center=False), periodic=True)
heat = Heat()

wave = np.tile(np.cos(2 * np.pi * np.arange(SIDE) / SIDE), SIDE)
last = tg.repeat(wave, lambda u: heat(graph=grid, ndata={"u": u}), iterations=STEPS)
print(f"after {STEPS} steps the wave's amplitude is {last.max():.9f}")
