"""An option takes effect or is refused: in every method, kind of metric and shape of input."""

import functools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_clfmetrics import InputError
from polars_clfmetrics.cli.app import COMMANDS
from tests.helpers import cli

CLASSES = ["ant", "bee", "cat"]
# A metric of each kind that describes one class.
OF_LABELS = ["recall", "lr_positive"]
OF_SCORES = ["roc_auc", "recall_at_fpr0.1", "log_loss", "ece", "calibration_slope"]


@functools.cache
def rows():
    """Both models are worse in the group `b`, which is also the last window."""
    rng, size = np.random.default_rng(0), 1500
    y, at = rng.choice(3, size, p=[0.5, 0.3, 0.2]), rng.integers(0, 4, size)
    odds = np.exp(np.eye(3)[y] * np.where(at < 3, 2, 0)[:, None] + rng.normal(size=(size, 3)))
    scores = odds / odds.sum(axis=1, keepdims=True)
    y, p = (np.array(CLASSES)[each] for each in (y, scores.argmax(axis=1)))
    df = pl.DataFrame({"y": y, "p": p, "at": at, "w": rng.integers(1, 5, size)})
    df = df.hstack(pl.DataFrame(scores, CLASSES)).with_columns(
        *(pl.col(role).eq(c).alias(f"{role}_{c}") for role in "yp" for c in CLASSES),
        g=pl.when(at=3).then(pl.lit("b")).otherwise(pl.lit("a")),
        time=pl.datetime(2024, 1, 1 + pl.col("at"), pl.row_index() % 24, time_zone="UTC"),
    )
    return df.with_columns(
        y_struct=pl.struct(**{c: f"y_{c}" for c in CLASSES}),
        p_struct=pl.struct(**{c: f"p_{c}" for c in CLASSES[::-1]}),
        y_set=pl.concat_list("y"),
        p_set=pl.concat_list("p"),
        array=pl.concat_arr(CLASSES),
    )


MAPPING = {c: c for c in CLASSES}
# The truth, the prediction and the scores.
SHAPES = {
    "labels and a mapping": ("y", "p", MAPPING),
    "labels and named scores": ("y", "p", CLASSES),
    "structs and an array": ("y_struct", "p_struct", "array"),
    "struct and columns": ("y_struct", [f"p_{c}" for c in CLASSES], CLASSES),
    "sets": ("y_set", "p_set", MAPPING),
}
WINDOWS = {"time": "at", "every": "1i", "reference_period": (0, 3)}


def call(df, method, shape, metric, **options):
    y, p, s = shape
    role, said = ("y_score", s) if metric.startswith(tuple(OF_SCORES)) else ("y_pred", p)
    model = {role: said}
    many, one = {"metrics": metric}, {"metric": metric}
    arguments = {
        "summary": model | many,
        "report": model | many,
        "score_summary": model | many,
        "score_report": model | many,
        "curve": {"y_score": s, "thresholds": 5} | many,
        "best_threshold": {"y_score": s, "maximize": metric},
        "calibration": {"y_score": s},
        "fairness": model | many | {"groups": "g"},
        "disparity": model | many | {"groups": "g"},
        "worst_slices": model | one | {"features": "g"},
        "compare": {"baseline": said, "candidate": said} | many,
        "leaderboard": {"models": {"m": said}} | many,
        "monitor": model | many | WINDOWS,
        "explain_change": model | one | {"after": "at >= 2", "features": "g"},
        "counts": {"y_pred": p},
        "confusion_matrix": {"y_pred": p},
    }[method]
    return getattr(df.clf, method)(y, **arguments, **options)


EVERY = OF_LABELS + OF_SCORES
DIRECTED = [name for name in EVERY if name != "calibration_slope"]
METHODS = {
    "summary": EVERY,
    "report": EVERY,
    "score_summary": OF_SCORES,
    "score_report": OF_SCORES,
    "curve": OF_LABELS,
    "best_threshold": ["f1"],
    "calibration": ["ece"],
    "fairness": EVERY,
    "disparity": EVERY,
    "worst_slices": [name for name in DIRECTED if name != "ece"],
    "compare": EVERY,
    "leaderboard": DIRECTED,
    "monitor": EVERY,
    "explain_change": ["recall", "log_loss"],
    "counts": ["recall"],
    "confusion_matrix": ["recall"],
}
CLASSLESS = ("report", "counts", "confusion_matrix")
PER_CLASS = (*CLASSLESS, "score_report", "curve", "best_threshold", "calibration")
grid = pytest.mark.parametrize(
    ("method", "shape"),
    [
        (method, shape)
        for method in METHODS
        for shape in SHAPES
        if method != "confusion_matrix" or shape.startswith("labels")
    ],
)


def figures(table):
    """The values, without the limits and tests that weights change in ways of their own."""
    tests = pl.selectors.matches("_low$|_high$|^p_|^weight_sq$|^expected$|^smoothed$")
    return table.select(
        (pl.selectors.float() | pl.selectors.by_name("support", require_all=False)) - tests
    )


def differ(a, b):
    return a.shape != b.shape or not np.allclose(a.to_numpy(), b.to_numpy(), equal_nan=True)


@grid
def test_positive_makes_it_that_class_against_the_rest(method, shape):
    for metric in METHODS[method]:
        if method in CLASSLESS:
            with pytest.raises(InputError, match="does not take `positive`"):
                call(rows(), method, SHAPES[shape], metric, positive="bee")
            continue
        found = [
            figures(call(rows(), method, SHAPES[shape], metric, positive=c)) for c in CLASSES[:2]
        ]
        alone = call(rows(), method, ("y_bee", "p_bee", "bee"), metric)
        assert_frame_equal(found[1], figures(alone), abs_tol=1e-9)
        assert differ(*found), metric


@grid
def test_a_weight_counts_as_that_many_rows(method, shape):
    repeated = rows().select(pl.all().gather(pl.row_index().repeat_by("w").explode()))
    options = {} if method in CLASSLESS else {"positive": "bee"}
    for metric in METHODS[method]:
        found = call(rows(), method, SHAPES[shape], metric, weight="w", **options)
        wanted, plain = (
            call(df, method, SHAPES[shape], metric, **options) for df in (repeated, rows())
        )
        names = figures(found).columns
        wanted, plain = (
            t.rename({"n": "weight"}) if method == "counts" else t for t in (wanted, plain)
        )
        assert not differ(found.select(names), wanted.select(names)), metric
        assert differ(found.select(names), plain.select(names)), metric


@grid
def test_labels_pick_and_their_order_only_orders(method, shape):
    is_mean = method not in (*PER_CLASS, "explain_change")
    options = {"positive": "bee"} if method == "explain_change" else {}
    for metric in (f"{name}_macro" if is_mean else name for name in METHODS[method]):
        first, turned, fewer = (
            call(rows(), method, SHAPES[shape], metric, labels=labels, **options)
            for labels in (CLASSES, ["cat", "ant", "bee"], ["cat", "bee"])
        )
        assert_frame_equal(first, turned, check_row_order=False, check_column_order=False)
        if "label" in first:
            assert [*turned["label"].unique(maintain_order=True)] == ["cat", "ant", "bee"]
            kept = first.filter(pl.col("label") != "ant")
            assert_frame_equal(fewer, kept, check_row_order=False)
        elif is_mean or method == "confusion_matrix":
            assert differ(*(table.select(pl.selectors.numeric()) for table in (first, fewer))), (
                metric
            )


@pytest.mark.parametrize("shape", ["labels and a mapping", "structs and an array", "sets"])
@pytest.mark.parametrize("metric", EVERY)
def test_an_expression_takes_them_as_the_methods_do(metric, shape):
    y, p, _ = SHAPES[shape]
    y, said = ("y_struct", "array") if metric in OF_SCORES else (y, p)
    for name, options in [
        (metric, {"positive": "bee", "weight": "w"}),
        (f"{metric}_macro", {"labels": ["cat", "bee"]}),
    ]:
        wanted = call(rows(), "summary", (y, said, said), name, **options)[name].item()
        assert rows().select(pl.col(y).clf.metric(name, said, **options)).item() == pytest.approx(
            wanted
        )


DAY = "\"STRFTIME(time, '%F') AS day\""
LINES = {
    "report": f"--pred p --by {DAY}",
    "summary": "--pred p --where \"STRFTIME(time, '%F') = '2024-01-02'\"",
    "confusion": f"--pred p --by {DAY}",
    "counts": f"--pred p --by {DAY}",
    "scores": f"--score bee --positive bee --by {DAY}",
    "curve": f"--score bee --positive bee --thresholds 3 --by {DAY}",
    "best-threshold": f"--score bee --positive bee --by {DAY}",
    "calibration": f"--score bee --positive bee --by {DAY}",
    "fairness": f"--pred p --group {DAY}",
    "disparity": f"--pred p --positive bee --group {DAY}",
    "worst-slices": "--pred p --feature time",
    "compare": f"--baseline p --candidate g --by {DAY}",
    "leaderboard": f"--model p --model g --by {DAY}",
    "monitor": "--pred p --time time --every 1d --reference-period 2024-01-01,2024-01-04",
    "explain-change": "--pred p --after 'EXTRACT(day FROM time) > 2' --feature g",
    "audit": f"--pred p --by {DAY}",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_time_zone_is_as_if_the_times_were_stored_in_it(command, tmp_path):
    def output(zone, option=""):
        stored = rows().with_columns(pl.col("time").dt.convert_time_zone(zone))
        stored.write_parquet(tmp_path / "a.parquet")
        line = f"{command} {tmp_path}/a.parquet --true y {LINES[command]} {option}"
        done = cli(f"{line} --output {tmp_path}/out", as_json=False)
        assert done.code == 0, done.err
        return (tmp_path / "out").read_text()

    assert output("UTC") != output("UTC", "--time-zone Asia/Tokyo") == output("Asia/Tokyo")
