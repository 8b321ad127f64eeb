"""Graphs as h5py writes them: SciPy's and NumPy's result, or a message with the cause."""

import gzip

import h5py
import numpy as np
import pytest
import scipy.sparse as sp

MATRIX = sp.csr_array(np.array([[0, 2, 0, 3], [0, 0, 0, 0], [5, 0, 7, 11], [0, 0, 0, 0]]))
X = np.array([1, 100, 10**4, 10**6])
COO, CSC = MATRIX.tocoo(), MATRIX.tocsc()
ROWS = {"indptr": MATRIX.indptr, "indices": MATRIX.indices, "data": MATRIX.data}
COLUMNS = {"indptr": CSC.indptr, "indices": CSC.indices, "data": CSC.data}
EDGES = {"source": COO.row, "target": COO.col, "weight": COO.data}
EDGE_INDEX = np.vstack([COO.row, COO.col])


def save(tiga, content, name="g.h5", group="/", **storage):
    """A key that starts with @ is an attribute, and a function makes its own dataset."""
    with h5py.File(tiga.folder / name, "a") as file:
        place = file.require_group(group)
        for key, value in content.items():
            if key.startswith("@"):
                place.attrs[key[1:]] = value
            elif callable(value):
                value(place, key)
            elif storage:
                place.create_dataset(key, data=value, **storage)
            else:
                place[key] = value
    return name


def product(tiga, name, *options, x=X, **more):
    np.save(tiga.folder / "x.npy", x)
    ids, values = tiga.result("propagate", name, "--input", "x=x.npy", *options, **more)
    assert ids == list(range(len(ids)))
    return values.tolist()


def info(tiga, *arguments, **more):
    lines = tiga("info", *arguments, **more).stdout.splitlines()
    return {line[:12].strip(): line[12:] for line in lines}


MATRICES = {
    "bare": ROWS,
    "synonyms": {"row_ptr": MATRIX.indptr, "col_idx": MATRIX.indices, "Values": MATRIX.data},
    "shape dataset": ROWS | {"shape": [4, 4], "format": np.bytes_("csr")},
    "h5sparse": COLUMNS | {"@h5sparse_format": "csc", "@h5sparse_shape": (4, 4)},
    "anndata": COLUMNS | {"@encoding-type": "csc_matrix", "@shape": (4, 4)},
    "csc attribute": COLUMNS | {"@format": np.bytes_("CSC")},
    "csc dataset": COLUMNS | {"format": "csc"},
    "csc names": {"colptr": CSC.indptr, "row": CSC.indices, "data": CSC.data},
    "csc indices": {"indptr": CSC.indptr, "row_ind": CSC.indices, "data": CSC.data},
    "coo": {"row": COO.row, "col": COO.col, "data": COO.data, "@shape": (4, 4)},
}


@pytest.mark.parametrize("kind", MATRICES)
def test_matrices_follow_as(tiga, ranks, kind):
    name = save(tiga, MATRICES[kind])
    assert product(tiga, name, ranks=ranks) == (MATRIX @ X).tolist()
    assert product(tiga, name, "--as", "graph", ranks=ranks) == (X @ MATRIX).tolist()


LISTS = {
    "arrays": EDGES,
    "synonyms": {"src_ids": COO.row, "Targets": COO.col, "w": COO.data[:, None], "data/x": X},
    "edge_index": {"edge_index": EDGE_INDEX, "edge_weight": COO.data, "num_nodes": 4},
    "pairs": {"edges": EDGE_INDEX.T, "weights": COO.data, "elsewhere": h5py.ExternalLink("a", "b")},
}


@pytest.mark.parametrize("kind", LISTS)
def test_edges_go_from_source_to_target(tiga, ranks, kind):
    name = save(tiga, LISTS[kind])
    assert product(tiga, name, "--as", "matrix", ranks=ranks) == (X @ MATRIX).tolist()


@pytest.mark.parametrize(
    ("ids", "weights"), [("u1", "f2"), (">i2", ">f4"), (">u4", "i1"), (">i8", "?"), ("u8", ">f8")]
)
def test_types(tiga, ids, weights):
    content = {key: value.astype(weights if key == "data" else ids) for key, value in ROWS.items()}
    name = save(tiga, content, compression="gzip", shuffle=True, fletcher32=True, chunks=(2,))
    assert product(tiga, name) == (MATRIX.toarray().astype(weights).astype(float) @ X).tolist()


def test_groups_formats_and_chosen_datasets(tiga, ranks):
    forward, backward = (X @ MATRIX).tolist(), (MATRIX @ X).tolist()
    save(tiga, EDGES, "g.hdf5", "a/b")
    assert product(tiga, "g.hdf5:/a/b", ranks=ranks) == forward
    assert "it has 'a/'. Name a group" in tiga.error("info", "g.hdf5")
    assert "is not a group" in tiga.error("info", "g.hdf5:/a/b/source")
    assert "already reads" in tiga.error("info", "g.hdf5:/a/b", "--report", "g.hdf5")
    assert "num_nodes keeps" in tiga.error("info", "g.hdf5:/a/b", "--vertices", "x.npy")

    save(tiga, EDGES | ROWS | {"edge_index": EDGE_INDEX, "row": COO.row}, "g.h5ad", "all")
    assert "say --format hdf5" in tiga.error("info", "g.h5ad")
    every = "g.h5ad:/all", "--format", "hdf5", "--columns"
    assert product(tiga, *every, "target,row,data") == backward
    assert product(tiga, *every, "indptr,indices,weight") == backward
    assert product(tiga, *every, "edge_index,data") == forward
    assert product(tiga, *every, "row,target") == (X @ (MATRIX != 0)).tolist()
    assert "no dataset 'q'" in tiga.error("info", *every, "row,q")
    assert "--columns takes" in tiga.error("info", *every, "row")


def test_vertices_of_edge_arrays(tiga, ranks):
    ids = np.array([3, 2**53 + 1, 2**64 - 1], np.uint64)
    name = save(tiga, {"src": ids[[0, 1, 0]], "dst": ids[[1, 2, 2]]}, "sparse.h5")
    found, sums = tiga.result("propagate", name, ranks=ranks)
    assert (found, sums.tolist()) == (ids.tolist(), [0, 1, 2])
    name = save(tiga, {"src": [1], "dst": [2], "@num_nodes": 4})
    assert product(tiga, name, "--undirected", ranks=ranks) == [0, X[2], X[1], 0]
    name = save(tiga, {"src": [], "dst": [], "weight": [], "@num_nodes": 4}, "empty.h5")
    assert product(tiga, name, ranks=ranks) == [0] * 4


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_rectangular_and_complex(tiga, ranks, form):
    matrix = MATRIX[:3].asformat(form)
    content = {"indptr": matrix.indptr, "indices": matrix.indices, "data": matrix.data * 1j}
    name = save(tiga, content | {"@shape": (3, 4), "@format": form})
    for meaning, sizes in {"matrix": ["3", "4", "5"], "graph": ["4", "3", "5"]}.items():
        shown = info(tiga, name, "--as", meaning, ranks=ranks)
        assert [shown["vertices"], shown["sources"], shown["edges"]] == sizes
    assert "does not hold real numbers" in tiga.error("propagate", name, ranks=ranks)


@pytest.mark.parametrize("form", ["csr", "csc", "edge_index"])
def test_several_batches_keep_the_order_of_the_file(tiga, ranks, form):
    """With a row that spans batches, and a long run of empty ones."""
    rng = np.random.default_rng(0)
    size = 100_000
    lengths = rng.integers(16, size=size)
    lengths[20_000:60_000], lengths[7] = 0, 400_000
    major = np.repeat(np.arange(size), lengths)
    minor = rng.integers(size, size=len(major))
    weights, x = rng.normal(size=len(major)), rng.normal(size=size)
    if form == "edge_index":
        content = {"edge_index": np.vstack([major, minor])}
    else:
        content = {"indptr": np.append(0, lengths.cumsum()), "indices": minor, "@format": form}
    content |= {"data": weights, "@num_nodes": size}
    name = save(tiga, content, compression="gzip", compression_opts=1)
    sources, targets = (minor, major) if form == "csr" else (major, minor)
    expected = np.zeros(size)
    np.add.at(expected, targets, weights * x[sources])
    assert product(tiga, name, "--deterministic", x=x, ranks=ranks) == expected.tolist()


def test_cora(tiga, data, ranks):
    with np.load(data / "planetoid" / "cora.npz") as arrays:
        shown = info(tiga, save(tiga, dict(arrays)), ranks=ranks)
    assert (shown["vertices"], shown["edges"], shown["fields"]) == ("2708", "10556", "none")


def unwritten(size, filled=0, **storage):
    def make(group, name):
        dataset = group.create_dataset(name, (size,), "i8", **storage)
        if filled:
            dataset[:filled] = 1

    return make


def virtual(group, name):
    layout = h5py.VirtualLayout((5,), "i4")
    layout[:] = h5py.VirtualSource("other.h5", name, (5,))
    group.create_virtual_dataset(name, layout)


def in_raw_file(group, name):
    group.create_dataset(name, (5,), "i4", external=[("raw.bin", 0, 20)])


def with_lzf(group, name):
    group.create_dataset(name, data=np.zeros(999, int), compression="lzf")


WRONG = {
    "nothing": ({"a": [1], "source": [1]}, "source and target, or edge_index; it has 'a', 's"),
    "two graphs": (ROWS | {"edge_index": EDGE_INDEX}, "'indptr,indices' and 'edge_index' could"),
    "two sources": (EDGES | {"src": COO.row}, "both 'source,target' and 'src,target' could"),
    "two weights": (EDGES | {"cost": COO.data}, "'cost' and 'weight' could be the weights"),
    "negative": (EDGES | {"target": [0, 1, 2, 3, -1]}, "'target' in g.h5 has -1 at [4], which"),
    "floats": (EDGES | {"source": COO.row / 1}, "'source' in g.h5 does not hold integers"),
    "lengths": (EDGES | {"target": [1, 2]}, "'source' in g.h5 has 5 entries, but 'target' has 2"),
    "weights": (ROWS | {"data": [1, 2]}, "must have a weight for each of the 5 edges"),
    "two axes": (EDGES | {"source": EDGE_INDEX}, "has the shape [2, 5], but must have one axis"),
    "turned": ({"edge_index": EDGE_INDEX.T}, "has the shape [5, 2], but must be 2 by"),
    "from 1": ({"edge_index": EDGE_INDEX + 1, "@num_nodes": 4}, "4 at [1, 1], but must be below 4"),
    "wide": (ROWS | {"indices": [1, 3, 0, 2, 4]}, "has 4 at [4], but must be below 4"),
    "descent": (ROWS | {"indptr": [0, 2, 9, 5, 5]}, "must ascend, but has 5 at [3] after 9"),
    "start": (ROWS | {"indptr": MATRIX.indptr + 1}, "'indptr' in g.h5 must start with 0"),
    "end": (ROWS | {"indptr": [0, 2, 2, 4, 4]}, "ends with 4, but 'indices' has 5 entries"),
    "unmarked": (COLUMNS | {"shape": [9, 4]}, "is 9 by 4; if it is CSC, set its attribute format"),
    "marker": (ROWS | {"@format": "bsr"}, "the format of g.h5 is 'bsr', but must be csr or csc"),
    "markers": (ROWS | {"@format": "csr", "@encoding-type": "csc_matrix"}, "'format' says other"),
    "name and marker": (MATRICES["synonyms"] | {"@format": "csc"}, "its 'row_ptr' says otherwise"),
    "sizes": (ROWS | {"@shape": (4, 4), "@num_nodes": 5}, "has two sizes, [4, 4] and [5]"),
    "float size": (EDGES | {"@num_nodes": 4.5}, "the num_nodes of g.h5 must be an integer"),
    "many vertices": (EDGES | {"@num_nodes": 10**12}, "its limit is 2147483647"),
    "huge shape": (ROWS | {"@shape": (4, 2**64 - 1)}, "the shape of g.h5 must be two integers"),
    "huge array": ({"u": unwritten(2**50, chunks=True), "v": [1]}, "not all of it was ever"),
    "never written": (EDGES | {"source": unwritten(5)}, "not all of it was ever written"),
    "half written": (EDGES | {"source": unwritten(5, 4, chunks=(2,))}, "not all of it was ever"),
    "link": (EDGES | {"source": h5py.ExternalLink("other.h5", "source")}, "a link to another file"),
    "virtual": (EDGES | {"source": virtual}, "g.h5:/source is virtual or has its values in"),
    "raw file": (EDGES | {"source": in_raw_file}, "has its values in another file"),
    "filter": ({"u": with_lzf, "v": with_lzf}, "lacks the filter 'lzf'"),
    "no vertices": ({"u": [], "v": []}, "g.h5 has no vertices"),
}


@pytest.mark.parametrize("case", WRONG)
def test_wrong_graphs(tiga, ranks, case):
    content, cause = WRONG[case]
    save(tiga, EDGES, "other.h5")
    assert cause in tiga.error("propagate", save(tiga, content), ranks=ranks)


def test_damaged_files(tiga, ranks):
    whole = (tiga.folder / save(tiga, EDGES, fletcher32=True)).read_bytes()
    changed = whole.replace(COO.data.tobytes(), (COO.data + 1).tobytes())
    for name, content, cause in [
        ("cut.h5", whole[:-9], "truncated file"),
        ("changed.h5", changed, "checksum"),
        ("g.h5.gz", gzip.compress(whole), "HDF5 is read from a plain file"),
    ]:
        assert cause in tiga.error("propagate", tiga.write(name, content), ranks=ranks)


@pytest.mark.parametrize("first", ["h5py", "tiga"])
def test_beside_h5py_in_one_process(tiga, python, first):
    """h5py brings an HDF5 of its own. Each copy is used before and after the other."""
    save(tiga, ROWS)
    printed = python(f"""
        import {first}

        def with_tiga(name):
            import tiga
            row_ptr, col_idx = tiga.Graph.read(name, as_="matrix").resolve_csr()
            print(row_ptr.tolist(), col_idx.tolist())

        def with_h5py(name):
            import h5py
            with h5py.File(name) as file, h5py.File("copy-" + name, "w") as copy:
                for key in file:
                    copy[key] = file[key][:]
                with_tiga(name)
                print(file["indptr"][:].tolist(), file["indices"][:].tolist())

        with_{first}("g.h5")
        with_h5py("g.h5")
        with_tiga("copy-g.h5")
    """)
    assert set(printed.splitlines()) == {f"{MATRIX.indptr.tolist()} {MATRIX.indices.tolist()}"}
