import ast
import math
import re
import runpy
import sys

import pytest
import torch
from conftest import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(capsys, monkeypatch):
    def lines(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return lines


def test_first_program(example):
    printed = list(map(ast.literal_eval, example("first_program.py")[:3]))
    assert printed == [[29, 4, 24], [2.5, 0.25, 1], [10, 20, 30, 10]]


def test_diffusion(example):
    assert example("diffusion.py") == ["total 1.000000, variance 200.000000"]


def test_poisson(example, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    mean, total = (float(line.split()[-1]) for line in example("poisson.py"))
    odd = range(1, 200, 2)
    series = sum(64 / (math.pi**6 * (m * n) ** 2 * (m * m + n * n)) for m in odd for n in odd)
    assert (mean, total) == (pytest.approx(series, rel=0.005), -mean)


def test_export_diffusion(example, tiga, monkeypatch):
    monkeypatch.chdir(tiga.folder)
    example("export_diffusion.py")
    heat = tiga.result("run", "diffusion.tiga", "grid:3x3x3", "--param", "steps=500")[1]
    assert heat == pytest.approx(7**3 / 27)  # the mean degree


def test_lennard_jones_conserves_energy(example):
    first, *_, last = (
        [float(x) for x in re.findall(r"-?\d+\.\d", line)] for line in example("lennard_jones.py")
    )
    assert last[0] < 0.7 * first[0]  # a crystal shares its kinetic energy with its springs
    assert last[1] == pytest.approx(first[1], rel=2e-3)


def test_heat_stencil(example):
    each_step = 1 - 0.2 * 4 * math.sin(math.pi / 256) ** 2
    [line] = example("heat_stencil.py")
    assert float(line.split()[-1]) == pytest.approx(each_step**1000, abs=1e-9)


def test_attention(example):
    assert [float(line.split()[-1]) < 1e-5 for line in example("attention.py")] == [True, True]


def test_point_cloud(example):
    assert float(example("point_cloud.py")[-1].split()[-1]) > 0.98


def test_custom_reducer(example):
    values, gradient = (
        [float(x) for x in line[1:-1].split(",")] for line in example("custom_reducer.py")
    )
    assert values == pytest.approx([1000 + math.log(2), -math.inf])
    assert gradient == pytest.approx([0.5, 0.5, 0])


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_node_classification(example, model):
    assert float(example("node_classification.py", model)[0].split()[-1]) > 0.85


def test_gcn_on_cora_follows_torch_sparse(data):
    module = runpy.run_path(str(EXAMPLES / "node_classification.py"))
    cora = module["load"](data / "planetoid" / "cora.npz")
    edges, weight = module["with_self_loops"](cora["edge_index"], len(cora["labels"]))
    adjacency = torch.sparse_coo_tensor(edges.flip(0), weight, check_invariants=True).coalesce()

    class SparseLayer(module["GcnLayer"]):
        def forward(self, graph, weight, x):
            return torch.sparse.mm(adjacency, x @ self.matrix)

    def trained(layer):
        torch.manual_seed(0)
        return module["train"](cora, layer(1433, 16), layer(16, 7))

    losses, accuracy = trained(module["GcnLayer"])
    assert losses == pytest.approx(trained(SparseLayer)[0], rel=2e-3)
    # Kipf and Welling, 2017, give a mean over seeds. One seed is within about 0.012 of it.
    assert accuracy == pytest.approx(0.815, abs=0.02)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in (
                "first-program",
                "programming-model",
                "ir",
                "distributed",
                "loops",
                "points",
                "implicit",
                "networks",
            )
        ),
    ],
)
def test_the_manuals_code_runs(page, capsys):
    """A block of Python prints the block of text after it, but for each `...` there."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S)
    names = {}
    for (kind, code), (next_kind, text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if kind == "python":
            exec(code, names)
            printed = capsys.readouterr().out
            if next_kind == "text":
                pattern = ".*".join(re.escape(" ".join(part.split())) for part in text.split("..."))
                assert re.fullmatch(pattern, " ".join(printed.split())), printed
    assert "tg" in names
