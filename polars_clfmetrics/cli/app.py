"""The commands, and how a run ends."""

import inspect
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args

import polars as pl
import typer

from polars_clfmetrics import Clf, ClfError, InputError, RequirementError
from polars_clfmetrics.cli.flags import FILES, FLAGS, given_flags
from polars_clfmetrics.errors import Example, Method, Option, Part, notes, printable


class Command(NamedTuple):
    method: str
    about: str
    examples: list[str]
    # Whether counts of labels and keys can be all that the method needs.
    from_counts: bool = True
    # The method behind --per-class.
    per_class: str = ""


_READING = (
    "encoding",
    "separator",
    "no_header",
    "quotes",
    "label_separator",
    "date_format",
    "time_zone",
    "keep_case",
)
_LABELS = "predictions.csv --true diagnosis --pred forest"
_SCORES = "predictions.csv --true diagnosis --score forest_score --positive malignant"
_PAYMENTS = "payments.csv --true fraud --pred flagged --count n"

COMMANDS = {
    "report": Command(
        "report",
        "Precision, recall and F1 for each slice and class.",
        [
            f"{_LABELS} --by size",
            "predictions.csv --true diagnosis --score forest_score --threshold 0.3 "
            "--positive malignant",
        ],
    ),
    "summary": Command(
        "summary",
        "Accuracy and averages for each slice.",
        [
            f"{_LABELS} --by size --require 'accuracy >= 0.8'",
            f"{_SCORES} --pred forest --metrics f1,roc_auc,brier",
        ],
    ),
    "confusion": Command(
        "confusion_matrix",
        "The confusion matrix of each slice.",
        [f"{_LABELS} --normalize true"],
    ),
    "counts": Command(
        "counts",
        "Confusion counts, to store and merge later with --count n.",
        [f"{_LABELS} --by size --output counts.parquet"],
    ),
    "scores": Command(
        "score_summary",
        "ROC AUC, average precision and other threshold-free metrics for each slice.",
        [f"{_SCORES} --by size --metrics roc_auc --confidence 0.95"],
        from_counts=False,
        per_class="score_report",
    ),
    "curve": Command(
        "curve",
        "Counts and metrics at each threshold.",
        [f"{_SCORES} --thresholds 11"],
        from_counts=False,
    ),
    "best-threshold": Command(
        "best_threshold",
        "The threshold that best meets a goal, for each slice.",
        [f"{_SCORES} --maximize recall --subject-to 'precision >= 0.95'"],
        from_counts=False,
    ),
    "calibration": Command(
        "calibration",
        "Mean score against observed rate, in bins.",
        [f"{_SCORES} --bins 5"],
        from_counts=False,
    ),
    "fairness": Command(
        "fairness",
        "Each group's rates beside a reference group's, with intervals and p-values.",
        [
            f"{_LABELS} --positive malignant --group texture --metrics recall "
            "--require 'ratio BETWEEN 0.8 AND 1.25'"
        ],
    ),
    "disparity": Command(
        "disparity",
        "The widest gap between groups, for each fairness criterion.",
        [f"{_LABELS} --positive malignant --group size --min-size 30"],
    ),
    "worst-slices": Command(
        "worst_slices",
        "Search the features for slices where the model is significantly worse.",
        ["predictions.csv --true diagnosis --pred logistic --feature radius --feature texture"],
        from_counts=False,
    ),
    "compare": Command(
        "compare",
        "Two models on the same rows, with paired tests.",
        ["predictions.csv --true diagnosis --baseline logistic --candidate forest --by size"],
        from_counts=False,
    ),
    "leaderboard": Command(
        "leaderboard",
        "Many models on the same rows, ranked, and which of them could be the best.",
        ["predictions.csv --true diagnosis --model logistic --model forest --by size"],
        from_counts=False,
    ),
    "monitor": Command(
        "monitor",
        "Metrics over windows of time, with alerts against a reference period.",
        [
            f"{_PAYMENTS} --time day --every 1w --reference-period 2024-01-01,2024-03-01",
            f"{_PAYMENTS} --time day --every 1d --reference-period 2024-01-01,2024-03-01 "
            "--until 2024-03-15 --require 'NOT alert AND NOT sustained' "
            "--require-where 'window = MAX(window)'",
        ],
    ),
    "explain-change": Command(
        "explain_change",
        "How much of a change is a shift in the mix, how much is the model, and where.",
        [f"{_PAYMENTS} --after \"day >= DATE '2024-03-01'\" --feature channel --metric recall"],
        from_counts=False,
    ),
    "audit": Command(
        "html_report",
        "A self-contained HTML report.",
        [f"{_SCORES} --pred forest --by size --group texture --output audit.html"],
        from_counts=False,
    ),
}

app = typer.Typer(
    help="Evaluate classifiers, slice by slice. "
    "Exits 0 on success, 1 when a --require fails, and 2 on bad input or any other error.",
    epilog="Example: clfmetrics report " + COMMANDS["report"].examples[0],
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"clfmetrics {version('polars-clfmetrics')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def flags_of(command: Command) -> dict[str, bool]:
    """The options of a command, and whether each is required."""
    parameters = inspect.signature(getattr(Clf, command.method), eval_str=True).parameters
    names = {*parameters, "require", "require_where", "filter", "output", *_READING}
    names |= {"per_class"} if command.per_class else set()
    names |= set() if "path" in parameters else {"format"}
    names |= {"y_score", "threshold", "positive"} if "y_pred" in parameters else set()
    names |= {"dask"}
    required = {name for name, p in parameters.items() if p.default is p.empty} - {"y_pred"}
    required |= {"output"} if "path" in parameters else set()
    required -= {"y_true"} if NoneType in get_args(parameters["y_true"].annotation) else set()
    return {name: name in required for name in FLAGS if name in names}


def _register(name: str, command: Command) -> None:
    def invoke(files: list[str], **flags: Any) -> None:
        from polars_clfmetrics.cli.run import run_command

        try:
            given = given_flags(flags)
            method = command.per_class if given.pop("per_class", False) else command.method
            with _printing_notes():
                run_command(method, files, given, from_counts=command.from_counts)
        except RequirementError as error:
            _fail("requirement failed", str(error), 1)
        except InputError as error:
            _fail("error", _in_flags(error).split("\n\n")[0], 2)  # less what Polars adds
        except (ClfError, OSError, pl.exceptions.PolarsError) as error:
            _fail("error", str(error).split("\n\n")[0], 2)
        except KeyboardInterrupt:
            raise
        except BaseException:  # Python would exit 1, which a pipeline takes for a failed gate
            _fail("error", traceback.format_exc().rstrip(), 2)

    keyword, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    parameters = [inspect.Parameter("files", keyword, annotation=FILES)] + [
        inspect.Parameter(
            flag, keyword, annotation=FLAGS[flag].annotation, default=empty if required else None
        )
        for flag, required in flags_of(command).items()
    ]
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = "\n\n".join(
        f"\b\nExample: clfmetrics {name} {line}" for line in command.examples
    )  # \b: unwrapped
    app.command(name, help=command.about, epilog=f"A COL is a name, or SQL.\n\n{examples}")(invoke)


def _in_flags(error: InputError) -> str:
    """The message, with flags and commands in place of options and methods."""
    commands = {command.method: name for name, command in COMMANDS.items()}

    def spelled(part: Part) -> str:
        if isinstance(part, Option) and part.name in FLAGS:
            flag = FLAGS[part.name].name
            if part.column is not None:
                return str(part._replace(name=flag))
            return flag if part.value is None else f"{flag} {part.value}"
        if isinstance(part, Method) and part.name in commands:
            return f"`clfmetrics {commands[part.name]}`"
        return part.shell if isinstance(part, Example) else str(part)

    return "".join(map(spelled, error.parts))


@contextmanager
def _printing_notes() -> Iterator[None]:
    """Print what the run leaves out. The page reads its rows several times, but says it once."""
    said: set[str] = set()

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (message := record.getMessage()) not in said:
                said.add(message)
                _say("note", message)

    printer, level = Printer(), notes.level
    notes.addHandler(printer)
    notes.setLevel(logging.INFO)
    try:
        yield
    finally:
        notes.removeHandler(printer)
        notes.setLevel(level)


def _say(kind: str, message: str) -> None:
    print(f"{kind}: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def _fail(kind: str, message: str, code: int) -> None:
    _say(kind, message)
    raise typer.Exit(code)


def main() -> None:
    # The copy of each file that Polars cannot read stays open, and a folder can hold thousands.
    with suppress(ImportError, ValueError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if most == resource.RLIM_INFINITY else most  # as macOS allows
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    app(prog_name="clfmetrics")


for _name, _command in COMMANDS.items():
    _register(_name, _command)
