"""Any metric of the table on some rows, from scikit-learn or from arithmetic."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy.special import logit
from sklearn import metrics as sk

FROM_COUNTS = {
    "tp": lambda tp, fp, fn, tn: tp,
    "fp": lambda tp, fp, fn, tn: fp,
    "fn": lambda tp, fp, fn, tn: fn,
    "tn": lambda tp, fp, fn, tn: tn,
    "support": lambda tp, fp, fn, tn: tp + fn,
    "precision": lambda tp, fp, fn, tn: tp / (tp + fp),
    "recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
    "npv": lambda tp, fp, fn, tn: tn / (tn + fn),
    "fpr": lambda tp, fp, fn, tn: fp / (fp + tn),
    "fnr": lambda tp, fp, fn, tn: fn / (fn + tp),
    "fdr": lambda tp, fp, fn, tn: fp / (fp + tp),
    "false_omission_rate": lambda tp, fp, fn, tn: fn / (fn + tn),
    "jaccard": lambda tp, fp, fn, tn: tp / (tp + fp + fn),
    "selection_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
    "prevalence": lambda tp, fp, fn, tn: (tp + fn) / (tp + fp + fn + tn),
    "lift": lambda tp, fp, fn, tn: tp / (tp + fp) * (tp + fp + fn + tn) / (tp + fn),
    "lr_positive": lambda tp, fp, fn, tn: tp / (tp + fn) / (fp / (fp + tn)),
    "lr_negative": lambda tp, fp, fn, tn: fn / (tp + fn) / (tn / (fp + tn)),
    "diagnostic_odds_ratio": lambda tp, fp, fn, tn: (tp / fn) / (fp / tn),
    "youden": lambda tp, fp, fn, tn: tp / (tp + fn) + tn / (tn + fp) - 1,
}
FROM_LABELS = {
    "accuracy": sk.accuracy_score,
    "error_rate": sk.zero_one_loss,
    "answer_rate": lambda *_, **__: 1,
    "dropped": lambda *_, **__: 0,
    "hamming_loss": sk.hamming_loss,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
    "kappa_linear": lambda *a, **k: sk.cohen_kappa_score(*a, weights="linear", **k),
    "kappa_quadratic": lambda *a, **k: sk.cohen_kappa_score(*a, weights="quadratic", **k),
}


def ks(y, score, sample_weight):
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=sample_weight)
    return np.abs(tpr - fpr).max()


def ece(y, score, sample_weight):
    gaps = np.bincount(np.ceil(score * 10).astype(int), sample_weight * (y - score))
    return np.abs(gaps).sum() / sample_weight.sum()


def recall_at_fpr(limit, y, score, sample_weight):
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=sample_weight, drop_intermediate=False)
    return tpr[fpr <= limit + 1e-12].max()


def recall_at_precision(least, y, score, sample_weight):
    precision, recall, _ = sk.precision_recall_curve(y, score, sample_weight=sample_weight)
    return recall[precision >= least - 1e-12].max()


def hits_among(k, y, score, sample_weight):
    """The weight of the positives among the k highest scores, and the places that were filled."""
    step = np.unique(-score, return_inverse=True)[1]
    hits, rows = (np.cumsum([0, *np.bincount(step, w)]) for w in (y * sample_weight, sample_weight))
    return np.interp(k, rows, hits), min(k, rows[-1])


def precision_at(k, y, score, sample_weight):
    return np.divide(*hits_among(k, y, score, sample_weight))


def recall_at(k, y, score, sample_weight):
    return hits_among(k, y, score, sample_weight)[0] / (y * sample_weight).sum()


def equal_error_rate(y, score, sample_weight):
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=sample_weight)
    return np.interp(1, fpr + tpr, fpr)


def logistic_fit(y, score, sample_weight, *, has_slope):
    x, ones = logit(score), np.ones(len(y))
    terms = {"exog": np.column_stack([ones, x])} if has_slope else {"exog": ones, "offset": x}
    model = sm.GLM(y * 1.0, family=sm.families.Binomial(), var_weights=sample_weight, **terms)
    return model.fit(tol=1e-13, tol_criterion="params")


def calibration_slope(y, score, sample_weight):
    return logistic_fit(y, score, sample_weight, has_slope=True).params[1]


def calibration_intercept(y, score, sample_weight):
    return logistic_fit(y, score, sample_weight, has_slope=False).params[0]


FROM_SCORES = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "ks": ks,
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "mean_score": lambda y, score, sample_weight: np.average(score, weights=sample_weight),
    "roc_auc_fpr0.1": partial(sk.roc_auc_score, max_fpr=0.1),
    "recall_at_fpr0.01": partial(recall_at_fpr, 0.01),
    "recall_at_precision0.9": partial(recall_at_precision, 0.9),
    "precision_at_100": partial(precision_at, 100),
    "recall_at_100": partial(recall_at, 100),
    "equal_error_rate": equal_error_rate,
    "ece": ece,
    "calibration_slope": calibration_slope,
    "calibration_intercept": calibration_intercept,
}


class Rows(NamedTuple):
    """Truth and prediction are class numbers or indicators. Scores are shaped (row, class)."""

    truth: np.ndarray
    pred: np.ndarray
    scores: np.ndarray
    weight: np.ndarray

    def hot(self, labels):
        return labels.astype(int) if labels.ndim == 2 else np.eye(self.scores.shape[1])[labels]


def oracle(name, rows, positive=1, *, whole_rows=False):
    """With `whole_rows`, a bare loss is that of all a row's scores."""
    truth, pred, scores, weight = rows
    true, said = rows.hot(truth), rows.hot(pred)
    if name in FROM_LABELS:
        return FROM_LABELS[name](truth, pred, sample_weight=weight)
    if name == "top3_accuracy":
        return sk.top_k_accuracy_score(truth, scores, k=3, sample_weight=weight)
    if whole_rows and name in ("log_loss", "brier"):
        return FROM_SCORES[name](truth, scores, sample_weight=weight)
    if whole_rows:
        return FROM_SCORES[name](scores.argmax(axis=1) == truth, scores.max(axis=1), weight)
    stem, _, average = name.rpartition("_")
    if name in FROM_COUNTS or name in FROM_SCORES:
        stem, average = name, None

    if average == "ovo":
        values = []
        for own, other in itertools.permutations(range(scores.shape[1]), 2):
            pair = np.isin(truth, [own, other])
            arguments = true[pair, own], scores[pair, own]
            values.append(FROM_SCORES[stem](*arguments, sample_weight=weight[pair]))
        return np.mean(values)
    if stem in FROM_SCORES and average == "micro":
        pooled = np.repeat(weight, scores.shape[1])
        return FROM_SCORES[stem](true.ravel(), scores.ravel(), sample_weight=pooled)
    if stem in FROM_SCORES:
        pairs = zip(true.T, scores.T, strict=True)
        each = np.array([FROM_SCORES[stem](*pair, sample_weight=weight) for pair in pairs])
    else:
        flags = np.array(
            [true * said, (1 - true) * said, true * (1 - said), (1 - true) * (1 - said)]
        )
        if average == "samples":
            with np.errstate(all="ignore"):
                each = FROM_COUNTS[stem](*flags.sum(axis=2))
            return np.average(np.nan_to_num(each, posinf=0), weights=weight)
        counts = weight @ flags
        if average == "micro":
            return FROM_COUNTS[stem](*counts.sum(axis=1))
        each = FROM_COUNTS[stem](*counts)
    if average is None:
        return each[positive]
    return np.average(each, weights=weight @ true if average == "weighted" else None)
