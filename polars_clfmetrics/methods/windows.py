"""Windows of time, as `group_by_dynamic` lays them.

Rows are counted by grain: a span of time, such as a day, that no window's edge cuts. Polars lays
the windows over one moment from each grain, so a window is a span of grains.
"""

import math
import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, Index
from polars_clfmetrics.errors import Example, Message, Option, check_limit, refusal
from polars_clfmetrics.inputs.fields import Field

Duration: TypeAlias = str | timedelta
Time: TypeAlias = date | datetime | str | int
MOST_GRAINS = 10_000_000
# In a row. That is 274 years of days, or 69 days of minutes.
MOST_EMPTY_WINDOWS = 100_000

_SECOND = 10**9
_DAY = 86_400 * _SECOND
# In nanoseconds. A unit of the calendar is some whole days, however long they are.
_FIXED = {"ns": 1, "us": 10**3, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND, "h": 3600 * _SECOND}
_CALENDAR = ("d", "w", "mo", "q", "y")
_LENGTHS = _FIXED | {"d": _DAY}
_PART = r"(\d+)(ns|us|ms|mo|[smhdwqyi])"
# Every time zone lies a multiple of this from UTC.
_ZONE_STEP = 900 * _SECOND


class Windows(NamedTuple):
    """For each window: its name, its edges, and its span of grains, the last left out."""

    name: pl.Series
    start: pl.Series
    end: pl.Series
    first: Array
    stop: Array

    @property
    def depth(self) -> int:
        """The most windows that one grain is in."""
        following = np.searchsorted(self.first, self.stop) - np.arange(len(self.first))
        return int(following.max(initial=1))

    def within(self, span: pl.Series) -> Array:
        """Which of them lie wholly between these two times."""
        return ((self.start >= span.head(1)) & (self.end <= span.tail(1))).to_numpy()

    def find(self, grains: Array, among: Index = slice(None)) -> tuple[Array, Array]:
        """Which of the grains lie in these windows, which do not overlap, and in which of them."""
        window = np.searchsorted(self.first[among], grains, "right") - 1
        stops = np.append(self.stop[among], np.iinfo(np.int64).min)  # the last is for −1
        inside = np.flatnonzero(grains < stops[window])
        return inside, window[inside]

    def spans_of(self, steps: "Windows") -> tuple[Array, Array]:
        """The first of the steps that lie wholly in each, and the one after the last."""
        first = np.searchsorted(steps.first, self.first)
        return first, np.maximum(np.searchsorted(steps.stop, self.stop, "right"), first + 1)

    def take(self, is_kept: Array) -> "Windows":
        name, start, end = (column.filter(is_kept) for column in (self.name, self.start, self.end))
        return Windows(name, start, end, self.first[is_kept], self.stop[is_kept])


@dataclass(frozen=True)
class Calendar:
    time: Field
    every: str
    period: str
    # The length of a grain, in the column's own ticks. None stands for a day of the calendar.
    ticks: int | None
    # The end of the time that is watched, as one edge.
    until: pl.Series | None = None
    # The last grain that starts before it.
    last_grain: int | None = None

    @classmethod
    def from_column(cls, time: Field, every: Duration, period: Duration | None) -> "Calendar":
        dtype = time.dtype
        if not (dtype.is_integer() or dtype in (pl.Date, pl.Datetime)):
            way_out = Example("parse it, as with str.to_datetime", "pass --date-format")
            fault = "{} is {}, and holds no dates, times or whole numbers; {}"
            raise refusal(fault, time.subject, dtype, way_out)
        durations = {"every": every, "period": every if period is None else period}
        parts = {role: _parts(role, length, time) for role, length in durations.items()}
        every, period = ("".join(f"{n}{unit}" for n, unit in length) for length in parts.values())
        both = [*parts["every"], *parts["period"]]
        if dtype.is_integer():
            return cls(time, every, period, math.gcd(*(n for n, _ in both)))
        if not isinstance(dtype, pl.Datetime) or all(unit in _CALENDAR for _, unit in both):
            return cls(time, every, period, None)
        lengths = [_DAY if unit in _CALENDAR else n * _FIXED[unit] for n, unit in both]
        grain = math.gcd(*lengths, _ZONE_STEP if dtype.time_zone else 0)
        if grain % _FIXED[dtype.time_unit]:
            raise refusal("{} is {}, which is too coarse for such windows", time.subject, dtype)
        return cls(time, every, period, grain // _FIXED[dtype.time_unit])

    def ending_at(self, until: object) -> "Calendar":
        if until is None:
            return self
        edge = self._edge("until", until)
        tick_before = (edge.to_physical() - 1).cast(edge.dtype)
        return replace(self, until=edge, last_grain=self._grain_at(tick_before))

    @property
    def grain(self) -> pl.Expr:
        """Each row's grain. What it stores is the grain's number."""
        expr, dtype, _ = self.time
        grain = self._grain_of(expr, dtype)
        if self.until is None or self.last_grain is None or dtype == pl.Date:
            return grain
        if self._grain_at(self.until) > self.last_grain:
            return grain
        # `until` cuts a grain, so the rows from then on are counted in the next.
        is_late = _ticks(expr, dtype) >= self.until.to_physical().item()
        return pl.when(is_late).then(self.last_grain + 1).otherwise(grain.cast(pl.Int64))

    def _grain_at(self, edge: pl.Series) -> int:
        return int(pl.select(self._grain_of(pl.lit(edge), edge.dtype).cast(pl.Int64)).item())

    def _grain_of(self, time: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if self.ticks is None:
            return time if dtype == pl.Date else time.dt.date()
        return _ticks(time, dtype) // self.ticks

    def lay(self, seen: Array) -> tuple[Windows, Windows]:
        """The windows over these grains, which are in order, and the steps of `every` over them.

        Unless the windows overlap, the two are the same.
        """
        if self.last_grain is not None and len(seen):
            seen = np.append(seen, self.last_grain)
        grains = range(seen[0], seen[-1] + 1) if len(seen) else range(0)
        if len(seen):
            way_out = self._without_strays(seen[[0, -1]], "the times run")
            check_limit(len(grains), MOST_GRAINS, "steps of time", way_out)
        steps = self._windows(grains, self.every)
        if len(gaps := np.diff(np.searchsorted(steps.stop, seen, "right")) - 1):
            way_out = self._without_strays(seen[gaps.argmax() :][:2], "there are no rows")
            check_limit(gaps.max(), MOST_EMPTY_WINDOWS, "empty windows in a row", way_out)
        windows = steps if self.period == self.every else self._windows(grains, self.period)
        if windows.depth == 1:
            return windows, windows
        # One that ran past the last step would hold fewer days, and hide a lasting change.
        return windows.take((windows.end <= steps.end.tail(1)).to_numpy()), steps

    def _without_strays(self, ends: Array, fault: str) -> Message:
        moments = self._moments(pl.Series(ends)).cast(pl.String)
        way_out = Message("filter out the stray times, or pass {until} or a longer {every}")
        return Message("{} from {} to {}; {}", fault, *moments, way_out)

    def _windows(self, grains: range, period: str) -> Windows:
        number = pl.int_range(grains.start, grains.stop, eager=True)
        grid = pl.DataFrame({"time": self._moments(number), "grain": number})
        laid = grid.group_by_dynamic(
            "time", every=self.every, period=period, include_boundaries=True
        )
        try:
            edges = laid.agg(first=pl.first("grain"), stop=pl.last("grain") + 1)
        except pl.exceptions.ComputeError as error:
            raise refusal("cannot lay windows of {every} {!r}: {}", self.every, error) from error
        start, end = (self._as_edges(edges[f"_{side}_boundary"]) for side in ("lower", "upper"))
        name = start.cast(self._name_dtype).alias("window")
        windows = Windows(name, start, end, edges["first"].to_numpy(), edges["stop"].to_numpy())
        return windows.take((start < end).to_numpy())  # clocks have skipped whole days

    def seasons(self, steps: Windows) -> Array:
        """From 0: the hour of a step that is under a day, or the weekday of one under a week."""
        parts = _parts("every", self.every, self.time)
        length = sum(n * _LENGTHS.get(unit, math.inf) for n, unit in parts)
        if length >= 7 * _DAY:
            return np.zeros(len(steps.start), int)
        return (steps.start.dt.hour() if length < _DAY else steps.start.dt.weekday() - 1).to_numpy()

    def span(self, period: object) -> pl.Series:
        """The two ends of the reference period, to compare with the edges of windows."""
        if not (isinstance(period, tuple | list) and len(period) == 2):
            raise refusal("{reference_period} must be a start and an end, got {!r}", period)
        ends = pl.concat([self._edge("reference_period", end) for end in period])
        if not (ends.head(1) < ends.tail(1)).item():
            raise refusal("{reference_period} must start before it ends, got {!r}", period)
        return ends

    @property
    def _name_dtype(self) -> pl.DataType:
        """That of the column, unless it is so narrow that a window could start outside it."""
        is_narrow = self.time.dtype in (pl.Int8, pl.Int16, pl.UInt8, pl.UInt16)
        return pl.Int64() if is_narrow else self.time.dtype

    @property
    def _edge_dtype(self) -> pl.DataType:
        dtype = self.time.dtype
        return pl.Int64() if dtype.is_integer() else pl.Datetime() if dtype == pl.Date else dtype

    def _moments(self, number: pl.Series) -> pl.Series:
        """Days are laid without their zone, as Polars misplaces one whose midnight is skipped."""
        if self.ticks is None:
            return number.cast(pl.Date)
        return (number * self.ticks).cast(self._edge_dtype)

    def _as_edges(self, moments: pl.Series) -> pl.Series:
        dtype = self._edge_dtype
        if isinstance(dtype, pl.Datetime) and self.ticks is None:
            return _from_clock(moments.cast(pl.Datetime(dtype.time_unit)), dtype.time_zone)
        return moments.cast(dtype)

    def _edge(self, role: str, moment: object) -> pl.Series:
        dtype = self._edge_dtype
        try:
            if not isinstance(dtype, pl.Datetime):
                if isinstance(moment, str | Integral):
                    return pl.Series([int(moment)], dtype=dtype)
            elif isinstance(moment, str | date | np.datetime64):
                return _in_zone(datetime.fromisoformat(str(moment)), dtype)
        except (ValueError, OverflowError, pl.exceptions.PolarsError):
            pass
        fault = "{} has {!r}, which is no time that {} of {} can hold"
        raise refusal(fault, Option(role), moment, self.time.subject, self.time.dtype)


def _ticks(time: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The unit is named, as the files of a dataset may each have their own."""
    ticks = time.dt.epoch(dtype.time_unit) if isinstance(dtype, pl.Datetime) else time
    return ticks.cast(pl.Int64)


def _in_zone(moment: datetime, dtype: pl.Datetime) -> pl.Series:
    """A time without a zone is one in the column's own."""
    if moment.tzinfo is None:
        edge = _from_clock(pl.Series([moment]), dtype.time_zone)
    elif dtype.time_zone is None:
        raise ValueError("the column has no zone")
    else:
        edge = pl.Series([moment.astimezone(UTC)]).dt.convert_time_zone(dtype.time_zone)
    return edge.cast(dtype)


def _from_clock(clock: pl.Series, zone: str | None) -> pl.Series:
    """When clocks in the zone first show these times, or would have, had they not jumped."""

    def zoned(times: pl.Series) -> pl.Series:
        return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    moments = zoned(clock)
    if moments.has_nulls():
        return moments.fill_null(zoned(clock.dt.offset_by("-24h")).dt.offset_by("24h"))
    return moments


def _parts(role: str, duration: Duration, time: Field) -> list[tuple[int, str]]:
    """`1d12h` as its numbers and units, each of which has to suit the column."""
    parts = []
    if isinstance(duration, timedelta) and duration > timedelta(0):
        parts = [(duration.days, "d"), (duration.seconds, "s"), (duration.microseconds, "us")]
    elif isinstance(duration, str) and re.fullmatch(f"({_PART})+", duration):
        parts = [(int(n), unit) for n, unit in re.findall(_PART, duration)]
    parts = [(n, unit) for n, unit in parts if n]
    examples: str | Message
    units, examples = [*_FIXED, *_CALENDAR], "'1h', '1d' or '1w'"
    if time.dtype.is_integer():
        as_dates = Example("convert it", "pass --date-format, as in %Y%m%d or %s")
        units, examples = ["i"], Message("'1i' or '100i', or if it holds times, {}", as_dates)
    elif time.dtype == pl.Date:
        units, examples = [*_CALENDAR], "'1d', '1w' or '1mo'"
    if not parts or any(unit not in units for _, unit in parts):
        fault = "{} is {!r}, but {} is {}; pass a length such as {}"
        raise refusal(fault, Option(role), duration, time.subject, time.dtype, examples)
    return parts
