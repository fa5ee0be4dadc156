"""Memory follows the job. Each case runs in a process whose data segment is capped."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROGRAM = """
import resource, sys
import numpy as np, polars as pl
from polars_clfmetrics import InputError

def megabytes(name):
    line = next(line for line in open("/proc/self/status") if line.startswith(name))
    return int(line.split()[1]) / 1000

rng, many, y = np.random.default_rng(0), range(1000), pl.col("y").clf

def classes(rows, size):
    return pl.DataFrame({"y": rng.integers(0, size, rows), "s": rng.dirichlet(np.ones(size), rows)})

def slices(rows):
    columns = {"y": rng.integers(0, 2, rows), "p": rng.integers(0, 2, rows), "s": rng.random(rows)}
    return pl.DataFrame(columns).with_row_index("g")

def rolling(metric, window):
    return slices(200_000).rolling("g", period=f"{window}i").agg(metric)

# Allocators reserve more than they touch, so the cap only stops a runaway; the peak is the test.
cap = int(megabytes("VmData") + 3000 + 100 * pl.thread_pool_size()) * 10**6
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
before = megabytes("VmHWM")
for call in sys.argv[1:]:
    try:
        result = eval(call).estimated_size("mb")
        print(megabytes("VmHWM") - before - result)
    except InputError as error:
        print(megabytes("VmHWM") - before, error)
"""


def run(*calls):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *calls], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = [line.partition(" ") for line in done.stdout.splitlines()]
    return [float(size) for size, _, _ in lines], [error for _, _, error in lines]


@pytest.mark.parametrize(
    "calls",
    [
        [
            "classes(2000, 1000).clf.score_summary('y', 's', labels=many, metrics='top5_accuracy')",
            "classes(2000, 1000).clf.score_summary('y', 's', labels=many, metrics='ece')",
            "classes(2000, 1000).select(y.metric('log_loss', 's', labels=many))",
            "classes(2000, 1000).clf.calibration('y', 's', labels=many)",
        ],
        [
            "slices(200).clf.summary('y', 'p', by='g', labels=many, confidence=0.95)",
            "slices(200).clf.compare('y', 'p', 'y', by='g', labels=many, metrics='f1_macro')",
            "slices(90_000).clf.summary('y', 'p', by='g', labels=many)",
            "slices(90_000).clf.disparity('y', 'p', groups='g', labels=many, positive=1)",
            "slices(2000).clf.calibration('y', 's', by='g', bins=10_000, strategy='quantile')",
        ],
        ["slices(90_000).clf.best_threshold('y', 's', by='g', thresholds=1000)"],
    ],
    ids=["classes", "labels", "thresholds"],
)
def test_a_small_result_takes_little(calls):
    sizes, errors = run(*calls)
    assert errors == [""] * len(calls)
    assert max(sizes) < 700


def test_a_result_too_large_is_refused_before_it_is_begun():
    sizes, errors = run(
        "slices(90_000).clf.calibration('y', 's', by='g', bins=10_000, strategy='quantile')",
        "classes(100, 200).clf.curve('y', 's', labels=range(200), thresholds=10**6)",
        "classes(100, 200).clf.curve('y', 's', labels=range(200), thresholds=10**5, by='y')",
        "slices(90_000).clf.confusion_matrix('y', 'p', by='g', labels=many)",
        "slices(90_000).clf.report('y', 'p', by='g', labels=many)",
        "slices(90_000).clf.curve('y', 's', by='g', thresholds=1000)",
    )
    assert all("past the limit" in error for error in errors)
    assert max(sizes) < 700


def test_a_rolling_metric_takes_no_more_for_a_longer_window():
    metrics = [
        "y.f1('p', positive=1)",
        "y.recall(pl.col('s') > 0.5, weight='s', nulls='drop', zero_division=0)",
        "y.metric('f1_macro', 'p', labels=[0, 1], count='y')",
        "y.metric('brier', 's', positive=0)",
    ]
    sizes, errors = run(*(f"rolling({m}, {window})" for window in (10, 50_000) for m in metrics))
    assert not any(errors)
    assert sizes[-1] < min(sizes[len(metrics) - 1] + 150, 700)
