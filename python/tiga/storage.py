"""Graphs and tensors on disk."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import errno
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiga import _core, dtypes
from tiga._arguments import integer, path_bytes
from tiga._execution import active, size_in_bytes
from tiga._families import family_of, native_family
from tiga._function import site_of
from tiga.distributed._shares import PlacedStore
from tiga.distributed.placement import ByDestination, GraphPlacement
from tiga.dtypes import Device
from tiga.graph import ROLES, Graph
from tiga.native.tensor import Tensor, from_array

PathName = str | os.PathLike[str]

_offload_above: contextvars.ContextVar[int | None] = contextvars.ContextVar("ram", default=None)


class PagedGraph(Graph):
    """A graph whose edges stay in a store. What is not a call or a page reads them all, once."""

    _realization = "paged_csr"

    def __init__(self, store: _core.Store, device: Device) -> None:
        self.device = device
        self._store = store
        self._paged = store.paged()
        self._counts = self._paged.counts()
        self._labels = self._paged.labels()
        self._names = self._paged.names
        self._stored = self._paged
        self._index_dtype = dtypes.named(store.index_dtype)
        self._family = native_family()
        self._order_is_open = store.order_is_open
        self._site = site_of(self._paged, device)

    @functools.cached_property
    def _core(self) -> Any:  # type: ignore[override]
        return self._store.whole()

    def _weights(self) -> Any:
        return self._core.labels()[2]

    def _on(self, device: Device) -> Graph:
        graph = copy.copy(self)
        graph.device, graph._site = device, site_of(self._paged, device)
        return graph

    def __copy__(self) -> PagedGraph:
        graph = object.__new__(PagedGraph)
        vars(graph).update(vars(self))
        return graph

    def _placement(self, placement: GraphPlacement) -> Any:
        in_ranges = type(placement.partition) is ByDestination
        if (
            in_ranges
            and len(placement._team(0)) == placement.mesh.size
            and not self._store.moves_edges()
        ):
            return PlacedStore(placement, self._store, self._counts, self.device)
        return super()._placement(placement)

    def paged_page(self, begin: int, end: int) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        rows = self._counts[1]
        first = integer(begin, "begin", 0, rows + 1)
        starts, sources = self._store.page(first, integer(end, "end", first, rows + 1))
        return tuple(start - starts[0] for start in starts), tuple(sources), starts[0]


def _existing(path: PathName) -> bytes:
    os.stat(encoded := path_bytes(path))
    return encoded


def _vacant(path: PathName, overwrite: bool) -> bytes:
    encoded = path_bytes(path)
    if not encoded:
        raise ValueError("the path is empty")
    if os.path.lexists(encoded) and not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return encoded


def open_graph(path: PathName, device: Any) -> Graph:
    _existing(Path(path, "manifest.json"))
    return PagedGraph(_core.Store.open(path_bytes(path)), dtypes.chosen(device))


def load(path: PathName, *, device: Any = "cpu") -> Any:
    """A directory opens as a paged graph, and a file as a tensor that is read when it is used."""
    if os.path.isdir(_existing(path)):
        return open_graph(path, device)
    array, version = _core.open_snapshot(path_bytes(path), dtypes.chosen(device).gpu)
    tensor = from_array(array)
    tensor.version, tensor._backing = version, "snapshot"
    return tensor


def _field_arrays(graph: Graph, fields: Mapping[str, Mapping[str, Any]]) -> list[Any]:
    arrays = []
    for role, named in fields.items():
        if role not in ROLES:
            raise ValueError(f"fields has the role {role!r}, but takes 'src', 'dst' and 'edge'")
        if role == "edge" and named:
            graph._require_edge_order()
        for name, value in named.items():
            family = family_of(value, what := f"the {role} field {name!r}")
            family.check(value, what)
            arrays.append(
                (role, name, value._stored() if type(value) is Tensor else family.array(value))
            )
    return arrays


def save(
    value: Any,
    path: PathName,
    *,
    fields: Mapping[str, Mapping[str, Any]] | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a tensor as a snapshot, or a graph as a store. Either appears whole or not at all."""
    if isinstance(value, Tensor):
        if fields is not None:
            raise ValueError("only a graph is saved with fields")
        _core.write_snapshot(_vacant(path, overwrite), value._stored(), value.version, overwrite)
        return
    if not isinstance(value, Graph):
        raise TypeError(f"save takes a tg.Graph or a tg.Tensor, not a {type(value).__name__}")
    if value.schema.lifecycle != "static":
        raise TypeError("a radius or kNN graph has no fixed edges to save; save its positions")
    if overwrite:
        raise ValueError("a store is never overwritten")
    if isinstance(value, PagedGraph):
        arrays = _field_arrays(value, fields or {})
        value._store.save(_vacant(path, False), arrays)
        return
    given = _field_arrays(value, fields or {})
    replaced = {(role, name) for role, name, _ in given}
    own = [field for field in value._field_arrays() if field[:2] not in replaced]
    ids = value._labels[1] if value._counts[1] >= value._counts[0] else value._labels[0]
    _core.save_graph(
        value._core,
        _vacant(path, False),
        value._index_dtype.name,
        value._order_is_open,
        ids,
        value._names(),
        own + given,
    )


def named_spill(name: str) -> Path:
    if not isinstance(name, str) or name[:1] in ("", ".") or set(name) & set("/\\"):
        raise ValueError(f"the name {name!r} is empty, starts with a dot or has a slash")
    return Path(
        os.environ.get("TIGA_SPILL_DIR") or Path.home() / ".cache/tiga/spill", f"{name}.gfspill"
    )


def from_disk(name: str) -> Tensor:
    """The tensor that `Tensor.disk(name=name)` wrote."""
    tensor: Tensor = load(named_spill(name))
    return tensor


@contextlib.contextmanager
def auto_offload(ram: int) -> Iterator[None]:
    """Within it, a new graph whose CSR arrays exceed `ram` bytes moves to disk and is paged."""
    token = _offload_above.set(integer(ram, "ram", 0))
    try:
        yield
    finally:
        _offload_above.reset(token)


def offloaded(graph: Graph) -> Graph:
    """The graph itself, unless it is too large for `auto_offload`."""
    limit = _offload_above.get()
    if limit is None and (text := os.environ.get("TIGA_GRAPH_RAM_BUDGET")):
        limit = size_in_bytes(text, "TIGA_GRAPH_RAM_BUDGET")
    _, rows, edges = graph._counts
    if graph._realization == "implicit_dense":  # whose store would grow with the square of its size
        return graph
    if limit is None or (rows + 1 + edges) * graph._index_dtype.itemsize <= limit:
        return graph
    spills = (active.scope and active.scope.spill_dir) or os.environ.get("TIGA_SPILL_DIR")
    if spills:
        os.makedirs(spills, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="tiga-", dir=spills or None)
    try:
        save(graph, Path(folder, "graph.gfg"))
        paged = open_graph(Path(folder, "graph.gfg"), graph.device)
    finally:
        shutil.rmtree(folder)  # the open files last as long as the graph, and no kill leaves them
    paged._family = graph._family
    return paged
