"""Runs `edge` and `node` on real tensors, where they cannot be traced."""

from __future__ import annotations

import abc
import functools
import importlib
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from tiga import _trees
from tiga._binding import Fields
from tiga._families import Family, find_family
from tiga._function import policy
from tiga.distributed._shares import Share
from tiga.graph import ROLES, Graph, Roles
from tiga.inspection import AnalysisFinding, History
from tiga.native.tensor import NATIVE, Tensor
from tiga.reducers import Reducer, ReducerCall
from tiga.tracing.traced import AcrossRows, Untraceable, is_library


class EagerFallbackWarning(UserWarning):
    """A kernel runs on gathered rows, which takes more time and memory than a compiled one."""


class Rows(abc.ABC):
    """Tensors that know their leading axis as that of the edges or nodes, as traced ones do."""

    family: Family

    @abc.abstractmethod
    def marked(self, value: Any) -> Any: ...

    @abc.abstractmethod
    def plain(self, value: Any) -> Any:
        """The inverse of `marked`, for any value."""

    @abc.abstractmethod
    def gathered(self, field: Any, ids: Any) -> Any: ...

    def has_rows(self, value: Any, count: int) -> bool:
        return find_family(value) is self.family and tuple(value.shape[:1]) == (count,)

    def reference_reduction(self, reducer: Reducer, graph: Graph, sent: Any) -> Any:
        raise TypeError(f"{type(reducer).__name__} cannot be traced, which only Torch fields allow")


class _NativeRows(Rows):
    family = NATIVE

    def marked(self, value: Tensor) -> Tensor:
        view = value.reshape(value.shape)
        view._by_row = True
        return view

    def plain(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value._by_row = False
        return value

    def gathered(self, field: Tensor, ids: Tensor) -> Tensor:
        return field.gather(ids)


def across_rows(operation: object) -> ValueError:
    return ValueError(f"{operation}: on a placed or paged graph it would see only some rows")


def rows_for(family: Family, params: dict[str, Any], graph: Graph, cause: Untraceable) -> Rows:
    """NumPy fields take Torch's place where it is in use, since the code may be Torch's."""
    is_native = family is NATIVE or "torch" not in sys.modules
    if (graph._share or graph._site.pages) and isinstance(cause, AcrossRows):
        raise across_rows(cause) from cause
    if graph._share and graph._site.pages:
        raise ValueError(
            f"{cause}, which a graph that is both placed and paged cannot run"
        ) from cause
    if graph._share and is_native:
        raise ValueError(f"{cause}, which on a placed graph only Torch fields allow") from cause
    if is_native:
        return _NativeRows()
    rows: Rows = importlib.import_module("tiga.interop._torch_eager").TorchRows(params, graph)
    return rows


def converted(value: Any, family: Family) -> Any:
    own = find_family(value)
    return value if own is None or own is family else family.wrap(own.array(value).copy())


def each_message(sent: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(sent, ReducerCall):
        return type(sent)(sent.reducer, _trees.mapped(function, sent.messages))
    return _trees.mapped(function, sent)


def refuse_whole_messages(sent: Any, edges: int) -> None:
    """A real tensor with a row for each edge is not one message that all edges send."""

    def check(message: Any) -> None:
        if find_family(message) and tuple(message.shape[:1]) == (edges,):
            raise Untraceable("a message that is not made of fields")

    each_message(sent, check)


def _fields(
    rows: Rows, role: int, roles: Roles, ids: Any = None, share: Share | None = None
) -> Fields:
    def make(value: Any) -> Any:
        value = converted(value, rows.family)
        value = share.with_ghosts(value) if share and role == 0 else value
        return rows.marked(value if ids is None else rows.gathered(value, ids))

    makers = {name: functools.partial(make, value) for name, value in roles[role].items()}
    return Fields(ROLES[role], makers)


def _parameters(rows: Rows, params: dict[str, Any]) -> dict[str, Any]:
    return {name: converted(value, rows.family) for name, value in params.items()}


def messages(
    edge: Callable[..., Any], rows: Rows, graph: Graph, roles: Roles, params: dict[str, Any]
) -> Any:
    """What `edge` returns, with a row for each edge in the order of the edge fields."""
    ends = [*(rows.family.wrap(end.to(graph.device.gpu)) for end in graph._core.endpoints()), None]
    return edge(
        *graph._for_edge_function(
            *(_fields(rows, at, roles, ends[at], graph._share) for at in range(3))
        ),
        **_parameters(rows, params),
    )


def results(
    node: Callable[..., Any], rows: Rows, roles: Roles, aggregate: Any, params: dict[str, Any]
) -> Any:
    marked = _trees.mapped(lambda value: rows.marked(converted(value, rows.family)), aggregate)
    return _trees.mapped(
        rows.plain, node(_fields(rows, 1, roles), marked, **_parameters(rows, params))
    )


def as_untraceable(error: TypeError) -> Untraceable:
    """The error as the reason to run eagerly. If it is a real one, that will raise it again."""
    if isinstance(error, Untraceable):
        return error
    reason = Untraceable("an operation")
    reason.args = (str(error).partition("\n")[0],)
    return reason.with_traceback(error.__traceback__)


def finding_for(cause: Untraceable, method: str) -> AnalysisFinding:
    """Raises `cause` if TIGA_TENSOR_BACKEND allows only compiled code."""
    frames = list(traceback.walk_tb(cause.__traceback__))
    frame, line = next((each for each in reversed(frames) if not is_library(each[0])), frames[-1])
    place = f"{frame.f_code.co_filename}:{line}"
    if policy() == "native":
        cause.add_note(f"at {place}; TIGA_TENSOR_BACKEND=native forbids running it eagerly")
        raise cause
    rows = "gathered rows" if method == "edge" else "the reduced messages"
    return AnalysisFinding(
        "trace",
        "warning",
        f"{place}: {cause}, so {method}() runs eagerly on {rows}",
        place,
        affected_resource="memory",
        suggested_action="move the operation out of the kernel, and pass its result as a field",
    )


_reported: set[AnalysisFinding] = set()


def report(finding: AnalysisFinding, history: History, provider: str) -> None:
    history.note(finding, provider)
    if finding not in _reported:
        _reported.add(finding)
        file, _, line = str(finding.source_location).rpartition(":")
        warnings.warn_explicit(finding.message, EagerFallbackWarning, file, int(line))
