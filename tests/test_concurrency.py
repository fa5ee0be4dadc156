"""Calls that Polars runs side by side must not wait for each other's threads."""

import os
import subprocess
import sys

import pytest

SETUP = """
import numpy as np, polars as pl
from concurrent.futures import ThreadPoolExecutor
from polars_clfmetrics import Clf

rng, rows = np.random.default_rng(0), 300_000
df = pl.DataFrame(rng.dirichlet([1, 1, 1], rows), ["a", "b", "c"]).with_columns(
    y=rng.integers(0, 3, rows), g=rng.integers(0, 3000, rows), w=rng.random(rows)
)
scores = {0: "a", 1: "b", 2: "c"}
"""
CALLS = {
    "class scores in several shards": """
for place, part in enumerate(df.iter_slices(30_000)):
    part.write_parquet(f"{place}.parquet")
for _ in range(3):
    assert Clf.from_parquet(".").curve("y", scores, thresholds=5).equals(
        df.clf.curve("y", scores, thresholds=5)
    )
""",
    "metric expressions on several threads": """
aucs = [(pl.col("y") == 0).clf.metric("roc_auc", s, weight="w").alias(s) for s in "abc"]
with ThreadPoolExecutor(4) as pool:
    tables = pool.map(lambda _: df.lazy().group_by("g").agg(aucs).collect(), range(4))
assert [table.shape for table in tables] == [(3000, 4)] * 4
""",
}


@pytest.mark.parametrize("call", CALLS)
def test_it_ends(call, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SETUP + CALLS[call]],
        cwd=tmp_path,
        env=os.environ | {"POLARS_MAX_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
