"""One rank whose graph and tensors are on its GPU. With "by id" it knows only an NCCL id."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from jobs import connect, own_rank

import tiga as tg


class Weighted(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * src.x


def by_id():
    if own_rank() == 0:
        Path("draft").write_bytes(tg.distributed.nccl_unique_id())
        Path("draft").rename("id")
    while not Path("id").exists():
        time.sleep(0.01)
    place = {"rank": own_rank(), "world_size": int(os.environ["WORLD_SIZE"])}
    runtime = tg.DistributedRuntime.from_provider(
        "nccl", **place, communicator_id=Path("id").read_bytes(), device="cuda:0"
    )
    assert runtime.transport.version > 21400
    assert Path(runtime.transport.library_path).exists()
    return runtime


def values_and_gradients(graph, x, w):
    y = Weighted()(graph=graph, ndata={"x": x}, edge={"w": w})
    return y, *tg.autograd.grad((y * y).sum(), [x, w])


def main():
    random = np.random.default_rng(0)
    src, dst = random.integers(50, size=(2, 900)) // random.integers(1, 20, size=(2, 900))
    fields = (random.integers(-3, 4, shape).astype(float) for shape in ((50, 24), 900))
    x, w = (tg.tensor(field, requires_grad=True) for field in fields)
    whole = tg.Graph.from_edge_index(np.stack([src, dst]), num_nodes=50)
    y, dx, dw = values_and_gradients(whole, x, w)

    with by_id() if "by id" in sys.argv else connect() as runtime:
        graph = whole.to("cuda").halo(tg.DeviceMesh("cuda", runtime.world_size))
        assert graph.device == runtime.device == graph.owned_ids.device
        own = graph.shard(x.to("cuda")), graph.shard_edges(w.to("cuda"))
        found = values_and_gradients(graph, *own)
        assert graph.unshard(found[0]).tolist() == y.tolist()
        assert graph.unshard(found[1]).tolist() == dx.tolist()
        assert found[2].tolist() == graph.shard_edges(dw).tolist()
        total = tg.all_reduce(own[0].sum(0))
        assert (total.device, total.tolist()) == (runtime.device, x.sum(0).tolist())
        everywhere = tg.all_reduce(tg.autograd.grad(own[0].sum(), x))
        assert everywhere.tolist() == tg.ones_like(x).tolist()
        # In one piece, since mpirun joins the ranks' outputs.
        print(f"{runtime.last_execution_trace['schedule']} {runtime.device}", flush=True)


main()
