"""Reverse-mode gradients of native tensors. Nothing is mutated: a gradient is an expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from tiga.native.operations import Call, Operation
from tiga.native.schedule import Schedule
from tiga.native.tensor import Tensor, from_array, full, operands_of
from tiga.tracing.emit import post_order

__all__ = ["JointAutogradPlan", "grad", "grad_mlir", "joint_plan", "value_and_grad"]

Checkpoint = Literal["auto", "save", "recompute"]


def _require_tracked(value: object, what: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{what} must be a tg.Tensor, but is of type {type(value).__name__}; "
            "Torch tensors have torch.autograd"
        )


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    _require_tracked(output, "the output")
    if given is None:
        if output.numel != 1 or output.dtype.kind != "float":
            raise ValueError(f"{output!r} is not one real number, so it needs a grad_output")
        return full(output.shape, output.dtype, 1, output.device)
    _require_tracked(given, "grad_output")
    if (given.shape, given.dtype) != (output.shape, output.dtype):
        raise ValueError(f"grad_output is {given!r}, but the output is {output!r}")
    return given


def _mark_saved(operation: Operation, gradient: Tensor, checkpoint: Checkpoint) -> None:
    """Recomputing within a fused kernel is cheaper than storing, but a pass over a graph is not."""
    for value in set(operands_of(gradient)):
        if value._source and any(value is each for each in operation.inputs):
            maker = value._source[0]
            is_kernel = isinstance(maker, Call) and bool(maker.site.graphs)
            value._saved |= checkpoint == "save" or (checkpoint == "auto" and is_kernel)


def _cotangents(
    output: Tensor, seed: Tensor, inputs: Sequence[Tensor], checkpoint: Checkpoint
) -> dict[Tensor, Tensor]:
    tensors = list(post_order([output], lambda t: [x for x in operands_of(t) if x.requires_grad]))
    reached = set(inputs)
    for tensor in tensors:
        if reached.intersection(operands_of(tensor)):
            reached.add(tensor)
    cotangents = {output: seed}
    # An operation's first output here comes before every use of any of its outputs.
    for operation in reversed(dict.fromkeys(t._source[0] for t in tensors if t._source)):
        wanted = tuple(isinstance(value, Tensor) and value in reached for value in operation.inputs)
        given = [
            cotangents.get(made) if (made := ref()) is not None else None
            for ref in operation.outputs
        ]
        if any(wanted) and any(each is not None for each in given):
            targets = [value for value, flag in zip(operation.inputs, wanted, strict=True) if flag]
            for target, part in zip(targets, operation.pull_back(given, wanted), strict=True):
                _mark_saved(operation, part, checkpoint)
                cotangents[target] = cotangents[target] + part if target in cotangents else part
    return cotangents


@overload
def grad(
    output: Tensor,
    inputs: Tensor,
    *,
    grad_output: Tensor | None = None,
    allow_unused: Literal[False] = False,
    checkpoint: Checkpoint = "auto",
) -> Tensor: ...
@overload
def grad(
    output: Tensor,
    inputs: Tensor | Sequence[Tensor],
    *,
    grad_output: Tensor | None = None,
    allow_unused: bool = False,
    checkpoint: Checkpoint = "auto",
) -> Any: ...
def grad(
    output: Tensor,
    inputs: Tensor | Sequence[Tensor],
    *,
    grad_output: Tensor | None = None,
    allow_unused: bool = False,
    checkpoint: Checkpoint = "auto",
) -> Any:
    """The gradient for one input, or a tuple of them for a sequence.

    `checkpoint` says which forward values are kept once they have been computed: all that the
    gradients read ("save"), the results of graph kernels ("auto"), or none ("recompute").
    """
    if checkpoint not in ("auto", "save", "recompute"):
        raise ValueError(f"checkpoint is {checkpoint!r}, but must be auto, save or recompute")
    seed = _seed(output, grad_output)
    targets = list(inputs) if isinstance(inputs, Sequence) else [inputs]
    for index, target in enumerate(targets):
        _require_tracked(target, f"input {index}")
        if not target.requires_grad:
            raise ValueError(f"input {index} does not have requires_grad=True")
    cotangents = _cotangents(output, seed, targets, checkpoint)
    for index, target in enumerate(targets):
        if target not in cotangents and not allow_unused:
            raise ValueError(
                f"the output does not depend on input {index}; allow_unused gives None"
            )
    gradients = tuple(map(cotangents.get, targets))
    return gradients if isinstance(inputs, Sequence) else gradients[0]


def value_and_grad(
    function: Callable[..., Tensor], *, argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Tensor, Any]]:
    """A function that also gives the gradients for the positional arguments `argnums`."""

    def both(*args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        chosen = args[argnums] if isinstance(argnums, int) else [args[at] for at in argnums]
        value = function(*args, **kwargs)
        return value, grad(value, chosen)

    return both


class JointAutogradPlan:
    """An output and its gradients as one schedule, in which they share their work."""

    def __init__(self, output: Tensor, gradients: Tensor | tuple[Tensor, ...]) -> None:
        self._single = isinstance(gradients, Tensor)
        self._schedule = Schedule(
            [output, *([gradients] if isinstance(gradients, Tensor) else gradients)]
        )

    def run(self) -> tuple[Tensor, Any]:
        """Computes them, anew each time."""
        arrays = self._schedule.run()
        output, *gradients = (from_array(arrays[place]) for place in self._schedule.targets)
        for tensor, place in zip((output, *gradients), self._schedule.targets, strict=True):
            tensor._settle(arrays[place], self._schedule, place)
        return output, gradients[0] if self._single else tuple(gradients)

    def explain(self) -> str:
        return f"joint forward and backward plan:\n{self._schedule.explain()}"


def joint_plan(
    output: Tensor, inputs: Tensor | Sequence[Tensor], *, checkpoint: Checkpoint = "auto"
) -> JointAutogradPlan:
    return JointAutogradPlan(output, grad(output, inputs, checkpoint=checkpoint))


def grad_mlir(
    output: Tensor, input: Tensor, *, grad_output: Tensor | None = None, lower: bool = True
) -> str:
    """The gradient's programs, or without `lower` the output's, under a line that asks for it."""
    gradient = grad(output, input, grad_output=grad_output, checkpoint="recompute")
    return gradient.mlir() if lower else f"// vjp of the last result by {input!r}\n{output.mlir()}"
