"""Giving a type to values that arrive as text, from all of them and never from a sample.

That takes in lists in brackets, numbers with commas, and words that are spelled in two ways.
"""

import ast
from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_clfmetrics.errors import InputError, listing

Parser: TypeAlias = Callable[[pl.Expr], pl.Expr]
_Unit: TypeAlias = Literal["us", "ns"]

# Missing values, in a column that is otherwise not text. Among text, "NA" may be a region.
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N"]
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"{_QUOTED}|(?i:true|false|[+-]?\d+\.?\d*)"
# As Python, NumPy and JSON print them. `(1)` alone is a class, and `[a]` too.
_LIST = (
    rf"^(\[\s*(({_ITEM})(\s*,\s*|\s+))*({_ITEM})?\s*\]"
    rf"|[({{]\s*(({_QUOTED})\s*,?\s*)*[)}}]|[({{]\s*(({_ITEM})\s*,\s*)+({_ITEM})?[)}}]"
    rf"|\{{({_ITEM})\}}|set\(\))$"
)
_JOINERS = ",;|"
# For each decimal mark, what may part the thousands: the other mark, a space or an apostrophe.
_THOUSANDS = {".": r"[,\s'\u2019]", ",": r"[.\s'\u2019]"}
# What a spreadsheet saves where a formula failed.
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# No leading zeros: 07 is a code, and not the number 7.
_WHOLE = r"^[+-]?(0|[1-9]\d*)(\.0*)?$"
_NUMBER = r"(?i)^([+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?|nan)$"
_TRUTHS = {"true": True, "false": False}


def _whole(text: pl.Expr) -> pl.Expr:
    digits = text.str.replace(r"\.0*$", "")
    return pl.when(text.str.contains(_WHOLE)).then(digits.cast(pl.Int64, strict=False))


def _number(text: pl.Expr) -> pl.Expr:
    # An integer too long for Int64 is an id, whose last digits a float would lose.
    exact = text.str.contains(_NUMBER) & ~text.str.contains(r"^[+-]?\d{19,}$")
    return pl.when(exact).then(text.cast(pl.Float64, strict=False))


def _boolean(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().replace_strict(_TRUTHS, default=None)


def _bit(text: pl.Expr) -> pl.Expr:
    return pl.coalesce(_boolean(text).cast(pl.Int64), _whole(text))


def _date(text: pl.Expr) -> pl.Expr:
    year_first = text.str.extract(r"^(\d{4}[-/]\d\d?[-/]\d\d?)$").str.replace_all("/", "-")
    return year_first.str.to_date("%Y-%m-%d", strict=False)


def _spaced(text: pl.Expr, unit: _Unit) -> pl.Expr:
    spaced = text.str.extract(r"^(\d{4}-.*)").str.replace("T", " ", literal=True)
    # Digits that the unit would drop could tell two times apart.
    return spaced if unit == "ns" else pl.when(~text.str.contains(r"\.\d{6}0*[1-9]")).then(spaced)


def _moment(unit: _Unit, text: pl.Expr) -> pl.Expr:
    spaced = _spaced(text, unit)
    forms = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
    return pl.coalesce(spaced.str.to_datetime(form, time_unit=unit, strict=False) for form in forms)


def _instant(unit: _Unit, text: pl.Expr) -> pl.Expr:
    form = "%Y-%m-%d %H:%M:%S%.f%#z"
    return _spaced(text, unit).str.to_datetime(form, time_unit=unit, strict=False)


PARSERS: tuple[Parser, ...] = (
    *(_whole, _boolean, _bit, _number, _date),
    *(partial(parser, unit) for unit in get_args(_Unit) for parser in (_moment, _instant)),
)


def parse(texts: pl.Series, parser: Parser) -> pl.Series:
    return texts.to_frame("text").select(parser(pl.col("text"))).to_series().alias(texts.name)


def find_parser(values: pl.Series) -> Parser | None:
    """The first parser that reads every one of these texts, if any does."""
    texts = values.drop_nulls()
    for parser in PARSERS:
        # The first few values only rule a parser out cheaply; all of them must pass.
        if not any(parse(part, parser).has_nulls() for part in (texts.head(20), texts)):
            return parser
    return None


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


def spellings(text: pl.Expr) -> pl.Expr:
    """Scores and weights have too many values to list, so one of each spelling serves."""
    odd = text.filter(_float(text).is_null())
    spelling = odd.str.replace_all(r"\d{4,}", "0000").str.replace_all("[1-9]", "1")
    fraction = text.filter(_float(text).is_not_nan() & _integer(text).is_null()).max()
    return odd.filter(spelling.is_first_distinct()).append(fraction)


def as_number(text: pl.Expr) -> pl.Expr:
    """With a decimal point or a decimal comma; null for other text."""
    return _float(text.str.replace(",", ".", literal=True))


def number_parser(values: pl.Series) -> Parser:
    """For scores, weights and counts, which have to be numbers."""
    present = values.filter(~values.is_in(MISSING))
    odd = present.filter(parse(present, _float).is_null())
    if odd.is_empty():
        return _integer if present.is_empty() else _float
    if present.str.contains(r"(?s)^\[.*\]$").all():
        return score_vector
    if parser := thousands_parser(present):
        return parser
    if decimal_comma_parser(present) is None:
        raise InputError(f"column {values.name!r} must hold numbers, but has {listing(odd, 3)}")
    return as_number


def thousands_parser(values: pl.Series) -> Parser | None:
    """Where some value, as 1,079.36 or 1.234.567 does, shows which mark is which."""
    fitting = [mark for mark in _THOUSANDS if values.str.contains(_grouped(mark)).all()]
    for mark in fitting:
        # 1,234 could as well have a decimal comma, unless another value has a decimal point.
        is_grouped = values.str.contains(rf"\d{_THOUSANDS[mark]}\d").any()
        if is_grouped and (len(fitting) == 1 or not values.str.contains("[.,]").any()):
            read = partial(_ungrouped, values.name, mark)
            return lambda text: text.map_batches(read, pl.Float64, is_elementwise=True)
    return None


def decimal_comma_parser(values: pl.Series) -> Parser | None:
    parser = find_parser(values.str.replace(",", ".", literal=True))
    if parser is None or values.str.contains(".", literal=True).any():
        return None
    marked = values.filter(values.str.contains(",", literal=True))
    if marked.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$").all():
        raise InputError(
            f"column {values.name!r} has values like {marked[0]!r}, where the comma may mark "
            "decimals or thousands; save it with a decimal point and no thousands separator"
        )
    return lambda text: parser(text.str.replace(",", ".", literal=True))


def _grouped(mark: str) -> str:
    return rf"^[+-]?([1-9]\d{{0,2}}({_THOUSANDS[mark]}\d{{3}})+|\d+)([{mark}]\d*)?$"


def _ungrouped(name: str, mark: str, texts: pl.Series) -> pl.Series:
    """Every value is checked here, since only some of them chose the mark."""
    if len(odd := texts.filter(~texts.str.contains(_grouped(mark)) & ~texts.is_in(MISSING))):
        raise InputError(
            f"column {name!r} has {listing(odd, 1)} beside numbers whose decimal mark is {mark!r}; "
            "write them all alike"
        )
    plain = texts.str.replace_all(_THOUSANDS[mark], "").str.replace(mark, ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def _integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _float(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def one_spelling(values: pl.Series) -> dict[str, str]:
    """Among text labels too, 1 and 1.0 are one class, and so are TRUE and True."""
    first: dict[str, str] = {}
    plain = values.str.to_lowercase().str.extract(r"^(true|false|-?0|-?[1-9]\d*)(?:\.0*)?$")
    pairs = sorted(
        (len(v), v, key) for v, key in zip(values, plain, strict=True) if key is not None
    )
    return {value: first.setdefault(key, value) for _, value, key in pairs}


def composed(values: pl.Series) -> dict[str, str]:
    """An é may be stored as one character or as two. Where both forms occur, they are one value."""
    distinct = values.unique()
    normal = distinct.str.normalize("NFC")
    twins = normal.is_duplicated()
    return dict(zip(distinct.filter(twins), normal.filter(twins), strict=True))


def refuse_twins(values: pl.Series, columns: str) -> None:
    distinct = values.drop_nulls().unique().sort()
    lower = distinct.str.to_lowercase()
    bare = lower.str.normalize("NFKC").str.strip_chars().str.replace(r"(\p{L})\.$", "$1")
    for folded, how in ((lower, "letter case"), (bare, "spaces, a full stop or Unicode form")):
        if folded.is_duplicated().any():
            twins = distinct.filter(folded == folded.filter(folded.is_duplicated())[0])
            raise InputError(
                f"{listing(twins)} in {columns} differ only in {how}; "
                "spell them alike, or pass --keep-case if they are different values"
            )
