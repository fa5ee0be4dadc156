"""Lists that were saved as text: `['a', 'b']`, `[0.2 0.8]`, or labels joined by a separator."""

import ast
from collections.abc import Mapping
from functools import partial

import polars as pl

from polars_clfmetrics.errors import InputError
from polars_clfmetrics.sources.parse import MISSING, Parser, find_parser, parse

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"{_QUOTED}|(?i:true|false|[+-]?\d+\.?\d*)"
# As Python, NumPy and JSON print them. `(1)` alone is a class, and `[a]` too.
_LIST = (
    rf"^(\[\s*(({_ITEM})(\s*,\s*|\s+))*({_ITEM})?\s*\]"
    rf"|[({{]\s*(({_QUOTED})\s*,?\s*)*[)}}]|[({{]\s*(({_ITEM})\s*,\s*)+({_ITEM})?[)}}]"
    rf"|\{{({_ITEM})\}}|set\(\))$"
)
_JOINERS = ",;|"


def label_lists(columns: Mapping[str, pl.Series], separator: str | None) -> dict[str, Parser]:
    """From the distinct values of the label columns, a parser for each that holds lists."""
    if separator == "":
        return {}
    splitters: dict[str, Parser] = {}
    meanings: dict[str, str] = {}
    for name, values in columns.items():
        present = values.filter(~values.is_in(MISSING))
        if len(present) and parse(present, _unwrapped).str.contains(_LIST).all():
            splitters[name] = lambda text: _unwrapped(text).str.extract_all(_ITEM)
            items = parse(present, splitters[name]).explode().drop_nulls().unique()
            meanings |= {item: _unquoted(item) for item in items}
        elif separator is not None:
            splitters[name] = lambda text: _parts(text.fill_null(""), separator)
            items = parse(values, splitters[name]).explode().drop_nulls().unique()
            meanings |= {item: item for item in items}
    if splitters and (others := columns.keys() - splitters.keys()):
        raise InputError(
            f"column {next(iter(splitters))!r} holds lists, but not every value of "
            f"{min(others)!r} is one; if they are classes, pass --label-separator ''"
        )
    texts = pl.Series(list(meanings.values()), dtype=pl.String)
    parser = find_parser(texts)
    label = pl.element().replace_strict(list(meanings), parse(texts, parser) if parser else texts)

    def typed(split: Parser, text: pl.Expr) -> pl.Expr:
        items = pl.when(~text.is_in(MISSING, nulls_equal=True)).then(split(text))
        return items.list.eval(label) if meanings else items

    return {name: partial(typed, split) for name, split in splitters.items()}


def refuse_joined(values: pl.Series, columns: str) -> None:
    """`a,b` may be two labels if they also occur alone, the other way round, or in brackets."""
    distinct = values.unique().sort()
    for joiner in _JOINERS:
        if not distinct.str.contains(joiner, literal=True).any():
            continue
        table = pl.DataFrame({"value": distinct}).with_columns(
            parts=_parts(pl.col("value"), joiner)
        )
        parts = pl.col("parts")
        alone = table.filter(parts.list.len() == 1)["parts"].explode()
        is_made_up = parts.list.set_difference(alone.implode()).list.len() == 0
        is_reordered = parts.list.sort().is_duplicated() & ~parts.is_duplicated()
        is_bracketed = pl.col("value").str.contains(r"(?s)^(\[.*\]|\{.*\})$").all()
        is_joined = (parts.list.len() > 1) & (is_made_up | is_reordered | is_bracketed)
        joined = table.filter(is_joined)["value"]
        if len(joined):
            raise InputError(
                f"{joined[0]!r} in {columns} may be one class or several labels; pass "
                f"--label-separator {joiner if joiner == ',' else repr(joiner)} to split such "
                "values, or --label-separator '' to keep them whole"
            )


def score_vector(text: pl.Expr) -> pl.Expr:
    """An item that is no number is null, and so makes its row missing."""
    items = text.str.extract(r"(?s)^\[(.*)\]$").str.extract_all(r"[^\s,]+")
    return items.cast(pl.List(pl.Float64), strict=False)


def _parts(text: pl.Expr, separator: str) -> pl.Expr:
    """Spark and PostgreSQL put brackets around the labels that they join."""
    inner = text.str.replace(r"(?s)^\[(.*)\]$|^\{(.*)\}$", "${1}${2}")
    part = pl.element().str.strip_chars()
    return inner.str.split(separator).list.eval(part.filter(part != ""))


def _unwrapped(text: pl.Expr) -> pl.Expr:
    """NumPy 2 prints the items of a list as `np.int64(3)`."""
    return text.str.replace_all(rf"np\.\w+\(({_ITEM})\)", "$1")


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    # JSON writes a character past U+FFFF as two halves.
    text: str = ast.literal_eval(item.replace("\\/", "/"))
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
