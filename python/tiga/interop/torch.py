"""Kernels as Torch operators, for `torch.compile(fullgraph=True)`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tiga import _trees
from tiga._binding import bound, checked_family
from tiga._families import find_family
from tiga._function import Function, Site
from tiga.graph import ROLES, Graph, Roles
from tiga.interop._torch_family import TORCH, computed
from tiga.message_passing import MessagePassing, trace_whole
from tiga.native.tensor import output_type
from tiga.tracing.emit import emitted

__all__ = ["RegisteredMessagePassing", "register_message_passing"]

_numbers = itertools.count()


def _operator(
    name: str, site: Site, function: Function, inputs: Sequence[Any], slots: Sequence[int | None]
) -> Any:
    """An operator on a list of tensors. Input `i` is the tensor `slots[i]`, or else `inputs[i]`."""

    def run(tensors: list[Any]) -> list[Any]:
        pairs = zip(slots, inputs, strict=True)
        return computed(
            site, function, [value if at is None else tensors[at] for at, value in pairs]
        )

    def shapes(tensors: list[Any]) -> list[Any]:
        types = (output_type(site, function, index) for index in range(len(function.outputs)))
        return [tensors[0].new_empty(shape, dtype=TORCH.dtype(dtype)) for shape, dtype in types]

    operator = torch.library.custom_op(
        name, run, mutates_args=(), schema="(Tensor[] tensors) -> Tensor[]"
    )
    operator.register_fake(shapes)
    return operator


class RegisteredMessagePassing:
    """A kernel on one graph, with its numbers, attributes and the types of its fields fixed."""

    def __init__(
        self,
        kernel: MessagePassing,
        graph: Graph,
        roles: Roles,
        name: str | None,
        params: dict[str, Any],
    ) -> None:
        if checked_family(graph, roles) is not TORCH:
            raise TypeError("an operator needs Torch tensors as the examples of its fields")
        self._names = [sorted(fields) for fields in roles]
        ordered: Any = [{key: fields[key] for key in sorted(fields)} for fields in roles]
        traced = trace_whole(kernel, graph, tuple(ordered), params)
        count = sum(map(len, roles))
        if any(map(find_family, [*params.values(), *traced.values[count:]])):
            raise TypeError("an operator takes no tensor parameters; bind them as fields")
        self._nesting = _trees.mapped(lambda _: None, traced.results)
        function, slots = emitted(traced.outputs(), True)
        name = name or f"message_passing_{next(_numbers)}"
        self.qualified_name = name if "::" in name else f"tiga::{name}"

        fields = [slot if slot < count else None for slot in slots]
        numbers = [None if slot < count else traced.values[slot] for slot in slots]
        self._operator = _operator(self.qualified_name, graph._site, function, numbers, fields)
        wanted = tuple(
            at is not None and port.has_gradient
            for at, port in zip(fields, function.inputs, strict=True)
        )
        floating = [index for index, port in enumerate(function.outputs) if port.has_gradient]
        backward = _operator(
            f"{self.qualified_name}_backward",
            graph._site,
            function.derivative(wanted).joint,
            [*numbers, *floating],
            [*fields, *range(count, count + len(floating))],
        )
        targets = list(itertools.compress(fields, wanted))

        def gradients(ctx: Any, cotangents: list[Any]) -> list[Any]:
            found = backward([*ctx.saved_tensors, *(cotangents[index] for index in floating)])
            by_field = dict(zip(targets, found, strict=True))
            return [by_field.get(index) for index in range(count)]

        self._operator.register_autograd(
            gradients, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[0])
        )

    def __call__(
        self,
        *,
        src: Mapping[str, Any],
        dst: Mapping[str, Any],
        edge: Mapping[str, Any] | None = None,
    ) -> Any:
        tensors = []
        for role, names, fields in zip(ROLES, self._names, (src, dst, edge or {}), strict=True):
            if sorted(fields) != names:
                raise ValueError(f"{role} has the fields {sorted(fields)}, but must have {names}")
            tensors += [fields[name] for name in names]
        results = self._operator(tensors)
        return results[0] if self._nesting is None else _trees.like(self._nesting, results)

    def opcheck(self, *values: Any) -> Any:
        """Torch's checks of an operator, on the src, dst and edge fields, each by name."""
        return torch.library.opcheck(self._operator, (list(values),))


def register_message_passing(
    kernel: MessagePassing,
    *,
    graph: Graph,
    src: Mapping[str, Any],
    dst: Mapping[str, Any],
    edge: Mapping[str, Any] | None = None,
    name: str | None = None,
    **params: Any,
) -> RegisteredMessagePassing:
    """The fields are examples: the operator takes others with their names, dtypes and shapes."""
    if isinstance(graph, Graph) and graph.schema.lifecycle != "static":
        raise TypeError("an operator has a fixed graph, which a radius or kNN graph is not")
    with bound(graph, src, dst, edge, None) as (rows, roles):
        return RegisteredMessagePassing(kernel, rows, roles, name, params)
