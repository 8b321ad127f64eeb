"""Layers in Tiga and in PyG, each as a step of forward and backward.

As a script it prints the memory that two steps of one of them take.
"""

import functools
import importlib
import sys
import warnings

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from products import THREADS
from torch import nn

import tiga as tg

# PyG scripts a class as it is imported, which newer Torch cannot. No layer here uses that class.
torch.jit.script = lambda scripted: scripted
pyg = importlib.import_module("torch_geometric")

torch.set_num_threads(THREADS)
warnings.filterwarnings("ignore", "Sparse|.*torch-scatter")


class Layer:
    shapes = ()  # of each input's rows

    def __init__(self, matrix, device="cpu"):
        self.matrix = matrix
        self.graph = tg.Graph.from_scipy(matrix).to(device)
        self.edge_index = torch.from_numpy(np.stack(matrix.tocoo().coords[::-1])).long().to(device)
        self.w = torch.from_numpy(matrix.data).to(device)
        self.inputs = [
            torch.randn(matrix.shape[0], *shape, device=device, requires_grad=True)
            for shape in self.shapes
        ]
        self.cotangent = torch.randn_like(self.inputs[0])

    def step(self, function):
        def run():
            result = function(*self.inputs)
            return [result, *torch.autograd.grad(result, self.inputs, self.cotangent)]

        return run

    def functions(self):
        torch.compiler.reset()  # or it would take a second shape for one that varies
        return {"Tiga": self.tiga, "PyG": self.peer, "PyG compiled": torch.compile(self.peer)}

    def steps(self):
        return {name: self.step(function) for name, function in self.functions().items()}


class Gat(Layer):
    shapes = (4, 16), (4,), (4,)

    class Kernel(tg.MessagePassing):
        reducer = tg.online_softmax()

        def edge(self, src, dst, edge):
            return self.reducer(F.leaky_relu(src.a + dst.a, 0.2), src.h)

    class GatConv(pyg.nn.MessagePassing):
        def forward(self, edge_index, h, a):
            return self.propagate(edge_index, h=h, a=a)

        def message(self, h_j, a_j, a_i, index, size_i):
            scores = F.leaky_relu(a_j + a_i, 0.2)
            return pyg.utils.softmax(scores, index, num_nodes=size_i).unsqueeze(-1) * h_j

    kernel, conv = Kernel(), GatConv(node_dim=0)

    def tiga(self, h, a, b):
        return self.kernel(graph=self.graph, src={"h": h, "a": a}, dst={"a": b})

    def peer(self, h, a, b):
        return self.conv(self.edge_index, h, (a, b))


class Flux(Layer):
    """A conductance times a limited difference, which no sparse product can stand for."""

    shapes = ((16,),)

    class Kernel(tg.MessagePassing):
        def edge(self, src, dst, edge):
            return edge.w * (src.x - dst.x).clamp(-1, 1)

    class FluxConv(pyg.nn.MessagePassing):
        def forward(self, edge_index, x, w):
            return self.propagate(edge_index, x=x, w=w)

        def message(self, x_j, x_i, w):
            return w[:, None] * (x_j - x_i).clamp(-1, 1)

    kernel, conv = Kernel(), FluxConv()

    def tiga(self, x):
        return self.kernel(graph=self.graph, ndata={"x": x}, edge={"w": self.w})

    def peer(self, x):
        return self.conv(self.edge_index, x, self.w)


class Max(Layer):
    shapes = ((64,),)

    class Kernel(tg.MessagePassing):
        reducer = tg.max(empty=0)

        def edge(self, src, dst, edge):
            return src.x

    kernel, conv = Kernel(), pyg.nn.SimpleConv("max")

    def tiga(self, x):
        return self.kernel(graph=self.graph, ndata={"x": x})

    def peer(self, x):
        return self.conv(x, self.edge_index)

    def functions(self):
        arrays = self.matrix.indptr, self.matrix.indices, np.ones_like(self.matrix.data)
        adjacency = torch.sparse_csr_tensor(*map(torch.from_numpy, arrays), self.matrix.shape)
        if self.w.is_cuda:  # where Torch's sparse product has no maximum
            return super().functions()
        return super().functions() | {"PyG sparse": lambda x: self.conv(x, adjacency)}


class Mlp(Layer):
    """Two layers on both ends' features. The last activation keeps one of them on the edges."""

    class MlpConv(pyg.nn.MessagePassing):
        def forward(self, edge_index, x, module):
            return self.propagate(edge_index, x=x, module=module)

        def message(self, x_j, x_i, module):
            return module(torch.cat([x_j, x_i], -1))

    def __init__(self, width, matrix, device="cpu"):
        self.shapes = ((width,),)
        super().__init__(matrix, device)
        layers = nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        self.module = nn.Sequential(*layers).to(device)
        self.inputs += self.module.parameters()
        self.kernel, self.conv = tg.MessagePassing(), self.MlpConv()
        traced = tg.nn.trace(self.module)
        self.kernel.edge = lambda src, dst, edge: traced(src.x, dst.x)

    def tiga(self, x, *_):
        return self.kernel(graph=self.graph, ndata={"x": x})

    def peer(self, x, *_):
        return self.conv(self.edge_index, x, self.module)


LAYERS = {"GAT, 4 heads of 16": Gat, "flux, width 16": Flux, "max, width 64": Max}
NARROW_MLPS, WIDE_MLPS = (
    {f"MLP, width {width}": functools.partial(Mlp, width) for width in widths}
    for widths in ((8, 16, 32), (64, 128))
)


def resident(field):
    with open("/proc/self/status") as status:
        return 1024 * int(status.read().split(f"{field}:")[1].split()[0])


if __name__ == "__main__":
    label, who, path = sys.argv[1:]
    whole = sp.load_npz(path).astype(np.float32)
    layer = (LAYERS | NARROW_MLPS | WIDE_MLPS)[label]
    step = layer(whole).steps()[who]
    # Neither compiler's memory is counted. Tiga's transpose of the graph is.
    (layer(whole[:99, :99]).steps()[who] if who == "Tiga" else step)()
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = resident("VmRSS")
    step()
    step()
    print(resident("VmHWM") - before)
