"""A perfect ranking scores exactly 1, so that `require("average_precision >= 1")` can hold."""

import numpy as np
import polars as pl
import pytest

RANKING = ["roc_auc", "average_precision", "ks"]


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"count": "c"}])
@pytest.mark.parametrize(("rows", "slices"), [(4000, 60), (600_000, 2)])
def test_with_ties_weights_and_slices(rows, slices, options):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, rows)
    df = pl.DataFrame(
        {
            "y": y,
            "s": y * rows + rng.integers(0, rows // 500, rows) * (1 if slices > 2 else 400),
            "g": rng.integers(0, slices, rows),
            "w": rng.random(rows),
            "c": rng.integers(1, 50, rows),
        }
    )
    table = df.clf.score_summary("y", "s", by="g", margins=True, metrics=RANKING, **options)
    assert set(table.select(RANKING).to_numpy().ravel()) == {1}


def test_averages_and_expressions():
    rng = np.random.default_rng(1)
    y = rng.integers(0, 7, 3000)
    df = pl.DataFrame({"y": y, "s": np.eye(7)[y] * 9 + rng.integers(0, 5, (3000, 7))})
    df = df.with_columns(g=pl.row_index() % 30, w=rng.random(3000))
    names = [f"{name}_{average}" for name in RANKING for average in ("macro", "weighted", "ovo")]
    table = df.clf.score_summary("y", "s", labels=range(7), by="g", weight="w", metrics=names)
    assert set(table.select(names).to_numpy().ravel()) == {1}
    first = (pl.col("y") == 0).clf.metric("average_precision", pl.col("s").arr.first())
    assert set(df.group_by("g").agg(first)["average_precision"]) == {1}


def test_an_area_of_whole_counts_is_rounded_once():
    df = pl.DataFrame({"y": [1] * 7 + [0] * 7 + [1] * 3, "s": range(17, 0, -1)})
    assert df.clf.score_summary("y", "s")["roc_auc"].item() == 0.7
