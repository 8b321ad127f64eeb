"""tg.export, and tiga-run run."""

import json

import h5py
import numpy as np
import pytest

import tiga as tg

NODES = 200
RANDOM = np.random.default_rng(3)
ENDS = np.append(RANDOM.integers(NODES, size=(2, 900)), [range(NODES)] * 2, axis=1)
WEIGHTS, HEAT, MIXING = (
    RANDOM.random(ENDS.shape[1]),
    RANDOM.random((NODES, 3)),
    RANDOM.random((3, 3)),
)


class Inflow(tg.MessagePassing):
    def edge(self, src, dst, edge):
        return edge.w * (src.x - dst.x)


def inflow(graph, x, w):
    return Inflow()(graph=graph, ndata={"x": x}, edge={"w": w})


@tg.jit(max_iterations=100)
def diffuse(graph, heat, weight, rate, steps):
    start, mixing = heat, tg.tensor(MIXING).T * 0.01
    for _ in range(1, steps + 1):
        heat = heat + (1 - rate) / 10 * inflow(graph, heat, weight) + heat @ mixing
    while heat.amax() - heat.amin() > 0.5:
        heat = heat + 0.05 * inflow(graph.transpose(), heat - heat.mean(0), weight)
    loss = (heat * heat).sum() / tg.ones_like(heat).sum()
    return heat, tg.autograd.grad(loss, start), loss


def export(tiga, function=diffuse, **changes):
    declared = {
        "nodes": {"heat": tg.tensor(HEAT, requires_grad=True)},
        "edges": {"weight": WEIGHTS},
        "params": {"rate": 0.9, "steps": 5},
        "outputs": ["heat", "slope", "loss"],
    }
    tg.export(function, tiga.folder / "job", **declared | changes)
    tiga.write("g.txt", "".join(map("{} {} {}\n".format, *ENDS.tolist(), WEIGHTS.tolist())))
    np.save(tiga.folder / "heat.npy", HEAT)


def check_against_python(tiga, *options, ranks):
    export(tiga)
    parameters = "--param", "rate=0.3", "--param", "steps=7", "--input", "heat=heat.npy"
    tiga(
        "run",
        "job",
        "g.txt",
        *parameters,
        "--output",
        "o.h5",
        "--report",
        "r.json",
        *options,
        ranks=ranks,
    )
    heat = tg.tensor(HEAT, requires_grad=True)
    expected = diffuse(tg.Graph.from_edge_index(ENDS), heat, tg.tensor(WEIGHTS), 0.3, 7)
    with h5py.File(tiga.folder / "o.h5") as file:
        np.testing.assert_allclose(file["heat"], expected[0].to_numpy(), rtol=1e-11)
        np.testing.assert_allclose(file["slope"], expected[1].to_numpy(), rtol=1e-9)
    results = json.loads((tiga.folder / "r.json").read_text())["results"]
    assert results == {"loss": pytest.approx(float(expected[2]), rel=1e-12)}


def test_a_job_gives_what_python_does(tiga, ranks):
    check_against_python(tiga, ranks=ranks)


def test_a_job_by_locality(tiga):
    check_against_python(tiga, "--partition", "locality", ranks=3)


def test_a_job_on_a_gpu(tiga, gpu):
    check_against_python(tiga, "--device", "cuda", ranks=1)


def test_fields_come_from_a_store(tiga):
    def job(graph, label, cost):
        return inflow(graph, label, cost) > 0

    graph, label = tg.Graph.from_edge_index(ENDS), np.arange(NODES, dtype=np.int32) % 7
    cost = WEIGHTS.astype(np.float32)
    tg.save(graph, tiga.folder / "g.gfg", fields={"src": {"label": label}, "edge": {"cost": cost}})
    export(tiga, job, nodes={"label": label}, edges={"cost": cost}, params={}, outputs=["gains"])
    for ranks in (1, 3):
        np.testing.assert_array_equal(
            tiga.result("run", "job", "g.gfg", ranks=ranks)[1], job(graph, label, cost)
        )
    np.save(tiga.folder / "label.npy", label / 2)
    assert "0.5 cannot be read as int32" in tiga.error(
        "run", "job", "g.gfg", "--input", "label=label.npy"
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda graph, x: x / graph.schema.num_dst, "another program on another graph"),
        (lambda graph, x: x.cumsum(0), "order of"),
        (lambda graph, x: x.T.reshape(x.shape), "another program on another graph"),
        (lambda graph, x: x + tg.tensor(np.ones(x.shape)), "declare it"),
    ],
)
def test_what_export_refuses(tmp_path, body, cause):
    with pytest.raises(ValueError, match=cause):
        tg.export(body, tmp_path / "job", nodes={"x": HEAT}, outputs=["y"])
    assert not list(tmp_path.iterdir())


def test_wrong_runs(tiga):
    export(tiga)
    np.save(tiga.folder / "narrow.npy", HEAT[:, 0])
    tiga.write("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n")
    text = (tiga.folder / "job").read_text()
    heat = "--input", "heat=heat.npy"
    for arguments, cause in [
        (["job", "g.txt"], "needs its input"),
        (["job", "g.txt", "--input", "heat=narrow.npy"], "must have 3"),
        (["job", "g.txt", "--input", "cold=heat.npy"], "no input"),
        (["job", "g.txt", *heat, "--param", "speed=1"], "it has 'rate', 'steps'"),
        (["job", "g.txt", *heat, "--param", "steps=1.5"], "must be an integer"),
        (["job", "g.txt", *heat, "--report", "job"], "already reads"),
        (["job", "a.mtx", *heat], "give --as"),
        (["g.txt", "job"], "not a job file"),
        ([tiga.write("cut", text[:-40]), "g.txt", *heat], "checksum"),
        ([tiga.write("new", text.replace("version 1", "version 2")), "g.txt"], "later version"),
    ]:
        assert cause in tiga.error("run", *arguments)
    tiga.write("windows", "\ufeff" + text.replace("\n", " \r\n\r\n").rstrip())
    np.testing.assert_equal(
        *(tiga.result("run", job, "g.txt", *heat) for job in ("job", "windows"))
    )
