"""Seeded inputs, and the bare counts that several cases stand beside."""

import duckdb
import numpy as np
import polars as pl

ROWS = 10_000_000


def predictions(rows=ROWS, classes=10, slices=100, accuracy=0.8, seed=0):
    """Int64 truth `y`, prediction `p` and slice `g`."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, classes, rows)
    p = np.where(rng.random(rows) < accuracy, y, (y + rng.integers(1, classes, rows)) % classes)
    return pl.DataFrame({"y": y, "p": p, "g": rng.integers(0, slices, rows)})


def as_text(df, pattern="class_{}"):
    return df.with_columns(pl.format(pattern, name).alias(name) for name in ("y", "p", "g"))


def as_enum(df):
    text = as_text(df)
    classes, slices = (pl.Enum(text[name].unique().sort()) for name in "yg")
    return text.cast({"y": classes, "p": classes, "g": slices})


def polars_count(frame, keys=("g",), weight=None):
    total = pl.col(weight).sum() if weight else pl.len()
    return frame.lazy().group_by(*keys, "y", "p").agg(n=total).collect()


def duckdb_count(source, weight=None):
    """`source` is a connection with a table `t`, or a Parquet glob."""
    total = f"sum({weight})" if weight else "count(*)"
    connection, table = (duckdb, f"'{source}'") if isinstance(source, str) else (source, "t")
    return connection.sql(f"select g, y, p, {total} as n from {table} group by all").pl()


def duckdb_table(df):
    """The frame in DuckDB's own storage."""
    connection = duckdb.connect()
    connection.register("frame", df)
    kinds = {
        name: "enum(" + ", ".join(f"'{c}'" for c in dtype.categories) + ")"
        for name, dtype in df.schema.items()
        if isinstance(dtype, pl.Enum)
    }
    columns = ", ".join(f"{c}::{kinds[c]} as {c}" if c in kinds else c for c in df.columns)
    connection.sql(f"create table t as select {columns} from frame")
    return connection


def same_recalls(report, cells):
    """Our recalls, and those that follow from a bare count."""
    keys = [name for name in cells.columns if name not in ("p", "n")]
    n = pl.col("n").cast(pl.Float64)
    right = pl.col("y").cast(pl.String) == pl.col("p").cast(pl.String)
    recalls = cells.group_by(keys).agg(recall=(n * right).sum() / n.sum())
    return report["recall"].drop_nulls().sort(), recalls["recall"].sort()


def scored(rows=ROWS, slices=100):
    """Binary `predictions`, with a probability `s` and a weight `w`."""
    df, rng = predictions(rows, 2, slices), np.random.default_rng(1)
    logits = 2 * df["y"].to_numpy() - 1 + rng.normal(0, 1.2, rows)
    return df.with_columns(s=1 / (1 + np.exp(-logits)), w=rng.random(rows))


def planted(rows, seed=0, error=0.1, times=3):
    """Twelve features. The 2% of rows with f0 = 'v0' and f6 = 0 err `times` as often."""
    rng = np.random.default_rng(seed)
    sizes = [5, 2, 3, 8, 12, 20]
    text = {
        f"f{i}": "v" + pl.Series(rng.integers(0, k, rows)).cast(pl.String)
        for i, k in enumerate(sizes)
    }
    numbers = {f"f{i}": rng.integers(0, 10, rows) for i in range(6, 12)}
    df = pl.DataFrame(text | numbers)
    inside = ((df["f0"] == "v0") & (df["f6"] == 0)).to_numpy()
    y = rng.integers(0, 2, rows)
    wrong = rng.random(rows) < np.where(inside, times * error, error)
    return df.with_columns(y=y, p=y ^ wrong), df.columns, inside
