"""Ranks among many models, and alerts over many windows."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

from benchmarks.simulation import rivals
from benchmarks.simulation.clusters import rates_of, sizes_of
from benchmarks.simulation.harness import alarms, family, trial_of
from benchmarks.simulation.scores import losses

_REFERENCE = 28


@family
def leaderboards():
    def run(models, step, rows, metric, size, rng, trials):
        """Each model is `step` worse than the last. They find the same rows hard."""
        total, cluster = rows * trials, np.arange(rows * trials) // size
        y = rng.random(total) < 0.3
        shared = rng.normal(size=total)
        columns = {}
        for place in range(models):
            own = 0.8 * rng.normal(size=total) + 0.6 * rng.normal(size=total)[cluster]
            margin = ndtri(0.85 - step * place) + 0.8 * shared + 0.6 * own
            score = expit(np.where(y, margin, -margin))
            columns[str(place)] = score if metric in ("roc_auc", "log_loss") else score > 0.5
        df = pl.DataFrame({"y": y, "trial": trial_of(rows, trials), "c": cluster, **columns})
        options = {"by": "trial", "metrics": metric, "cluster": "c" if size > 1 else None}
        found = df.clf.leaderboard("y", [*columns], **options)
        # Among equal models, any one may stand for the best, and any order for the true one.
        rank = pl.col("model").cast(int) + 1
        best = found.filter(rank == 1) if step else found
        yield "best kept", best["could_be_best"].mean(), {"least": 0.95}
        if size == 1 and metric in ("accuracy", "log_loss"):
            said, truth = np.column_stack([*columns.values()]), y[:, None]
            merit = said == truth if metric == "accuracy" else -losses(metric, truth, said)
            theirs = rivals.hsu(merit.reshape(trials, rows, models), rng).sum() / trials
            more = found["could_be_best"].sum() / trials - theirs
            yield "models kept beyond Hsu's", more, {"least": -np.inf, "most": 0.5}
        holds = found.group_by("trial").agg(rank.is_between("rank_low", "rank_high").all())
        yield "ranks covered", holds["model"].mean(), {"least": 0.94}

    for models, step in product([3, 10, 30], [0, 0.005]):
        for metric, size in [
            ("accuracy", 1),
            ("f1_macro", 1),
            ("accuracy", 10),
            ("roc_auc", 1),
            ("log_loss", 1),
        ]:
            name = f"{models} models {step} apart, {metric}, clusters of {size}"
            yield name, partial(run, models, step, 300, metric, size)


def watched(errors, rows, rng, **options):
    """A call for each trial, as `alpha` is for a whole call. `errors` is shaped (trial, window)."""
    chances = np.stack([(1 - errors) * 0.7, errors * 0.7, errors * 0.3, (1 - errors) * 0.3], axis=2)
    windows = errors.shape[1]
    cells = {"t": np.repeat(np.arange(windows), 4), "y": [0, 0, 1, 1] * windows}
    df = pl.DataFrame(cells | {"p": [0, 1, 0, 1] * windows})
    options |= {"time": "t", "every": "1i", "reference_period": (0, _REFERENCE), "count": "n"}
    tables = (
        df.with_columns(n=n.ravel()).clf.monitor("y", "p", **options).with_columns(trial=trial)
        for trial, n in enumerate(rng.multinomial(rows, chances))
    )
    return pl.concat(tables)


def day_effects(spread, likeness, shape, rng):
    """On the log-odds. Each day keeps this `likeness` to the day before."""
    effects = rng.normal(size=shape)
    for day in range(1, shape[1]):
        effects[:, day] = (
            likeness * effects[:, day - 1] + (1 - likeness**2) ** 0.5 * effects[:, day]
        )
    return spread * effects


@family
def alerts():
    def quiet(windows, spread, likeness, rate, rows, options, rng, trials):
        errors = expit(logit(rate) + day_effects(spread, likeness, (trials, windows), rng))
        found = watched(errors, rows, rng, **options)
        kind = "autocorrelated" if likeness else "day effects" if spread else "noise"
        yield alarms(kind, found, pl.col("alert"), most=0.15 if likeness else 0.065)

    accuracy = {"metrics": "accuracy"}
    for spread, likeness in [(0, 0), (0.1, 0), (0.3, 0), (0.15, 0.7)]:
        cases = {f"{w} windows": (w, 0.1, 2000, accuracy) for w in (30, 90, 365)}
        cases["90 windows of 50 rows, 2% errors"] = 90, 0.02, 50, accuracy
        cases["90 windows, the default metrics"] = 90, 0.1, 2000, {}
        cases["90 windows, macro F1"] = 90, 0.1, 300, {"metrics": "f1_macro"}
        cases["90 windows, a ratio"] = 90, 0.1, 300, {"metrics": "lr_negative"}
        cases["120 windows of 7 steps"] = 120, 0.1, 2000, accuracy | {"period": "7i"}
        for name, (windows, *rest) in cases.items():
            name = f"{name}, day effects {spread}, autocorrelation {likeness}"
            yield name, partial(quiet, windows, spread, likeness, *rest)

    def rising(windows, spread, options, rng, trials):
        rate = np.where(np.arange(windows) < windows - 7, 0.1, 0.14)
        errors = expit(logit(rate) + day_effects(spread, 0, (trials, windows), rng))
        found = watched(errors, 2000, rng, **options).filter(pl.col("window") >= windows - 7)
        caught = found.group_by("trial").agg(pl.any("alert"))["alert"].mean()
        yield "caught within seven windows", caught, {"least": 0.7}

    for windows, spread in [(35, 0.1), (60, 0.1), (60, 0.15), (365, 0.1)]:
        name = f"errors rise to 14%, {windows} windows, day effects {spread}"
        yield name, partial(rising, windows, spread, accuracy)
    yield "errors rise to 14%, the default metrics", partial(rising, 60, 0.1, {})


@family
def cluster_alerts():
    def watch(clusters, size, is_unequal, correlation, broken, rng, trials):
        """Each window has clusters of its own. In the last, some get most of their rows wrong."""
        windows = 40
        cells = {"t": np.repeat(np.arange(windows), clusters), "c": np.arange(windows * clusters)}
        options = {"time": "t", "every": "1i", "reference_period": (0, _REFERENCE), "count": "n"}
        tables = []
        for trial in range(trials):
            sizes = sizes_of(windows * clusters, size, is_unequal, rng)
            errors = rates_of(len(sizes), 0.1, correlation, rng)
            errors[len(sizes) - broken :] = 0.9
            wrong = rng.binomial(sizes, errors)
            sides = [cells | {"y": 1, "p": p, "n": n} for p, n in enumerate([wrong, sizes - wrong])]
            df = pl.concat(map(pl.DataFrame, sides))
            found = df.clf.monitor("y", "p", metrics="accuracy", cluster="c", **options)
            tables.append(found.with_columns(trial=trial))
        found = pl.concat(tables)
        if broken:
            yield "caught", found.filter(window=windows - 1)["alert"].mean(), {"least": 0.9}
        else:
            yield alarms("clusters", found, pl.col("alert"))

    for clusters, correlation in product([10, 100], [0, 0.1, 0.5]):
        name = f"{clusters} clusters of about 20, correlation {correlation}"
        yield name, partial(watch, clusters, 20, True, correlation, 0)
    yield "4 of 20 clusters break", partial(watch, 20, 50, False, 0.01, 4)
