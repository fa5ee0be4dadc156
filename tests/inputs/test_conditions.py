"""Every place that takes SQL or an expression refuses the same slips, and takes the same rest."""

import shlex
from datetime import date, timedelta

import polars as pl
import pytest

from polars_clfmetrics import Clf, InputError
from tests.helpers import cli

row = pl.int_range(8)
ROWS = pl.select(
    y=row % 2,
    p=row // 4,
    s=row / 8,
    k=row,
    flag=row < 3,
    g=pl.when(row < 5).then(pl.lit("a")).otherwise(pl.lit("b")),
    day=pl.date(2024, 2, 25) + pl.duration(days=row),
    stamp=20240225 + row,
)
SLIPS = {
    "0.95 <= s <= 1": "write s BETWEEN 0.95 AND 1,",
    "1 >= s >= 0.95": "write s BETWEEN 0.95 AND 1,",
    "0 < k < 5": "write k BETWEEN 0 AND 5,",
    "k > 500 & y < 1": "AND or OR, not & or |",
    "s >= 0.9 & k > 30": "AND or OR, not & or |",
    "k = 1 | k = 0": "AND or OR, not & or |",
    "k > 1 & y = p": "AND or OR, not & or |",
    "y = p = 0": "AND or OR",
    "k > 3 OR NOT (0 < s < 1)": "BETWEEN",
    "CASE WHEN 0 < k < 5 THEN TRUE ELSE FALSE END": "BETWEEN",
    "flag <= 1": "compares true or false with a number",
    "flag = 2": "compares true or false with a number",
    "flag <> 'True'": "compares true or false with text",
    "g > 0.5": "compares text with a number",
    "g IN (1, 2)": "compares text with a number",
    "g IS DISTINCT FROM 1": "compares text with a number",
    "s >= 'k'": "a column's name takes double quotes",
    "'s' >= 0.5": "'s' in single quotes is text, and \"s\" is a column",
    "'g' <> 'a'": "single quotes",
    "'g' <> 'a' OR s > 2": "single quotes",
    "'s' IS NOT NULL": "single quotes",
    "LOWER('g') LIKE 'g%'": "single quotes",
    "ABS('s') <= 0.1": "single quotes",
    "1 = 1": "reads no column",
    "day >= 2024-03-01": "DATE '2024-01-31'",
    "day BETWEEN 2024-02-01 AND 2024-03-01": "DATE '2024-01-31'",
    "day >= 01/03/2024": "DATE '2024-01-31'",
    "day >= 2024-03": "DATE '2024-01-31'",
    "day >= 20240301": "DATE '2024-01-31'",
    "day IN ('2024-03-01', '2024-03-02')": "DATE '2024-01-31'",
    "stamp >= 2024-03-01": "read as arithmetic, here as 2020",
    "stamp >= 2024/03/01": "read as arithmetic",
    "day - DATE '2024-03-01' > 1": "INTERVAL",
}
# With the number of rows that each holds in.
MEANT = {
    "s BETWEEN 0.25 AND 0.5": 3,
    "flag = 1": 3,
    "flag <> 1": 5,
    "y = TRUE": 4,
    "flag = y": 3,
    "(s > 0.4) = (p = 1)": 8,
    "(s >= 0.5) = p": 8,
    "y <> (s >= 0.5)": 4,
    "1 = 1 AND k > 5": 2,
    "k & 1 = 1": 4,
    "k >= 2024 - 2020": 4,
    "k >= 10 - 3 - 1": 2,
    "day >= DATE '2024-03-01'": 3,
    "g IN ('b', 'c')": 3,
    "CAST(flag AS INT) + k >= 3": 6,
}
PLACES = {
    "gate": lambda clf, sql: clf.require(sql),
    "rows of a gate": lambda clf, sql: clf.require("k >= 0", where=sql),
    "after": lambda clf, sql: clf.explain_change("y", "p", after=sql, features="g"),
    "truth": lambda clf, sql: clf.summary(pl.sql_expr(sql), "p"),
    "prediction": lambda clf, sql: clf.summary("y", pl.sql_expr(sql)),
    "key": lambda clf, sql: clf.summary("y", "p", by=pl.sql_expr(sql).alias("key")),
    "group": lambda clf, sql: clf.fairness("y", "p", groups=pl.sql_expr(sql)),
    "weight": lambda clf, sql: clf.summary("y", "p", weight=pl.sql_expr(sql)),
    "cluster": lambda clf, sql: clf.compare("y", "p", "flag", cluster=pl.sql_expr(sql)),
    "model": lambda clf, sql: clf.compare("y", "p", pl.sql_expr(sql)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    ROWS.write_parquet(folder / "a.parquet")
    ROWS.write_csv(folder / "a.csv")
    return folder


@pytest.mark.parametrize("sql", SLIPS)
def test_a_slip_is_refused_wherever_it_stands(sql, folder):
    calls = [lambda place=place: place(ROWS.clf, sql) for place in PLACES.values()]
    calls.append(lambda: Clf.from_parquet(folder / "a.parquet", where=sql).counts("y", "p"))
    calls.append(lambda: ROWS.select((pl.col("g") > "a").clf.f1(pl.sql_expr(sql))))
    for call in calls:
        with pytest.raises(InputError) as raised:
            call()
        assert SLIPS[sql] in str(raised.value)
    for file, option in [("a.csv", "--pred"), ("a.parquet", "--pred p --by")]:
        done = cli(f"summary {folder / file} --true y {option} {shlex.quote(sql)}")
        assert (done.code, SLIPS[sql] in done.err) == (2, True)


@pytest.mark.parametrize("sql", MEANT)
def test_what_is_plainly_meant_is_taken(sql, folder):
    by_key = PLACES["key"](ROWS.clf, sql)
    assert by_key.filter("key")["n"].item() == MEANT[sql]
    for file in ("a.csv", "a.parquet"):
        done = cli(f"summary {folder / file} --true y --pred p --where {shlex.quote(sql)}")
        assert done.rows[0]["n"] == MEANT[sql]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "0.9 <= precision <= 1"}, "precision BETWEEN 0.9 AND 1"),
        ({"where": "tp > 500 & fp < 1"}, "AND or OR"),
        ({"where": "'precision' >= 0.95"}, "single quotes"),
        ({"maximize": "'recall'"}, "single quotes"),
        ({"minimize": "fn + 9 * (0 < fp < 2)"}, "BETWEEN"),
    ],
)
def test_the_choice_of_a_threshold(options, message):
    with pytest.raises(InputError, match=message):
        ROWS.lazy().clf.best_threshold("y", "s", **options)


@pytest.mark.parametrize("gate", ["TRUE", pl.lit(True), "NOT FALSE", "0.9 > 0.8"])
def test_a_gate_has_to_read_a_column(gate):
    with pytest.raises(InputError, match="reads no column"):
        ROWS.clf.require(gate)
    assert ROWS.clf.require("COUNT(*) = 8", where="TRUE").equals(ROWS)


def test_a_key_in_single_quotes_is_not_one_slice(folder):
    line = f"summary {folder}/a.csv --true y --pred p --by "
    assert '"g" is a column' in cli(line + "\"'g'\"").err
    assert cli(line + "\"'all' AS scope\"").rows[0]["scope"] == "all"


@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_a_column_in_single_quotes_is_not_one_label(folder, file):
    line = f"summary {folder / file} --metrics accuracy "
    for labels in ["--true g --pred \"'g'\"", "--true \"'g'\" --pred g"]:
        assert '"g" is a column' in cli(line + labels).err
    assert cli(line + "--true g --pred \"'a'\"").rows == [{"n": 8, "accuracy": 5 / 8}]
    assert cli(line + "--true g --pred \"'g' AS said\"").rows == [{"n": 8, "accuracy": 0}]


def test_python_expressions():
    for slip in [pl.col("day") > 5, pl.col("day").is_between(1, 2, "left"), pl.col("g") == 1]:
        with pytest.raises(InputError, match=r"compare[sd]"):
            ROWS.clf.summary("y", slip)
    since = pl.col("day") - date(2024, 2, 25)
    given = pl.lit(ROWS["s"]) >= 0.5
    for meant in [since >= timedelta(4), given, (pl.col("k") > 2).shift(1, fill_value=False)]:
        assert ROWS.clf.summary("p", meant)["accuracy"].item() == 1
