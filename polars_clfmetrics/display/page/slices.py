"""The table of slices, and the details of each, such as its classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.display.page import tables
from polars_clfmetrics.display.page.gaps import NAME
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.tables import Column, Table
from polars_clfmetrics.display.results import Result
from polars_clfmetrics.display.text import as_text, count, shown, texts
from polars_clfmetrics.evaluation.classes import cast_labels, common_dtype
from polars_clfmetrics.methods.counts import MISSING

# Slices have their details in the page until those come to so many rows of classes.
MOST_CLASS_ROWS = 120_000
# The number of the slice that each row is in.
PLACE = "place:"
_MOST_PAIRS = 10


class Panel(NamedTuple):
    name: str
    tables: dict[str, Table]


def slice_rows(found: Findings) -> tuple[pl.DataFrame, list[str]]:
    """A numbered and named row for each slice, and its metrics. Of too many, the weakest lead."""
    rows = found.sliced["summary"]
    metrics = Result(rows, found.keys).metrics()
    if "score_summary" in found.sliced:
        scores = found.sliced["score_summary"]
        metrics += Result(scores, found.keys).metrics()
        rows = rows.join(
            scores.drop("n"), found.keys, "left", nulls_equal=True, maintain_order="left"
        )
    rows = rows.with_columns(found.names(rows).alias(NAME))
    classes = found.sliced["report"].height if found.has_truth else 0
    if rows.height > tables.MOST_ROWS or classes > MOST_CLASS_ROWS:
        rows = rows.sort(f"{metrics[0]}_high", nulls_last=True, maintain_order=True)
    return rows.with_row_index(PLACE), metrics


def slice_table(rows: pl.DataFrame, metrics: list[str]) -> Table:
    columns = [tables.numbers(rows, name) for name in ("n", *metrics)]
    return tables.table_of(rows, [tables.words("Slice", pl.col(NAME)), *columns], "weakest slices")


def panels(found: Findings, rows: pl.DataFrame) -> Iterator[Panel]:
    def numbered(table: pl.DataFrame, slices: pl.DataFrame) -> pl.DataFrame:
        keys = slices.select(pl.selectors.by_name(*found.keys, PLACE))
        joined = table.join(keys, found.keys, nulls_equal=True, maintain_order="left")
        return joined.drop(pl.selectors.by_name(found.keys))

    sizes = numbered(found.sliced["report"], rows)[PLACE].value_counts(name="size").sort(PLACE)
    fitting = int((sizes["size"].cum_sum() <= MOST_CLASS_ROWS).sum())
    rows = rows.head(min(fitting, tables.MOST_ROWS))
    kinds = ("report", "confusion_matrix", "counts")
    made = class_tables({k: numbered(found.sliced[k], rows) for k in kinds if k in found.sliced})
    for place, name in enumerate(rows[NAME]):
        yield Panel(name, {title: each[place] for title, each in made.items() if place in each})


def whole_panel(found: Findings) -> dict[str, Table]:
    made = class_tables(
        {k: t.with_columns(pl.lit(0).alias(PLACE)) for k, t in found.overall.items()}
    )
    return {title: each[0] for title, each in made.items() if each}


def confused(counts: pl.DataFrame, within: Sequence[str]) -> pl.DataFrame:
    """The most common errors, with the classes as text."""
    truth, pred = counts["y_true"], counts["y_pred"]
    dtype = common_dtype([(column.name, column.dtype) for column in (truth, pred)])
    errors = counts.filter(cast_labels(truth, dtype).ne_missing(cast_labels(pred, dtype)))
    errors = errors.sort(
        "weight" if "weight" in counts else "n", descending=True, maintain_order=True
    )
    is_common = pl.int_range(pl.len()) < _MOST_PAIRS
    errors = errors.filter(is_common.over(within) if within else is_common)
    said = (
        pl.when(pl.col("y_pred").is_null()).then(pl.lit(MISSING)).otherwise(texts(errors["y_pred"]))
    )
    return errors.with_columns(y_true=texts(errors["y_true"]), y_pred=said)


def class_tables(found: Mapping[str, pl.DataFrame]) -> dict[str, dict[int, Table]]:
    """By their titles and slices, from tables that have `PLACE` and no other key."""
    report = found["report"]
    metrics = Result(report, [PLACE]).metrics()
    report = report.with_columns(label=texts(report["label"]))
    columns = [tables.numbers(report, name) for name in ("support", *metrics)]
    made = {
        "Each class": tables.tables_of(
            report, PLACE, [tables.words("Class", pl.col("label")), *columns]
        )
    }
    if "confusion_matrix" in found:
        made["Confusion matrix"] = _matrices(found["confusion_matrix"])
    if "counts" in found and report["label"].n_unique() > 2:
        pairs = confused(found["counts"], [PLACE])
        columns = [
            tables.words("True class", pl.col("y_true")),
            tables.words("Predicted as", pl.col("y_pred")),
        ]
        columns += [
            tables.numbers(pairs, name, detail=pl.lit(""))
            for name in ("n", "weight")
            if name in pairs
        ]
        made["Most confused pairs"] = tables.tables_of(pairs, PLACE, columns)
    return made


def _matrices(matrix: pl.DataFrame) -> dict[int, Table]:
    """Each cell is tinted by its share of its row."""
    classes = [name for name in matrix.columns if name not in (PLACE, "y_true")]
    matrix = matrix.with_columns(y_true=texts(matrix["y_true"]))
    total = pl.sum_horizontal(pl.selectors.by_name(classes))

    def column(name: str) -> Column:
        value = pl.selectors.by_name(name).as_expr()
        text = count(value) if matrix.schema[name].is_integer() else shown(matrix, name)[0]
        tint = (value / total).fill_nan(0).round(2).fill_null(0)
        cell = pl.format('<td class="tinted" style="--tint:{}">{}</td>', tint, text.fill_null(""))
        return Column(as_text(name), cell)

    head = tables.words("True class ↓, predicted →", pl.col("y_true"))
    return tables.tables_of(matrix, PLACE, [head, *map(column, classes)])
