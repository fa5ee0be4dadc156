"""`Clf`, the namespace on DataFrame and LazyFrame."""

import polars as pl

from polars_clfmetrics.namespace.audits import AuditMethods
from polars_clfmetrics.namespace.display import DisplayMethods
from polars_clfmetrics.namespace.labels import LabelMethods
from polars_clfmetrics.namespace.scores import ScoreMethods
from polars_clfmetrics.options import Frame


class Clf(LabelMethods[Frame], ScoreMethods[Frame], AuditMethods[Frame], DisplayMethods[Frame]):
    """Classifier metrics on a frame: `df.clf`, or `Clf(df)` where a type checker is watching.

    Eager in gives eager out and lazy in gives lazy out, except where a method says that it
    collects. Bad input raises `InputError`: at the call if the schema shows it, otherwise when
    the rows are read. Columns are names or expressions. These options mean the same everywhere:

    by             Slice keys: names, expressions or selectors. A null key is a slice.
    margins        Add every roll-up of the keys, and a `grouping` column.
    metrics        Names from the metric table, or `Metric` records, in the order wanted.
    labels         The classes to show and average, in this order, in every slice.
    positive       The class that binary metrics describe. By default 1 or True, if obvious.
    weight         Sample weights: finite, not negative.
    count          The frame is aggregated, and each row stands for this many rows.
    nulls          "raise", "drop", or "wrong" to count a missing prediction as an error.
    zero_division  What an undefined value becomes: None (null), 0, 1 or nan.
    confidence     A level such as 0.95, which adds `<metric>_low` and `<metric>_high`.
    seed           Seeds the intervals that are resampled.

    >>> Clf(pl.DataFrame({"y": [0, 1], "p": [1, 1]})).summary("y", "p")["accuracy"].item()
    0.5
    """


pl.api.register_dataframe_namespace("clf")(Clf)
pl.api.register_lazyframe_namespace("clf")(Clf)
