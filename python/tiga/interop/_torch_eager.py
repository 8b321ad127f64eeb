"""Kernels in plain Torch: for code that cannot be traced, and as the reference for all other."""

from __future__ import annotations

import contextvars
import math
import re
from typing import Any, NoReturn

import torch

from tiga import _trees, dtypes, reducers
from tiga._eager import Rows, across_rows, each_message
from tiga.graph import Graph
from tiga.interop._torch_family import TORCH

_BROADCASTING = re.compile(
    r"""_*[ri]?(add|sub(tract)?|mul(tiply)?|(true_?|floor_?)?div(ide)?|remainder|f?mod|pow
    |f?(max|min)(imum)?|a(rc)?tan2|hypot|logaddexp|copysign|xlogy|[lg][te]|eq|ne|not_equal
    |(less|greater)(_equal)?|(logical_)?(and|or|xor)|where|masked_fill|clamp(_min|_max)?|clip
    |lerp|addc(mul|div)|(linalg_)?(cross|vecdot))_*""",
    re.VERBOSE,
)
_REDUCING = re.compile(
    r"sum|mean|a?max|a?min|prod|var|std|(linalg_(vector_)?)?norm|logsumexp|median"
)

# These take an axis as their second argument, or without one work along the last.
_ALONG = re.compile(
    rf"{_REDUCING.pattern}|(log_)?softm(ax|in)|(arg)?sort|(log)?cum\w+|flip|diff|fft_\w+|topk|cat"
)

_SHAPING = "view", "reshape", "expand", "new_zeros", "new_ones", "new_empty"

_is_placed = contextvars.ContextVar("is_placed", default=False)
# The call's tensor parameters, which have no rows whatever their shapes are.
_parameters: contextvars.ContextVar[frozenset[int]] = contextvars.ContextVar(
    "parameters", default=frozenset()
)


def _aligned(args: Any, kwargs: dict[str, Any], count: int) -> tuple[Any, Any]:
    """Gives the tensors with rows new axes after the first, so that the others line up."""
    tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
    rank = max(x.ndim for x in tensors if isinstance(x, RowTensor))

    def has_rows(x: Any) -> bool:
        made_here = not isinstance(x, torch.nn.Parameter) and id(x) not in _parameters.get()
        return isinstance(x, RowTensor) or (made_here and x.ndim >= rank and x.shape[0] == count)

    whole = max(x.ndim + (not has_rows(x) and (x.ndim != rank or x.shape[0] != 1)) for x in tensors)

    def widened(x: Any) -> Any:
        if isinstance(x, torch.Tensor) and has_rows(x) and x.ndim < whole:
            return x.reshape(x.shape[0], *[1] * (whole - x.ndim), *x.shape[1:])
        return x

    return [widened(x) for x in args], {key: widened(x) for key, x in kwargs.items()}


def _mixes_rows(name: str, args: Any, kwargs: dict[str, Any], first: Any, result: Any) -> bool:
    """Whether a row of the result depends on other rows, as far as a call shows that."""
    results = result if isinstance(result, tuple | list) else [result]
    tensors = [x for x in results if isinstance(x, torch.Tensor)]
    if name == "__get__":
        return any(
            x.ndim > 1 and x.stride() == first.stride()[::-1] != first.stride() for x in tensors
        )
    if name == "__getitem__" and args[0] is first:
        index = args[1][0] if isinstance(args[1], tuple) and args[1] else args[1]
        return index is not Ellipsis and not (isinstance(index, slice) and index == slice(None))
    if name == "batch_norm":
        return bool(kwargs.get("training", args[5] if len(args) > 5 else False))
    if name == "roll":
        kwargs = {"dims": args[2] if len(args) > 2 else 0} | kwargs
    usual = (
        (args[1] if len(args) > 1 and name != "topk" else -1) if _ALONG.fullmatch(name) else None
    )
    axes = next((kwargs[key] for key in ("dim", "dims", "axis") if key in kwargs), usual)
    rank = first.ndim + (name in ("unsqueeze", "stack"))
    return any(type(axis) is int and axis % rank == 0 for axis in _trees.leaves(axes)) or any(
        x.shape[:1] != first.shape[:1] for x in tensors
    )


class _RowCount:
    """This rank's number of rows. It can stand in a shape, but is not a number to compute with."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __index__(self) -> int:
        return self._count

    def __eq__(self, other: Any) -> bool:
        return bool(other == self._count)

    def __hash__(self) -> int:
        return self._count

    def refuse(self, *others: object) -> NoReturn:
        raise across_rows("the number of rows is used as a value")

    __int__ = __float__ = __complex__ = __bool__ = __neg__ = __pow__ = __rpow__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = refuse


def _hiding_count(name: str, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
    """The result of a call, with a _RowCount where it tells the number of rows."""
    if name in ("__len__", "numel", "nelement"):
        raise across_rows(f"{name} counts along the leading axis")
    if isinstance(result, torch.Size):
        return _RowCount(result[0]), *result[1:]
    if name == "size" and kwargs.get("dim", args[-1]) % args[0].ndim == 0:
        return _RowCount(result)
    return result


class RowTensor(torch.Tensor):  # type: ignore[misc]
    """A tensor whose leading axis takes no part in broadcasting."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        with torch._C.DisableTorchFunctionSubclass():
            marked = [x for x in _trees.leaves([list(args), kwargs]) if isinstance(x, cls)]
            if not marked:
                return function(*args, **kwargs)
            count, rank = marked[0].shape[0], marked[0].ndim
            if name not in _SHAPING and any(
                isinstance(x, _RowCount) for x in (*args, *kwargs.values())
            ):
                _RowCount(count).refuse()
            if name == "dot":
                function, name = torch.linalg.vecdot, "linalg_vecdot"
            if _BROADCASTING.fullmatch(name):
                args, kwargs = _aligned(args, kwargs, count)
            result = function(*args, **kwargs)
            if _is_placed.get() and _mixes_rows(name, args, kwargs, marked[0], result):
                raise across_rows(f"{name} works along the leading axis")
            if _is_placed.get() and rank > 0:
                result = _hiding_count(name, args, kwargs, result)
            if name in ("__get__", "size"):
                return result
            dim = kwargs.get("dim", kwargs.get("axis", args[1] if len(args) > 1 else None))
            if _REDUCING.fullmatch(name) and isinstance(dim, int) and dim % rank == 0:
                return result

            def mark(x: Any) -> Any:
                has_rows = type(x) is torch.Tensor and x.ndim > 0 and x.shape[0] == count
                return x.as_subclass(cls) if has_rows else x

            return _trees.mapped(mark, result)


class TorchRows(Rows):
    family = TORCH

    def __init__(self, params: dict[str, Any], graph: Graph) -> None:
        _is_placed.set(bool(graph._share or graph._site.pages))
        _parameters.set(frozenset(map(id, params.values())))

    def marked(self, value: Any) -> Any:
        return value.as_subclass(RowTensor)

    def plain(self, value: Any) -> Any:
        return value.as_subclass(torch.Tensor) if isinstance(value, RowTensor) else value

    def gathered(self, field: Any, ids: Any) -> Any:
        # The gradient of a half is summed over a source's edges in float32.
        return _accumulating(field).index_select(0, ids).to(field.dtype)

    def reference_reduction(self, reducer: reducers.Reducer, graph: Graph, sent: Any) -> Any:
        def for_each_edge(message: Any) -> Any:
            if self.has_rows(message, graph.num_edges):
                return self.plain(message)
            message = torch.as_tensor(message, device=rows.device)
            return message.expand(graph.num_edges, *message.shape)

        rows = _Reference(graph)
        sent = each_message(sent, for_each_edge)
        if isinstance(reducer, reducers.OnlineSoftmaxReducer):
            return rows.softmax(reducer, *reducer._messages(sent))
        if isinstance(reducer, reducers._EachMessage):
            return _trees.mapped(lambda x: rows.builtin(reducer, x), reducer._sent(sent))
        return rows.custom(reducer, reducer._messages(sent))


def _accumulating(value: Any) -> Any:
    return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value


def _per_row(value: Any, like: Any) -> Any:
    return value.reshape(*value.shape, *[1] * (like.ndim - value.ndim))


class _Reference:
    """The reducers, from their definitions."""

    def __init__(self, graph: Graph) -> None:
        core = graph._core
        self.starts, self.edge_ids, self.rows = (
            TORCH.wrap(array.to(graph.device.gpu))
            for array in (core.csr("int64")[0], core.edge_ids(), core.endpoints()[1])
        )
        self.degrees = self.starts.diff()
        self.device = self.starts.device

    def total(self, values: Any) -> Any:
        return values.new_zeros(len(self.degrees), *values.shape[1:]).index_add(
            0, self.rows, values
        )

    def fold(self, identity: list[Any], combine: Any, lifted: list[Any]) -> list[Any]:
        """A left fold of every row, one edge of each at a time."""
        state = [
            torch.as_tensor(start, dtype=part.dtype, device=self.device).expand(
                len(self.degrees), *part.shape[1:]
            )
            + part[:0].sum(0).to(part.dtype)  # with no edges, the result still has a gradient
            for start, part in zip(identity, lifted, strict=True)
        ]
        for step in range(int(self.degrees.max()) if len(self.degrees) else 0):
            rows = (self.degrees > step).nonzero()[:, 0]
            edges = self.edge_ids[self.starts[rows] + step]
            combined = combine([part[rows] for part in state], [part[edges] for part in lifted])
            state = [
                part.index_put((rows,), new.to(part.dtype))
                for part, new in zip(state, combined, strict=True)
            ]
        return state

    def builtin(self, reducer: reducers._EachMessage, message: Any) -> Any:
        dtype = TORCH.dtype(reducer._result_dtype(dtypes.named(message.dtype)))
        values = _accumulating(message.to(dtype))
        if reducer.name in ("sum", "mean"):
            result = self.total(values)
            result = result / _per_row(self.degrees, result) if reducer.name == "mean" else result
        elif reducer.name == "prod":
            (result,) = self.fold([1], lambda left, right: [left[0] * right[0]], [values])
        else:
            result = self.extreme(values, smallest=reducer.name == "min")
        if reducer.empty is not None:
            result = result.masked_fill(_per_row(self.degrees, result) == 0, reducer.empty)
        return result.to(dtype)

    def extreme(self, values: Any, smallest: bool) -> Any:
        def combine(left: list[Any], right: list[Any]) -> list[Any]:
            (held, taken), new = left, right[0]
            wins = (new < held if smallest else new > held) | (new.isnan() & ~held.isnan())
            return [torch.where(wins | ~taken, new, held), right[1]]

        limits = (
            (-math.inf, math.inf)
            if values.is_floating_point()
            else (torch.iinfo(values.dtype).min, torch.iinfo(values.dtype).max)
        )
        taken = torch.ones_like(values, dtype=torch.bool)
        return self.fold([limits[smallest], False], combine, [values, taken])[0]

    def softmax(self, reducer: reducers.OnlineSoftmaxReducer, score: Any, value: Any) -> Any:
        dtype = reducer._working_dtype(dtypes.named(score.dtype), dtypes.named(value.dtype))
        lanes = reducer._lanes(tuple(score.shape[1:]), tuple(value.shape[1:]))
        score = score.to(TORCH.dtype(dtype)).reshape(len(score), *lanes)
        rows = _per_row(self.rows, score).expand_as(score)
        top = score.new_full((len(self.degrees), *lanes), -math.inf)
        top = top.scatter_reduce(0, rows, score.detach(), "amax")
        weights = (score - top.masked_fill(top == -math.inf, 0)[self.rows]).exp()
        weight = self.total(weights)
        return (self.total(weights * value) / weight.masked_fill(weight == 0, 1)).to(value.dtype)

    def custom(self, reducer: reducers.Reducer, messages: tuple[Any, ...]) -> Any:
        first = _trees.leaves(messages)[0]
        nested = reducer.lift(
            *_trees.mapped(lambda x: _accumulating(x).as_subclass(RowTensor), messages)
        )

        def with_rows(parts: list[Any]) -> Any:
            return _trees.like(nested, (part.as_subclass(RowTensor) for part in parts))

        def tensors(tree: Any, count: int) -> list[Any]:
            number = (
                _accumulating(first).real.dtype
                if first.is_floating_point() or first.is_complex()
                else torch.float32
            )
            return [
                x.as_subclass(torch.Tensor)
                if isinstance(x, torch.Tensor)
                else torch.full(
                    (count,), x, dtype=number if isinstance(x, float) else None, device=self.device
                )
                for x in _trees.leaves(tree)
            ]

        def combine(left: list[Any], right: list[Any]) -> list[Any]:
            return tensors(reducer.combine(with_rows(left), with_rows(right)), len(left[0]))

        lifted = tensors(nested, len(first))
        for _ in lifted:  # each part takes the dtype and shape that combine gives it
            lifted = [
                (
                    part.as_subclass(RowTensor) + torch.zeros_like(made).as_subclass(RowTensor)
                ).as_subclass(torch.Tensor)
                for part, made in zip(lifted, combine(lifted, lifted), strict=True)
            ]
        result = reducer.finalize(
            with_rows(self.fold(_trees.leaves(reducer.identity()), combine, lifted))
        )
        stored = [
            x.to(first.dtype) if x.dtype == _accumulating(first).dtype else x
            for x in tensors(result, len(self.degrees))
        ]
        return _trees.like(result, stored)
