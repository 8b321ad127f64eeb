"""Native tensors against NumPy, and their gradients against Torch's."""

import gc
import pickle

import numpy as np
import pytest
import torch
from kernels import Decaying, base_graph, kernel, randn, random_edges, weighted
from torch.testing import assert_close

import tiga as tg

pytestmark = pytest.mark.usefixtures("compiled")

INDEX = [2, 0, 2, 1]


def is_native(x):
    return isinstance(x, tg.Tensor)


def reversed_cumsum(x, dim):
    return x.cumsum(dim, reverse=True) if is_native(x) else x.flip(dim).cumsum(dim).flip(dim)


# Functions of x (3, 4) and y (4,).
EXPRESSIONS = {
    "elementwise": lambda x, y: (-x * y + 2) / (y * y + 9).sqrt() - (x / 3).exp().conj(),
    "outer": lambda x, y: x.reshape(12, 1) * y - x.reshape(1, 12).sum(1, keepdims=True),
    "views": lambda x, y: (x * y).T.reshape(2, 3, 2).permute(2, 0, 1).transpose(1, 2).unsqueeze(0),
    "views within rows": lambda x, y: (
        (x + y).reshape(3, 2, 1, 2).permute(0, 3, 2, 1).squeeze(2) * 2
    ),
    "broadcasts": lambda x, y: (
        y.broadcast_to((2, 3, 4)) * (x + 1).unsqueeze(1).expand(3, 2, 4).sum(1)
    ),
    "sums": lambda x, y: x.sum(0) * y + x.sum(1).sum() + (x * x).sum(axis=(0, 1), keepdims=True),
    "rows of a sum": lambda x, y: (x.sum(0) + y) * x / x.sum(1, keepdims=True),
    "matmul": lambda x, y: (x * y) @ x.T @ x + (x.T @ x).sum(0),
    "cumsum": lambda x, y: x.cumsum(0) * reversed_cumsum(x, 1) + reversed_cumsum(y, 0),
    "gather": lambda x, y: (x.gather(tg.tensor(INDEX)) if is_native(x) else x[INDEX]) * y,
    "segment sum": lambda x, y: (
        x.T.segment_sum(tg.tensor(INDEX), 5) * y.sum()
        if is_native(x)
        else x.new_zeros(5, 3).index_add(0, torch.tensor(INDEX), x.T) * y.sum()
    ),
    "traced methods": lambda x, y: x.mean(0).real * y.abs().tanh() + x.norm(dim=0).sigmoid(),
    "indexing": lambda x, y: x[1:, ::2] * y[2] + x[0, :2],
}


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_values_and_gradients(name, dtype):
    inputs = randn(3, 4, dtype=dtype), randn(4, dtype=dtype)
    natives = [tg.from_torch(each) for each in inputs]
    expected, actual = EXPRESSIONS[name](*inputs), EXPRESSIONS[name](*natives)
    cotangent = torch.randn_like(expected)
    gradients = tg.autograd.grad(actual, natives, grad_output=tg.from_torch(cotangent))
    assert_close(
        [each.to_torch(copy=True) for each in (*gradients, actual)],
        [*torch.autograd.grad(expected, inputs, cotangent), expected],
    )


@pytest.mark.parametrize("policy", ["auto", "save", "recompute"])
@pytest.mark.parametrize("backend", ["native", "python"])
def test_kernels_and_second_derivatives(compiled, policy, backend, monkeypatch):
    monkeypatch.setenv("TIGA_TENSOR_BACKEND", backend)
    graph = random_edges(0, 6, 6)[2]
    attend = kernel(lambda s, d, e: ((s.x * d.x).sum(-1) * e.w, s.x), tg.online_softmax())
    fold = kernel(lambda s, d, e: s.x * e.w, Decaying())
    best = kernel(lambda s, d, e: s.x - e.w, tg.max(empty=0))

    def second_derivative(x, w, grad):
        h = x
        for program in (attend, fold, best):
            h = program(graph=graph, ndata={"x": (h * 0.5).exp()}, edge={"w": w})
        dx, dw = grad((h * h).sum(), (x, w))
        return grad((dx * dx).sum() + dw.sum(), (x, w))

    inputs = randn(6, 2), randn(20)
    expected = second_derivative(
        *inputs, lambda *given: torch.autograd.grad(*given, create_graph=True)
    )
    actual = second_derivative(
        *map(tg.from_torch, inputs), lambda *given: tg.autograd.grad(*given, checkpoint=policy)
    )
    assert_close([each.to_torch(copy=True) for each in actual], expected)
    assert actual[0].execution["backend"] == {"native": compiled, "python": "reference"}[backend]


def test_checkpoint_policies_decide_what_is_kept():
    def saved_bytes(policy, mark=lambda x: x):
        x = tg.tensor([1.0, 2, 3], requires_grad=True)
        h = weighted(base_graph(), x, tg.tensor([2.0, 3, 4, 5, 6]))
        shifted = mark(h + 1)
        loss = (h * h + shifted * shifted).sum()
        dx = tg.autograd.grad(loss, x, checkpoint=policy)
        kept = loss.realize().execution["saved_bytes"]
        assert dx.tolist() == [442, 556, 138]
        return kept

    assert saved_bytes("recompute") == 0
    assert saved_bytes("auto") == saved_bytes("recompute", tg.Tensor.checkpoint) == 12
    assert saved_bytes("save") == 24
    assert "gf_tensor.checkpoint" in (tg.tensor([1.0]) * 2).checkpoint().mlir(verify=True)


def test_a_chain_is_one_kernel_for_any_number_of_rows():
    def computed(rows):
        x = tg.tensor(np.ones((rows, 3), np.float32))
        result = ((x * 2 + x).sqrt() * x / 7).sum()
        assert result.execution is None
        assert result.tolist() == pytest.approx(rows * 3 * 3**0.5 / 7, rel=1e-3)
        assert result.generated_code("task").count("map") == 1
        return result.execution

    first, second = computed(10), computed(100_000)
    assert first["semantic_hash"] == second["semantic_hash"]
    assert (second["cache_hit"], second["compile_ms"]) == (True, 0)


def test_a_long_chain():
    x = y = tg.tensor([1.0, 2.0], dtype=tg.float64, requires_grad=True)
    for _ in range(1200):
        y = y * 1.001
    assert tg.autograd.grad(y.sum(), x).tolist() == pytest.approx([1.001**1200] * 2)


def test_autograd_interfaces():
    x, unused = (tg.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
    value, (dx,) = tg.autograd.value_and_grad(lambda k, a: (a * a * k).sum(), argnums=[1])(3, x)
    assert (value.tolist(), dx.tolist()) == (15, [6, 12])
    middle = x * 3
    assert [g.tolist() for g in tg.autograd.grad((middle * x).sum(), [middle, x])] == [
        [1, 2],
        [6, 12],
    ]
    assert tg.autograd.grad(x.sum(), [unused], allow_unused=True) == (None,)
    plan = tg.autograd.joint_plan((x * x).sum(), x)
    assert [each.tolist() for each in plan.run()] == [5, [2, 4]]
    assert "gradient of mul" in plan.explain()
    assert "gf_tensor.chain" in tg.autograd.grad_mlir((x * x).sum(), x)
    assert "gf_tensor.chain" not in tg.autograd.grad_mlir((x * x).sum(), x, lower=False)
    for error, message, given in (
        (ValueError, "does not depend on input 0", (x.sum(), unused)),
        (ValueError, "needs a grad_output", (x, x)),
        (ValueError, "requires_grad", (x.sum(), tg.tensor(1.0))),
        (TypeError, "torch.autograd", (torch.ones(()), x)),
    ):
        with pytest.raises(error, match=message):
            tg.autograd.grad(*given)


def test_creation():
    for data, dtype in (
        ([], tg.float32),
        (True, tg.bool),
        ([1, True], tg.int64),
        ([[1, 2.5]], tg.float32),
        ([1j, 1], tg.complex64),
    ):
        made = tg.tensor(data)
        assert (made.dtype, made.tolist(), made.shape) == (dtype, data, np.shape(data))
        assert pickle.loads(pickle.dumps(made)).tolist() == data
    assert tg.tensor([2**62 + 1]).tolist() == [2**62 + 1]
    assert tg.tensor([1.001, 1e6], dtype=tg.float16).tolist() == [np.float16(1.001), np.inf]
    assert (tg.tensor([1.0], dtype=tg.bfloat16) + 0.01).tolist() == [1.0078125]
    assert (tg.tensor([3], dtype=tg.int32) * 2.0).dtype is tg.int32
    assert tg.ones_like(tg.empty((1, 2), dtype=tg.complex128)).tolist() == [[1, 1]]
    assert (tg.tensor([1, 5]) > 2).gather(tg.tensor([1, 0])).tolist() == [True, False]


def test_tensors_without_elements_and_with_very_long_rows():
    for shape in ((0,), (0, 3), (2, 0)):
        x = tg.empty(shape, requires_grad=True)
        assert (x * 2 + x).tolist() == np.zeros(shape).tolist()
        assert x.sum(0).tolist() == np.zeros(shape).sum(0).tolist()
        assert tg.autograd.grad(x.sum(), x).shape == shape
    assert (tg.empty((2, 0)) @ tg.empty((0, 1))).tolist() == [[0], [0]]
    long = tg.tensor(1.0, dtype=tg.float64).broadcast_to((1, 2**24 + 1))
    assert (long * 2).sum(1).tolist() == [2**25 + 2]


X, N = tg.tensor([[1.0, 2.0], [3.0, 4.0]]), tg.tensor([1, 0])


@pytest.mark.parametrize(
    ("error", "message", "action"),
    [
        (ValueError, "ragged", lambda: tg.tensor([[1], [1, 2]])),
        (ValueError, "ragged", lambda: tg.tensor([1, [2]])),
        (TypeError, "str", lambda: tg.tensor("12")),
        (ValueError, "does not fit int32", lambda: tg.tensor([2**31], dtype=tg.int32)),
        (TypeError, "cannot require", lambda: tg.tensor([1], requires_grad=True)),
        (TypeError, "tg.tensor", lambda: tg.Tensor([1.0])),
        (
            TypeError,
            "cannot create|not safe",
            lambda: tg._core.Array.__new__(tg._core.Array).copy(),
        ),
        (TypeError, "tg.DType", lambda: tg.empty(2, dtype=None)),
        (ValueError, "negative", lambda: tg.empty(-1)),
        (ValueError, "MiB", lambda: tg.empty(2**50)),
        (ValueError, "float32 and int64", lambda: X + N),
        (ValueError, "do not broadcast", lambda: X + tg.tensor([1.0, 2, 3])),
        (ValueError, "do not broadcast", lambda: X.reshape(4) + tg.tensor([1.0, 2, 3])),
        (TypeError, "floating-point", lambda: N / N),
        (TypeError, "floating-point", N.exp),
        (TypeError, "complex", lambda: tg.tensor(1j) < 1),
        (TypeError, "truth value", lambda: bool(X)),
        (ValueError, "cannot take the shape", lambda: X.reshape(3, -1)),
        (ValueError, "not an order", lambda: X.permute(0, 0)),
        (ValueError, "no axis 2", lambda: X.sum(2)),
        (ValueError, "does not broadcast", lambda: X.broadcast_to((3, 2))),
        (ValueError, "two matrices", lambda: X @ X.reshape(4, 1)),
        (ValueError, "source 2", lambda: X.gather(N + 1)),
        (ValueError, "destination 1", lambda: X.segment_sum(N, 1)),
        (RuntimeError, "copy=True", lambda: (X * 2).to_torch()),
    ],
)
def test_wrong_use(error, message, action):
    with pytest.raises(error, match=message):
        action()


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ],
)
def test_dlpack_shares_in_both_directions(name):
    original = torch.arange(12).reshape(3, 4).to(getattr(torch, name))[1:, ::2].T
    native = tg.from_dlpack(original)
    assert (native.dtype.name, native.strides, native.tolist()) == (name, (2, 4), original.tolist())
    back = torch.from_dlpack(native)
    assert (back.data_ptr(), back.stride()) == (original.data_ptr(), original.stride())
    del original, native
    gc.collect()
    assert back.tolist() == torch.tensor([[4, 8], [6, 10]]).to(back.dtype).tolist()


def test_dlpack_with_numpy_and_capsules():
    array = np.arange(3.0)
    array.flags.writeable = False
    assert not np.from_dlpack(tg.from_dlpack(array)).flags.writeable
    assert np.from_dlpack(X * 2).tolist() == np.asarray(X + X).tolist() == [[2, 4], [6, 8]]
    capsule = X.__dlpack__()
    assert tg.from_dlpack(capsule).tolist() == X.tolist()
    with pytest.raises(ValueError, match="used already"):
        tg.from_dlpack(capsule)
    with pytest.raises(TypeError, match="8 bits"):
        tg.from_dlpack(np.zeros(1, np.uint8))


def test_shared_storage_and_prepare():
    source = torch.ones(2)
    shared = tg.from_torch(source)
    assert shared.to_torch() is source
    again = (shared * 2).realize().prepare()
    source += 1
    assert again().tolist() == [4, 4]


def test_shape_specializer():
    n = tg.compiler.Dim("N", maximum=6, multiple_of=2)
    specs = [tg.compiler.TensorSpec((n, 2)), tg.compiler.TensorSpec((n,), dtype=tg.int64)]
    run = tg.compiler.ShapeSpecializer(specs, lambda binding: lambda x, n: binding["N"])
    assert [run(X, N), run(X * 2, N), run(tg.empty((4, 2)), tg.tensor([0] * 4))] == [2, 2, 4]
    assert (run.hits, run.misses, run.specialization_count) == (1, 2, 2)
    for rows, ids in ((3, 3), (8, 8), (0, 0), (2, 4)):
        with pytest.raises(ValueError, match="axis 0"):
            run(tg.empty((rows, 2)), tg.empty(ids, dtype=tg.int64))
    with pytest.raises(ValueError, match="value 1"):
        run(X, X)
