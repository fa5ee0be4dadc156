"""Values that are probably one value, spelled in two ways."""

import polars as pl

from polars_clfmetrics.errors import InputError, listing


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
