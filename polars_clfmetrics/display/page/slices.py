"""The table of slices, and the details of each."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from polars_clfmetrics.display.page import tables
from polars_clfmetrics.display.page.classes import PLACE, class_tables
from polars_clfmetrics.display.page.gaps import NAME
from polars_clfmetrics.display.page.request import Findings
from polars_clfmetrics.display.page.tables import Table
from polars_clfmetrics.display.results import Result

# Slices have their details in the page until those come to so many rows of classes.
MOST_CLASS_ROWS = 120_000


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
