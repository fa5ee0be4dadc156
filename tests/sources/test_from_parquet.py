"""A dataset gives the answers of the frame that holds its rows, though they do not fit."""

import errno
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

from polars_clfmetrics import Clf, ClfError, InputError
from tests.audit.test_monitor import DAILY, days
from tests.helpers import assert_same, cli, close
from tests.sources.every_method import CALLS, RANKING, WITH_INTERVALS, troubled, write

pytestmark = pytest.mark.usefixtures("spilling")
DF = troubled()


def assert_near(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-7, abs_tol=1e-8)


@pytest.fixture
def folder(tmp_path):
    return write(DF, tmp_path / "rows")


@pytest.mark.parametrize(
    "options", [{}, {"by": "g", "margins": True, "weight": "w"}, {"by": "g", "count": "m"}], ids=str
)
@pytest.mark.parametrize("name", CALLS)
def test_every_method(name, options, folder):
    assert_near(CALLS[name](Clf.from_parquet(folder), **options), CALLS[name](DF.clf, **options))


@pytest.mark.parametrize("name", WITH_INTERVALS)
def test_clusters_dropped_rows_and_a_filter(name, tmp_path):
    rng = np.random.default_rng(1)
    holed = DF.with_columns(
        pl.when(pl.Series(rng.random(len(DF)) > 0.05)).then(column) for column in "yzskatwu"
    ).with_columns(pl.col("z").fill_null(np.nan))
    options = {"cluster": "u", "weight": "w", "nulls": "drop", "by": "g"}
    found = CALLS[name](Clf.from_parquet(write(holed, tmp_path), where="m > 0"), **options)
    assert_near(found, CALLS[name](holed.filter(pl.col("m") > 0).clf, **options))


def test_the_methods_that_write_text_or_search(folder):
    clf = Clf.from_parquet(folder)
    assert clf.text_report("y", "p") == DF.clf.text_report("y", "p")
    search = {"y_score": "z", "metric": "roc_auc", "features": ["s", "k"]}
    assert_same(clf.worst_slices("y", **search), DF.clf.worst_slices("y", **search))
    page = {"y_score": "s", "by": "g", "groups": "h"}
    ours, theirs = (each.html_report("y", "p", **page).findings for each in (clf, DF.clf))
    for name, table in theirs.sliced.items():
        assert_near(ours.sliced[name], table)


@pytest.mark.parametrize(
    "score",
    [
        pl.col("z").sort(),
        -pl.col("z").sort(),
        pl.lit(0.5) + 0 * pl.col("z"),
        1 - pl.col("u") * 2.0**-52,
        pl.col("k").replace_strict({0: -0.0, 1: 0.0, 2: np.inf, -1: -np.inf}, default=pl.col("z")),
        pl.col("u") + 2**62,
        pl.col("p"),
    ],
    ids=["rising", "falling", "constant", "last bits", "zeros and ends", "wide", "boolean"],
)
def test_scores_of_any_shape_give_scikit_learns_numbers(score, tmp_path):
    df = DF.with_columns(x=score)
    found = Clf.from_parquet(write(df, tmp_path)).score_summary("y", "x", weight="w").row(0)[1:]
    ranks = df["y"], df.select((pl.col("x") + 0).rank("dense")).to_series()
    oracles = sk.roc_auc_score, sk.average_precision_score
    assert list(found) == [close(oracle(*ranks, sample_weight=df["w"])) for oracle in oracles]


def test_bad_rows_are_refused_with_the_frames_message(tmp_path):
    df = DF.with_columns(pl.when(pl.col("u") > 3).then("z"))
    messages = []
    for clf in (df.clf, Clf.from_parquet(write(df, tmp_path))):
        with pytest.raises(InputError, match="null or NaN") as caught:
            clf.score_summary("y", "z")
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("name", CALLS)
def test_no_rows_pass_the_filter(name, folder):
    assert_same(CALLS[name](Clf.from_parquet(folder, where="u < 0")), CALLS[name](DF.clear().clf))


def open_in(folder):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if str(link.readlink()).startswith(str(folder)):
                found.append(link.stat())
    return found


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
@pytest.mark.parametrize("ending", [None, ValueError, KeyboardInterrupt])
def test_the_spill_is_private_and_goes_however_the_call_ends(ending, folder, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write(DF, folder, rows=20)
    seen = []

    class Watched(ThreadPoolExecutor):
        def submit(self, *args):
            seen.extend(open_in(scratch))
            if seen and ending:
                raise ending
            return super().submit(*args)

    monkeypatch.setattr("polars_clfmetrics.sources.parquet.SCORES_IN_SHARD", 20)
    with Watched(1) as pool, suppress(*([ending] if ending else [])):
        Clf.from_parquet(folder, executor=pool).score_summary("y", "z")
    assert {(file.st_mode & 0o077, file.st_nlink) for file in seen} == {(0, 0)}
    assert (open_in(scratch), list(scratch.iterdir())) == ([], [])


def test_rows_that_fit_are_not_spilled(folder, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(tempfile, "tempdir", os.devnull)
    assert_same(Clf.from_parquet(folder).score_summary("y", "z"), DF.clf.score_summary("y", "z"))


@pytest.mark.parametrize("more", [{}, {"weight": "w", "by": "g"}, {"cluster": "m"}], ids=str)
def test_the_interval_of_a_mean_loss_comes_from_sums(more, folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.devnull)
    asked = {"metrics": ["log_loss", "brier"], "confidence": 0.95, **more}
    for call in [
        lambda clf: clf.score_summary("y", "s", **asked),
        lambda clf: clf.compare("y", "s", pl.col("s") ** 2, **asked),
        lambda clf: clf.fairness("y", y_score="s", groups="h", reference="overall", **asked),
    ]:
        assert_near(call(Clf.from_parquet(folder)), call(DF.clf))
        assert "AGGREGATE" in call(DF.lazy().clf).explain()


def test_a_full_disk_is_named(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(ClfError, match=r"has no room for them .* TMPDIR"):
        Clf.from_parquet(folder).score_summary("y", "z")
    done = cli(f"scores {folder} --true y --score z")
    assert (done.code, "has no room" in done.err, done.err.count("\n")) == (2, True, 1)


def test_the_bar_goes_on_through_the_ranking(folder, capsys):
    Clf.from_parquet(folder, progress=True).score_summary("y", "z", metrics=RANKING)
    shown = capsys.readouterr().err
    assert "Ranking" in shown
    assert "100%" in shown


def test_a_file_that_changed_since_the_listing_is_refused(folder):
    clf = Clf.from_parquet(folder)
    DF.head(7).write_parquet(folder / "1.parquet")
    with pytest.raises(InputError, match=r"1\.parquet' changed"):
        clf.summary("y", "p")


def test_the_page_reads_only_its_own_columns(folder):
    DF.head(200).with_columns(note=1).write_parquet(folder / "0.parquet")
    assert Clf.from_parquet(folder).html_report("y", "p", y_score="s").findings.rows == len(DF)


def test_the_page_has_the_curves_of_the_filtered_slices(folder):
    key, dataset = pl.col("u") % 3, Clf.from_parquet(folder, where="u > 5")
    found = dataset.html_report("y", "p", y_score="s", by=key).findings
    wanted = DF.filter(pl.col("u") > 5).clf.calibration("y", "s", by=key, confidence=0.95)
    assert_same(found.sliced["calibration"], wanted)


def test_an_expression_sees_the_sign_of_zero(tmp_path):
    df, by = pl.DataFrame({"y": 1, "z": [0.0, -0.0, 1.0]}), ["z", (1 / pl.col("z")).alias("k")]
    assert Clf.from_parquet(write(df, tmp_path)).counts("y", "y", by=by)["k"].min() == -np.inf


def in_two_files(folder, first, second):
    """Each is large enough to be a shard of its own."""
    noise = np.random.default_rng(0).random(len(first))
    for place, part in enumerate([first, second]):
        part.with_columns(noise=noise).write_parquet(folder / f"{place}.parquet")
    return Clf.from_parquet(folder), pl.concat([first, second], how="vertical_relaxed").clf


def test_expressions_see_the_common_dtype_of_files_that_drift(tmp_path):
    row = pl.int_range(100_000)
    df = pl.select(y=row % 2, s=row % 11 / 10, k=row % 3)
    sources = in_two_files(tmp_path, df.cast({"s": pl.Float32}), df.cast({"k": pl.Float64}))
    assert_same(*(clf.summary("y", pl.col("s") >= 0.5) for clf in sources))
    assert_same(*(clf.summary("y", "y", by=pl.col("k").cast(pl.String)) for clf in sources))
    kept = Clf.from_parquet(tmp_path, where=pl.col("s") >= 0.5).summary("y", "y")
    assert kept["n"].item() == sources[1].summary("y", "y", by=pl.col("s") >= 0.5)["n"][1]


@pytest.mark.parametrize("units", [("ns", "us"), ("ms", "ns")])
def test_windows_do_not_follow_the_time_unit_of_each_file(units, tmp_path):
    def day(number, unit):
        time = pl.datetime(2024, 1, number, pl.int_range(100_000) % 24, time_unit=unit)
        return pl.select(t=time, y=1, p=pl.int_range(100_000) % 5 >= number)

    dataset, _ = in_two_files(tmp_path, *map(day, [1, 2], units))
    options = {"time": "t", "every": "1h", "reference_period": ("2024-01-01", "2024-01-02")}
    table = dataset.monitor("y", "p", metrics="accuracy", **options)
    assert table["alert"].to_list() == [False] * 24 + [True] * 24


def test_rows_with_a_count_of_zero_make_no_bin(tmp_path):
    df = pl.select(s=pl.int_range(400) / 400, y=pl.int_range(400) % 2)
    counts = pl.col("s") < 0.5
    df = df.with_columns(
        n=counts.cast(int), s=pl.when(counts).then(pl.col("s").clip(0, 0.2)).otherwise("s")
    )
    df.write_parquet(tmp_path / "a.parquet", row_group_size=50)
    options = {"count": "n", "strategy": "quantile", "bins": 4}
    found = Clf.from_parquet(tmp_path).calibration("y", "s", **options)
    assert_same(found, df.clf.calibration("y", "s", **options))


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Datetime("us", "UTC")])
def test_a_first_file_without_rows_has_no_say_in_dtypes(dtype, tmp_path):
    row = pl.int_range(240)
    time = pl.datetime(2024, 4, 1 + row // 24, row % 24, time_zone="America/Los_Angeles")
    df = pl.select(t=time, y=row % 2, p=row % 3 % 2, g=row // 120)
    pl.DataFrame(schema=dict.fromkeys(df.columns, dtype)).write_parquet(tmp_path / "0.parquet")
    df.write_parquet(tmp_path / "1.parquet")
    sources = Clf.from_parquet(tmp_path, where="g >= 0"), df.clf
    windows = {"time": "t", "every": "1d", "reference_period": ("2024-04-01", "2024-04-09")}
    assert_same(*(clf.monitor("y", "p", **windows) for clf in sources))
    assert_same(*(clf.fairness("y", "p", groups="g") for clf in sources))
    assert len(cli(f"fairness {tmp_path} --true y --pred p --group g").rows) == 8


def test_arrays_of_scores_may_drift_in_their_precision(tmp_path):
    df = pl.DataFrame({"y": [0, 1], "s": [[0.75, 0.25], [0.5, 0.5]]})
    for place, dtype in enumerate([pl.Float32, pl.Float64]):
        df.cast({"s": pl.Array(dtype, 2)}).write_parquet(tmp_path / f"{place}.parquet")
    table = Clf.from_parquet(tmp_path).score_summary("y", "s", labels=[0, 1], metrics="brier")
    assert table.row(0) == (4, (0.25**2 + 0.5**2) / 2)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.usefixtures("spilling")
def test_a_float32_score_is_not_set_beside_a_bound_in_another_width(kind, tmp_path):
    df = pl.DataFrame({"y": [1, 0], "s": [0.7, 0.1]})
    for dtype in (pl.Float32, pl.Float64):
        part, path = df.cast({"s": dtype}), tmp_path / f"{dtype}.{kind}"
        part.write_parquet(path) if kind == "parquet" else part.write_ipc(path)
    for line in [
        "summary --pred 's >= 0.7'",
        "summary --pred 's * 100 >= 70'",
        "summary --score s --threshold 0.7",
        "scores --score s --where 's BETWEEN 0.1 AND 1'",
        "curve --score s --thresholds 0.5,0.7",
        "calibration --score s --bins 0,0.7,1",
    ]:
        done = cli(f"{line} {tmp_path} --true y")
        assert (done.code, f"Float64 in '{tmp_path}/Float64.{kind}'" in done.err) == (2, True)
    if kind == "parquet":
        assert cli(f"scores {tmp_path} --true y --score s").rows[0]["roc_auc"] == 1


@pytest.mark.parametrize("more", [{}, {"weight": "w", "cluster": "c"}, {"period": "3d"}])
@pytest.mark.parametrize("digits", [1, 9])
def test_the_stability_of_spilled_scores_is_that_of_the_frame(digits, more, tmp_path):
    df = days().with_columns(pl.col("s").round(digits))
    df.write_parquet(tmp_path / "rows.parquet")
    options = DAILY | more | {"y_score": "s", "by": "g", "until": "2024-03-29"}
    assert_same(*(clf.monitor(None, **options) for clf in (Clf.from_parquet(tmp_path), df.clf)))
