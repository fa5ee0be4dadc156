"""The commands' results, formats, exit codes and files."""

import csv
import io
import json
import os
import signal
import subprocess
from asyncio import CancelledError
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from polars_clfmetrics import Clf
from tests.helpers import COMMAND, ROOT, assert_same, cli, predictions

DF = predictions(0, rows=200, classes=3, accuracy=0.7)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda df, path: df.write_csv(path, separator="\t"),
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "arrow": pl.DataFrame.write_ipc,
}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DF.write_csv("in.csv")


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("report --pred p --by g --by h", lambda clf: clf.report("y", "p", by=["g", "h"])),
        (
            "report --pred p --labels 2,0 --metrics tp,f2 --weight w",
            lambda clf: clf.report("y", "p", labels=[2, 0], metrics=["tp", "f2"], weight="w"),
        ),
        (
            "summary --pred p --by g --margins --positive 2 --confidence 0.9",
            lambda clf: clf.summary("y", "p", by="g", margins=True, positive=2, confidence=0.9),
        ),
        (
            "summary --pred 'w >= 1' --by 'h + 1 AS next' --count h",
            lambda clf: clf.summary(
                "y", pl.col("w") >= 1, by=(pl.col("h") + 1).alias("next"), count="h"
            ),
        ),
        (
            "confusion --pred p --normalize true",
            lambda clf: clf.confusion_matrix("y", "p", normalize="true"),
        ),
        ("counts --pred p --by g --weight w", lambda clf: clf.counts("y", "p", by="g", weight="w")),
    ],
)
def test_commands_match_the_methods(kind, line, call):
    for i, part in enumerate(DF.iter_slices(120)):
        WRITERS[kind](part, f"part{i}.{kind}")
    done = cli(
        f"{line} 'part*' part0.{kind} --true y --where 'w < 2.5' --output out.parquet",
        as_json=False,
    )
    assert (done.code, done.out, done.err) == (0, "", "")
    assert_same(pl.read_parquet("out.parquet"), call(DF.filter(pl.col("w") < 2.5).clf))


@pytest.mark.parametrize(
    ("truth", "option"), [([-1, 1, 1], ""), (["no", "yes", "yes"], "--positive yes")]
)
def test_a_threshold_predicts_the_truths_own_classes(truth, option):
    pl.DataFrame({"y": truth, "s": [0.1, 0.5, 0.2]}).write_parquet("s.parquet")
    rows = cli(f"report s.parquet --true y --score s --threshold 0.5 {option}").rows
    assert [(row["label"], row["recall"]) for row in rows] == [(truth[0], 1), (truth[1], 0.5)]


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_stored_counts_merge(kind):
    named = DF.with_columns(pl.col("y", "p").replace_strict({0: "07", 1: "7", 2: "=x"}))
    for i, part in enumerate(named.iter_slices(120)):
        part.write_parquet("rows.parquet")
        cli(
            f"counts rows.parquet --true y --pred p --by g --weight w --output c{i}.{kind}",
            as_json=False,
        )
    options = "--true y_true --pred y_pred --count n --weight weight --confidence 0.95"
    found = pl.DataFrame(cli(f"report c0.{kind} c1.{kind} {options}").rows)
    assert_same(found, named.clf.report("y", "p", weight="w", confidence=0.95))


def test_a_failed_requirement_still_writes_the_table():
    line = "summary in.csv --true y --pred p --by g --require 'n > 1' --require 'accuracy >= {}'"
    assert cli(line.format(0.1)).code == 0
    failed = cli(line.format(0.99))
    assert (failed.code, len(failed.rows)) == (1, 3)
    assert "accuracy >= 0.99 fails in 3 of 3 rows" in failed.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("missing.csv --pred p", "no data file at 'missing.csv'"),
        ("--pred nope", "no column 'nope'"),
        ("--pred p --by 'NOPE(g)'", "is not a column of the file, and as SQL"),
        ("--pred w", "holds scores"),
        ("", "either --pred"),
        ("--pred p --threshold 0.5", "either --pred"),
        ("--score w --threshold 0.5 --positive 1", "separates two classes"),
        ("--pred p --positive 1", "does not take --positive"),
        ("--pred p --metrics accuracy", "use `clfmetrics summary`"),
        ("--pred p --require 'nope > 1'", "nope"),
        ("--pred p --where 'g >'", "SQL condition"),
        ("--pred p --encoding klingon", "klingon"),
        ("--pred p --dask 127.0.0.1:1", "Parquet files only"),
        ("--pred p --weight w --weight h", "--weight takes one value, and is given 2"),
        ("--pred p --nulls drop --nulls raise", "--nulls takes one value"),
        ("--pred p --pred h", "give them the same form"),
        ("--pred true", "no column 'true'"),
        ("--pred 'p label'", "no column 'p label'"),
        ("--pred y-hat", "no column 'y-hat'"),
        ("--pred p --separator ';;'", "one ASCII character"),
        ("--pred p --output in.csv", "also an input"),
        ("--pred p --output no/such/folder.csv", "folder that exists"),
    ],
)
def test_bad_input_exits_2_and_loses_nothing(options, message):
    Path("old.json").write_text("old")
    output = "" if "--output" in options else "--output old.json"
    done = cli(f"report in.csv --true y {output} {options}")
    assert (done.code, done.out, done.err.count("error:")) == (2, "", 1)
    assert message in done.err
    assert Path("old.json").read_text() == "old"
    assert pl.read_csv("in.csv").equals(DF)


def test_filters_add_up_and_dates_must_be_dates():
    DF.with_columns(day=pl.date(2024, 1, pl.col("h") + 1)).write_csv("days.csv")
    line = "summary days.csv --true y --pred p --where 'y = 1' --where "
    assert cli(line + "\"day > DATE '2024-01-01'\"").rows[0]["n"] == DF.filter(y=1, h=1).height
    for wrong in ("'day > 2024-01-01'", "\"y = 1 AND day BETWEEN '2024-01-01' AND '2024-01-02'\""):
        assert "write a date as DATE" in cli(line + wrong).err


@pytest.mark.parametrize("kind", ["parquet", "json", "csv"])
def test_counts_are_not_mistaken_for_rows(kind):
    cli(f"counts in.csv --true y --pred p --by g --margins --output c.{kind}", as_json=False)
    line = f"summary c.{kind} --true y_true --pred y_pred"
    assert "pass --count n" in cli(line).err
    assert "more than once" in cli(f"{line} --count n").err
    assert [row["n"] for row in cli(f"{line} --count n --by grouping").rows] == [200, 200]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"y": [1, 0], "p": [1, 1]}', "array of row objects"),
        ("a.jsonl", '{"y": "Cat", "p": "cat"}\n{"y": "cat", "p": "cat"}', "only in letter case"),
        ("a.jsonl", '{"y": 1, "p": NaN}', "'p' is null or NaN in 1 row"),
        ("a.json", '{"y": {"a": 1, "b": 0}, "p": {"a": 1, "b": 1}}', "could be columns with"),
        ("a.json", '[{"y": 1, "p": "a"}, {"y": 1, "p": {"a": 1}}]', "column 'p' of"),
        ("a.json", '{"columns": ["y", "p"], "data": [[1]]}', "one value for each"),
        ("a.json", "[[1, 1]]", "no object"),
        ("a.jsonl", '{"y": 1, "p": 1}\n{"y": 1, "p": oops}', "near"),
        ("a.jsonl", '{"y": 1, "p": {"a": 1}}\n{"y": 1, "p": [1]}', "a.jsonl"),
    ],
)
def test_json_that_would_mislead(name, content, message):
    Path(name).write_text(content)
    assert message in cli(f"report {name} --true y --pred p").err


def test_an_ending_that_cannot_be_written_is_refused():
    done = cli("report in.csv --true y --pred p --output out.xlsx", as_json=False)
    assert (done.code, Path("out.xlsx").exists()) == (2, False)


def test_a_write_that_fails_leaves_the_old_file(monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    Path("old.json").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    assert cli("report in.csv --true y --pred p --output old.json").code == 2
    assert {path.name: path.read_text()[:3] for path in Path().glob("*[np]")} == {"old.json": "old"}


def test_labels_stay_text():
    hostile = ["\x1b[31mred", "\x9b2J", "[bold]x[/bold]", "=1+1", " @sum(A1)", "-2+3", "a\nb"]
    pl.DataFrame({"y": hostile, "p": hostile}).write_parquet("odd.parquet")
    line = "confusion odd.parquet --true y --pred p --format "
    table, text, exact = (cli(line + form, as_json=False).out for form in ("table", "csv", "json"))
    assert not {"\x1b", "\x9b"} & {*table, *text, *exact}
    assert "[bold]x[/bold]" in table
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert [row["y_true"] for row in json.loads(exact)] == sorted(hostile)


def test_version_and_help():
    assert cli("--version", as_json=False).out.startswith("clfmetrics 0.")
    assert "Example: clfmetrics report" in cli("report --help", as_json=False).out


def test_a_closed_pipe_is_quiet():
    pl.DataFrame({"y": range(20_000), "p": 0}).write_csv("many.csv")
    line = f"{COMMAND} report many.csv --true y --pred p | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0], done.stderr) == (0, "label", "")


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_run():
    Path("big").mkdir()
    row = pl.int_range(5_000_000)
    pl.select(y=row % 7, p=row % 5).write_parquet("big/0.parquet")
    for i in range(1, 5000):  # minutes of work
        Path(f"big/{i}.parquet").hardlink_to("big/0.parquet")
    screen, terminal = os.openpty()
    words = [COMMAND, "report", "big", "--true", "y", "--pred", "p"]
    with subprocess.Popen(words, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        seen = b""
        while b"Counting" not in seen:
            seen += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert b"Traceback" not in seen + os.read(screen, 10_000)
    os.close(screen)


@pytest.mark.parametrize("crash", [pl.exceptions.PanicException, CancelledError, KeyError])
def test_a_crash_does_not_look_like_a_failed_requirement(crash, monkeypatch):
    def collect(*args, **kwargs):
        raise crash("it broke")

    monkeypatch.setattr(pl.LazyFrame, "collect", collect)
    done = cli("summary in.csv --true y --pred p --require 'accuracy > 0'")
    assert (done.code, "it broke" in done.err) == (2, True)


def test_require_where():
    line = "report in.csv --true y --pred p --require 'recall >= {}' --require-where 'label = {}'"
    recalls = [row["recall"] for row in cli(line.format(0, 1)).rows]
    best = recalls.index(max(recalls))
    assert [cli(line.format(max(recalls) - 1e-9, label)).code for label in range(3)] == [
        int(label != best) for label in range(3)
    ]
    absent = cli(line.format(0, 7))
    assert (absent.code, "no row has label = 7; there is 0, 1, 2" in absent.err) == (1, True)
    assert cli("report in.csv --true y --pred p --require-where 'label = 1'").code == 2


@pytest.mark.parametrize("kind", WRITERS)
def test_indicator_columns(kind):
    flags = DF.select(cat=pl.col("y") % 2, dog=pl.col("y") // 2, a=pl.col("p") % 2, b="h", s="w")
    WRITERS[kind](flags, f"flags.{kind}")
    found = cli(f"report flags.{kind} --true cat --true dog --pred a --pred b").rows
    assert_same(pl.DataFrame(found), flags.clf.report(["cat", "dog"], ["a", "b"]))
    found = cli(
        f"scores flags.{kind} --true cat --true dog --score cat=s --score dog=b --per-class"
    )
    expected = flags.clf.score_report(["cat", "dog"], {"cat": "s", "dog": "b"})
    assert_same(pl.DataFrame(found.rows), expected)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_sql_needs_no_brackets(kind):
    WRITERS[kind](DF.select("y", "p", about=pl.struct("g"), old=pl.col("h") > 0), f"deep.{kind}")
    line = f"summary deep.{kind} --true y --by about.g --pred 'CASE WHEN old THEN y ELSE p END'"
    pred = pl.when(pl.col("h") > 0).then("y").otherwise("p")
    assert_same(pl.DataFrame(cli(line).rows), DF.clf.summary("y", pred, by="g"))


@pytest.mark.parametrize("indent", [None, 2])
def test_json_rows_under_a_key(indent):
    rows = DF.select("y", "p").to_dicts()
    document = {"run": 7, "steps": [{"loss": 1}], "rows": rows}
    Path("a.json").write_text(json.dumps(document, indent=indent))
    done = cli("summary a.json --true y --pred p")
    assert_same(pl.DataFrame(done.rows), DF.clf.summary("y", "p"))
    assert "under 'rows'" in done.err
    Path("a.json").write_text(json.dumps({"train": rows, "test": rows}, indent=indent))
    assert "under each of 'train', 'test'" in cli("summary a.json --true y --pred p").err


def test_dates_in_json_are_not_compared_as_text():
    days = ["25/12/2023", "02/01/2024", "14/02/2024"]
    pl.DataFrame({"day": days, "y": 1}).write_ndjson("a.jsonl")
    line = "summary a.jsonl --true 1 --pred y --where "
    assert cli(line + "\"day >= DATE '2024-01-01'\"").rows[0]["n"] == 2
    assert "write a date as DATE" in cli(line + "\"day >= '2024-01-01'\"").err


def test_dates_in_parquet_are_not_compared_as_text():
    days = {"day": ["25/12/2023", "02/01/2024"], "iso": ["2023-12-25", "2024-01-02"]}
    pl.DataFrame(days | {"y": 1}).write_parquet("a.parquet")
    line = "summary a.parquet --true 1 --pred y --where "
    assert "--date-format" in cli(line + "\"day >= '2024-01-01'\"").err
    assert cli(line + "\"day >= DATE '2024-01-01'\" --date-format %d/%m/%Y").rows[0]["n"] == 1
    assert cli(line + "\"iso >= '2024-01-01'\"").rows[0]["n"] == 1
    assert "DATE(iso)" in cli(line + "\"iso >= DATE '2024-01-01'\"").err
    assert cli(line + "\"DATE(iso) >= DATE '2024-01-01'\"").rows[0]["n"] == 1


def test_json_parts_of_one_row_or_with_a_byte_order_mark():
    Path("a.json").write_text('{"y": 1, "p": 1}\n')
    Path("b.json").write_text('{"y": 1, "p": 0}\n{"y": 0, "p": 0}\n', encoding="utf-8-sig")
    assert cli("summary a.json b.json --true y --pred p").rows[0]["n"] == 3


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_compare_takes_a_score_for_each_class(kind):
    df = pl.DataFrame({"y": [0, 1, 0, 1], "a": [0.9, 0.2, 0.6, 0.7], "b": [0.1, 0.8, 0.4, 0.3]})
    WRITERS[kind](df, f"s.{kind}")
    line = f"compare s.{kind} --true y --metrics roc_auc_macro --baseline 1=b --baseline 0=a"
    for candidate in ("0=b --candidate 1=a", "b --candidate a --labels 0,1"):
        (row,) = cli(f"{line} --candidate {candidate}").rows
        assert (row["baseline"], row["candidate"]) == (0.75, 0.25)


NIGHTLY = "--true fraud --pred flagged --count n --time day --every 1d --reference-period "
NIGHTLY += "2024-01-01,2024-03-01 --require 'NOT alert' --require-where 'window = MAX(window)'"


@pytest.mark.parametrize("ending", ["csv", "parquet", "ndjson"])
def test_the_nightly_job_fails_on_an_alert_in_the_latest_window(ending, tmp_path):
    payments = pl.read_csv(ROOT / "examples/payments.csv", try_parse_dates=True)
    getattr(payments, f"write_{ending}")(path := tmp_path / f"rows.{ending}")
    day = "DATE(day)" if ending == "ndjson" else "day"
    assert cli(f"monitor {path} {NIGHTLY} --where \"{day} < DATE '2024-03-10'\"").code == 0
    done = cli(f"monitor {path} {NIGHTLY}")
    assert (done.code, "window=2024-03-31, metric='recall'" in done.err) == (1, True)
    line = "--true fraud --pred flagged --count n --feature channel --metric recall"
    done = cli(f"explain-change {path} {line} --after \"{day} >= DATE '2024-03-18'\"")
    assert done.rows[0]["value"] == "web"


def test_a_file_without_dates_is_refused_for_what_it_lacks():
    explain = "explain-change in.csv --true fraud --pred flagged --feature n"
    explain += " --after \"day >= DATE '2024-03-18'\""
    Path("in.csv").write_text("day,fraud,flagged,n\n")
    for line in [f"monitor in.csv {NIGHTLY}", explain]:
        done = cli(line)
        assert (done.code, "the input has no rows" in done.err) == (2, True)
    Path("in.csv").write_text("day,fraud,flagged,n\n45292,0,1,1\n")
    assert "'day' is compared with a date, but holds numbers" in cli(explain).err


def test_a_leaderboard_of_labels_scores_and_sql():
    line = f"leaderboard {ROOT}/examples/predictions.csv --true diagnosis --positive malignant"
    done = cli(f"{line} --model logistic_score --model forest_score --metrics roc_auc")
    assert [(row["model"], row["could_be_best"]) for row in done.rows] == [
        ("forest_score", True),
        ("logistic_score", False),
    ]
    low = "\"CASE WHEN forest_score >= 0.4 THEN 'malignant' ELSE 'benign' END AS low\""
    gate = "--require could_be_best --require-where \"model = 'logistic'\""
    done = cli(f"{line} --model logistic --model {low} {gate}")
    assert (done.code, done.rows[0]["model"]) == (1, "low")


def test_days_are_those_of_the_times_own_zone():
    ts = pl.datetime(2024, 3, 21, pl.int_range(24), time_zone="Asia/Tokyo")
    pl.select(ts=ts, y=1).with_columns(m=pl.struct("ts")).write_parquet("a.parquet")
    line = "summary a.parquet --true 1 --pred y --by "
    for key in [
        "CAST(ts AS DATE)",
        "CAST(m.ts AS TIMESTAMP(3))",
        "ts >= DATE '2024-03-21' AS late",
        "CASE WHEN ts >= DATE '2024-03-21' THEN 1 ELSE 0 END",
        "ts - DATE '2024-03-21' >= INTERVAL '0 days'",
    ]:
        assert "STRFTIME(ts, '%F')" in cli(f'{line} "{key}"').err
    rows = cli(line + "\"STRFTIME(ts, '%F')\"").rows
    assert [(row["ts"], row["n"]) for row in rows] == [("2024-03-21", 24)]


HOURS = pl.select(ts=pl.datetime(2024, 2, 8 + pl.int_range(48) // 24, pl.int_range(48) % 24), y=1)


@pytest.mark.parametrize("form", ["%d/%m/%Y %T", "%d/%m/%Y %R", "%d/%m/%Y %k h %M", "%s"])
def test_a_date_format_keeps_the_time_of_day(form):
    HOURS.with_columns(pl.col("ts").dt.to_string(form)).write_csv("a.csv")
    where = "ts >= TIMESTAMP '2024-02-09 20:00:00'"
    done = cli(f"summary a.csv --true 1 --pred y --date-format '{form}' --where \"{where}\"")
    assert done.rows[0]["n"] == 4


def test_times_in_json_are_not_compared_with_text_of_another_form():
    HOURS.with_columns(pl.col("ts").dt.to_string("%FT%T")).write_json("a.json")
    line = "summary a.json --true 1 --pred y --where "
    for where in ["ts >= '2024-02-09 20:00:00'", "ts >= TIMESTAMP '2024-02-09 20:00:00'"]:
        assert "TIMESTAMP(ts)" in cli(f'{line} "{where}"').err
    for where in [
        "ts >= '2024-02-09T20:00:00'",
        "TIMESTAMP(ts) >= TIMESTAMP '2024-02-09 20:00:00'",
    ]:
        assert cli(f'{line} "{where}"').rows[0]["n"] == 4


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_times_with_an_offset_get_the_days_of_the_zone_that_is_named(kind):
    hour, zone = pl.int_range(240), "America/Los_Angeles"  # its clocks change on 10 March
    ts = pl.datetime(2024, 3, 5, time_zone=zone) + pl.duration(hours=hour)
    df = pl.select(ts=ts, y=1, p=hour % 7 > 0)
    saved = pl.col("ts").dt.convert_time_zone("UTC")
    saved = saved if kind == "parquet" else pl.col("ts").dt.to_string("%FT%T%:z")
    WRITERS[kind](df.with_columns(saved), f"a.{kind}")
    line = f"monitor a.{kind} --true y --pred p --time ts --every 1d --metrics accuracy"
    line += " --reference-period 2024-03-05,2024-03-12"
    if kind != "parquet":
        assert "--time-zone" in cli(line).err
    assert [row["n"] for row in cli(f"{line} --time-zone {zone}").rows] == [
        *[24] * 5, 23, *[24] * 4, 1
    ]  # fmt: skip
    assert cli(f"{line} --time-zone UTC").rows[0]["n"] == 16
    assert "is no zone" in cli(f"{line} --time-zone Mars").err


def test_an_offset_needs_a_zone_only_where_days_are_read():
    Path("a.csv").write_text("ts,y\n2024-02-08T23:00:00-08:00,1\n2024-02-09T01:00:00-08:00,1\n")
    line = "summary a.csv --true 1 --pred y "
    assert len(cli(line + "--by ts").rows) == 2
    for option in ["--where \"ts >= DATE '2024-02-09'\"", "--by \"STRFTIME(ts, '%F')\""]:
        assert "--time-zone" in cli(line + option).err
    local = "--time-zone America/Los_Angeles --where \"STRFTIME(ts, '%F') = '2024-02-09'\""
    assert cli(line + local).rows[0]["n"] == 1
    Path("a.csv").write_text("ts,y\n2024-02-08T23:00:00+00:00,1\n2024-02-09T01:00:00Z,1\n")
    assert cli(line + "--where \"ts >= DATE '2024-02-09'\"").rows[0]["n"] == 1


@pytest.mark.parametrize(
    "line",
    [
        "scores --score 0=w --score 1=w --score 2=w --score 0=h",
        "leaderboard --model m:0=w --model m:1=w --model m:2=w --model m:0=h",
        "fairness --pred p --group h --positive 1 --reference h=0 --reference h=1",
    ],
)
def test_a_name_that_is_given_two_values_is_refused(line):
    done = cli(f"{line} in.csv --true y")
    assert (done.code, "is given twice for" in done.err) == (2, True)


@pytest.mark.parametrize("months", [["09", "10"], ["10", "11"], ["9", "10"]])
def test_one_filter_suits_numbered_folders_with_or_without_a_leading_zero(months):
    for month in months:
        Path(f"rows/m={month}").mkdir(parents=True)
        DF.write_parquet(f"rows/m={month}/0.parquet")
    line, kept = "summary rows --true y --pred p --by m --where ", sum(int(m) > 9 for m in months)
    for where in ["m >= 10", "m IN (10, 11)", "h >= 0 AND m BETWEEN 10 AND 12"]:
        assert [row["n"] for row in cli(f'{line} "{where}"').rows] == [DF.height] * kept
        assert Clf.from_parquet("rows", where=where).counts("y", "p")["n"].sum() == kept * DF.height
    as_text = cli(line + "\"m >= '10'\"")
    if "9" in months:  # as text, it would come after 10
        assert "compares text with a number" in as_text.err
    else:
        assert len(as_text.rows) == kept


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "partitions"])
def test_a_note_counts_the_rows_that_a_filter_loses_to_a_null(kind):
    df = pl.DataFrame({"g": ["a", "test", None, None, None], "k": [1, 1, 1, 1, 0], "y": 1, "p": 1})
    if kind == "partitions":
        df.filter(k=1).write_parquet(name := "rows", partition_by="g")
    else:
        WRITERS[kind](df, name := f"a.{kind}")
    line = f"summary {name} --true y --pred p --where "
    done = cli(line + "\"g <> 'test' AND k = 1\"")
    assert (done.rows[0]["n"], "left out 2 rows where 'g'" in done.err) == (1, True)
    done = cli(line + "\"(g <> 'test' OR g IS NULL) AND k = 1\"")
    assert (done.rows[0]["n"], done.err) == (3, "")


def test_times_written_as_whole_numbers_are_pointed_to_a_format():
    pl.select(day=20240101 + pl.int_range(9), y=1).write_csv("a.csv")
    line = "monitor a.csv --true 1 --pred y --time day --every 1d --metrics accuracy"
    line += " --reference-period 2024-01-01,2024-01-09"
    assert "--date-format, as in %Y%m%d" in cli(line).err
    assert cli(line + " --date-format %Y%m%d").rows[-1]["window"] == "2024-01-09"


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_the_zone_holds_for_text_and_for_fields_of_structs(kind):
    times = pl.Series(["2024-03-15T04:15:00Z", "2024-03-15T17:00:00Z"])
    df = pl.DataFrame({"ts": times, "y": 1})
    WRITERS[kind](df, f"a.{kind}")
    line = f"summary a.{kind} --true 1 --pred y "
    assert "--time-zone" in cli(line + "--where \"ts >= '2024-03-15 00:00:00'\"").err
    zone = "--time-zone America/Los_Angeles "
    assert cli(line + zone + "--where \"STRFTIME(ts, '%F') = '2024-03-15'\"").rows[0]["n"] == 1
    assert cli(line + zone + "--where \"ts >= '2024-03-15'\"").code == 2
    assert "is no zone" in cli(line + "--time-zone '*'").err
    df.select("y", m=pl.struct(pl.col("ts").str.to_datetime(time_zone="UTC"))).write_parquet("m.pq")
    rows = cli(f"summary m.pq --true 1 --pred y {zone} --by \"STRFTIME(m.ts, '%F') AS day\"").rows
    assert [row["day"] for row in rows] == ["2024-03-14", "2024-03-15"]


def test_times_in_json_are_a_feature_as_they_are_in_csv():
    hour = pl.int_range(480)
    df = pl.select(ts=pl.datetime(2024, 1, 1 + hour // 24, hour % 24), y=1, p=hour < 336)
    df.write_csv("a.csv")
    df.write_ndjson("a.jsonl")
    found = [
        cli(f"worst-slices a.{kind} --true y --pred p --feature ts") for kind in ("csv", "jsonl")
    ]
    assert found[0].rows == found[1].rows
    assert found[1].rows[0]["n"] == 144


def test_a_format_for_the_day_also_reads_a_time_after_it():
    Path("a.csv").write_text("t,y\n02/01/2024 09:00,1\n01/02/2024 09:00,1\n")
    rows = cli("summary a.csv --true 1 --pred y --by t --date-format %d/%m/%Y").rows
    assert [row["t"] for row in rows] == ["2024-01-02 09:00:00", "2024-02-01 09:00:00"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "#REF!"])
def test_a_failed_formula_is_missing_and_is_no_class(cell):
    Path("a.csv").write_text(f"y,p\n1,1\n0,0\n{cell},1\n")
    assert "is null or NaN in 1 row" in cli("report a.csv --true y --pred p").err
    rows = cli("report a.csv --true y --pred p --nulls drop").rows
    assert [(row["label"], row["precision"]) for row in rows] == [(0, 1), (1, 1)]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_constant_truth_suits_a_column_of_right_and_wrong(kind):
    df = pl.DataFrame({"correct": [True, True, True, False]})
    WRITERS[kind](df, f"a.{kind}")
    line = f"summary a.{kind} --true 1 --pred correct --metrics accuracy"
    assert cli(line).rows == [{"n": 4, "accuracy": 0.75}]
    WRITERS[kind](df.with_columns(pl.Series("1", [1, 0, 0, 1])), f"a.{kind}")
    assert cli(line).rows == [{"n": 4, "accuracy": 0.25}]
    assert "has no column '2'" in cli(f"summary a.{kind} --true 1 --pred 2").err


@pytest.mark.parametrize(
    "line",
    [
        "summary --true label --pred label",
        "summary --true Label --pred label",
        "summary --true label --pred '\"label\" AS said'",
        "scores --true label --score label",
        "report --true label --true id --pred label --pred id",
        "compare --true id --baseline label --candidate label",
        "leaderboard --true label --model id --model label",
    ],
)
def test_one_column_is_not_both_sides(line):
    Path("a.csv").write_text("id,label\n0,1\n1,0\n")
    Path("b.csv").write_text("id,label\n0,0\n1,1\n")
    done = cli(f"{line} a.csv b.csv")
    assert (done.code, "would agree in every row" in done.err) == (2, True)


def test_two_columns_may_differ_only_in_the_case_of_their_names():
    Path("a.csv").write_text("Y,y\n1,1\n1,0\n")
    assert cli("summary a.csv --true Y --pred y").rows[0]["accuracy"] == 0.5


@pytest.mark.parametrize("ending", ["npy", "npz", "csv", "json", "parquet"])
@pytest.mark.parametrize(
    ("save", "kind"), [(np.save, "a NumPy array"), (np.savez, "a zip archive")]
)
def test_a_file_of_another_format_is_called_what_it_is(ending, save, kind):
    with Path(f"a.{ending}").open("wb") as file:
        save(file, np.arange(6))
    assert f"a.{ending}' is {kind}" in cli(f"report a.{ending} --true y --pred p").err


@pytest.mark.parametrize(
    "line",
    [
        "summary --pred p --positive fraud",
        "report --pred p --labels fraud,ok",
        "scores --score s --positive fraud",
        "summary --pred p --where \"g = 'a'\"",
    ],
)
def test_a_file_with_only_its_header_is_said_to_have_no_rows(line):
    Path("a.csv").write_text("y,p,s,g\n")
    assert "has no rows" in cli(f"{line} a.csv --true y").err


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "arrow"])
def test_a_zone_or_a_date_format_takes_effect_or_is_refused(kind):
    zoned = pl.col("ts").dt.replace_time_zone("UTC")
    df = HOURS.with_columns(at=zoned, day=pl.lit("14.03.24"))
    texts = {"ts": pl.col("ts").dt.to_string("%FT%T"), "at": zoned.dt.to_string("%FT%TZ")}
    WRITERS[kind](df.with_columns(**texts) if kind in ("csv", "jsonl") else df, f"a.{kind}")
    line = f"monitor a.{kind} --true 1 --pred y --every 1d --reference-period 2024-02-01,2024-02-09"
    line += " --metrics accuracy --time-zone Asia/Tokyo"
    for options in ["--time ts", "--time ts --by at"]:
        assert "--time-zone cannot move the times of 'ts'" in cli(f"{line} {options}").err
    line = f"summary a.{kind} --true 1 --pred y --time-zone "
    by_day = "--by \"STRFTIME(at, '%F')\""
    for zone, sizes in {"UTC": [24, 24], "Asia/Tokyo": [15, 24, 9]}.items():
        assert [row["n"] for row in cli(f"{line} {zone} {by_day}").rows] == sizes
    by_day += " --where \"STRFTIME(ts, '%F') = '2024-02-08'\""
    assert kind == "jsonl" or [row["n"] for row in cli(f"{line} Asia/Tokyo {by_day}").rows] == [
        15,
        9,
    ]
    assert "none of the columns" in cli(f"{line} UTC --by day").err
    line = f"summary a.{kind} --true 1 --pred y --by day --date-format "
    assert cli(line + "%d.%m.%y").rows[0]["day"] == "2024-03-14"
    assert "fits all the values of none" in cli(line + "%d/%m/%y").err


def test_options_for_groups_need_groups():
    for option in ["--reference highest", "--min-size 5"]:
        done = cli(f"audit in.csv --true y --pred p --output a.html {option}", as_json=False)
        assert "are for --group" in done.err
