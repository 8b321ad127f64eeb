"""Symbolic values.

Values are interned: the same operation on the same values gives the same object. So running a
function again is a walk through dictionaries, and the identity of its result names its program.
Numbers and tensors that meet a symbolic value become inputs, and are not part of that identity.
"""

from __future__ import annotations

import inspect
import math
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NoReturn, TypeVar, cast

from tiga import dtypes
from tiga._context import context
from tiga._families import Family, family_of
from tiga.dtypes import DType

Shape = tuple[int, ...]
Line = tuple[str, int]

MOST_ITEM_ELEMENTS = 1 << 24
FIELD_READS = "gf.at_source", "gf.at_row", "gf.at_edge"


def is_library(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("tiga", "torch", "numpy")


def users_line() -> Line:
    """The innermost caller that is not Tiga, Torch or NumPy."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_library(frame):
        frame = frame.f_back
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno


class Untraceable(TypeError):
    """An operation that has no compiled form."""

    def __init__(self, operation: str) -> None:
        super().__init__(f"{operation} cannot be compiled")


class AcrossRows(Untraceable):
    """One whose result for an edge or a node depends on the others."""


class _UntraceableAttribute(Untraceable, AttributeError):
    pass


class _RowCount:
    """The extent of the leading axis, which can be passed on in a shape and nothing more."""

    def __index__(self) -> int:
        raise AcrossRows("a use of the number of edges or nodes")

    def __repr__(self) -> str:
        return "rows"


ROWS: Any = _RowCount()


class Literal(float):
    """A number that is written into the program, and is not an input of it."""


ZERO, HALF, ONE, TWO = map(Literal, (0, 0.5, 1, 2))

FUNCTIONS: dict[str, Callable[..., Any]] = {}
_F = TypeVar("_F", bound=Callable[..., Any])


def traces(*names: str) -> Callable[[_F], _F]:
    """Makes a function the meaning of these names: as methods, and in Torch, NumPy and tg.math."""

    def register(function: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "input": "x", "other": "y", "ord": "p"}


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    function = FUNCTIONS.get(name)
    if function is None:
        raise Untraceable(name)
    kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    kwargs.pop("_stacklevel", None)
    for unused in ("out", "inplace"):
        if kwargs.get(unused) is None or kwargs[unused] is False:
            kwargs.pop(unused, None)
    if name != "to" and args and (dtype := kwargs.pop("dtype", None)) is not None:
        args = FUNCTIONS["to"](operand(args[0]), dtype), *args[1:]
    try:
        return function(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            raise Untraceable(f"{name} with these arguments") from None
        raise


def torch_call(function: Any, args: Any) -> tuple[str, Any]:
    """The name in FUNCTIONS of one of Torch's functions, and the arguments that it takes there."""
    name = getattr(function, "__name__", "").removeprefix("linalg_").removeprefix("special_")
    if getattr(function, "__qualname__", "").endswith("TensorBase.where"):
        args = args[1], args[0], *args[2:]  # the method's first argument is not the condition
    return name[2:-2] if name.startswith("__") else name, args


def _operator(name: str, reflected: bool = False) -> Callable[[Traced, Any], Traced]:
    tag = name + "'" * reflected

    def method(self: Traced, other: Any) -> Traced:
        if type(other) is not Traced:
            other = operand(other)
        result: Traced | None = self.memo.get((tag, other))
        if result is None:
            operands = (other, self) if reflected else (self, other)
            result = self.memo[tag, other] = FUNCTIONS[name](*operands)
        return result

    return method


def _method(name: str) -> Callable[..., Traced]:
    return lambda *args: FUNCTIONS[name](*args)


def _refusal(operation: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise Untraceable(operation)

    return refuse


class Traced:
    """What `edge`, `node` and a reducer's methods compute with, in place of a tensor.

    It is one `item`, or with `rows` an item for each edge or node along a leading axis. It has
    the methods in FUNCTIONS. A complex one is the operation "complex" on its two parts.
    """

    __slots__ = ("args", "attributes", "element", "item", "line", "local", "memo", "op", "rows")

    def __init__(
        self,
        op: str,
        args: tuple[Traced, ...],
        element: DType,
        item: Shape,
        rows: bool,
        attributes: dict[str, Any],
    ) -> None:
        self.op = op
        self.args = args
        self.attributes = attributes
        self.element = element
        self.item = item
        self.rows = rows
        # Whether it exists only inside an edge function or a reducer.
        self.local: bool = op != "apply" and (
            op in (*FIELD_READS, "argument") or any(arg.local for arg in args)
        )
        self.line = users_line()
        self.memo: dict[object, Any] = {}

    @property
    def shape(self) -> Shape:
        return (ROWS, *self.item) if self.rows else self.item

    @property
    def ndim(self) -> int:
        return len(self.item) + self.rows

    @property
    def dtype(self) -> Any:
        return current().family.dtype(self.element)

    @property
    def is_complex_pair(self) -> bool:
        return self.op == "complex"

    device = "cpu"
    real = property(_method("real"))
    imag = property(_method("imag"))
    values = property(lambda self: self)  # of max(dim) and min(dim)
    mT = property(lambda self: self.transpose(-1, -2))

    def where(self, condition: Any, other: Any) -> Any:
        return call("where", condition, self, other)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def __repr__(self) -> str:
        return f"<traced {self.element.name} of shape {self.shape}>"

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise _UntraceableAttribute(name)
        return lambda *args, **kwargs: call(name, self, *args, **kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, args = torch_call(function, args)
        return call(name, *args, **(kwargs or {}))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function.__name__, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        suffix = "" if method == "__call__" else f".{method}"
        return call(ufunc.__name__ + suffix, *args, **kwargs)

    __hash__ = object.__hash__
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lt__, __le__, __gt__, __ge__ = (_operator(name) for name in ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __pow__, __rpow__ = _method("pow"), _operator("pow", True)
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs"), _method("invert")
    __pos__ = _method("clone")
    __getitem__ = _method("getitem")
    __bool__ = _refusal("a branch on a tensor's value")
    __float__ = __int__ = _refusal("a conversion of a tensor to a number")
    __iter__ = __len__ = _refusal("an operation along the leading axis")
    __setitem__ = _refusal("an assignment to a part of a tensor")
    __array__ = _refusal("a conversion to a NumPy array")


def check_item(item: Shape, what: str) -> None:
    if not 0 < math.prod(item) <= MOST_ITEM_ELEMENTS or len(item) > 8:
        raise ValueError(
            f"{what} has rows of shape {item}, but a row has at most 8 axes "
            f"and 1 to {MOST_ITEM_ELEMENTS} elements"
        )


def node(
    op: str,
    args: Sequence[Traced],
    element: DType | None = None,
    item: Shape | None = None,
    rows: bool | None = None,
    **attributes: Any,
) -> Traced:
    """The interned result of `op`. By default it has the first operand's dtype and item shape."""
    first = args[0]
    key = (op, element, rows, *args, *attributes.values())
    result: Traced | None = first.memo.get(key)
    if result is None:
        item = first.item if item is None else item
        check_item(item, f"the result of {op}")
        rows = any(arg.rows for arg in args) if rows is None else rows
        made = Traced(op, tuple(args), element or first.element, item, rows, attributes)
        result = first.memo.setdefault(key, made)
    return result


_constants: dict[tuple[str, DType, bool], Traced] = {}


def constant(value: float, element: DType, weak: bool = False) -> Traced:
    """A `weak` constant stands for a Python number: it takes the dtype of what it meets."""
    key = repr(value), element, weak
    if key not in _constants:
        attributes = {"value": value, "weak": weak}
        _constants[key] = Traced("gf_tensor.constant", (), element, (), False, attributes)
    return _constants[key]


def pair(real: Traced, imaginary: Traced) -> Traced:
    return node("complex", (real, imaginary), dtypes.complex_of(real.element))


_NUMBER_DTYPES = {float: dtypes.float64, int: dtypes.int64, bool: dtypes.bool_}


class Trace:
    """One run of a user's function: the values that its inputs have this time.

    `leaves` has the symbolic inputs of earlier runs. With a `row_count`, reductions along the
    leading axis can be traced. A `literal` trace writes all numbers into the program.
    """

    __slots__ = ("family", "leaves", "literal", "outer", "row_count", "values")

    def __init__(
        self,
        family: Family,
        leaves: dict[object, Traced],
        values: list[Any],
        row_count: int | None = None,
        literal: bool = False,
    ) -> None:
        self.family = family
        self.leaves = leaves
        self.values = values
        self.row_count = row_count
        self.literal = literal

    def __enter__(self) -> Trace:
        self.outer = _active.trace
        _active.trace = self
        return self

    def __exit__(self, *_: object) -> None:
        _active.trace = self.outer

    def leaf(
        self, slot: int, name: str, element: DType, item: Shape, space: str, weak: bool = False
    ) -> Traced:
        """The input whose value is `values[slot]`. Pass a complex one to `unpacked`."""
        key = slot, name, element, item, space, weak
        if key not in self.leaves:
            is_complex = element.kind == "complex"
            item = (*item, 2) if is_complex else item
            check_item(item, name)
            given = {"slot": slot, "name": name, "space": space, "weak": weak, "pair": is_complex}
            leaf = Traced("input", (), dtypes.part_of(element), item, bool(space), given)
            self.leaves.setdefault(key, leaf)
        return self.leaves[key]

    def number(self, value: float) -> Traced:
        kind = type(value)
        if self.literal:
            return constant(value, _NUMBER_DTYPES[kind], weak=True)
        if kind is int and not -(1 << 63) <= value < 1 << 63:
            return self.number(float(value))
        slot = len(self.values)
        self.values.append(value)
        leaf = self.leaves.get((slot, kind))
        if leaf is None:
            leaf = self.leaf(slot, f"number.{slot}", _NUMBER_DTYPES[kind], (), "", weak=True)
            self.leaves[slot, kind] = leaf
        return leaf

    def tensor(self, value: Any, space: str = "", read: str | None = None) -> Traced:
        """A new input: one item, or with a `space` the items along the leading axis."""
        family = family_of(value, "a message or an operand that is not a number")
        element = family.check(value, "a tensor parameter")
        item = tuple(value.shape[1:] if space else value.shape)
        if family is not self.family and not context.is_capturing:
            if getattr(value, "requires_grad", False):
                raise TypeError(
                    f"a {family.name} parameter gets no gradient from {self.family.name} fields"
                )
            value = self.family.wrap(family.array(value).copy())
        slot = len(self.values)
        self.values.append(value)
        return unpacked(self.leaf(slot, f"tensor.{slot}", element, item, space), read)


def unpacked(leaf: Traced, read: str | None = None) -> Traced:
    """An input as the user sees it, after the field read `read` if one is given."""
    value = node(read, (leaf,)) if read else leaf
    if not leaf.attributes["pair"]:
        return value
    item = leaf.item[:-1]
    parts = (
        node("gf_tensor.slice", (value,), item=(*item, 1), axis=len(item), begin=at, end=at + 1)
        for at in (0, 1)
    )
    return pair(*(node("gf_tensor.reshape", (part,), item=item, shape=item) for part in parts))


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()


def current() -> Trace:
    trace = _active.trace
    if trace is None:
        raise RuntimeError("a traced value was used after the call that made it had ended")
    return trace


def operand(value: Any) -> Traced:
    """A number or a tensor as a symbolic value."""
    kind = type(value)
    if kind is Traced:
        traced: Traced = value
        return traced
    if kind in _NUMBER_DTYPES:
        return current().number(value)
    if value is ROWS:
        ROWS.__index__()
    if kind is Literal:
        return constant(float(value), dtypes.float64, weak=True)
    if isinstance(value, complex):
        return pair(operand(float(value.real)), operand(float(value.imag)))
    if isinstance(value, getattr(sys.modules.get("numpy"), "generic", ())):
        return operand(cast(Any, value).item())
    if isinstance(value, int | float):
        return operand(float(value) if isinstance(value, float) else int(value))
    return current().tensor(value)
