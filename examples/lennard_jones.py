"""Molecular dynamics of a Lennard-Jones crystal in a periodic box, by velocity Verlet."""

import itertools

import numpy as np

import tiga as tg

CUTOFF, STEP, CELLS, SPACING = 2.5, 0.005, 5, 1.6


class Interact(tg.MessagePassing):
    """Each atom's force, and its half of the energy of its pairs, which is 0 at the cutoff."""

    def edge(self, src, dst, edge):
        inverse_square = 1 / (edge.displacement * edge.displacement).sum(-1)
        sixth = inverse_square**3
        force = edge.displacement * (24 * inverse_square * sixth * (1 - 2 * sixth))
        return force, 2 * (sixth * (sixth - 1) - CUTOFF**-6 * (CUTOFF**-6 - 1))


corners = np.array(list(itertools.product(range(2 * CELLS), repeat=3)))
positions = corners[corners.sum(axis=1) % 2 == 0] * SPACING / 2
velocities = np.random.default_rng(0).normal(size=positions.shape)

# The graph refers to the positions, so each call finds the neighbours where the atoms are now.
graph = tg.Graph.radius(positions, CUTOFF, periodic=[CELLS * SPACING] * 3)
interact = Interact()

forces, energies = interact(graph=graph, ndata={})
for step in range(201):
    if step % 100 == 0:
        kinetic = (velocities**2).sum() / 2
        print(f"step {step}: kinetic {kinetic:.1f}, total {kinetic + energies.sum():.1f}")
    velocities += forces * STEP / 2
    positions += velocities * STEP
    forces, energies = interact(graph=graph, ndata={})
    velocities += forces * STEP / 2
