"""Functions for `edge`, `node` and reducers that need no Torch. They have Torch's signatures.

They also take real tensors, so that one kernel serves `reference()` and every kind of field.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from tiga import _trees
from tiga._families import NUMPY, find_family
from tiga.native import lifting
from tiga.native.tensor import NATIVE, Tensor, adopted
from tiga.tracing import traced


def _in_torch(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    torch = sys.modules["torch"]
    if name in ("maximum", "minimum", "atan2"):  # Torch takes no numbers here
        like = next(value for value in args if isinstance(value, torch.Tensor))
        args = tuple(value if find_family(value) else like.new_tensor(value) for value in args)
    if name in ("cross", "dot"):
        function = torch.linalg.cross if name == "cross" else torch.linalg.vecdot
    else:
        function = getattr(torch.nn.functional, name, None) or getattr(torch, name)
    keywords = {"axis": "dim", "keepdims": "keepdim"}
    return function(*args, **{keywords.get(key, key): value for key, value in kwargs.items()})


def _on_native(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("cumsum", "matmul"):
        keywords = {"dim" if key == "axis" else key: value for key, value in kwargs.items()}
        return getattr(Tensor, name)(*args, **keywords)
    if name == "linear":
        product = args[0] @ args[1].T
        bias = args[2] if len(args) > 2 else kwargs.get("bias")
        return product if bias is None else product + bias
    return lifting.lifted(name, *args, **kwargs)


def _function(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        given = _trees.leaves([list(args), kwargs])
        if any(type(value) is traced.Traced for value in given):
            return traced.call(name, *args, **kwargs)
        if any(getattr(value, "_marks", None) for value in given):
            args, kwargs = _trees.mapped(adopted, (args, kwargs))
            return _on_native(name, args, kwargs)
        family = next(filter(None, map(find_family, given)), None)
        if family is None:
            raise TypeError(f"tg.math.{name} needs a tensor among its arguments")
        if family is NUMPY:
            args, kwargs = _trees.mapped(
                lambda x: NATIVE.wrap(NUMPY.array(x)) if find_family(x) else x, (args, kwargs)
            )
            return _on_native(name, args, kwargs).to_numpy()
        return (_on_native if family is NATIVE else _in_torch)(name, args, kwargs)

    function.__name__ = function.__qualname__ = name
    return function


# Elementwise
abs = _function("abs")
acos = _function("acos")
asin = _function("asin")
atan = _function("atan")
atan2 = _function("atan2")
ceil = _function("ceil")
clamp = _function("clamp")
conj = _function("conj")
cos = _function("cos")
cosh = _function("cosh")
eq = _function("eq")
erf = _function("erf")
exp = _function("exp")
expm1 = _function("expm1")
floor = _function("floor")
isfinite = _function("isfinite")
isinf = _function("isinf")
isnan = _function("isnan")
lerp = _function("lerp")
log = _function("log")
log10 = _function("log10")
log1p = _function("log1p")
log2 = _function("log2")
logical_and = _function("logical_and")
logical_not = _function("logical_not")
logical_or = _function("logical_or")
maximum = _function("maximum")
minimum = _function("minimum")
pow = _function("pow")
reciprocal = _function("reciprocal")
round = _function("round")
rsqrt = _function("rsqrt")
sign = _function("sign")
sin = _function("sin")
sinh = _function("sinh")
sqrt = _function("sqrt")
square = _function("square")
tan = _function("tan")
tanh = _function("tanh")
where = _function("where")

# Activations
elu = _function("elu")
gelu = _function("gelu")
hardsigmoid = _function("hardsigmoid")
hardswish = _function("hardswish")
hardtanh = _function("hardtanh")
leaky_relu = _function("leaky_relu")
logsigmoid = _function("logsigmoid")
mish = _function("mish")
relu = _function("relu")
relu6 = _function("relu6")
selu = _function("selu")
sigmoid = _function("sigmoid")
silu = _function("silu")
softplus = _function("softplus")

# Along axes
amax = _function("amax")
amin = _function("amin")
cat = _function("cat")
cross = _function("cross")
cumsum = _function("cumsum")
dot = _function("dot")
linear = _function("linear")
log_softmax = _function("log_softmax")
logsumexp = _function("logsumexp")
matmul = _function("matmul")
mean = _function("mean")
norm = _function("norm")
normalize = _function("normalize")
softmax = _function("softmax")
stack = _function("stack")
sum = _function("sum")
