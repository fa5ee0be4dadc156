"""The fast paths are taken. Their answers alone would not show it, as the fallback agrees."""

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import count_parquet
from polars_clfmetrics.evaluation.sorted_scores import in_memory
from polars_clfmetrics.kernels import group, sorted_keys
from polars_clfmetrics.methods import summary
from polars_clfmetrics.metrics import TABLE
from polars_clfmetrics.metrics.ranking import Ranking
from polars_clfmetrics.sources import parquet
from tests.helpers import assert_refused, assert_same

ROWS = 600_000
rng = np.random.default_rng(0)
DF = pl.DataFrame({name: rng.integers(0, 2, ROWS) for name in "ypg"}).with_columns(
    w=rng.random(ROWS)
)
g = pl.col("g")


def spy(monkeypatch, module, name):
    """The arguments and the result of each call that returns."""
    calls, function = [], getattr(module, name)

    def recorded(*args, **kwargs):
        calls.append((args, result := function(*args, **kwargs)))
        return result

    monkeypatch.setattr(module, name, recorded)
    return calls


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    "key",
    [
        g,
        g == 1,
        g.cast(pl.Date),
        pl.when(g == 1).then(g),
        g.cast(pl.String).cast(pl.Enum(["0", "1"])),
        g.cast(pl.String).cast(pl.Categorical),
    ],
)
def test_coded_keys_take_the_dense_grid(key, weight, monkeypatch):
    calls = spy(monkeypatch, group, "count_dense")
    DF.with_columns(key).clf.report("y", "p", by="g", weight=weight)
    assert [cells["n"].sum() for _, cells in calls] == [ROWS]


@pytest.mark.parametrize(
    "key", [g * 10**15, g / 3, (g * 10**9).cast(pl.Datetime), pl.format("twelve byte{}", g)]
)
def test_wide_keys_with_few_values_take_the_lookup_table(key, monkeypatch):
    lookups, grids = spy(monkeypatch, group, "lookup_codes"), spy(monkeypatch, group, "count_dense")
    DF.with_columns(key).clf.report("y", "p", by="g")
    assert [len(values) for _, (_, values) in lookups] == [2]
    assert len(grids) == 1


def test_text_of_any_length_is_counted_exactly(monkeypatch):
    """Rare values escape the sample, and some differ only past the bytes that a view holds."""
    rare = ["", "a\0", "a\0\0", "é" * 6, "a long name, number 1", "a long name, number 2"]
    text = DF.select(pl.format("a{}", pl.col("y", "p", "g")).name.keep())
    text = text.with_columns(text["g"].clone().scatter(range(10, 16), rare))
    df = pl.concat([text[7:400_000], text[400_000:]], rechunk=False)
    lookups = spy(monkeypatch, group, "lookup_codes")
    assert_same(df.clf.counts("y", "p", by="g"), df.lazy().clf.counts("y", "p", by="g"))
    assert [len(values) for _, (_, values) in lookups] == [8, 2, 2]


def test_on_many_threads_polars_does_the_counting(monkeypatch):
    calls, wanted = spy(monkeypatch, group, "count_dense"), DF.lazy().clf.report("y", "p", by="g")
    monkeypatch.setattr(group, "MOST_THREADS", 0)
    assert_same(DF.clf.report("y", "p", by="g"), wanted)
    assert not calls


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int16])
@pytest.mark.parametrize("slices", [1, 7])
def test_rare_positives_are_ranked_without_a_step_for_each_negative(dtype, slices, monkeypatch):
    df = DF.select(y=pl.row_index() % 50 == 0, g=pl.row_index() % slices, s=pl.col("w"))
    df = df.with_columns(s=(1000 * (1 + pl.col("s") + pl.col("y") / 5)).cast(dtype))
    df = df.with_columns(s=pl.when(pl.col("s") > 2000).then(pl.col("s").round()).otherwise("s"))
    calls = spy(monkeypatch, sorted_keys, "_around_positives")
    metrics = [metric.name for metric in TABLE if getattr(metric, "joins_negatives", False)]
    rows = df.head(150_000)
    found = rows.clf.score_summary("y", "s", by="g", metrics=metrics)
    assert any(steps is not None for _, steps in calls)
    assert_same(found, rows.clf.score_summary("y", "s", by="g", metrics=metrics, weight=pl.lit(1)))


def test_a_metric_that_reads_every_threshold_gets_them_all_beside_one_that_does_not():
    distinct = Ranking("distinct", pl.col("total"), term=pl.lit(1), influences=(pl.lit(0),) * 2)
    df = pl.DataFrame({"y": [1] + [0] * 39, "s": np.linspace(1, 0.1, 40)})
    assert df.clf.score_summary("y", "s", metrics=["roc_auc", distinct]).row(0) == (40, 1, 40)


def test_tied_scores_are_counted_before_they_are_sorted(monkeypatch):
    calls = spy(monkeypatch, in_memory, "sort_scores")
    DF.clf.score_summary("y", pl.col("w").round(1))
    assert [len(arguments[0]) for arguments, _ in calls] == [22]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_losses_of_a_whole_frame_are_plain_sums(weight, monkeypatch):
    calls, options = spy(monkeypatch, summary, "summed"), {"metrics": ["brier", "log_loss"]}
    found = DF.clf.score_summary("y", "w", weight=weight, **options)
    assert_same(found, DF.clf.score_summary("y", "w", weight=weight, nulls="drop", **options))
    assert len(calls) == 1
    for column, value, message in [
        ("w", 1.5, "outside"),
        ("w", np.nan, "NaN"),
        ("y", 2, "obvious"),
    ]:
        bad = DF.with_columns(DF[column].clone().scatter(5, value))
        assert_refused(bad, message, lambda clf: clf.score_summary("y", "w", **options).select("n"))


def test_a_class_is_sorted_once_for_all_its_metrics(monkeypatch):
    calls = spy(monkeypatch, in_memory, "sort_scores")
    DF.clf.summary("y", "p", y_score="w", by="g", metrics=["roc_auc", "f1", "ks"])
    assert len(calls) == 1


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("key", [g, g.cast(pl.String), pl.when(g == 1).then(g), g == 1])
@pytest.mark.parametrize("where", [None, "part = 1"])
def test_parquet_is_counted_from_its_row_groups(key, weight, where, tmp_path, monkeypatch):
    df = DF.head(5000).with_columns(key, part=pl.row_index() % 2)
    for (part,), rows in df.group_by("part"):
        (tmp_path / f"part={part}").mkdir()
        rows.drop("part").write_parquet(tmp_path / f"part={part}" / "0.parquet")
    calls = spy(monkeypatch, parquet, "count_row_groups")
    found = count_parquet(tmp_path, "y", "p", by="g", weight=weight, where=where)
    kept = df.filter(part=1) if where else df
    assert sum(cells["n"].sum() for _, (parts, _) in calls for cells in parts) == kept.height
    assert_same(found, kept.clf.counts("y", "p", by="g", weight=weight))


@pytest.mark.parametrize(
    ("pred", "key", "where"),
    [
        (pl.col("s") >= 0.5, pl.col("day").dt.week(), "s < 0.9"),
        (pl.col("s") >= 0.5, pl.col("name").str.head(1), "name <> 'bo' AND s > 0.1"),
        (pl.col("name") == "al", pl.when(pl.col("s") > 0.3).then(pl.lit("high")), "part = 1 OR y"),
        (pl.col("s") * pl.col("part") > 0.5, pl.col("name"), "day > DATE '2024-02-01'"),
    ],
)
def test_expressions_and_filters_stay_on_the_row_groups(pred, key, where, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    df = pl.DataFrame(
        {
            "y": rng.random(3000) < 0.5,
            "s": pl.Series(rng.random(3000)).scatter([5, 9], np.nan).scatter(7, None),
            "day": pl.Series(rng.integers(19700, 19800, 3000)).cast(pl.Date),
            "name": pl.Series(rng.choice(["al", "bo", "bea", "cy"], 3000)).replace("cy", None),
            "part": rng.integers(0, 2, 3000),
        }
    )
    for (part,), rows in df.group_by("part"):
        (tmp_path / f"part={part}").mkdir()
        rows.drop("part").write_parquet(tmp_path / f"part={part}" / "0.parquet")
    calls = spy(monkeypatch, parquet, "count_row_groups")
    options = {"by": key.alias("key"), "nulls": "drop"}
    found = count_parquet(tmp_path, "y", pred, where=where, **options)
    assert calls
    kept = df.fill_nan(None).filter(pl.sql_expr(where))
    assert found.equals(kept.clf.counts("y", pred, **options))
