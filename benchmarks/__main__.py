"""Print each measurement as a row of a Markdown table, with the versions and the machine."""

import argparse
import compileall
import importlib
import os
import platform
from importlib import metadata

import polars_clfmetrics
from benchmarks.harness import CASES

MODULES = ["large_scores", "core", "parquet", "audits", "intervals", "scores"]
MODULES += ["decisions", "page", "width"]
PACKAGES = """polars numpy pyarrow duckdb scikit-learn fairlearn polars-ds polarbearings rapidstats
scors sliceline divexplorer""".split()  # noqa: SIM905


def main():
    for module in MODULES:
        importlib.import_module(f"benchmarks.{module}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="cases or groups of cases; by default, all")
    parser.add_argument("--list", action="store_true", help="list the cases")
    arguments = parser.parse_args()
    groups = {name: case.__module__.rpartition(".")[2] for name, case in CASES.items()}
    if arguments.list:
        print("\n".join(f"{group:14}{name}" for name, group in groups.items()))
        return
    if unknown := set(arguments.names) - {*groups, *groups.values()}:
        parser.error(f"no such case: {', '.join(unknown)}; see --list")

    # pip compiles the peers. An editable install under PYTHONDONTWRITEBYTECODE never is.
    compileall.compile_dir(polars_clfmetrics.__path__[0], quiet=1)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES))
    print("\n| Work | Ours | Beside | Result | Target |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if not arguments.names or {name, groups[name]} & set(arguments.names):
            for row in case():
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
