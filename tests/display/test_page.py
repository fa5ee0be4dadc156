import re
from html import unescape

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import Clf, InputError
from tests.helpers import ROOT, cli, predictions, scored

HOSTILE = "</script><b>x"
DF = scored(0, 2000).with_columns(
    pl.col("y", "p").replace_strict({0: "<!-- plain", 1: HOSTILE}),
    g=pl.col("g").replace({"u": "<img src=x onerror=alert(1)>"}),
    secret=pl.format("customer {}", pl.row_index()),
)
FULL = {"y_score": "s", "by": "g", "groups": "h", "features": ["h", "secret"], "positive": HOSTILE}


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def text_of(page, section):
    found = re.search(rf'<section id="{section}".*?</section>', page, re.S)[0]
    return " ".join(unescape(re.sub("<[^>]+>", " ", found)).split())


def test_sections_follow_the_readers_questions_and_are_absent_when_they_do_not_apply():
    plain = "verdict audited worst overall classes methods"
    assert sections(DF.clf.html_report("y", "p")) == plain.split()
    page = DF.lazy().clf.html_report("y", "p", **FULL, require=["ratio > 0.1", "brier < 0.01"])
    order = "verdict audited worst overall groups slices search classes failures methods"
    assert sections(page) == order.split()


def test_it_holds_the_methods_figures_and_no_rows():
    holes = DF.with_columns(p=pl.when(pl.row_index() >= 7).then("p"))
    page = holes.clf.html_report("y", "p", **FULL, nulls="drop", weight="w")
    row = holes.clf.summary("y", "p", nulls="drop", weight="w", confidence=0.95).row(0, named=True)
    assert "{accuracy:.3f}<small>{accuracy_low:.3f}–{accuracy_high:.3f}".format(**row) in page
    assert "1,993 rows. A missing value left out 7 more rows." in page
    assert "customer " not in page
    assert not any(f"{score:.6g}" in page for score in DF["s"][:50])
    groups = holes.clf.fairness("y", y_score="s", groups="h", positive=HOSTILE, weight="w")
    assert all(f"{auc:.3f}" in text_of(page, "groups") for auc in groups["value"])
    assert "Calibration by h" in page


def test_the_clearest_failure_leads_and_a_pass_says_what_it_was_checked_on():
    df = selections(("a", "F", 32, 68), ("a", "M", 900, 100), ("a", "X", 0, 1), ("a", "Y", 7, 3))
    conditions = [pl.col("ratio") >= 0.8, "recall >= 0.6"]
    page = df.clf.html_report("y", "p", groups="sex", require=conditions)
    verdict = text_of(page, "verdict")
    assert "Fails: ratio >= 0.8" in verdict
    assert "recall is 0.320 (100 rows), against 0.900 for “sex = M”, a ratio of 0.356" in verdict
    assert "sex = X" not in verdict
    assert "Checked on all rows together. There, recall is 0.845." in verdict
    assert "not checked for each group" in verdict
    assert "from 0.320 (sex = F)" in verdict
    failures = text_of(page, "failures")
    assert re.search(
        r"“sex = Y”, recall is 0.700[^.]*\.900[^.]*\.778\. This could be chance", failures
    )
    assert "undefined counts as failing" in failures
    assert "0.000 X 0.900 M" in text_of(page, "groups")


def test_a_figure_has_the_digits_to_tell_it_from_perfect_and_from_its_limit():
    df = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 0], "n": [79_996, 20_004, 10**9]})
    page = df.clf.html_report("y", "p", count="n", require="recall >= 0.8")
    assert "recall is 0.799960" in text_of(page, "verdict")
    assert "Accuracy 0.9999800" in text_of(page, "overall")


def test_it_says_what_was_audited(tmp_path):
    scored(0, 500).write_parquet(path := tmp_path / "in.parquet")
    line = f"audit {path} --true y --score s --threshold 0.25 --where 'w > 1' --note 'For May.'"
    assert cli(f"{line} --output {tmp_path}/a.html", as_json=False).code == 0
    page = (tmp_path / "a.html").read_text()
    for part in (
        "“in.parquet”",
        "where “w > 1”",
        "truth is “y”",
        "“s” is at least 0.25",
        "For May.",
    ):
        assert part in text_of(page, "audited")
    assert str(tmp_path) not in page
    dataset = Clf.from_parquet(path, where=pl.col("g").is_in(["u", "v"]) & (pl.col("w") > 1.5))
    audited = text_of(dataset.html_report("y", pl.col("s") >= 0.5), "audited")
    assert "“(g IN ('u', 'v')) AND (w > 1.5)”" in audited
    assert "prediction is “s >= 0.5”" in audited


def test_time_brings_alerts_and_what_changed():
    options = {"time": "day", "every": "1d", "reference_period": ("2024-01-01", "2024-03-01")}
    payments = pl.read_csv(ROOT / "examples/payments.csv", try_parse_dates=True).clf
    page = payments.html_report(
        "fraud", "flagged", count="n", by="day", features="channel", require="NOT alert", **options
    )
    worst = text_of(page, "worst")
    assert re.search(
        r"Recall raised an alert in 1\d windows, from 2024-03-1\d to 2024-03-31", worst
    )
    assert "What changed in recall Details Where channel is web" in worst
    assert "A share is only of the rows that count in recall" in worst
    assert all(day >= "2024-03-18" for day in re.findall("day = ([-0-9]+)", worst))
    assert "Requirements not met" in page
    with pytest.raises(InputError, match="go together"):
        payments.html_report("fraud", "flagged", count="n", time="day")


@pytest.mark.parametrize("metric", ["prevalence", "brier"])
def test_shares_are_of_all_rows_for_a_metric_that_counts_them_all(metric):
    rng, day = np.random.default_rng(0), np.arange(20_000) // 500
    is_late = day >= 30
    y = rng.random(len(day)) < np.where(is_late & (metric == "prevalence"), 0.7, 0.5)
    doubt = rng.uniform(0, 0.2, len(day)) + 0.2 * (is_late & (metric == "brier"))
    df = pl.DataFrame({"y": y, "p": rng.random(len(day)) < 0.5, "s": np.abs(y - doubt)})
    df = df.with_columns(day=pl.Series(day).cast(pl.Date), g=rng.choice([*"ab"], len(day)))
    page = df.clf.html_report(
        "y",
        "p",
        y_score="s",
        time="day",
        every="1d",
        reference_period=("1970-01-01", "1970-01-26"),
        features="g",
        require=f"metric = '{metric}' AND NOT alert",
    )
    assert f"what changed in {metric}" in text_of(page, "worst").lower()
    assert "A share is of all rows." in page
    assert "not of all rows" not in page


def test_selections_without_a_truth():
    df = pl.DataFrame({"sex": [*"FFMMFFMM"], "age": [*"aaaabbbb"], "hired": [1, 0] * 4})
    df = df.with_columns(n=pl.Series([30, 70, 50, 50, 10, 90, 200, 800]))
    groups = text_of(df.clf.html_report(None, "hired", groups=["sex", "age"], count="n"), "groups")
    assert "Group Applicants Selected Selection rate Impact ratio" in groups
    assert re.search(r"sex = F 200 40 0.200 \S+ 0.880 \S+ sex = M", groups)
    assert re.search(r"sex = F, age = b 100 10 0.100 \S+ 0.200 \S+ sex = M, age = a", groups)
    with pytest.raises(InputError, match="`y_score` needs `y_true`"):
        df.clf.html_report(None, "hired", y_score="n", groups="sex")


def test_errors_that_go_to_a_class_outside_the_matrix_show():
    df = pl.DataFrame({"y": range(30), "p": [29] * 12 + [*range(12, 30)], "n": [7] + [3] * 29})
    classes = text_of(df.clf.html_report("y", "p", count="n"), "classes")
    assert f"(other) 0 {'0 ' * 12}7" in classes
    assert "Most confused pairs True class Predicted as Rows 0 29 7" in classes


def test_past_its_limits_it_says_what_it_left_out():
    df = predictions(0, rows=12_000, classes=2).with_columns(g=pl.row_index() % 5200)
    page = df.clf.html_report("y", "p", by="g")
    assert "5000 weakest slices; 200 more are left out" in text_of(page, "slices")
    assert "5,000 weakest slices; 200 more are left out" in text_of(page, "classes")


def test_a_path_of_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot write \.pdf"):
        DF.clf.html_report("y", "p", path=tmp_path / "audit.pdf")
    assert not list(tmp_path.iterdir())


def test_multilabel_and_shared_keys():
    df = DF.with_columns(pl.concat_list("y").alias("y"), pl.concat_list("p", "y").alias("p"))
    page = df.clf.html_report("y", "p", by="g", groups=["g", "h"])
    assert "groups" in sections(page)
    assert "<h3>Confusion matrix" not in page
    flags = scored(0, 300).clf.html_report(["y", "h"], ["p", "h"], y_score=["s", "w"], by="g")
    assert "Macro ROC AUC" in flags


def test_a_requirement_that_fits_no_table_is_refused():
    with pytest.raises(InputError, match="no table of the report"):
        DF.clf.html_report("y", "p", require="ratio >= 0.8")


def test_the_command_writes_the_page_even_when_a_requirement_fails(tmp_path):
    scored(0, 500).write_parquet(tmp_path / "in.parquet")
    line = f"audit {tmp_path}/in.parquet --true y --score s --threshold 0.5 --by g --group h"
    done = cli(f"{line} --require 'mcc > 0.9' --output {tmp_path}/a.html", as_json=False)
    assert (done.code, "mcc > 0.9 fails in 3 of 3 rows" in done.err) == (1, True)
    assert "Requirements not met" in (tmp_path / "a.html").read_text()


def selections(*groups):
    """Rows from (age, sex, positives found, positives missed), and as many negatives, all right."""
    rows = [
        (age, sex, y, p)
        for age, sex, found, missed in groups
        for y, p in [(1, 1)] * found + [(1, 0)] * missed + [(0, 0)] * (found + missed)
    ]
    return pl.DataFrame(rows, ["age", "sex", "y", "p"], orient="row")


@pytest.mark.parametrize(
    "groups",
    [
        # A gap in one slice that the whole hides, and a gap in the whole that no slice has.
        [("old", "F", 5, 5), ("old", "M", 18, 2), ("young", "F", 81, 9), ("young", "M", 90, 10)],
        [("old", "F", 40, 40), ("old", "M", 5, 5), ("young", "F", 9, 1), ("young", "M", 90, 10)],
    ],
)
@pytest.mark.parametrize(
    "requirement",
    [
        "--require \"metric <> 'recall' OR ratio >= 0.8\"",
        "--require 'ratio >= 0.8' --require-where \"metric = 'recall'\"",
        "--require \"criterion <> 'equal_opportunity' OR ratio >= 0.8\"",
    ],
)
def test_groups_are_gated_within_slices_and_as_a_whole(tmp_path, groups, requirement):
    selections(*groups).write_csv(path := tmp_path / "rows.csv")
    line = f"audit {path} --true y --pred p --by age --group sex --output {tmp_path}/a.html"
    assert cli(f"{line} {requirement}", as_json=False).code == 1
    assert cli(f"{line} {requirement.replace('0.8', '0.5')}", as_json=False).code == 0


def test_the_page_computes_the_metrics_that_a_requirement_names_or_says_why_not():
    df = selections(("old", "F", 5, 5), ("old", "M", 18, 2))
    page = df.clf.html_report("y", "p", groups="sex", require="metric <> 'fnr' OR ratio <= 1.25")
    assert "Requirements not met" in page
    for clf, name, message in [
        (df.clf, "false_negative_rate", "no row has metric = 'false_negative_rate'; there is 'sel"),
        (df.clf, "roc_auc", "needs scores"),
        (df.cast(pl.String).clf, "recall", "name that class with `positive`"),
    ]:
        with pytest.raises(InputError, match=message):
            clf.html_report("y", "p", groups="sex", require=f"metric <> '{name}' OR ratio >= 0.8")


@pytest.mark.parametrize("option", ["by", "groups"])
def test_a_key_may_be_named_grouping(option):
    page = DF.rename({"h": "grouping"}).clf.html_report("y", "p", **{option: "grouping"})
    assert "grouping = 1" in page


def test_alerts_are_gated_within_slices_and_never_on_the_reference_alone():
    t, z, p = np.indices((20, 2, 2)).reshape(3, -1)
    errors = np.where(t < 19, 100, np.where(z, 190, 10))  # the whole stays as it was
    clf = pl.DataFrame(
        {"t": t, "z": z, "y": 1, "p": p, "n": np.where(p, 1000 - errors, errors)}
    ).clf
    options = {"count": "n", "time": "t", "every": "1i", "require": "NOT alert"}
    options["require_where"] = "metric = 'fnr'"
    for by, end, said in [
        (None, 15, "All requirements are met"),
        ("z", 15, "For “z = 1” from 19, false negative rate is 0.190"),
        (None, 99, "Nothing could be checked"),
    ]:
        assert said in clf.html_report("y", "p", by=by, reference_period=(0, end), **options)


def test_groups_that_could_not_be_compared_are_not_called_alike():
    df = selections(("old", "F", 0, 50), ("old", "M", 50, 0)).with_columns(
        rank=pl.col("sex").rank("dense")
    )
    assert "No two groups could be compared" in df.clf.html_report(
        "y", "p", groups="rank", min_size=500
    )


def last_day_broken():
    row = pl.int_range(40_000)
    df = pl.select(t=row // 1000, y=row % 2, shop=row // 2 % 20)
    df = df.with_columns(
        p=pl.col("y") ^ pl.Series(np.random.default_rng(0).random(40_000) < 0.1).cast(int)
    )
    return df.with_columns(
        s=0.1 + 0.8 * pl.col("p"), bad=(pl.col("t") == 39) & (pl.col("shop") < 10)
    )


NIGHTLY = {"time": "t", "every": "1i", "reference_period": (0, 30), "require": "NOT alert"}


def test_rows_without_a_score_still_raise_alerts_on_labels():
    df = last_day_broken().with_columns(
        s=pl.when(~pl.col("bad")).then("s"), p=pl.when("bad").then(0).otherwise("p")
    )
    page = df.clf.html_report("y", "p", y_score="s", nulls="drop", **NIGHTLY)
    assert "Requirements not met" in page
    assert "Recall raised an alert in 1 window, starting 39" in text_of(page, "worst")


def test_rows_without_a_time_are_said_to_be_left_out():
    df = last_day_broken().with_columns(t=pl.when(~pl.col("bad")).then("t"))
    audited = text_of(df.clf.html_report("y", "p", nulls="drop", **NIGHTLY), "audited")
    assert "the figures over time use 39,500 rows" in audited
    assert "None was dropped" not in audited


def test_a_slow_decline_is_told_and_fails_its_gate_though_no_window_alerts():
    t, p = np.indices((60, 2)).reshape(2, -1)
    errors = np.where(t < 30, 100, 120)
    df = pl.DataFrame({"t": t, "y": 1, "p": p, "n": np.where(p, 1000 - errors, errors), "z": 0})
    options = NIGHTLY | {"require": "NOT sustained", "require_where": "metric = 'accuracy'"}
    page = df.clf.html_report("y", "p", count="n", by="z", **options)
    worst = text_of(page, "worst")
    assert "no window raised an alert. Accuracy showed a sustained change in" in worst
    assert "starting 59, it was 0.880 when smoothed" in worst
    assert "Single slices showed a sustained change" in worst
    assert "The change is sustained, at 0.88" in text_of(page, "verdict")
    assert "The EWMA control chart" in text_of(page, "methods")


def test_alerts_in_a_slice_alone_are_told():
    df = last_day_broken().with_columns(
        p=pl.when(t=39, shop=0).then(pl.row_index() % 3 % 2).otherwise("p")
    )
    worst = text_of(df.clf.html_report("y", "p", by=pl.col("shop") == 0, **NIGHTLY), "worst")
    assert "Over all rows together, no window raised an alert. Single slices raised" in worst


def test_weighted_selections_stand_beside_the_weight_of_the_applicants():
    df = pl.DataFrame({"sex": [*"FFMM"], "hired": [1, 0] * 2, "w": [3.0, 1, 2, 2]})
    groups = text_of(df.clf.html_report(None, "hired", groups="sex", weight="w"), "groups")
    assert "Applicants Their weight Selected, by weight" in groups
    assert re.search(r"sex = F 2 few rows 4.000 3.000 0.750", groups)
