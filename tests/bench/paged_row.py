"""A graph of a billion edges in 2 GiB, against the time that the disk takes to read it as CSR."""

import json
import mmap
import os
import shutil
import time

import h5py
import numpy as np

BUDGET = "--memory", "2GiB"


def evict(store):
    for path in filter(os.path.isfile, store.rglob("*")):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_seconds(store):
    """Past the page cache and in large pieces, which is faster than a cold read through it."""
    room = mmap.mmap(-1, 16 << 20)
    start = time.perf_counter()
    for name in ("row_ptr.bin", "col_idx.bin"):
        file = os.open(store / name, os.O_RDONLY | os.O_DIRECT)
        while os.readv(file, [room]) == len(room):
            pass
        os.close(file)
    return time.perf_counter() - start


def first_step(store):
    """PageRank's, and the in-degrees, by NumPy."""
    starts = np.fromfile(store / "row_ptr.bin", np.int32)
    sources = np.memmap(store / "col_idx.bin", np.int32, "r")
    count = len(starts) - 1
    pieces = np.array_split(sources, 8)
    degrees = sum(np.bincount(piece, minlength=count) for piece in pieces)
    shares = 1 / (count * np.maximum(degrees, 1))
    sums = np.zeros(count)
    for rows in np.array_split(np.flatnonzero(np.diff(starts)), 64):
        first, end = starts[rows[0]], starts[rows[-1] + 1]
        sums[rows] = np.add.reduceat(shares[sources[first:end]], starts[rows] - first)
    return 0.15 / count + 0.85 * (sums + np.mean(degrees == 0) / count), np.diff(starts)


def paged(board):
    options = board.options
    store, output = options.folder / "paged.gfg", options.folder / "result.h5"
    trace = options.folder / "trace.json"
    graph = f"rmat:{25 - options.shrink}:32:{options.seed}"
    shutil.rmtree(store, ignore_errors=True)

    def figures(report):
        peak, read = report["peak_rss_bytes"] / 2**30, report["bytes_read"] / 1e9
        return f"peak {peak:.2f} GiB, {read:.2f} GB read, {report['pages']} pages"

    report, seconds = board.tiga([], "convert", graph, store, *BUDGET)
    notes = [f"convert {graph}: {seconds:.0f} s, {figures(report)}"]
    ranks, in_degrees = first_step(store)
    common = store, "--dtype", "float32", *BUDGET, "--output", output
    for _ in range(options.repeats):
        evict(store)
        peers = {"reading CSR": read_seconds(store)}
        report = board.tiga([], "pagerank", *common, "--iterations", 1, "--trace", trace)[0]
        events = json.loads(trace.read_text())["traceEvents"]
        [step] = (event["dur"] / 1e6 for event in events if event["name"] == "loop")
        with h5py.File(output) as file:
            errors = np.abs(file["rank"][:] / ranks - 1)
        np.testing.assert_array_less(errors, 1e-4)
        case = board.record("paged", f"{graph} PageRank", step, peers)
        case.note = f"; {figures(report)}, worst relative error {errors.max():.1e}"
        case.note += f", {report['seconds']['compute']:.2f} s with the first ranks and the result"
    evict(store)
    report = board.tiga([], "propagate", *common, "--features", 32)[0]
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["x"][:, 31], in_degrees)
    notes.append(f"32 features: {report['seconds']['compute']:.0f} s, {figures(report)}")
    shutil.rmtree(store)
    output.unlink()
    return notes
