"""Matrix-free linear solvers, each of which runs as one compiled loop.

An operator is a function of a vector, or a kernel with its `graph` and the name of the `field` that
it multiplies. The same code runs on a GPU, on a paged graph, across ranks, and in `tg.export`. All
solvers are differentiable. They stop in silence at their bound, and do not guard against breakdown.
"""

import tiga as tg


def dot(left, right):
    """Over the rows of all ranks. The left vector is conjugated."""
    if left.ndim != 1 or left.shape != right.shape:
        raise ValueError(f"dot takes two vectors of one length, not {left.shape} and {right.shape}")
    return tg.all_reduce((left.conj() * right).sum())


def vector_norm(value):
    if value.dtype in (tg.complex64, tg.complex128):
        raise TypeError("vector_norm takes a real vector")
    return dot(value, value).sqrt()


def _problem(
    operator, rhs, graph=None, field=None, src=None, dst=None, edge=None, params=None, initial=None
):
    """The operator as a function, and the first guess."""
    if not isinstance(rhs, tg.Tensor) or rhs.ndim != 1:
        raise TypeError(f"rhs must be a tg.Tensor with one axis, but is {rhs!r}")
    start = tg.zeros_like(rhs) if initial is None else initial
    if not isinstance(operator, tg.MessagePassing):
        if any(option is not None for option in (graph, field, src, dst, edge, params)):
            raise TypeError("only a kernel takes graph, field, src, dst, edge and params")
        return operator, start
    if graph is None or field is None or graph.schema.num_src != graph.schema.num_dst:
        raise ValueError("a kernel needs a square graph, and the name of its field")
    src, dst = src or {}, dst or {}
    if field in src or field in dst:
        raise ValueError(f"{field!r} is the unknown, so it cannot also be given")

    def multiply(x):
        fields = {"src": {**src, field: x}, "dst": {**dst, field: x}, "edge": edge}
        return operator(graph=graph, **fields, **(params or {}))

    return multiply, start


def _squares(vector):
    return dot(vector, vector).real


def _iterate(state, step, iterations, tolerance, max_iterations):
    """The state starts with the solution, and ends with the square of the residual's norm."""
    if (iterations is None) != (tolerance is not None) or (tolerance is None) != (
        max_iterations is None
    ):
        raise ValueError("give either iterations, or both tolerance and max_iterations")
    if iterations is not None:
        return tg.repeat(state, step, iterations=iterations)[0]
    return tg.while_loop(
        state, lambda *now: now[-1].sqrt() > tolerance, step, max_iterations=max_iterations
    )[0]


def richardson(operator, rhs, *, iterations, relaxation=1.0, **binding):
    multiply, start = _problem(operator, rhs, **binding)
    return tg.repeat(start, lambda x: x + relaxation * (rhs - multiply(x)), iterations=iterations)


def cg(
    operator,
    rhs,
    *,
    iterations=None,
    tolerance=None,
    max_iterations=None,
    preconditioner=None,
    **binding,
):
    """For a Hermitian positive definite operator. `preconditioner` is a function of a vector."""
    multiply, start = _problem(operator, rhs, **binding)
    precondition = preconditioner or (lambda r: r)

    def step(x, r, p, rho, _):
        q = multiply(p)
        alpha = rho / dot(p, q)
        r = r - alpha * q
        z = precondition(r)
        next_rho = dot(r, z)
        return x + alpha * p, r, z + (next_rho / rho) * p, next_rho, _squares(r)

    r = rhs - multiply(start)
    z = precondition(r)
    return _iterate(
        (start, r, z, dot(r, z), _squares(r)), step, iterations, tolerance, max_iterations
    )


def bicgstab(operator, rhs, *, iterations=None, tolerance=None, max_iterations=None, **binding):
    """For any operator."""
    multiply, start = _problem(operator, rhs, **binding)
    shadow = rhs - multiply(start)

    def step(x, r, p, rho, _):
        v = multiply(p)
        alpha = rho / dot(shadow, v)
        s = r - alpha * v
        t = multiply(s)
        # If the half step has solved it, t is zero.
        length = dot(t, t)
        omega = dot(t, s) / tg.math.where(length == 0, 1, length)
        r = s - omega * t
        next_rho = dot(shadow, r)
        turned = r + (next_rho / rho) * (alpha / omega) * (p - omega * v)
        return x + alpha * p + omega * s, r, turned, next_rho, _squares(r)

    state = start, shadow, shadow, dot(shadow, shadow), _squares(shadow)
    return _iterate(state, step, iterations, tolerance, max_iterations)


def linear_solve(operator, rhs, *, method="cg", **options):
    stopping = {"iterations", "tolerance", "max_iterations"}
    methods = {
        "cg": (cg, stopping | {"preconditioner"}),
        "bicgstab": (bicgstab, stopping),
        "richardson": (richardson, {"iterations", "relaxation"}),
    }
    if method not in methods:
        raise ValueError(f"method is {method!r}, but must be one of {', '.join(methods)}")
    solver, own = methods[method]
    options = {name: value for name, value in options.items() if value is not None}
    if unsuited := options.keys() & (stopping | {"preconditioner", "relaxation"}) - own:
        raise ValueError(f"{method} does not take {', '.join(sorted(unsuited))}")
    if method == "richardson" and "iterations" not in options:
        raise ValueError("richardson needs iterations")
    return solver(operator, rhs, **options)
