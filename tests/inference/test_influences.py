"""Every metric's influences say what leaving rows out does to its value.

All intervals and tests rest on the influences, and a wrong one still gives plausible limits. No
public method shows them, so this reaches them as a method would.
"""

import functools

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics.inputs.columns import Model, Roles
from polars_clfmetrics.metrics import TABLE, find_metrics
from polars_clfmetrics.metrics.cuts import AtCut
from polars_clfmetrics.metrics.label_kinds import AtThreshold
from polars_clfmetrics.metrics.ranking import Peak
from polars_clfmetrics.options import Options
from polars_clfmetrics.pipeline.driver import run
from polars_clfmetrics.pipeline.plans import for_metrics
from polars_clfmetrics.sources.frames import FrameSource

RATES = [m for m in TABLE if not (m.is_count or isinstance(m, AtThreshold))]
# These jump from one threshold to another, so that a single row says little of their slope.
JUMPY = [m for m in RATES if isinstance(m, AtCut | Peak)]
SHARED = {"labels": range(4), "weight": "w"}


def cases(metrics):
    """Each metric for one class, as each of its averages, and on the top class."""
    for metric in metrics:
        for name in [metric.name, *(f"{metric.name}_{average}" for average in metric.averages)]:
            yield pytest.param(name, 1, id=name)
        if getattr(metric, "on_top_class", False):
            yield pytest.param(metric.name, None, id=f"{metric.name} of the top class")


@functools.cache
def data(rows, is_multilabel):
    """Imbalanced, weighted and miscalibrated. Some scores tie."""
    rng = np.random.default_rng(0)
    y = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    hot = rng.random((rows, 4)) < 0.3 if is_multilabel else np.eye(4)[y]
    odds = np.exp(2 * hot + 1.2 * rng.normal(size=hot.shape)) ** 0.6
    scores = (odds / odds.sum(axis=1, keepdims=True)).round(3)
    y, p = (1 * hot, 1 * (scores > 0.3)) if is_multilabel else (y, scores.argmax(axis=1))
    return pl.DataFrame({"y": y, "p": p, "s": scores, "w": rng.uniform(0.5, 2, rows)})


def setting(name, positive, rows):
    df = data(rows, name.endswith(("_samples", "hamming_loss")))
    if name == "answer_rate":
        df = df.with_columns(p=pl.when(pl.row_index() % 5 > 0).then("p"))
    nulls = "wrong" if name == "answer_rate" else "raise"
    return df, {"metrics": name, "positive": positive, "nulls": nulls} | SHARED


def influences(df, options):
    """How far each row, with its weight, is said to move the value."""
    (metric,), source = find_metrics(options["metrics"]), FrameSource(df)
    roles = Roles("y", [Model.from_either("p", "s")])
    inputs = source.describe(roles, Options.from_arguments(options | {"confidence": 0.95}))

    def by_row(sample):
        return pl.DataFrame({"slice": 0, "it": sample.statistic(metric).influence.finest.per_row})

    plan = functools.partial(for_metrics, [metric], keeps_rows=True)
    return (run(source, inputs, plan, by_row)["it"] * df["w"]).to_numpy()


def falls(df, options, left_out):
    """How far the value falls without each of these sets of rows."""
    parts = [
        df.remove(pl.row_index().is_in(rows)).with_columns(part=part)
        for part, rows in enumerate([[], *left_out])
    ]
    table = pl.concat(parts).clf.summary("y", "p", y_score="s", by="part", **options)
    whole, *others = table[options["metrics"]]
    return whole - np.array(others)


def assert_agree(claimed, seen, tolerance):
    assert np.linalg.norm(claimed - seen) <= tolerance * np.linalg.norm(seen) + 1e-7


@pytest.mark.parametrize(("name", "positive"), [*cases(m for m in RATES if m not in JUMPY)])
def test_an_influence_is_what_leaving_the_row_out_does(name, positive):
    df, options = setting(name, positive, 1500)
    claimed = influences(df, options)
    # From the most harmful row to the most helpful, and some by chance, as the order may be wrong.
    rows = [*np.argsort(claimed)[np.linspace(5, len(df) - 6, 10).astype(int)], *range(10)]
    assert_agree(claimed[rows], falls(df, options, [[row] for row in rows]), 0.05)


@pytest.mark.parametrize(("name", "positive"), [*cases(JUMPY)])
def test_at_a_cut_they_add_up_to_what_leaving_many_rows_out_does(name, positive):
    name = name.replace("_100", "_6000").replace("fpr0.01", "fpr0.1")  # away from the very top
    df, options = setting(name, positive, 20_000)
    claimed = influences(df, options)
    quarters = np.array_split(np.argsort(claimed, kind="stable"), 4)
    left_out = [rows[::10].tolist() for rows in quarters]
    seen, weights = falls(df, options, left_out), np.array([df["w"][r].sum() for r in left_out])
    # The number of rows is taken as fixed, so what any rows do to "the top k" does not count.
    seen -= seen.sum() * weights / weights.sum()
    assert_agree([claimed[rows].sum() for rows in left_out], seen, 0.25)
