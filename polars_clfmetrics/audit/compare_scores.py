"""`compare` on scores: DeLong's paired test of two ROC AUCs."""

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import sum_by
from polars_clfmetrics.audit.rows import bounded, long_table, with_holm
from polars_clfmetrics.counting.group import finish
from polars_clfmetrics.counting.slices import Slices, per_slice
from polars_clfmetrics.errors import InputError
from polars_clfmetrics.options import Columns, Frame, Options, as_list
from polars_clfmetrics.scores.columns import ScoreColumns, check_scores
from polars_clfmetrics.scores.ranked import Ranked
from polars_clfmetrics.stats.intervals import Estimate, around, auc_interval, difference, z_score
from polars_clfmetrics.stats.significance import interval_p


def compare_scores(
    frame: Frame, y_true: Columns, baseline: Columns, candidate: Columns, options: Options
) -> Frame:
    metrics = options.metrics_or()
    if len(metrics) > 1 or metrics[0].is_averaged or not metrics[0].computes("roc_auc"):
        raise InputError(
            "of the score metrics only 'roc_auc' has a paired test, and it needs a call of its "
            "own, with scores as `baseline` and `candidate`"
        )
    scores = ScoreColumns.read(frame, y_true, baseline, options)
    if not scores.binary or len(as_list(candidate)) != 1:
        raise InputError("comparing 'roc_auc' takes one score column for each model")
    selection = scores.selection
    selection.subjects["y_score"] = selection.subjects["y_score"].replace("y_score", "baseline", 1)
    other = selection.number("candidate", as_list(candidate)[0])
    check_scores(selection, "candidate", [other], None)
    scores.gather([0])
    selection.columns |= {"truth:1": scores.scored[0].truth, "score:1": other[0]}

    def table(rows: pl.DataFrame, slices: Slices) -> pl.DataFrame:
        models = [Ranked.of(rows, slices, i) for i in (0, 1)]
        old, new = aucs = [model.metrics(metrics)[0] for model in models]
        terms = [model.influence(auc) for model, auc in zip(models, aucs, strict=True)]
        with np.errstate(invalid="ignore"):
            variance = models[0].variance(terms[1] - terms[0])
        reach = z_score(options.level) * np.sqrt(variance)
        limits = np.array([new - old - reach, new - old + reach])
        # With a lone row in a class, or none that vary, that variance says nothing.
        smallest = models[0].class_sizes()[1].min(axis=1)
        apart = [
            auc_interval(auc, np.zeros(slices.size), smallest, options.level) for auc in (new, old)
        ]
        limits = np.where((variance > 1e-24) & (smallest >= 2), limits, difference(*apart)[1:])
        change = around(new - old, limits[0], limits[1], (-1, 1))
        n = sum_by(slices.ids, rows["n"].to_numpy(), slices.size) if "n" in rows else slices.sizes()
        p = interval_p(Estimate(new - old, *limits), options.level)
        columns = {"n": n, "baseline": old, "candidate": new, **bounded("difference", change)}
        return long_table("metric", {metrics[0].name: columns | {"p_value": p}})

    def derive(gathered: pl.DataFrame) -> pl.DataFrame:
        rows = scores.clean(gathered)
        return with_holm(per_slice(rows, gathered, selection, lambda slices: table(rows, slices)))

    return finish(selection.read(frame), derive)
