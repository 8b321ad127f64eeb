"""Kernels: what an edge sends, and what a destination makes of its messages."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tiga import _eager, _trees, reducers
from tiga._binding import Bindings, bound, checked_family, roles_of, split_parameters
from tiga._context import context
from tiga._execution import refuse_prepare
from tiga._families import Family, find_family
from tiga._function import Site
from tiga.graph import Graph, Roles
from tiga.inspection import History, Kernel
from tiga.interop._dynamo import graph_break
from tiga.native.tensor import NATIVE, adopted
from tiga.reducers import Reducer
from tiga.staging.delivery import delivered, family_behind
from tiga.tracing.emit import emitted
from tiga.tracing.traced import Trace, Traced, Untraceable

FieldMap = Mapping[str, Any]

_PAGING = frozenset({"page_rows", "prefetch", "prefetch_depth"})
_NO_PARAMETERS: tuple[dict[str, Any], ...] = ({}, {})


@dataclass(slots=True)
class TracedCall:
    """One call: its symbolic results, and the values of their inputs."""

    family: Family
    results: Any
    values: list[Any]

    def outputs(self) -> list[Traced]:
        return [each for each in _trees.leaves(self.results) if type(each) is Traced]

    def run(self, site: Site, history: History) -> Any:
        single = type(self.results) is Traced
        outputs = [self.results] if single else self.outputs()
        if not outputs:
            return self.results
        function, slots = emitted(outputs, True)
        values = self.values
        computed = self.family.run(site, function, [values[slot] for slot in slots])
        if not context.is_capturing:
            history.note(function, function.planned)
        if single:
            return computed[0]
        rest = iter(computed)
        return _trees.mapped(lambda x: next(rest) if type(x) is Traced else x, self.results)


class _NodeUntraceable(Exception):
    """Only `node` cannot be traced. `aggregate` is the rest of the call."""

    def __init__(self, cause: Untraceable, aggregate: TracedCall) -> None:
        self.cause = cause
        self.aggregate = aggregate


class MessagePassing(Kernel):
    """Subclass it, set `reducer`, and define `edge` and perhaps `node`.

    Every call runs them again on symbolic values, so they see the present attributes and must have
    no side effects. A program is compiled only when they compute something new.
    """

    reducer: Reducer = reducers.sum()
    _bindings: ClassVar[Bindings] = Bindings()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._bindings = Bindings()  # so that operations have the lines of this class

    def _undefined(self, src: Any, dst: Any, edge: Any, **params: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define edge(src, dst, edge)")

    def _aggregate(self, dst: Any, aggregate: Any) -> Any:
        return aggregate

    # The message of each edge, from the fields of its two ends and its own.
    edge: Callable[..., Any] = _undefined
    # The result of each destination, from its fields and its reduced messages.
    node: Callable[..., Any] = _aggregate

    def __call__(
        self,
        *,
        graph: Graph,
        src: FieldMap | None = None,
        dst: FieldMap | None = None,
        edge: FieldMap | None = None,
        ndata: FieldMap | None = None,
        **params: Any,
    ) -> Any:
        """Gives arrays of the fields' kind, with a row for each destination."""
        return _call(self, graph, src, dst, edge, ndata, params)

    def reference(
        self,
        *,
        graph: Graph,
        src: FieldMap | None = None,
        dst: FieldMap | None = None,
        edge: FieldMap | None = None,
        ndata: FieldMap | None = None,
        **params: Any,
    ) -> Any:
        """The same call in plain Torch, on gathered rows. It is for checking, and is slow."""
        with bound(graph, src, dst, edge, ndata) as (rows, roles):
            return self._reference(rows, roles, params)

    def _reference(self, graph: Graph, roles: Roles, params: dict[str, Any]) -> Any:
        family = checked_family(graph, roles)
        if family is not None and family.name != "Torch":
            raise RuntimeError(f"reference() needs Torch fields, but got {family.name} ones")
        rows = importlib.import_module("tiga.interop._torch_eager").TorchRows(params, graph)
        of_edge, of_node = split_parameters(self.edge, self.node, params)
        sent = _eager.messages(self.edge, rows, graph, roles, of_edge)
        aggregate = rows.reference_reduction(_reducer_of(self), graph, sent)
        return _eager.results(self.node, rows, roles, aggregate, of_node)

    def prepare(
        self,
        *,
        graph: Graph,
        src: FieldMap | None = None,
        dst: FieldMap | None = None,
        edge: FieldMap | None = None,
        ndata: FieldMap | None = None,
        **params: Any,
    ) -> Callable[[], Any]:
        """This call, to be made many times, with the layout that is fastest for that.

        Edge fields are copied, and numbers and attributes are read, now. Node fields and tensor
        parameters are read in each call, and get their gradients. On a radius or kNN graph,
        whose edges change, it is a plain call.
        """
        if isinstance(graph, Graph) and graph.schema.lifecycle == "dynamic":
            return functools.partial(_call, self, graph, src, dst, edge, ndata, params)
        with bound(graph, src, dst, edge, ndata) as (rows, roles):
            return self._prepare(rows, roles, params)

    def _prepare(self, graph: Graph, roles: Roles, params: dict[str, Any]) -> Callable[[], Any]:
        refuse_prepare()
        for name, value in roles[2].items():
            if getattr(value, "requires_grad", False):
                raise ValueError(
                    f"prepare() copies the edge field {name!r}, so it cannot require a gradient"
                )
        traced = trace_whole(self, graph, roles, params)
        function, slots = emitted(traced.outputs(), True)
        fixed = {}
        for port, slot in zip(function.inputs, slots, strict=True):
            if port.space == "edges":
                fixed[port.name] = traced.family.array(traced.values[slot]).copy()
                traced.values[slot] = traced.family.wrap(fixed[port.name])
        site, history = graph._call_site().prepared(fixed), self._history()
        site.plan(function)
        history.note(function, function.planned)

        return graph_break(lambda: traced.family.finished(traced.run(site, history)))


def _reducer_of(kernel: MessagePassing, compiled_for: Graph | None = None) -> Reducer:
    reducer = kernel.reducer
    if not isinstance(reducer, Reducer):
        raise TypeError(f"reducer must be an instance such as tg.sum(), but is {reducer!r}")
    if reducer.block_prune_threshold and (
        compiled_for is None or compiled_for._realization != "implicit_dense"
    ):
        raise NotImplementedError(
            "block_prune_threshold prunes tiles, which only a compiled call has, and only on a "
            "dense, triangular or packed graph"
        )
    return reducer


def _family_without_fields(graph: Graph, params: dict[str, Any]) -> Family:
    return next(filter(None, map(find_family, params.values())), graph._family)


def _trace(
    kernel: MessagePassing, graph: Graph, roles: Roles, params: dict[str, Any]
) -> TracedCall:
    """Raises Untraceable for an edge function or a reducer that is, and _NodeUntraceable."""
    bindings = kernel._bindings
    binding, values = bindings.bind(graph, roles)
    family = binding.family or _family_without_fields(graph, params)
    reducer = _reducer_of(kernel, graph)
    of_edge, of_node = (
        split_parameters(kernel.edge, kernel.node, params) if params else _NO_PARAMETERS
    )
    # Torch's functions mean the same on the tensors that a capture has made of Torch's.
    with Trace(family_behind(values) if context.is_capturing else family, bindings.leaves, values):
        try:
            sent = kernel.edge(*graph._for_edge_function(*binding.of_edge), **of_edge)
            if type(sent) is not Traced:
                _eager.refuse_whole_messages(sent, graph.num_edges)
            aggregate = reducer._reduced(sent)
        except TypeError as error:
            # Torch turns the refusal of a symbolic extent into a TypeError of its own.
            raise _eager.as_untraceable(error) from None
        try:
            return TracedCall(family, kernel.node(binding.of_node, aggregate, **of_node), values)
        except TypeError as error:
            rest = TracedCall(family, aggregate, values)
            raise _NodeUntraceable(_eager.as_untraceable(error), rest) from None


def trace_whole(
    kernel: MessagePassing, graph: Graph, roles: Roles, params: dict[str, Any]
) -> TracedCall:
    """For uses that have no eager form."""
    try:
        return _trace(kernel, graph, roles, params)
    except _NodeUntraceable as error:
        raise error.cause from None


@graph_break
def _call(
    kernel: MessagePassing,
    graph: Graph,
    src: Any,
    dst: Any,
    edge: Any,
    ndata: Any,
    params: dict[str, Any],
) -> Any:
    if type(graph) is Graph and graph._placed is None:  # a context manager would show in its time
        return _call_on(kernel, graph, roles_of(graph, src, dst, edge, ndata), params)
    with bound(graph, src, dst, edge, ndata) as (rows, roles):
        return _call_on(kernel, rows, roles, params)


def _call_on(kernel: MessagePassing, graph: Graph, roles: Roles, params: dict[str, Any]) -> Any:
    site = graph._site
    if site.pages:
        site = graph._call_site(**{name: params.pop(name) for name in _PAGING & params.keys()})
    if context.is_capturing:
        return _capture(kernel, graph, site, roles, params)
    try:
        traced = _trace(kernel, graph, roles, params)
    except Untraceable as error:
        return _call_eagerly(kernel, graph, roles, params, error, None)
    except _NodeUntraceable as error:
        return _call_eagerly(kernel, graph, roles, params, error.cause, error.aggregate)
    return traced.run(site, kernel._history())


def _capture(
    kernel: MessagePassing, graph: Graph, site: Site, roles: Roles, params: dict[str, Any]
) -> Any:
    own: Any = tuple(
        _trees.mapped(adopted, dict(fields)) if isinstance(fields, Mapping) else fields
        for fields in roles
    )
    try:
        traced = trace_whole(kernel, graph, own, params)
    except Untraceable:
        if context.stage is not None:
            raise
        with context.suspended():
            return _call_on(kernel, graph, *delivered((roles, params)))
    traced.family = NATIVE
    results = traced.run(site, kernel._history())
    if context.stage is not None:
        context.stage.histories.append(kernel._history())
    elif context.program is not None:
        context.program._add(results, kernel._history())
    return results


def _call_eagerly(
    kernel: MessagePassing,
    graph: Graph,
    roles: Roles,
    params: dict[str, Any],
    cause: Untraceable,
    traced_aggregate: TracedCall | None,
) -> Any:
    family = checked_family(graph, roles) or _family_without_fields(graph, params)
    finding = _eager.finding_for(cause, "edge" if traced_aggregate is None else "node")
    rows = _eager.rows_for(family, params, graph, cause)
    of_edge, of_node = split_parameters(kernel.edge, kernel.node, params)
    if traced_aggregate is None:
        sent = _eager.messages(kernel.edge, rows, graph, roles, of_edge)
        aggregate = _reduced_eagerly(kernel, rows, graph, sent)
    else:
        aggregate = traced_aggregate.run(graph._site, History())
    results = _eager.results(kernel.node, rows, roles, aggregate, of_node)
    _eager.report(finding, kernel._history(), rows.family.name.lower())
    return _trees.mapped(lambda value: _eager.converted(value, family), results)


def _reduced_eagerly(kernel: MessagePassing, rows: _eager.Rows, graph: Graph, sent: Any) -> Any:
    """The messages become the edge fields of a compiled reduction, if the reducer can be traced."""
    reducer = _reducer_of(kernel)
    try:
        with Trace(rows.family, kernel._bindings.leaves, []) as trace:
            symbolic = _eager.each_message(
                sent,
                lambda x: (
                    trace.tensor(rows.plain(x), "edges", "gf.at_edge")
                    if rows.has_rows(x, graph.num_edges)
                    else x
                ),
            )
            aggregate = reducer._reduced(symbolic)
    except Untraceable:
        return rows.reference_reduction(reducer, graph, sent)
    return TracedCall(rows.family, aggregate, trace.values).run(graph._site, History())
