"""What a kernel can tell of how its calls ran."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiga import _core
from tiga._function import Function, Planned

_CODE_KINDS = {
    "cpu-llvm-jit": ("cpu_loop", "llvm", "asm"),
    "cuda-nvrtc": ("cpu_loop", "cuda", "ptx"),
    "reference": (),
}
_STAGES = "domain", "fused", "iter", "kernel", "task"
_ALIASES = {"llir": "llvm", "kernel": "cpu_loop", "domain": "gf_tensor"}
_PASSES = (
    "remove_dead_code",
    "hoist_invariants",
    "find_frontiers",
    "merge_siblings",
    "fuse",
    "sink_constants",
)


@dataclass(frozen=True)
class AnalysisFinding:
    stage: str
    disposition: str  # accepted, rejected, warning, unknown or remark
    message: str
    source_location: str | None = None
    affected_resource: str | None = None
    target_contract: str | None = None
    estimate: str | None = None
    suggested_action: str | None = None


@dataclass(frozen=True)
class MachineSchedule:
    """One kernel. On the CPU a thread takes a block of rows, and runs it without a pipeline."""

    operation: str
    source_location: str
    kind: str  # map, scan, rows, split rows or sliced
    block_rows: int  # on average; 0 for a map
    block_neighbors: int = 1
    num_warps: int = 1
    pipeline_stages: int = 1
    target_contract: str = "cpu"
    resources: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    handoffs: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()


def _traversal(kernel: _core.Schedule) -> str:
    blocks = f" in {kernel.blocks} blocks" if kernel.blocks else ""
    stores = f", storing {kernel.bytes_per_edge} bytes an edge" if kernel.bytes_per_edge else ""
    return f"{kernel.operation} over {kernel.rows} rows{blocks}: {kernel.traversal}{stores}"


class Artifacts(Mapping[str, str]):
    """The stages and the code of some programs, each written out when it is asked for."""

    def __init__(self, text: str, planned: Sequence[Planned]) -> None:
        self._text = text
        self._plans = [each.description for each in planned]
        self._code_kinds = _CODE_KINDS[planned[0].backend]
        self._kinds = ("gf_tensor", "fused", "iter", "task", *self._code_kinds)

    def __contains__(self, kind: object) -> bool:
        name = str(kind).removeprefix("gf.")
        return _ALIASES.get(name, name) in self._kinds

    def __getitem__(self, kind: str) -> str:
        if kind not in self:
            raise KeyError(
                f"there is no {kind!r}; there are {', '.join(_STAGES + self._code_kinds)}"
            )
        name = kind.removeprefix("gf.")
        name = _ALIASES.get(name, name)
        if name == "gf_tensor":
            return self._text
        if name in ("fused", "task"):
            return "".join(plan.tasks if name == "task" else plan.program() for plan in self._plans)
        kernels = [kernel for plan in self._plans for kernel in plan.kernels]
        return "\n".join(
            _traversal(each) if name == "iter" else each.code(name) for each in kernels
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    def __repr__(self) -> str:
        return f"Artifacts({', '.join(self)})"


@dataclass(frozen=True)
class CompiledVariant:
    key: str
    backend: str
    provider: str
    domain_plan: str = field(repr=False)
    passes: tuple[str, ...]
    lowering: str
    provider_key: str
    artifacts: Mapping[str, str]
    remarks: tuple[str, ...]
    findings: tuple[AnalysisFinding, ...]
    schedules: tuple[MachineSchedule, ...]


def _backward_finding(function: Function) -> Iterator[AnalysisFinding]:
    wanted = tuple(
        port.has_gradient and not port.name.startswith("number.") for port in function.inputs
    )
    if any(wanted) and any(port.has_gradient for port in function.outputs):
        if "scan = " in function.derivative(wanted).backward.program.text_without_lines():
            message = "gradients scan each row, and store a state and its cotangent for each edge"
            yield AnalysisFinding("backward", "remark", message, affected_resource="memory")
        else:
            message = "gradients compute the messages again, and store nothing for each edge"
            yield AnalysisFinding("backward", "accepted", message)


def compiled_variant(function: Function, planned: Planned) -> CompiledVariant:
    kernels = planned.description.kernels
    text = function.program.text()
    findings = (
        *(AnalysisFinding("kernel", "accepted", _traversal(k), k.source_line) for k in kernels),
        *_backward_finding(function),
    )
    key = hashlib.sha256(function.program.text_without_lines().encode()).hexdigest()
    machine: dict[str, Any] = (
        {"num_warps": 4, "target_contract": "cuda"} if "cuda" in planned.backend else {}
    )
    return CompiledVariant(
        key=key,
        backend=planned.backend,
        provider="tiga",
        domain_plan=text,
        passes=_PASSES,
        lowering=", ".join(kernel.traversal for kernel in kernels),
        provider_key=key,
        artifacts=Artifacts(text, [planned]),
        remarks=tuple(each.message for each in findings if each.disposition == "remark"),
        findings=findings,
        schedules=tuple(
            MachineSchedule(
                k.operation,
                k.source_line,
                k.traversal,
                k.blocks and -(-k.rows // k.blocks),
                **machine,
            )
            for k in kernels
        ),
    )


def eager_variant(finding: AnalysisFinding, provider: str) -> CompiledVariant:
    key = f"eager at {finding.source_location}"
    plan = finding.message
    return CompiledVariant(
        key, "reference", provider, plan, (), "eager", key, {"domain": plan}, (), (finding,), ()
    )


class History:
    """The variants that a kernel object has run. A copy of the kernel starts afresh."""

    def __init__(self) -> None:
        self.variants: dict[
            Any, Any
        ] = {}  # a Function and its Planned, or a finding and its provider
        self.last: Any = None
        self.calls = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return History, ()

    def note(self, variant: Function | AnalysisFinding, detail: Planned | str | None) -> None:
        self.variants[variant] = detail
        self.last = variant
        self.calls += 1

    def describe(self, variant: Any) -> CompiledVariant:
        write: Any = compiled_variant if isinstance(variant, Function) else eager_variant
        described: CompiledVariant = write(variant, self.variants[variant])
        return described


class Kernel:
    """What can be asked of a kernel after it has been called."""

    def _history(self) -> History:
        history: History | None = self.__dict__.get("_kernel_history")
        return history or self.__dict__.setdefault("_kernel_history", History())

    @property
    def cache_info(self) -> dict[str, int]:
        """How many calls ran a program that an earlier call had, and how many a new one."""
        calls, variants = self._history().calls, len(self._history().variants)
        return {"hits": calls - variants, "misses": variants, "variants": variants}

    @property
    def variants(self) -> tuple[CompiledVariant, ...]:
        return tuple(map(self._history().describe, self._history().variants))

    @property
    def last_variant(self) -> CompiledVariant:
        if self._history().last is None:
            raise RuntimeError(f"{type(self).__name__} has not been called yet")
        return self._history().describe(self._history().last)

    @property
    def diagnostics(self) -> tuple[AnalysisFinding, ...]:
        return self.last_variant.findings

    @property
    def schedules(self) -> tuple[MachineSchedule, ...]:
        return self.last_variant.schedules

    def ir(self, stage: str = "domain") -> str:
        """The last call's program at the stage domain, fused, iter, kernel or task."""
        return self.last_variant.artifacts[stage]

    def code(self, kind: str = "ptx") -> str:
        """The last call's code as gf_tensor, cpu_loop, llvm or asm; on a GPU, as cuda or ptx."""
        return self.last_variant.artifacts[kind]

    def explain(self) -> str:
        variant, counts = self.last_variant, self.cache_info
        lines = [
            f"backend: {variant.backend}",
            f"provider: {variant.provider}",
            f"lowering: {variant.lowering}",
            f"passes: {', '.join(variant.passes)}",
            *(f"{each.disposition}: [{each.stage}] {each.message}" for each in variant.findings),
            f"variant cache: hits={counts['hits']}, misses={counts['misses']}",
        ]
        return "\n".join(lines)
