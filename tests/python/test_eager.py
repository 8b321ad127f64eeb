"""Code that cannot be traced."""

import numpy as np
import pytest
import torch
from kernels import Decaying, base_fields, base_graph, kernel, randn, random_edges
from torch.autograd import grad
from torch.testing import assert_close

import tiga as tg


def test_it_runs_eagerly_and_says_so_once(monkeypatch):
    src, dst, graph = random_edges(0, edges=5)
    inputs = x, w, table = randn(7, 5), randn(5), randn(5)  # as many features as edges

    def edge(src, dst, edge, table):
        return torch.special.erfcx(src.x) * edge.w + edge.w * table

    program, line = kernel(edge), edge.__code__.co_firstlineno + 1
    fields = {"graph": graph, "src": {"x": x}, "dst": {}, "edge": {"w": w}, "table": table}
    with pytest.warns(tg.EagerFallbackWarning, match=f"test_eager.py:{line}: erfcx") as caught:
        program(**fields)
    assert caught[0].filename == __file__
    actual = program(**fields)
    messages = (torch.special.erfcx(x[src]) + table) * w[:, None]
    expected = x.new_zeros(6, 5).index_add(0, dst, messages)
    assert type(actual) is torch.Tensor
    assert_close(actual, expected)
    assert_close(grad(actual.sum(), inputs), grad(expected.sum(), inputs))
    (finding,) = program.diagnostics
    assert (finding.disposition, finding.source_location) == ("warning", f"{__file__}:{line}")
    assert program.last_variant.backend == "reference"

    monkeypatch.setenv("TIGA_TENSOR_BACKEND", "native")
    with pytest.raises(TypeError, match="erfcx cannot be compiled"):
        program(**fields)


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
@pytest.mark.parametrize("convert", [torch.tensor, np.array, tg.tensor])
def test_operations_along_the_leading_axis(convert):
    graph = base_graph()
    fields = {
        "ndata": {"x": convert([[1.0, 0], [2, 0], [3, 1]])},
        "edge": {"w": convert([2.0, 3, 4, 5, 6])},
    }
    shares = kernel(lambda src, dst, edge: src.x * edge.w.cumsum(0) / edge.w.sum(axis=0))
    result = shares(graph=graph, **fields)
    assert type(result) is type(fields["edge"]["w"])
    np.testing.assert_allclose(result.tolist(), np.array([[17, 5], [18, 0], [54, 0]]) / 20, 1e-6)

    centred = kernel(
        lambda src, dst, edge: edge.w, node=lambda dst, got: dst.x * (got - got.sum(0))
    )
    assert centred(graph=graph, **fields).tolist() == [[-15, 0], [-32, 0], [-27, -9]]
    assert "node() runs eagerly" in centred.explain()


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
def test_uses_of_the_edge_count_and_of_tables():
    graph, (x, w) = base_graph(), base_fields()
    table = torch.tensor([10.0, 20.0])
    for edge, expected in (
        (lambda src, dst, edge: torch.ones(src.x.shape[0]) * edge.w, [5, 4, 11]),
        (lambda src, dst, edge: table[edge.w.long() % 2], [30, 10, 30]),
        (lambda src, dst, edge: w, [5, 4, 11]),
        (lambda src, dst, edge: src.x if edge.w.min() > 0 else -src.x, [4, 2, 3]),
    ):
        assert kernel(edge)(graph=graph, ndata={"x": x}, edge={"w": w}).tolist() == expected


@pytest.mark.filterwarnings("ignore::tiga.EagerFallbackWarning")
def test_a_reducer_that_cannot_be_traced():
    reducer = Decaying()
    reducer.combine = lambda left, right: torch.hypot(left, right)
    x, _ = base_fields()
    result = kernel(lambda src, dst, edge: src.x, reducer)(graph=base_graph(), ndata={"x": x})
    assert_close(result, (torch.tensor([10, 4, 5]) + 0.25**2).sqrt())


def test_a_real_mistake_is_raised_as_it_is():
    x = tg.tensor([1.0, 2, 3])
    with pytest.raises(TypeError, match="no truth value"):
        kernel(lambda src, dst, edge: src.x if src.x > 0 else dst.x)(
            graph=base_graph(), ndata={"x": x}
        )
    with pytest.raises(AttributeError, match="exq"):
        kernel(lambda src, dst, edge: src.x.exq())(graph=base_graph(), ndata={"x": x})
    with pytest.raises(TypeError, match="scale"):
        kernel(lambda src, dst, edge, scale: src.x)(graph=base_graph(), ndata={"x": x})
