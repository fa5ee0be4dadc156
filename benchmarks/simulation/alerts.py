"""False alerts and power of `monitor`. A usual day has 2,000 rows, of which 10% are wrong."""

from datetime import date
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from benchmarks.simulation import rivals
from benchmarks.simulation.clusters import rates_of, sizes_of
from benchmarks.simulation.harness import family

HORIZON = 30
MONDAY = np.datetime64(date(2024, 1, 1))
# Of the scores' log-odds. Calibrated scores with this spread make about 10% errors.
SPREAD = 2.5
SIGNALS = ("alert", "sustained")
ACCURACY = {"metrics": "accuracy"}


def watched(tables, trials, reference, **options):
    """Each of `SIGNALS` for any metric, shaped (trial, day after the reference).

    `tables(trials)` draws some trials' rows. Thirty slices over a horizon of one have the limits
    of one slice over thirty, so a call takes thirty trials.
    """
    options = {"y_true": "y", "time": "day", "every": "1d", "by": "trial", "horizon": 1} | options
    unit = options["every"][-1]
    options["reference_period"] = MONDAY, MONDAY + np.timedelta64(reference, unit.replace("d", "D"))
    # Hours are drawn as days are, and then run 24 times as fast.
    start = pl.lit(MONDAY).cast(pl.Datetime)
    if unit == "h":
        options["time"] = start + (pl.col("day") - start) / 24
    found = {signal: [] for signal in SIGNALS}
    for _ in range(-(-trials // HORIZON)):
        table = tables(HORIZON).clf.monitor(**options).filter(~pl.col("is_reference"))
        for signal, parts in found.items():
            raised = table[signal].fill_null(False).to_numpy()
            parts.append(raised.reshape(HORIZON, table["metric"].n_unique(), -1).any(axis=1))
    return {signal: np.concatenate(parts) for signal, parts in found.items()}


def cells(counts, **keys):
    """From counts shaped (trial, day, cell)."""
    trial, day, cell = np.indices(counts.shape).reshape(3, -1)
    keys = {name: np.asarray(values)[cell] for name, values in keys.items()}
    return pl.DataFrame({"trial": trial, "day": MONDAY + day, **keys, "n": counts.ravel()})


def day_effects(shape, rng, spread=0.1, autocorrelation=0, df=None):
    """On the log-odds. With `df` they have the tails of Student's t, and the same variance."""
    effects = (
        rng.normal(size=shape) if df is None else rng.standard_t(df, shape) * (1 - 2 / df) ** 0.5
    )
    for day in range(1, shape[1]):
        fresh = (1 - autocorrelation**2) ** 0.5 * effects[:, day]
        effects[:, day] = autocorrelation * effects[:, day - 1] + fresh
    return spread * effects


def labelled(errors, rows, effects, reference, options, rng, trials):
    """`watched`, and the three-sigma rule on accuracy, for these errors and rows on each day."""
    accuracies = []

    def tables(trials):
        wrong = expit(logit(errors) + day_effects((trials, len(errors)), rng, **effects))
        chances = np.stack([(1 - wrong) * 0.7, wrong * 0.7, wrong * 0.3, (1 - wrong) * 0.3], axis=2)
        counts = rng.multinomial(rows, chances)
        accuracies.append((counts[..., 0] + counts[..., 3]) / rows)
        return cells(counts, y=[0, 0, 1, 1], p=[0, 1, 0, 1])

    found = watched(tables, trials, reference, y_pred="p", count="n", **options)
    rival = rivals.three_sigma(np.concatenate(accuracies), reference)[:, reference:]
    return found | ({"three sigma": rival} if options == ACCURACY else {})


def false_alerts(kind, found, most):
    """In the last 30 days, when the smoothed value has long left its start."""
    for signal, raised in found.items():
        share = raised[:, -HORIZON:].any(axis=1).mean()
        yield f"{kind}, false {signal}", share, {"most": most} if signal in SIGNALS else {}


def weekly(days, weekday, weekend):
    return np.where(np.arange(days) % 7 < 5, weekday, weekend)


def hourly(hours):
    return 0.12 + 0.04 * np.sin(np.arange(hours) * 2 * np.pi / 24)


def growing(reference, days):
    """From 200 rows a day in the reference to 20,000, a month before the end."""
    return (200 * 100 ** np.interp(np.arange(days), [reference, days - HORIZON], [0, 1])).astype(
        int
    )


@family
def alerts():
    def quiet(kind, most, errors, rows, effects, reference, options, rng, trials):
        errors = np.broadcast_to(errors, reference + 90)
        found = labelled(errors, rows, effects, reference, options, rng, trials)
        yield from false_alerts(kind, found, most)

    for reference in (28, 90):
        days = reference + 90
        weekends = weekly(days, 0.1, 0.15), weekly(days, 2000, 600)
        kinds = {
            "plain noise": (0.065, 0.1, 2000, {"spread": 0}),
            "day effects": (0.065, 0.1, 2000, {}),
            "weekends": (0.065, *weekends, {}),
            "growth": (0.065, 0.1, growing(reference, days), {}),
            "autocorrelation 0.7": (0.1, 0.1, 2000, {"autocorrelation": 0.7}),
            "t(4) tails": (0.14, 0.1, 2000, {"df": 4}),
        }
        for kind, setting in kinds.items():
            name = f"{kind}, {reference} days of reference"
            yield name, partial(quiet, kind, *setting, reference, ACCURACY)

        others = {
            "day effects of 0.3": (0.065, 0.1, 2000, {"spread": 0.3}, ACCURACY),
            "50 rows, 2% errors": (0.065, 0.02, 50, {}, ACCURACY),
            "10 rows, 20% errors": (0.065, 0.2, 10, {}, ACCURACY),
            "20 rows, 70% errors": (0.065, 0.7, 20, {}, ACCURACY),
            "500 rows, 0.1% errors": (0.065, 0.001, 500, {}, ACCURACY),
            "500 rows, 99% errors": (0.065, 0.99, 500, {}, ACCURACY),
            "weekends a little harder": (0.065, weekly(days, 0.1, 0.115), 2000, {}, ACCURACY),
            "weekends twice as hard": (0.065, weekly(days, 0.1, 0.2), 2000, {}, ACCURACY),
            "hours in place of days": (0.065, hourly(days), 2000, {}, ACCURACY | {"every": "1h"}),
            "the default metrics": (0.065, *weekends, {}, {}),
            "macro F1": (0.065, 0.1, 300, {}, {"metrics": "f1_macro"}),
            "a ratio": (0.065, 0.1, 300, {}, {"metrics": "lr_negative"}),
            "rolling weeks": (0.065, *weekends, {}, ACCURACY | {"period": "7d"}),
            "rolling weeks, autocorrelation 0.7": (
                *(0.1, 0.1, 2000, {"autocorrelation": 0.7}, ACCURACY | {"period": "7d"}),
            ),
        }
        for name, (*setting, options) in others.items():
            name = f"{name}, {reference} days of reference"
            yield name, partial(quiet, "other days", *setting, reference, options)

    def one_bad_day(night, rate, reference, rng, trials):
        errors = np.full(reference + night + HORIZON, 0.1)
        errors[reference + night - 1] = rate
        found = labelled(errors, 2000, {}, reference, ACCURACY, rng, trials)
        yield "a bad day, caught", found["alert"][:, night - 1].mean(), {"least": 0.6}
        yield "a bad day, caught by three sigma", found["three sigma"][:, night - 1].mean(), {}
        lasts = found["sustained"][:, night - 1 : night - 1 + HORIZON].any(axis=1)
        yield "a bad day, sustained", lasts.mean(), {"most": 0.1}

    def lasting(rate, least, reference, rng, trials):
        errors = np.repeat([0.1, rate], [reference + 30, HORIZON])
        found = labelled(errors, 2000, {}, reference, ACCURACY, rng, trials)
        for signal, raised in found.items():
            target = {"least": least} if signal == "sustained" else {}
            yield f"a rise to {rate:.0%}, {signal}", raised[:, 30:].any(axis=1).mean(), target

    for reference in (28, 90):
        for night, rate in [(1, 0.15), (30, 0.15), (365, 0.15), (30, 0.6)]:
            name = f"{rate:.0%} errors on night {night}, {reference} days of reference"
            yield name, partial(one_bad_day, night, rate, reference)
        for rate, least in [(0.12, 0.9), (0.11, 0.45)]:
            name = f"a lasting rise to {rate:.0%}, {reference} days of reference"
            yield name, partial(lasting, rate, least, reference)


@family
def score_alerts():
    """Scores whose log-odds are normal, as stored counts of 60 values. There are no labels."""

    def scored(rows, effects, spreads, reference, options, rng, trials):
        edges = -3.2 + spreads[0] * np.linspace(-4, 4, 61)

        def tables(trials):
            centres = -3.2 + day_effects((trials, len(spreads)), rng, **effects)
            centres += np.where(np.broadcast_to(rows, len(spreads)) == 600, 0.4, 0)  # weekends
            below = ndtr((edges[1:-1] - centres[..., None]) / np.array(spreads)[:, None])
            counts = rng.multinomial(rows, np.diff(below, prepend=0, append=1))
            return cells(counts, s=expit((edges[:-1] + edges[1:]) / 2))

        return watched(tables, trials, reference, y_true=None, y_score="s", count="n", **options)

    def quiet(kind, most, rows, effects, reference, options, rng, trials):
        spreads = np.full(reference + 90, SPREAD)
        found = scored(rows, effects, spreads, reference, options, rng, trials)
        yield from false_alerts(kind, found, most)

    def wider(spread, reference, rng, trials):
        spreads = np.repeat([spread, 1.5 * spread], [reference, 1])
        # By default, the two limits of the mean score take the rest of alpha.
        found = scored(
            2000, {}, spreads, reference, {"metrics": "psi", "alpha": 0.05 / 3}, rng, trials
        )
        yield "half as wide again, caught", found["alert"].mean(), {"least": 0.95}

    for reference, metrics in product((28, 90), ("psi", "mean_score")):
        days = reference + 90
        kinds = {
            "plain noise": (0.065, 2000, {"spread": 0}),
            "day effects": (0.065, 2000, {}),
            "weekends": (0.065, weekly(days, 2000, 600), {}),
            "growth": (0.065, growing(reference, days), {}),
            "autocorrelation 0.7": (0.1, 2000, {"autocorrelation": 0.7}),
            "t(4) tails": (0.14, 2000, {"df": 4}),
            "day effects of 0.25": (0.065, 2000, {"spread": 0.25}),
            "100 rows a day": (0.065, 100, {}),
        }
        for kind, setting in kinds.items():
            run = partial(quiet, f"{metrics}, {kind}", *setting, reference, {"metrics": metrics})
            yield f"{metrics}, {kind}, {reference} days of reference", run
    for reference, spread in product((28, 90), (1, 1.5, SPREAD)):
        name = f"a spread of {spread} grows by half, {reference} days of reference"
        yield name, partial(wider, spread, reference)


@family
def cluster_alerts():
    def watch(clusters, size, is_unequal, correlation, broken, rng, trials):
        """Each day has clusters of its own. In the last, some get most of their rows wrong."""
        days = 28 + HORIZON

        def tables(trials):
            shape = trials, days, clusters
            sizes = sizes_of(np.prod(shape), size, is_unequal, rng).reshape(shape)
            errors = rates_of(sizes.size, 0.1, correlation, rng).reshape(shape)
            errors[:, -1, :broken] = 0.9
            wrong = rng.binomial(sizes, errors)
            keys = {"c": np.tile(np.arange(clusters), 2), "p": np.repeat([0, 1], clusters)}
            return cells(np.concatenate([wrong, sizes - wrong], axis=2), **keys).with_columns(y=1)

        found = watched(tables, trials, 28, y_pred="p", count="n", cluster="c", **ACCURACY)
        if broken:
            yield "caught", found["alert"][:, -1].mean(), {"least": 0.9}
        else:
            yield from false_alerts("clusters", found, 0.065)

    for clusters, correlation in product([10, 100], [0, 0.1, 0.5]):
        name = f"{clusters} clusters of about 20, correlation {correlation}"
        yield name, partial(watch, clusters, 20, True, correlation, 0)
    yield "4 of 20 clusters break", partial(watch, 20, 50, False, 0.01, 4)
