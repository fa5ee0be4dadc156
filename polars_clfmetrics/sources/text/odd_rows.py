"""Lines that may not be rows: titles, units, a repeated header, totals, footers.

A line is set aside only when it cannot be data, as with text in a column of numbers, and a note
says so. One that could be either is refused by its number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_clfmetrics.errors import InputError, listing, notes
from polars_clfmetrics.sources.parse import MISSING, as_number
from polars_clfmetrics.sources.text.delimited import Text
from polars_clfmetrics.threads import cached_property

_UNIT = r"^([-–%]|\(.*\)|\[.*\])$"
_TOTAL = r"(?i)^\s*((.+ |sub)?totals?|sum):?\s*$"
_SUBTOTAL = r"(?i)^(?:grand|sub|(.+)) totals?:?$"
_MOST_TOTALS = 10_000
Record = dict[str, Any]


def is_blank() -> pl.Expr:
    blank = pl.all_horizontal(pl.col(r"^\d+$").str.contains(r"\S").not_().fill_null(True))
    # Most records begin with a visible ASCII character, which spares them the search.
    return pl.when(pl.col("0") >= "!", pl.col("0") < "\x7f").then(False).otherwise(blank)


def may_be_odd(text: Text) -> pl.Expr:
    """A cheap test of each record. Only a file that meets it, or `names_columns`, is searched."""
    return (_is_total() | _is_alone(text) | _spans_lines(text)).fill_null(False)


def names_columns(text: Text, fields: pl.Expr) -> pl.Expr:
    """Whether each field holds a column's name, perhaps after a byte order mark."""
    if text.dialect.no_header or not text.positions:
        return pl.lit(False)
    names = "|".join(pl.escape_regex(name) for name in text.header.names if name)
    return pl.all_horizontal(fields.str.contains(f'(?i)^[\ufeff\\s"]*({names})[\\s"]*$'))


def set_aside(text: Text, labels: Sequence[str], nulls: str, *, any_odd: bool) -> list[int]:
    """The numbers of the records that are not rows. `labels` names the columns of classes."""
    positions = [str(text.positions[name]) for name in labels if name in text.positions]
    judge = _Judge(text, list(dict.fromkeys(positions)), nulls)
    with text.reading():
        judge.titles()
        odd = {"a row of units": judge.units()}
        if any_odd:
            judge.refuse_swallowed_rows()
            odd["the header again"] = judge.headers()
            odd["a total"] = judge.totals()
            taken = {record["row"] for records in odd.values() for record in records}
            odd["a footer"] = [record for record in judge.footers() if record["row"] not in taken]
    for what, records in odd.items():
        if records:
            _note(text, [record["line"] for record in records], what)
    return [record["row"] for records in odd.values() for record in records]


def refuse_rows_without_labels(text: Text, labels: Sequence[str]) -> None:
    """Where labels are sets, an empty field is a set too, so `,` alone may be a row."""
    separator = text.header.separator
    if {text.positions.get(name) for name in labels} >= {*range(text.width)}:
        for number, line in text.lines():
            if separator in line and not any(text.split(line)):
                raise _ambiguous(text, number, "an empty row", "write no labels as []")


@dataclass
class _Judge:
    text: Text
    labels: list[str]
    nulls: str

    def titles(self) -> None:
        text = self.text
        titles = {i + 1: text.split(line) for i, line in enumerate(text.head[: text.header.start])}
        for line, fields in titles.items():
            record = {str(position): field for position, field in enumerate(fields)}
            if len(fields) == text.width and any(fields) and self._could_be_a_row(record):
                raise _ambiguous(text, line, "a title", "move it below the header")
        if lines := [line for line, fields in titles.items() if any(fields)]:
            _note(text, lines, "text above the header")

    def units(self) -> list[Record]:
        if not self._starts_with_units or self._plain.head(1).collect().is_empty():
            return []
        (record,) = self._records(pl.col("row") == 0)
        filled = [position for position in self.labels if record[position]]
        if filled and self._classes.str.contains(_UNIT).any():
            return []  # the classes are written so
        # A sign alone may be a class beside numbers, so it proves nothing in a column of classes.
        signs = {position: None for position in filled if len(record[position]) == 1}
        if self._has_text(record | signs):
            return [record]
        if filled:
            raise _ambiguous(self.text, record["line"], "a row of units", "move it further down")
        return []

    def headers(self) -> list[Record]:
        names = [name.casefold() for name in self.text.header.names]
        columns = pl.col(self._positions)
        has_number = pl.any_horizontal(as_number(columns).is_not_null() & ~columns.is_in(names))
        # Classes may be named like columns. A number beside unknown classes may be an index.
        known = (pl.col(position).is_in(self._classes.implode()) for position in self.labels)
        is_row = has_number & pl.any_horizontal(self._classes.is_empty(), *known)
        repeats = []
        for record in self._records(_is_header(self.text) & ~is_row.fill_null(False)):
            fields = [(record[position] or "").casefold() for position in self._positions]
            if self._has_text(record):
                if any(
                    fields[position] != names[position] for position in self.text.positions.values()
                ):
                    raise InputError(
                        f"line {record['line']} of {self.text.file.name!r} is a header with the "
                        "columns in another order; keep the files apart, and name each"
                    )
                repeats.append(record)
            elif len({*filter(None, fields)} & {*names}) >= min(2, len(names)):
                raise _ambiguous(
                    self.text, record["line"], "the header again", "rename the columns"
                )
        return repeats

    def totals(self) -> list[Record]:
        others = [position for position in self.labels if position != "0"]
        others = others or [str(position) for position in self.text.positions.values() if position]
        if not others:
            return []
        # A spreadsheet names a subtotal after its group. Other text may just end in "total".
        groups = self._plain.select(pl.col("0").unique()).collect().to_series().implode()
        group = pl.col("0").str.extract(_SUBTOTAL)
        is_total = _is_total() & (group.is_null() | group.is_in(groups))
        words: dict[str, list[Record]] = {}
        for record in self._records(is_total, most=_MOST_TOTALS):
            words.setdefault(record["0"], []).append(record)
        totals = [total for records in words.values() for total in self._totals_in(records, others)]
        if totals and self.nulls != "drop":
            raise InputError(
                f"line {totals[0]['line']} of {self.text.file.name!r} is a 'Total' row, whose "
                "labels are missing or are sums; remove it, or pass --nulls drop"
            )
        return totals

    def _totals_in(self, records: list[Record], others: list[str]) -> list[Record]:
        """Of records that start with one word, such as "Total": all, or none if it is a value."""
        is_row = [self._has_classes(record, others) for record in records]
        adds_up = len(records) == 1 and self._adds_up(records[0])
        if any(is_row) and not adds_up:
            return []
        for record in records:
            if any(record[position] for position in others) and (any(is_row) or not adds_up):
                raise _ambiguous(self.text, record["line"], "a total", f"rename {record['0']!r}")
        return records

    def _has_classes(self, record: Record, positions: list[str]) -> bool:
        """Whether these fields hold what rows hold. One class of text is enough to show that."""
        known = [
            self._is_known(record, position) or record[position] == record["0"]
            for position in positions
        ]
        is_text = {*positions}.isdisjoint(self._numbers)
        return any(known) or not len(self._classes) if is_text else all(known)

    def footers(self) -> list[Record]:
        """Lines of one field, after the last row. By default their missing labels are an error."""
        if self.nulls == "raise" or not self._records(_is_alone(self.text), most=1):
            return []
        separator = self.text.header.separator
        last = max((n for n, line in self.text.lines() if separator in line), default=0)
        is_new = ~pl.col("0").is_in(self._plain.select("0").unique().collect()["0"].implode())
        can_be_text = _is_text(pl.col("0")) if "0" in self._numbers else is_new
        records = self._records(_is_alone(self.text) & (pl.col("line") > last) & can_be_text)
        if records and self.nulls == "wrong":
            raise _ambiguous(
                self.text, records[0]["line"], "a footer", f"end it with {separator!r}"
            )
        return records

    def refuse_swallowed_rows(self) -> None:
        """Two stray quotes make one value of all that lies between them."""
        text, separator = self.text, self.text.header.separator
        fields = pl.col("fields")
        labels = [
            fields.list.get(int(position), null_on_oob=True).str.strip_chars()
            for position in self.labels
        ]
        is_row = fields.list.len() == text.width
        if labels and separator != "\t":  # a tab is rare within a value, but a comma is not
            has_class = pl.any_horizontal(label.is_in(self._classes.implode()) for label in labels)
            is_row &= has_class | pl.all_horizontal(as_number(c).is_not_null() for c in labels)
        swallowing = (
            self._numbered.filter("spans_lines")
            .select("line", fields=pl.col("written").str.split("\n"))
            .explode("fields")
            .filter(fields.str.contains(r"\S"))
            .with_columns(fields.str.split(separator))
            .group_by("line")
            .agg(rows=is_row.sum())
            .filter(pl.col("rows") > 1)
            .collect()
        )
        if swallowing.height and text.width > 1:
            raise InputError(
                f"a quote on line {swallowing['line'].min()!r} of {text.file.name!r} takes in "
                "further lines that could be rows; pass --no-quotes if a quote is just text, or "
                "--quotes if the value does span lines"
            )

    @property
    def _positions(self) -> list[str]:
        return [str(position) for position in range(self.text.width)]

    @cached_property
    def _numbered(self) -> pl.LazyFrame:
        """Every record, trimmed, with its `row` and the `line` that it starts on."""
        fields = pl.col(self._positions)
        breaks = pl.sum_horizontal(fields.str.count_matches("\n", literal=True)).cast(pl.Int64)
        line = self.text.header.stop + 1 + pl.col("row") + breaks.cum_sum() - breaks
        written = pl.concat_str(fields.fill_null(""), separator=self.text.header.separator)
        trimmed = fields.str.strip_chars().str.strip_prefix("\ufeff")
        return (
            self.text.records()
            .with_row_index("row")
            .with_columns(line=line, spans_lines=_spans_lines(self.text), written=written)
            .with_columns(pl.when(trimmed != "").then(trimmed))
        )

    @cached_property
    def _starts_with_units(self) -> bool:
        text = self.text
        below = [] if text.dialect.no_header else text.head[text.header.stop :][:1]
        fields = [field for line in below for field in text.split(line) if field]
        return bool(fields) and pl.Series(fields).str.contains(_UNIT).all()

    @cached_property
    def _plain(self) -> pl.LazyFrame:
        """The records that are rows beyond doubt."""
        odd = _is_total() | _is_header(self.text) | _is_alone(self.text) | is_blank()
        odd |= (pl.col("row") == 0) & self._starts_with_units
        return self._numbered.filter(~odd.fill_null(False))

    @cached_property
    def _numbers(self) -> list[str]:
        """The columns of numbers, or of Booleans."""
        columns = pl.col(self._positions)
        is_numeric = ~_is_text(columns).any() & (~columns.is_in(MISSING)).any()
        numeric = [c.name for c in self._plain.select(is_numeric).collect() if c.item()]
        # The columns of classes share their values, so text in one is possible in all.
        return (
            numeric
            if {*numeric} >= {*self.labels}
            else [p for p in numeric if p not in self.labels]
        )

    @cached_property
    def _classes(self) -> pl.Series:
        distinct = self._plain.select(pl.col(self.labels).unique().implode()).collect()
        return pl.concat(
            [pl.Series(dtype=pl.String), *(c.explode() for c in distinct)]
        ).drop_nulls()

    def _records(self, which: pl.Expr, most: int | None = None) -> list[Record]:
        return self._numbered.filter(which).drop("written").slice(0, most).collect().to_dicts()

    def _has_text(self, record: Record) -> bool:
        values = pl.Series([record[position] for position in self._numbers], dtype=pl.String)
        return bool(pl.select(_is_text(pl.lit(values)).any()).item())

    def _could_be_a_row(self, record: Record) -> bool:
        is_known = all(self._is_known(record, position) for position in self.labels)
        return is_known and not self._has_text(record)

    def _is_known(self, record: Record, position: str) -> bool:
        """Whether the field holds what rows hold there."""
        if position in self.labels:
            return record[position] is not None and record[position] in self._classes
        return record[position] is not None

    def _adds_up(self, record: Record) -> bool:
        filled = [position for position in self._numbers if record[position] and position != "0"]
        if not filled:
            return False
        sums = self._plain.select(as_number(pl.col(filled)).sum()).collect().row(0)
        stated = pl.select(as_number(pl.lit(pl.Series([record[position] for position in filled]))))
        pairs = zip(sums, stated.to_series().fill_null(math.nan), strict=True)
        return all(math.isclose(total, value, rel_tol=1e-3) for total, value in pairs)


def _is_total() -> pl.Expr:
    return pl.col("0").str.contains(_TOTAL)


def _is_header(text: Text) -> pl.Expr:
    return names_columns(text, pl.col([str(position) for position in {*text.positions.values()}]))


def _is_alone(text: Text) -> pl.Expr:
    others = (pl.col(str(position)).is_null() for position in range(1, text.width))
    return pl.all_horizontal(text.width > 1, pl.col("0").is_not_null(), *others)


def _spans_lines(text: Text) -> pl.Expr:
    # The user may have said what a quote means. Without one, no value can hold a line break.
    if text.dialect.quotes is not None or not text.has_quote:
        return pl.lit(False)
    return pl.any_horizontal(pl.col(r"^\d+$").str.contains("\n", literal=True))


def _is_text(text: pl.Expr) -> pl.Expr:
    """Whether a value is there, and is neither a number, a Boolean nor a mark for a missing one."""
    is_word = text.is_in(MISSING) | text.str.to_lowercase().is_in(["true", "false", ""])
    return (as_number(text).is_null() & ~is_word).fill_null(False)


def _note(text: Text, lines: Sequence[int], what: str) -> None:
    noun = "line" if len(lines) == 1 else "lines"
    notes.info("set aside %s %s of %r, as %s", noun, listing(lines), text.file.name, what)


def _ambiguous(text: Text, line: int, what: str, if_data: str) -> InputError:
    return InputError(
        f"line {line} of {text.file.name!r} could be {what} or data; "
        f"delete it, or if it is data, {if_data}"
    )
