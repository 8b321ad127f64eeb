"""Element types and devices."""

from __future__ import annotations

import enum
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from tiga import _core


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one object for each, so `is` compares them."""

    name: str
    itemsize: int
    kind: str  # "bool", "int", "float" or "complex"

    def __repr__(self) -> str:
        return f"tg.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)

    @property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")


bool_ = DType("bool", 1, "bool")
int32 = DType("int32", 4, "int")
int64 = DType("int64", 8, "int")
float16 = DType("float16", 2, "float")
bfloat16 = DType("bfloat16", 2, "float")
float32 = DType("float32", 4, "float")
float64 = DType("float64", 8, "float")
complex64 = DType("complex64", 8, "complex")
complex128 = DType("complex128", 16, "complex")

_ALL = bool_, int32, int64, float16, bfloat16, float32, float64, complex64, complex128
_BY_NAME = {dtype.name: dtype for dtype in _ALL}
KINDS = "bool", "int", "float", "complex"
DEFAULTS = dict(zip(KINDS, (bool_, int64, float32, complex64), strict=True))


def named(dtype: object) -> DType:
    """The dtype that a name, or a dtype of Tiga, Torch or NumPy, stands for."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    if name not in _BY_NAME:
        raise TypeError(f"the dtype {dtype} is not one of Tiga's: {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def checked(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise TypeError(f"dtype must be a tg.DType such as tg.float32, but is {dtype!r}")
    return dtype


def computing(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done."""
    return float32 if dtype.itemsize == 2 else dtype


def part_of(dtype: DType) -> DType:
    """The dtype of the real part."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_of(part: DType) -> DType:
    return complex128 if part is float64 else complex64


def common(one: DType, other: DType) -> DType:
    """The dtype of a result of both, as Torch has it."""
    low, high = sorted((one, other), key=lambda dtype: (KINDS.index(dtype.kind), dtype.itemsize))
    if high.kind == "complex" and low is float64:
        return complex128
    return float32 if {low, high} == {float16, bfloat16} else high


class DeviceType(enum.Enum):
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class Device:
    type: DeviceType = DeviceType.CPU
    ordinal: int = 0

    def __str__(self) -> str:
        return f"{self.type.value}:{self.ordinal}"

    @property
    def gpu(self) -> int | None:
        """The ordinal of a GPU, which is how the core knows devices."""
        return self.ordinal if self.type is DeviceType.CUDA else None

    @classmethod
    def parse(cls, device: object) -> Device:
        kind, _, ordinal = str(device).partition(":")
        if kind not in ("cpu", "cuda") or not (ordinal or "0").isdecimal() or len(ordinal) > 4:
            raise ValueError(f"the device {device!r} is not cpu, cuda or cuda:N")
        return cls(DeviceType(kind), int(ordinal or 0))


CPU = Device()


# Gives the GPU that "cuda" alone stands for. A distributed runtime sets it to its rank's.
own_gpu: ContextVar[Callable[[], int]] = ContextVar("own_gpu", default=lambda: 0)


def device_of(gpu: int | None) -> Device:
    return CPU if gpu is None else Device(DeviceType.CUDA, gpu)


def chosen(device: object) -> Device:
    """The device that a `device=` argument asks for. It raises if there is no such GPU."""
    gpu = Device.parse("cpu" if device is None else device).gpu
    if gpu is not None:
        gpu = own_gpu.get()() if str(device) == "cuda" else gpu
        _core.describe_gpu(gpu)
    return device_of(gpu)
