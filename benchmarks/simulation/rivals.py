"""The published methods, written apart from the package. The first axis is always the trial.

Intervals are at 95%, as (low, high). Tests give two-sided p-values.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, logit

Z = stats.norm.ppf(0.975)
# A method that is undefined on a table gives NaN there.
quiet = np.errstate(all="ignore")


@quiet
def wilson(hits, n):
    centre, reach = hits + Z**2 / 2, Z * np.sqrt(hits * (n - hits) / n + Z**2 / 4)
    return (centre - reach) / (n + Z**2), (centre + reach) / (n + Z**2)


def clopper_pearson(hits, n):
    low = np.where(hits > 0, stats.beta.ppf(0.025, hits, n - hits + 1), 0)
    return low, np.where(hits < n, stats.beta.ppf(0.975, hits + 1, n - hits), 1)


@quiet
def newcombe(x, m, y, n):
    (a, b), (c, d), gap = wilson(x, m), wilson(y, n), x / m - y / n
    return gap - np.hypot(x / m - a, d - y / n), gap + np.hypot(b - x / m, y / n - c)


@quiet
def koopman(x, m, y, n):
    def is_rejected(ratio):
        b = ratio * (m + y) + x + n
        p = (b - np.sqrt(b**2 - 4 * ratio * (m + n) * (x + y))) / (2 * (m + n))
        q = p / ratio
        terms = (x - m * p) ** 2 / (m * p * (1 - p)), (y - n * q) ** 2 / (n * q * (1 - q))
        return np.nansum(np.where(np.isinf(terms), 0, terms), axis=0) > Z**2

    def limit(outside):
        inside = np.log(x * n / (y * m)).clip(-19, 19)
        for _ in range(60):
            middle = (inside + outside) / 2
            out = is_rejected(np.exp(middle))
            inside, outside = np.where(out, inside, middle), np.where(out, middle, outside)
        return np.exp(inside)

    return np.where(x > 0, limit(-20), 0), limit(20)


def woolf(tp, fp, fn, tn):
    cells = np.array([tp, fp, fn, tn]) + 0.5 * (tp * fp * fn * tn == 0)
    centre, reach = [1, -1, -1, 1] @ np.log(cells), Z * np.sqrt((1 / cells).sum(axis=0))
    return np.exp(centre - reach), np.exp(centre + reach)


@quiet
def fisher_z_mcc(counts):
    """`counts` is shaped (trial, truth, prediction)."""
    n = counts.sum(axis=(1, 2), keepdims=True)
    p, eye = counts / n, np.eye(counts.shape[1])
    t, q = p.sum(axis=2, keepdims=True), p.sum(axis=1, keepdims=True)
    covariance = ((p - t * q) * eye).sum(axis=(1, 2), keepdims=True)
    a, b = (1 - (x**2).sum(axis=(1, 2), keepdims=True) for x in (t, q))
    mcc = covariance / np.sqrt(a * b)
    slope = (eye - q.mT - t.mT) / np.sqrt(a * b) + mcc * (t / a + q / b)
    slope -= (p * slope).sum(axis=(1, 2), keepdims=True)
    error = np.sqrt((p * slope**2).sum(axis=(1, 2), keepdims=True) / n) / (1 - mcc**2)
    return np.tanh(np.arctanh(mcc) + np.array([-Z, Z])[:, None, None, None] * error)[..., 0, 0]


# Each class's term of a macro average, and whether it counts, from its hits, rows and predictions.
MACRO = {
    "f1_macro": lambda tp, t, q: (2 * tp / (t + q), t + q > 0),
    "precision_macro": lambda tp, t, q: (tp / q, t + q > 0),
    "balanced_accuracy": lambda tp, t, q: (tp / t, t > 0),
}


@quiet
def macro_left_out(name, counts):
    """The average, and the same without one row of each cell."""
    tp, t, q = np.einsum("tii->ti", counts), counts.sum(axis=2), counts.sum(axis=1)

    def terms(*less):
        return np.nan_to_num(MACRO[name](tp - less[0], t - less[1], q - less[2]), posinf=0)

    whole = terms(0, 0, 0)
    hit, miss, alarm = (terms(*less) - whole for less in [(1, 1, 1), (0, 1, 0), (0, 0, 1)])
    changes = np.where(np.eye(t.shape[1]), hit[..., None], miss[..., None] + alarm[..., None, :])
    total = whole.sum(axis=2)
    return np.divide(*total), np.divide(*(total[..., None, None] + changes))


def jackknife(value, left_out, counts):
    """Tukey's: the bias-corrected value, and its standard error."""
    counts = counts.reshape(len(counts), -1)
    left_out, n = np.where(counts > 0, left_out.reshape(counts.shape), 0), counts.sum(axis=1)
    mean = (counts * left_out).sum(axis=1) / n
    variance = (counts * (left_out - mean[:, None]) ** 2).sum(axis=1) * (n - 1) / n
    return n * value - (n - 1) * mean, np.sqrt(variance)


def jackknife_macro(name, counts):
    centre, error = jackknife(*macro_left_out(name, counts), counts)
    return (centre - Z * error).clip(0, 1), (centre + Z * error).clip(0, 1)


@quiet
def jackknife_test(difference, counts):
    """`difference` takes a table of counts, of any shape after the trial."""
    cells = np.eye(counts[0].size).reshape(-1, *counts.shape[1:])
    left_out = np.column_stack([difference((counts - cell).clip(0)) for cell in cells])
    _, error = jackknife(difference(counts), left_out, counts)
    return 2 * stats.norm.sf(np.abs(difference(counts)) / error)


def mcnemar(gains, losses):
    return np.minimum(2 * stats.binom.cdf(np.minimum(gains, losses), gains + losses, 0.5), 1)


@quiet
def placements(y, score, weight=1):
    """The AUC, and what each row adds to its error. Arrays are shaped (trial, row)."""
    auc, errors = np.empty(len(y)), np.empty(y.shape)
    for i, (truth, s, w) in enumerate(zip(y, score, np.broadcast_to(weight, y.shape), strict=True)):
        _, rank = np.unique(s, return_inverse=True)
        positive, negative = (np.bincount(rank, w * side) / (w @ side) for side in (truth, ~truth))
        beaten, beating = negative.cumsum() - negative / 2, 1 - positive.cumsum() + positive / 2
        auc[i] = positive @ beaten
        share = w / np.where(truth, w @ truth, w @ ~truth)
        errors[i] = share * (np.where(truth, beaten[rank], beating[rank]) - auc[i])
    return auc, errors


def delong_variance(y, errors):
    return sum((errors**2 * side).sum(axis=1) / (1 - 1 / side.sum(axis=1)) for side in (y, ~y))


@quiet
def on_logit(value, variance, critical=Z):
    reach = critical * np.sqrt(variance) / (value * (1 - value))
    reach = np.where(variance > 1e-20, reach, 0)
    return expit(logit(value.clip(0, 1)) - reach), expit(logit(value.clip(0, 1)) + reach)


def logit_delong(y, score, weight=1):
    auc, errors = placements(y, score, weight)
    return on_logit(auc, delong_variance(y, errors))


def delong_test(y, a, b):
    (first, mine), (second, theirs) = placements(y, a), placements(y, b)
    return 2 * stats.norm.sf(np.abs(first - second) / np.sqrt(delong_variance(y, mine - theirs)))


@quiet
def obuchowski_variance(positive, negative, has_positive, has_negative):
    """From each cluster's totals of `placements` in either class, shaped (trial, cluster)."""
    sets = has_positive, has_negative, has_positive | has_negative
    products = positive**2, negative**2, 2 * positive * negative
    return sum(
        x.sum(axis=1) / (1 - 1 / has.sum(axis=1)) for x, has in zip(products, sets, strict=True)
    )


def cr2(totals, sizes):
    """A mean, its variance and Bell and McCaffrey's df, from arrays shaped (trial, cluster)."""
    n = sizes.sum(axis=1, keepdims=True)
    mean, h = totals.sum(axis=1, keepdims=True) / n, sizes / n
    a = h**2 / (1 - h)
    df = 1 / ((h**2).sum(axis=1) + a.sum(axis=1) ** 2 - (a**2).sum(axis=1))
    return mean[:, 0], (((totals - mean * sizes) / n) ** 2 / (1 - h)).sum(axis=1), df


@quiet
def cr2_of_groups(first, second):
    """The same for the difference of two groups' means, each given as (totals, sizes)."""
    errors, gram, means = 0, 0, []
    for sign, (totals, sizes) in zip((1, -1), (first, second), strict=True):
        n = sizes.sum(axis=1, keepdims=True)
        mean, h = totals.sum(axis=1, keepdims=True) / n, sizes / n
        errors = errors + sign * (totals - mean * sizes) / n / np.sqrt(1 - h)
        pull = h / np.sqrt(1 - h)
        own = np.eye(h.shape[1]) * (h / (1 - h))[:, None] - pull[:, None] * pull[..., None]
        gram, means = gram + own / n[..., None], [*means, mean[:, 0]]
    df = np.einsum("tii->t", gram) ** 2 / (gram**2).sum(axis=(1, 2))
    return means[0] - means[1], (errors**2).sum(axis=1), df


@quiet
def t_test(value, variance, df):
    return 2 * stats.t.sf(np.abs(value) / np.sqrt(variance), df)


def t_interval(value, variance, df):
    reach = stats.t.ppf(0.975, df) * np.sqrt(variance)
    return value - reach, value + reach


@quiet
def korn_graubard(p, variance, df, n):
    rows = np.fmin(n, p * (1 - p) / variance)
    rows = rows * (stats.t.ppf(0.975, n - 1) / stats.t.ppf(0.975, df)) ** 2
    return clopper_pearson(p * rows, rows)


def two_way(values):
    """Cameron, Gelbach and Miller, for the mean of a table shaped (trial, item, reader)."""
    _, items, readers = values.shape
    variance = values.mean(axis=2).var(axis=1, ddof=1) / items
    variance += values.mean(axis=1).var(axis=1, ddof=1) / readers
    variance -= values.var(axis=(1, 2), ddof=1) / (items * readers)
    return values.mean(axis=(1, 2)), variance, min(items, readers) - 1


def learn_then_test(y, score, least):
    """The highest threshold at which an exact test shows a recall of at least this, or NaN."""
    thresholds = []
    for truth, s in zip(y, score, strict=True):
        rising = np.sort(s[truth])
        hits = len(rising) - np.arange(len(rising))
        passed = np.cumprod(stats.binom.sf(hits - 1, len(rising), least) <= 0.025).sum()
        thresholds.append(rising[passed - 1] if passed else np.nan)
    return np.array(thresholds)


def hsu(values, rng):
    """Which models could have the highest mean, from values shaped (trial, row, model)."""
    _, rows, models = values.shape
    means = values.mean(axis=1)
    residuals = values - means[:, None] - values.mean(axis=2, keepdims=True)
    error = np.sqrt(2 * residuals.var(axis=(1, 2)) * models / (models - 1) / (rows - 1))
    draws = rng.normal(size=(200_000, models))
    critical = np.quantile((draws[:, 1:].max(axis=1) - draws[:, 0]) / 2**0.5, 0.95)
    return means.max(axis=1, keepdims=True) - means <= critical * error[:, None]


def max_t(harm, masks, rng, permutations=199):
    """Westfall and Young: which sets of rows, shaped (set, row), have more harm than chance."""
    share = masks.mean(axis=1, keepdims=True)
    weights = ((masks - share) / np.sqrt(share * (1 - share))).astype(np.float32)
    shuffled = rng.permuted(np.tile(harm.astype(np.float32), (permutations, 1)), axis=1)
    highest = np.sort((weights @ shuffled.T).max(axis=0))
    return weights @ harm > highest[-(permutations + 1) // 20]


def three_sigma(values, reference):
    """Which values lie under the reference's mean less three of its standard deviations.

    They are shaped (trial, day), and the first `reference` days are the reference.
    """
    usual = values[:, :reference]
    return values < usual.mean(axis=1, keepdims=True) - 3 * usual.std(1, ddof=1, keepdims=True)
