"""Weighted kappa: the steps between true and predicted class, against those of chance."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide, relative, sum_by
from polars_clfmetrics.errors import listing, refusal
from polars_clfmetrics.evaluation.cells import Cells, Marks
from polars_clfmetrics.evaluation.formulas import apply
from polars_clfmetrics.evaluation.influence import largest
from polars_clfmetrics.metrics import Metric
from polars_clfmetrics.metrics.kinds import Agreement


class Agreed(NamedTuple):
    value: Array
    # For each cell, a term whose mean moves with the rows as the value does.
    terms: Array
    # For each slice, the term of a row that is as far off as its classes allow.
    worst: Array


def agreement(cells: Cells, metric: Metric) -> Agreed:
    assert isinstance(metric, Agreement)
    _check_order(cells, metric)
    rows, units, ids = cells.layout, cells.units, cells.slices.ids
    total, counts = units.total(units.weight), cells.counts("classes", units.weight)
    # Without `labels`, the order is that of the slice's own classes.
    place = rows.label if cells.classes.listed else np.cumsum(cells.shown)
    place = place - place[np.searchsorted(rows.slice, rows.slice)]

    def side(errors: Marks, totals: Array) -> tuple[Array, Array]:
        """For the truth or the prediction: the class row of each cell, and each class's share."""
        row = np.empty(len(ids), np.int64)
        row[rows.tp.cell], row[errors.cell] = rows.tp.target, errors.target
        return row, relative(totals, total[rows.slice])

    def by_chance(share: Array) -> Array:
        table = pl.DataFrame({"place": place.astype(float), "share": share, "slice": rows.slice})
        return table.select(metric.by_chance.over("slice")).to_series().to_numpy()

    def disagreement(steps: Array) -> Array:
        return apply({"steps": steps}, [metric.formula])[0]

    true_row, true_share = side(rows.fn, counts["tp"] + counts["fn"])
    pred_row, pred_share = side(rows.fp, counts["tp"] + counts["fp"])
    seen = disagreement(np.abs(place[true_row] - place[pred_row]))
    from_truth, from_pred = by_chance(pred_share), by_chance(true_share)
    expected = sum_by(rows.slice, true_share * from_truth, len(total))
    ratio = divide(units.total(units.weight * seen), total * expected)

    # A row adds its own disagreement, and also to what chance would give.
    pull = ratio[ids] * (from_truth[true_row] + from_pred[pred_row]) - seen
    terms = 1 - 2 * ratio[ids] + divide(pull, expected[ids])
    furthest = disagreement(largest(place * rows.occurs, rows.slice, len(total)))
    return Agreed(np.maximum(1 - ratio, -1), terms, 1 - divide(furthest, expected))


def _check_order(cells: Cells, metric: Metric) -> None:
    """Steps between classes mean nothing for a class that has no place in the order."""
    codes = np.union1d(cells.truth, cells.pred)
    if len(outside := codes[codes >= cells.classes.ordered]):
        raise refusal(
            "{!r} measures errors along the class order, in which {} has no place; list every "
            "class in {labels}, lowest first, or cast the columns to an Enum, and drop nulls",
            metric.name,
            listing(cells.classes.values.extend_constant(None, 1).gather(outside)),
        )
