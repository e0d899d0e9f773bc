"""SQL that reads a cell as a number, in the ways that people and spreadsheets write one."""

from hunch_duckdb.spec.quoting import literal


def _grouped(separator: str) -> str:
    return rf"[1-9]\d?\d?({separator}\d\d\d)+"


def _amount(digits: str) -> str:
    """The digits, with any sign and currency symbol around them."""
    return rf"[+-]?(\p{{Sc}}\pZ?[+-]?)?({digits})(\pZ?\p{{Sc}})?"


_SPACED = _grouped(r"[\pZ\x27\x{2019}]")
_INDIAN = r"[1-9]\d?(,\d\d)+,\d\d\d"
_DECIMAL_POINT = _amount(rf"(\d+|{_grouped(',')}|{_SPACED}|{_INDIAN})(\.\d+)?")
_DECIMAL_COMMA = _amount(rf"(\d+|{_grouped('[.]')}|{_SPACED})(,\d+)?")
_EITHER = _amount(r"[1-9]\d?\d?[.,]\d\d\d")
# Those who write a dollar or a pound sign first mark thousands with a comma.
_THOUSANDS = r"[+-]?[$\xa3][+-]?[1-9]\d?\d?,\d\d\d"


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match(trim({text}), {literal(pattern)})"


def plain_number(text: str) -> str:
    """NULL unless DuckDB's own cast reads it."""
    # DuckDB sorts NaN above every number, so the text "nan" would pass `> 5`.
    return f"nullif(try_cast({text} as double), 'nan'::double)"


def written_number(text: str) -> str:
    """Also reads `1,250.00`, `1250,50` and `$900`. NULL for text, and for `1,250`, which has two readings."""
    return f"""case
        when try_cast({text} as double) is not null then {plain_number(text)}
        when {is_ambiguous(text)} and not {_matches(text, _THOUSANDS)} then null
        when {_matches(text, _DECIMAL_POINT)}
            then try_cast(regexp_replace({text}, '[^0-9.-]', '', 'g') as double)
        when {_matches(text, _DECIMAL_COMMA)}
            then try_cast(replace(regexp_replace({text}, '[^0-9,-]', '', 'g'), ',', '.') as double)
    end"""


def is_ambiguous(text: str) -> str:
    return _matches(text, _EITHER)


def is_empty(text: str) -> str:
    """NaN is how pandas writes an empty cell."""
    return f"lower(trim({text})) in ('', 'nan', '-nan')"
