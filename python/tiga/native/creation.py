"""Makes native tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from numbers import Complex, Integral, Real
from typing import Any

from tiga import _core, dtypes
from tiga._execution import active, with_room
from tiga._families import find_family, torch_family
from tiga.dtypes import Device, DType
from tiga.native.tensor import Tensor, from_array, full
from tiga.tracing.traced import Shape

_KINDS = {bool: "bool", Integral: "int", Real: "float", Complex: "complex"}


def from_numbers(
    dtype: DType,
    shape: Shape,
    numbers: list[Any] | None,
    requires_grad: bool = False,
    device: Device = dtypes.CPU,
) -> Tensor:
    """`numbers` are in row-major order, with two for a complex element."""
    part, is_complex = dtypes.part_of(dtype).name, dtype.kind == "complex"
    array = with_room(lambda: _core.Array.of(part, is_complex, shape, numbers, device.gpu))
    return Tensor(shape, dtype, requires_grad, array)


def _or_the_scopes(device: Any) -> Any:
    return active.scope.device if device is None and active.scope else device


def _flattened(data: Any) -> tuple[Shape, list[Any]]:
    shape: list[int] = []
    level = [data]
    while level and isinstance(level[0], list | tuple):
        shape.append(len(level[0]))
        if len(shape) > 64 or any(
            not isinstance(row, list | tuple) or len(row) != shape[-1] for row in level
        ):
            raise ValueError(f"the data is ragged at axis {len(shape) - 1}")
        level = [element for row in level for element in row]
    return tuple(shape), level


def _kind_of(element_type: type, axes: int) -> str:
    for number, kind in _KINDS.items():
        if issubclass(element_type, number):
            return kind
    if issubclass(element_type, list | tuple):
        raise ValueError(f"the data is ragged at axis {axes}")
    raise TypeError(
        f"a tensor is made of numbers, lists and tuples, not of {element_type.__name__}"
    )


def _integers(elements: list[Any], dtype: DType) -> list[int]:
    limit = 1 << (8 * dtype.itemsize - 1)
    if wrong := [element for element in elements if not -limit <= element < limit]:
        raise ValueError(f"{wrong[0]} does not fit {dtype.name}")
    return list(map(int, elements))


def tensor(
    data: Any, *, dtype: DType | None = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A copy of a number, of nested lists and tuples, or of an array of any kind.

    Without `device`, the copy of an array is on that array's, and any other on the CPU.
    """
    device = _or_the_scopes(device)
    target = dtypes.chosen(device)
    if family := find_family(data):
        array = family.array(data)
        stays = device is None or array.gpu == target.gpu
        copy = from_array(with_room(array.copy if stays else lambda: array.to(target.gpu), [array]))
        return copy.to(dtypes.checked(dtype or copy.dtype)).detach(requires_grad=requires_grad)
    shape, elements = _flattened(data)
    kinds = [_kind_of(each, len(shape)) for each in set(map(type, elements))]
    kind = max(kinds, key=dtypes.KINDS.index, default="float")
    dtype = dtypes.DEFAULTS[kind] if dtype is None else dtypes.checked(dtype)
    if dtype.kind == "complex":
        numbers = [float(part) for element in elements for part in (element.real, element.imag)]
    elif kind == "complex":
        raise TypeError(f"complex data does not fit {dtype.name}")
    elif dtype.kind == "int":
        numbers = list(_integers(elements, dtype))
    else:
        numbers = list(map(float if dtype.kind == "float" else bool, elements))
    return from_numbers(dtype, shape, numbers, requires_grad, target)


def empty(
    shape: int | Sequence[int],
    *,
    dtype: DType = dtypes.float32,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if min(extents, default=0) < 0 or math.prod(filter(None, extents)) >= 1 << 59:
        raise ValueError(f"the shape {extents} has a negative extent, or is too large")
    target = dtypes.chosen(_or_the_scopes(device))
    return from_numbers(dtypes.checked(dtype), extents, None, requires_grad, target)


def _filled_like(value: Tensor, number: int, requires_grad: bool) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"the template must be a tg.Tensor, but is of type {type(value).__name__}")
    if value._marks and not requires_grad:  # an exported program then need not know the size
        return full(value.shape, value.dtype, number, value.device)
    return from_array(
        with_room(full(value.shape, value.dtype, number, value.device)._values().copy),
        requires_grad,
    )


def zeros_like(value: Tensor, *, requires_grad: bool = False) -> Tensor:
    return _filled_like(value, 0, requires_grad)


def ones_like(value: Tensor, *, requires_grad: bool = False) -> Tensor:
    return _filled_like(value, 1, requires_grad)


def from_torch(value: Any, *, requires_grad: bool | None = None) -> Tensor:
    """Shares a Torch tensor's storage, but not its autograd history."""
    family = find_family(value)
    if family is None or family.name != "Torch":
        raise TypeError(f"from_torch takes a torch.Tensor, not a {type(value).__name__}")
    family.check(value, "the tensor")
    tracked = value.requires_grad if requires_grad is None else requires_grad
    result = from_array(torch_family().array(value), tracked)
    result._torch = value
    return result


def from_dlpack(value: Any, *, requires_grad: bool = False) -> Tensor:
    """Shares the memory of anything that has `__dlpack__`, or of a capsule."""
    if hasattr(value, "__dlpack__"):
        # The producer orders its work before the stream that it is told of, and 1 is the default.
        order = {"stream": 1} if getattr(value, "__dlpack_device__", tuple)()[:1] == (2,) else {}
        try:
            value = value.__dlpack__(max_version=(1, 0), **order)
        except TypeError:  # the protocol's way to find a producer from before version 1
            value = value.__dlpack__(**order)
    if type(value).__name__ != "PyCapsule":
        raise TypeError(f"a {type(value).__name__} has no __dlpack__ and is not a capsule")
    return from_array(_core.Array.view(value), requires_grad)
