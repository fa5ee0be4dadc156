"""Counts that release 0.1.0 wrote open whole. The files in format_1 are never written again."""

from pathlib import Path

import polars as pl
import pytest

from tests.helpers import assert_same, cli

FOLDER = Path(__file__).parent / "format_1"
# The rows that were counted.
ROWS = pl.DataFrame(
    {
        "shop": ["east", "east", "east", "west", "west", None],
        "y": ["07", "7", "7", "=x", "07", "7"],
        "p": ["07", "7", "07", "=x", None, "7"],
        "w": [0.5, 2.0, 1.25, 3.0, 1.0, 0.0],
        "tags": [["a", "b"], ["a"], [], ["c"], ["b", "a"], ["b"]],
        "guessed": [["b"], ["a"], [], ["c", "a"], ["a", "b"], []],
        "ids": [[0, 1], [0], [], [2], [1, 0], [1]],
        "guessed_ids": [[1], [0], [], [2, 0], [0, 1], []],
        "flags": [[1, 1, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 0], [0, 1, 0]],
        "guessed_flags": [[0, 1, 0], [1, 0, 0], [0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0]],
    }
).with_columns(pl.col("flags", "guessed_flags").list.to_array(3))
CALLS = {
    "plain": ("y", "p", {}),
    "weighted": ("y", "p", {"weight": "w"}),
    "label_sets": ("tags", "guessed", {}),
    "id_sets": ("ids", "guessed_ids", {}),
    "indicators": ("flags", "guessed_flags", {}),
    "named_indicators": ("flags", "guessed_flags", {"labels": ["a", "b", "c"]}),
}


@pytest.mark.parametrize("form", ["parquet", "json"])
@pytest.mark.parametrize("name", CALLS)
def test_stored_counts_give_what_their_rows_give(name, form):
    truth, pred, options = CALLS[name]
    shared = {"by": "shop", "nulls": "wrong", "confidence": 0.95}
    expected = ROWS.clf.report(truth, pred, **options, **shared)

    path, weight = FOLDER / f"{name}.{form}", "weight" if "weight" in options else None
    stored = getattr(pl, f"read_{form}")(path)
    for frame in (stored, stored.lazy()):
        found = frame.clf.report("y_true", "y_pred", count="n", weight=weight, **shared)
        assert_same(found, expected)

    line = f"report {path} --true y_true --pred y_pred --count n --by shop --nulls wrong"
    done = cli(f"{line} --confidence 0.95" + (" --weight weight" if weight else ""))
    assert_same(pl.DataFrame(done.rows), expected)


@pytest.mark.parametrize("name", CALLS)
def test_the_same_counts_are_written_today(name):
    truth, pred, options = CALLS[name]
    counts = ROWS.clf.counts(truth, pred, by="shop", nulls="wrong", **options)
    assert_same(counts, pl.read_parquet(FOLDER / f"{name}.parquet"))


def test_json_counts_are_not_tidied_as_a_typed_file_would_be(tmp_path):
    labels = ["a", "A", "a.", "b", "a,b", "\u00e9", "e\u0301"]
    counts = pl.DataFrame({"y": labels, "day": "01/02/2024"}).clf.counts("y", "y", by="day")
    counts.write_json(path := tmp_path / "counts.json")
    done = cli(f"counts {path} --true y_true --pred y_pred --count n --by day")
    assert done.rows == counts.to_dicts()
