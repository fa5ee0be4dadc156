"""Rewrite the parts of the docs that come from the code. Run `python docs/generate.py`."""

import inspect
import re
from pathlib import Path

from polars_clfmetrics import Clf, ClfExpr, count_parquet
from polars_clfmetrics.cli.app import COMMANDS, flags_of
from polars_clfmetrics.cli.flags import FLAGS
from polars_clfmetrics.display.charts import Plot
from polars_clfmetrics.metrics import TABLE, averages_of
from polars_clfmetrics.namespace.base import REASONS

OPTIONS = list(REASONS)


def table(head, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def methods(cls):
    found = {name: value for base in cls.__mro__ for name, value in vars(base).items()}
    return {name: f for name, f in found.items() if inspect.isfunction(f) and name[0] != "_"}


def prose(function):
    return inspect.getdoc(function).split("\n\n>>>")[0]


def metrics(*scopes):
    better = {True: "higher", False: "lower", None: ""}
    rows = [
        [code([m.name, *m.aliases]), m.about, better[m.higher_is_better], " ".join(averages_of(m))]
        for m in TABLE
        if m.scope in scopes
    ]
    return table(["Name", "Formula", "Better", "Averages"], rows)


def grid():
    rows = [
        [code([name]), *("✓" * (option in inspect.signature(f).parameters) for option in OPTIONS)]
        for name, f in (methods(Clf) | {"count_parquet": count_parquet}).items()
        if name != "require"
    ]
    reasons = [f"- Without `{option}`: {reason}." for option, reason in REASONS.items()]
    return table(["", *map(code, zip(OPTIONS))], rows) + "\n\n" + "\n".join(reasons)


def reference():
    shared = {"self", "weight", "count", "nulls", *OPTIONS}
    parts = []
    for name, function in (methods(Clf) | {"count_parquet": count_parquet}).items():
        signature = inspect.signature(function)
        own = [
            p.replace(annotation=p.empty)
            for n, p in signature.parameters.items()
            if n not in shared
        ]
        parts.append(f"### {name}\n\n`{name}{inspect.Signature(own)}`\n\n{prose(function)}")
    return "\n\n".join(parts)


def short_reference(cls):
    rows = [[code([name]), prose(f).split("\n")[0]] for name, f in methods(cls).items()]
    return table(["Method", "Gives"], rows)


def commands():
    return "\n".join(
        ["```console"]
        + [f"$ clfmetrics {name} examples/{c.examples[0]}" for name, c in COMMANDS.items()]
        + ["```"]
    )


def flags():
    rows = []
    for key, flag in FLAGS.items():
        having = [name for name, command in COMMANDS.items() if key in flags_of(command)]
        lacking = [name for name in COMMANDS if name not in having]
        where = ", ".join(having)
        if len(lacking) < len(having):
            where = "all but " + ", ".join(lacking) if lacking else "all"
        rows.append([code([flag.name]), flag.annotation.__metadata__[0].help, where])
    return table(["Option", "Meaning", "Commands"], rows)


SECTIONS = {
    "class metrics": lambda: metrics("class"),
    "slice metrics": lambda: metrics("rows", "matrix"),
    "score metrics": lambda: metrics("ranking", "loss", "bins"),
    "grid": grid,
    "methods": reference,
    "expressions": lambda: short_reference(ClfExpr),
    "charts": lambda: short_reference(Plot),
    "commands": commands,
    "flags": flags,
}


def refreshed(text):
    def section(match):
        return f"<!-- generated: {match[1]} -->\n{SECTIONS[match[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- generated: (.+?) -->.*?<!-- end -->", section, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(refreshed(page.read_text()))
