"""A real Dask cluster and an S3 server, both on loopback."""

import os
import signal

import polars as pl
import pytest

from polars_clfmetrics import InputError, count_parquet
from tests.helpers import assert_same, cli, predictions

# The servers' own shutdown warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore")
DF = predictions(0, rows=8000)


def test_dask_with_a_worker_killed_midway(tmp_path):
    from distributed import Client, LocalCluster

    folder, killed = tmp_path / "data", tmp_path / "killed"
    folder.mkdir()
    for i, part in enumerate(DF.iter_slices(25)):
        part.write_parquet(folder / f"{i}.parquet")
    results = []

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

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **settings
    )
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


def test_s3(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        s3 = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys)
        s3.create_bucket(Bucket="lake")
        s3.put_object(Bucket="lake", Key="runs/_SUCCESS", Body=b"")
        options = keys | {
            "aws_region": "us-east-1",
            "aws_endpoint_url": url,
            "aws_allow_http": "true",
        }
        for (key,), part in DF.group_by("g"):
            part.drop("g").write_parquet(
                f"s3://lake/runs/g={key}/0.parquet", storage_options=options
            )

        for source in ("s3://lake/runs/", "s3://lake/runs/*/*.parquet"):
            for pred in ("p", pl.col("w") > 1):
                found = count_parquet(source, "y", pred, by="g", storage_options=options)
                assert_same(found, DF.clf.counts("y", pred, by="g"))
        s3.put_object(Bucket="lake", Key="runs/g=z/0.parquet", Body=b"PAR1 cut short")
        with pytest.raises(InputError, match="s3://lake/runs/g=z/0"):
            count_parquet("s3://lake/runs", "y", "p", storage_options=options)
    finally:
        server.stop()
