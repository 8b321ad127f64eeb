"""Signatures with bounded symbolic extents, and a cache of what is built for each binding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tiga import dtypes
from tiga.dtypes import Device, DType
from tiga.native.tensor import Tensor

__all__ = ["Dim", "ShapeBinding", "ShapeSpecializer", "TensorSpec", "bind_shapes"]


@dataclass(frozen=True)
class Dim:
    """An extent that is the same wherever its name stands."""

    name: str
    minimum: int = 1
    maximum: int | None = None
    multiple_of: int = 1

    def __post_init__(self) -> None:
        empty = self.maximum is not None and self.maximum < self.minimum
        if not self.name or self.minimum < 0 or self.multiple_of < 1 or empty:
            raise ValueError(f"{self} has no name, or allows no extent")

    def allows(self, extent: int) -> bool:
        below = self.maximum is None or extent <= self.maximum
        return self.minimum <= extent and below and extent % self.multiple_of == 0


@dataclass(frozen=True)
class TensorSpec:
    """A `dtype` or `device` of None allows any."""

    shape: Sequence[int | Dim]
    _: KW_ONLY
    dtype: DType | None = dtypes.float32
    device: Device | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if not all(isinstance(n, Dim) or (isinstance(n, int) and n >= 0) for n in self.shape):
            raise ValueError(f"the shape {self.shape} must have only Dims and counts")


@dataclass(frozen=True)
class ShapeBinding:
    """`binding["N"]` is the extent of the Dim of that name."""

    dimensions: tuple[tuple[str, int], ...]
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[DType, ...]

    def __getitem__(self, name: str) -> int:
        return dict(self.dimensions)[name]


def bind_shapes(specs: Sequence[TensorSpec], values: Sequence[Tensor]) -> ShapeBinding:
    """Raises ValueError unless each value meets its specification."""
    if len(specs) != len(values):
        raise ValueError(f"there are {len(specs)} specifications, but {len(values)} values")
    extents: dict[str, int] = {}
    for index, (spec, value) in enumerate(zip(specs, values, strict=True)):
        if not isinstance(value, Tensor):
            raise TypeError(f"value {index} must be a tg.Tensor, not a {type(value).__name__}")
        placed = spec.device is None or Device.parse(spec.device) == value.device
        if value.ndim != len(spec.shape) or spec.dtype not in (None, value.dtype) or not placed:
            raise ValueError(f"value {index} is {value!r}, but must meet {spec}")
        for axis, (wanted, extent) in enumerate(zip(spec.shape, value.shape, strict=True)):
            if isinstance(wanted, Dim) and wanted.allows(extent):
                wanted = extents.setdefault(wanted.name, extent)
            if wanted != extent:
                raise ValueError(f"axis {axis} of value {index} has {extent}, but must be {wanted}")
    shapes, types = (tuple(getattr(x, name) for x in values) for name in ("shape", "dtype"))
    return ShapeBinding(tuple(sorted(extents.items())), shapes, types)


class ShapeSpecializer:
    """Calls what `compiler` builds for the shapes of its arguments, and builds that once."""

    def __init__(
        self, specs: Sequence[TensorSpec], compiler: Callable[[ShapeBinding], Callable[..., Any]]
    ) -> None:
        self.specs = tuple(specs)
        self.compiler = compiler
        self.hits = 0
        self.misses = 0
        self._built: dict[ShapeBinding, Callable[..., Any]] = {}

    @property
    def specialization_count(self) -> int:
        return len(self._built)

    def __call__(self, *values: Tensor) -> Any:
        binding = bind_shapes(self.specs, values)
        if binding in self._built:
            self.hits += 1
        else:
            self._built[binding] = self.compiler(binding)
            self.misses += 1
        return self._built[binding](*values)
