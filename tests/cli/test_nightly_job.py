"""The manual's nightly job, as it stands there, over a simulated year."""

import os
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from tests.helpers import ROOT, cli

(JOB,) = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/monitoring.md").read_text(), re.M | re.S)
NEW_YEAR = date(2024, 1, 1)
BAD_DAYS, DECLINE, OUTAGE = (61, 364), range(150, 210), range(280, 283)


@pytest.fixture(scope="module")
def year():
    """Weekends are smaller and harder. In the decline, errors creep from 10% to 13%."""
    rng, days = np.random.default_rng(0), np.arange(366)
    is_weekend = days % 7 >= 5
    odds = logit(np.where(is_weekend, 0.14, 0.1)) + rng.normal(0, 0.1, len(days))
    odds[DECLINE] += np.linspace(0, 0.3, len(DECLINE))
    odds[[*BAD_DAYS]] += 1
    day = np.repeat(days, np.where(is_weekend, 700, 2000) * ~np.isin(days, OUTAGE))
    fraud = rng.random(len(day)) < 0.3
    flagged = fraud ^ (rng.random(len(day)) < expit(odds[day]))
    return pl.DataFrame({"day": np.datetime64(NEW_YEAR) + day, "fraud": fraud, "flagged": flagged})


def just_after(day, year, folder):
    """Save the rows up to the end of that day and the first two of the next, and give its date."""
    today = NEW_YEAR + timedelta(day + 1)
    (folder / "payments").mkdir(exist_ok=True)
    rows = year.head(year["day"].search_sorted(today) + 2).filter(pl.col("day") <= today)
    rows.write_parquet(folder / "payments/rows.parquet", compression="uncompressed")
    return today


def test_it_fails_on_the_nights_that_it_should(year, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = JOB.replace("\\\n", "").removeprefix("clfmetrics ")
    codes = {}
    for day in sorted({*range(60, 365, 8), *BAD_DAYS, *OUTAGE, DECLINE[-1], OUTAGE[-1] + 1}):
        today = just_after(day, year, tmp_path)
        codes[day] = cli(line.replace("$(date +%F)", str(today)), as_json=False).code

    # Each night's verdict still stands in the last night's table, which so speaks for the others.
    passes = (~pl.col("alert") & ~pl.col("sustained")).fill_null(False).all()
    nights = pl.read_csv("watched.csv").group_by("window").agg(passes).sort("window")
    failed = {*(~nights["alert"]).arg_true()}
    assert codes == {day: int(day in failed) for day in codes}
    assert failed >= {*BAD_DAYS, *OUTAGE, *DECLINE[-15:]}
    # The smoothed value takes some days to recover. Ten months may well have one false alarm.
    assert len(failed - {*BAD_DAYS, *OUTAGE, *range(DECLINE.start, DECLINE.stop + 10)}) <= 1


@pytest.mark.skipif(os.name != "posix", reason="it is a line for a POSIX shell")
@pytest.mark.parametrize(("day", "code"), [(100, 0), (OUTAGE[-1], 1)])
def test_it_runs_in_a_shell(day, code, year, tmp_path):
    clock = f"date() {{ echo {just_after(day, year, tmp_path)}; }}\n"
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-c", clock + JOB], cwd=tmp_path, env=os.environ | path, check=False
    )
    assert done.returncode == code
    last = pl.read_csv(tmp_path / "watched.csv").row(-1, named=True)
    assert (last["window"], last["n"] == 0) == (str(NEW_YEAR + timedelta(day)), day in OUTAGE)
