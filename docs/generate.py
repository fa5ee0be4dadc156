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


# The arguments that are not among the shared options.
ARGUMENTS = {
    "after": "An expression or SQL that is true for the later rows",
    "alpha": "The chance of any false finding or alert",
    "baseline": "The current model's labels, or its scores",
    "bins": "How many bins, or their edges",
    "candidate": "The same for the new model",
    "conditions": "Expressions or SQL that every row has to meet",
    "depth": "The most conditions that one slice may have",
    "digits": "The decimal places shown",
    "every": 'The step from one window to the next, such as `"1d"`',
    "executor": "Where the files are read. By default, on threads",
    "features": "Columns that describe the rows, such as a region or an age",
    "groups": "The columns whose values are the groups",
    "maximize": "A metric, or an expression or SQL over metrics, to make as high as can be",
    "metric": "The one metric to examine",
    "min_size": "The fewest rows for a group or slice to count, or a share such as 0.02",
    "minimize": "The same, to make as low as can be",
    "models": "A list of columns, a selector, or a mapping from each model's name to its columns",
    "normalize": '`"true"`, `"pred"` or `"all"`, for shares in place of counts',
    "notes": "Paragraphs of your own",
    "path": "The `.html` file to write",
    "period": "The length of each window. By default `every`",
    "progress": "Whether to show a progress bar",
    "reference": "The group that the others are compared with",
    "reference_period": "The start and the end of the time that counts as normal",
    "require": "Conditions, as `require` takes them",
    "require_where": "The rows of the results that they are checked on",
    "source": "A file, a folder, a glob, a URL, or a list of those",
    "storage_options": "Credentials and settings for S3",
    "strategy": '`"uniform"` for bins of equal width, or `"quantile"` for equal numbers of rows',
    "thresholds": "A list of thresholds, or how many from 0 to 1. By default, every score",
    "time": "The date or time of each row",
    "title": "The page's heading",
    "top": "The most findings",
    "where": "An expression or SQL that selects the rows",
}


def reference():
    shared = {"self", "y_true", "y_pred", "y_score", "labels", "weight", "count", "nulls", *OPTIONS}
    parts = []
    from_files = {"Clf.from_parquet": Clf.from_parquet, "count_parquet": count_parquet}
    for name, function in (methods(Clf) | from_files).items():
        given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
        signature = inspect.Signature([p.replace(annotation=p.empty) for p in given])
        call = textwrap.fill(f"{name}{signature}", 96, subsequent_indent="    ")
        own = [[code([p.name]), ARGUMENTS[p.name]] for p in given if p.name not in shared]
        example = inspect.getdoc(function).removeprefix(prose(function)).strip()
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
    "class metrics": lambda: metrics(reads_scores=False, has_classes=True),
    "slice metrics": lambda: metrics(reads_scores=False, has_classes=False),
    "score metrics": lambda: metrics(reads_scores=True),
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
