from datetime import date, datetime
from itertools import combinations

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy.stats import fisher_exact

from tests.helpers import ROOT, assert_refused, assert_same

ROWS = 6000


def planted(where, seed=0, **columns):
    """A model that errs on 5% of rows, and on 50% of those that meet the condition."""
    rng = np.random.default_rng(seed)
    df = pl.DataFrame(
        {
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kyiv"], ROWS),
            "age": rng.integers(0, 100, ROWS),
            "flag": rng.random(ROWS) < 0.5,
            "id": [f"row {i}" for i in range(ROWS)],
            "y": rng.integers(0, 2, ROWS),
            "w": rng.random(ROWS) + 0.5,
        }
    ).with_columns(**columns)
    wrong = (
        pl.Series(rng.random(ROWS))
        < df.select(pl.when(where).then(0.5).otherwise(0.05)).to_series()
    )
    return df.with_columns(p=pl.col("y") ^ wrong.cast(pl.Int64))


FEATURES = ["city", "age", "flag", "id"]
LIMA = (pl.col("city") == "Lima") & pl.col("flag")


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", ["accuracy", "recall", "fpr", "f1", "f2", "f1_macro", "mcc"])
def test_finds_the_planted_slice_and_no_echo_of_it(metric, weight):
    df = planted(LIMA)
    (row,) = df.clf.worst_slices(
        "y", "p", features=FEATURES, metric=metric, weight=weight
    ).to_dicts()
    assert row["slice"] == '"city" = \'Lima\' AND "flag" = TRUE'
    options = {"metrics": metric, "weight": weight, "confidence": 0.95}
    inside, outside = (df.filter(side).clf.summary("y", "p", **options) for side in (LIMA, ~LIMA))
    assert [row["value"], row["value_low"], row["value_high"]] == pytest.approx(inside.row(0)[1:])
    assert row["rest"] == pytest.approx(outside[metric].item())
    counted = {
        "recall": pl.col("y") == 1,
        "fpr": pl.col("y") == 0,
        "f1": (pl.col("y") | pl.col("p")) == 1,
    }
    assert row["n"] == df.filter(LIMA, counted.get(metric, True)).height


def test_the_p_value_is_fishers_times_the_slices_tried():
    cells = pl.DataFrame(
        {"g": list("aabbcc"), "y": 1, "p": [1, 0] * 3, "n": [70, 30, 90, 10, 92, 8]}
    )
    table = cells.clf.worst_slices("y", "p", features="g", count="n")
    expected = 3 * fisher_exact([[30, 70], [18, 182]], alternative="greater").pvalue
    assert table["p_adjusted"].to_list() == pytest.approx([expected])


def test_separate_and_nested_findings_come_worst_first():
    df = planted((pl.col("city") == "Lima") | ((pl.col("city") == "Oslo") & pl.col("flag")))
    df = df.with_columns(
        p=pl.when(city="Lima")
        .then(pl.when(pl.col("age") >= 80).then(1 - pl.col("y")).otherwise("p"))
        .otherwise("p")
    )
    table = df.lazy().clf.worst_slices("y", "p", features=FEATURES)
    assert table["value"].is_sorted()
    assert table["slice"][0].startswith('"city" = \'Lima\' AND "age" >= ')
    assert '"city" = \'Oslo\' AND "flag" = TRUE' in table["slice"]
    assert table.height == 3
    assert df.clf.worst_slices("y", "p", features=FEATURES, top=1).height == 1


def test_a_cause_deeper_than_the_search_gives_one_finding():
    assert planted(LIMA & (age < 40)).clf.worst_slices("y", "p", features=FEATURES).height == 1


def test_findings_overlap_little_unless_one_lies_inside_another():
    df = pl.read_csv(ROOT / "examples/predictions.csv").with_row_index()
    table = df.clf.worst_slices("diagnosis", "logistic", features=["radius", "texture"])
    rows = [set(df.filter(pl.sql_expr(predicate))["index"]) for predicate in table["slice"]]
    assert len(rows) > 1
    for small, large in combinations(sorted(rows, key=len), 2):
        assert not 0.4 < len(small & large) / len(small) < 0.9


def test_depth():
    df = planted(LIMA & (pl.col("age") < 40))
    found = [
        df.clf.worst_slices("y", "p", features=FEATURES, depth=d)["slice"][0] for d in (1, 2, 3)
    ]
    assert [len(set(pl.sql_expr(s).meta.root_names())) for s in found] == [1, 2, 3]


age = pl.col("age")


@pytest.mark.parametrize(
    "feature",
    [
        pl.when(age >= 80).then(pl.lit('it\'s "x"; --\\\n')).otherwise(pl.lit("")),
        pl.when(age >= 80).then(pl.lit("b")).otherwise(pl.lit("a")).cast(pl.Enum(["b", "a"])),
        pl.when(age < 80).then(pl.lit("a")).cast(pl.Categorical),
        pl.when(age < 80).then(age),
        pl.when(age >= 80).then(True),
        pl.when(age < 80).then(age / 7).otherwise(float("nan")),
        pl.when(age < 10)
        .then(float("nan"))
        .when(age > 95)
        .then(float("inf"))
        .otherwise(age * 1e-9),
        (age / 10 - 3).cast(pl.Float32),
        (age // 20 / 10).cast(pl.Float32),
        age // 20,
        (age - 79).clip(0),
        age + 2**62,
        (age / 4).cast(pl.Decimal(6, 2)),
        pl.lit(date(2024, 1, 1)) + pl.duration(days=age),
        pl.lit(datetime(2024, 1, 1)) + pl.duration(seconds=age, milliseconds=5),
        (pl.lit(datetime(2024, 1, 1)) + pl.duration(minutes=age)).dt.replace_time_zone(
            "Asia/Tokyo"
        ),
        (pl.lit(datetime(2024, 1, 1)) + pl.duration(days=age)).dt.replace_time_zone("Asia/Tokyo"),
        (age * 10**10).cast(pl.Time),
    ],
)
def test_a_predicate_selects_exactly_its_rows(feature):
    name = 'the "odd" one\'s name'
    df = planted(age >= 80, **{name: feature})
    table = df.clf.worst_slices("y", "p", features=cs.contains("odd"))
    assert table["value"][0] < 0.6
    for predicate, n, value in table.select("slice", "n", "value").rows():
        assert df.filter(pl.sql_expr(predicate)).clf.summary("y", "p").row(0)[:2] == (n, value)


def test_counts_give_what_rows_give():
    df = planted(LIMA & (age < 40))
    cells = df.clf.counts("y", "p", by=FEATURES[:3])
    found = cells.clf.worst_slices("y_true", "y_pred", features=FEATURES[:3], count="n")
    assert_same(found, df.clf.worst_slices("y", "p", features=FEATURES[:3]))


@pytest.mark.parametrize("metric", ["accuracy", "mcc"])
def test_noise_seldom_gives_anything(metric):
    tables = [
        planted(age < 0, seed).clf.worst_slices("y", "p", features=FEATURES, metric=metric)
        for seed in range(10)
    ]
    # At 5%, three or more of ten searches would find something one time in a hundred.
    assert sum(table.height > 0 for table in tables) <= 2
    assert (
        planted(LIMA).clear().clf.worst_slices("y", "p", features=FEATURES).schema
        == tables[0].schema
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": age + 1}, "must be columns"),
        ({"features": []}, "at least one"),
        ({"features": "age", "metrics": "f1"}, "name that with `metric`"),
        ({"features": "list"}, "'list' is List"),
        ({"features": "age", "depth": 5}, "from 1 to 4"),
        ({"features": "age", "metric": "prevalence"}, "neither good nor bad"),
        ({"features": cs.starts_with("x"), "depth": 3}, "combinations of features, past the limit"),
        ({"features": cs.starts_with("x")}, "slices tried, past the limit"),
    ],
)
def test_refusals(options, message):
    df = planted(LIMA, list=pl.concat_list(age), **{f"x{i}": age for i in range(100)})
    assert_refused(df, message, lambda clf: clf.worst_slices("y", "p", **options))


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("prevalence", [0.02, 0.005])
def test_negatives_that_score_high_are_found_among_rare_positives(metric, prevalence):
    rng = np.random.default_rng(0)
    g, y = rng.integers(0, 5, 200_000), rng.random(200_000) < prevalence
    df = pl.DataFrame({"g": g, "y": y, "s": rng.normal(size=len(y)) + 2 * (y | (g == 0))})
    found = df.clf.worst_slices("y", y_score="s", features="g", metric=metric)
    assert found["slice"][0] == '"g" = 0'


def test_one_huge_loss_does_not_hide_a_slice():
    df = pl.DataFrame({"g": ["a"] * 2000 + ["b"] * 8000, "y": [0, 1] * 5000})
    s = pl.when(g="a").then(0.5).otherwise(0.05 + 0.9 * pl.col("y"))
    df = df.with_columns(s=pl.when(pl.row_index() == 9999).then(0).otherwise(s))
    found = df.clf.worst_slices("y", y_score="s", features="g", metric="log_loss")
    assert found["slice"].to_list() == ["\"g\" = 'a'"]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_a_common_value_has_a_bin_of_its_own_though_it_is_not_the_least(dtype):
    x = pl.Series([-1] + [0] * 9200 + [*range(1, 41)] * 20).cast(dtype)
    found = pl.select(x=x, y=1, p=x <= 0).clf.worst_slices("y", "p", features="x")
    assert found.select("n", "value").rows() == [(800, 0)]
