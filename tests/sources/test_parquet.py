"""`count_parquet` gives the counts of the rows, however the files were written."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date, datetime

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polars_clfmetrics import Clf, InputError, count_parquet
from tests.helpers import assert_same, cli, predictions

DF = predictions(0, rows=5000, classes=4, accuracy=0.7)
labels = pl.col("y", "p")
text = labels.cast(pl.String)
some = pl.col("w") > 0.5
SHAPES = {
    "integers": [],
    "text": [text],
    "categorical": [text.cast(pl.Categorical)],
    "enum": [text.cast(pl.Enum(list("3210")))],
    "boolean": [labels > 1, pl.col("h").cast(pl.Boolean)],
    "floats": [labels.cast(pl.Float64)],
    "negative and dates": [labels - 2, (pl.col("h") - 1).cast(pl.Date)],
    "sparse": [labels * 10**16],
    "nulls": [pl.when(some).then(pl.col("p", "h")), pl.when(pl.col("w") < 2).then("g")],
    "null text": [pl.col("y").cast(pl.String), pl.when(some).then(pl.col("p").cast(pl.String))],
    "all null": [pl.lit(None, pl.String).alias("g"), pl.lit(None, pl.Date).alias("h")],
    "binary and times": [pl.col("g").cast(pl.Binary), pl.col("h").cast(pl.Datetime)],
    "lists": [pl.concat_list("y", "h").alias("y"), pl.concat_list("p").alias("p")],
}
WRITERS = {
    "polars": lambda df, path: df.write_parquet(path, row_group_size=700),
    "pyarrow": lambda df, path: pq.write_table(arrow(df), path, row_group_size=300),
    "plain": lambda df, path: pq.write_table(arrow(df), path, use_dictionary=False),
    "duckdb v2": lambda df, path: duckdb.from_arrow(arrow(df)).query(
        "t", f"copy t to '{path}' (parquet_version v2, dictionary_size_limit 0)"
    ),
    "duckdb": lambda df, path: duckdb.from_arrow(arrow(df)).write_parquet(str(path)),
    "pandas": lambda df, path: df.to_pandas().to_parquet(path),
}


def arrow(df):
    return df.to_arrow(compat_level=pl.CompatLevel.oldest())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("writer", WRITERS)
def test_equals_the_lazy_counts(tmp_path, shape, writer):
    for i, part in enumerate(DF.with_columns(SHAPES[shape]).sort("g").iter_slices(2000)):
        WRITERS[writer](part, tmp_path / f"{i}.parquet")
    for weight in (None, "w"):
        options = {"by": ["g", "h"], "weight": weight, "nulls": "wrong"}
        expected = pl.scan_parquet(tmp_path).clf.counts("y", "p", **options)
        assert_same(count_parquet(tmp_path, "y", "p", **options), expected)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String, pl.Float64])
def test_a_large_file_is_split_and_counted_once(tmp_path, dtype):
    df = predictions(1, rows=600_000).with_columns(labels.cast(dtype), id=pl.row_index() // 7)
    df.write_parquet(tmp_path / "big.parquet", row_group_size=70_000)
    for by in ("g", pl.format("row {}", "id"), "id"):
        assert_same(count_parquet(tmp_path, "y", "p", by=by), df.clf.counts("y", "p", by=by))


@pytest.mark.parametrize(
    ("pred", "options"),
    [
        (pl.col("w") > 1, {}),
        (pl.col("w") > pl.col("w").mean(), {}),
        ("p", {"where": pl.col("w") > 1}),
        ("p", {"where": "g = 'u' AND h = 1"}),
        ("p", {"where": "h = 7"}),
        ("p", {"by": cs.string(), "margins": True}),
        ("p", {"by": "y", "count": "h"}),
    ],
)
def test_expressions_and_filters(tmp_path, pred, options):
    df = DF.sort("w")
    for i, part in enumerate(df.iter_slices(50)):
        part.write_parquet(tmp_path / f"{i}.parquet")
    where = options.get("where", True)
    rows = df.filter(pl.sql_expr(where) if isinstance(where, str) else where)
    expected = rows.clf.counts("y", pred, **{k: v for k, v in options.items() if k != "where"})
    assert_same(count_parquet(tmp_path, "y", pred, **options), expected)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns or {"y": [1], "p": [1]}).write_parquet(path)
    return path


def test_hive_partitions(tmp_path):
    for code, day in [("01", 1), ("1", 1), ("a%2Fb", 2), ("__HIVE_DEFAULT_PARTITION__", 2)]:
        write(tmp_path / f"day=2024-03-0{day}" / "run=7" / f"code={code}" / "part-0.parquet")
    found = count_parquet(tmp_path, "y", "p", by=["day", "run", "code"]).select(pl.nth(0, 1, 2))
    first, second = date(2024, 3, 1), date(2024, 3, 2)
    assert found.rows() == [
        (first, 7, "01"),
        (first, 7, "1"),
        (second, 7, "a/b"),
        (second, 7, None),
    ]
    for where, n in {
        "code = '01'": 1,
        "day > DATE '2024-03-01' AND y = 1": 2,
        "run = 8": 0,
    }.items():
        assert count_parquet(tmp_path, "y", "p", where=where)["n"].sum() == n


def test_datasets_that_other_tools_partition(tmp_path):
    DF.write_parquet(tmp_path / "polars", partition_by=["g", "h"])
    DF.to_pandas().to_parquet(tmp_path / "pandas", partition_cols=["g", "h"])
    duckdb.from_arrow(arrow(DF)).write_parquet(str(tmp_path / "duckdb"), partition_by=["g", "h"])
    for folder in tmp_path.iterdir():
        found = count_parquet(folder, "y", "p", by=["g", "h"], where="h = 1")
        assert_same(found, DF.filter(h=1).clf.counts("y", "p", by=["g", "h"]))


@pytest.mark.parametrize("where", [None, "y >= 0"])
def test_side_files_and_drifting_schemas(tmp_path, where):
    narrow = pl.Series([1], dtype=pl.Int32)
    write(
        tmp_path / "a.snappy.parquet", y=narrow, p=narrow, g=pl.Series(["u"], dtype=pl.Categorical)
    )
    write(tmp_path / "b.parquet", extra=[0.5], g=["u"], p=[2**40], y=[1])
    write(tmp_path / "000000_0", y=[1], p=[1], g=[None])
    write(tmp_path / "c.parquet", y=pl.Series(dtype=pl.String), p=[], g=pl.Series(dtype=pl.Float64))
    write(tmp_path / "_temporary" / "a.parquet")
    for name in ("_old.parquet", "b.parquet._COPYING_"):
        write(tmp_path / name)
    documents = ["README.md", "LICENSE", "notes.txt", "dataset_info.json", "b.parquet.dvc"]
    for name in ("_SUCCESS", ".a.snappy.parquet.crc", "_metadata", *documents):
        (tmp_path / name).touch()
    found = count_parquet(tmp_path, "y", "p", by="g", where=where)
    assert found.rows() == [("u", 1, 1, 1), ("u", 1, 2**40, 1), (None, 1, 1, 1)]
    assert found.dtypes == [pl.String, pl.Int64, pl.Int64, pl.Int64]


def test_only_empty_files(tmp_path):
    DF.clear().write_parquet(tmp_path / "a.parquet")
    for where in (None, "h = 1"):
        found = count_parquet(tmp_path, "y", "p", by="g", where=where)
        assert_same(found, DF.clear().clf.counts("y", "p", by="g"))


def test_overlapping_sources_count_each_file_once(tmp_path):
    first = write(tmp_path / "one" / "a[1].parquet")
    write(tmp_path / "one" / "deep" / "b.parquet")
    (tmp_path / "link").symlink_to(tmp_path / "one")
    sources = [first, tmp_path / "one/../one/a*", f"{tmp_path}/**/*.parquet", f"file://{tmp_path}"]
    assert [count_parquet(source, "y", "p")["n"].item() for source in sources] == [1, 1, 2, 2]
    assert count_parquet(sources, "y", "p")["n"].item() == 2


def scramble(path):
    predictions(2, rows=20_000).write_parquet(path)
    content = bytearray(path.read_bytes())
    content[4:3000] = b"\xff" * 2996
    path.write_bytes(content)


@pytest.mark.parametrize("where", [None, "y >= 0"])
@pytest.mark.parametrize("name", ["a.parquet", "z.parquet"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "0 bytes"),
        (lambda path: path.write_bytes(write(path).read_bytes()[:-20]), "cannot read"),
        (scramble, "cannot read"),
        (lambda path: write(path, y=[1]), "no column 'p'"),
        (lambda path: write(path, y=[1], p=["1"]), "String in"),
    ],
)
def test_a_bad_file_is_named(tmp_path, where, name, damage, message):
    write(tmp_path / "m.parquet")
    damage(tmp_path / name)
    with pytest.raises(InputError, match=message) as raised:
        count_parquet(tmp_path, "y", "p", where=where)
    assert name in str(raised.value)


def test_sources_that_cannot_be_counted(tmp_path):
    write(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=re.escape("no data file at 'nope/*'")):
        count_parquet([tmp_path, "nope/*"], "y", "p")


def test_bad_values_are_counted_over_all_files(tmp_path):
    for i in range(70):
        write(tmp_path / f"{i}.parquet", y=[1, 1], p=[1, None], w=[1.0, -1.0 if i < 3 else 1.0])
    with pytest.raises(InputError, match="'p' is null or NaN in 70 rows"):
        count_parquet(tmp_path, "y", "p")
    with pytest.raises(InputError, match="'w' has a negative or infinite value in 3 rows"):
        count_parquet(tmp_path, "y", "p", weight="w")


def test_counts_stay_exact_past_32_bits(tmp_path):
    ones = pa.DictionaryArray.from_arrays(np.zeros(2**24, np.int8), ["a"])
    pq.write_table(pa.table({"y": ones}), tmp_path / "0.parquet", row_group_size=2**24)
    for i in range(1, 257):
        (tmp_path / f"{i}.parquet").hardlink_to(tmp_path / "0.parquet")
    assert count_parquet(tmp_path, "y", "y").rows() == [("a", "a", 2**32 + 2**24)]


def test_an_executor_is_used_and_left_open(tmp_path, capsys):
    write(tmp_path / "a.parquet")
    with ThreadPoolExecutor(1) as pool:
        assert count_parquet(tmp_path, "y", "p", executor=pool).rows() == [(1, 1, 1)]
        assert capsys.readouterr() == ("", "")
        count_parquet(tmp_path, "y", "p", executor=pool, progress=True)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", True)


def test_the_warehouse_route():
    sql = """select g, y, p, count(*) as n, sum(w) as weight, sum(w * w) as weight_sq
             from rows group by all"""
    cells = duckdb.from_arrow(arrow(DF)).query("rows", sql).pl()
    found = cells.clf.report("y", "p", by="g", count="n", weight="weight", confidence=0.95)
    assert_same(found, DF.clf.report("y", "p", by="g", weight="w", confidence=0.95))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_in_the_delta_encodings(tmp_path, encoding):
    df = DF.with_columns(text)
    options = {"use_dictionary": False, "column_encoding": dict.fromkeys("ypg", encoding)}
    pq.write_table(arrow(df), tmp_path / "a.parquet", **options)
    assert_same(count_parquet(tmp_path, "y", "p", by="g"), df.clf.counts("y", "p", by="g"))


@pytest.mark.parametrize("where", [None, "w > 1"])
@pytest.mark.parametrize("rows", [50, 200_000])
def test_a_column_that_is_not_read_may_have_any_type(tmp_path, where, rows, capfd):
    df = predictions(0, rows=rows)
    df.with_columns(big=pl.lit(1, pl.Int128)).write_parquet(tmp_path / "a.parquet")
    zoned = pa.array(range(rows), pa.timestamp("us", "+05:30"))
    table = (
        arrow(df)
        .append_column("at", zoned)
        .append_column("in", pa.StructArray.from_arrays([zoned], ["at"]))
    )
    pq.write_table(table, tmp_path / "b.parquet", row_group_size=30_000)
    duckdb.from_arrow(arrow(df)).select("*, interval 1 day as wait").write_parquet(
        f"{tmp_path}/c.parquet"
    )
    kept = df.filter(pl.sql_expr(where or "true"))
    assert_same(
        count_parquet(tmp_path, "y", "p", where=where), pl.concat([kept] * 3).clf.counts("y", "p")
    )
    assert cli(f"scores {tmp_path} --true y --score w --positive 1").rows[0]["n"] == 3 * rows
    filtered = cli(f"summary {tmp_path} --true y --pred p --where '{where or 'true'}'")
    assert filtered.rows[0]["n"] == 3 * len(kept)
    assert f"{len(kept):,}" in Clf.from_parquet(tmp_path / "b.parquet", where=where).html_report(
        "y", "p"
    )
    with pytest.raises(InputError, match="time zone of 'at'"):
        count_parquet(tmp_path / "b.parquet", "y", "p", by="at")
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("where", [None, "y >= 0"])
def test_types_that_drift_merge_no_values(tmp_path, where):
    write(tmp_path / "ids/a.parquet", y=[1, 1], p=[1, 1], g=[2**53, 2**53 + 1])
    write(tmp_path / "ids/b.parquet", y=[1.0], p=[1.0], g=[0.5])
    assert count_parquet(tmp_path / "ids", "y", "p", where=where)["n"].item() == 3
    with pytest.raises(InputError, match="'g' has 9007199254740993 as Int64"):
        count_parquet(tmp_path / "ids", "y", "p", by="g", where=where)
    done = cli(f"scores {tmp_path}/ids --true y --score g")
    assert "has 9007199254740993 as Int64" in done.err

    for unit, ticks in {"ns": [10**6, 10**6 + 1], "ms": [1, 1]}.items():
        write(
            tmp_path / f"times/{unit}.parquet", y=1, p=1, g=pl.Series(ticks).cast(pl.Datetime(unit))
        )
    found = count_parquet(tmp_path / "times", "y", "p", by="g", where=where)
    assert found.select(pl.col("g").to_physical(), "n").rows() == [(10**6, 3), (10**6 + 1, 1)]
    write(tmp_path / "times/far.parquet", y=1, p=1, g=[datetime(9999, 12, 31)])
    with pytest.raises(InputError, match="cannot hold"):
        count_parquet(tmp_path / "times", "y", "p", by="g", where=where)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_forking_pool_is_refused_at_once(tmp_path, method):
    write(tmp_path / "a.parquet")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context(method))
    with pool, pytest.raises(InputError, match="spawn"):
        count_parquet(tmp_path, "y", pl.col("p") > 0, executor=pool)


@pytest.mark.parametrize("has_odd_column", [False, True])
def test_an_int96_time_in_the_far_future_stays_there(tmp_path, has_odd_column):
    times = [datetime(2024, 1, 1), datetime(9999, 12, 31)]
    table = pa.table({"y": [0, 1], "p": [0, 1], "t": pa.array(times, pa.timestamp("us"))})
    if has_odd_column:  # which Polars cannot open, so that pyarrow reads the file
        table = table.append_column("big", pa.array([b"x" * 12] * 2, pa.binary(12)))
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "a.parquet", **options)
    found = count_parquet(tmp_path, "y", "p", where="t > TIMESTAMP '2025-01-01 00:00:00'")
    assert found.rows() == [(1, 1, 1)]


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["1.10", "1.2"], ["1.10", "1.2"]),
        (["0.5", "1.0"], [0.5, 1]),
        (["%E8", "%E9", "%C3%A9"], ["%E8", "%E9", "é"]),
    ],
)
def test_a_partition_keeps_its_meaning(tmp_path, folders, values):
    for folder in folders:
        write(tmp_path / f"v={folder}" / "0.parquet")
    assert count_parquet(tmp_path, "y", "p", by="v")["v"].to_list() == values
