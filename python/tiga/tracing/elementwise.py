"""Arithmetic, comparisons and casts."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from tiga import dtypes
from tiga._families import find_family
from tiga.tracing.promotion import (
    aligned,
    broadcast,
    cast,
    filled,
    inexact,
    on_parts,
    promoted,
    scalar_op,
)
from tiga.tracing.traced import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Literal,
    Traced,
    Untraceable,
    constant,
    operand,
    pair,
    traces,
)

Unary = Callable[[Any], Traced]
Binary = Callable[[Any, Any], Traced]

_LARGEST = {
    "float16": (2 - 2**-10) * 2.0**15,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float32": (2 - 2**-23) * 2.0**127,
    "float64": sys.float_info.max,
}


def zero_beside(x: Traced) -> Traced:
    """A zero that, unlike ZERO, leaves integers as they are."""
    return constant(0, dtypes.int64, weak=True) if x.element.kind != "float" else operand(ZERO)


def _additive(name: str) -> Callable[..., Traced]:
    def function(x: Any, y: Any, *, alpha: Any = None) -> Traced:
        (a, b), dtype = promoted((x, y if alpha is None else mul(y, alpha)))
        if a.is_complex_pair:
            return pair(function(a.real, b.real), function(a.imag, b.imag))
        return scalar_op(name, (a, b), dtype)

    return function


add = traces("add")(_additive("add"))
sub = traces("sub", "subtract")(_additive("subtract"))


@traces("mul", "multiply")
def mul(x: Any, y: Any) -> Traced:
    x, y = operand(x), operand(y)
    if x.element is y.element is dtypes.bool_:
        return logical_and(x, y)
    (a, b), dtype = promoted((x, y))
    if a.is_complex_pair:
        return pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
    return scalar_op("multiply", (a, b), dtype)


@traces("div", "divide", "true_divide", "truediv")
def div(x: Any, y: Any) -> Traced:
    (a, b), dtype = promoted((x, y), inexact)
    if a.is_complex_pair:
        size = absolute(b)  # dividing by it twice keeps its square from overflowing
        unit = on_parts(conj(b), lambda part: part / size)
        return on_parts(a * unit, lambda part: part / size)
    return scalar_op("divide", (a, b), dtype)


def _integer_quotient(a: Traced, b: Traced) -> Traced:
    toward_zero = scalar_op("divide", (a, b), a.element)
    zero = zero_beside(a)
    return toward_zero - ((toward_zero * b != a) & ((a < zero) != (b < zero)))


def _integers(name: str, x: Any, y: Any) -> list[Traced]:
    values, dtype = promoted((x, y))
    if dtype.kind != "int":  # floor(x / y) is not exact enough to stand for these
        raise Untraceable(f"{name} of floats")
    return values


@traces("floor_divide", "floordiv")
def floor_divide(x: Any, y: Any) -> Traced:
    return _integer_quotient(*_integers("floor_divide", x, y))


@traces("remainder", "mod")
def remainder(x: Any, y: Any) -> Traced:
    a, b = _integers("remainder", x, y)
    return a - _integer_quotient(a, b) * b


@traces("neg", "negative")
def neg(x: Any) -> Traced:
    (a,), dtype = promoted((x,))
    return on_parts(a, lambda part: scalar_op("negate", (part,), dtypes.part_of(dtype)))


def root_or_zero(square: Traced) -> Traced:
    """A square root whose derivatives are 0 at 0."""
    at_zero = square == ZERO
    return where(at_zero, ZERO, sqrt(where(at_zero, ONE, square)))


@traces("abs", "absolute")
def absolute(x: Any) -> Traced:
    (a,), dtype = promoted((x,))
    if not a.is_complex_pair:
        return scalar_op("abs", (a,), dtype)
    scale = detach(maximum(abs(a.real), abs(a.imag)))
    scale = where(isfinite(scale) & (scale > ZERO), scale, ONE)
    return scale * root_or_zero(square(a.real / scale) + square(a.imag / scale))


def _floating(name: str, *aliases: str, of_complex: Unary | None = None) -> Unary:
    def function(x: Any) -> Traced:
        (a,), dtype = promoted((x,), inexact)
        return of_complex(a) if of_complex and a.is_complex_pair else scalar_op(name, (a,), dtype)

    return traces(name, *aliases)(function)


def _complex_sqrt(z: Traced) -> Traced:
    larger = root_or_zero((absolute(z) + abs(z.real)) * HALF)
    smaller = where(larger == ZERO, ZERO, z.imag / (larger * TWO))
    signed = where((z.imag < ZERO) | (ONE / z.imag < ZERO), -larger, larger)  # -0 counts
    right = z.real >= ZERO
    return pair(where(right, larger, z.imag / (signed * TWO)), where(right, smaller, signed))


sqrt = _floating("sqrt", of_complex=_complex_sqrt)
exp: Unary = _floating(
    "exp", of_complex=lambda z: pair(exp(z.real) * cos(z.imag), exp(z.real) * sin(z.imag))
)
log: Unary = _floating("log", of_complex=lambda z: pair(log(absolute(z)), atan2(z.imag, z.real)))
sin: Unary = _floating("sin")
cos: Unary = _floating("cos")
tanh, erf, expm1, log1p = map(_floating, ("tanh", "erf", "expm1", "log1p"))
for _name in ("tan", "sinh", "cosh"):
    _floating(_name)
for _name in ("sin", "cos", "tan"):
    _floating(f"a{_name}", f"arc{_name}")


def _binary(name: str, *aliases: str, floating: bool = False) -> Binary:
    def function(x: Any, y: Any) -> Traced:
        values, dtype = promoted((x, y), inexact) if floating else promoted((x, y))
        return scalar_op(name, values, dtype)

    return traces(name, *aliases)(function)


minimum, maximum = _binary("minimum"), _binary("maximum")
atan2: Binary = _binary("atan2", "arctan2", floating=True)


@traces("pow", "power")
def power(x: Any, exponent: Any) -> Traced:
    if isinstance(exponent, int | float) and exponent in (*range(-8, 9), 0.5, -0.5):
        x = operand(x)
        if isinstance(exponent, float) or exponent < 0:
            x = cast(x, inexact(x.element))
        result = sqrt(x) if abs(exponent) == 0.5 else _whole_power(x, abs(int(exponent)))
        return ONE / result if exponent < 0 else result
    values, dtype = promoted((x, exponent))
    if dtype.kind != "float":
        raise Untraceable(f"this power of {dtype.name} values")
    return scalar_op("pow", values, dtype)


def _whole_power(x: Traced, exponent: int) -> Traced:
    if exponent == 0:
        return ones_like(x)
    if exponent == 1:
        return x
    half = square(_whole_power(x, exponent // 2))
    return half * x if exponent % 2 else half


@traces("square")
def square(x: Traced) -> Traced:
    return x * x


def _rounding(name: str, function: Callable[[Traced], Traced]) -> Unary:
    return traces(name)(lambda x: function(x) if x.element.is_inexact else x)


floor = _rounding("floor", lambda x: scalar_op("floor", promoted((x,))[0], x.element))
_rounding("round", lambda x: scalar_op("round", promoted((x,))[0], x.element))
ceil = _rounding("ceil", lambda x: -floor(-x))

traces("rsqrt")(lambda x: ONE / sqrt(x))
traces("reciprocal")(lambda x: ONE / x)
traces("exp2")(lambda x: power(TWO, x))
traces("log2")(lambda x: log(x) / Literal(math.log(2)))
traces("log10")(lambda x: log(x) / Literal(math.log(10)))
traces("lerp")(lambda x, end, weight: add(x, mul(weight, sub(end, x))))
traces("sign")(lambda x: cast(sub(x > zero_beside(x), x < zero_beside(x)), x.element))


def _comparison(name: str, *aliases: str, op: str, swapped: bool = False) -> Binary:
    def function(x: Any, y: Any) -> Traced:
        (a, b), dtype = promoted((x, y))
        if op == "equal" and a.is_complex_pair:
            return logical_and(a.real == b.real, a.imag == b.imag)
        if dtype.itemsize == 2:  # a number is rounded to the half that it is compared with
            a, b = (cast(cast(side, dtype), dtypes.float32) for side in (a, b))
        return scalar_op(op, (b, a) if swapped else (a, b), dtypes.bool_)

    return traces(name, *aliases)(function)


_comparison("lt", "less", op="less")
_comparison("le", "less_equal", op="less_equal")
_comparison("gt", "greater", op="less", swapped=True)
_comparison("ge", "greater_equal", op="less_equal", swapped=True)
equal = _comparison("eq", op="equal")
not_equal: Binary = traces("ne", "not_equal")(lambda x, y: logical_not(equal(x, y)))


def _logical(op: str) -> Callable[..., Traced]:
    def function(*given: Any) -> Traced:
        return scalar_op(op, promoted(given, lambda _: dtypes.bool_)[0], dtypes.bool_)

    return traces(f"logical_{op}")(function)


logical_and: Binary = _logical("and")
logical_or: Binary = _logical("or")
logical_not: Unary = _logical("not")
logical_xor = traces("logical_xor")(lambda x, y: not_equal(logical_not(x), logical_not(y)))


def _bitwise(name: str, function: Callable[..., Traced]) -> None:
    def on_booleans(*given: Any) -> Traced:
        values = [operand(value) for value in given]
        if any(value.element is not dtypes.bool_ for value in values):
            raise Untraceable(f"bitwise {name} of numbers")
        return function(*values)

    traces(name, f"bitwise_{name}")(on_booleans)


_bitwise("and", logical_and)
_bitwise("or", logical_or)
_bitwise("xor", logical_xor)
_bitwise("invert", logical_not)

isnan: Unary = traces("isnan")(lambda x: x != x)
isinf = traces("isinf")(lambda x: abs(x) == Literal(math.inf))
isfinite: Unary = traces("isfinite")(lambda x: abs(x) < Literal(math.inf))


@traces("where")
def where(condition: Any, x: Any, y: Any) -> Traced:
    test, x, y = aligned([cast(operand(condition), dtypes.bool_), operand(x), operand(y)])
    (a, b), dtype = promoted((x, y), lambda dtype: dtype)
    if a.is_complex_pair:
        return pair(where(test, a.real, b.real), where(test, a.imag, b.imag))
    return scalar_op("where", (test, a, b), dtype)


_rounding("trunc", lambda x: where(x < ZERO, ceil(x), floor(x)))
traces("masked_fill")(lambda x, mask, value: cast(where(mask, value, x), operand(x).element))


@traces("clamp", "clip")
def clamp(x: Any, min: Any = None, max: Any = None) -> Traced:
    """A value on a bound keeps its gradient, as in Torch."""
    result = operand(x)
    for bound, beyond in ((min, Traced.__lt__), (max, Traced.__gt__)):
        if bound is not None:
            bound = operand(bound)
            result = where(beyond(result, bound) | isnan(bound), bound, result)
    return result


@traces("nan_to_num")
def nan_to_num(x: Traced, nan: Any = ZERO, posinf: Any = None, neginf: Any = None) -> Traced:
    if x.element.kind != "float":
        raise Untraceable(f"nan_to_num of {x.element.name}")
    largest = _LARGEST[x.element.name]
    result = where(x == Literal(math.inf), Literal(largest) if posinf is None else posinf, x)
    result = where(x == Literal(-math.inf), Literal(-largest) if neginf is None else neginf, result)
    return where(isnan(x), ZERO if nan is None else nan, result)


@traces("logaddexp")
def logaddexp(x: Any, y: Any) -> Traced:
    top = detach(maximum(x, y))
    shift = where(isfinite(top), top, ZERO)
    near = sub(x, shift), sub(y, shift)
    return shift + log1p(expm1(maximum(*near)) + exp(minimum(*near)))


traces("atanh", "arctanh")(lambda x: (log1p(x) - log1p(-x)) * HALF)
traces("logit")(lambda x: log(x / (ONE - x)))
traces("clamp_min")(lambda x, min: clamp(x, min, None))
traces("clamp_max")(lambda x, max: clamp(x, None, max))


@traces("to", "astype", "type")
def to(x: Traced, *args: Any, dtype: Any = None, device: Any = None) -> Traced:
    for target in (*args, dtype, device):
        if target is not None and str(target) not in ("cpu", "cpu:0"):
            is_tensor = isinstance(target, Traced) or find_family(target)
            x = cast(x, dtypes.named(target.dtype if is_tensor else target))
    return x


def _cast_method(name: str, dtype: dtypes.DType) -> None:
    traces(name)(lambda x: cast(x, dtype))


for _name, _dtype in {
    "float": dtypes.float32,
    "double": dtypes.float64,
    "half": dtypes.float16,
    "bfloat16": dtypes.bfloat16,
    "int": dtypes.int32,
    "long": dtypes.int64,
    "bool": dtypes.bool_,
}.items():
    _cast_method(_name, _dtype)
traces("type_as")(lambda x, y: to(x, y))
traces("clone", "contiguous", "copy")(lambda x: x)


def _marked(name: str) -> Unary:
    def mark(part: Traced) -> Traced:
        return scalar_op(name, promoted((part,))[0], part.element)

    return lambda x: on_parts(x, mark) if x.element.is_inexact else x


detach = traces("detach")(_marked("stop_gradient"))
traces("checkpoint")(_marked("checkpoint"))


@traces("full_like")
def full_like(x: Traced, fill_value: Any) -> Traced:
    return broadcast(cast(operand(fill_value), x.element), x.item, x.rows)


ones_like: Unary = traces("ones_like")(lambda x: full_like(x, ONE))
traces("zeros_like")(lambda x: full_like(x, ZERO))
traces("real")(lambda x: x.args[0] if x.is_complex_pair else x)
traces("imag")(
    lambda x: x.args[1] if x.is_complex_pair else filled(x, cast(operand(ZERO), x.element))
)


@traces("conj", "conjugate")
def conj(x: Traced) -> Traced:
    return pair(x.real, -x.imag) if x.is_complex_pair else x
