"""Edge lists whose ids are names."""

import csv

import h5py
import numpy as np
import pytest

NAMES = ["#tag", "Nan", "New York", 'a "b", c', "zoë"]
EDGES = [(0, 1, 1.0), (1, 2, 2.0), (2, 3, 4.0), (3, 4, 8.0), (4, 0, 16.0), (1, 3, 32.0)]
SUMS = [16, 1, 2, 36, 8]


def write_table(tiga, name, rows, **form):
    with open(tiga.folder / name, "w", newline="") as file:
        csv.writer(file, **{"quoting": csv.QUOTE_NONNUMERIC} | form).writerows(rows)
    return name


def named_edges(tiga, header=(("source", "target", "weight"),), **form):
    rows = [(NAMES[u], NAMES[v], weight) for u, v, weight in EDGES]
    return write_table(tiga, "names.csv", [*header, *rows], **form)


def result(tiga, *arguments, **options):
    tiga("propagate", *arguments, "--output", "out.csv", **options)
    with open(tiga.folder / "out.csv", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [row[0] for row in rows], [float(row[1]) for row in rows]


def test_names_go_in_and_come_out(tiga, ranks):
    graph = named_edges(tiga)
    assert result(tiga, graph, ranks=ranks) == (NAMES, SUMS)
    (tiga.folder / "out.csv").rename(tiga.folder / "x.csv")
    again = result(tiga, graph, "--input", "x=x.csv", ranks=ranks)
    assert again == (NAMES, [128, 16, 2, 40, 288])


@pytest.mark.parametrize("form", [{"delimiter": "\t"}, {"delimiter": ";"}, {"header": ()}])
def test_other_forms(tiga, form):
    assert result(tiga, named_edges(tiga, **form)) == (NAMES, SUMS)


def test_stores_and_hdf5_keep_names(tiga):
    tiga("convert", named_edges(tiga), "g.gfg", "--memory", "16MiB")
    tiga("propagate", "g.gfg", "--output", "out.h5", ranks=3)
    with h5py.File(tiga.folder / "out.h5") as file:
        assert list(file["id"].asstr()) == NAMES
        np.testing.assert_array_equal(file["x"], SUMS)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a b\nb c\n", [], (["a", "b", "c"], [0, 1, 1])),
        ("a b\nc d\n", ["--header", "no"], (["a", "b", "c", "d"], [0, 1, 0, 1])),
        ("u v\nv w\n", ["--header", "yes"], (["v", "w"], [0, 1])),
        ("10 9\n9 x\n", ["--names"], (["10", "9", "x"], [0, 1, 1])),
        ("# of two\nfrom,to\n# words, here\nb,a\n", [], (["a", "b"], [1, 0])),
        ("from,to\nb,a\n", ["--vertices", "listed.txt"], (["a", "b", "c"], [1, 0, 0])),
    ],
)
def test_headers_and_options(tiga, text, options, expected):
    tiga.write("listed.txt", "c\nb\na\n")
    assert result(tiga, tiga.write("g.txt", text), *options) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("caller callee\na b\n", "line 1: 'caller' and 'callee' could be a header or an edge"),
        ("u v\nv w\n", "line 1: 'u' and 'v' could be a header or an edge"),
        ("from,to\na,b\nb,7\n", "line 3: the destination is the number '7'"),
        ("from,to\n1,2\n2,b\n", "give --names"),
        ("from,to\na,b\n#tag,a\n", "line 3: '#tag' could start a comment or be a name"),
        ('from,to\na,b\na,"two\nlines"\n', "line 3: the quotes of"),
        ("from,to\na,b\na,\n", "line 3: the destination is missing"),
    ],
)
def test_what_is_ambiguous_is_refused(tiga, text, cause):
    assert cause in tiga.error("info", tiga.write("g.txt", text))


def test_airports(tiga, data):
    [path] = data.rglob("flights-airport.csv")
    with open(path, newline="") as file:
        routes = list(csv.DictReader(file))
    names, sums = result(tiga, path, "--columns", "origin,destination,count")
    assert (len(names), len(routes)) == (305, 5366)
    assert sums == [sum(int(r["count"]) for r in routes if r["destination"] == n) for n in names]
