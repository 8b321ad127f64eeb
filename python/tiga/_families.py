"""The kinds of array that calls take and give: Torch's, NumPy's and Tiga's own."""

from __future__ import annotations

import abc
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tiga import _core, dtypes

if TYPE_CHECKING:
    from tiga._function import Function, Site

# A linear function of an array, or with True its adjoint.
LinearMap = Callable[[_core.Array, bool], _core.Array]


class Family(abc.ABC):
    name: str

    @abc.abstractmethod
    def dtype(self, element: dtypes.DType) -> Any:
        """The family's own object for a dtype."""

    @abc.abstractmethod
    def wrap(self, array: _core.Array) -> Any:
        """The array as one of the family's, with the same memory."""

    def array(self, value: Any) -> _core.Array:
        """The inverse of `wrap`."""
        return _core.Array.view(value)

    def device(self, value: Any) -> dtypes.Device:
        return dtypes.Device.parse(getattr(value, "device", "cpu"))

    @abc.abstractmethod
    def run(self, site: Site, function: Function, values: list[Any]) -> list[Any]:
        """Calls `function`, so that the family's autograd, if it has one, knows of it."""

    def linear(self, value: Any, function: LinearMap, adjoint: bool = False) -> Any:
        """Calls `function` now, likewise."""
        return self.wrap(function(self.array(value), adjoint))

    def finished(self, results: Any) -> Any:
        """The results of `run`, computed now if they were deferred."""
        return results

    def check(self, value: Any, what: str) -> dtypes.DType:
        """The dtype of a value that a kernel can read. Errors call the value `what`."""
        try:
            return dtypes.named(value.dtype)
        except TypeError as error:
            raise TypeError(f"{what}: {error}") from None


class _NumPy(Family):
    name = "NumPy"

    def dtype(self, element: dtypes.DType) -> Any:
        return sys.modules["numpy"].dtype(element.name)

    def wrap(self, array: _core.Array) -> Any:
        return sys.modules["numpy"].asarray(array)

    def check(self, value: Any, what: str) -> dtypes.DType:
        if hasattr(value, "mask"):
            raise TypeError(f"{what} is a masked array; fill it first")
        return super().check(value, what)

    def run(self, site: Site, function: Function, values: list[Any]) -> list[Any]:
        return [
            self.wrap(array.to(None) if array.on_disk else array)
            for array in site.run(function, values)
        ]


NUMPY = _NumPy()


def torch_family() -> Family:
    family: Family = importlib.import_module("tiga.interop._torch_family").TORCH
    return family


def native_family() -> Family:
    family: Family = importlib.import_module("tiga.native.tensor").NATIVE
    return family


_known: dict[type, Family] = {}


def find_family(value: object) -> Family | None:
    """It imports no library: an array's own has been imported by whoever made it."""
    kind = type(value)
    if kind not in _known:
        for module, name, family in (
            ("tiga", "Tensor", native_family),
            ("torch", "Tensor", torch_family),
            ("numpy", "ndarray", lambda: NUMPY),
        ):
            if isinstance(value, getattr(sys.modules.get(module), name, ())):
                _known[kind] = family()
    return _known.get(kind)


def family_of(value: object, what: str) -> Family:
    family = find_family(value)
    if family is None:
        raise TypeError(
            f"{what} must be a torch.Tensor, numpy.ndarray or tg.Tensor, "
            f"but is of type {type(value).__name__}"
        )
    return family
