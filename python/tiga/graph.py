"""Graphs."""

from __future__ import annotations

import contextlib
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tiga import _core, _rules, dtypes
from tiga._arguments import integer, path_bytes
from tiga._execution import pages_for
from tiga._families import NUMPY, Family, family_of, native_family
from tiga._function import Site, site_of
from tiga._rules import Rule
from tiga.distributed._shares import Placed, Share
from tiga.distributed.placement import ByDestination, ByOwner, DeviceMesh, GraphPlacement, Partition
from tiga.distributed.runtime import active_runtime
from tiga.dtypes import Device, DType
from tiga.native.tensor import Tensor, from_array
from tiga.stencil import Neighborhood

ROLES = "src", "dst", "edge"
Roles = tuple[Mapping[str, Any], Mapping[str, Any], Mapping[str, Any]]


@dataclass(frozen=True)
class GraphSchema:
    num_src: int
    num_dst: int
    origin: str
    lifecycle: str
    realization: str
    index_dtype: DType
    sorted_by_dst: bool


def _indices(value: Any, name: str, ndim: int = 1) -> tuple[_core.Array, DType]:
    family = family_of(value, name)
    dtype = family.check(value, name)
    if dtype.kind != "int":
        raise TypeError(f"{name} must be int32 or int64, but is {dtype.name}")
    if len(value.shape) != ndim:
        raise ValueError(f"{name} must have {ndim} axes, but has the shape {tuple(value.shape)}")
    return family.array(value), dtype


def _common_device(one: _core.Array, other: _core.Array) -> Device:
    devices = dtypes.device_of(one.gpu), dtypes.device_of(other.gpu)
    if devices[0] != devices[1]:
        raise ValueError(f"the two index arrays are on {devices[0]} and on {devices[1]}")
    return devices[0]


def _count(value: Any, name: str) -> int | None:
    return None if value is None else integer(value, name, 0, 1 << 31)


class Graph:
    """An immutable relation from sources to destinations. It has its own copy of the topology.

    Arrays that a graph gives back are native tensors on its device.
    """

    _origin, _realization = "explicit", "materialized_csr"
    _stored: _core.Graph | None = None  # if it has a store's fields
    _rule: Rule | None = None  # if it was made by one
    _placed: Placed | None = None
    _share: Share | None = None  # if this stands for one rank's rows of a placed graph

    def __init__(
        self,
        core: _core.Graph,
        index_dtype: DType = dtypes.int64,
        family: Family | None = None,
        order_is_open: bool = False,
        device: Device = dtypes.CPU,
    ) -> None:
        """Use one of the class methods."""
        if not isinstance(core, _core.Graph):
            raise TypeError("make a graph with Graph.from_csr, from_coo, read or the like")
        self._core = core
        self._counts = core.counts()
        if (ranges := core.ranges()) is not None:
            self._realization = (
                "implicit_dense" if ranges == self._counts[1] else "implicit_stencil"
            )
        self.device = device
        self._site = site_of(core, device)
        self._labels = core.labels()  # the ids of the two ends, and any weights
        self._names: Callable[[], list[bytes] | None] = core.names
        self._index_dtype = index_dtype if self._counts[2] < 1 << 31 else dtypes.int64
        self._family = family or native_family()  # of the result of a call without fields
        self._order_is_open = order_is_open  # whether edge fields could be in either of two orders

    def __reduce__(self) -> tuple[Any, ...]:
        ends = self._rule or _as_bytes(self._core.endpoints())
        labels = _as_bytes((*self._labels[:2], self._weights()))
        rest = self._index_dtype, self._order_is_open, self.placement, self.device, self._names()
        return _unpickled, (ends, labels, *rest), {"_origin": self._origin}

    def __deepcopy__(self, memo: object) -> Graph:
        return self

    @classmethod
    def from_csr(
        cls,
        row_ptr: Any,
        col_idx: Any,
        *,
        num_src: int | None = None,
        sorted_by_dst: bool = True,
        validate: Literal["basic", "full"] = "basic",
    ) -> Graph:
        """Destination `i` reads `col_idx[row_ptr[i]:row_ptr[i + 1]]`. All of it is checked."""
        if validate not in ("basic", "full"):
            raise ValueError(f"validate is {validate!r}, but must be 'basic' or 'full'")
        (starts, _), (ids, dtype) = _indices(row_ptr, "row_ptr"), _indices(col_idx, "col_idx")
        core = _core.Graph.from_csr(starts, ids, _count(num_src, "num_src"))
        device = _common_device(starts, ids)
        return storage.offloaded(cls(core, dtype, family_of(col_idx, "col_idx"), False, device))

    @classmethod
    def from_coo(
        cls,
        src: Any,
        dst: Any,
        *,
        num_src: int | None = None,
        num_dst: int | None = None,
        edge_order: Literal["input", "csr"] | None = None,
    ) -> Graph:
        """Edge `e` goes from `src[e]` to `dst[e]`.

        Edge fields are in that order ("input"), or stably sorted by destination ("csr"). Where the
        two differ, binding an edge field needs `edge_order`.
        """
        if edge_order not in (None, "input", "csr"):
            raise ValueError(f"edge_order is {edge_order!r}, but must be 'input' or 'csr'")
        (sources, dtype), (rows, _) = _indices(src, "src"), _indices(dst, "dst")
        counts = _count(num_src, "num_src"), _count(num_dst, "num_dst")
        core = _core.Graph.from_coo(sources, rows, *counts)
        core = core.in_row_order() if edge_order == "csr" else core
        order_is_open = edge_order is None and core.moves_edges()
        device = _common_device(sources, rows)
        return storage.offloaded(cls(core, dtype, family_of(src, "src"), order_is_open, device))

    @classmethod
    def from_edge_index(cls, edge_index: Any, *, num_nodes: int | None = None) -> Graph:
        """From PyG's (2, E) array of sources and destinations. Edge fields are in its order."""
        _indices(edge_index, "edge_index", 2)
        if edge_index.shape[0] != 2:
            raise ValueError(
                f"edge_index must have the shape (2, E), not {tuple(edge_index.shape)}"
            )
        nodes = _count(num_nodes, "num_nodes")
        family = family_of(edge_index, "edge_index")
        ends = (family.wrap(family.array(edge_index).row(at)) for at in (0, 1))
        return cls.from_coo(*ends, num_src=nodes, num_dst=nodes, edge_order="input")

    @classmethod
    def from_scipy(cls, matrix: Any) -> Graph:
        """Row `i` reads column `j` for each stored entry, so that a weighted sum is `matrix @ x`.

        Edge fields are in the order of `matrix.data`. The format must be CSR, CSC or COO.
        """
        form = getattr(matrix, "format", None)
        if form not in ("csr", "csc", "coo") or len(matrix.shape) != 2:
            raise TypeError(
                "from_scipy takes a SciPy matrix in the format csr, csc or coo, "
                f"but got a {type(matrix).__name__}"
            )
        rows, columns = matrix.shape
        if form == "coo":
            return cls.from_coo(
                matrix.col, matrix.row, num_src=columns, num_dst=rows, edge_order="input"
            )
        if form == "csc":
            return cls.from_csr(matrix.indptr, matrix.indices, num_src=rows).transpose()
        return cls.from_csr(matrix.indptr, matrix.indices, num_src=columns)

    @classmethod
    def regular(cls, num_nodes: int, degree: int, *, device: Any = "cpu") -> Graph:
        """Destination `i` reads the sources `(i * degree + k) % num_nodes`."""
        core = _core.Graph.regular(_count(num_nodes, "num_nodes"), _count(degree, "degree"))
        return storage.offloaded(cls(core, device=dtypes.chosen(device)))

    @classmethod
    def dense(
        cls,
        num_src: int,
        num_dst: int | None = None,
        *,
        device: Any = None,
        index_dtype: Any = dtypes.int64,
    ) -> Graph:
        """Every destination reads every source. No edge is stored."""
        return cls._by_rule(_rules.dense(num_src, num_dst), device, index_dtype, "cartesian")

    @classmethod
    def triangular(
        cls, num_entities: int, *, device: Any = None, index_dtype: Any = dtypes.int64
    ) -> Graph:
        """Destination `i` reads the sources from 0 to `i`. No edge is stored."""
        rule = _rules.sequences([0, integer(num_entities, "num_entities", 0, 1 << 31)], True)
        return cls._by_rule(rule, device, index_dtype, "lower_triangular")

    @classmethod
    def _by_rule(
        cls, rule: Rule, device: Any, index_dtype: Any = dtypes.int64, origin: str = "explicit"
    ) -> Graph:
        if (dtype := dtypes.named(index_dtype)).kind != "int":
            raise TypeError(f"index_dtype must be int32 or int64, but is {dtype.name}")
        graph = cls(rule.build(), dtype, device=dtypes.chosen(device))
        graph._rule, graph._origin = rule, origin
        return storage.offloaded(graph)

    @classmethod
    def cu_seqlens(cls, cu_seqlens: Any, *, causal: bool = True) -> Graph:
        """Packed sequences, from where each starts and the last ends. No edge is stored.

        A position reads its own sequence up to itself, or without `causal` all of it.
        """
        bounds, dtype = _indices(cu_seqlens, "cu_seqlens")
        rule = _rules.sequences(memoryview(bounds.to(None)).tolist(), causal)
        graph = cls._by_rule(rule, dtypes.device_of(bounds.gpu), dtype)
        graph._family = family_of(cu_seqlens, "cu_seqlens")
        return graph

    @classmethod
    def stencil(
        cls,
        dims: tuple[int, ...],
        offsets: Sequence[Sequence[int]] | Neighborhood | None = None,
        *,
        periodic: bool = False,
        device: Any = "cpu",
    ) -> Graph:
        """Each cell of a row-major grid reads those at `offsets`, in order. No edge is stored.

        A source outside the grid is left out, or with `periodic` wraps around.
        """
        return cls._by_rule(_rules.stencil(dims, offsets, periodic), device)

    @classmethod
    def radius(
        cls,
        positions: Any,
        cutoff: Any,
        *,
        exclude_self: bool | None = True,
        fields: Mapping[str, Any] | None = None,
        metric: Callable[..., Any] | None = None,
        select: Callable[..., Any] | None = None,
        periodic: Any = None,
    ) -> Graph:
        """Each point reads all that are at most `cutoff` away, as they lie at each call.

        An edge has the fields `displacement`, from its destination to its source, and `distance`.
        `periodic` has a box's lengths or a cell's vectors as rows, and every image counts.
        """
        from tiga.geometry.radius import WithinRadius

        return WithinRadius(positions, cutoff, exclude_self, fields, metric, select, periodic)

    @classmethod
    def knn(
        cls, positions: Any, k: int, *, candidates: Any = None, exclude_self: bool | None = None
    ) -> Graph:
        """Each point reads its `k` nearest `candidates`, or other points. See `radius`."""
        from tiga.geometry.nearest import NearestGraph

        return NearestGraph(positions, k, candidates, exclude_self)

    @classmethod
    def cat(cls, graphs: Sequence[Graph]) -> Graph:
        """The graphs one after another, with their ids offset and their edge fields joined."""
        if not isinstance(graphs, list | tuple) or not all(isinstance(g, Graph) for g in graphs):
            raise TypeError("cat takes a list or a tuple of graphs")
        if any(graph.is_distributed for graph in graphs):
            raise ValueError("cat takes graphs without a placement; place its result")
        if not graphs:
            raise ValueError("cat needs at least one graph")
        if any(graph.device != graphs[0].device for graph in graphs):
            raise ValueError("cat takes graphs that are on one device")
        joined = cls(
            _core.Graph.cat([graph._core for graph in graphs]),
            max((graph._index_dtype for graph in graphs), key=lambda dtype: dtype.itemsize),
            graphs[0]._family,
            any(graph._order_is_open for graph in graphs),
            graphs[0].device,
        )
        if all(rules := tuple(graph._rule for graph in graphs)):
            joined._rule = Rule("cat", rules)
        return storage.offloaded(joined)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        format: Literal["edgelist", "mtx", "metis", "dimacs", "pace", "hdf5"] | None = None,
        as_: Literal["graph", "matrix"] = "graph",
        undirected: bool = False,
        vertices: str | os.PathLike[str] | None = None,
        columns: str | Sequence[str | int] = (),
        weights: bool = True,
        names: bool = False,
        header: bool | None = None,
        device: Any = "cpu",
    ) -> Graph:
        """Reads or generates what `tiga-run` does, with its options. Edges are in CSR order."""
        if as_ not in ("graph", "matrix"):
            raise ValueError(f"as_ is {as_!r}, but must be 'graph' or 'matrix'")
        chosen = columns.split(",") if isinstance(columns, str) else list(map(str, columns))
        name, listed = path_bytes(path), path_bytes(vertices or "")
        target = dtypes.chosen(device)
        core = _core.Graph.read(
            name, format or "", as_ == "matrix", undirected, weights, chosen, listed, names, header
        )
        for warning in core.warnings():
            warnings.warn(warning, stacklevel=2)
        order_is_open = os.path.isdir(name) and _core.Store.open(name).order_is_open
        graph = cls(core, order_is_open=order_is_open, device=target)
        graph._stored = core
        return storage.offloaded(graph)

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, device: Any = "cpu") -> Graph:
        """A store as a paged graph, whose edges and fields are read as calls need them."""
        return storage.open_graph(path, device)

    def _like(self, core: _core.Graph, device: Device | None = None) -> Graph:
        return Graph(
            core, self._index_dtype, self._family, self._order_is_open, device or self.device
        )

    def _now(self) -> Graph:
        """The graph that a call runs on."""
        return self

    def _with_own_fields(self, roles: Roles) -> Roles:
        """A call's fields, with any that `_for_edge_function` needs."""
        return roles

    def _for_edge_function(self, *fields: Any) -> tuple[Any, ...]:
        """What `edge` is given for the fields of the three roles."""
        return fields

    def _weights(self) -> Any:
        return self._labels[2]

    def _on(self, device: Device) -> Graph:
        """The same graph, with its ids and fields."""
        graph = self._like(self._core, device)
        graph._labels, graph._names, graph._stored = self._labels, self._names, self._stored
        graph._rule, graph._origin = self._rule, self._origin
        return graph

    def _call_site(self, **paging: Any) -> Site:
        return self._site.with_pages(pages_for(**paging)) if self._site.pages else self._site

    def _tensor(self, array: _core.Array, requires_grad: bool = False) -> Tensor:
        return from_array(array.to(self.device.gpu), requires_grad)

    def to(self, device: Any) -> Graph:
        """The same graph, for fields on `device`. A GPU gets its edges in the first call."""
        target = dtypes.chosen(device)
        if target == self.device:
            return self
        if self.is_distributed:
            raise ValueError("a placed graph cannot move; call to() before halo()")
        graph = self._on(target)
        if graph._family is NUMPY:  # which has no arrays on a GPU
            graph._family = native_family()
        return graph

    def transpose(self) -> Graph:
        """The same edges with their ends swapped. One edge field serves both graphs."""
        graph = self._like(self._core.transposed())
        source_ids, ids, weights = *self._labels[:2], self._weights()
        graph._labels, graph._names = (ids, source_ids, weights), self._names
        graph._rule = self._rule and Rule("transposed", (self._rule,))
        graph._placed = self._placed and self._placed.transposed(graph._core)
        return graph

    def halo(
        self,
        mesh: DeviceMesh,
        *,
        partition: Partition | None = None,
        depth: int | Literal["auto"] = "auto",
    ) -> Graph:
        """The same graph, spread over `mesh`. Inside a runtime, calls take this rank's rows.

        It does not communicate. The first use in a runtime does, and all ranks must make it.
        """
        placement = GraphPlacement(mesh, ByDestination() if partition is None else partition, depth)
        return self._placed_by(placement)

    def _placed_by(self, placement: GraphPlacement) -> Graph:
        graph = self._on(self.device)
        graph._placed = self._placement(placement)
        if isinstance(placement.partition, ByOwner):
            graph._placed.parts()  # it checks the owners
        return graph

    def _placement(self, placement: GraphPlacement) -> Placed:
        return Placed(placement, self._core, self.device)

    @classmethod
    def from_local_csr(cls, row_ptr: Any, col_idx: Any, *, num_src: int | None = None) -> Graph:
        """Collective. A placed graph of each rank's rows in turn, with global ids in `col_idx`.

        With a `num_src` that is not the number of all rows, the sources are split evenly.
        """
        runtime = active_runtime()
        with runtime._collective() as job:
            (starts, _), (ids, dtype) = _indices(row_ptr, "row_ptr"), _indices(col_idx, "col_idx")
            sources = None if num_src is None else integer(num_src, "num_src", 0)
            device = _common_device(starts, ids)
            core = _core.join_rows(job, starts, ids, sources)
        graph = _SpreadGraph(core.whole_counts(), dtype, family_of(col_idx, "col_idx"), device)
        graph._placed = Placed.of_own_rows(runtime, core, device)
        return graph

    @property
    def placement(self) -> GraphPlacement | None:
        return None if self._placed is None else self._placed.placement

    @property
    def is_distributed(self) -> bool:
        return self._placed is not None

    def _own_share(self) -> Share:
        if self._placed is None:
            raise ValueError("the graph has no placement; make one with graph.halo(mesh)")
        return self._placed.share()

    def _of_share(self, core: _core.Graph) -> Graph:
        return Graph(core, self._index_dtype, self._family, False, self.device)

    @contextlib.contextmanager
    def _own_rows(self) -> Iterator[Graph]:
        """One call with the graph that this rank's fields belong to."""
        if self._placed is None:
            yield self
            return
        share = self._placed.share()
        if share.graph is None:
            share.graph = self._of_share(share.core)
            share.graph._site, share.graph._share = share.site, weakref.proxy(share)
        with share.site.runtime()._collective():
            yield share.graph

    @property
    def owned_ids(self) -> Tensor:
        """This rank's destinations, in the ascending order of its fields' rows."""
        return self._tensor(self._own_share().core.labels()[1])

    @property
    def owned_source_ids(self) -> Tensor:
        """The same for the sources, which are others only in a bipartite graph."""
        return self._tensor(self._own_share().core.labels()[0])

    def shard(self, x: Any) -> Any:
        """A copy of this rank's rows of a field of all destinations, or of all sources."""
        of_sources = tuple(getattr(x, "shape", ())[:1]) == self._counts[:1]
        return self._own_share().shard(x, 0 if of_sources else 1)

    def shard_edges(self, w: Any) -> Any:
        """A copy of this rank's rows of a field of all edges, in the graph's edge order."""
        self._require_edge_order()
        return self._own_share().shard(w, 2)

    def unshard(self, y: Any, role: Literal["src", "dst"] = "dst") -> Any:
        """Collective. The whole field, on every rank, from each one's rows."""
        share = self._own_share()
        with share.site.runtime()._collective():
            if role not in ("src", "dst"):
                raise ValueError(f"role is {role!r}, but must be 'src' or 'dst'")
            return share.unshard(y, 0 if role == "src" else 1)

    def _require_edge_order(self) -> None:
        if self._order_is_open:
            raise ValueError(
                "from_coo sorted this graph's edges, so it must be told the order of edge fields: "
                "edge_order='input' for that of src and dst, or edge_order='csr' for the sorted one"
            )

    @property
    def schema(self) -> GraphSchema:
        sources, destinations, _ = self._counts
        kind = self._origin, "static", self._realization
        return GraphSchema(sources, destinations, *kind, self._index_dtype, True)

    @property
    def num_edges(self) -> int:
        return self._counts[2]

    def resolve_csr(self) -> tuple[Tensor, Tensor]:
        """Copies of `row_ptr` and `col_idx`. A graph that stores no edges lists them for it."""
        starts, ids = self._core.csr(self._index_dtype.name)
        return self._tensor(starts), self._tensor(ids)

    @property
    def edge_ids(self) -> Tensor:
        """The row of an edge field for each position of `col_idx`."""
        return self._tensor(self._core.edge_ids())

    @property
    def ids(self) -> Tensor | list[str]:
        """The id or the name that each destination has in the graph's file, or else its number."""
        if (names := self._names()) is not None:
            return [name.decode(errors="surrogateescape") for name in names]
        ids = self._labels[1]
        if self._counts[1] and memoryview(ids)[-1] < 0:
            raise OverflowError("the graph has ids of 2^63 or more, which do not fit int64")
        return self._tensor(ids)

    def fields(
        self, role: Literal["src", "dst", "edge"], *, requires_grad: bool | None = None
    ) -> dict[str, Tensor]:
        """A store's fields, still on disk, or a file's float64 weights as the edges' "weight"."""
        if role not in ROLES:
            raise ValueError(f"role is {role!r}, but must be 'src', 'dst' or 'edge'")
        return {
            name: from_array(
                array if array.on_disk else array.to(self.device.gpu), bool(requires_grad)
            )
            for of, name, array in self._field_arrays()
            if of == role
        }

    def _field_arrays(self) -> list[tuple[str, str, _core.Array]]:
        stored = _core.stored_fields(self._stored, self.device.gpu) if self._stored else []
        weights = self._labels[2]
        return stored or ([] if weights is None else [("edge", "weight", weights)])

    def paged_page(self, begin: int, end: int) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        """The same as `paged_rows`, and the position of the first edge."""
        raise TypeError("only a graph from tg.load or Graph.open has pages")

    def paged_rows(self, begin: int, end: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The `row_ptr`, from 0, and the `col_idx` of some destinations of a paged graph."""
        return self.paged_page(begin, end)[:2]

    def degree_bounds(self) -> tuple[int, int]:
        """The least and the greatest number of edges into a destination."""
        return self._core.degree_bounds()

    def degree_statistics(self) -> tuple[int, int, int]:
        """Those bounds, and the number of edges."""
        return (*self.degree_bounds(), self.num_edges)

    def degree_histogram(self) -> tuple[int, ...]:
        """How many destinations have each number of edges, from 0 to the greatest."""
        return tuple(self._core.degree_histogram())

    def fixed_degree(self) -> int | None:
        least, most = self.degree_bounds()
        return least if least == most else None

    def source_index_span_ratio(self, samples: int = 4096) -> float:
        """The mean distance between an edge's two ids, over the larger number of nodes."""
        if not _count(samples, "samples"):
            raise ValueError("samples must be positive")
        return self._core.mean_span(samples) / max(*self._counts[:2], 1)

    def explain(self) -> str:
        schema, placed = self.schema, self.placement
        halo = f", halo={placed.partition} over {placed.mesh}" if placed else ""
        return (
            f"Graph(origin={schema.origin}, lifecycle={schema.lifecycle}, "
            f"realization={schema.realization}, src={schema.num_src:,}, dst={schema.num_dst:,}, "
            f"edges={self.num_edges:,}, device={self.device}{halo})"
        )

    __repr__ = explain


class _SpreadGraph(Graph):
    """One that no rank has whole."""

    def __init__(
        self, counts: tuple[int, int, int], index_dtype: DType, family: Family, device: Device
    ) -> None:
        self.device = device
        self._counts = counts
        self._index_dtype = index_dtype if counts[2] < 1 << 31 else dtypes.int64
        self._family = family
        self._order_is_open = False

    def _refuse(self) -> Any:
        raise ValueError("this needs the whole graph, and from_local_csr gave no rank all of it")

    _core = _labels = _names = property(_refuse)


def _as_bytes(arrays: Sequence[_core.Array | None]) -> list[bytes | None]:
    return [None if array is None else bytes(memoryview(array)) for array in arrays]


def _unpickled(
    ends: list[bytes] | Rule,
    labels: list[Any],
    dtype: DType,
    order_is_open: bool,
    placement: GraphPlacement | None = None,
    device: Device = dtypes.CPU,
    names: list[bytes] | None = None,
) -> Graph:
    def array(data: bytes, letter: Any = "q") -> _core.Array:
        return _core.Array.view(memoryview(data).cast(letter))

    source_ids, ids = map(array, labels[:2])
    if isinstance(ends, Rule):
        rule, core = ends, ends.build()
    else:
        counts = source_ids.shape[0], ids.shape[0]
        rule, core = None, _core.Graph.from_coo(array(ends[0]), array(ends[1]), *counts)
    graph = Graph(core, dtype, None, order_is_open, device)
    graph._rule = rule
    graph._labels = source_ids, ids, None if labels[2] is None else array(labels[2], "d")
    graph._names = lambda: names
    graph._placed = Placed(placement, core, device) if placement else None
    return graph


# It builds on Graph, and the constructors on it.
from tiga import storage  # noqa: E402
