import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from kernels import base_graph, randn, random_edges, weighted
from torch.autograd import grad
from torch.testing import assert_close

import tiga as tg


def dense(graph):
    """The matrix of edge numbers, counted from 1."""
    numbers = np.arange(1.0, graph.num_edges + 1)
    return weighted(graph, np.eye(graph.schema.num_src), numbers)


@pytest.mark.parametrize(
    ("row_ptr", "col", "message"),
    [
        ([0, 1], [3], "edge 0 has the source 3.*below 3"),
        ([0, 1], [-1], "edge 0 has the source -1"),
        ([0, 2, 1], [0], "falls from 2 to 1"),
        ([123, 0], [], "runs from 123 to 0"),
        ([0, 1], [0, 0], "number of edges, 2"),
        ([], [], "row_ptr is empty"),
    ],
)
def test_wrong_csr(row_ptr, col, message):
    with pytest.raises(ValueError, match=message):
        tg.Graph.from_csr(np.array(row_ptr, int), np.array(col, int), num_src=3)


def test_wrong_arguments():
    ids = np.array([0, 1])
    for error, message, make in (
        (TypeError, "col_idx must be int32 or int64", lambda: tg.Graph.from_csr(ids, ids * 1.0)),
        (ValueError, r"row_ptr.*\(1, 2\)", lambda: tg.Graph.from_csr(ids[None], ids)),
        (TypeError, "src must be.*list", lambda: tg.Graph.from_coo([0], [1])),
        (ValueError, "2 source ids, but 1", lambda: tg.Graph.from_coo(ids, ids[:1])),
        (
            ValueError,
            "edge 1 has the destination 1",
            lambda: tg.Graph.from_coo(ids, ids, num_dst=1),
        ),
        (ValueError, "source 1099511627776", lambda: tg.Graph.from_coo(ids << 40, ids)),
        (ValueError, "num_src is -1", lambda: tg.Graph.from_coo(ids, ids, num_src=-1)),
        (ValueError, r"\(2, E\)", lambda: tg.Graph.from_edge_index(np.zeros((3, 2), int))),
        (ValueError, "0 nodes", lambda: tg.Graph.regular(0, 1)),
        (ValueError, "MiB", lambda: tg.Graph.regular(10**8, 10**8)),
        (ValueError, "not cpu, cuda", lambda: tg.Graph.regular(1, 1, device="tpu")),
        (TypeError, "format csr", lambda: tg.Graph.from_scipy(sp.lil_array((2, 2)))),
        (ValueError, "at least one", lambda: tg.Graph.cat([])),
        (ValueError, "missing.txt", lambda: tg.Graph.read("missing.txt")),
    ):
        with pytest.raises(error, match=message):
            make()


def test_counts_that_are_left_out():
    def counts(graph):
        return graph.schema.num_src, graph.schema.num_dst

    none = np.zeros(0, int)
    assert counts(tg.Graph.from_csr(np.array([0, 0]), none)) == (1, 1)
    assert counts(tg.Graph.from_csr(np.array([0, 1]), np.array([4]))) == (5, 1)
    assert counts(tg.Graph.from_coo(np.array([0]), np.array([4]))) == (5, 5)
    assert counts(tg.Graph.from_coo(np.array([0]), np.array([4]), num_src=2)) == (2, 5)
    nothing = tg.Graph.from_coo(none, none)
    assert weighted(nothing, np.ones((0, 3)), np.ones(0)).shape == (0, 3)
    assert pickle.loads(pickle.dumps(nothing)).degree_bounds() == (0, 0)


def test_edge_order_is_never_guessed():
    src, dst = np.array([0, 1, 2]), np.array([2, 0, 0])
    by_input = tg.Graph.from_coo(src, dst, edge_order="input")
    assert dense(by_input).tolist() == [[0, 2, 3], [0, 0, 0], [1, 0, 0]]
    assert by_input.edge_ids.tolist() == [1, 2, 0]
    assert [each.tolist() for each in by_input.resolve_csr()] == [[0, 2, 2, 3], [1, 2, 0]]
    by_row = tg.Graph.from_coo(src, dst, edge_order="csr")
    assert dense(by_row).tolist() == [[0, 1, 2], [0, 0, 0], [3, 0, 0]]
    unsaid = tg.Graph.from_coo(src, dst)
    for graph in (unsaid, unsaid.transpose(), tg.Graph.cat([by_row, unsaid])):
        with pytest.raises(ValueError, match=r"'input'.*'csr'"):
            dense(graph)
    assert dense(tg.Graph.from_coo(dst, src)).tolist() == dense(by_input).T.tolist()


def test_edge_index_gives_gradients_in_its_own_order():
    src, dst, _ = random_edges(0, 6, 6)
    graph = tg.Graph.from_edge_index(torch.stack([src, dst], 1).int().T, num_nodes=8)
    x, w = randn(8, 3), randn(20)
    assert_close(grad(weighted(graph, x, w), w, x)[0], (x[src] * x[dst]).sum(1))
    assert graph.schema.index_dtype is tg.int32


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_scipy(form):
    matrix = sp.random_array((9, 6), density=0.4, format=form, rng=0)
    graph, x, y = tg.Graph.from_scipy(matrix), np.arange(6.0), np.arange(9.0)
    assert_close(weighted(graph, x, matrix.data), matrix @ x)
    assert_close(weighted(graph.transpose(), y, matrix.data), matrix.T @ y)


def test_transpose_and_cat_keep_the_edge_order():
    one, other = random_edges(0, edges=8)[2], base_graph()
    assert_close(dense(one.transpose().transpose()), dense(one))
    numbers = np.arange(1.0, 14)
    x = np.arange(10.0)
    expected = np.concatenate(
        [weighted(other, x[:3], numbers[:5]), weighted(one, x[3:], numbers[5:])]
    )
    assert_close(weighted(tg.Graph.cat((other, one)), x, numbers), expected)


def test_statistics():
    graph = base_graph()
    assert graph.degree_statistics() == (1, 2, 5)
    assert graph.degree_histogram() == (0, 1, 2)
    assert graph.fixed_degree() is None
    assert graph.source_index_span_ratio() == pytest.approx((0 + 2 + 0 + 2 + 1) / 5 / 3)
    regular = tg.Graph.regular(1500, 2)
    assert regular.fixed_degree() == 2
    assert regular.resolve_csr()[1].tolist()[1498:1502] == [1498, 1499, 0, 1]
    assert regular.explain() == (
        "Graph(origin=explicit, lifecycle=static, realization=materialized_csr, "
        "src=1,500, dst=1,500, edges=3,000, device=cpu:0)"
    )


def test_read(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("to,cost,from\n30,0.5,10\n10,2,20\n")
    (tmp_path / "ids").write_text("10\n20\n30\n40\n")
    graph = tg.Graph.read(
        path, columns=["from", "to", "cost"], vertices=tmp_path / "ids", undirected=True
    )
    assert graph.ids.tolist() == [10, 20, 30, 40]
    result = weighted(graph, graph.ids.to(tg.float64), graph.fields("edge")["weight"])
    assert result.tolist() == [55, 20, 5, 0]
    for same in (graph.transpose(), pickle.loads(pickle.dumps(graph))):
        assert weighted(same, same.ids.to(tg.float64), same.fields("edge")["weight"]).tolist() == [
            55,
            20,
            5,
            0,
        ]

    path = tmp_path / "matrix.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 4\n2 1 5\n")
    matrix = tg.Graph.read(path, as_="matrix")
    x = tg.tensor([1, 2, 3], dtype=tg.float64)
    assert weighted(matrix, x, matrix.fields("edge")["weight"]).tolist() == [12, 5]
