"""`leaderboard`."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar

from polars_clfmetrics import Clf, InputError
from tests.helpers import assert_same, cli, close, scored
from tests.sources.every_method import CLASSES, troubled

ACCURACIES = {"m0": 0.6, "m1": 0.85, "m2": 0.83, "m3": 0.8, "m4": 0.75, "m5": 0.84, "m6": 0.3}


def contest(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, rows, p=[0.6, 0.25, 0.1, 0.05])
    models = {
        name: np.where(rng.random(rows) < accuracy, y, (y + rng.integers(1, 4, rows)) % 4)
        for name, accuracy in ACCURACIES.items()
    }
    others = {"g": rng.choice(["u", "v"], rows), "w": rng.lognormal(size=rows)}
    return pl.DataFrame({"y": y, **models, **others, "c": rng.integers(0, 40, rows)})


def test_values_ranks_and_verdicts_follow_from_the_oracles():
    df, k = contest(), len(ACCURACIES)
    board = df.clf.leaderboard("y", [*ACCURACIES])
    assert board.columns == [
        *("metric", "model", "n", "value", "value_low", "value_high"),
        *("rank", "rank_low", "rank_high", "difference", "difference_low", "difference_high"),
        "could_be_best",
    ]
    right = {name: (df[name] == df["y"]).to_numpy() for name in ACCURACIES}

    def beats(a, b, level):
        gains, losses = (right[a] > right[b]).sum(), (right[a] < right[b]).sum()
        return gains > losses and mcnemar([[0, gains], [losses, 0]]).pvalue / 2 <= level

    assert board["value"].is_sorted(descending=True)
    for row in board.to_dicts():
        own, each = row["model"], 0.05 / (k * (k - 1))
        assert row["value"] == close(sk.accuracy_score(df["y"], df[own]))
        assert row["difference"] == close(row["value"] - board["value"][0])
        assert row["rank"] == 1 + sum(r.sum() > right[own].sum() for r in right.values())
        assert row["could_be_best"] != any(beats(other, own, 0.05 / (k - 1)) for other in right)
        assert row["rank_low"] == 1 + sum(beats(other, own, each) for other in right)
        assert row["rank_high"] == k - sum(beats(own, other, each) for other in right)
    assert 1 < board["could_be_best"].sum() < k


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "c"}])
def test_two_models_differ_as_in_compare(options):
    df, options = contest(), options | {"metrics": ["accuracy", "f1_macro", "mcc"], "by": "g"}
    behind = df.clf.leaderboard("y", ["m0", "m1"], **options).filter(model="m0")
    gaps = pl.col("g", "metric", "^difference.*$")
    assert_same(behind.select(gaps), df.clf.compare("y", "m1", "m0", **options).select(gaps))


@pytest.mark.parametrize("options", [{}, {"weight": "w", "cluster": "c"}])
def test_every_way_to_call_it_agrees(options, tmp_path):
    df, options = contest(3000), options | {"metrics": ["error_rate", "f1_macro"]}
    table = df.clf.leaderboard("y", [*ACCURACIES], by="g", **options)
    df.write_parquet(tmp_path / "rows.parquet")
    for clf in (df.lazy().clf, Clf.from_parquet(tmp_path)):
        assert_same(clf.leaderboard("y", pl.selectors.starts_with("m"), by="g", **options), table)
    alone = df.filter(g="v").clf.leaderboard("y", [*ACCURACIES], **options)
    assert_same(alone, table.filter(g="v").drop("g"))
    assert alone.filter(metric="error_rate")["value"].is_sorted()


def test_counts_stand_for_their_rows():
    df, models = contest(), ["m1", "m2", "m3"]
    counts = df.group_by("y", *models).len()
    assert_same(counts.clf.leaderboard("y", models, count="len"), df.clf.leaderboard("y", models))


def test_scores_and_names():
    df = scored(0, 800).with_columns(noise=pl.col("w") / 3)
    models = {"good": "s", "again": "s", "^noise$": "noise"}
    board = df.clf.leaderboard("y", models, metrics=["roc_auc", "log_loss"])
    assert board["model"].to_list() == [*models] * 2
    assert board["rank"].to_list() == [1, 1, 3] * 2
    assert board["could_be_best"].to_list() == [True, True, False] * 2
    assert board["value"][3] == close(sk.log_loss(df["y"], df["s"]), 1e-9)
    swapped = {"right": CLASSES, "wrong": dict(zip(CLASSES, "bca", strict=True))}
    board = troubled().clf.leaderboard("t", swapped, metrics=["roc_auc_macro", "accuracy"])
    assert board["model"].to_list() == ["right", "wrong"] * 2


def test_a_model_without_a_value_has_no_rank():
    df = pl.DataFrame({"y": [1, 0, 1], "never": 0, "always": 1})
    board = df.clf.leaderboard("y", ["never", "always"], metrics="precision")
    assert board.select("model", "rank", "rank_high").rows() == [
        ("always", 1, 1),
        ("never", None, None),
    ]


@pytest.mark.parametrize(
    ("models", "metric", "message"),
    [
        (["m0", pl.col("m0") % 2], "accuracy", "a name of its own"),
        (pl.selectors.starts_with("z"), "accuracy", "names no column"),
        (["m0", "m1"], "prevalence", "neither good nor bad"),
        (["m0", "m1"], "tp", "is a count"),
        (["m0", "w"], "accuracy", r"models\['w'\] column 'w' holds scores"),
    ],
)
def test_refusals(models, metric, message):
    with pytest.raises(InputError, match=message):
        contest().clf.leaderboard("y", models, metrics=metric)


def test_class_scores_serve_a_label_metric_in_every_form(tmp_path):
    df = troubled().select("t", *CLASSES)
    orders = {"right": "abc", "wrong": "bca"}
    wanted = df.clf.leaderboard(
        "t", {k: dict(zip("abc", v, strict=True)) for k, v in orders.items()}
    )
    arrays = df.with_columns(**{name: pl.concat_arr(*order) for name, order in orders.items()})
    assert_same(arrays.clf.leaderboard("t", [*orders], labels=[*"abc"]), wanted)
    df.write_csv(path := tmp_path / "rows.csv")
    flags = [
        f"--model {k}:{c}={s}" for k, v in orders.items() for c, s in zip("abc", v, strict=True)
    ]
    assert_same(pl.DataFrame(cli(f"leaderboard {path} --true t {' '.join(flags)}").rows), wanted)


def test_a_model_without_a_value_passes_no_gate():
    df = pl.DataFrame({"y": [0, 1] * 20, "right": [0, 1] * 20, "never": 0})
    table = df.clf.leaderboard("y", ["right", "never"], metrics="precision")
    assert table.select("model", "could_be_best").rows() == [("right", True), ("never", None)]
