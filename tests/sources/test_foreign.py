"""Tables of other libraries, and files, may have any columns beside those that a call reads."""

from datetime import datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polars_clfmetrics import Clf, InputError
from tests.helpers import assert_same, cli
from tests.sources.every_method import CALLS, troubled

ROWS = troubled(rows=300)
SIZE = len(ROWS)
ODD = {
    "zone": pa.array(range(SIZE), pa.timestamp("us", "+05:30")),
    "huge": pa.array([Decimal(1)] * SIZE, pa.decimal256(50, 0)),
    "interval": pa.array([(1, 2, 3)] * SIZE, pa.month_day_nano_interval()),
    "either": pa.UnionArray.from_sparse(pa.array([0] * SIZE, pa.int8()), [pa.array(range(SIZE))]),
}
ARROW = pa.table({name: ROWS[name].to_arrow() for name in ROWS.columns} | ODD)


def as_pandas():
    frame = ROWS.to_pandas().assign(zone=ODD["zone"].to_pandas(), huge=10**30, interval=object())
    return frame.assign(either=[1, "a", {"b": 2}] * (SIZE // 3))


def as_duckdb():
    odd = "[union_value(a := 1)] AS either, INTERVAL 1 DAY AS interval"
    return duckdb.from_arrow(ARROW.drop_columns(list(ODD))).select(f"*, {odd}")


TABLES = {
    "pandas": as_pandas,
    "arrow": lambda: ARROW,
    "reader": ARROW.to_reader,
    "duckdb": as_duckdb,
}


@pytest.mark.parametrize("name", CALLS)
def test_every_method_converts_what_it_reads(name):
    assert_same(CALLS[name](Clf(as_pandas()), weight="w"), CALLS[name](ROWS.clf, weight="w"))


@pytest.mark.parametrize("kind", TABLES)
def test_only_a_column_that_is_read_has_to_convert(kind, capfd):
    table = TABLES[kind]()
    clf = Clf(table)
    for by in ["g", cs.starts_with("g"), cs.string() - cs.by_name("t")]:
        assert_same(clf.report("y", "p", by=by), ROWS.clf.report("y", "p", by="g"))
    assert_same(clf.leaderboard("y", cs.by_name("p", "h")), ROWS.clf.leaderboard("y", ["p", "h"]))
    for name in [name for name in ODD if kind != "duckdb" or name in table.columns]:
        for by in (name, cs.starts_with(name)):
            with pytest.raises(InputError, match=f"'{name}'"):
                clf.summary("y", "p", by=by)
    with pytest.raises(pl.exceptions.ColumnNotFoundError):
        clf.summary("y", "absent")
    assert "panicked" not in capfd.readouterr().err


def test_the_page_and_stored_counts():
    asked = {"y_score": "s", "by": "h", "groups": "t", "features": "k", "cluster": "u"}
    asked |= {"time": "m", "every": "1i", "reference_period": (0, 3)}
    assert Clf(as_pandas()).html_report("y", "p", **asked) == ROWS.clf.html_report(
        "y", "p", **asked
    )
    counts = Clf(ROWS.clf.counts("y", "p", weight="w").to_pandas())
    with pytest.raises(InputError, match="table of counts"):
        counts.summary("y_true", "y_pred")
    found = counts.summary("y_true", "y_pred", count="n", weight="weight", confidence=0.9)
    assert_same(found, ROWS.clf.summary("y", "p", weight="w", confidence=0.9))


@pytest.mark.parametrize("ending", ["parquet", "arrow", "arrows"])
def test_files_with_columns_that_polars_lacks(ending, tmp_path, capfd):
    path, table = tmp_path / f"a.{ending}", ARROW
    if ending == "parquet":
        pq.write_table(table := ARROW.drop_columns(["interval", "either"]), path)
    else:
        new = pa.ipc.new_file if ending == "arrow" else pa.ipc.new_stream
        with new(path, table.schema) as writer:
            writer.write(table)
    for line in ["summary --pred p --by g", "summary --pred 's > 0.5'", "scores --score s"]:
        assert sum(row["n"] for row in cli(f"{line} {path} --true y").rows) == SIZE
    for name in ODD.keys() & table.column_names:
        for option in ("--by", "--weight"):
            assert f"of '{name}' in" in cli(f"summary {path} --true y --pred p {option} {name}").err
    assert "panicked" not in capfd.readouterr().err


def test_a_reader_that_was_read_before():
    clf = Clf(reader := ARROW.to_reader())
    assert clf.summary("y", "p")["n"].item() == clf.score_summary("y", "s")["n"].item() == SIZE
    with pytest.raises(InputError, match="only once"):
        Clf(reader)
    assert Clf(ARROW.slice(0, 0)).summary("y", "p").is_empty()
    assert Clf(as_duckdb().filter("h > 9")).summary("y", "p").is_empty()


def test_an_index_a_period_and_an_ordered_categorical(tmp_path):
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame(
        {
            "y": pd.Series(["low", "high", "mid", "high"], dtype=grades),
            "p": pd.Series(["low", "mid", "mid", "high"], dtype=grades),
            "month": pd.PeriodIndex(["2024-01", "2024-01", "2024-02", None], freq="M"),
            "age": pd.cut([5, 15, 150, 7], [0, 9, 99, 999]),
            "site": [*"aabb"],
            0: [1, 1, 1, 2],
        }
    )
    clf = Clf(frame.set_index(["site", "month"]).rename_axis(columns="any"))

    def sizes(key):
        return clf.summary("y", "p", by=key).select(key, "n").rows()

    assert sizes("site") == [("a", 2), ("b", 2)]
    assert sizes("month") == [(datetime(2024, 1, 1), 2), (datetime(2024, 2, 1), 1), (None, 1)]
    assert sizes("age") == [("(0, 9]", 2), ("(9, 99]", 1), ("(99, 999]", 1)]
    assert sizes("0") == [(1, 3), (2, 1)]
    assert clf.report("y", "p")["label"].dtype == pl.Enum(["low", "mid", "high"])
    kappa = clf.summary("y", "p", metrics="kappa_linear")["kappa_linear"].item()
    assert kappa == pytest.approx(5 / 7)
    assert Clf(frame.rename_axis("row")).summary("y", "p", by="row").height == 4

    frame[["y", "p", "month"]].to_parquet(path := tmp_path / "a.parquet")
    assert Clf.from_parquet(path).summary("y", "p")["accuracy"].item() == 0.75
    with pytest.raises(InputError, match="'month' holds pandas' periods"):
        Clf.from_parquet(path).summary("y", "p", by="month")


@pytest.mark.parametrize("names", [["g", "g"], [1, 0]])
def test_the_levels_of_an_index_may_have_any_names(names):
    index = pd.MultiIndex.from_arrays([["a", "b"], ["c", "c"]], names=names)
    clf = Clf(pd.DataFrame({"y": [1, 0], "p": [1, 1]}, index))
    assert clf.summary("y", "p")["accuracy"].item() == 0.5
    if names == ["g", "g"]:
        with pytest.raises(InputError, match="more than one column 'g'"):
            clf.summary("y", "p", by="g")
    else:
        assert clf.summary("y", "p", by="1")["1"].to_list() == ["a", "b"]
