import numpy as np
import polars as pl
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from tests.helpers import SLICE_METRICS, assert_same, predictions


def two_models(seed, rows=300):
    df = predictions(seed, rows=rows, classes=3, accuracy=0.6)
    mended = np.random.default_rng(seed + 99).random(rows)
    return df.with_columns(q=np.select([mended < 0.25, mended > 0.95], [df["y"], 0], df["p"]))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_exact_mcnemar_and_holm(seed, metric):
    df = two_models(seed)
    table = df.clf.compare("y", "p", "q", by="g", metrics=metric, positive=1)
    expected = []
    for key in table["g"]:
        rows = df.filter(pl.col("g") == key, (pl.col("y") == 1) | (metric == "accuracy"))
        old, new = rows["y"] == rows["p"], rows["y"] == rows["q"]
        expected.append(mcnemar([[0, (old & ~new).sum()], [(new & ~old).sum(), 0]]).pvalue)
        assert table.filter(g=key).row(0)[2:5] == pytest.approx((len(rows), old.mean(), new.mean()))
    assert table["p_value"].to_list() == pytest.approx(expected)
    assert table["p_adjusted"].to_list() == pytest.approx(multipletests(expected, method="holm")[1])


def test_a_known_mcnemar_p_value():
    cells = pl.DataFrame({"y": 1, "a": [1, 0, 1], "b": [0, 1, 1], "n": [904, 728, 5000]})
    row = cells.clf.compare("y", "a", "b", count="n").row(0, named=True)
    assert row["p_value"] == pytest.approx(1.452e-5, rel=1e-3)
    reach = 1.96 * (904 + 728) ** 0.5 / 6632
    expected = [-176 / 6632 + shift for shift in (0, -reach, reach)]
    assert [row[f"difference{end}"] for end in ("", "_low", "_high")] == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_any_label_metric(weight):
    df, options = (
        two_models(1),
        {"metrics": [*SLICE_METRICS, "f1"], "positive": 1, "weight": weight},
    )
    table = df.clf.compare("y", "p", "q", **options)
    assert_same(df.lazy().clf.compare("y", "p", "q", **options), table)
    for column, model in {"baseline": "p", "candidate": "q"}.items():
        assert table[column].to_list() == pytest.approx(
            df.clf.summary("y", model, **options).row(0)[1:]
        )
    assert (table["difference_low"] <= table["difference"]).all()
    assert (table["difference"] <= table["difference_high"]).all()
    same = df.clf.compare("y", "p", "p", **options)
    assert set(same["p_value"]) == {1}
    assert (same["difference_low"] < same["difference_high"]).all()


def test_the_general_method_agrees_with_mcnemar():
    table = two_models(2, rows=3000).clf.compare("y", "p", "q", metrics=["accuracy", "f1_micro"])
    exact, drawn = table.select("^difference.*$").rows()
    assert drawn == pytest.approx(exact, abs=0.002)
    assert table["p_value"].max() < 1e-6
