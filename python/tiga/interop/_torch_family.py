"""Torch tensors as inputs and results, and Tiga's derivatives in Torch's autograd."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from tiga import _core, dtypes
from tiga._families import Family, LinearMap
from tiga._function import Function, Site
from tiga.interop import _torch_cuda
from tiga.interop._dynamo import graph_break
from tiga.native.tensor import output_type

_Tensor = torch.Tensor
_from_capsule = torch.utils.dlpack.from_dlpack


def _capsule(tensor: Any) -> Any:
    """DLPack cannot say that a tensor is lazily conjugated or negated."""
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return to_dlpack(tensor)


def computed(site: Site, function: Function, values: list[Any]) -> list[Any]:
    """The results of a function, unknown to autograd."""
    given = [_capsule(value) if isinstance(value, _Tensor) else value for value in values]
    if site.gpu is None:
        return list(map(_from_capsule, site.run(function, given, True)))
    # Results that are Torch's own work with record_stream() and inside its CUDA graphs.
    types = (output_type(site, function, index) for index in range(len(function.outputs)))
    results = [_torch_cuda.empty(site.gpu, shape, TORCH.dtype(dtype)) for shape, dtype in types]
    into = tuple(map(to_dlpack, results))
    _torch_cuda.borrowing(site.gpu, lambda: site.run(function, given, into=into))
    return results


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, site: Site, function: Function, *values: Any) -> tuple[Any, ...]:
        wanted = tuple(ctx.needs_input_grad[2:])
        derivative = function.derivative(wanted)
        results = computed(site, derivative.forward, list(values))
        function.planned = derivative.forward.planned
        outputs, saved = results[: len(function.outputs)], results[len(function.outputs) :]
        # Only what the derivative reads is kept, so the rest may be changed in place or freed.
        ports = zip(values, derivative.backward.inputs, derivative.joint.inputs, strict=False)
        kept = [value if one.used or other.used else None for value, one, other in ports]
        ctx.call = site, function, wanted, [None if isinstance(x, _Tensor) else x for x in kept]
        ctx.save_for_backward(*(x if isinstance(x, _Tensor) else None for x in kept), *saved)
        return tuple(outputs)

    @staticmethod
    @graph_break
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        site, function, wanted, numbers = ctx.call
        tensors = ctx.saved_tensors
        inputs = [
            x if x is not None else number for x, number in zip(tensors, numbers, strict=False)
        ]
        inputs += (
            x for x, port in zip(cotangents, function.outputs, strict=True) if port.has_gradient
        )
        derivative = function.derivative(wanted)
        if torch.is_grad_enabled():  # saved results would be constants to a second derivative
            gradients = TORCH.run(site, derivative.joint, derivative.joint.only_used(inputs))
        else:
            inputs += tensors[len(numbers) :]
            gradients = computed(site, derivative.backward, derivative.backward.only_used(inputs))
        rest = iter(gradients)
        return None, None, *(next(rest) if is_wanted else None for is_wanted in wanted)


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, value: Any, function: LinearMap, adjoint: bool) -> Any:
        ctx.reverse = function, not adjoint
        move = functools.partial(Family.linear, TORCH, value, function, adjoint)
        gpu = TORCH.device(value).gpu
        return move() if gpu is None else _torch_cuda.borrowing(gpu, move)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        return TORCH.linear(cotangent, *ctx.reverse), None, None


class _Torch(Family):
    name = "Torch"

    def dtype(self, element: dtypes.DType) -> Any:
        return getattr(torch, element.name)

    def wrap(self, array: _core.Array) -> Any:
        return _from_capsule(_torch_cuda.shared(array).capsule(False))

    def array(self, value: Any) -> _core.Array:
        return _torch_cuda.shared(_core.Array.view(_capsule(value)))

    @graph_break
    def linear(self, value: Any, function: LinearMap, adjoint: bool = False) -> Any:
        return _Linear.apply(value, function, adjoint)

    def check(self, value: Any, what: str) -> dtypes.DType:
        if not (value.is_cpu or value.is_cuda):
            raise ValueError(f"{what} is on {value.device}, but Tiga runs on cpu and cuda")
        if value.layout is not torch.strided or value.is_nested:
            raise TypeError(f"{what} must be dense, but has the layout {value.layout}")
        return super().check(value, what)

    def run(self, site: Site, function: Function, values: list[Any]) -> list[Any]:
        if forward_ad._current_level >= 0:  # there, apply() refuses a tangent that would be lost
            return list(_Differentiable.apply(site, function, *values))
        for value in values:
            if isinstance(value, _Tensor) and value.requires_grad and torch.is_grad_enabled():
                return list(_Differentiable.apply(site, function, *values))
        return computed(site, function, values)


TORCH = _Torch()
