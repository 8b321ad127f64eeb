"""Rewrites a function's `for` and `while` statements as calls of two helpers."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

HELPERS = "_tiga_loops"

_Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Loop = ast.For | ast.While


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes, and those under them that are not inside a scope of their own."""
    for node in nodes:
        yield node
        if not isinstance(node, _Scope | _Comprehension):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _assigned(nodes: Iterable[ast.AST]) -> list[str]:
    names = (
        node.id
        for node in _own_nodes(nodes)
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
    )
    return list(dict.fromkeys(names))


def _reads(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target


def _on_tensors(test: ast.expr) -> ast.expr:
    """`and`, `or` and `not` would ask a tensor for its truth."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return ast.copy_location(ast.UnaryOp(ast.Invert(), _on_tensors(test.operand)), test)
    if not isinstance(test, ast.BoolOp):
        return test
    joined, *rest = map(_on_tensors, test.values)
    for operand in rest:
        operator = ast.BitAnd() if isinstance(test.op, ast.And) else ast.BitOr()
        joined = ast.copy_location(ast.BinOp(joined, operator, operand), test)
    return joined


class _Rewriter:
    def __init__(self, function: ast.FunctionDef, file: str, has_limit: bool) -> None:
        self.file = file
        self.has_limit = has_limit
        self.bound = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        self.ended: set[str] = set()  # names that only the body of an earlier loop had
        self.shared = {
            name
            for node in _own_nodes(function.body)
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }

    def refuse(self, node: Any, why: str) -> NoReturn:
        raise SyntaxError(f"tg.jit: {why}", (self.file, node.lineno, node.col_offset + 1, None))

    def note(self, nodes: list[ast.AST]) -> None:
        for name in _reads(nodes):
            if name.id in self.ended:
                self.refuse(name, f"{name.id} is used after its loop, so assign it before that")
        self.bound.update(_assigned(nodes))
        self.ended -= self.bound

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in statements for new in self.statement(statement)]

    def statement(self, node: Any) -> list[Any]:
        if isinstance(node, _Loop):
            return self.loop(node)
        if isinstance(node, _Scope):
            return [node]
        fields = ("body", "handlers", "cases", "orelse", "finalbody")
        blocks = [field for field in fields if getattr(node, field, None)]
        inner = [each for field in blocks for each in getattr(node, field)]
        self.note(
            [part for part in ast.iter_child_nodes(node) if part not in inner] if inner else [node]
        )
        for field in blocks:
            setattr(node, field, self.block(getattr(node, field)))
        return [node]

    def split(self, loop: ast.For | ast.While) -> tuple[ast.expr | None, list[ast.stmt]]:
        """What must hold for a step, and the rest of the body."""
        test = loop.test if isinstance(loop, ast.While) else None
        first, *rest = loop.body
        if isinstance(test, ast.Constant):
            self.refuse(loop, "a while loop needs a condition on tensors")
        if test is not None and not self.has_limit:
            self.refuse(loop, "a while loop needs @tg.jit(max_iterations=...)")
        leaves = isinstance(first, ast.If) and not first.orelse
        if not (isinstance(first, ast.If) and leaves and [*map(type, first.body)] == [ast.Break]):
            return test, loop.body
        stays = ast.copy_location(ast.UnaryOp(ast.Not(), first.test), first)
        both = stays if test is None else ast.BoolOp(ast.And(), [test, stays])
        return ast.copy_location(both, first), rest

    def check(self, loop: ast.For | ast.While, body: list[ast.stmt]) -> None:
        if loop.orelse:
            self.refuse(loop, "a loop cannot have an else")
        for node in _own_nodes(body):
            if isinstance(node, ast.Break):
                self.refuse(node, "a loop can only be left by a leading `if condition: break`")
            if isinstance(node, ast.Continue | ast.Return | ast.Yield | ast.YieldFrom | ast.Await):
                self.refuse(node, f"a loop cannot have a {type(node).__name__.lower()}")

    def index_of(self, loop: ast.For) -> str:
        call = loop.iter
        is_range = isinstance(call, ast.Call) and getattr(call.func, "id", "") == "range"
        if not is_range or not isinstance(loop.target, ast.Name):
            self.refuse(loop, "a for loop must have one variable, and go over a range(...)")
        if loop.target.id in _assigned(loop.body):
            self.refuse(loop, f"the loop's variable {loop.target.id} cannot be assigned to")
        return loop.target.id

    def loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        index = [self.index_of(loop)] if isinstance(loop, ast.For) else []
        test, body = self.split(loop)
        tests: list[ast.AST] = [] if test is None else [test]
        read = {
            node.id
            for top in (*tests, *body)
            for node in ast.walk(top)
            if isinstance(node, ast.Name)
        }
        carried = [name for name in _assigned(body) if name in self.bound]
        if not carried:
            self.refuse(loop, "the loop changes no tensor that was assigned before it")
        if shared := self.shared.intersection(_assigned(body)):
            self.refuse(loop, f"a loop cannot assign to the global or nonlocal {min(shared)}")

        before = set(self.bound)
        self.note([loop.iter] if isinstance(loop, ast.For) else [])
        self.bound.update(index)
        self.ended -= self.bound
        self.note(tests)
        body = self.block(body)
        self.check(loop, body)
        self.ended |= (self.bound - before).union(index)
        self.bound = before.difference(index)

        state = ", ".join(carried) + ","
        taken = ", ".join([*carried, *(name for name in index if name in read)])
        helper = "run_range" if index else "run_while"
        made: Any = ast.parse(
            f"def _tiga_test({taken}): return None\n"
            f"def _tiga_body({taken}): return {state}\n"
            f"{state} = {HELPERS}.{helper}({carried!r}, ({state}), "
            f"{'_tiga_test' if tests else None}, _tiga_body, {bool(read.intersection(index))})"
        ).body
        for node in (node for statement in made for node in ast.walk(statement)):
            ast.copy_location(node, loop)
        if test is not None:
            made[0].body[0].value = _on_tensors(test)
        made[1].body[:0] = body
        if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            made[2].value.args += loop.iter.args
        return list(made)


def rewritten(function: types.FunctionType, helpers: object, has_limit: bool) -> Any:
    """The function, with loops that call `helpers.run_range` and `helpers.run_while`."""
    code = function.__code__
    try:
        lines, first_line = inspect.getsourcelines(code)
    except OSError:
        raise TypeError(
            f"tg.jit needs the source of {function.__name__}; without it, use tg.repeat, "
            "tg.while_loop and tg.program"
        ) from None
    is_indented = lines[0][0].isspace()
    tree = ast.parse("if True:\n" * is_indented + "".join(lines))
    ast.increment_lineno(tree, first_line - 1 - is_indented)
    definition = next(node for node in ast.walk(tree) if isinstance(node, _Scope))
    if not isinstance(definition, ast.FunctionDef):
        raise TypeError(f"tg.jit takes a plain function, which {function.__name__} is not")
    definition.body = _Rewriter(definition, code.co_filename, has_limit).block(definition.body)

    # It is compiled where its free variables and private names mean what they did.
    owner = ["_", *function.__qualname__.split(".")][-2]
    names = ", ".join([HELPERS, *code.co_freevars])
    setting: Any = ast.parse(
        f"class {owner if owner.isidentifier() else '_'}:\n def outer({names}): pass"
    )
    definition.decorator_list, definition.name = [], "_tiga_function"
    setting.body[0].body[0].body = [definition]
    made = compile(ast.fix_missing_locations(setting), code.co_filename, "exec")
    for name in (setting.body[0].name, "outer", definition.name):
        made = next(each for each in made.co_consts if getattr(each, "co_name", "") == name)

    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[HELPERS] = types.CellType(helpers)
    result = types.FunctionType(
        made.replace(co_name=code.co_name, co_qualname=code.co_qualname),
        function.__globals__,
        function.__name__,
        function.__defaults__,
        tuple(cells[name] for name in made.co_freevars),
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result
