"""tiga.algorithms, against SciPy."""

import numpy as np
import pytest
import scipy.sparse
import torch
from scipy.sparse import csgraph

import tiga as tg
from tiga import algorithms


@pytest.mark.parametrize("paged", [False, True])
def test_against_scipy(compiled, tmp_path, paged):
    matrix = scipy.sparse.random_array((300, 300), density=0.005, rng=1, format="csr")
    graph, source = tg.Graph.from_scipy(matrix), int(np.argmax(matrix.sum(0)))
    if paged:
        tg.save(graph, tmp_path / "g")
        graph = tg.load(tmp_path / "g")
    depths = np.asarray(algorithms.bfs(graph, source))
    np.testing.assert_array_equal(
        np.where(depths == 2**63 - 1, np.inf, depths),
        csgraph.dijkstra(matrix.T, indices=source, unweighted=True),
    )
    distances = algorithms.sssp(graph, source, torch.from_numpy(matrix.data))
    np.testing.assert_allclose(distances.numpy(), csgraph.dijkstra(matrix.T, indices=source))
    labels = csgraph.connected_components(matrix)[1]
    firsts = np.unique(labels, return_index=True)[1]
    np.testing.assert_array_equal(algorithms.wcc(graph), firsts[labels])

    links = matrix.toarray() != 0
    links[:, ~links.any(0)] = True
    ranks = np.linalg.solve(np.eye(300) - 0.85 * links / links.sum(0), np.full(300, 0.15 / 300))
    np.testing.assert_allclose(algorithms.pagerank(graph), ranks, atol=1e-8)


def test_cg_and_its_errors(compiled):
    matrix = scipy.sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40)).tocsr()
    graph, b = tg.Graph.from_scipy(matrix), torch.rand(40, dtype=torch.float64, requires_grad=True)
    x = algorithms.cg(graph, torch.from_numpy(matrix.data), b, tolerance=1e-13)
    inverse = np.linalg.inv(matrix.toarray())
    np.testing.assert_allclose(x.detach(), inverse @ b.detach().numpy())
    np.testing.assert_allclose(torch.autograd.grad(x.sum(), b)[0], inverse.sum(0), atol=1e-6)
    with pytest.raises(RuntimeError, match="broke down in step 1"):
        algorithms.cg(graph, -matrix.data, np.ones(40), preconditioner="none")
    with pytest.raises(ValueError, match="the weight -1"):
        algorithms.sssp(graph, 0, matrix.data)
    with pytest.raises(ValueError, match="source is 40"):
        algorithms.bfs(graph, 40)


@pytest.mark.parametrize("size", [0.0, 1e-170, 1e170])
def test_cg_takes_a_right_hand_side_of_any_size(size):
    graph, diagonal = tg.Graph.regular(3, 1), np.array([1.0, 2.0, 4.0])
    np.testing.assert_allclose(tg.algorithms.cg(graph, diagonal, np.full(3, size)), size / diagonal)
