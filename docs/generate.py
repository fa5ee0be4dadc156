"""Rewrite the parts of the docs that come from the code. Run `python docs/generate.py`."""

import inspect
import re
import textwrap
from pathlib import Path

from polars_clfmetrics import Clf, ClfExpr, count_parquet
from polars_clfmetrics.cli.app import COMMANDS, flags_of
from polars_clfmetrics.cli.flags import FLAGS
from polars_clfmetrics.display.charts.plot import Plot
from polars_clfmetrics.inference import citations
from polars_clfmetrics.inference.estimate import METHODS
from polars_clfmetrics.metrics import TABLE
from polars_clfmetrics.namespace.base import ARGUMENTS, REASONS

OPTIONS = list(REASONS)
SHARED = {"y_true", "y_pred", "y_score", "labels", "weight", "count", "nulls", *OPTIONS}


def table(head, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def methods(cls):
    found = {name: value for base in cls.__mro__ for name, value in vars(base).items()}
    return {name: f for name, f in found.items() if inspect.isfunction(f) and name[0] != "_"}


def prose(function):
    return inspect.getdoc(function).split("\n\nParameters")[0].split("\n\n>>>")[0]


def metrics(reads_scores, has_classes=None):
    better = {True: "higher", False: "lower", None: ""}
    rows = [
        [code([m.name, *m.aliases]), m.about, better[m.higher_is_better], " ".join(m.averages)]
        for m in TABLE
        if m.reads_scores == reads_scores and has_classes in (None, m.has_classes)
    ]
    return table(["Name", "Formula", "Better", "Averages"], rows)


def grid():
    rows = [
        [code([name]), *("✓" * (option in inspect.signature(f).parameters) for option in OPTIONS)]
        for name, f in (methods(Clf) | {"count_parquet": count_parquet}).items()
        if name != "require"
    ]
    return table(["", *map(code, zip(OPTIONS))], rows)


def shared_options():
    rows = [[code([name]), meaning] for name, meaning in ARGUMENTS.items() if name in SHARED]
    return table(["Option", "Meaning"], rows)


def reference():
    parts = []
    from_files = {"Clf.from_parquet": Clf.from_parquet, "count_parquet": count_parquet}
    for name, function in (methods(Clf) | from_files).items():
        given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
        signature = inspect.Signature([p.replace(annotation=p.empty) for p in given])
        call = textwrap.fill(f"{name}{signature}", 96, subsequent_indent="    ")
        own = [[code([p.name]), ARGUMENTS[p.name]] for p in given if p.name not in SHARED]
        example = ">>>" + inspect.getdoc(function).partition(">>>")[2]
        example = example.replace('getfixture("tmp_path") / ', "")
        parts += [f"### {name}", f"```text\n{call}\n```", prose(function)]
        parts += [table(["Argument", "Meaning"], own)] * bool(own) + [f"```pycon\n{example}\n```"]
    return "\n\n".join(parts)


def short_reference(cls):
    def call(name, function):
        own = [*inspect.signature(function).parameters.values()][1:]
        return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in own])}"

    rows = [[code([call(name, f)]), prose(f).split("\n")[0]] for name, f in methods(cls).items()]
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


def cited(records):
    rows = [[c.used_for, c.name, c.reference, c.reproduced_by, c.our_own] for c in records]
    return table(["For", "Method", "Reference", "Reproduced by", "Our own"], rows)


SECTIONS = {
    "intervals": lambda: cited(method.citation for method in METHODS),
    "variances": lambda: cited(citations.OF_CLUSTERS),
    "differences": lambda: cited(citations.OF_DIFFERENCES),
    "choices": lambda: cited(citations.OF_CHOICES),
    "alerts": lambda: cited(citations.OF_ALERTS),
    "class metrics": lambda: metrics(reads_scores=False, has_classes=True),
    "slice metrics": lambda: metrics(reads_scores=False, has_classes=False),
    "score metrics": lambda: metrics(reads_scores=True),
    "options": shared_options,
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
