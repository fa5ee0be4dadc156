"""Significance tests, each over whole arrays of tables at once."""

import numpy as np

from polars_clfmetrics.arrays import Array, divide, relative

# Past this variance the normal curve is as good as the exact sum, which would be long.
_NORMAL_ENOUGH = 1e6
_NEWTON_STEPS = 30


def fisher(hits: Array, trials: Array, other_hits: Array, other_trials: Array) -> Array:
    """Fisher's two-sided exact test: the chance of a table no likelier than this one."""
    total, marked = trials + other_trials, hits + other_hits
    below = hits * total < marked * trials  # by symmetry, look at the upper tail only
    hits, marked = np.where(below, trials - hits, hits), np.where(below, total - marked, marked)
    table = (marked, trials, total)
    bar = _log_mass(hits, *table) + 1e-7 + 1e-14 * total
    mode = np.floor((trials + 1) * (marked + 1) / (total + 2))

    # Bisect for the last count below the mode that is no likelier.
    low, high = np.maximum(0, trials + marked - total) - 1, mode
    while (high - low > 1).any():
        middle = np.ceil((low + high) / 2)
        rare = (_log_mass(middle, *table) <= bar) & (middle < high)
        low, high = np.where(rare, middle, low), np.where(rare, high, middle)
    tails = np.exp(log_tail(hits, *table)) + np.exp(
        log_tail(trials - low, total - marked, trials, total)
    )
    p = np.where(_log_mass(mode, *table) <= bar, 1, np.minimum(tails, 1))
    return np.where((trials > 0) & (other_trials > 0), p, np.nan)


def log_tail(hits: Array, marked: Array, trials: Array, total: Array) -> Array:
    """ln P(`hits` or more of `trials` drawn from `total` are `marked`), for hits over the mean."""
    from scipy.special import log_ndtr

    mean = divide(trials * marked, total)
    variance = mean * (total - marked) * (total - trials) / np.maximum(total * (total - 1), 1)
    large = variance > _NORMAL_ENOUGH
    possible = hits <= np.minimum(marked, trials)

    # Sum the terms relative to the first, a block at a time, until they stop mattering.
    sums, term, done, length = np.ones(len(hits)), np.ones(len(hits)), 0, 16
    active = np.flatnonzero(possible & ~large)
    while len(active):
        k = hits[active, None] + done + np.arange(length)
        m, n, t = marked[active, None], trials[active, None], total[active, None]
        ratios = np.maximum(m - k, 0) * np.maximum(n - k, 0) / ((k + 1) * (t - m - n + k + 1))
        terms = term[active, None] * np.cumprod(ratios, axis=1)
        sums[active] += terms.sum(axis=1)
        term[active] = terms[:, -1]
        active, done = active[term[active] > 1e-17 * sums[active]], done + length
        length = max(16, min(2 * length, 2**22 // max(len(active), 1)))

    exact = _log_mass(np.minimum(hits, np.minimum(marked, trials)), marked, trials, total) + np.log(
        sums
    )
    normal = log_ndtr((mean + 0.5 - hits) / np.sqrt(np.where(large, variance, 1)))
    return np.where(possible, np.where(large, normal, exact), -np.inf)


def log_permutation_tail(inner: Array, outer: Array, scores: Array) -> tuple[Array, Array]:
    """ln P(a random part of `outer` scores as high as `inner` does): a bound, and an estimate.

    They count the rows at each level, and `scores` scores the levels: all shaped (table, level).
    Both come from a logistic fit of being in the part on the score. Its likelihood ratio is
    Chernoff's bound, and with Barndorff-Nielsen's correction it is Skovgaard's saddlepoint.
    """
    from scipy.special import expit, log_ndtr, logit

    size = outer.sum(axis=1, keepdims=True)
    share = relative(inner.sum(axis=1, keepdims=True), size).clip(1e-15, 1 - 1e-15)
    gaps = scores - relative((outer * scores).sum(axis=1, keepdims=True), size)
    gaps = relative(gaps, np.sqrt(relative((outer * gaps**2).sum(axis=1, keepdims=True), size)))

    def likelihood(intercept: Array, tilt: Array) -> Array:
        odds = intercept + tilt * gaps
        total: Array = (inner * odds - outer * np.logaddexp(0, odds)).sum(axis=1, keepdims=True)
        return total

    def moments(weights: Array) -> list[Array]:
        return [(weights * x).sum(axis=1, keepdims=True) for x in (1, gaps, gaps**2)]

    intercept, tilt, damping = logit(share), np.zeros(share.shape), np.ones(share.shape)
    null = best = likelihood(intercept, tilt)
    for _ in range(_NEWTON_STEPS):
        chance = expit(intercept + tilt * gaps)
        (to_level, to_tilt, _), (a, b, c) = map(
            moments, (inner - outer * chance, outer * chance * (1 - chance))
        )
        information = a * c - b * b
        steps = [
            relative(x, information)
            for x in (c * to_level - b * to_tilt, a * to_tilt - b * to_level)
        ]
        is_open = steps[0] * to_level + steps[1] * to_tilt > 1e-9
        if not is_open.any():
            break
        tried = intercept + damping * steps[0], tilt + damping * steps[1]
        reached = likelihood(*tried)
        is_better = reached > best
        intercept, tilt, best = np.where(is_better, [*tried, reached], [intercept, tilt, best])
        damping = np.where(is_better, 1, damping / 4)
    root = np.sqrt(2 * np.maximum(best - null, 0))
    wald = tilt * np.sqrt(relative(information, size * share * (1 - share)).clip(min=0))
    with np.errstate(divide="ignore", invalid="ignore"):
        corrected = log_ndtr(-root - np.log(wald / root) / root)
    # Near the mean, and where the part has all the highest scores, only the bound holds.
    bound = -(root**2) / 2
    return bound[:, 0], np.fmin(np.where(root > 1, corrected, 0), bound)[:, 0]


def log_g_test(first: Array, second: Array) -> Array:
    """ln p that two sets have the same shares of rows at each level, shaped (table, level)."""
    from scipy.special import chdtrc

    both = first + second
    shares = divide(both, both.sum(axis=1, keepdims=True))
    g = np.zeros(len(both))
    for side in (first, second):
        expected = side.sum(axis=1, keepdims=True) * shares
        g += 2 * (side * np.log(np.where(side > 0, divide(side, expected), 1))).sum(axis=1)
    p = chdtrc(np.maximum(np.count_nonzero(both, axis=1) - 1, 1), np.maximum(g, 0))
    log_p: Array = np.log(np.maximum(p, 1e-300))
    return log_p


def mcnemar(gains: Array, losses: Array) -> Array:
    """McNemar's exact two-sided test, on the rows where two models disagree."""
    from scipy.special import betainc

    fewer, more = np.minimum(gains, losses), np.maximum(gains, losses)
    return np.where(
        fewer == more, 1, np.minimum(1, 2 * betainc(np.maximum(more, 1), fewer + 1, 0.5))
    )


def dunnett(p: Array, tests: Array, correlation: Array) -> Array:
    """The chance that any of so many equally correlated one-sided tests has a p-value this low."""
    from scipy.special import log_ndtr, ndtri

    # Given what the tests share, they are independent. That is integrated out on a fine grid.
    shared = np.linspace(-8, 8, 161)[:, None]
    density, correlation = np.exp(-(shared**2) / 2), np.minimum(correlation, 0.99)
    bar = (-ndtri(p) - shared * np.sqrt(correlation)) / np.sqrt(1 - correlation)
    chance: Array = -(density * np.expm1(tests * log_ndtr(bar))).sum(axis=0) / density.sum()
    return chance


def holm(p: Array) -> Array:
    """Holm's correction over the p-values that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _log_mass(hits: Array, marked: Array, trials: Array, total: Array) -> Array:
    from scipy.special import gammaln

    def log_choose(n: Array, k: Array) -> Array:
        ways: Array = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        return ways

    ways = log_choose(marked, hits) + log_choose(total - marked, trials - hits)
    mass: Array = ways - log_choose(total, trials)
    return mass
