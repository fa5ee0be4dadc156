"""Seeded data and comparisons that the tests share."""

import json
import math
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.app import app
from polars_clfmetrics.metrics import TABLE

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("clfmetrics"))
OF_LABELS = [m for m in TABLE if m.reads_labels and not m.needs_probabilities]
CLASS_METRICS = [m.name for m in OF_LABELS if m.is_for_one_class] + ["f2", "f0.5"]
SLICE_METRICS = [m.name for m in OF_LABELS if not m.has_classes] + [
    f"{m.name}_{average}" for m in OF_LABELS for average in m.averages if average != "samples"
]


def predictions(seed, rows=None, classes=None, accuracy=None):
    """Random labels `y` and `p`, slice keys `g` and `h`, and weights `w` that include zeros."""
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.choice([4, 12, 60, 300]))
    classes = classes or int(rng.integers(2, 6))
    y = rng.integers(0, classes, rows)
    right = rng.random(rows) < (rng.choice([0, 0.5, 0.9]) if accuracy is None else accuracy)
    weight = rng.random(rows) * 3 * (rng.random(rows) > 0.1)
    g = rng.choice(["u", "v", "w"], rows)
    weight[np.unique(g, return_index=True)[1]] = 1.5  # scikit-learn refuses all-zero weights
    p = np.where(right, y, rng.integers(0, classes, rows))
    return pl.DataFrame({"y": y, "p": p, "g": g, "h": rng.integers(0, 2, rows), "w": weight})


def close(expected, tolerance=1e-12):
    """Equal to an oracle's number, whose NaN is our null."""
    if expected is None or math.isnan(expected):
        return None
    return pytest.approx(expected, abs=tolerance, rel=tolerance)


def assert_same(left, right):
    assert_frame_equal(left.lazy().collect(), right.lazy().collect(), rel_tol=1e-9, abs_tol=1e-9)


def assert_refused(df, message, call):
    """The call raises the same error on the eager frame and on the lazy one."""
    with pytest.raises(InputError, match=message):
        call(df.clf)
    with pytest.raises(InputError, match=message):
        call(df.lazy().clf).lazy().collect()


def counting_source(df):
    """A lazy frame over `df`, and the list of the reads made of it."""
    reads = []

    def source(columns, predicate, n_rows, batch_size):
        reads.append({"columns": set(columns or df.columns), "filtered": predicate is not None})
        rows = df if predicate is None else df.filter(predicate)
        yield rows.select(columns or df.columns)

    return pl.io.plugins.register_io_source(source, schema=df.schema), reads


def cli(line, *, as_json=True):
    """Run a command in this process. `rows` is its JSON output, if it wrote any."""
    words = shlex.split(line) + (["--format", "json"] if as_json else [])
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    rows = json.loads(done.stdout) if as_json and done.stdout else None
    return SimpleNamespace(code=done.exit_code, out=done.stdout, err=done.stderr, rows=rows)


def scored(seed, rows):
    """Binary `predictions`, with a probability `s` that leans towards the truth."""
    df = predictions(seed, rows=rows, classes=2, accuracy=0.6)
    noise = np.random.default_rng(seed + 1).normal(size=rows)
    return df.with_columns(s=1 / (1 + np.exp(0.5 - df["y"].to_numpy() - noise)))
