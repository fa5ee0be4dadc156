"""Scores in Parquet datasets that are larger than the memory used on them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.harness import case, duration, python, race, row
from polars_clfmetrics import Clf

RANKING = """
    with steps as (select s, sum(y) as p, sum(1 - y) as n from '{}/*.parquet' group by s),
    above as (
        select p, n, sum(p) over falling as tp, sum(n) over falling as fp from steps
        window falling as (order by s desc rows unbounded preceding)
    )
    select 1 - sum(p * (fp - n / 2)) / (sum(p) * sum(n)), sum(p * tp / (tp + fp)) / sum(p)
    from above
"""


def write_scores(folder):
    """100 million rows in ten files. No score is repeated, but by chance."""
    rng, names = np.random.default_rng(0), pl.Series(["no", "yes"])
    for i in range(10):
        y = rng.integers(0, 2, data.ROWS)
        columns = {
            "y": y,
            "name": names.gather(y),
            "s": 1 / (1 + np.exp(1 - 2 * y + rng.normal(0, 1.2, data.ROWS))),
            "w": rng.random(data.ROWS),
            "g": rng.integers(0, 100, data.ROWS),
            "day": pl.Series(rng.integers(19_723, 20_088, data.ROWS)).cast(pl.Date),
        }
        pl.DataFrame(columns).write_parquet(Path(folder, f"{i}.parquet"))


def apart(folder, options="", rounds=2):
    """The seconds, the peak memory and the two metrics of a call in a new process."""
    code = (
        "import time, pyarrow.parquet, polars_clfmetrics as m\n"
        "start = time.perf_counter()\n"
        f"table = m.Clf.from_parquet({str(folder)!r}).score_summary('y', 's', {options})\n"
        "print(time.perf_counter() - start, peak(), *table['roc_auc', 'average_precision'].row(0))"
    )
    return min(python(code) for _ in range(rounds))


def memory(work, peak, most):
    return row(work, f"{peak:,.0f} MB", "", "", f"< {most:,} MB", peak < most)


def ranking(folder):
    seconds, peak, *found = apart(folder)
    code = (
        "import time, duckdb\n"
        "duckdb.sql('set enable_progress_bar = false')\n"
        "start = time.perf_counter()\n"
        f"found = duckdb.sql({RANKING.format(folder)!r}).fetchall()[0]\n"
        "print(time.perf_counter() - start, peak(), *found)"
    )
    slower, larger, *expected = python(code)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    work = "Exact ROC AUC and average precision, Parquet, 100 million rows"
    beside, ratio = f"DuckDB {duration(slower)}, in {larger:,.0f} MB", slower / seconds
    yield row(work, duration(seconds), beside, f"{ratio:.1f}× faster", "8×", ratio >= 8)
    yield memory("The same, peak memory", peak, 1000)

    def against_plain(work, taken, most):
        beside, ratio = f"the first {duration(seconds)}", taken / seconds
        result = f"{ratio:.2f}× its time"
        return row(work, duration(taken), beside, result, f"≤ {most}×", ratio <= most)

    yield against_plain("The same, 100 slices", apart(folder, "by='g'")[0], 1.5)
    yield against_plain("The same, weighted", apart(folder, "weight='w'")[0], 2.5)
    with TemporaryDirectory() as tenfold:
        for i in range(100):
            Path(tenfold, f"{i}.parquet").hardlink_to(Path(folder, f"{i % 10}.parquet"))
        taken, peak, *again = apart(tenfold, rounds=1)
    np.testing.assert_allclose(again, expected, rtol=1e-9)
    yield against_plain("The same rows ten times over, 1 billion", taken, 13)
    yield memory("The same, peak memory", peak, 1500)


def thresholded(folder):
    files, selected = f"{folder}/*.parquet", pl.col("s") >= 0.5
    week, kept = pl.col("day").dt.truncate("1w").alias("g"), pl.col("g") < 80
    words = pl.when(selected).then(pl.lit("yes")).otherwise(pl.lit("no"))
    for keys, truth, pred, sql, faster in [
        ("integers", "y", selected.cast(pl.Int8), "(s >= 0.5)::tinyint", 1.3),
        ("text", "name", words, "if(s >= 0.5, 'yes', 'no')", 2),
    ]:
        query = f"""select date_trunc('week', day) as week, {truth} as y, {sql} as p, count(*) as n
            from '{files}' where g < 80 group by all"""
        rows = pl.scan_parquet(files).filter(kept).select(week, y=truth, p=pred)
        yield race(
            f"Parquet, 100 million rows, a threshold, a filter and weeks, {keys}",
            lambda y=truth, p=pred: Clf.from_parquet(folder, where=kept).report(y, p, by=week),
            {
                "DuckDB's bare count": lambda query=query: duckdb.sql(query).pl(),
                "Polars' bare count": lambda rows=rows: data.polars_count(rows),
            },
            agree=data.same_recalls,
            rounds=3,
            faster=faster,
        )


def sums(folder):
    def beside(work, ours, columns, keys, agree):
        query = f"select {columns} from '{folder}/*.parquet' {keys}"
        return race(
            f"Parquet, 100 million rows, {work}",
            lambda: ours(Clf.from_parquet(folder)),
            {"DuckDB": lambda: duckdb.sql(query).pl()},
            agree=agree,
            rounds=3,
            faster=1.5,
        )

    for name, loss in {
        "log_loss": "-ln(if(y = 1, s, 1 - s))",
        "brier": "(s - y) * (s - y)",
    }.items():
        yield beside(
            name,
            lambda clf, name=name: clf.score_summary("y", "s", metrics=name),
            f"avg({loss})",
            "",
            lambda ours, theirs, name=name: (ours[name], theirs.item()),
        )
    yield beside(
        "calibration",
        lambda clf: clf.calibration("y", "s"),
        "ceil(s * 10)::int as bin, count(*), avg(s) as score, avg(y) as rate",
        "group by bin order by bin",
        lambda ours, theirs: (ours["mean_score", "observed"], theirs["score", "rate"]),
    )
    yield beside(
        "curve at 1,000 thresholds",
        lambda clf: clf.curve("y", "s", thresholds=1000),
        "floor(s * 999)::int as bin, count(*), sum(y)::bigint as p",
        "group by bin order by bin desc",
        lambda ours, theirs: (np.unique(ours["tp"])[1:], np.setdiff1d(theirs["p"].cum_sum(), 0)),
    )


@case
def large_scores():
    duckdb.sql("set enable_progress_bar = false")
    with TemporaryDirectory() as folder:
        write_scores(folder)
        yield from thresholded(folder)
        yield from sums(folder)
        yield from ranking(folder)
