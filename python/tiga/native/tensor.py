"""The native tensor."""

from __future__ import annotations

import functools
import math
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiga import _core, _trees, dtypes
from tiga._context import DEFERRED, context
from tiga._execution import active, note_use, refuse_prepare, uncounted, with_room
from tiga._families import NUMPY, Family, LinearMap, find_family, torch_family
from tiga._function import Function, Site
from tiga.dtypes import Device, DType
from tiga.native.inlining import fits_rows
from tiga.native.operations import Call, Operation, View
from tiga.native.schedule import Schedule, realize
from tiga.tracing import axes
from tiga.tracing.emit import post_order
from tiga.tracing.traced import FUNCTIONS, Shape


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        other = adopted(other) if self._marks else other
        if not lifting.is_operand(other):
            return NotImplemented
        return lifting.arithmetic(name, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """An immutable array whose operations are recorded, and run when a value is asked for.

    Make one with `tg.tensor`, `tg.from_torch` or `tg.from_dlpack`.
    """

    version = 0
    offset = 0
    __array_ufunc__ = None  # NumPy then leaves `array + tensor` to this class

    _marks: frozenset[object] = frozenset()  # see tiga._context
    _foreign: Any = None  # the Torch or NumPy array that it was adopted from
    _is_weak = False  # whether it stands for a Python number, and takes the dtype that it meets

    def __init__(
        self,
        shape: Shape,
        dtype: DType = dtypes.float32,
        requires_grad: bool = False,
        array: _core.Array | None = None,
        source: tuple[Operation, int] | None = None,
        device: Device = dtypes.CPU,
    ) -> None:
        if array is None and source is None:
            raise TypeError("make a tensor with tg.tensor, tg.empty or the like")
        if requires_grad and not dtype.is_inexact:
            raise TypeError(f"a tensor of {dtype.name} cannot require a gradient")
        self._device = device if array is None else dtypes.device_of(array.gpu)
        self._shape = shape
        self._dtype = dtype
        self._requires_grad = requires_grad
        self._array = array
        self._source = source
        self._computed: tuple[Schedule, int] | None = None  # and its place there
        self._saved = False  # whether it is kept when it is computed on the way to another
        self._by_row = False  # whether its leading axis is that of an eager edge function
        self._torch: Any = None  # the Torch tensor whose storage it shares
        self._backing: str | None = None  # what is on disk, if it is not a store's or a page's
        if array is not None:
            note_use(self, is_new=not array.on_disk)

    def _settle(self, array: _core.Array, schedule: Schedule, place: int) -> None:
        self._array = array
        self._computed = schedule, place
        note_use(self, is_new=not array.on_disk)
        self._marks -= {DEFERRED}
        if not self._requires_grad and not self._marks:
            self._source = None

    def _stored(self) -> _core.Array:
        """Its values, which may be on disk."""
        realize([self])
        assert self._array is not None
        return self._array

    def _values(self) -> _core.Array:
        """Its values in memory, where they then stay."""
        array = self._stored()
        if is_new := array.on_disk:
            array = self._array = with_room(functools.partial(array.to, self._device.gpu))
            self._backing = self._backing if self._backing == "snapshot" else None
            if active.scope:
                active.scope.counts["restores"] += 1
        note_use(self, is_new)
        return array

    @classmethod
    def scalar(cls, value: complex, *, dtype: DType | None = None, device: Any = None) -> Tensor:
        return creation.tensor(value, dtype=dtype, device=device)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> Device:
        return self._device

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def numel(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self._dtype.itemsize

    @property
    def is_leaf(self) -> bool:
        return self._source is None and self._computed is None

    @property
    def strides(self) -> Shape:
        """In elements."""
        if self._array is None:
            return tuple(math.prod(self._shape[axis + 1 :]) for axis in range(self.ndim))
        return tuple(stride // self._dtype.itemsize for stride in self._array.byte_strides)

    @property
    def is_contiguous(self) -> bool:
        return self._array is None or self._array.is_contiguous()

    def __repr__(self) -> str:
        grad = ", requires_grad=True" * self._requires_grad
        return f"Tensor(shape={self._shape}, dtype={self._dtype}, device={self.device}{grad})"

    def __bool__(self) -> bool:
        raise TypeError("a tg.Tensor has no truth value; read it with tolist()")

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a tensor without axes has no length")
        return self._shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        given = (
            self._dtype,
            self._shape,
            self._values().numbers(),
            self._requires_grad,
            self._device,
        )
        return creation.from_numbers, given

    # Shapes

    def _view(
        self,
        name: str,
        shape: Shape,
        look: Callable[[_core.Array], _core.Array],
        undo: Callable[[Tensor], Tensor],
        order: Shape = (),
    ) -> Tensor:
        (result,) = _outputs(
            View(name, self, look, undo, order), [(shape, self._dtype)], self._device
        )
        result._by_row = self._by_row and shape[:1] == self._shape[:1]
        if self._array is not None and (name != "reshape" or self.is_contiguous):
            result._array = look(self._array)
        return result

    def _keeps_rows(self, shape: Shape) -> bool:
        """Whether a kernel can give this tensor's rows the items of `shape`."""
        both = self._shape, shape
        return all(fits_rows(each) for each in both) and shape[0] == self._shape[0]

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        old, new = self._shape, axes.resolved(axes.listed(shape), self.numel)
        if self._array is None and self._keeps_rows(new):
            return lifting.by_rows("reshape", self, (-1, *new[1:]))
        return self._view(
            "reshape", new, lambda array: array.reshaped(new), lambda g: g.reshape(old)
        )

    def permute(self, *dims: int | Sequence[int]) -> Tensor:
        order = axes.axis_order(dims, self.ndim)
        shape = tuple(self._shape[axis] for axis in order)
        if self._array is None and self._keeps_rows(shape) and order[0] == 0:
            return lifting.by_rows("permute", self, order)
        back = [order.index(axis) for axis in range(self.ndim)]
        result = self._view(
            "permute", shape, lambda a: a.permuted(order), lambda g: g.permute(back), tuple(order)
        )
        result._by_row = self._by_row and order[:1] == (0,)
        return result

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        old = (1,) * (len(shape) - self.ndim) + self._shape
        new = tuple(before if n == -1 else n for before, n in zip(old, shape, strict=False))
        if len(old) != len(new) or any(
            n < 0 or m not in (1, n) for m, n in zip(old, new, strict=True)
        ):
            raise ValueError(f"the shape {self._shape} does not broadcast to {tuple(shape)}")
        if self.ndim == len(new) and self._keeps_rows(new):
            return lifting.by_rows("broadcast_to", self, (-1, *new[1:]))
        grown, original = [axis for axis, n in enumerate(new) if n != old[axis]], self._shape
        return self._view(
            "broadcast",
            new,
            lambda array: array.broadcast(new),
            lambda g: g.sum(grown).reshape(original),
        )

    def expand(self, *shape: int | Sequence[int]) -> Tensor:
        return self.broadcast_to(axes.listed(shape))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        return self.permute(axes.swapped_axes(self.ndim, dim0, dim1))

    swapaxes = transpose

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def squeeze(self, dim: int | Sequence[int] | None = None) -> Tensor:
        chosen = range(self.ndim) if dim is None else axes.listed([dim])
        gone = {axes.axis_number(each, self.ndim) for each in chosen}
        return self.reshape([n for axis, n in enumerate(self._shape) if n != 1 or axis not in gone])

    def unsqueeze(self, dim: int) -> Tensor:
        axis = axes.axis_number(dim, self.ndim + 1)
        return self.reshape(*self._shape[:axis], 1, *self._shape[axis:])

    def __getitem__(self, index: Any) -> Tensor:
        return lifting.lifted("getitem", self, index)

    # Arithmetic

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __or__ = _operator("and"), _operator("or")
    __lt__, __le__, __gt__, __ge__ = (_operator(name) for name in ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return lifting.arithmetic("neg", self)

    def __abs__(self) -> Tensor:
        return lifting.arithmetic("abs", self)

    def __invert__(self) -> Tensor:
        return lifting.arithmetic("invert", self)

    def __matmul__(self, other: Any) -> Any:
        other = adopted(other) if self._marks else other
        return self.matmul(other) if isinstance(other, Tensor) else NotImplemented

    def matmul(self, other: Tensor) -> Tensor:
        return lifting.matmul(self, other)

    def exp(self) -> Tensor:
        return lifting.arithmetic("exp", self)

    def sqrt(self) -> Tensor:
        return lifting.arithmetic("sqrt", self)

    def maximum(self, other: Tensor | float) -> Tensor:
        return lifting.arithmetic("maximum", self, other)

    def minimum(self, other: Tensor | float) -> Tensor:
        return lifting.arithmetic("minimum", self, other)

    def conj(self) -> Tensor:
        return lifting.arithmetic("conj", self) if self._dtype.kind == "complex" else self

    conjugate = conj

    def to(self, target: DType | Device | str) -> Tensor:
        """The tensor in another dtype, or a copy on another device, which is made now."""
        if isinstance(target, DType):
            return self if target is self._dtype else lifting.elementwise("to", self, dtype=target)
        here, there = self._device.gpu, dtypes.chosen(target).gpu
        if there == here:
            self._values()
            return self
        moved: Tensor = NATIVE.linear(self, lambda array, back: array.to(here if back else there))
        return moved

    def cpu(self) -> Tensor:
        return self.to(dtypes.CPU)

    def sum(
        self,
        axis: int | Sequence[int] | None = None,
        *,
        keepdims: bool = False,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
    ) -> Tensor:
        return lifting.total(self, dim if axis is None else axis, keepdims or keepdim)

    def cumsum(self, dim: int, *, reverse: bool = False) -> Tensor:
        return across_rows.cumsum(self, dim, reverse)

    def gather(self, index: Tensor) -> Tensor:
        """The rows that `index` names."""
        return across_rows.gather(self, index)

    def segment_sum(self, index: Tensor, num_segments: int) -> Tensor:
        """The sums of the rows that have each `index`."""
        return across_rows.segment_sum(self, index, num_segments)

    @property
    def real(self) -> Tensor:
        return lifting.elementwise("real", self)

    @property
    def imag(self) -> Tensor:
        return lifting.elementwise("imag", self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Tensor]:
            """The other methods of traced values, such as `tanh` and `mean`."""
            if name not in FUNCTIONS:
                raise AttributeError(f"a tg.Tensor has no attribute {name!r}")
            return functools.partial(lifting.lifted, name, self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        from tiga.staging.delivery import call_torch

        return call_torch(function, args, kwargs or {})

    # Gradients

    def checkpoint(self) -> Tensor:
        """The same value, which is kept once computed, so that gradients need not compute it."""
        if self.is_leaf or not self._dtype.is_inexact:
            return self
        marked = lifting.elementwise("checkpoint", self)
        marked._saved = True
        return marked

    def detach(self, *, requires_grad: bool = False) -> Tensor:
        """A leaf with this value, which is computed now unless a program is being captured."""
        if self._marks:
            stopped = lifting.elementwise("detach", self)
            stopped._requires_grad = requires_grad
            return stopped
        return Tensor(self._shape, self._dtype, requires_grad, self._stored())

    # Observing

    def realize(self) -> Tensor:
        realize([self])
        return self

    def prepare(self) -> Callable[[], Tensor]:
        """A call that computes this tensor again from its inputs' present contents."""
        refuse_prepare()
        computed = self.realize()._computed

        def again() -> Tensor:
            if computed is not None:
                self._array = computed[0].run()[computed[1]]
            return self

        return again

    def tolist(self) -> Any:
        values: list[Any] = self._values().numbers()
        if self._dtype.kind == "complex":
            values = list(map(complex, values[::2], values[1::2]))
        for axis in range(self.ndim - 1, -1, -1):
            size, count = self._shape[axis], math.prod(self._shape[:axis])
            values = [values[size * at : size * (at + 1)] for at in range(count)]
        return values[0]

    def __float__(self) -> float:
        return float(self.reshape(()).tolist())

    def to_numpy(self) -> Any:
        """A copy on the host. NumPy has no bfloat16."""
        import numpy  # noqa: F401

        if self._dtype is dtypes.bfloat16:
            raise TypeError("NumPy has no bfloat16; convert with to(tg.float32) first")
        array = self._values()
        return NUMPY.wrap(
            uncounted(array.copy if self._device.gpu is None else lambda: array.to(None))
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a tg.Tensor becomes a NumPy array by a copy; from_dlpack shares it")
        return self.to_numpy().astype(dtype or self._dtype.name, copy=False)

    def to_torch(self, *, copy: bool = False) -> Any:
        if copy:
            return torch_family().wrap(self._values().copy())
        if self._torch is None:
            raise RuntimeError(
                "this tensor's storage is not Torch's; pass copy=True, or use torch.from_dlpack"
            )
        return self._torch

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the tensor is on {self._device}, not DLPack's device {dl_device}")
        array = self._values().copy() if copy else self._values()
        # None and 1 are the default stream, which native tensors use, and -1 asks for no order.
        if array.gpu is not None and stream not in (None, -1):
            _core.meet_stream(array.gpu, 0 if stream == 1 else stream or 0)
        return array.capsule(max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._device.gpu is None else (2, self._device.gpu)

    # Storage

    @property
    def residency(self) -> dict[str, Any]:
        on_disk = self._array is not None and self._array.on_disk
        return {
            "device": str(self._device),
            "resident": self._array is not None and not on_disk,
            "backing": self._backing or ("temporary-spill" if on_disk else None),
            "bytes": self.nbytes,
            "version": self.version,
        }

    def spill(self) -> Tensor:
        """Moves the values to a scratch file until they are next read."""
        array = self._stored()
        if array.on_disk:
            raise RuntimeError("the tensor is on disk already")
        self._array, self._backing, self._torch = _core.spilled(array), None, None
        return self

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes a snapshot that `tg.load` opens."""
        from tiga import storage

        storage.save(self, path, overwrite=overwrite)
        return Path(path)

    def disk(self, *, name: str | None = None) -> Tensor:
        """The same as `spill`, or with a name a snapshot that `tg.from_disk` finds."""
        from tiga import storage

        if name is None:
            return self.spill()
        saved = storage.load(self.save(storage.named_spill(name)), device=self._device)
        self._array, self._backing, self._torch = saved._array, saved._backing, None
        return self

    # Inspecting

    @property
    def execution(self) -> dict[str, Any] | None:
        """How the value was computed, or None if no program has run for it."""
        return self._computed[0].execution() if self._computed else None

    def generated_code(self, kind: str | None = None) -> str | None:
        artifacts = (self.execution or {}).get("artifacts", {})
        usual = next((each for each in ("llvm", "cuda") if each in artifacts), "gf_tensor")
        code: str | None = artifacts.get(kind or usual)
        return code

    def mlir(self, *, verify: bool = False) -> str:
        """The programs that compute this tensor, in order. Between two lies a view."""
        programs = (self._computed[0] if self._computed else Schedule([self])).programs()
        texts = [
            each.text()
            for each in programs or Schedule([lifting.elementwise("clone", self)]).programs()
        ]
        return "".join(_core.Program.parse(text).text() if verify else text for text in texts)

    def expression(self) -> str:
        """An informal listing of the operations that this tensor came from."""
        tensors = list(post_order([self], operands_of))
        names = {tensor: f"t{number}" for number, tensor in enumerate(tensors)}
        return "\n".join(
            f"{names[tensor]} = {tensor._source[0].name if tensor._source else 'value'}"
            f"({', '.join(names[each] for each in operands_of(tensor))}) : {tensor!r}"
            for tensor in tensors
        )


def operands_of(tensor: Tensor) -> list[Tensor]:
    inputs = tensor._source[0].inputs if tensor._source else []
    return [value for value in inputs if isinstance(value, Tensor)]


def _outputs(
    operation: Operation, types: Sequence[tuple[Shape, DType]], device: Device
) -> list[Tensor]:
    tracked = any(isinstance(value, Tensor) and value.requires_grad for value in operation.inputs)
    outputs = [
        Tensor(shape, dtype, tracked and dtype.is_inexact, None, (operation, index), device)
        for index, (shape, dtype) in enumerate(types)
    ]
    operation.outputs = [weakref.ref(output) for output in outputs]
    for value in operation.inputs:
        if isinstance(value, Tensor) and value._marks:
            for output in outputs:
                output._marks |= value._marks
    return outputs


def output_type(site: Site, function: Function, index: int) -> tuple[Shape, DType]:
    port = function.outputs[index]
    shape = (site.extents[port.space], *port.item) if port.space else tuple(port.item)
    dtype = dtypes.named(port.dtype)
    return (
        (shape[:-1], dtypes.complex_of(dtype))
        if function.complex_outputs[index]
        else (shape, dtype)
    )


def call(name: str, site: Site, function: Function, inputs: Sequence[Any]) -> list[Tensor]:
    """The results of a function. They are deferred, unless other ranks wait for them."""
    types = [output_type(site, function, index) for index in range(len(function.outputs))]
    operation = Call(
        name, site, function, [*map(adopted, inputs)] if context.is_capturing else inputs
    )
    for value in operation.inputs:
        if isinstance(value, Tensor) and value._device != site.device:
            raise ValueError(f"{name} got tensors on {site.device} and on {value._device}")
    outputs = _outputs(operation, types, site.device)
    if context.is_capturing and (site.is_collective or site.graphs):
        for output in outputs:
            output._marks |= {DEFERRED}
    elif site.is_collective:
        # Apart, because what a rank has pending is its own affair, and must not be fused in.
        realize([value for value in operation.inputs if isinstance(value, Tensor)])
        realize(outputs)
    return outputs


def from_array(array: _core.Array, requires_grad: bool = False) -> Tensor:
    part = dtypes.named(array.part_dtype)
    dtype = dtypes.complex_of(part) if array.is_complex else part
    return Tensor(tuple(array.shape), dtype, requires_grad, array)


def adopted(value: Any) -> Any:
    """A Torch or NumPy array as a tensor that remembers it, and anything else as it is."""
    family = find_family(value)
    if family is None or family is NATIVE:
        return value
    family.check(value, "an array")
    tensor = from_array(family.array(value))
    tensor._foreign, tensor._marks = value, frozenset([family])
    return tensor


def full(shape: Shape, dtype: DType, value: int, device: Device) -> Tensor:
    """It takes no memory until a kernel reads it."""
    return from_array(creation.tensor(value, dtype=dtype, device=device)._values().broadcast(shape))


class _Native(Family):
    name = "native"

    def dtype(self, element: DType) -> Any:
        return element

    def wrap(self, array: _core.Array) -> Any:
        return from_array(array)

    def array(self, value: Any) -> _core.Array:
        tensor: Tensor = value
        return tensor._values()

    def run(self, site: Site, function: Function, values: list[Any]) -> list[Any]:
        if not context.is_capturing:
            site.plan(function)  # so that the kernel can be inspected before anything is observed
        return call("kernel", site, function, values)

    def linear(self, value: Any, function: LinearMap, adjoint: bool = False) -> Any:
        array = function(value._stored(), adjoint)
        view = View("move", value, lambda _: array, lambda g: self.linear(g, function, not adjoint))
        (result,) = _outputs(view, [(tuple(array.shape), value.dtype)], dtypes.device_of(array.gpu))
        result._array = array
        return result

    def finished(self, results: Any) -> Any:
        realize([value for value in _trees.leaves(results) if isinstance(value, Tensor)])
        return results


NATIVE = _Native()

# These build on Tensor, and its methods on them.
from tiga.native import across_rows, creation, lifting  # noqa: E402
