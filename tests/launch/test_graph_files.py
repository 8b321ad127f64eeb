"""Graph files as people save them: the clean file's result, or a message with the cause."""

import bz2
import gzip
import lzma
import subprocess

import numpy as np
import pytest
from conftest import messages_in

CLEAN = "1 2 0.5\n2 3 2\n3 1 4\n1 3 1.5\n"
SUMS = ([1, 2, 3], [4, 0.5, 3.5])
BANNER = "%%MatrixMarket matrix coordinate real general\n"

SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "comments": "# a, b\n\n% c\n" + CLEAN.replace("2\n", "2 # d\n  // e\n"),
    "padding": CLEAN.replace(" ", " \t ").replace("\n", " \n  "),
    "commas": CLEAN.replace(" ", ", "),
    "spreadsheet": CLEAN.replace(" ", ";").replace("\n", ";\n;;;\n"),
    "quotes": "".join(",".join(f'"{x}"' for x in row.split()) + "\n" for row in CLEAN.splitlines()),
    "floats": "1.0e+00 2.0 +.5\n2 3 2D0\n3 1 4.\n01 3 15e-1\n",
    "timestamps": CLEAN.replace("\n", " 2020-01-01T00:00\n"),
    "header": "Source Id\tTarget Id\tWeight\n" + CLEAN.replace(" ", "\t"),
    "header in another order": 'w,note,to,from\n0.5,,2,1\n2,"a,b",3,2\n4,x,1,3\n1.5,,3,1\n',
}

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda raw: subprocess.check_output(["zstd", "-q"], input=raw),
}


def sums(tiga, name, *options, **more):
    ids, values = tiga.result("propagate", name, *options, **more)
    return ids, values.tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_an_edge_list(tiga, ranks, spelling):
    assert sums(tiga, tiga.write("graph.txt", SPELLINGS[spelling]), ranks=ranks) == SUMS


def test_columns(tiga):
    tiga.write("named.csv", "src,dst,time\n1,2,50\n2,3,60\n")
    assert sums(tiga, "named.csv")[1] == [0, 1, 1]
    assert sums(tiga, "named.csv", "--columns", "DST,src,3")[1] == [50, 60, 0]
    assert "no column 'cost'" in tiga.error("info", "named.csv", "--columns", "1,2,cost")
    tiga.write("pandas.csv", ",source,target\n0,1,2\n1,2,3\n")
    assert "line 1: the first column has no name" in tiga.error("info", "pandas.csv")
    assert sums(tiga, "pandas.csv", "--columns", "2,3")[1] == [0, 1, 1]


def test_sparse_64_bit_ids(tiga, ranks):
    rng = np.random.default_rng(0)
    ids = np.unique(
        rng.integers(2**64, size=50_000, dtype=np.uint64)
        >> rng.integers(50, size=50_000, dtype=np.uint64)
    )
    ids[[0, -1]] = 0, 2**64 - 1
    places = np.vstack([np.sort(rng.integers(len(ids), size=(2, 150_000))).T, [0, len(ids) - 1]])
    places[:, 1] = rng.permutation(places[:, 1])
    np.savetxt(tiga.folder / "graph.txt", ids[places], "%d")
    used = np.unique(places)
    once = np.bincount(places[:, 1], minlength=len(ids))
    twice = np.bincount(places[:, 1], once[places[:, 0]], minlength=len(ids))
    result = sums(tiga, "graph.txt", "--steps", 2, ranks=ranks)
    assert result == (ids[used].tolist(), twice[used].tolist())


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_verified(tiga, ranks, suffix):
    name = f"graph.txt.{suffix}"
    members = [COMPRESSORS[suffix](part.encode()) for part in (CLEAN[:10], CLEAN[10:])]
    assert sums(tiga, tiga.write(name, b"".join(members)), ranks=ranks) == SUMS

    whole = COMPRESSORS[suffix]("".join(f"{i} {i * i % 977}\n" for i in range(30_000)).encode())
    bad_checksum = whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:]
    for damaged in (whole[:-1], whole[: len(whole) // 2], bad_checksum, b""):
        message = tiga.error("info", tiga.write(name, damaged), ranks=ranks)
        assert f"{name} is not a whole .{suffix} file" in message


def test_a_pipe_serves_one_rank(tiga):
    assert sums(tiga, "/dev/stdin", input=CLEAN) == SUMS
    assert "only a job of one rank" in tiga.error("info", "/dev/stdin", ranks=2, input=CLEAN)


def test_isolated_vertices_are_kept_and_strangers_named(tiga, ranks):
    tiga.write("five.v", "id\n4\n0\n1\n3\n2\n")
    listed = "--vertices", "five.v"
    assert sums(tiga, tiga.write("one.e", "0 1\n"), *listed, ranks=ranks)[1] == [0, 1, 0, 0, 0]
    assert sums(tiga, tiga.write("none.e", ""), *listed, ranks=ranks)[1] == [0] * 5
    assert sums(tiga, tiga.write("a.mtx", BANNER + "5 5 1\n2 1 1\n"), ranks=ranks)[1] == [
        0,
        1,
        0,
        0,
        0,
    ]
    message = tiga.error("pagerank", tiga.write("bad.e", "0 1\n\n5 2\n"), *listed, ranks=ranks)
    assert message == "bad.e, line 3: vertex 5 is not among the 5 vertices of five.v"


def test_undirected_and_warnings(tiga, ranks):
    def warnings(text):
        done = tiga("info", tiga.write("graph.txt", text), "--undirected", ranks=ranks)
        return messages_in(done.stderr, "warning")

    assert warnings("# Nodes: 2 Edges: 3\n1 1 8\n1 2 1\n1 2 2\n") == []
    assert sums(tiga, "graph.txt", "--undirected", ranks=ranks)[1] == [11, 3]
    [both] = warnings("1 2\n3 4\n2 1\n")
    assert "in both directions" in both
    [count] = warnings("\n# Nodes: 2 Edges: 5\n1 2\n")
    assert count == "graph.txt, line 2: the comment announces 5 edges, but the file has 1"


@pytest.mark.parametrize(
    ("kind", "body", "product"),
    [
        ("coordinate real symmetric", "2 2 2\n1 1 1\n2 1 3\n", [4, 3]),
        ("coordinate real skew-symmetric", "2 2 1\n2 1 3\n", [-3, 3]),
        ("coordinate pattern general", "2 2 3\n1 1\n1 2\n1 2\n", [3, 0]),
        ("coordinate pattern general", "2 2 1\n%\n1 2 9\n", [1, 0]),
        ("Coordinate Integer Hermitian", "% note\n\n2 2 1\n\n1 2 7\n", [7, 7]),
        ("coordinate real general", "2 2 0\n", [0, 0]),
        ("array real general", "2 2\n1\n2\n30\n40\n", [31, 42]),
        ("array real symmetric", "3 3\n1\n2\n4\n8\n16\n32\n", [7, 26, 52]),
        ("array integer skew-symmetric", "3 3\n1\n2\n4\n", [-3, -3, 6]),
    ],
)
def test_matrix_kinds(tiga, ranks, kind, body, product):
    tiga.write("matrix", f"%%MatrixMarket matrix {kind}\n{body}")
    assert sums(tiga, "matrix", ranks=ranks)[1] == product


def test_a_matrix_as_a_graph(tiga):
    tiga.write("a.mtx", BANNER + "2 2 1\n1 2 5\n")
    assert sums(tiga, "a.mtx")[1] == [5, 0]
    assert sums(tiga, "a.mtx", "--as", "graph")[1] == [0, 5]
    assert tiga.result("pagerank", "a.mtx")[1].argmax() == 1
    assert tiga.result("pagerank", "a.mtx", "--as", "matrix")[1].argmax() == 0


PATH = [1, 2, 1, 0]  # 1 - 2 - 3, and 4 alone
MESHES = {
    "plain.graph": ("% a path\n4 2\n2\n1 3\n% between\n2\n\n", PATH),
    "trimmed.graph": ("\ufeff4 2 \r\n 2 \r\n1\t3\r\n2", PATH),
    "first-alone.metis": ("4 2\n\n3\n2 4\n3\n\n\n", [0, 1, 2, 1]),
    "weights.graph": ("4 2 001\n2 5\n1 5 3 7\n2 7\n\n", [5, 12, 7, 0]),
    "all.mgraph": ("4 2 111 2\n9 9 9 2 5\n9 9 9 1 5 3 7\n9 9 9 2 7\n9 9 9\n", [5, 12, 7, 0]),
    "arcs.gr": ("c roads\np sp 4 3\nc\na 1 2 5\n\na 3 2 -7\r\nc end\na 1 2 1.5", [0, -0.5, 0, 0]),
    "pace.gr": ("p tw 4 2\n1 2\nc note\n3 2\n", PATH),
    "colours.col": ("c a\nc\np edge 4 2\ne 1 2\ne 2 3\n", PATH),
}


@pytest.mark.parametrize("name", MESHES)
def test_metis_dimacs_and_pace(tiga, ranks, name):
    content, expected = MESHES[name]
    assert sums(tiga, tiga.write(name, content), ranks=ranks) == ([1, 2, 3, 4], expected)


@pytest.mark.parametrize(
    ("name", "vertices", "edges"),
    [
        ("fem/4elt.graph", 15606, 2 * 45878),
        ("fem/test.mgraph", 766, 2 * 1314),
        ("road/rome99.gr", 3353, 8870),
        ("road/NY.gr.xz", 264346, 2 * 365050),
        ("road/FLA.gr.xz", 1070376, 2 * 1343951),
        ("graphalytics/example-directed.e", 10, 17),
        ("graphalytics/example-undirected.e", 9, 12),
    ],
)
def test_published_counts(tiga, ranks, data, name, vertices, edges):
    printed = tiga("info", data / name, ranks=ranks).stdout.splitlines()
    assert [int(line.split()[1]) for line in printed[1:3]] == [vertices, edges]


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_adjacency_lists_do_not_pass_for_edge_lists(tiga, data, kind):
    message = tiga.error("info", data / "graphalytics" / f"example-{kind}-input")
    assert "line 2: expected 3 columns" in message


LONG = "".join(f"{i} {i + 1}\n" for i in range(5000))
WRONG = {
    "word.txt": (
        LONG + "7 x\n" + LONG + "y 1\n",
        ", line 5001: the destination is 'x', which is not",
    ),
    "short.txt": (LONG + "7\n", ", line 5001: expected 2 columns, but found 1"),
    "long.txt": (LONG + "7 8 9\n", ", line 5001: expected 2 columns, but found more"),
    "negative.txt": ("1 2\n-1 2\n", ", line 2: the source is '-1'"),
    "lookup.csv": ("1,2\n#N/A,3\n", ", line 2: the source is '#N/A'"),
    "formula.tsv": ("1\t2\t#DIV/0!\n", ", line 1: the weight is '#DIV/0!'"),
    "huge.txt": (f"1 {2**64}\n", f", line 1: the destination is '{2**64}'"),
    "decimal-comma.csv": ("1;2;0,5\n", ", line 1: the weight is '0,5', which is not a number"),
    "title.txt": ("My graph\n1 2\n", ", line 1: no column is named source in 'My,graph'"),
    "empty.txt": ("# nothing\n", " has no vertices"),
    "wide.txt": (CLEAN.encode("utf-16"), " is not plain text: it is UTF-16"),
    "renamed.txt": (gzip.compress(b"1 2\n"), " is not plain text: if it is compressed"),
    "text.h5": ("1 2\n", ": it is not an HDF5 file"),
    "list.graph": ("1 2\n2 3\n", ", line 2: vertex 1 has the neighbour 2, but may only"),
    "format.graph": ("2 1 2\n2\n1\n", ", line 1: expected a METIS header"),
    "cut.graph": ("3 2\n2\n1 3\n", ", line 3: the file ends after 3 neighbours of 2 vertices"),
    "spaced.graph": ("2 1\n%\n\n\n2\n1\n", ", line 5: there are more vertices than the 2"),
    "one-way.graph": ("3 1\n2\n3\n", " lists an edge at only one of its ends"),
    "weights.graph": ("2 1 1\n2 5\n1 6\n", " lists an edge at only one of its ends, or with two"),
    "no-weight.graph": ("2 1 1\n2 5\n1\n", ", line 3: vertex 2 lacks a weight"),
    "word.graph": ("2 1\n2\nx\n", ", line 3: the entry is 'x'"),
    "list.gr": ("1 2\n", ", line 1: expected 'p KIND VERTICES EDGES', but found '1 2'"),
    "flow.gr": ("p max 2 1\n", ", line 1: 'max' is not a kind of graph"),
    "cut.gr": ("p sp 2 2\na 1 2 3\nc\n", ", line 3: the file ends after 1 of its 2 edges"),
    "extra.gr": ("p tw 2 1\n1 2\nc\n2 1\n", ", line 4: there are more edges than the 1"),
    "letter.gr": ("p sp 2 1\nv 1 2 3\n", ", line 2: expected 'a', but found 'v'"),
    "zero.gr": ("p tw 2 1\n0 1\n", ", line 2: the first vertex is 0, but must be from 1 to 2"),
    "no-banner.mtx": ("2 2 1\n1 1 1\n", ", line 1: expected a banner"),
    "banner.mtx": (BANNER.replace("general", "odd"), ", line 1: the banner has 'odd' in place of"),
    "sizes.mtx": (
        BANNER + "%\n2 2\n",
        ", line 3: expected the numbers of rows, columns and entries",
    ),
    "cut.mtx": (
        BANNER + "2 2 3\n1 1 1\n2 2 1\n",
        ", line 4: the file ends after 2 of its 3 entries",
    ),
    "extra.mtx": (
        BANNER + "2 2 1\n1 1 1\n\n2 2 1\n",
        ", line 5: there are more entries than the 1",
    ),
    "index.mtx": (BANNER + "5 5 1\n6 1 1\n", ", line 3: the row is 6, but must be from 1 to 5"),
    "zero.mtx": (BANNER + "5 5 1\n1 0 1\n", ", line 3: the column is 0, but must be from 1 to 5"),
    "complex.mtx": (BANNER.replace("real", "complex") + "1 1 0\n", " is complex"),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_files(tiga, ranks, name):
    content, cause = WRONG[name]
    tiga.write("earlier.csv", "kept")
    arguments = "propagate", tiga.write(name, content), "--output", "earlier.csv"
    assert name + cause in tiga.error(*arguments, ranks=ranks)


def test_sizes_past_the_limits_are_refused(tiga):
    huge = tiga.write("huge.mtx", BANNER + f"{10**12} {10**12} 0\n")
    assert "its limit is 2147483647" in tiga.error("info", huge)
    assert "this machine has" in tiga.error("info", "rmat:40")
    assert "so many features" in tiga.error("propagate", "rmat:18:1", "--features", 2**24)
    assert "should be grid:NXxNYxNZ" in tiga.error("info", "grid:3x3")


def test_info(tiga, ranks):
    printed = tiga("info", tiga.write("graph.txt", CLEAN + "1 70 1\n"), ranks=ranks).stdout
    assert printed.splitlines()[1:] == [
        "vertices    4",
        "edges       5",
        "ids         1 to 70",
        "in-degree   1 to 2, mean 1.25; 0 with none",
        "out-degree  0 to 3, mean 1.25; 1 with none",
        "fields      weight, for each edge",
    ]
