"""Compressed text is read whole, and its unpacked copies leave no trace."""

import bz2
import gzip
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from tests.helpers import COMMAND, cli

ROWS = b"y,p\n1,1\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_leaves_no_copy_of_the_rows(ending):
    Path("scratch").mkdir()
    Path("a.csv.bz2").write_bytes(bz2.compress(ROWS))
    code = f"""
import os, signal, polars
polars.scan_csv = lambda *_, **__: os.kill(os.getpid(), signal.{ending})
from polars_clfmetrics.cli.app import main
main()
"""
    words = [sys.executable, "-c", code, "report", "a.csv.bz2", "--true", "y", "--pred", "p"]
    done = subprocess.run(words, env=os.environ | {"TMPDIR": "scratch"})
    assert (done.returncode, [*Path("scratch").iterdir()]) == (-getattr(signal, ending), [])


@pytest.mark.parametrize(("ending", "codec", "limit"), [("gz", gzip, "-n"), ("bz2", bz2, "-Sn")])
def test_more_compressed_files_than_may_be_open(ending, codec, limit):
    Path("parts").mkdir()
    for part in range(70):
        Path(f"parts/{part}.csv.{ending}").write_bytes(codec.compress(ROWS))
    line = f"ulimit {limit} 64; {COMMAND} counts parts --true y --pred p --format csv"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("y_true,y_pred,n\n1,1,70\n", "")


@pytest.mark.parametrize(("ending", "codec"), [("gz", "gzip"), ("zst", "zstd"), ("bz2", "bz2")])
def test_a_compressed_file_is_read_to_its_end(ending, codec):
    def packed(text):
        with pa.output_stream("part", codec) as stream:
            stream.write(text.encode())
        return Path("part").read_bytes()

    rows = "".join(f"1,1,{row}\n" for row in range(50_000))
    whole, path = packed("y,p,id\n" + rows) + packed("0,1,0\n"), Path(f"a.csv.{ending}")
    path.write_bytes(whole)
    assert [row["n"] for row in cli(f"counts {path} --true y --pred p").rows] == [1, 50_000]
    path.write_bytes(whole[: len(whole) * 9 // 10])
    assert f"cannot read '{path.resolve()}'" in cli(f"counts {path} --true y --pred p").err


def test_a_full_temporary_folder_gets_a_message_alone(monkeypatch):
    Path("a.csv.bz2").write_bytes(bz2.compress(ROWS))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    done = cli("report a.csv.bz2 --true y --pred p")
    assert (done.code, done.err.count("\n"), "point TMPDIR" in done.err) == (2, 1, True)
