"""The tables of classes, for all rows and for each slice."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_clfmetrics.display.page import tables
from polars_clfmetrics.display.page.tables import Column, Table
from polars_clfmetrics.display.page.words import shown
from polars_clfmetrics.display.results import Result
from polars_clfmetrics.display.text import as_text, count, texts
from polars_clfmetrics.evaluation.classes import cast_labels, common_dtype
from polars_clfmetrics.methods.counts import MISSING

# The number of the slice that each row is in.
PLACE = "place:"
_MOST_PAIRS = 10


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
