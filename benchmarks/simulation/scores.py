"""Score metrics on independent rows, and a threshold that is chosen to meet a bound."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, ndtri

from benchmarks.simulation import rivals
from benchmarks.simulation.harness import alarms, by_trial, coverage, family, power, trial_of

_MANY = 1_000_000


def covered(draw, rows, metrics, rng, trials, *, is_sparse=False, known=(), **options):
    """`draw(rng, rows, trials)` gives `y` and `s`. The truth is that of a million rows."""
    truth = draw(rng, rows, _MANY // rows).clf.score_summary("y", "s", metrics=metrics, **options)
    df = draw(rng, rows, trials).with_columns(trial=trial_of(rows, trials))
    found = df.clf.score_summary("y", "s", by="trial", metrics=metrics, confidence=0.95, **options)
    for name in metrics:
        value = dict(known).get(name, truth[name].item())
        theirs = rival(name, df, trials) if df.schema["s"].is_float() else None
        most = 1.25 if name == "roc_auc" else 1.1
        yield from coverage(found, name, value, is_sparse=is_sparse, rival=theirs, most=most)


def losses(name, y, s):
    return (y - s) ** 2 if name == "brier" else -np.log(np.where(y, s, 1 - s))


def rival(name, df, trials):
    y, s, *weight = by_trial(df, trials, *(name for name in "ysw" if name in df))
    if name == "roc_auc":
        return rivals.logit_delong(y, s, *weight)
    if name in ("log_loss", "brier"):
        w = weight[0] if weight else np.ones(y.shape)
        return rivals.t_interval(*rivals.cr2(w * losses(name, y, s), w))
    return None


def binormal(positives, auc, spread, rng, rows, trials, digits=9):
    y = np.tile(np.arange(rows) < positives, trials)
    shift, noise = ndtri(auc) * np.hypot(1, spread), rng.normal(size=len(y))
    return pl.DataFrame({"y": y, "s": np.where(y, shift + spread * noise, noise).round(digits)})


@family
def rankings():
    metrics = ["roc_auc", "average_precision", "ks"]
    shapes = [(0.9, 1), (0.97, 2), (0.7, 1)]
    for positives, (auc, spread) in product([5, 10, 20, 100], shapes):
        name = f"{positives} positives, AUC {auc}, spread {spread}"
        yield name, partial(covered, partial(binormal, positives, auc, spread), 300, metrics)
    tied = partial(binormal, 30, 0.85, 1, digits=0)
    yield "30 positives, tied scores", partial(covered, tied, 300, metrics)

    def case_control(weight, rng, rows, trials):
        df = binormal(rows // 2, 0.92, 1, rng, rows, trials)
        return df.with_columns(w=pl.when("y").then(1.0).otherwise(weight))

    for rows, weight in [(400, 20), (400, 500), (2000, 100)]:
        run = partial(covered, partial(case_control, weight), rows, metrics, weight="w")
        yield f"case-control, {rows} rows, negatives weighted × {weight}", run


@family
def sampled_by_score():
    def draw(rng, rows, trials):
        """Every row with a score of 0.3 or more is kept, and 1% of the others at weight 100."""
        kept = np.array([1, 0.01]) * ndtr(np.array([-1, 1]) * (logit(0.3) + 4.6) / 1.8)
        is_low = rng.random(rows * trials) < kept[1] / kept.sum()
        place = rng.random(len(is_low))
        place = np.where(is_low, place * (1 - kept[0]), 1 - place * kept[0])
        s = expit(-4.6 + 1.8 * ndtri(place))
        return pl.DataFrame({"y": rng.random(len(s)) < s, "s": s, "w": np.where(is_low, 100, 1)})

    metrics = ["roc_auc", "average_precision", "recall_at_fpr0.1", "log_loss", "brier"]
    for rows in (3000, 6000, 30_000):
        kept = round(rows * 0.0283)
        yield f"{kept} rows kept of {rows}", partial(covered, draw, kept, metrics, weight="w")

    def case_control(rng, rows, trials):
        df = binormal(rows // 2, 0.85, 1, rng, rows, trials)
        return df.with_columns(
            s=expit(1.466 * pl.col("s") - 4), w=pl.when("y").then(1).otherwise(20)
        )

    yield "sampled by class instead", partial(covered, case_control, 400, metrics, weight="w")


@family
def cuts():
    metrics = ["roc_auc_fpr0.1", "recall_at_fpr0.01", "recall_at_fpr0.1", "equal_error_rate"]
    metrics += ["recall_at_precision0.5", "recall_at_precision0.9"]

    def run(share, auc, spread, digits, rows, rng, trials):
        def draw(size):
            y, noise = rng.random(size) < share, rng.normal(size=size)
            s = np.where(y, ndtri(auc) * np.hypot(1, spread) + spread * noise, noise)
            return pl.DataFrame({"y": y, "s": s.round(digits)})

        # In a population, the k highest scores are the same share of its rows.
        times = _MANY // rows
        tops = {
            f"{name}_at_{k}": f"{name}_at_{k * times}"
            for name, k in product(["precision", "recall"], [10, 100])
        }
        known = dict(zip(metrics, metrics, strict=True)) | tops
        truth = draw(rows * times).clf.score_summary("y", "s", metrics=[*known.values()])
        df = draw(rows * trials).with_columns(trial=trial_of(rows, trials))
        found = df.clf.score_summary("y", "s", by="trial", metrics=[*known], confidence=0.95)
        for name, theirs in known.items():
            yield from coverage(found, name, truth[theirs].item())

    for share, auc, spread, digits, rows in [
        (0.1, 0.9, 1, 9, 1100),
        (0.5, 0.8, 1, 9, 2000),
        (0.1, 0.97, 2, 9, 300),
        (0.3, 0.7, 1, 9, 150),
        (0.3, 0.9, 1, 0, 500),
    ]:
        name = f"{rows} rows, prevalence {share}, AUC {auc}" + ", tied scores" * (digits == 0)
        yield name, partial(run, share, auc, spread, digits, rows)


def calibrated(prevalence, sharpness, slope, rng, rows, trials):
    odds = logit(prevalence) * np.hypot(1, 0.6 * sharpness) + sharpness * rng.normal(
        size=rows * trials
    )
    return pl.DataFrame({"y": rng.random(len(odds)) < expit(odds), "s": expit(slope * odds)})


@family
def probabilities():
    for rows, prevalence, slope in product([30, 100, 1000], [0.4, 0.01], [1, 2]):
        draw = partial(calibrated, prevalence, 1.5, slope)
        options = {"is_sparse": rows * prevalence < 5, "known": {"ece": 0} if slope == 1 else {}}
        name = f"{rows} rows, prevalence {prevalence}, {'calibrated' if slope == 1 else 'too sure'}"
        yield (
            name,
            partial(covered, draw, rows, ["log_loss", "brier", "ece", "mean_score"], **options),
        )


@family
def calibration_fits():
    metrics = ["calibration_slope", "calibration_intercept"]
    for (rows, prevalence), slope in product([(50, 0.4), (200, 0.05), (1000, 0.2)], [0.5, 1, 2]):
        run = partial(covered, partial(calibrated, prevalence, 1.5, slope), rows, metrics)
        yield f"{rows} rows, prevalence {prevalence}, log-odds × {slope}", run


@family
def class_scores():
    def draw(classes, rng, rows, trials):
        shares = 1 / np.arange(1, classes + 1)
        y = rng.choice(classes, rows * trials, p=shares / shares.sum())
        odds = shares * np.exp(
            1.5 * (1.5 * np.eye(classes)[y] + rng.normal(size=(len(y), classes)))
        )
        return pl.DataFrame({"y": y, "s": odds / odds.sum(axis=1, keepdims=True)})

    metrics = ["roc_auc_macro", "roc_auc_weighted", "roc_auc_ovo", "average_precision_macro"]
    metrics += ["ks_macro", "log_loss", "brier", "brier_macro", "ece_macro", "top2_accuracy"]
    metrics += ["roc_auc_micro", "average_precision_micro"]
    for classes, rows in [(3, 60), (4, 400), (8, 100)]:
        options = {"labels": range(classes), "known": {"ece_macro": 0}, "is_sparse": classes == 8}
        run = partial(covered, partial(draw, classes), rows, metrics, **options)
        yield f"{classes} Zipf classes, {rows} rows", run


@family
def equal_scorers():
    def run(positives, rows, likeness, rng, trials):
        y = np.tile(np.arange(rows) < positives, trials)
        shared, *own = rng.normal(size=(3, len(y)))
        a, b = (
            expit(1.8 * y - 2 + likeness**0.5 * shared + (1 - likeness) ** 0.5 * e) for e in own
        )
        df = pl.DataFrame({"y": y, "a": a, "b": b, "trial": trial_of(rows, trials)})
        metrics = ["roc_auc", "average_precision", "ks", "log_loss", "brier", "ece"]
        found = df.clf.compare("y", "a", "b", by="trial", metrics=metrics)
        for name in metrics:
            yield alarms(name, found.filter(metric=name), pl.col("p_value") < 0.05)

    for positives, likeness in product([5, 20, 100], [0.3, 0.9]):
        yield f"{positives} positives, likeness {likeness}", partial(run, positives, 200, likeness)


@family
def better_scorers():
    def run(positives, rows, aucs, likeness, rng, trials):
        def tests(name, is_null):
            y = np.tile(np.arange(rows) < positives, (trials, 1))
            shared, *own = rng.normal(size=(3, *y.shape))
            shifts = ndtri([aucs[0], aucs[not is_null]]) * 2**0.5
            a, b = (
                expit(
                    shift * (shift * (y - 0.5) + likeness**0.5 * shared + (1 - likeness) ** 0.5 * e)
                    + logit(positives / rows)
                )
                for shift, e in zip(shifts, own, strict=True)
            )
            columns = {
                "y": y.ravel(),
                "a": a.ravel(),
                "b": b.ravel(),
                "trial": trial_of(rows, trials),
            }
            ours = pl.DataFrame(columns).clf.compare("y", "a", "b", by="trial", metrics=name)[
                "p_value"
            ]
            if name == "roc_auc":
                return ours, rivals.delong_test(y, a, b)
            gains = losses(name, y, a) - losses(name, y, b)
            return ours, rivals.t_test(*rivals.cr2(gains, np.ones(y.shape)))

        for name in ("roc_auc", "log_loss", "brier"):
            yield from power(name, partial(tests, name))

    for positives, rows, aucs in [
        (50, 500, (0.93, 0.96)),
        (20, 200, (0.75, 0.85)),
        (100, 200, (0.8, 0.85)),
    ]:
        name = f"{positives} positives of {rows}, AUC {aucs[0]} against {aucs[1]}"
        yield name, partial(run, positives, rows, aucs, 0.7)


@family
def chosen_thresholds():
    def least_recall(positives, rows, rng, trials):
        df = binormal(positives, 0.92, 1, rng, rows, trials).with_columns(
            trial=trial_of(rows, trials)
        )
        goal = {"maximize": "specificity", "where": "recall_low >= 0.9", "confidence": 0.95}
        ours = df.clf.best_threshold("y", "s", by="trial", **goal)["threshold"].to_numpy()
        theirs = rivals.learn_then_test(*by_trial(df, trials, "y", "s"), 0.9)
        yield (
            "recall: false alarms",
            np.mean(ndtr(ndtri(0.92) * 2**0.5 - ours) < 0.9),
            {"most": 0.05},
        )
        mine, rival = (np.nan_to_num(ndtr(each)).mean() for each in (ours, theirs))
        yield "specificity", mine, {}
        yield "specificity: power below the rival's", rival - mine, {"least": -1, "most": 0.05}

    for positives, rows in [(150, 300), (60, 300), (1000, 3000)]:
        yield (
            f"recall of 0.9, {positives} positives of {rows}",
            partial(least_recall, positives, rows),
        )

    def run(rows, ceiling, rng, trials):
        # Precision never passes the ceiling, so any threshold that is chosen misses the bound.
        s = rng.random(rows * trials)
        y = rng.random(len(s)) < ceiling * np.minimum(1, 2 * s)
        df = pl.DataFrame({"y": y, "s": s, "trial": trial_of(rows, trials)})
        goal = {"maximize": "recall", "where": "precision_low >= 0.9", "confidence": 0.95}
        found = df.clf.best_threshold("y", "s", by="trial", **goal)
        yield alarms("precision", found, pl.col("threshold").is_not_null(), most=0.05)

    for rows, ceiling in [(1000, 0.899), (300, 0.89), (10_000, 0.899)]:
        yield f"{rows} rows, precision levelling off at {ceiling}", partial(run, rows, ceiling)
