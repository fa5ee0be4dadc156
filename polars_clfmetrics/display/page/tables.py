"""Tables as HTML. Polars writes their rows, since a page can have a hundred thousand."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from polars_clfmetrics.display.results import left_out
from polars_clfmetrics.display.text import UNDEFINED, shown, title

MOST_ROWS = 5000
SMALL = 30
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


class Column(NamedTuple):
    head: str
    # The whole cell, as HTML.
    cell: pl.Expr
    is_text: bool = False


class Table(NamedTuple):
    columns: Sequence[Column]
    body: Markup
    size: int
    note: str = ""


def escaped(text: pl.Expr) -> pl.Expr:
    """For the content of an element. No text of the user's goes into an attribute."""
    return text.str.replace_many(_ESCAPES)


def words(head: str, text: pl.Expr, detail: pl.Expr | None = None) -> Column:
    inner = _with_detail(escaped(text), None if detail is None else escaped(detail))
    return Column(head, '<td class="text">' + inner + "</td>", is_text=True)


def numbers(
    table: pl.DataFrame, name: str, head: str = "", detail: pl.Expr | None = None
) -> Column:
    """Under each stands the `detail` if there is one, or else its interval."""
    text, interval = shown(table, name)
    if name in ("n", "support") and table.schema[name].is_integer():
        interval = pl.when(pl.col(name) < SMALL).then(pl.lit("few rows"))
    elif name == "support":
        head = head or "Weight"
    under = interval if detail is None else pl.coalesce(escaped(detail), interval)
    text = text.replace(UNDEFINED, f"<i>{UNDEFINED}</i>")
    return Column(head or title(name), "<td>" + _with_detail(text, under) + "</td>")


def _with_detail(text: pl.Expr, detail: pl.Expr | None) -> pl.Expr:
    return text if detail is None else text + ("<small>" + detail + "</small>").fill_null("")


def _row(columns: Sequence[Column]) -> pl.Expr:
    return pl.concat_str(pl.lit("<tr>"), *(column.cell for column in columns), pl.lit("</tr>"))


def table_of(rows: pl.DataFrame, columns: Sequence[Column], which: str = "first rows") -> Table:
    kept = rows.head(MOST_ROWS)
    body = kept.lazy().select(_row(columns).str.join()).collect().item()
    return Table(columns, Markup(body), kept.height, left_out(MOST_ROWS, rows.height, which))


def tables_of(rows: pl.DataFrame, place: str, columns: Sequence[Column]) -> dict[int, Table]:
    """A table for each value of the column `place`."""
    written = rows.lazy().select(place, row=_row(columns)).collect()
    row = pl.col("row").head(MOST_ROWS).str.join()
    return {
        number: Table(
            columns, Markup(body), min(size, MOST_ROWS), left_out(MOST_ROWS, size, "first rows")
        )
        for number, body, size in written.group_by(place).agg(row, pl.len()).iter_rows()
    }
