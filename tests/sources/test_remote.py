"""A real Dask cluster and an S3 server, both on loopback."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from pyarrow import fs

from polars_clfmetrics import Clf, InputError, count_parquet
from tests.helpers import assert_same, cli, predictions
from tests.sources.every_method import CALLS, troubled, write

# The servers' own shutdown warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore")
DF = predictions(0, rows=8000)
ROWS = troubled()
ON_LOOPBACK = {
    "processes": True,
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}
KEYS = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


@pytest.mark.usefixtures("spilling")
def test_dask_with_a_worker_killed_midway(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    folder, killed = tmp_path / "data", tmp_path / "killed"
    folder.mkdir()
    for i, part in enumerate(DF.iter_slices(25)):
        part.write_parquet(folder / f"{i}.parquet")
    results = []

    scored = write(ROWS, tmp_path / "scored")

    class Saboteur:
        """The worker that runs the third shard dies, once."""

        def submit(self, function, *args):
            def run(die, *args):
                if die and not killed.exists():
                    killed.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*args)

            results.append(executor.submit(run, len(results) == 2, *args))
            return results[-1]

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK)
    with cluster, Client(cluster) as client:
        executor = client.get_executor()
        expected = DF.clf.counts("y", "p", by="g")
        assert_same(count_parquet(folder, "y", "p", by="g", executor=Saboteur()), expected)
        assert killed.exists()
        assert all(len(part) <= len(expected) for f in results for part in f.result()[0])

        found = count_parquet(folder, "y", pl.col("w") > 1, where="h = 1", executor=executor)
        assert_same(found, DF.filter(h=1).clf.counts("y", pl.col("w") > 1))
        done = cli(f"counts {folder} --true y --pred p --by g --dask {cluster.scheduler_address}")
        assert done.rows == expected.to_dicts()

        killed.unlink()
        results.clear()
        found = Clf.from_parquet(scored, executor=Saboteur()).score_summary("y", "z")
        assert killed.exists()
        assert_same(found, ROWS.clf.score_summary("y", "z"))
        for call in CALLS.values():
            assert_same(call(Clf.from_parquet(scored, executor=executor)), call(ROWS.clf))
        line = f"audit {scored} --true y --pred p --score s --dask {cluster.scheduler_address}"
        assert cli(f"{line} --output {tmp_path}/page.html", as_json=False).code == 0

        held = []  # Dask reuses a result for as long as a future holds it
        monkeypatch.setattr(executor, "submit", keeping(executor.submit, held))
        for label in (1, 2):
            pl.DataFrame({"y": [label]}).write_parquet(path := tmp_path / "again.parquet")
            os.utime(path, (0, 0))
            assert count_parquet(path, "y", "y", executor=executor).rows() == [(label, label, 1)]


def keeping(submit, futures):
    def call(*args):
        futures.append(submit(*args))
        return futures[-1]

    return call


def test_a_scheduler_without_workers_is_announced_and_its_loss_is_no_failed_gate(tmp_path):
    from distributed import LocalCluster

    DF.write_parquet(tmp_path / "rows.parquet")
    cluster = LocalCluster(n_workers=0, **ON_LOOPBACK)
    command = [Path(sys.executable).with_name("clfmetrics"), "summary", tmp_path, "--true", "y"]
    command += ["--pred", "p", "--require", "n > 0", "--dask", cluster.scheduler_address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with cluster:
                assert "has no workers; waiting" in process.stderr.readline()
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 2


@pytest.fixture
def s3(monkeypatch):
    """A new bucket `lake`: its `options`, and `put` to store a frame or bytes."""
    import boto3
    from moto.server import ThreadedMotoServer

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(fs, "resolve_s3_region", lambda bucket: pytest.fail("it would ask AWS"))
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **KEYS)
    client.create_bucket(Bucket="lake")
    keys = []

    def put(key, content):
        if isinstance(content, pl.DataFrame):
            content.write_parquet(buffer := io.BytesIO())
            content = buffer.getvalue()
        client.put_object(Bucket="lake", Key=key, Body=content)
        keys.append(key)

    options = KEYS | {"aws_region": "us-east-1", "aws_endpoint_url": url, "aws_allow_http": "true"}
    yield SimpleNamespace(url=url, options=options, put=put)
    for key in keys:
        client.delete_object(Bucket="lake", Key=key)
    server.stop()


def assert_counted(source, **options):
    """Through both readers: pyarrow takes plain columns, and Polars expressions."""
    for pred in ("p", pl.col("w") > 1):
        found = count_parquet(source, "y", pred, by="g", **options)
        assert_same(found, DF.clf.counts("y", pred, by="g"))


def test_s3(s3):
    s3.put("runs/_SUCCESS", b"")
    for (key,), part in DF.group_by("g"):
        s3.put(f"runs/g={key}/0.parquet", part.drop("g"))
    for source in ("s3://lake/runs/", "s3://lake/runs/*/*.parquet"):
        assert_counted(source, storage_options=s3.options | {"aws_session_token": None})
    s3.put("runs/g=z/0.parquet", b"PAR1 cut short")
    with pytest.raises(InputError, match="s3://lake/runs/g=z/0"):
        count_parquet("s3://lake/runs", "y", "p", storage_options=s3.options)
    s3.put("runs/_delta_log/0.json", b"{}")
    for source in ("s3://lake/runs", "s3://lake/runs/g=u/0.parquet"):
        with pytest.raises(InputError, match="'s3://lake/runs' is a Delta table"):
            count_parquet(source, "y", "p", storage_options=s3.options)


@pytest.mark.usefixtures("spilling")
def test_scores_from_s3(s3):
    for i, part in enumerate(ROWS.iter_slices(300)):
        s3.put(f"runs/{i}.parquet", part)
    dataset = Clf.from_parquet("s3://lake/runs", storage_options=s3.options)
    assert_same(CALLS["ties"](dataset, by="g"), CALLS["ties"](ROWS.clf, by="g"))


def test_s3_keys_with_doubled_slashes_and_bare_folder_markers(s3):
    for (key,), part in DF.group_by("g"):
        s3.put(f"doubled//g={key}//0.parquet", part.drop("g"))
        s3.put(f"marked/g={key}", b"")
        s3.put(f"marked/g={key}/0.parquet", part.drop("g"))
    s3.put("marked", b"")
    files = [f"s3://lake/doubled//g={key}//0.parquet" for key in "uvw"]
    for source in ("s3://lake/doubled", "s3://lake/doubled//g=*", files, "s3://lake/marked"):
        assert_counted(source, storage_options=s3.options)


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_both_readers_get_the_environments_endpoint(s3, variable, monkeypatch):
    s3.put("rows.parquet", DF)
    for name, value in {variable: s3.url, **KEYS}.items():
        monkeypatch.setenv(name.upper(), value)

    # Each reader is stopped before it could send a request anywhere else.
    def checked(function, endpoint_of):
        def call(*args, **kwargs):
            assert endpoint_of(kwargs) == s3.url
            return function(*args, **kwargs)

        return call

    system = checked(fs.S3FileSystem, lambda kwargs: kwargs["endpoint_override"])
    scan = checked(pl.scan_parquet, lambda kwargs: kwargs["storage_options"]["aws_endpoint_url"])
    monkeypatch.setattr(fs, "S3FileSystem", system)
    monkeypatch.setattr(pl, "scan_parquet", scan)
    assert_counted("s3://lake/rows.parquet")
    assert cli("summary s3://lake --true y --pred p").rows[0]["n"] == len(DF)


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("abfss://box@account.dfs.core.windows.net/runs", "box/runs"),
        ("abfss://box@account.dfs.core.windows.net", "box"),
        ("gs://box/runs/", "box/runs/"),
    ],
)
def test_polars_gets_the_url_that_was_given(url, path, tmp_path, monkeypatch):
    """A folder stands in for the store, so no request is sent."""
    (tmp_path / path).mkdir(parents=True)
    DF.write_parquet(file := tmp_path / path / "0.parquet")
    store, scan, urls = (
        fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()),
        pl.scan_parquet,
        set(),
    )
    monkeypatch.setattr(fs, "FileSystem", SimpleNamespace(from_uri=lambda uri: (store, path)))
    monkeypatch.setattr(pl, "scan_parquet", lambda name, **_: urls.add(name) or scan(file))
    assert_counted(url)
    assert urls == {url.rstrip("/") + "/0.parquet"}
