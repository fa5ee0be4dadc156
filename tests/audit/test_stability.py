"""`monitor` without labels: `mean_score` and `psi`."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import Clf, InputError
from tests.audit.test_monitor import DAILY, days
from tests.helpers import assert_refused, assert_same

IS_REFERENCE = pl.col("day") < date(2024, 3, 21)
LAST_DAY = pl.col("day") == date(2024, 3, 30)


def psi(reference, window):
    """From rows of a score and a weight. An empty bin has half a row, and tied deciles make one."""
    tenths = np.arange(1, 10) / 10
    edges = np.quantile(reference["s"], tenths, weights=reference["w"], method="inverted_cdf")
    tied, counts = np.unique(edges := edges.astype(float), return_counts=True)
    edges = np.unique([*edges, *np.nextafter(tied[counts > 1], -np.inf)])

    def shares(rows):
        weights = np.bincount(np.searchsorted(edges, rows["s"]), rows["w"], 10)
        return weights / weights.sum(), 0.5 * (rows["w"] ** 2).sum() / weights.sum() ** 2

    (p, half_p), (q, half_q) = shares(window), shares(reference)
    p, q = np.where(p, p, np.minimum(half_p, q)), np.where(q, q, np.minimum(half_q, p))
    return sum((a - b) * np.log(a / b) for a, b in zip(p, q, strict=True) if a)


SCORES = {
    "probabilities": pl.col("s"),
    "Float32": pl.col("s").cast(pl.Float32),
    "points": (300 + 550 * pl.col("s")).cast(pl.Int16),
    "mostly zeros": (pl.col("s") - 0.7).clip(0).round(1),
    "mostly ones": (pl.col("s") + 0.95).clip(0, 1),
    "gone from most bins": pl.when(LAST_DAY).then(pl.col("s") + 0.9).otherwise("s"),
}


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_values_are_those_of_the_textbook(score, weight, tmp_path):
    df = days().with_columns(s=SCORES[score], w=pl.col("w") if weight else 1.0)
    options = DAILY | {"y_score": "s", "by": "g", "weight": weight}
    found = df.clf.monitor(None, **options)
    assert found["metric"].unique(maintain_order=True).to_list() == ["mean_score", "psi"]
    for g in "uv":
        rows = df.filter(g=g)
        windows = rows.partition_by("day", maintain_order=True)
        wanted = [np.average(day["s"].cast(float), weights=day["w"]) for day in windows]
        wanted += [psi(rows.filter(IS_REFERENCE), day) for day in windows]
        assert found.filter(g=g)["value"].to_list() == pytest.approx(wanted, abs=1e-9)
    df.write_parquet(tmp_path / "rows.parquet")
    for clf in (df.lazy().clf, Clf.from_parquet(tmp_path)):
        assert_same(clf.monitor(None, **options), found)


@pytest.mark.parametrize("more", [{}, {"period": "3d"}, {"cluster": "c", "weight": "w"}])
@pytest.mark.parametrize(
    ("change", "alerts"),
    [(pl.col("s"), []), (pl.col("s") ** 3, ["mean_score", "psi"]), (pl.col("s").mean(), ["psi"])],
)
def test_a_change_in_the_scores_raises_an_alert(change, alerts, more):
    df = days(rows=1000).with_columns(s=pl.when(LAST_DAY).then(change).otherwise("s"))
    found = df.clf.monitor(None, y_score="s", **DAILY, **more)
    assert found.filter("alert")["metric"].to_list() == alerts
    assert not found["sustained"].any()
    assert not found["alert"].has_nulls()
    assert found.select(pl.col("value").is_between("value_low", "value_high").all()).item()


def test_scores_that_were_nearly_all_the_highest_can_fall():
    df = days().with_columns(
        s=pl.when(LAST_DAY).then("s").otherwise((pl.col("s") + 0.95).clip(0, 1))
    )
    found = df.clf.monitor(None, y_score="s", metrics="psi", **DAILY)
    assert found["alert"].arg_true().to_list() == [29]


def test_longer_rolling_windows_have_tighter_limits():
    df, options = days([0.1] * 60, rows=1000), DAILY | {"y_score": "s", "metrics": "psi"}
    limits = [
        df.clf.monitor(None, period=f"{n}d", **options)["expected_high"][-1]
        for n in (1, 3, 7, 14, 20)
    ]
    assert limits == sorted(limits, reverse=True)


def test_stored_counts_of_rounded_scores_will_do():
    df = days().with_columns(pl.col("s").round(2))
    counts = df.group_by("day", "s").len("n")
    assert_same(
        counts.clf.monitor(None, y_score="s", count="n", **DAILY),
        df.clf.monitor(None, y_score="s", **DAILY),
    )


def test_later_scores_change_no_earlier_window():
    df, options = days(), DAILY | {"y_score": "s", "period": "3d"}
    whole = df.with_columns(s=pl.when(LAST_DAY).then(5).otherwise("s")).clf.monitor(None, **options)
    early = df.filter(~LAST_DAY).clf.monitor(None, **options)
    assert_same(whole.filter(pl.col("window") <= early["window"].max()), early)


def test_a_slice_that_the_reference_lacks_has_no_index():
    df = days().filter((pl.col("g") == "v") | ~IS_REFERENCE)
    found = df.clf.monitor(None, y_score="s", by="g", metrics="psi", **DAILY)
    assert found.group_by("g").agg(pl.count("value", "alert")).sort("g").rows() == [
        *[("u", 0, 0), ("v", 30, 30)]
    ]


def test_what_is_watched_follows_from_what_is_given():
    df = days().with_columns(t=1 - pl.col("s"), word=pl.col("p").replace_strict([1, 0], [*"ab"]))
    classes = {"a": "s", "b": "t"}

    def watched(*columns, **options):
        table = df.clf.monitor(*columns, **DAILY, **options).filter(window=date(2024, 3, 30))
        return dict(table.select("metric", "value").rows())

    last = df.filter(LAST_DAY)
    lone = watched(None, y_score="s")
    both = {"selection_rate": last["p"].mean(), **lone}
    assert watched(None, "p", y_score="s") == pytest.approx(both)
    assert watched(None, "word", y_score="s", positive="a") == pytest.approx(both)
    assert watched(None, y_score="s", positive="a") == pytest.approx(lone)
    assert watched(None, y_score=classes, positive="a") == pytest.approx(both)
    assert watched("y", y_score="s", metrics=["mean_score", "psi"]) == pytest.approx(lone)
    # Without a positive class, it is the confidence in the top one.
    confidence = watched(None, y_score=pl.max_horizontal("s", "t"))
    assert watched(None, y_score=classes) == pytest.approx(confidence)


def test_refusals():
    df = days()
    with pytest.raises(InputError, match="without `y_true`, the only metrics"):
        df.clf.monitor(None, y_score="s", metrics="roc_auc", **DAILY)
    with pytest.raises(InputError, match="'psi' needs scores"):
        df.clf.monitor(None, "p", metrics="psi", **DAILY)
    with pytest.raises(InputError, match="an infinite score in 400 rows"):
        df.clf.monitor(None, y_score=pl.col("s").cast(pl.Float32) / ~LAST_DAY, **DAILY)
    for call in [
        lambda clf: clf.score_summary("y", "s", metrics="psi"),
        lambda clf: clf.score_report("y", "s", metrics="psi"),
        lambda clf: clf.fairness("y", y_score="s", groups="g", metrics="psi"),
        lambda clf: clf.compare("y", "s", "s", metrics="psi"),
        lambda clf: clf.worst_slices("y", y_score="s", features="g", metric="psi"),
    ]:
        assert_refused(df, "reference period; use monitor", call)
    with pytest.raises(InputError, match="use monitor"):
        df.select(pl.col("y").clf.metric("psi", "s"))
