"""`table.clf.plot`."""

import polars as pl

from polars_clfmetrics.display.charts import estimates, grids, lines
from polars_clfmetrics.display.charts.marks import Chart


class Plot:
    """Each method draws the table that the `Clf` method of that name returns.

    Intervals are drawn where the table has them. A table too large to read is cut to the rows that
    matter most, and the subtitle says so.

    >>> df = pl.DataFrame({"y": [0, 1, 1], "p": [0, 1, 0]})
    >>> df.clf.confusion_matrix("y", "p").clf.plot.confusion_matrix().title.text
    'Confusion matrix'
    """

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table

    def confusion_matrix(self) -> Chart:
        """A grid for each slice, tinted by each cell's share of its row."""
        return grids.confusion_matrix(self._table)

    def report(self, metric: str | None = None) -> Chart:
        """`metric` (by default F1) for slices × classes; without slices, classes × metrics."""
        return grids.report(self._table, metric)

    def summary(self, metric: str | None = None) -> Chart:
        """`metric` (by default the first) for each slice, or a line over a date key."""
        return estimates.summary(self._table, metric)

    def curve(self, x: str, y: str) -> Chart:
        """The column `y` of a `curve` against `x`, such as `net_benefit` against `threshold`."""
        return lines.curve(self._table, x, y)

    def roc(self) -> Chart:
        """Recall against the false positive rate, from `curve`."""
        return lines.roc(self._table)

    def precision_recall(self) -> Chart:
        """Precision against recall, from `curve`."""
        return lines.precision_recall(self._table)

    def calibration(self) -> Chart:
        """The observed rate against the mean score of each bin."""
        return lines.calibration(self._table)

    def fairness(self) -> Chart:
        """Each group's ratio to the reference, a panel for each metric, between 0.8 and 1.25."""
        return estimates.fairness(self._table)

    def worst_slices(self, metric: str | None = None) -> Chart:
        """Each finding, and a tick for all other rows. `metric` names what was searched on."""
        return estimates.worst_slices(self._table, metric)

    def compare(self) -> Chart:
        """Candidate minus baseline, for each slice and metric."""
        return estimates.compare(self._table)

    def leaderboard(self) -> Chart:
        """The models in order, a panel for each slice and metric. Beaten ones are grey."""
        return estimates.leaderboard(self._table)

    def monitor(self) -> Chart:
        """Each metric over time, with its expected range, its alerts and any sustained change."""
        return lines.monitor(self._table)

    def explain_change(self, metric: str | None = None) -> Chart:
        """The largest parts of a change. `metric` names what changed."""
        return estimates.explain_change(self._table, metric)
