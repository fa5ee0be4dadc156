"""Ranks among many models."""

from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

from benchmarks.simulation import rivals
from benchmarks.simulation.harness import family, trial_of
from benchmarks.simulation.scores import losses


@family
def leaderboards():
    def run(models, step, rows, metric, size, rng, trials):
        """Each model is `step` worse than the last. They find the same rows hard."""
        total, cluster = rows * trials, np.arange(rows * trials) // size
        y = rng.random(total) < 0.3
        shared = rng.normal(size=total)
        columns = {}
        for place in range(models):
            own = 0.8 * rng.normal(size=total) + 0.6 * rng.normal(size=total)[cluster]
            margin = ndtri(0.85 - step * place) + 0.8 * shared + 0.6 * own
            score = expit(np.where(y, margin, -margin))
            columns[str(place)] = score if metric in ("roc_auc", "log_loss") else score > 0.5
        df = pl.DataFrame({"y": y, "trial": trial_of(rows, trials), "c": cluster, **columns})
        options = {"by": "trial", "metrics": metric, "cluster": "c" if size > 1 else None}
        found = df.clf.leaderboard("y", [*columns], **options)
        # Among equal models, any one may stand for the best, and any order for the true one.
        rank = pl.col("model").cast(int) + 1
        best = found.filter(rank == 1) if step else found
        yield "best kept", best["could_be_best"].mean(), {"least": 0.95}
        if size == 1 and metric in ("accuracy", "log_loss"):
            said, truth = np.column_stack([*columns.values()]), y[:, None]
            merit = said == truth if metric == "accuracy" else -losses(metric, truth, said)
            theirs = rivals.hsu(merit.reshape(trials, rows, models), rng).sum() / trials
            more = found["could_be_best"].sum() / trials - theirs
            yield "models kept beyond Hsu's", more, {"least": -np.inf, "most": 0.5}
        holds = found.group_by("trial").agg(rank.is_between("rank_low", "rank_high").all())
        yield "ranks covered", holds["model"].mean(), {"least": 0.94}

    for models, step in product([3, 10, 30], [0, 0.005]):
        for metric, size in [
            ("accuracy", 1),
            ("f1_macro", 1),
            ("accuracy", 10),
            ("roc_auc", 1),
            ("log_loss", 1),
        ]:
            name = f"{models} models {step} apart, {metric}, clusters of {size}"
            yield name, partial(run, models, step, 300, metric, size)
