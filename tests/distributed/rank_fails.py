"""One rank of a job in which rank 1 does what the arguments say. It prints its error."""

import os
import signal
import sys
import time

from jobs import connect, mark, own_rank

import tiga as tg

what, when, timeout = sys.argv[1], sys.argv[2], float(sys.argv[3])
is_odd = own_rank() == 1


class Sum(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return src.x


def reach(stage):
    if stage != when:
        return
    mark("reached")
    if is_odd and what in ("SIGKILL", "SIGSTOP"):
        os.kill(os.getpid(), getattr(signal, what))
    if is_odd and what == "sleep":
        time.sleep(600)
    if is_odd and what == "hold the GIL":
        sys.setswitchinterval(600)
        until = time.monotonic() + 2.5 * timeout
        while time.monotonic() < until:
            pass
        sys.setswitchinterval(0.005)
    if is_odd and what == "raise":
        raise KeyError("its own fault")


def step(graph, odd):
    """`odd` is what this rank does differently."""
    rows = len(graph.owned_ids) + (odd == "rows")
    dtype = tg.float64 if odd == "dtype" else tg.float32
    x = tg.tensor([[1.0] * (3 if odd == "width" else 2)] * rows, dtype=dtype, requires_grad=True)
    y = Sum()(graph=graph, ndata={"x": x})
    assert {value for row in y.tolist() for value in row} == {12}
    reach("backward")
    if odd != "skip":
        assert {v for row in tg.autograd.grad(y.sum(), x).tolist() for v in row} == {12}
    tg.all_reduce(tg.tensor([[0.0, 0.0]] if odd == "shape" else [[0.0], [0.0]]))


def main():
    global when
    reach("start")
    with connect(timeout=timeout) as runtime:
        mesh = tg.DeviceMesh("cpu", runtime.world_size)
        graph = tg.Graph.regular(12, 12).halo(mesh)
        other = tg.Graph.regular(12, 12).halo(mesh)
        stage, when = when, None
        step(graph, None)
        step(other, None)
        when = stage
        reach("forward")
        try:
            step(other if is_odd and what == "graph" else graph, what if is_odd else None)
        except ValueError:
            if what != "rows":  # that rank goes on, as if nothing had happened
                raise
        when = None
        step(graph, None)
        while what == "go on":
            step(graph, None)


try:
    main()
except (RuntimeError, ValueError, KeyError, KeyboardInterrupt) as error:
    print(f"rank {own_rank()} got {error!r}\n", end="", flush=True)
    time.sleep(1.5 if "OMPI_COMM_WORLD_RANK" in os.environ else 0)  # mpirun then kills the others
    sys.exit(1)
print("done", flush=True)
