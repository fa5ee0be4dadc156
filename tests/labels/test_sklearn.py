"""Every label metric that scikit-learn has gives scikit-learn's number."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from tests.helpers import close, predictions

SEEDS = range(12)
SCORERS = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "f2": lambda *args, **kwargs: sk.fbeta_score(*args, beta=2, **kwargs),
    "f0.5": lambda *args, **kwargs: sk.fbeta_score(*args, beta=0.5, **kwargs),
    "jaccard": sk.jaccard_score,
}


def slices(df, table, by):
    """Each slice's rows, beside its part of the result."""
    if by is None:
        return [(df, table)]
    return [(rows, table.filter(pl.col(by) == key)) for (key,), rows in df.group_by(by)]


def arguments(rows, weight):
    return (rows["y"], rows["p"]), {"sample_weight": rows[weight] if weight else None}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("zero_division", [None, 0, 1, math.nan])
def test_classes_and_averages(seed, zero_division):
    df = predictions(seed)
    by, weight = [None, "g"][seed % 2], [None, "w"][seed // 2 % 2]
    labels = [None, [2, 0], [7, 1, 0, 2, 3, 4]][seed % 3]
    options = {"by": by, "weight": weight, "labels": labels, "zero_division": zero_division}
    averages = ["macro", "weighted", "micro"]
    for name, scorer in SCORERS.items():
        is_nan = zero_division is not None and math.isnan(zero_division)
        if name == "jaccard" and is_nan:
            continue  # scikit-learn has no such setting
        report = df.clf.report("y", "p", metrics=name, **options)
        summary = df.clf.summary("y", "p", metrics=[f"{name}_{a}" for a in averages], **options)
        for rows, classes in slices(df, report, by):
            whole = summary if by is None else summary.filter(pl.col(by) == classes[by][0])
            args, kwargs = arguments(rows, weight)

            def oracle(average, fill, args=args, kwargs=kwargs, scorer=scorer):
                return scorer(*args, labels=labels, average=average, zero_division=fill, **kwargs)

            if zero_division is None:
                undefined = oracle(None, 0) != oracle(None, 1)
                each = np.where(undefined, np.nan, oracle(None, 0))
                pooled = [np.nan if undefined.all() else oracle(a, 0) for a in averages]
            else:
                each = oracle(None, zero_division)
                pooled = [oracle(a, zero_division) for a in averages]
            found = classes[name].to_list() + list(whole.row(0)[-3:])
            if is_nan:
                assert None not in found
                found = [None if math.isnan(value) else value for value in found]
            assert found == [close(value, 1e-9 if weight else 1e-12) for value in [*each, *pooled]]


@pytest.mark.parametrize("seed", range(30))
def test_whole_slice_metrics(seed):
    df = predictions(seed)
    by, weight = [None, "g"][seed % 2], [None, "w"][seed // 2 % 2]
    oracles = {
        "accuracy": sk.accuracy_score,
        "error_rate": sk.zero_one_loss,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "kappa": sk.cohen_kappa_score,
        "kappa_linear": lambda *a, **k: sk.cohen_kappa_score(*a, weights="linear", **k),
        "kappa_quadratic": lambda *a, **k: sk.cohen_kappa_score(*a, weights="quadratic", **k),
        "mcc": sk.matthews_corrcoef,
    }
    summary = df.clf.summary("y", "p", by=by, weight=weight, metrics=list(oracles))
    for rows, found in slices(df, summary, by):
        args, kwargs = arguments(rows, weight)
        expected = {name: oracle(*args, **kwargs) for name, oracle in oracles.items()}
        counted = rows.filter(pl.col("w") > 0) if weight else rows
        if min(counted["y"].n_unique(), counted["p"].n_unique()) == 1:
            expected["mcc"] = None
        assert found.select(*oracles).row(0) == tuple(close(v, 1e-11) for v in expected.values())
        assert found["n"].item() == rows.height


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_and_rates_against_the_rest(seed):
    df = predictions(seed, rows=200, accuracy=0.5)
    matrices = sk.multilabel_confusion_matrix(df["y"], df["p"], sample_weight=df["w"])
    tn, fp, fn, tp = matrices.reshape(-1, 4).T
    total = df["w"].sum()
    expected = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "specificity": tn / (tn + fp),
        "npv": tn / (tn + fn),
        "fpr": fp / (fp + tn),
        "fnr": fn / (fn + tp),
        "fdr": fp / (fp + tp),
        "false_omission_rate": fn / (fn + tn),
        "selection_rate": (tp + fp) / total,
        "prevalence": (tp + fn) / total,
        "lift": tp / (tp + fp) / ((tp + fn) / total),
        "tpr": tp / (tp + fn),
    }
    report = df.clf.report("y", "p", weight="w", metrics=list(expected))
    for name, values in expected.items():
        assert report[name].to_list() == pytest.approx(values, abs=1e-9)
    ratios = sk.class_likelihood_ratios(df["y"] == 1, df["p"] == 1, sample_weight=df["w"])
    found = df.clf.summary("y", "p", weight="w", positive=1, metrics=["lr_positive", "lr_negative"])
    assert found.row(0)[1:] == pytest.approx(ratios, abs=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_confusion_matrix(seed, normalize):
    df = predictions(seed, rows=60)
    weight, labels = [None, "w"][seed % 2], [None, [1, 9, 0]][seed // 2 % 2]
    fill = {"zero_division": 0} if normalize else {}
    table = df.clf.confusion_matrix(
        "y", "p", by="g", normalize=normalize, weight=weight, labels=labels, **fill
    )
    for rows, found in slices(df, table, "g"):
        args, kwargs = arguments(rows, weight)
        whole = sk.confusion_matrix(*args, labels=range(10), normalize=normalize, **kwargs)
        shown = found["y_true"].to_list()
        expected = whole[np.ix_(shown, shown)]
        assert found.select(map(str, shown)).to_numpy() == pytest.approx(expected, abs=1e-9)
        if normalize != "pred":
            others = found.get_column("(other)", default=pl.zeros(len(shown), eager=True))
            rest = whole[shown].sum(axis=1) - expected.sum(axis=1)
            assert others.to_list() == pytest.approx(rest, abs=1e-9)


@pytest.mark.parametrize("seed", range(120))
def test_text_report_byte_for_byte(seed):
    df = predictions(seed, classes=[2, 3, 4, 12][seed % 4]).with_columns(
        (pl.col("w") * 4).ceil() / 4
    )
    labels = [None, None, [1, 0], [0, 1, 2, 3, 14]][seed // 4 % 4]
    if seed % 5 == 1:
        name = "a rather long class name {}".format
        df = df.with_columns(pl.format(name("{}"), c).alias(c) for c in "yp")
        labels = labels and [name(label) for label in labels]
    elif seed % 5 == 2 and labels is None:
        df = df.with_columns(pl.col("y", "p").cast(pl.Boolean if seed % 2 else pl.Float64))
    weight, zero_division = [None, None, "w"][seed % 3], [0, 1, math.nan, None][seed // 7 % 4]
    digits = 2 + seed % 7 // 5
    args, kwargs = arguments(df, weight)
    assert df.clf.text_report(
        "y", "p", labels=labels, weight=weight, digits=digits, zero_division=zero_division
    ) == sk.classification_report(
        *args, labels=labels, digits=digits, zero_division=zero_division or 0, **kwargs
    )


def test_text_report_titles_each_slice():
    df = predictions(1, rows=60)
    blocks = [
        f"g = {key}\n" + sk.classification_report(rows["y"], rows["p"])
        for (key,), rows in df.sort("g").group_by("g", maintain_order=True)
    ]
    assert df.lazy().clf.text_report("y", "p", by="g") == "\n".join(blocks)
