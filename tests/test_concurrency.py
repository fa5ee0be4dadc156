"""Calls that Polars runs side by side neither wait for each other nor pile up on one stack."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

SETUP = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, polars as pl
from polars_clfmetrics import Clf
from tests.helpers import assert_same
from tests.sources.every_method import CALLS, CLASSES, troubled

ENGINES = "streaming", "in-memory"
df = troubled(rows=300_000).with_columns(many=pl.row_index() % 3000)
"""
SCRIPTS = {
    "lazy results collected at once": """
calls = [
    lambda clf: clf.score_summary("y", "z", confidence=0.95),
    lambda clf: clf.score_summary("y", "r", confidence=0.95),
    lambda clf: clf.score_summary("y", "s", confidence=0.95, by="many", weight="w"),
    lambda clf: clf.summary("y", "p", confidence=0.95, cluster="many"),
    lambda clf: clf.curve("t", CLASSES, thresholds=5),
]
expected = [call(df.clf) for call in calls]
for engine in ENGINES:
    plans = [call(df.lazy().clf) for call in calls * 2]
    for found, wanted in zip(pl.collect_all(plans, engine=engine), expected * 2):
        assert_same(found, wanted)
    assert_same(pl.concat(plans[:2]).collect(engine=engine), pl.concat(expected[:2]))
""",
    "expressions at once, and queries on many threads": """
rows = df.head(200_000).lazy()
auc = pl.col("y").clf.roc_auc
scores = [auc(pl.col("k") + float(i)).alias(f"{i}") for i in range(200)]
mixed = [auc("z", weight="w"), pl.col("y").clf.metric("mcc", "p"), pl.col("y").clf.f1("p")]
for engine in ENGINES:
    assert len({*rows.select(scores).collect(engine=engine).row(0)}) == 1
    with ThreadPoolExecutor(12) as pool:
        plans = [rows.group_by("many").agg(mixed)] * 12
        tables = pool.map(lambda plan: plan.collect(engine=engine), plans)
    assert [table.shape for table in tables] == [(3000, 4)] * 12
""",
    "calls inside the user's own callbacks": """
for place, part in enumerate(df.iter_slices(100_000)):
    part.write_parquet(f"{place}.parquet")
expected = df.clf.curve("t", CLASSES, thresholds=5)
assert_same(Clf.from_parquet(".").curve("t", CLASSES, thresholds=5), expected)

def check(column):
    assert_same(Clf.from_parquet(".").curve("t", CLASSES, thresholds=5), expected)
    assert df.clf.score_summary("y", "s", metrics=["roc_auc", "brier"], by="g").height == 3
    return column

columns = [pl.col(name).map_batches(check, df.schema[name], is_elementwise=True) for name in "ypz"]
for engine in ENGINES:
    df.head(1).lazy().select(columns).collect(engine=engine)
""",
}
# On one worker, a callback can begin inside another only if that one streams.
NESTING = """
map_batches, inside, nested = pl.LazyFrame.map_batches, threading.local(), []

def watched(plan, finish, **options):
    def call(table):
        nested.extend([name] if getattr(inside, "is_so", False) else [])
        inside.is_so = True
        found = finish(table)
        inside.is_so = False
        return found

    return map_batches(plan, call, **options)

pl.LazyFrame.map_batches = watched
for name, call in CALLS.items():
    rows = df.head(200_000 if name in ("ranking", "integers") else 5000)
    plans = [call(rows.lazy().clf), call(rows.lazy().clf, count="m", by="u")]
    if isinstance(plans[0], pl.LazyFrame):
        pl.collect_all([*plans, call(rows.reverse().lazy().clf)], engine="in-memory")
assert not nested, nested
"""


def run(script, threads, folder):
    done = subprocess.run(
        [sys.executable, "-c", SETUP + script],
        cwd=folder,
        env=os.environ | {"POLARS_MAX_THREADS": str(threads), "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stderr[-2000:]


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("script", SCRIPTS)
def test_it_ends(script, threads, tmp_path):
    assert run(SCRIPTS[script], threads, tmp_path) == (0, "")


def test_no_callback_runs_inside_another(tmp_path):
    assert run(NESTING, 1, tmp_path) == (0, "")
