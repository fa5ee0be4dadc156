import math
import pickle

import polars as pl
import pytest

from polars_clfmetrics import InputError, RequirementError


def test_a_table_that_passes_is_returned():
    table = pl.DataFrame({"recall": [0.8, 0.9], "n": [5, 50]})
    found = table.lazy().clf.require("recall >= 0.8", pl.col("n") > 1, "min(recall) > 0.5")
    assert found.equals(table)


@pytest.mark.parametrize("values", [[0.9, None], [0.9, math.nan], [0.9, 0.7], []])
@pytest.mark.parametrize(
    "condition",
    ["recall >= 0.8", pl.col("recall").min() >= 0.8, ~(pl.col("recall") < 0.8), pl.all() >= 0.8],
)
def test_null_nan_and_no_rows_fail(values, condition):
    with pytest.raises(RequirementError):
        pl.DataFrame({"recall": values}, {"recall": pl.Float64}).clf.require(condition)


def test_a_nan_made_by_the_condition_fails():
    with pytest.raises(RequirementError):
        pl.DataFrame({"tp": [0], "fp": [0]}).clf.require(pl.col("tp") / pl.col("fp") >= 2)


def test_small_slices_can_be_excused():
    table = pl.DataFrame({"recall": [0.9, None], "n": [100, 3]})
    assert table.clf.require("recall >= 0.8 OR n < 30").height == 2


def test_the_error_lists_rows_and_conditions():
    table = pl.DataFrame({"g": ["u", "v", "w"], "recall": [0.9, 0.5, None], "f1": [0.1, 1, 1]})
    with pytest.raises(RequirementError) as raised:
        table.clf.require("recall >= 0.8", "f1 > 0.5")
    assert str(raised.value).splitlines() == [
        "recall >= 0.8 fails in 2 of 3 rows:",
        "  g='v', recall=0.5",
        "  g='w', recall=null",
        "f1 > 0.5 fails in 1 of 3 rows:",
        "  g='u', f1=0.1",
    ]
    assert pickle.loads(pickle.dumps(raised.value)).failures["g"].to_list() == ["v", "w", "u"]


@pytest.mark.parametrize(
    "conditions", [[], ["recall"], ["recall >>> 1"], ["recall > 0 oops"], [True]]
)
def test_bad_conditions(conditions):
    with pytest.raises(InputError, match="condition"):
        pl.DataFrame({"recall": [1.0]}).clf.require(*conditions)
