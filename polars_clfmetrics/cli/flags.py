"""Every command-line option, declared once. A command has those that its method takes."""

from typing import Annotated, Any, Literal, NamedTuple

import typer


class Flag(NamedTuple):
    name: str
    annotation: Any


def _option(name: str, kind: Any, metavar: str | None, text: str) -> Flag:
    return Flag(name, Annotated[kind | None, typer.Option(name, metavar=metavar, help=text)])


def _column(name: str, text: str, *, many: bool = False) -> Flag:
    return _option(name, list[str] if many else str, "COL", text)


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
    "y_true": _column("--true", "The true labels."),
    "y_pred": _column("--pred", "The predicted labels."),
    "y_score": _column("--score", "The scores. For many classes, repeat CLASS=COL.", many=True),
    "baseline": _column("--baseline", "The current model's labels, or scores for roc_auc."),
    "candidate": _column("--candidate", "The new model's labels, or scores for roc_auc."),
    "by": _column("--by", "A slice key. Repeatable.", many=True),
    "groups": _column("--group", "A column that defines the groups. Repeatable.", many=True),
    "features": _column("--feature", "A column to search. Repeatable.", many=True),
    "weight": _column("--weight", "Sample weights."),
    "count": _column("--count", "How many rows each row stands for, in stored counts."),

    "threshold": _option("--threshold", float, "T", "Without --pred: positive if --score >= T."),
    "metrics": _option("--metrics", list[str], "A,B", "The metrics, in the order wanted."),
    "metric": _option("--metric", str, "NAME", "The metric to search on."),
    "labels": _option("--labels", list[str], "A,B", "The classes to show and average, in order."),
    "positive": _option("--positive", str, "CLASS", "The positive class, if not 1 or true."),
    "margins": _option("--margins", bool, None, "Add every roll-up of the keys."),
    "nulls": _option("--nulls", Literal["raise", "drop", "wrong"], None,
                     "For missing values. 'wrong' counts a missing prediction as an error."),
    "zero_division": _option("--zero-division", float, "0|1|nan", "Replaces undefined values."),
    "confidence": _option("--confidence", float, "LEVEL", "The level of the intervals, as 0.95."),
    "seed": _option("--seed", int, "N", "Seeds the intervals that are resampled."),
    "normalize": _option("--normalize", Literal["true", "pred", "all"], None, "Show shares."),
    "reference": _option("--reference", list[str], "REF",
                         "largest, highest, overall, or COL=VALUE (repeatable)."),
    "min_size": _option("--min-size", float, "N", "Rows, or a share such as 0.02."),
    "depth": _option("--depth", int, "N", "The most conditions in a slice."),
    "top": _option("--top", int, "N", "The most findings."),
    "alpha": _option("--alpha", float, "P", "The chance of a false finding."),
    "thresholds": _option("--thresholds", list[str], "N|A,B",
                          "How many thresholds from 0 to 1, or which. By default, every score."),
    "maximize": _option("--maximize", str, "GOAL", "A metric, or SQL over metrics. By default f1."),
    "minimize": _option("--minimize", str, "GOAL", "A metric, or SQL such as '5 * fn + fp'."),
    "where": _option("--subject-to", str, "SQL", "A constraint, such as 'precision >= 0.9'."),
    "bins": _option("--bins", list[str], "N|A,B", "How many bins, or their edges."),
    "strategy": _option("--strategy", Literal["uniform", "quantile"], None, "How bins are cut."),
    "title": _option("--title", str, "TEXT", "The page's heading."),
    "require": _option("--require", list[str], "SQL",
                       "Exit 1 unless every result row meets this. Repeatable."),
    "require_where": _option("--require-where", str, "SQL",
                             "Check only such result rows, and exit 1 if there are none."),

    "filter": _option("--where", list[str], "SQL", "Read only such rows. Repeatable."),
    "format": _option("--format", Literal["table", "csv", "json", "parquet"], None,
                      "By default, what the --output name ends in, or a table."),
    "output": _option("--output", str, "PATH", "Write to this file, atomically."),
    "encoding": _option("--encoding", str, "NAME", "Of text files if not UTF-8, as cp1252."),
    "date_format": _option("--date-format", str, "FORMAT", "Of ambiguous dates, as %d/%m/%Y."),
    "keep_case": _option("--keep-case", bool, None, "Accept values that differ only in case."),
    "dask": _option("--dask", str, "ADDRESS", "Count Parquet on this Dask scheduler."),
}
# fmt: on
