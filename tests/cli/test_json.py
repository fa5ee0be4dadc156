"""JSON as pandas, MLflow, evaluation harnesses and `json.dumps` write it."""

import gzip
import json
import math

import pandas as pd
import pytest

from tests.helpers import cli

ROWS = {"y": [1, 0, 1, 0], "p": [1, 1, 1, 0], "s": [0.9, 0.36, 0.2, 0.1], "g": [*"aabb"]}
BOTH = "--true y --pred p --score s --metrics accuracy,roc_auc"
EXPECTED = [{"n": 4, "accuracy": 0.75, "roc_auc": 0.75}]


@pytest.fixture(params=["json", "jsonl", "jsonl.gz"])
def saved(request, tmp_path):
    def save(rows):
        text = json.dumps(rows) if request.param == "json" else "\n".join(map(json.dumps, rows))
        path = tmp_path / f"a.{request.param}"
        path.write_bytes(gzip.compress(text.encode()) if "gz" in path.name else text.encode())
        return path

    return save


def records(**columns):
    return pd.DataFrame(ROWS | columns, dtype=object).to_dict("records")


@pytest.mark.parametrize("index", [None, [7, 3, 5, -1], [*"wxyz"]])
@pytest.mark.parametrize("orient", [None, "split", "index", "table", "records"])
@pytest.mark.parametrize("indent", [0, 2])
def test_the_layouts_of_pandas(orient, index, indent, tmp_path):
    pd.DataFrame(ROWS, index).to_json(path := tmp_path / "a.json", orient=orient, indent=indent)
    assert cli(f"summary {path} {BOTH}").rows == EXPECTED


def test_pandas_columns_of_0_and_1_are_rows_and_not_indicators(tmp_path):
    (path := tmp_path / "a.json").write_text('{"y": {"0": 1, "1": 0}, "p": {"0": 1, "1": 1}}')
    assert cli(f"summary {path} --true y --pred p --metrics accuracy").rows == [
        {"n": 2, "accuracy": 0.5}
    ]


def test_a_field_that_is_not_read_may_hold_anything(saved):
    junk = [{"a": 1}, [1, "b"], "c", math.nan]
    meta = [{"g": g, "input": each} for g, each in zip(ROWS["g"], junk, strict=True)]
    path = saved(records(input=junk, meta=meta))
    assert cli(f"summary {path} {BOTH}").rows == EXPECTED
    assert cli(f"summary {path} --true y --pred p").rows[0]["accuracy"] == 0.75
    by_field = cli(f"summary {path} --true y --pred p --by meta.g").rows
    assert [(row["g"], row["accuracy"]) for row in by_field] == [("a", 0.5), ("b", 1)]
    assert "column 'input' of" in cli(f"summary {path} {BOTH} --by input").err


def test_nan_is_missing_and_infinity_is_a_number(saved):
    path = saved(records(s=[math.inf, 0.36, 0.2, -math.inf], g=["a", "a", "b", math.nan]))
    assert cli(f"summary {path} {BOTH}").rows == EXPECTED
    assert [row["g"] for row in cli(f"summary {path} {BOTH} --by g").rows] == ["a", "b", None]


@pytest.mark.parametrize("scores", [["0.9", "0.36", "0.2", "0.1"], [0.9, "0.36", 0.2, 0]])
def test_a_score_may_be_written_as_text(saved, scores):
    assert cli(f"summary {saved(records(s=scores))} {BOTH}").rows == EXPECTED
    line = f"summary {saved(records(s=scores))} --true y --metrics accuracy"
    assert cli(f"{line} --pred 's>=0.5'").rows == [{"n": 4, "accuracy": 0.75}]
    assert cli(f"{line} --pred p --where 's < 0.3'").rows == [{"n": 2, "accuracy": 1}]
    assert "must hold numbers" in cli(f"summary {saved(records(s=[*'abcd']))} {BOTH}").err


def test_types_that_change_far_into_a_file(tmp_path):
    rows = [{"y": 1, "p": 1, "s": 1, "pad": "x" * 1000}] * 2000 + [{"y": 0, "p": 1, "s": 0.5}]
    (path := tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    assert cli(f"summary {path} {BOTH}").rows == [
        {"n": 2001, "accuracy": 2000 / 2001, "roc_auc": 1}
    ]


@pytest.mark.parametrize("last", [1.0, True, "x"])
def test_a_long_file_of_lines_is_typed_as_a_whole(last, tmp_path):
    row = {"y": 1, "p": 1, "g": 1, "pad": "x" * 1000}
    rows = [row] * 1100 + [row | {"g": 0.5}] + [row] * 1100 + [row | {"g": last}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "a.json").write_text(json.dumps(rows))
    lines, array = (
        cli(f"counts {file} --true y --pred p --by g").rows for file in tmp_path.iterdir()
    )
    assert lines == array
    assert max(row["n"] for row in lines) >= 2200


def test_a_number_that_is_too_large_is_not_lost(saved):
    done = cli(f"counts {saved(records(g=[1, 2, 2**130, 2**131]))} --true y --pred p --by g")
    assert "write its values in quotes" in done.err


def test_a_broken_line_is_numbered(tmp_path):
    row = json.dumps({"y": 1, "p": 1, "pad": "x" * 1000}) + "\n"
    (path := tmp_path / "a.jsonl").write_text(row * 1500 + '\n{"y": 1, "p\n' + row)
    assert """on line 1502, near '{"y": 1, "p'""" in cli(f"counts {path} --true y --pred p").err
