"""What a deferred tensor will be computed by."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tiga import _core
from tiga._function import Function, Site

if TYPE_CHECKING:
    from tiga.native.tensor import Tensor


class Operation(abc.ABC):
    """`inputs` are tensors, numbers, and None for those that nothing reads."""

    name: str

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.inputs = list(inputs)
        self.outputs: list[weakref.ref[Tensor]] = []

    @abc.abstractmethod
    def pull_back(
        self, cotangents: list[Tensor | None], wanted: tuple[bool, ...]
    ) -> Sequence[Tensor]:
        """The gradients of the `wanted` inputs. A cotangent of None is zero."""


class Argument(Operation):
    """Stands for what a Stage is given."""

    name = "argument"

    def pull_back(
        self, cotangents: list[Tensor | None], wanted: tuple[bool, ...]
    ) -> Sequence[Tensor]:
        return []


class View(Operation):
    """Another look at a tensor's elements, which a fused kernel cannot take across its rows."""

    def __init__(
        self,
        name: str,
        source: Tensor,
        look: Callable[[_core.Array], _core.Array],
        undo: Callable[[Tensor], Tensor],
        order: tuple[int, ...] = (),
    ) -> None:
        super().__init__([source])
        self.name = name
        self.look = look
        self.undo = undo
        self.order = order  # of the axes, for a permutation

    def pull_back(
        self, cotangents: list[Tensor | None], wanted: tuple[bool, ...]
    ) -> Sequence[Tensor]:
        return [self.undo(cotangent) for cotangent in cotangents if cotangent is not None]


class Call(Operation):
    """A program of the core. Its derivative is the core's too."""

    def __init__(self, name: str, site: Site, function: Function, inputs: Sequence[Any]) -> None:
        super().__init__(function.only_used(inputs))
        self.name = name
        self.site = site
        self.function = function

    def pull_back(
        self, cotangents: list[Tensor | None], wanted: tuple[bool, ...]
    ) -> Sequence[Tensor]:
        from tiga.native.tensor import call, full, output_type

        given = [
            full(*output_type(self.site, self.function, index), 0, self.site.device)
            if known is None
            else known
            for index, known in enumerate(cotangents)
            if self.function.outputs[index].has_gradient
        ]
        joint = self.function.derivative(wanted).joint
        return call(f"gradient of {self.name}", self.site, joint, self.inputs + given)
