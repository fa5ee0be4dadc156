"""Every method × metric × interface gives an oracle's number, or a reason why there is none."""

import functools
import re

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import InputError
from polars_clfmetrics.metrics import TABLE
from tests.helpers import cli
from tests.oracles import FROM_COUNTS, FROM_LABELS, FROM_SCORES, Rows, oracle

NAMES = [name for m in TABLE for name in (m.name, *(f"{m.name}_{a}" for a in m.averages))]
OF_SCORES = [n for n in NAMES if n.startswith((*FROM_SCORES, "top3"))]
COUNTS = ["tp", "fp", "fn", "tn", "support", "dropped"]
FORMS = {"binary": 2, "multiclass": 4, "multilabel": 3}
METHODS = ["summary", "report", "fairness", "disparity", "compare", "worst_slices", "expression"]
UNDIRECTED = ("prevalence", "calibration", "mean_score")
LOWER_IS_BETTER = tuple(m.name for m in TABLE if m.higher_is_better is False)


@functools.cache
def data(form):
    """Imbalanced and weighted. Both models are far worse in the group `b`."""
    rng, rows, classes = np.random.default_rng(0), 3000, FORMS[form]
    g = rng.choice(["a", "b"], rows, p=[0.7, 0.3])
    shares = 0.6 ** np.arange(classes)
    y = rng.choice(classes, rows, p=shares / shares.sum())
    hot = np.eye(classes, dtype=int)[y]
    if form == "multilabel":
        y = hot = (rng.random((rows, classes)) < 0.6 * shares).astype(int)
    columns = {"g": g, "y": y, "w": rng.random(rows) + 0.2}
    for pred, score, skill in [("p", "s", 2.0), ("q", "t", 1.5)]:
        odds = np.exp(hot * np.where(g == "a", skill, -0.5)[:, None] + rng.normal(size=hot.shape))
        odds *= shares
        if form == "multilabel":
            scores = odds / (1 + odds)
            columns |= {pred: (scores > 0.6).astype(int), score: scores}
        else:
            scores = odds / odds.sum(axis=1, keepdims=True)
            columns |= {
                pred: scores.argmax(axis=1),
                score: scores[:, 1] if classes == 2 else scores,
            }
    return pl.DataFrame(columns)


@functools.cache
def expected(form, name, group, label=None, model="ps"):
    rows = data(form).filter(g=group)
    truth, pred, scores, weight = (rows[column].to_numpy() for column in ("y", *model, "w"))
    scores = np.column_stack([1 - scores, scores]) if form == "binary" else scores
    return oracle(name, Rows(truth, pred, scores, weight), 1 if label is None else label)


def reason(method, form, name):
    """Why the cell has no number, as the refusal words it. None if it has one."""
    is_bare = name in FROM_COUNTS or name in FROM_SCORES
    if name == "net_benefit":
        return "weighs errors by the threshold"
    if method == "report" and not is_bare:
        return "describes a slice, not a class"
    if method in ("fairness", "disparity", "compare", "worst_slices") and name in COUNTS:
        return "is a count, which grows with the rows"
    if method == "worst_slices" and name.startswith(UNDIRECTED):
        return "neither good nor bad|needs multilabel"
    if method == "worst_slices" and "_at_100" in name:
        return "takes a larger share of a smaller slice"
    is_constant = form != "multilabel" and re.fullmatch("(selection_rate|prevalence)_m.cro", name)
    if method in ("fairness", "disparity", "worst_slices") and is_constant:
        return "is the same in every group"
    if form != "multilabel" and name.endswith(("_samples", "hamming_loss")):
        return "needs multilabel columns"
    if form == "multilabel" and name in FROM_LABELS and name.startswith(("kappa", "mcc", "bal")):
        return "needs one label a row"
    if form != "multiclass" and name.endswith(("_ovo", "top3_accuracy")):
        return "a score for each class" if form == "binary" else "no true class, or several"
    return None


def call(interface, method, form, names, folder):
    """The result's rows."""
    df, scored = data(form), names[0] in OF_SCORES
    options = {"weight": "w", "labels": range(FORMS[form])}
    options |= {} if method == "report" else {"positive": 1}
    if method == "expression":
        exprs = [
            pl.col("y").clf.metric(n, "s" if n in OF_SCORES else "p", **options) for n in names
        ]
        frame = df if interface == "eager" else df.lazy()
        return frame.group_by("g").agg(exprs).lazy().collect().sort("g").to_dicts()
    if method == "compare":
        options |= dict(zip(["baseline", "candidate"], "st" if scored else "pq", strict=True))
    else:
        options |= {"y_pred": "p", "y_score": "s"}
    options |= {"metric": names[0]} if method == "worst_slices" else {"metrics": names}
    options[
        {"fairness": "groups", "disparity": "groups", "worst_slices": "features"}.get(method, "by")
    ] = "g"
    if interface != "command":
        frame = df if interface == "eager" else df.lazy()
        return getattr(frame.clf, method)("y", **options).lazy().collect().to_dicts()

    for i, part in enumerate(df.iter_slices(1000)):
        part.write_parquet(folder / f"{i}.parquet")
    flags = {"y_pred": "pred", "y_score": "score", "groups": "group", "features": "feature"}
    words = [
        f"--{flags.get(k, k)} {v if isinstance(v, str | int) else ','.join(map(str, v))}"
        for k, v in options.items()
    ]
    done = cli(f"{method.replace('_', '-')} {folder} --true y {' '.join(words)}")
    if done.code:
        raise InputError(done.err)
    return done.rows


def pairs(method, form, name, rows):
    """Each number of the result, beside the oracle's."""

    def value(group, label=None, model="ps"):
        # Beside one score column, an average is over that class alone.
        is_lone = form == "binary" and name in OF_SCORES
        if is_lone and label == 0:
            return None
        stem = re.sub("_(macro|weighted|micro)$", "", name) if is_lone else name
        return expected(form, stem, group, label, model)

    own = [row for row in rows if row.get("metric", row.get("criterion")) == name]
    if method in ("summary", "report", "expression"):
        return [(row[name], value(row["g"], row.get("label"))) for row in rows]
    if method == "fairness":
        gaps = [(row["difference"], value(row["g"]) - value("a")) for row in own]
        return gaps + [(row["value"], value(row["g"])) for row in own]
    if method == "disparity":
        low, high = sorted([value("a"), value("b")])
        return [
            (own[0]["lowest"], low),
            (own[0]["highest"], high),
            (own[0]["difference"], high - low),
        ]
    if method == "compare":
        models = {"baseline": "ps", "candidate": "qt"}
        return [
            (row[k], value(row["g"], model=model)) for row in own for k, model in models.items()
        ]
    worse = "a" if (value("a") < value("b")) != name.startswith(LOWER_IS_BETTER) else "b"
    if abs(value("a") - value("b")) > 0.1 * max(1, value("a"), value("b")):
        assert [row["slice"] for row in rows] == [f"\"g\" = '{worse}'"], name
    return [(row["value"], value(worse)) for row in rows] + [(0, 0)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("method", "interface"),
    [(method, way) for method in METHODS for way in ("eager", "lazy")]
    + [(method, "command") for method in METHODS if method != "expression"],
)
def test_every_cell(method, form, interface, tmp_path):
    # One metric a call is slow, so there the other interfaces get a metric of each kind.
    some = ["tp", "recall", "f1_macro", "mcc", "prevalence_micro", *OF_SCORES[::7]]
    names = NAMES if interface == "eager" or method != "worst_slices" else some
    accepted = [name for name in names if reason(method, form, name) is None]
    for name in names if interface != "command" else some:
        if name not in accepted:
            with pytest.raises(InputError, match=reason(method, form, name)):
                call(interface, method, form, [name], tmp_path)

    batches = [accepted]
    if method == "worst_slices":
        batches = [[name] for name in accepted]
    elif method == "compare":  # the two columns are labels, or else scores
        batches = [[n for n in accepted if (n in OF_SCORES) == scored] for scored in (False, True)]
    for batch in batches:
        rows = call(interface, method, form, batch, tmp_path)
        for name in batch:
            found, wanted = zip(*pairs(method, form, name, rows), strict=True)
            assert found == pytest.approx(wanted, abs=1e-9), name


@pytest.mark.parametrize("form", FORMS)
def test_every_metric_in_a_leaderboard_and_over_time(form):
    """They take what `fairness` and `compare` take. Here the group `b` is the last window."""
    df = data(form).with_columns(at=pl.when(g="b").then(3).otherwise(pl.row_index() % 3))
    options = {"weight": "w", "labels": range(FORMS[form]), "positive": 1}
    names = [name for name in NAMES if reason("fairness", form, name) is None]
    windows = {"time": "at", "every": "1i", "reference_period": (0, 3)}
    found = df.clf.monitor("y", "p", y_score="s", metrics=names, **windows, **options)
    rows = found.filter(window=3).with_columns(g=pl.lit("b")).to_dicts()
    for models in ("pq", "st"):
        ranked = [n for n in names if (n in OF_SCORES) == (models == "st")]
        ranked = [n for n in ranked if not n.startswith(UNDIRECTED)]
        board = df.clf.leaderboard("y", [*models], by="g", metrics=ranked, **options)
        rows += board.filter(model=models[0]).to_dicts()
    for row in rows:
        (pair,) = pairs("summary", form, row["metric"], [row | {row["metric"]: row["value"]}])
        assert pair[0] == pytest.approx(pair[1], abs=1e-9), row["metric"]


@pytest.mark.parametrize("name", [m.name for m in TABLE if getattr(m, "on_top_class", False)])
def test_without_a_positive_class_these_are_of_the_whole_row(name):
    df = data("multiclass")
    found = df.clf.score_summary("y", "s", metrics=name, labels=range(4), weight="w")[name].item()
    rows = Rows(*(df[column].to_numpy() for column in "ypsw"))
    assert found == pytest.approx(oracle(name, rows, whole_rows=True), abs=1e-9)
