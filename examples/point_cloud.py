"""Two layers with networks on their edges learn the normals of points on an ellipsoid."""

import torch
from torch import nn

import tiga as tg


def network(*widths):
    first, hidden, last = widths
    return nn.Sequential(nn.Linear(first, hidden), nn.SiLU(), nn.Linear(hidden, last))


class EdgeMlp(tg.MessagePassing):
    reducer = tg.mean()

    def __init__(self, module):
        self.mlp = tg.nn.trace(module)

    def edge(self, src, dst, edge):
        return self.mlp(dst.x, 10 * edge.displacement)


class LearnedAttention(tg.MessagePassing):
    reducer = tg.online_softmax()

    def __init__(self, module):
        self.score = tg.nn.trace(module)

    def edge(self, src, dst, edge):
        return self.reducer(self.score(src.x, dst.x).squeeze(-1), src.x)


torch.manual_seed(0)
axes = torch.tensor([1.0, 0.7, 0.4])
points = nn.functional.normalize(torch.randn(1000, 3), dim=1) * axes
normals = nn.functional.normalize(points / axes**2, dim=1)
graph = tg.Graph.knn(points, k=8)

modules = nn.ModuleList([network(6, 16, 8), network(16, 8, 1), nn.Linear(8, 3)])
describe, attend = EdgeMlp(modules[0]), LearnedAttention(modules[1])
optimizer = torch.optim.Adam(modules.parameters(), lr=0.02)
for step in range(101):
    features = describe(graph=graph, ndata={"x": points})
    guess = modules[2](attend(graph=graph, ndata={"x": features}))
    agreement = nn.functional.cosine_similarity(guess, normals).mean()
    optimizer.zero_grad()
    (-agreement).backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: mean cosine {agreement.item():.3f}")
