"""Micro averages of score metrics: each pair of a row and a class stands as a row of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polars_clfmetrics.arrays import Array
from polars_clfmetrics.evaluation.influence import Influence
from polars_clfmetrics.evaluation.members import Member
from polars_clfmetrics.evaluation.rowwise import PerRow, Rows, RowValues
from polars_clfmetrics.reserved import CELL
from polars_clfmetrics.threads import cached_property


@dataclass(frozen=True)
class Pool:
    source: Rows
    members: Sequence[Member]

    @cached_property
    def rows(self) -> Rows:
        """A copy of the rows for each member in turn, all under the first member's columns."""
        table, units, spilled = self.source.table, self.source.units, self.source.spilled

        def copy(place: int, member: Member) -> pl.DataFrame:
            names = ["truth"] if spilled else ["truth", "score"]
            columns = {self.members[0].column(name): table[member.column(name)] for name in names}
            if spilled:
                columns[CELL] = table[CELL].cast(pl.Int64) + place * spilled.cells.height
            return pl.DataFrame(columns)

        copies = [copy(place, member) for place, member in enumerate(self.members)]
        return Rows(
            pl.concat(copies, how="vertical_relaxed"),
            units.take(np.tile(np.arange(table.height), len(copies))),
            spilled and spilled.pooled([member.column("score") for member in self.members]),
        )

    def by_row(self, pooled: Influence) -> Influence:
        """A row's effect is that of all its copies."""
        effects = self._summed(pooled.effects)
        return pooled._replace(units=self.source.units, effects=effects, strata=None)

    def _summed(self, effects: PerRow) -> PerRow:
        copies, behind = len(self.members), self.source.behind
        if not isinstance(effects, RowValues):
            total: Array = effects.reshape(copies, -1).sum(axis=0)
            return total
        assert behind is not None
        batches, cells = len(behind.rows.batches), behind.rows.cells.height

        def of_copy(place: int, batch: int, cell: Array) -> Array:
            return effects.of(place * batches + batch, cell.astype(np.int64) + place * cells)

        return RowValues(behind, tuple(partial(of_copy, place) for place in range(copies)))
