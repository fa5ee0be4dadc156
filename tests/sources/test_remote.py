"""A real Dask cluster and an S3 server, both on loopback."""

import io
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import obstore
import polars as pl
import pytest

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
    """A new bucket `lake`: its `options`, `put` to store a frame or bytes, and `fail`."""
    import boto3
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # Should an endpoint ever be ignored, the request still stays on loopback.
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    moto, faults, requests = DomainDispatcherApplication(create_backend_app), [], []

    def app(environ, start_response):
        request = f"{environ['REQUEST_METHOD']} {unquote(environ['RAW_URI'])}"
        requests.append((request, environ))
        for fault in faults:
            if fault.times and re.search(fault.pattern, request):
                fault.times -= 1
                if fault.status is None:  # it only lets so many requests through
                    break
                start_response(fault.status, [("Content-Length", "0")])
                return [b""]
        return moto(environ, start_response)

    def fail(pattern, times=10**9, status="503 Service Unavailable"):
        faults.append(SimpleNamespace(pattern=pattern, times=times, status=status))
        return faults[-1]

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    url = f"http://127.0.0.1:{server.port}"
    client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **KEYS)
    client.create_bucket(Bucket="lake")
    keys = []

    def put(key, content):
        if isinstance(content, pl.DataFrame):
            content.write_parquet(buffer := io.BytesIO(), row_group_size=1000)
            content = buffer.getvalue()
        client.put_object(Bucket="lake", Key=key, Body=content)
        keys.append(key)

    options = KEYS | {"aws_region": "us-east-1", "aws_endpoint_url": url, "aws_allow_http": "true"}
    yield SimpleNamespace(url=url, options=options, put=put, fail=fail, requests=requests)
    faults.clear()
    for key in keys:
        client.delete_object(Bucket="lake", Key=key)
    server.shutdown()


def assert_counted(source, **options):
    """By the tuned path, by a query on each shard, and by one that has to see all the rows."""
    for pred in ("p", pl.concat_list("p").list.first().cast(pl.Int128), pl.col("w") > pl.mean("w")):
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


def test_every_dtype_comes_from_s3_as_from_the_disk(s3, tmp_path):
    df = DF.head(50).with_columns(
        enum=pl.col("g").cast(pl.Enum([*"zwvu"])),
        category=pl.col("g").cast(pl.Categorical),
        day=pl.col("h").cast(pl.Date),
        time=pl.col("h").cast(pl.Datetime("ms", "Asia/Tokyo")),
        money=pl.col("h").cast(pl.Decimal(9, 2)),
        flags=pl.concat_arr(pl.col("y") > 0, pl.col("h") > 0),
        meta=pl.struct("g", "h"),
        tags=pl.concat_list("g"),
    )
    s3.put("plain/k=1/0.parquet", df)
    s3.put("wide/k=1/0.parquet", df.with_columns(big=pl.lit(1, pl.Int128)))
    for name in ("plain", "wide"):
        clf = Clf.from_parquet(f"s3://lake/{name}", storage_options=s3.options)
        for key in df.columns:
            assert_same(clf.counts("y", "p", by=key), df.clf.counts("y", "p", by=key))
        assert clf.counts("k", pl.lit(0)).rows() == [(1, 0, 50)]


def test_s3_folder_markers_and_odd_keys(s3):
    for (key,), part in DF.group_by("g"):
        s3.put(f"marked/g={key}", b"")
        s3.put(f"marked/g={key}/a 1%.parquet", part.drop("g"))
    for marker in ("marked", "marked/", "marked/g=none/"):
        s3.put(marker, b"")
    for source in ("s3://lake/marked", "s3://lake/marked/g=*", "s3a://lake"):
        assert_counted(source, storage_options=s3.options)
    for key, message in {"empty/0": "is empty", "doubled//0.parquet": "doubled//0.parquet"}.items():
        s3.put(key, b"")
        with pytest.raises(InputError, match=message):
            count_parquet(f"s3://lake/{key.split('/')[0]}", "y", "p", storage_options=s3.options)


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_the_environment_gives_the_endpoint_and_the_keys(s3, variable, monkeypatch):
    s3.put("rows.parquet", DF)
    for name, value in {variable: s3.url, "AWS_REGION": "us-east-1", **KEYS}.items():
        monkeypatch.setenv(name.upper(), value)
    assert_counted("s3://lake/rows.parquet")
    assert cli("summary s3://lake --true y --pred p").rows[0]["n"] == len(DF)
    monkeypatch.setenv(variable, "http://127.0.0.1:9")
    assert_counted("s3://lake/rows.parquet", storage_options=s3.options | {"max_retries": 0})


def test_a_profile_gives_the_keys_also_to_other_processes(s3, tmp_path, monkeypatch):
    s3.put("rows.parquet", DF)
    (file := tmp_path / "keys").write_text(
        "[work]\naws_access_key_id=own\naws_secret_access_key=x\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    options = {"aws_profile": "work", "region": "us-east-1", "endpoint": s3.url}
    s3.requests.clear()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_counted("s3://lake/rows.parquet", storage_options=options, executor=pool)
    assert all("Credential=own/" in sent["HTTP_AUTHORIZATION"] for _, sent in s3.requests)


def test_polars_options_take_effect_and_others_are_refused(s3):
    s3.put("rows.parquet", DF)
    options = {"aws_request_payer": "true", "aws_virtual_hosted_style_request": "false"}
    options |= {"max_retries": 3, "retry_timeout_ms": 9000, "timeout": "20s", "file_cache_ttl": 0}
    s3.requests.clear()
    assert_counted("s3://lake/rows.parquet", storage_options=s3.options | options)
    assert all(sent["HTTP_X_AMZ_REQUEST_PAYER"] == "requester" for _, sent in s3.requests)
    with pytest.raises(InputError, match="'aws_regoin' is not valid"):
        count_parquet("s3://lake", "y", "p", storage_options=s3.options | {"aws_regoin": "x"})


REQUESTS = {
    "the listing": r"prefix=runs/g=u/(&|$)",
    "the look for a log": "_delta_log",
    "a file": r"GET .*0\.parquet",
}
QUICKLY = {"retry_init_backoff_ms": 1, "retry_max_backoff_ms": 5}


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_busy_store_is_asked_again_and_an_error_is_never_absence(s3, request_):
    s3.put("runs/g=u/0.parquet", rows := DF.filter(g="u").drop("g"))
    fault, options = s3.fail(REQUESTS[request_], times=5), s3.options | QUICKLY
    found = count_parquet("s3://lake/runs/g=u", "y", "p", storage_options=options)
    assert (found["n"].sum(), fault.times) == (len(rows), 0)

    s3.put("runs/_delta_log/0.json", b"{}") if "log" in request_ else None
    fault.times = 10**9
    with pytest.raises(InputError, match="503"):
        count_parquet("s3://lake/runs/g=u", "y", "p", storage_options=options | {"max_retries": 1})


def test_a_store_that_fails_midway_gives_no_result(s3):
    s3.put("runs/0.parquet", DF)
    options = s3.options | {"max_retries": 0}
    dataset = Clf.from_parquet("s3://lake/runs", storage_options=options)
    s3.requests.clear()
    expected = dataset.score_summary("h", "w")
    for place in range(len(s3.requests)):  # each request in turn is the first of an outage
        passing = s3.fail("", times=place, status=None)
        outage = s3.fail("")
        with suppress(InputError):
            assert_same(dataset.score_summary("h", "w"), expected)
            assert outage.times == 10**9
        passing.times = outage.times = 0


def test_access_may_stop_short_of_the_folders_above(s3, caplog):
    s3.put("team/runs/0.parquet", DF)
    s3.fail("^(?!.*team/runs/)", status="403 Forbidden")
    with caplog.at_level("INFO", "polars_clfmetrics"):
        assert_counted("s3://lake/team/runs", storage_options=s3.options)
    assert "may not look in 's3://lake/team' to see whether it is a table" in caplog.messages
    with pytest.raises(InputError, match="403"):
        count_parquet("s3://lake/team", "y", "p", storage_options=s3.options)


def test_a_file_that_may_not_be_read_is_not_called_absent(s3):
    s3.put("runs/0.parquet", DF)
    s3.fail("^HEAD", status="403 Forbidden")
    with pytest.raises(InputError, match="403"):
        count_parquet("s3://lake/runs/0.parquet", "y", "p", storage_options=s3.options)


@pytest.mark.parametrize("root", ["abfss://box@account.dfs.core.windows.net", "gs://box"])
def test_other_stores_get_their_url_and_options(root, tmp_path, monkeypatch):
    """A folder stands in for the store, so no request is sent."""
    (tmp_path / "runs").mkdir()
    DF.write_parquet(tmp_path / "runs" / "0.parquet")
    from_url, made = obstore.store.from_url, []

    def local(url, **options):
        made.append(from_url(url, **options))
        return obstore.store.LocalStore(tmp_path)

    monkeypatch.setattr(obstore.store, "from_url", local)
    assert_counted(f"{root}/runs/", storage_options={"skip_signature": "true"})
    assert "box" in repr(made[0])
    assert made[0].config["skip_signature"] == "true"
