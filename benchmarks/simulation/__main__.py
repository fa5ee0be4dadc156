"""Print the range of each figure in each family, then every figure that misses its target.

It exits with an error if any does, other than the weak spots that the manual states.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import polars as pl

from benchmarks.simulation.harness import FAMILIES, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--again", type=int, default=5, help="times the trials, after a miss")
    parser.add_argument("--all", action="store_true", help="print every figure")
    arguments = parser.parse_args()
    settings = [(name, each) for name in arguments.families or FAMILIES for each in FAMILIES[name]]
    os.environ["POLARS_MAX_THREADS"] = "1"  # a setting to each core
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:

        def measured(settings, trials):
            runs = {setting: pool.submit(measure, *setting, trials) for setting in settings}
            return {setting: run.result() for setting, run in runs.items()}

        found = measured(settings, arguments.trials)
        # Among so many figures some miss by chance, so such a setting is judged on more tables.
        missed = [setting for setting in settings if any(f.fails for f in found[setting])]
        found |= measured(missed, arguments.trials * arguments.again) if arguments.again else {}
    figures = [figure for setting in settings for figure in found[setting]]
    rows = [figure._asdict() | {"is_met": figure.is_met} for figure in figures]
    table = pl.DataFrame(rows, infer_schema_length=None)

    kind = pl.col("what").str.split(": ").list.last().alias("figure")
    value = pl.col("value").round(3)
    ranges = table.group_by("family", kind, maintain_order=True).agg(
        figures=pl.len(),
        lowest=value.min(),
        median=value.median().round(3),
        highest=value.max(),
        missed=(~pl.col("is_met")).sum(),
    )
    shown = table if arguments.all else table.filter(~pl.col("is_met"))
    layout = {"tbl_rows": -1, "tbl_width_chars": 200, "fmt_str_lengths": 100}
    hidden = {"tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True}
    with pl.Config(tbl_formatting="MARKDOWN", **layout, **hidden):
        print(ranges, shown.select("family", "setting", "what", value, "is_weak_spot"), sep="\n\n")
    raise SystemExit(any(figure.fails for figure in figures))


if __name__ == "__main__":
    main()
