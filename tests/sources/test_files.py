"""Which files count: not a table's dead ones, not copies, and none that changes midway."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from polars_clfmetrics import InputError, count_parquet
from tests.helpers import cli, predictions

DF = predictions(0, rows=120)
LIVE = DF.filter(h=1).clf.counts("y", "p", by="g").to_dicts()


def write(path, df=DF):
    path.parent.mkdir(parents=True, exist_ok=True)
    df.write_parquet(path)
    return path


def assert_refused_everywhere(sources, message):
    for source in sources:
        with pytest.raises(InputError, match=message):
            count_parquet(source, "y", "p")
        words = " ".join(map(str, source if isinstance(source, list) else [source]))
        done = cli(f"scores {words} --true y --score w --positive 1")
        assert (done.code, message in done.err) == (2, True)


def test_an_overwritten_delta_table(tmp_path):
    from deltalake import write_deltalake

    table = tmp_path / "lake/table"
    for _ in range(2):
        write_deltalake(table, DF.to_arrow(), partition_by="g", mode="overwrite")
    (tmp_path / "link").symlink_to(table / "g=u")
    files = sorted(table.glob("*/*.parquet"))
    assert cli(f"counts {table} --true y --pred p --by g --where 'h = 1'").rows == LIVE
    with pytest.raises(InputError, match="is a Delta table"):
        count_parquet(table, "y", "p")
    done = cli(f"counts {table} --true y --pred p --output {files[0]}", as_json=False)
    assert (done.code, "lies in the table" in done.err) == (2, True)
    assert "has no column 'x'" in cli(f"counts {table} --true y --pred x").err
    sources = [table / "g=u", files, f"{table}/*/*.parquet", table.parent, tmp_path / "link"]
    assert_refused_everywhere(sources, "pl.scan_delta")
    assert pl.scan_delta(str(table)).clf.summary("y", "p").collect()["n"].item() == len(DF)


def test_an_overwritten_iceberg_table(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    rows = DF.to_arrow(compat_level=pl.CompatLevel.oldest())
    table = catalog.create_table("db.rows", rows.schema)
    table.append(rows)
    table.overwrite(rows)
    (data,) = tmp_path.glob("**/data")
    assert_refused_everywhere([data, data.parent, sorted(data.iterdir())], "pl.scan_iceberg")
    assert pl.scan_iceberg(table).clf.summary("y", "p").collect()["n"].item() == len(DF)
    metadata = table.metadata_location.removeprefix("file://")
    assert cli(f"counts {metadata} --true y --pred p --by g --where 'h = 1'").rows == LIVE
    catalog.close()


@pytest.mark.parametrize(("marker", "name"), [(".hoodie", "Hudi"), ("_spark_metadata", "Spark")])
def test_other_folders_with_a_log(tmp_path, marker, name):
    part = write(tmp_path / "day=1/0.parquet")
    write(tmp_path / "metadata/0.parquet")  # a folder of that name alone marks nothing
    assert count_parquet(tmp_path, "y", "p")["n"].sum() == 2 * len(DF)
    (tmp_path / marker).mkdir()
    assert_refused_everywhere([tmp_path, part.parent, part], name)


@pytest.mark.parametrize("name", ["b.parquet", "day=2"])
def test_a_dangling_link_is_named(tmp_path, name):
    write(tmp_path / "a.parquet")
    (tmp_path / name).symlink_to(tmp_path / "gone")
    sources = [tmp_path, f"{tmp_path}/**/*.parquet", tmp_path / name]
    assert_refused_everywhere(sources, f"{name}' is a link to nothing")


def test_links_to_one_blob_are_files_of_their_own(tmp_path):
    blob = write(tmp_path / "blobs/0f3a")
    for name in ("model=a/0", "model=a/1", "model=b/0"):
        (link := tmp_path / f"snapshot/{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    link.with_name("latest.parquet").symlink_to(link.name)
    sources = [tmp_path / "snapshot", f"{tmp_path}/snapshot/*/*"]
    found = count_parquet(sources, "y", "p", by="model").group_by("model").agg(pl.sum("n"))
    assert dict(found.rows()) == {"a": 2 * len(DF), "b": len(DF)}


def test_a_second_name_within_the_dataset_counts_once(tmp_path):
    part = write(tmp_path / "day=1/0.parquet")
    (tmp_path / "latest").symlink_to(part.parent)
    (part.parent / "newest.parquet").symlink_to(part)
    (part.parent / "loop").symlink_to(tmp_path)
    assert count_parquet(tmp_path, "y", "p", by="day")["n"].sum() == len(DF)


@pytest.mark.parametrize("name", ["a.parquet.1", "a.parquet~", "b.parquet.tmp", "c.bak/0.parquet"])
def test_a_file_that_may_be_a_copy_is_named(tmp_path, name):
    write(tmp_path / "a.parquet")
    write(tmp_path / name)
    assert_refused_everywhere([tmp_path], f"{name}' may be a copy")
    assert count_parquet(f"{tmp_path}/*.parquet", "y", "p")["n"].sum() == len(DF)


def test_a_glob_can_ask_for_what_a_folder_passes_over(tmp_path):
    write(tmp_path / "_a.parquet")
    assert count_parquet(f"{tmp_path}/_*.parquet", "y", "p")["n"].sum() == len(DF)


@pytest.mark.parametrize("where", [None, "w >= 0"])
@pytest.mark.parametrize("rows", [400_000, 10])
def test_a_file_replaced_during_the_run(tmp_path, where, rows):
    path = tmp_path / "a.parquet"
    predictions(0, rows=400_000).write_parquet(path, row_group_size=50_000)

    class Meddler(ThreadPoolExecutor):
        def submit(self, *args):
            future = super().submit(*args)
            future.exception()
            predictions(1, rows=rows).write_parquet(tmp_path / ".new", row_group_size=50_000)
            (tmp_path / ".new").replace(path)
            return future

    with Meddler() as pool, pytest.raises(InputError, match=r"a\.parquet' changed while"):
        count_parquet(tmp_path, "y", "p", where=where, executor=pool)


def test_a_glob_where_a_star_makes_a_name_invalid_as_on_windows(tmp_path, monkeypatch):
    pl.DataFrame({"y": [1], "p": [1]}).write_parquet(tmp_path / "a b.parquet")
    stat = os.stat

    def windows_stat(path, **options):
        if "*" in str(path):
            raise OSError(errno.EINVAL, "The filename syntax is incorrect")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", windows_stat)
    for source in (tmp_path / "*.parquet", (tmp_path / "a b.parquet").as_uri()):
        assert count_parquet(source, "y", "p").rows() == [(1, 1, 1)]
