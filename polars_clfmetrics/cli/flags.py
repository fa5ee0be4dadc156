"""Every command-line option, declared once. A command has those that its method takes."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import typer

from polars_clfmetrics import InputError
from polars_clfmetrics.inference.estimate import Inference


class Flag(NamedTuple):
    name: str
    annotation: Any
    # Whether it takes one value. It is still gathered as a list, so that a second can be refused.
    is_single: bool


def _option(name: str, kind: Any, metavar: str | None, text: str) -> Flag:
    is_single = kind not in (bool, list[str])
    make_enum: Any = StrEnum
    if get_origin(kind) is Literal:  # Typer has no lists of these
        metavar = "|".join(get_args(kind))
        kind = make_enum("Choice", {value: value for value in get_args(kind)})
    gathered: Any = list[kind] if is_single else kind
    option = typer.Option(name, metavar=metavar, help=text)
    return Flag(name, Annotated[gathered | None, option], is_single)


def _column(name: str, text: str, *, many: bool = False) -> Flag:
    return _option(name, list[str] if many else str, "COL", text)


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with the value of each."""
    given = {key: value for key, value in flags.items() if value is not None}
    for key, values in given.items():
        if FLAGS[key].is_single:
            if len(values) > 1:
                raise InputError(f"{FLAGS[key].name} takes one value, and is given {len(values)}")
            given[key] = values[0].value if isinstance(values[0], StrEnum) else values[0]
    return given


FILES = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="Parquet (files, folders, globs, s3://), CSV, TSV, JSON, JSON Lines or Arrow IPC.",
        show_default=False,
    ),
]

# Keyed by the Python parameter that each one fills, or by a name of its own.
# fmt: off
FLAGS = {
    "y_true": _column("--true", "The true labels. Repeat it for indicator columns.", many=True),
    "y_pred": _column("--pred", "The predicted labels, or indicators.", many=True),
    "y_score": _column("--score", "The scores. For many classes, repeat CLASS=COL.", many=True),
    "baseline": _column(
        "--baseline", "The current model's labels, or scores as in --score.", many=True
    ),
    "candidate": _column("--candidate", "The same for the new model.", many=True),
    "models": _column(
        "--model", "A model's labels or scores, or MODEL:CLASS=COL. Repeatable.", many=True
    ),
    "time": _column("--time", "The date or time of each row."),
    "after": _option("--after", str, "SQL", "The condition that selects the later rows."),
    "by": _column("--by", "A slice key. Repeatable.", many=True),
    "groups": _column("--group", "A column that defines the groups. Repeatable.", many=True),
    "features": _column("--feature", "A column that describes the rows. Repeatable.", many=True),
    "cluster": _column(
        "--cluster", "Rows that share it are not independent. Twice for two ways.", many=True
    ),
    "weight": _column("--weight", "Sample weights."),
    "count": _column("--count", "How many rows each row stands for, in stored counts."),

    "threshold": _option("--threshold", float, "T", "Without --pred: positive if --score >= T."),
    "metrics": _option("--metrics", list[str], "A,B", "The metrics, in the order wanted."),
    "per_class": _option("--per-class", bool, None, "A row for each class too."),
    "metric": _option("--metric", str, "NAME", "The one metric to examine."),
    "labels": _option("--labels", list[str], "A,B", "The classes to show and average, in order."),
    "positive": _option("--positive", str, "CLASS", "The positive class, if not 1 or true."),
    "margins": _option("--margins", bool, None, "Add every roll-up of the keys."),
    "nulls": _option("--nulls", Literal["raise", "drop", "wrong"], None,
                     "For missing values. 'wrong' counts a missing prediction as an error."),
    "zero_division": _option("--zero-division", float, "0|1|nan", "Replaces undefined values."),
    "confidence": _option("--confidence", float, "LEVEL", "The level of the intervals, as 0.95."),
    "method": _option("--method", Inference, None, "Of the intervals and tests."),
    "normalize": _option("--normalize", Literal["true", "pred", "all"], None, "Show shares."),
    "reference": _option("--reference", list[str], "REF",
                         "largest, highest, overall, or COL=VALUE (repeatable)."),
    "min_size": _option("--min-size", float, "N", "Rows, or a share such as 0.02."),
    "depth": _option("--depth", int, "N", "The most conditions in a slice."),
    "top": _option("--top", int, "N", "The most findings."),
    "alpha": _option("--alpha", float, "P", "The chance of any false finding or alert."),
    "horizon": _option("--horizon", int, "N", "How many windows in a row --alpha is for."),
    "every": _option("--every", str, "LENGTH", "From one window to the next, as 1d or 1w."),
    "period": _option("--period", str, "LENGTH", "Of each window, if they roll, as 28d."),
    "reference_period": _option("--reference-period", str, "START,END",
                                "The times that are taken as normal. The end is left out."),
    "until": _option("--until", str, "TIME", "Watch up to this time, which is left out."),
    "thresholds": _option("--thresholds", list[str], "N|A,B",
                          "How many thresholds from 0 to 1, or which. By default, every score."),
    "maximize": _option("--maximize", str, "GOAL", "A metric, or SQL over metrics. By default f1."),
    "minimize": _option("--minimize", str, "GOAL", "A metric, or SQL such as '5 * fn + fp'."),
    "where": _option("--subject-to", str, "SQL", "A constraint, such as 'precision >= 0.9'."),
    "bins": _option("--bins", list[str], "N|A,B", "How many bins, or their edges."),
    "strategy": _option("--strategy", Literal["uniform", "quantile"], None, "How bins are cut."),
    "title": _option("--title", str, "TEXT", "The page's heading."),
    "notes": _option("--note", list[str], "TEXT", "A paragraph for the page. Repeatable."),
    "require": _option("--require", list[str], "SQL",
                       "Exit 1 unless every result row meets this. Repeatable."),
    "require_where": _option("--require-where", str, "SQL",
                             "Check only such result rows, and exit 1 if there are none."),

    "filter": _option("--where", list[str], "SQL", "Read only such rows. Repeatable."),
    "format": _option("--format", Literal["table", "csv", "json", "parquet"], None,
                      "By default, what the --output name ends in, or a table."),
    "output": _option("--output", str, "PATH", "Write to this file, atomically."),
    "encoding": _option("--encoding", str, "NAME", "Of text files if not UTF-8, as cp1252."),
    "separator": _option("--separator", str, "CHAR", "Between fields, if not , ; | or a tab."),
    "no_header": _option("--no-header", bool, None, "Name the columns column_1, column_2, ..."),
    "quotes": _option("--quotes/--no-quotes", bool, None,
                      'Whether " encloses values, or is just text.'),
    "label_separator": _option("--label-separator", str, "TEXT",
                               "Between several labels in one value. '' keeps values whole."),
    "date_format": _option("--date-format", str, "FORMAT", "Of ambiguous dates, as %d/%m/%Y."),
    "time_zone": _option("--time-zone", str, "ZONE",
                         "Whose days to use for times with an offset or a zone, as Europe/Paris."),
    "keep_case": _option("--keep-case", bool, None, "Accept values that differ only in spelling."),
    "dask": _option("--dask", str, "ADDRESS", "Read Parquet on this Dask scheduler."),
}
# fmt: on
