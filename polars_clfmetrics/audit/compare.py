"""`compare`: two models on the same rows, from their joint counts."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array, divide
from polars_clfmetrics.audit.compare_scores import compare_scores
from polars_clfmetrics.audit.rows import bounded, long_table, with_holm
from polars_clfmetrics.metrics import OUTCOMES, Metric
from polars_clfmetrics.options import Columns, Frame, Options
from polars_clfmetrics.stats.intervals import Estimate, around, effective, paired_difference
from polars_clfmetrics.stats.significance import mcnemar, normal_p
from polars_clfmetrics.tables.estimate import (
    cell_shares,
    drawn_interval,
    measure,
    refuse_counts,
    rows_behind,
)
from polars_clfmetrics.tables.evaluate import apply, check_order, evaluate
from polars_clfmetrics.tables.report import from_tallies, read_labels
from polars_clfmetrics.tables.resample import percentiles, resample
from polars_clfmetrics.tables.tally import Tally

MODELS = ("baseline", "candidate")


def compare(
    frame: Frame, y_true: Columns, baseline: Columns, candidate: Columns, options: Options
) -> Frame:
    metrics = options.metrics_or("accuracy")
    if any(metric.reads_scores for metric in metrics):
        return compare_scores(frame, y_true, baseline, candidate, options)
    refuse_counts(metrics, "compare")

    def table(joint: Tally) -> pl.DataFrame:
        models = _models(joint)
        for model in models:
            check_order(model, metrics)
        old, new = (evaluate(model, metrics, options.zero_division) for model in models)
        changes = {name: new[name] - old[name] for name in old}
        paired = [metric for metric in metrics if _same_denominator(metric)]
        tests = {m.name: _mcnemar(models, m, changes[m.name], options) for m in paired}
        tests |= _resampled(joint, [m for m in metrics if m not in paired], changes, options)
        columns = {
            m.name: {
                "n": rows_behind(models[0], m) if m in paired else joint.total(joint.n),
                "baseline": old[m.name],
                "candidate": new[m.name],
                **bounded("difference", tests[m.name][0]),
                "p_value": np.where(np.isnan(changes[m.name]), np.nan, tests[m.name][1]),
            }
            for m in metrics
        }
        return long_table("metric", columns)

    columns = {"y_true": y_true, "baseline": baseline, "candidate": candidate}
    return from_tallies(frame, read_labels(frame, columns, options), metrics, table, then=with_holm)


def _models(joint: Tally) -> list[Tally]:
    return [Tally(joint.cells.rename({m: "y_pred"}), joint.slices, joint.classes) for m in MODELS]


def _same_denominator(metric: Metric) -> bool:
    """Whether the truth alone decides which rows a proportion is over, as it does for recall."""
    if metric.share is None or metric.is_averaged or metric.from_share:
        return False
    if metric.scope == "rows":
        return True
    tp, fp, fn, tn = apply(dict(zip(OUTCOMES, np.eye(4), strict=True)), metric.share[1:])[0]
    return bool(tp == fn and fp == tn)


def _mcnemar(
    models: Sequence[Tally], metric: Metric, change: Array, options: Options
) -> tuple[Estimate, Array]:
    old, new = (cell_shares(model, metric) for model in models)
    tally = models[0]
    masks = (new.part > old.part, new.part < old.part, old.whole > 0)
    gains, losses, whole = (tally.total(tally.weight * mask) for mask in masks)
    differ_sq, whole_sq = (
        tally.total(tally.weight_sq * m) for m in (new.part != old.part, masks[2])
    )
    # Weights become effective counts. The rows that differ decide the scale, as they do the noise.
    scale = np.where(differ_sq > 0, divide(gains + losses, differ_sq), divide(whole, whole_sq))
    _, low, high = paired_difference(gains * scale, losses * scale, whole * scale, options.level)
    return around(change, low, high, (-1, 1)), mcnemar(
        np.rint(gains * scale), np.rint(losses * scale)
    )


def _resampled(
    joint: Tally, metrics: Sequence[Metric], changes: dict[str, Array], options: Options
) -> dict[str, tuple[Estimate, Array]]:
    def change(part: Tally) -> Callable[[Array], Array]:
        old, new = map(measure(metrics, options), _models(part))
        return lambda weight: new(weight) - old(weight)

    parts = [np.zeros((3, len(metrics), 0))]
    for draws in resample(joint, change, options, MODELS) if metrics else ():
        spread = np.ma.masked_invalid(draws).std(axis=1).filled(np.nan)
        parts.append(np.stack([*percentiles(draws, options.level), spread]))
    # As in McNemar's test, one of the rows on which the models differ is given away.
    differ = (joint.cells["baseline"].ne_missing(joint.cells["candidate"])).to_numpy()
    rows = effective(joint.total(joint.weight * differ), joint.total(joint.weight_sq * differ))
    tests = {}
    for metric, low, high, error in zip(metrics, *np.concatenate(parts, axis=2), strict=True):
        reach, value = metric.bounds[1] - metric.bounds[0], changes[metric.name]
        excess = np.maximum(np.abs(value) - error / np.sqrt(np.maximum(rows, 1)), 0)
        tests[metric.name] = (
            drawn_interval(value, low, high, (-reach, reach)),
            normal_p(excess, error),
        )
    return tests
