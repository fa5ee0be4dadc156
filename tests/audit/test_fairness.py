import fairlearn.metrics as fl
import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact
from sklearn.metrics import precision_score, recall_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from polars_clfmetrics import InputError
from tests.helpers import assert_refused, assert_same, cli, predictions


def hiring(groups, **options):
    """An audit of selection rates, from (group, selected, applicants)."""
    rows = [(g, p, n) for g, hired, size in groups for p, n in ((1, hired), (0, size - hired))]
    df = pl.DataFrame(rows, ["g", "p", "n"], orient="row")
    return df.clf.fairness(None, "p", groups="g", count="n", **options)


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_fairlearn(seed):
    df, weight = predictions(seed, rows=400, classes=2, accuracy=0.6), [None, "w"][seed % 2]
    y, p, w = df["y"].to_numpy(), df["p"].to_numpy(), df["w"].to_numpy() if weight else None
    groups = df.select("g", "h").to_pandas()
    rates = {
        "selection_rate": fl.selection_rate,
        "recall": recall_score,
        "fpr": fl.false_positive_rate,
        "precision": precision_score,
    }
    weights = {name: {"sample_weight": w} for name in rates}
    frame = fl.MetricFrame(
        metrics=rates, y_true=y, y_pred=p, sensitive_features=groups, sample_params=weights
    )
    table = df.clf.fairness("y", "p", groups=["g", "h"], weight=weight, reference="overall")
    assert table["value"].to_list() == pytest.approx(frame.by_group.to_numpy().ravel())
    assert table["ratio"].to_list() == pytest.approx(
        (frame.by_group / frame.overall).to_numpy().ravel()
    )

    gaps = df.clf.disparity("y", "p", groups=["g", "h"], weight=weight)
    for criterion, *found in gaps.select("criterion", "difference", "ratio").rows()[:3]:
        oracles = [getattr(fl, f"{criterion}_{kind}") for kind in ("difference", "ratio")]
        expected = [oracle(y, p, sensitive_features=groups, sample_weight=w) for oracle in oracles]
        assert found == pytest.approx(expected)
    precisions = frame.by_group["precision"]
    assert gaps.row(3)[3:7] == pytest.approx((precisions.min(), precisions.max(), 6, 0))


@pytest.mark.parametrize("most", [4, 30, 2000, 300_000])
def test_intervals_and_tests_agree_with_scipy_and_statsmodels(most):
    rng = np.random.default_rng(most)
    sizes = np.append(most, rng.integers(1, most + 1, 60))
    hired = rng.binomial(sizes, np.clip(0.3 + rng.normal(size=61) / most**0.5, 0, 1))
    table = hiring(zip(range(61), hired.tolist(), sizes.tolist(), strict=True))
    assert table["is_reference"].to_list() == [True] + [False] * 60
    expected_p = []
    for row, k, n in zip(table[1:].to_dicts(), hired[1:], sizes[1:], strict=True):
        expected_p.append(fisher_exact([[k, n - k], [hired[0], most - hired[0]]]).pvalue)
        newcombe = confint_proportions_2indep(k, n, hired[0], most, method="newcomb")
        assert (row["difference_low"], row["difference_high"]) == pytest.approx(newcombe)
        assert (row["value_low"], row["value_high"]) == pytest.approx(
            proportion_confint(k, n, method="wilson")
        )
        if n > 1000:
            score = confint_proportions_2indep(k, n, hired[0], most, method="log", compare="ratio")
            assert (row["ratio_low"], row["ratio_high"]) == pytest.approx(score, rel=2e-3)
    assert table["p_value"][1:].to_list() == pytest.approx(expected_p, rel=1e-6)
    holm = multipletests(expected_p, method="holm")[1]
    assert table["p_adjusted"][1:].to_list() == pytest.approx(holm, rel=1e-6)


def test_huge_counts_are_tested_quickly_and_sensibly():
    row = hiring([("a", 5 * 10**11, 10**12), ("b", 5 * 10**11 + 1_385_904, 10**12)]).row(
        1, named=True
    )
    assert row["p_value"] == pytest.approx(0.05, abs=1e-3)


def test_four_fifths_is_exact():
    table = hiring([("a", 60, 100), ("b", 75, 100)], reference="highest")
    assert table.clf.require("ratio >= 0.8").select("ratio", "difference").rows() == [
        (0.8, -0.15),
        (1, 0),
    ]


def test_a_group_without_positives_makes_no_gap():
    df = pl.DataFrame({"y": [1, 0, 0, 0], "g": list("uuvv")})
    gaps = df.clf.disparity("y", "y", groups="g")
    assert gaps["difference"].to_list() == [0.5, None, None, None]
    assert gaps.select("groups_used", "groups_left_out").row(1) == (1, 1)
    recall = df.clf.fairness("y", "y", groups="g").filter(metric="recall")
    assert recall.select("n", "value", "p_value").rows() == [(1, 1, None), (0, None, None)]


def test_small_and_null_groups_are_shown_but_never_the_reference():
    groups = [("a", 20, 100), ("b", 5, 5), (None, 450, 500), ("c", 9, 95)]
    for reference in ("largest", "highest"):
        table = hiring(groups, reference=reference, min_size=0.02)
        assert table["is_reference"].to_list() == [True, False, False, False]
        assert table["is_small"].to_list() == [False, True, False, False]
        assert table["ratio"][1] == 5
    assert hiring(groups, min_size=1000)["ratio"].null_count() == 4


def test_the_overall_reference_tests_a_group_against_the_other_rows():
    row = hiring([("a", 30, 100), ("b", 150, 300)], reference="overall").row(0, named=True)
    low, high = confint_proportions_2indep(30, 100, 150, 300, method="newcomb")
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        (0.75 * low, 0.75 * high)
    )
    assert row["p_value"] == pytest.approx(fisher_exact([[30, 70], [150, 150]]).pvalue)
    assert row["ratio_low"] < row["ratio"] == pytest.approx(2 / 3)
    assert row["ratio"] < row["ratio_high"] < 1


@pytest.mark.parametrize("reference", ["largest", "highest", "overall", {"g": "v"}])
def test_strata_and_margins_equal_separate_calls(reference):
    df = predictions(2, rows=600, classes=3, accuracy=0.5).with_columns(s=pl.row_index() % 2)
    options = {"reference": reference, "positive": 2, "metrics": ["f1", "recall", "mcc"]}
    table = (
        df.lazy()
        .clf.fairness("y", "p", groups=["g", "h"], by="s", margins=True, **options)
        .collect()
    )
    alone = df.filter(s=1).clf.fairness("y", "p", groups="g", **options)
    part = table.filter(s=1, grouping="g").drop("s", "h", "grouping")
    assert_same(part.drop("p_adjusted"), alone.drop("p_adjusted"))
    tested = table.drop_nulls("p_value")
    for name in ("value", "difference", "ratio"):
        assert tested.select(
            pl.col(name).is_between(f"{name}_low", f"{name}_high", "none").all()
        ).item()

    gaps = df.clf.disparity("y", "p", groups=["g", "h"], by="s", margins=True, positive=2)
    assert gaps["grouping"].unique(maintain_order=True).to_list() == ["g & h", "g", "h"]
    alone = df.filter(s=1).clf.disparity("y", "p", groups="h", positive=2)
    assert_same(gaps.filter(s=1, grouping="h").drop("s", "grouping"), alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": {"g": "x"}}, "does not exist; the groups are 'u', 'v', 'w'"),
        ({"reference": {"g": "u"}, "min_size": 1000}, "under `min_size`"),
        ({"reference": {"h": 1}}, "columns among 'g'"),
        ({"reference": "u"}, "`reference` must be one of"),
        ({"min_size": -1}, "`min_size` must be"),
        ({"metrics": "tp"}, "is a count"),
        ({"by": "g"}, "repeated"),
    ],
)
def test_bad_input(options, message):
    df = predictions(0, rows=100, classes=2)
    assert_refused(df, message, lambda clf: clf.fairness("y", "p", groups="g", **options))


def test_propublicas_compas_rates():
    """Counts from Larson, Mattu, Kirchner and Angwin, ProPublica, 2016."""
    cells = pl.DataFrame(
        {
            "race": ["African-American"] * 4 + ["Caucasian"] * 4,
            "y": [0, 0, 1, 1] * 2,
            "p": [0, 1] * 4,
            "n": [990, 805, 532, 1369, 1139, 349, 461, 505],
        }
    )
    table = cells.clf.fairness("y", "p", groups="race", count="n", metrics=["fpr", "fnr"])
    assert table["value"].round(4).to_list() == [0.4485, 0.2799, 0.2345, 0.4772]


def test_local_law_144_impact_ratios():
    """The worked example in New York City's rule, 6 RCNY 5-301."""
    table = hiring([("Female", 555, 1181), ("Male", 667, 1390)], reference="highest")
    assert table["ratio"].round(3).to_list() == [0.979, 1]
    selected = [204, 412, 170, 52, 302, 18, 96]
    applicants = [408, 797, 390, 119, 616, 41, 213]
    races = hiring(zip(range(7), selected, applicants, strict=True), reference="highest")
    assert races["ratio"].round(2).to_list() == [0.97, 1, 0.84, 0.85, 0.95, 0.85, 0.87]


def test_totals_of_those_selected_are_not_taken_for_classes(tmp_path):
    df = pl.DataFrame({"sex": ["f", "m"], "selected": [555, 667], "total": [1200, 1400]})
    asked = {"groups": "sex", "count": "total"}
    for method in (df.clf.fairness, df.clf.disparity, df.clf.html_report):
        with pytest.raises(InputError, match=r"555, 667.*totals.*pl\.concat"):
            method(None, "selected", **asked)
    assert df.clf.fairness(None, "selected", positive=555, **asked)["value"].to_list() == [1, 0]
    others = pl.col("total") - pl.col("selected")
    rows = pl.concat([df.with_columns(p=1, n="selected"), df.with_columns(p=0, n=others)])
    found = rows.clf.fairness(None, "p", groups="sex", count="n")
    assert found["value"].to_list() == [555 / 1200, 667 / 1400]

    df.write_csv(path := tmp_path / "a.csv")
    line = f"fairness {path} --pred selected --group sex"
    assert "f,1,555" in cli(f"{line} --count total").err
    assert len(cli(line).rows) == 4
