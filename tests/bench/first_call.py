"""Prints how long the first calls of a process take."""

import json
import time

import torch

import tiga as tg


class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x


class Attention(tg.MessagePassing):
    reducer = tg.online_softmax()

    def edge(self, src, dst, edge):
        return self.reducer((src.x * dst.x).sum(-1), src.x)


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


graph, x, w = tg.Graph.regular(100, 4), torch.ones(100, 4, 16), torch.ones(400)
tracked = x.clone().requires_grad_()
tracked.sum().backward()  # Torch's own first call
fields = {"graph": graph, "edge": {"w": w}}
times = {
    "weighted sum": timed(lambda: Weighted()(ndata={"x": x}, **fields)),
    "attention": timed(lambda: Attention()(ndata={"x": x}, **fields)),
    "attention with its gradient": timed(
        lambda: Attention()(ndata={"x": tracked}, **fields).sum().backward()
    ),
}
print(json.dumps(times))
