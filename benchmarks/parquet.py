"""Parquet datasets, and the command line."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.harness import best_times, case, duration, python, race, row
from polars_clfmetrics import count_parquet

COMMAND = str(Path(sys.executable).with_name("clfmetrics"))


def by_polars(df, path):
    df.write_parquet(path)


def by_pyarrow(df, path, **options):
    pq.write_table(df.to_arrow(compat_level=pl.CompatLevel.oldest()), path, **options)


def write_dataset(folder, prepare, writer, files, rows=100_000_000):
    """Ten million distinct rows; the other files are further names for the same bytes."""
    df = prepare(data.predictions())
    distinct = [Path(folder, f"{i}.parquet") for i in range(files * len(df) // rows)]
    for path, part in zip(distinct, df.iter_slices(rows // files), strict=True):
        writer(part, path)
    for i in range(len(distinct), files):
        Path(folder, f"{i}.parquet").hardlink_to(distinct[i % len(distinct)])


def report(folder, weight=None):
    counts = count_parquet(folder, "y", "p", by="g", weight=weight)
    return counts.clf.report("y_true", "y_pred", by="g", count="n", weight=weight and "weight")


def beside_bare_counts(work, prepare, writer, files, weight=None, **target):
    with TemporaryDirectory() as folder:
        write_dataset(folder, prepare, writer, files)
        glob = f"{folder}/*.parquet"
        return race(
            f"Parquet, 100 million rows, {work}",
            lambda: report(folder, weight),
            {
                "DuckDB's bare count": lambda: data.duckdb_count(glob, weight),
                "Polars' bare count": lambda: data.polars_count(
                    pl.scan_parquet(glob), weight=weight
                ),
            },
            agree=data.same_recalls,
            rounds=3,
            **target,
        )


def layouts(kind, prepare, faster):
    for name, writer in {"Polars": by_polars, "pyarrow": by_pyarrow}.items():
        for files in (10, 1000):
            work = f"{kind}, {files:,} files by {name}"
            yield beside_bare_counts(work, prepare, writer, files, faster=faster)


@case
def parquet_text():
    yield from layouts("text", data.as_text, 2)


@case
def parquet_integers():
    yield from layouts("integers", lambda df: df, 1.5)


@case
def parquet_other():
    def weighted(df):
        return df.with_columns(w=np.random.default_rng(1).random(len(df)))

    def small_groups(df, path):
        by_pyarrow(df, path, row_group_size=5000)

    def plain(df, path):
        by_pyarrow(df, path, use_dictionary=False)

    def floats(df):
        return df.cast({"y": pl.Float64, "p": pl.Float64})

    yield beside_bare_counts("weights", weighted, by_polars, 10, "w", within=1.15)
    yield beside_bare_counts("5,000-row groups", data.as_text, small_groups, 10, within=1.15)
    yield beside_bare_counts("text without dictionaries", data.as_text, plain, 10, within=1.15)
    yield beside_bare_counts("float labels, 1,000 files", floats, by_pyarrow, 1000, within=1.15)


@case
def billion():
    measured = []
    for files in (10, 100):
        with TemporaryDirectory() as folder:
            write_dataset(folder, data.as_text, by_polars, files, files * data.ROWS)
            code = (
                "import time, pyarrow.parquet, polars_clfmetrics as m\n"
                "start = time.perf_counter()\n"
                f"counts = m.count_parquet({folder!r}, 'y', 'p', by='g')\n"
                "table = counts.clf.report('y_true', 'y_pred', by='g', count='n')\n"
                f"assert table['support'].sum() == {files * data.ROWS}\n"
                "print(time.perf_counter() - start, peak())"
            )
            measured.append(min(python(code) for _ in range(3)))
    (short, small), (long, large) = measured
    beside = f"100 million {duration(short)}"
    ratio = long / short
    yield row(
        "Parquet, 1 billion rows",
        duration(long),
        beside,
        f"{ratio:.1f}× its time",
        "≤ 11×",
        ratio <= 11,
    )
    met = max(small, large) < 600
    yield row(
        "The same, peak memory",
        f"{large:.0f} MB",
        f"100 million {small:.0f} MB",
        "",
        "< 600 MB",
        met,
    )


@case
def command_start():
    example = Path(__file__).parent.parent / "examples/predictions.csv"
    ours = [COMMAND, "report", example, "--true", "diagnosis", "--pred", "forest", "--by", "size"]
    peer = [sys.executable, "-c", "import sklearn.metrics"]
    mine, theirs = best_times(
        {
            i: lambda w=words: subprocess.run(w, check=True, capture_output=True)
            for i, words in enumerate([ours, peer])
        }
    ).values()
    beside = f"importing sklearn.metrics {duration(theirs)}"
    yield row(
        "The command on the example",
        duration(mine),
        beside,
        f"{theirs / mine:.1f}× faster",
        "1×",
        mine < theirs,
    )
