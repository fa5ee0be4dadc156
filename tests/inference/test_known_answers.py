"""Figures from R (pROC, survey, sandwich) and statsmodels, through every method that gives them."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks.simulation import rivals
from polars_clfmetrics import Clf
from tests.helpers import ROOT, assert_refused, cli


def _rows(size=240):
    """By arithmetic alone, so that they stay the rows that R was given."""
    i = np.arange(size)

    def noise(step):
        return (i * i * step + i) % 101 / 101

    y, c = noise(7) < 0.4, (i**0.6).astype(int) // 2
    s, t = (
        0.02 + 0.25 * y + 0.5 * noise(k) + 0.2 * np.where(y, c % 3, 2 - c % 3) / 2 for k in (11, 29)
    )
    columns = {"y": y, "s": s, "t": t, "p": s > 0.5, "q": t > 0.45, "w": 1 + 3 * noise(17)}
    df = pl.DataFrame(columns | {"c": c, "e": i // 20, "reader": i % 7, "g": i % 3 == 0})
    return df.cast(dict.fromkeys("ypq", pl.Int64))


ROWS = _rows()
LEVEL = {"confidence": 0.95}
WALD = LEVEL | {"method": "wald"}


def six_digits(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-8)


def limits(table, name):
    return table.lazy().select(f"{name}_low", f"{name}_high").collect().row(0)


def every_way(df, metric, **options):
    """The limits of a metric of class 1, from each method that shows them."""
    asked = {"metrics": metric, **LEVEL, **options}
    days = pl.concat([df.with_columns(day=day) for day in range(4)])
    watch = {"time": "day", "every": "1i", "reference_period": (0, 3)}
    scored = df.with_columns(s=pl.col("p") * 1.0)
    yield limits(df.clf.summary("y", "p", **asked), metric)
    yield limits(df.lazy().clf.report("y", "p", labels=[1], **asked), metric)
    yield limits(days.clf.fairness("y", "p", groups="day", **asked), "value")
    yield limits(days.clf.monitor("y", "p", **watch, **asked), "value")
    yield limits(df.clf.leaderboard("y", {"a": "p", "b": "p"}, **asked), "value")
    yield limits(scored.clf.curve("y", "s", **asked), metric)
    yield limits(scored.clf.curve("y", "s", thresholds=[0.5], **asked), metric)
    yield limits(scored.clf.best_threshold("y", "s", thresholds=[0.5], **asked), metric)


def table_of(tp, fn, fp, tn):
    cells = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [tp, fn, fp, tn], axis=0)
    return pl.DataFrame(cells, ["y", "p"])


def clusters_of(right, size):
    p = np.concatenate([np.arange(size) < k for k in right]).astype(int)
    return pl.DataFrame({"y": 1, "p": p, "c": np.arange(len(p)) // size}).cast(pl.Int64)


TEST, EIGHT = table_of(90, 10, 5, 95), clusters_of([9, 10, 7, 8, 10, 5, 9, 8], 10)
WITH_NEGATIVES = pl.concat([EIGHT, EIGHT.with_columns(y=0 * pl.col("y"), c=pl.col("c") ** 2 // 9)])


@pytest.mark.parametrize(
    ("df", "metric", "options", "expected"),
    [
        (TEST, "lr_positive", {}, (8.030994, 41.866881)),
        (TEST, "diagnostic_odds_ratio", {}, (56.26696, 519.68333)),
        (table_of(45, 5, 3, 7), "recall", {}, (0.7863977, 0.9565242)),
        (table_of(45, 5, 3, 7), "recall", {"method": "exact"}, (0.7818646, 0.9667249)),
        (EIGHT, "recall", {"cluster": "c"}, (0.6407013, 0.9394438)),
        (WITH_NEGATIVES, "recall", {"cluster": "c"}, (0.6407013, 0.9394438)),
        (EIGHT, "recall", {"cluster": "c", "method": "wald"}, (0.7093431, 0.9406569)),
        # survey::svyratio
        (ROWS, "recall", {"weight": "w", **WALD}, (0.72748932, 0.89434391)),
        (ROWS, "recall", {"cluster": "c", **WALD}, (0.63749722, 0.93068460)),
        (ROWS, "recall", {"cluster": "c", "weight": "w", **WALD}, (0.67687604, 0.94495720)),
    ],
)
def test_every_method_gives_rs_limits(df, metric, options, expected):
    for found in every_way(df, metric, **options):
        assert found == six_digits(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"method": "exact"}, (0.65949695, 0.77662347)),  # binom.test
        ({"cluster": "e"}, (0.62491901, 0.80391308)),  # survey::svyciprop
        ({"cluster": "c", "method": "wald"}, (0.61713501, 0.82453165)),  # survey::svymean
        ({"weight": "w", "method": "wald"}, (0.67428691, 0.79164310)),
    ],
)
def test_accuracy_and_a_calibration_bin(options, expected):
    table = ROWS.clf.summary("y", "p", **LEVEL, **options)
    assert limits(table, "accuracy") == six_digits(expected)
    table = ROWS.clf.calibration(pl.col("y") == pl.col("p"), "s", bins=1, **LEVEL, **options)
    assert limits(table, "observed") == six_digits(expected)


@pytest.mark.parametrize(
    ("options", "brier", "gain"),
    [
        ({"weight": "w"}, (0.15699838, 0.19217141), (-0.10761197, 0.04128015)),
        ({"cluster": "c"}, (0.14318839, 0.21785124), (-0.09300830, 0.02634163)),
        ({"cluster": "c", "weight": "w"}, (0.13736156, 0.21180823), (-0.07779434, 0.01146252)),
    ],
)
def test_wald_is_surveys_mean(options, brier, gain, tmp_path):
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    for clf in (ROWS.clf, ROWS.lazy().clf, Clf.from_parquet(path)):
        table = clf.score_summary("y", "s", metrics=["brier", "roc_auc"], **WALD, **options)
        assert limits(table, "brier") == six_digits(brier)
        assert limits(clf.compare("y", "p", "q", **WALD, **options), "difference") == six_digits(
            gain
        )


def test_wald_is_procs_auc():
    assert limits(ROWS.clf.score_summary("y", "s", **WALD), "roc_auc") == six_digits(
        (0.76757083, 0.87477367)
    )
    table = ROWS.clf.compare("y", "s", "t", metrics="roc_auc", **WALD)
    found = *limits(table, "difference"), table["p_value"].item()
    assert found == six_digits((-0.10041072, 0.03611646, 0.35600782))


def test_the_example_file_gives_procs_figures_on_the_command_line():
    common = f"{ROOT}/examples/predictions.csv --true diagnosis --positive malignant --by size"
    common += " --metrics roc_auc --method wald --confidence 0.95"
    large, *_ = cli(f"summary {common} --score forest_score").rows
    assert [*large.values()] == ["large", 174, *map(six_digits, (0.9813665, 0.9631780, 0.9995549))]
    large, *_ = cli(f"compare {common} --baseline logistic_score --candidate forest_score").rows
    assert large["p_value"] == pytest.approx(0.0386151, abs=1e-7)


@pytest.mark.parametrize("rows", [40, 240])
def test_one_auc_has_the_outer_limits_of_delong_and_newcombe(rows):
    y, s = (ROWS[name].head(rows).to_numpy()[None] for name in "ys")
    (auc,), _ = rivals.placements(y == 1, s)
    a, pairs, others = np.linspace(0, 1, 2_000_001), y.sum() * (rows - y.sum()), rows / 2 - 1
    variance = a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a))) / pairs
    ends = (
        *a[(auc - a) ** 2 <= rivals.Z**2 * variance][[0, -1]],
        *np.ravel(rivals.logit_delong(y == 1, s)),
    )
    found = limits(ROWS.head(rows).clf.score_summary("y", "s", **LEVEL), "roc_auc")
    assert found == pytest.approx((min(ends), max(ends)), abs=1e-6)


def test_paired_auc_is_delongs_statistic_on_welchs_df():
    y, s, t = (ROWS[name].to_numpy()[None] for name in "yst")
    errors = (rivals.placements(y == 1, t)[1] - rivals.placements(y == 1, s)[1])[0]
    sides = [errors[y[0] == side] for side in (0, 1)]
    parts = [len(each) * each.var(ddof=1) for each in sides]
    df = sum(parts) ** 2 / sum(v**2 / (len(e) - 1) for v, e in zip(parts, sides, strict=True))
    p = ROWS.clf.compare("y", "s", "t", metrics="roc_auc")["p_value"].item()
    assert p == six_digits(2 * stats.t.sf(0.92299882, df))  # pROC's z


@pytest.mark.parametrize("models", [2, 7])
def test_paired_losses_have_the_paired_t_test(models, tmp_path):
    y, s, t = (ROWS[name].to_numpy() for name in "yst")
    expected = stats.ttest_rel((y - t) ** 2, (y - s) ** 2)
    ROWS.write_parquet(path := tmp_path / "rows.parquet")
    for clf in (ROWS.clf, Clf.from_parquet(path)):
        table = clf.compare("y", "s", "t", metrics="brier")
        assert limits(table, "difference") == six_digits(tuple(expected.confidence_interval()))
        assert table["p_value"].item() == six_digits(expected.pvalue)
        # Many models keep their rows. The limit away from the leader has no correction.
        entered = {"s": "s", "t": "t"} | {str(k): pl.col("s") ** (k + 5) for k in range(models)}
        table = clf.leaderboard("y", dict([*entered.items()][:models]), metrics="brier")
        assert table.filter(model="t")["difference_high"].item() == six_digits(
            expected.confidence_interval().high
        )


def test_uneven_clusters_have_cr2_and_bell_and_mccaffreys_df():
    right = [(pl.col("y") == pl.col(model)).sum().alias(model) for model in "pq"]
    p, q, sizes = ROWS.group_by("c").agg(*right, pl.len()).drop("c").to_numpy().T[:, None] * 1.0
    gain = rivals.cr2(q - p, sizes)
    assert np.sqrt(gain[1]) == six_digits(0.03052588)  # sandwich::vcovCL
    table = ROWS.clf.compare("y", "p", "q", cluster="c")
    assert limits(table, "difference") == six_digits(np.ravel(rivals.t_interval(*gain)))
    expected = rivals.korn_graubard(*rivals.cr2(p, sizes), len(ROWS))
    assert limits(ROWS.clf.summary("y", "p", cluster="c", **LEVEL), "accuracy") == six_digits(
        np.ravel(expected)
    )


def test_a_model_that_is_better_in_every_cluster_is_better():
    errors = np.resize([2, 2, 3, 4, 6, 17], 20)
    df = clusters_of(50 - errors, 50).with_columns(q=clusters_of(52 - errors, 50)["p"])
    row = df.clf.compare("y", "p", "q", cluster="c").row(0, named=True)
    assert row["p_value"] < 0.001
    assert 0 < row["difference_low"] < 0.04 < row["difference_high"]


def test_two_ways_are_those_of_statsmodels():
    right, gain = (ROWS["y"] == ROWS["p"]).to_numpy() * 1.0, (ROWS["y"] == ROWS["q"]).to_numpy()
    ways = {"cov_type": "cluster", "cov_kwds": {"groups": ROWS.select("c", "reader").to_numpy()}}
    options = {"cluster": ["c", "reader"], **WALD}
    for outcome, found in [
        (right, limits(ROWS.clf.summary("y", "p", **options), "accuracy")),
        (gain - right, limits(ROWS.clf.compare("y", "p", "q", **options), "difference")),
    ]:
        assert found == six_digits(OLS(outcome, np.ones(len(ROWS))).fit(**ways).conf_int()[0])


@pytest.mark.parametrize("method", ["auto", "wald"])
def test_two_ways_agree_everywhere_and_in_either_order(method):
    first, *others = every_way(ROWS, "precision", cluster=["c", "reader"], method=method)
    others += every_way(ROWS, "precision", cluster=["reader", "c"], method=method)
    assert others == [six_digits(first)] * len(others)
    options = {"metrics": ["accuracy", "f1_macro"], "method": method, **LEVEL}
    nested = ROWS.clf.summary("y", "p", cluster=["e", pl.row_index() // 5], **options)
    assert nested.row(0) == six_digits(ROWS.clf.summary("y", "p", cluster="e", **options).row(0))


@pytest.mark.parametrize(
    "cells",
    [(90, 10, 5, 95), (7, 0, 3, 40), (0, 6, 2, 9), (4, 2, 9, 0), (5, 0, 8, 0), (900, 1, 1, 10**5)],
)
def test_two_rates(cells):
    tp, fn, fp, tn = np.array(cells, float)[:, None]
    names = ["lr_positive", "lr_negative", "youden", "diagnostic_odds_ratio"]
    table = table_of(*cells).clf.summary("y", "p", metrics=names, **LEVEL)
    expected = [
        rivals.koopman(tp, tp + fn, fp, fp + tn),
        rivals.koopman(fn, tp + fn, tn, fp + tn),
        confint_proportions_2indep(tp, tp + fn, fp, fp + tn, method="newcomb"),
        rivals.woolf(tp, fp, fn, tn),
    ]
    for name, (low, high) in zip(names, expected, strict=True):
        if (value := table[name].item()) is not None:
            assert limits(table, name) == six_digits((min(low[0], value), max(high[0], value)))


@pytest.mark.parametrize(
    ("metric", "method", "theirs"),
    [
        ("lr_positive", "auto", {"compare": "ratio", "method": "score", "correction": False}),
        ("lr_positive", "wald", {"compare": "ratio", "method": "log"}),
        ("diagnostic_odds_ratio", "auto", {"compare": "odds-ratio", "method": "logit"}),
        ("diagnostic_odds_ratio", "wald", {"compare": "odds-ratio", "method": "logit"}),
        ("youden", "wald", {"method": "wald"}),
    ],
)
def test_two_rates_as_in_statsmodels(metric, method, theirs):
    table = TEST.clf.summary("y", "p", metrics=metric, method=method, **LEVEL)
    assert limits(table, metric) == six_digits(
        confint_proportions_2indep(90, 100, 5, 100, **theirs)
    )


def test_wald_between_groups():
    row = TEST.clf.fairness(None, "p", groups="y", reference={"y": 0}, **WALD).filter(y=1)
    assert limits(row, "value") == six_digits(proportion_confint(90, 100))
    for name, theirs in {
        "difference": {"method": "wald"},
        "ratio": {"method": "log", "compare": "ratio"},
    }.items():
        assert limits(row, name) == six_digits(
            confint_proportions_2indep(90, 100, 5, 100, **theirs)
        )
    assert stats.norm.isf(row["p_value"].item() / 2) == six_digits(0.85 / np.sqrt(0.001375))


def test_mcc_kappa_and_a_macro_average():
    counts = np.array([[310, 40, 25], [35, 150, 30], [20, 25, 90]])
    df = pl.DataFrame({"y": np.repeat([0, 1, 2], 3), "p": [0, 1, 2] * 3, "n": counts.ravel()})
    options = {"count": "n", "metrics": ["mcc", "kappa", "kappa_linear", "f1_macro"]}
    auto, wald = (df.clf.summary("y", "p", **options, **more) for more in (LEVEL, WALD))
    assert limits(auto, "mcc") == six_digits(rivals.fisher_z_mcc(counts[None]).ravel())
    for name, weights in {"kappa": None, "kappa_linear": "linear"}.items():
        fit = cohens_kappa(counts, wt=weights)
        assert limits(wald, name) == six_digits((fit.kappa_low, fit.kappa_upp))
    value = auto["f1_macro"].item()
    centre, error = rivals.jackknife(*rivals.macro_left_out("f1_macro", counts[None]), counts[None])
    expected = rivals.on_logit(np.array([value]), error**2) + centre - value
    assert limits(auto, "f1_macro") == pytest.approx(expected.ravel(), abs=5e-5)


@pytest.mark.parametrize("hits", [1, 30, 1999, 2001, 500_000, 999_000])
def test_exact_limits_of_large_counts(hits):
    df = pl.DataFrame({"y": 1, "p": [1, 0], "n": [hits, 10**6 - hits]}).cast(pl.Int64)
    table = df.clf.summary("y", "p", count="n", method="exact", **LEVEL)
    expected = stats.binomtest(hits, 10**6).proportion_ci()
    assert limits(table, "accuracy") == pytest.approx(tuple(expected), rel=1e-6)


def test_a_search_on_a_loss_has_the_p_value_of_a_permutation_test():
    losses, inside, rest = np.array([0.05, 0.31, 0.87, 3.3]), [14, 13, 7, 6], [260, 210, 70, 20]
    cells = {"s": np.tile(np.exp(-losses), 2), "g": np.arange(8) < 4, "n": inside + rest}
    options = {"y_score": "s", "features": "g", "metric": "log_loss", "count": "n"}
    found = pl.DataFrame(cells | {"y": 1}).clf.worst_slices("y", **options)
    draws = np.random.default_rng(0).multivariate_hypergeometric(np.add(inside, rest), 40, 500_000)
    p = np.mean(draws @ losses >= inside @ losses)
    assert found["p_adjusted"].item() / 2 == pytest.approx(p, rel=0.15)


def test_a_bound_on_recall_is_tested_exactly_and_in_order():
    goal = {"maximize": "specificity", "where": "recall_low >= 0.8", **LEVEL}
    row = ROWS.clf.best_threshold("y", "s", **goal).row(0, named=True)
    y, s = (ROWS[name].to_numpy()[None] for name in "ys")
    assert row["threshold"] == rivals.learn_then_test(y == 1, s, 0.8)[0]
    assert row["recall_low"] == six_digits(proportion_confint(row["tp"], y.sum(), method="beta")[0])


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("independent rows of equal weight", {"method": "exact", "weight": "w", **LEVEL}),
        ("independent rows of equal weight", {"method": "exact", "cluster": "c", **LEVEL}),
        ("which need a level", {"method": "wald"}),
        ("'auto', 'exact', 'wald'", {"method": "wilson", **LEVEL}),
        ("pl.struct", {"cluster": ["c", "e", "reader"], **LEVEL}),
        ("null or NaN", {"cluster": pl.struct("c", x=pl.when("g").then(1)), **LEVEL}),
    ],
)
def test_refusals(message, options):
    assert_refused(ROWS, message, lambda clf: clf.summary("y", "p", **options))


@pytest.mark.parametrize(
    ("options", "named", "absent"),
    [
        ({}, ["Wilson (1927)", "DeLong", "Fisher", "Holm", "independent rows"], ["Korn", "Wald"]),
        ({"method": "exact"}, ["Clopper and Pearson"], ["Wilson"]),
        ({"method": "wald"}, ["Wald (1943)"], ["Wilson", "Newcombe"]),
        (
            {"cluster": ["c", "reader"]},
            ["Korn and Graubard", "CR2", "Cameron"],
            ["Wilson", "Fisher"],
        ),
        ({"cluster": pl.struct("c", "reader")}, ["CR2"], ["Cameron"]),
    ],
)
def test_the_page_names_its_methods(options, named, absent):
    page = ROWS.clf.html_report("y", "p", y_score="s", groups="g", **options)
    methods = page.split('id="methods"')[1].split("</section>")[0]
    assert [name for name in named + absent if name in methods] == named


def test_a_named_method_reaches_every_difference_between_groups():
    """MOVER, on statsmodels' Clopper–Pearson limits for 30 of 50 and 45 of 50."""
    df = pl.DataFrame({"g": [*"aabb"], "y": 1, "p": [1, 0] * 2, "n": [30, 20, 45, 5], "x": "x"})
    (a_low, a_high), (b_low, b_high) = (proportion_confint(k, 50, method="beta") for k in (30, 45))
    low, high = 0.3 - np.hypot(0.9 - b_low, a_high - 0.6), 0.3 + np.hypot(b_high - 0.9, 0.6 - a_low)
    asked, limits = {"count": "n", "method": "exact"}, ["difference_low", "difference_high"]
    of_groups = asked | {"groups": "g", "metrics": "recall"}
    tables = [
        df.clf.fairness("y", "p", reference={"g": "a"}, **of_groups).filter(g="b")[limits],
        df.clf.disparity("y", "p", **of_groups)[limits],
        df.clf.explain_change("y", "p", after="g = 'b'", features="x", **asked)[:, -2:],
    ]
    assert [table.row(0) for table in tables] == [pytest.approx((low, high))] * 3
