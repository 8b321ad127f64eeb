"""The elementwise functions of `torch.nn.functional`."""

from __future__ import annotations

import math
from typing import Any

from tiga.tracing.elementwise import Unary, erf, exp, expm1, log1p, tanh, where, zero_beside
from tiga.tracing.promotion import reshaped
from tiga.tracing.traced import (
    HALF,
    ONE,
    ZERO,
    Literal,
    Traced,
    Untraceable,
    operand,
    traces,
)

THREE, SIX = Literal(3), Literal(6)


@traces("relu")
def relu(x: Traced) -> Traced:
    return where(x <= zero_beside(x), zero_beside(x), x)


@traces("leaky_relu")
def leaky_relu(x: Traced, negative_slope: Any = 0.01) -> Traced:
    return where(x > ZERO, x, x * negative_slope)


@traces("prelu")
def prelu(x: Traced, weight: Any) -> Traced:
    """A weight for each channel stands against axis 1."""
    slopes = operand(weight)
    item = (slopes.item[0], *[1] * (x.ndim - 2)) if math.prod(slopes.item) > 1 else ()
    return leaky_relu(x, reshaped(slopes, item))


@traces("hardtanh")
def hardtanh(x: Traced, min_val: Any = -1.0, max_val: Any = 1.0) -> Traced:
    low, high = operand(min_val), operand(max_val)
    return where(x <= low, low, where(x >= high, high, x))


@traces("sigmoid", "expit")
def sigmoid(x: Traced) -> Traced:
    # The exponential is of a number that is not positive, so no derivative overflows.
    negative = x < ZERO
    small = exp(where(negative, x, -x))
    return where(negative, small, ONE) / (ONE + small)


@traces("elu")
def elu(x: Traced, alpha: Any = ONE) -> Traced:
    return where(x > ZERO, x, expm1(x) * alpha)


@traces("gelu")
def gelu(x: Traced, approximate: str = "none") -> Traced:
    if approximate == "tanh":
        inner = tanh(Literal(math.sqrt(2 / math.pi)) * (x + Literal(0.044715) * x * x * x))
    elif approximate == "none":
        inner = erf(x * Literal(math.sqrt(0.5)))
    else:
        raise ValueError(f"approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return x * HALF * (ONE + inner)


@traces("softplus")
def softplus(x: Traced, beta: Any = ONE, threshold: Any = 20.0) -> Traced:
    scale = operand(beta)
    return where(x * scale > threshold, x, log1p(exp(x * scale)) / scale)


@traces("log_sigmoid", "logsigmoid")
def log_sigmoid(x: Traced) -> Traced:
    negative = x < ZERO
    return where(negative, x, ZERO) - log1p(exp(where(negative, x, -x)))


@traces("dropout")
def dropout(x: Traced, p: float = 0.5, training: bool = True) -> Traced:
    if training and p != 0:
        raise Untraceable("dropout during training")
    return x


relu6: Unary = traces("relu6")(lambda x: hardtanh(x, ZERO, SIX))
traces("hardsigmoid")(lambda x: relu6(x + THREE) / SIX)
traces("hardswish")(lambda x: x * relu6(x + THREE) / SIX)
traces("silu")(lambda x: x * sigmoid(x))
traces("mish")(lambda x: x * tanh(softplus(x)))
traces("tanhshrink")(lambda x: x - tanh(x))
traces("softsign")(lambda x: x / (ONE + abs(x)))
traces("celu")(lambda x, alpha=ONE: elu(x / alpha) * alpha)
traces("selu")(lambda x: Literal(1.0507009873554805) * elu(x, Literal(1.6732632423543772)))
