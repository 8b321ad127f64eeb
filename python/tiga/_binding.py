"""Checks the fields and parameters of a kernel call."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tiga._families import Family, family_of
from tiga._function import SPACES
from tiga.graph import ROLES, Graph, Roles
from tiga.tracing.traced import FIELD_READS, Trace, Traced, unpacked

_MOST_BINDINGS = 256  # each size of graph makes one
_NO_FIELDS: Mapping[str, Any] = {}


class Fields:
    """The fields of a role, as attributes. Each is made from its name when it is first read."""

    def __init__(self, role: str, makers: Mapping[str, Callable[[], Any]]) -> None:
        self.__dict__["__of"] = role, makers

    def __getattr__(self, name: str) -> Any:
        role, makers = self.__dict__["__of"]
        if name not in makers:
            raise AttributeError(
                f"{role} has no field {name!r}; its fields are: {', '.join(makers) or 'none'}"
            )
        value = self.__dict__[name] = makers[name]()
        return value

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"the field {name!r} cannot be assigned to; use a local variable")

    __getitem__ = __getattr__


def makers_of(fields: Fields) -> Mapping[str, Callable[[], Any]]:
    makers: Mapping[str, Callable[[], Any]] = fields.__dict__["__of"][1]
    return makers


@dataclass(frozen=True)
class Binding:
    """Symbolic fields, which serve any call whose fields have the same names, dtypes and shapes."""

    family: Family | None
    of_edge: tuple[Fields, ...]  # the three arguments of edge()
    of_node: Fields


@contextlib.contextmanager
def bound(graph: Graph, src: Any, dst: Any, edge: Any, ndata: Any) -> Iterator[tuple[Graph, Roles]]:
    """One call: the graph of this rank's rows, and its fields."""
    if not isinstance(graph, Graph):
        raise TypeError(f"graph must be a tg.Graph, but is of type {type(graph).__name__}")
    graph = graph._now()
    with graph._own_rows() as rows:
        yield rows, graph._with_own_fields(roles_of(graph, src, dst, edge, ndata))


def roles_of(graph: Graph, src: Any, dst: Any, edge: Any, ndata: Any) -> Roles:
    if ndata is not None:
        if src is not None or dst is not None:
            raise TypeError("ndata cannot be combined with src or dst")
        if graph._counts[0] != graph._counts[1]:
            sources, rows, _ = graph._counts
            raise ValueError(
                f"ndata needs one set of nodes, not {sources} sources and {rows} destinations"
            )
        src = dst = ndata
    elif src is None or dst is None:
        raise TypeError(
            "a call needs ndata, or both src and dst; pass {} for a role without fields"
        )
    if edge is None:
        return src, dst, _NO_FIELDS
    if edge:
        graph._require_edge_order()
    return src, dst, edge


def checked_family(graph: Graph, roles: Roles) -> Family | None:
    """The family of the fields, after checking each of them."""
    first: tuple[Family, str] | None = None
    for role, fields, count, space in zip(ROLES, roles, graph._counts, SPACES, strict=True):
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
            raise TypeError(
                f"{role} must map names to tensors, but is of type {type(fields).__name__}"
            )
        for name, value in fields.items():
            what = f"the {role} field {name!r}"
            family = family_of(value, what)
            first = first or (family, what)
            if family is not first[0]:
                raise TypeError(
                    f"{what} is a {family.name} array, but {first[1]} a {first[0].name} one"
                )
            family.check(value, what)
            if (device := family.device(value)) != graph.device:
                raise ValueError(f"{what} is on {device}, but the graph is on {graph.device}")
            if tuple(value.shape[:1]) != (count,):
                holder = f"rank {graph._share.rank} owns" if graph._share else "the graph has"
                raise ValueError(
                    f"{what} has the shape {tuple(value.shape)}, but {holder} {count} {space}"
                )
    return first[0] if first else None


class Bindings:
    """What the calls of one kernel class have traced."""

    def __init__(self) -> None:
        self.leaves: dict[object, Traced] = {}
        self._known: dict[object, Binding] = {}

    def bind(self, graph: Graph, roles: Roles) -> tuple[Binding, list[Any]]:
        """The binding, and the fields in the order of its slots."""
        values = []
        words: list[object] = [graph._counts, graph._site.gpu]
        try:
            for fields in roles:
                for name, value in fields.items():
                    values.append(value)
                    place = getattr(value, "device", None), getattr(value, "layout", None)
                    words += name, type(value), value.dtype, value.shape, place
                words.append(None)
            return self._known[tuple(words)], values
        except (AttributeError, KeyError, TypeError, RuntimeError):
            pass  # the checks say what is wrong, if anything is
        binding = self._new(checked_family(graph, roles), roles)
        if len(self._known) >= _MOST_BINDINGS:
            self._known.clear()
        return self._known.setdefault(tuple(words), binding), values

    def _new(self, family: Family | None, roles: Roles) -> Binding:
        def fields(role: int, read: str | None) -> Fields:
            first_slot = sum(map(len, roles[:role]))
            makers = {}
            for slot, (name, value) in enumerate(roles[role].items(), first_slot):
                assert family is not None
                item, dtype = tuple(value.shape[1:]), family.check(value, name)
                leaf = slot, f"{ROLES[role]}.{name}", dtype, item, SPACES[role]
                makers[name] = functools.partial(self._field, family, leaf, read)
            return Fields(ROLES[role], makers)

        return Binding(family, tuple(map(fields, range(3), FIELD_READS)), fields(1, None))

    def _field(self, family: Family, leaf: tuple[Any, ...], read: str | None) -> Traced:
        return unpacked(Trace(family, self.leaves, []).leaf(*leaf), read)


@functools.lru_cache(maxsize=1024)
def _keywords(function: Callable[..., Any], positional: int) -> frozenset[str] | None:
    """The names that a method takes after its positional arguments, or None if it takes any."""
    parameters = list(inspect.signature(function).parameters.values())
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    return frozenset(
        each.name
        for index, each in enumerate(parameters)
        if each.kind is each.KEYWORD_ONLY
        or (index >= positional and each.kind is not each.VAR_POSITIONAL)
    )


def split_keywords(
    methods: Mapping[str, tuple[Callable[..., Any], int]], params: dict[str, Any]
) -> list[dict[str, Any]]:
    """Those for each method, which comes with the number of its positional arguments."""
    split = []
    for method, positional in methods.values():
        function = getattr(method, "__func__", method)
        names = _keywords(function, positional + (function is not method))
        split.append({key: value for key, value in params.items() if names is None or key in names})
    for key in params:
        if not any(key in taken for taken in split):
            listed = " nor ".join(f"{name}()" for name in methods)
            subject = f"neither {listed}" if len(methods) > 1 else "no method"
            raise TypeError(f"{subject} has a parameter {key!r}")
    return split


def split_parameters(
    edge: Callable[..., Any], node: Callable[..., Any], params: dict[str, Any]
) -> list[dict[str, Any]]:
    return split_keywords({"edge": (edge, 3), "node": (node, 2)}, params)
