"""Tells which cells are numbers, with which decimal mark, and so chooses a column's type."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.encoding.casts import parse_integers
from tfxio_lite.encoding.types import EXACT_INTEGERS
from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.csv.dialect import CsvOptions

# An example of each sort of cell that a column has. Those of several blocks are merged with `|`.
# The sorts are the keys of _SORTS, and a decimal mark with what a cell then is, such as ",float".
Survey: TypeAlias = dict[str, str]

TEXT = pa.large_binary()
MISSING = ("", "na", "n/a", "null", "none", "<na>", "\\n", "?", "#n/a", "#div/0!", "#value!")

_WHOLE = r"-?(0|[1-9]\d*)"  # "007" and "+4930" are codes, and stay text
_REAL = rf"(({_WHOLE}|\+\d+\.\d+)(\.\d*)?|-?\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)"
_DASH = r"[-.\x{2013}\x{2014}]+"  # which may stand for zero, for nothing, or for itself
_SORTS = {"dash": _DASH, ".": r".*\d\.\d.*", ",": ".*,.*", "3,10": r".*,\d+0", "3,1": r".*,\d"}


def parse_numbers(cells: pa.Array, type_: pa.DataType, mark: str, options: CsvOptions) -> pa.Array:
    """Returns text as int64, float64 or null, or raises ArrowInvalid."""
    if type_ == pa.null():
        return pa.nulls(len(cells))
    text = _respell(_trim(cells), mark, options)
    for word, number in ("true", "1"), ("false", "0"):
        text = pc.if_else(pc.equal(pc.ascii_lower(text), word), number, text)
    if type_ == pa.int64():  # "+7" and "7.0" are whole numbers too
        text = pc.replace_substring_regex(text, r"^(?:\+|(-))?(\d+)(?:[.]0*)?$", r"\1\2")
        return parse_integers(text)
    return text.cast(pa.float64())  # which is narrowed later, where overflow is caught


def _trim(cells: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


def _respell(text: pa.Array, mark: str, options: CsvOptions) -> pa.Array:
    """Spells numbers as Python does. No other text becomes one."""
    characters = bytes(text.buffers()[2] or b"")
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if b")" in characters or b"-" in characters:  # as accountants write money
        text = pc.replace_substring_regex(
            text, r"^\(([\d,]+\.\d+)\)$|^([\d.,]+[.,]\d+)-$", r"-\1\2"
        )
    for group in options.thousands or ".,'\u2019\xa0\u202f ".replace(mark, ""):
        if group.encode() in characters:
            # Without a fraction, digits between spaces are as often a telephone's number.
            fraction = rf"([{mark}]\d*)" + ("" if group == " " and not options.thousands else "?")
            is_grouped = _match(text, rf"[-+]?[1-9]\d{{0,2}}(\Q{group}\E\d{{3}})+{fraction}")
            text = pc.if_else(is_grouped, pc.replace_substring(text, group, ""), text)
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return text


def _match(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def survey_cells(cells: pa.Array, options: CsvOptions) -> Survey:
    try:
        text = _trim(cells).drop_null()
    except pa.ArrowInvalid:  # the bytes are not UTF-8
        return {".text": "", ",text": ""}
    survey = {"missing": ""} if len(text) < len(cells) - cells.null_count else {}
    if text and re.search(r"(?i)[^\W\deinfaty]", text[0].as_py()):  # a letter that no number has
        return {".text": "", ",text": ""}
    for sort, pattern in _SORTS.items():
        may_occur = "," not in sort or b"," in bytes(text.buffers()[2] or b"")
        if may_occur and (found := text.filter(_match(text, pattern))):
            survey[sort] = found[0].as_py()[:60]
    text = text.filter(pc.invert(_match(text, _DASH))) if "dash" in survey else text
    for mark in ".,":
        is_allowed = options.stated_mark in (None, mark)
        kinds = _find_kinds(_respell(text, mark, options)) if is_allowed else ["text"]
        survey |= {mark + kind: "" for kind in kinds}
    return survey


def _find_kinds(text: pa.Array) -> list[str]:
    """A "long" is an integer that float64 may round."""
    if _match(text[:1], _REAL).false_count or _match(text, _REAL).false_count:
        return ["text"]
    is_whole = _match(text, _WHOLE)
    try:
        extremes = pc.min_max(text.filter(is_whole).cast(pa.int64())).as_py().values()
    except pa.ArrowInvalid:  # an integer does not fit
        return ["text"]
    if not text:
        return []
    kinds = ["long" if any(abs(value or 0) > EXACT_INTEGERS for value in extremes) else "int"]
    if is_whole.false_count:
        infinite = text.filter(pc.is_inf(text.cast(pa.float64())))
        overflows = pc.match_substring_regex(infinite, r"\d").true_count  # "1e999", but not "inf"
        kinds.append("text" if overflows else "float")
    return kinds


def list_marks(survey: Survey) -> list[str]:
    """Returns the decimal marks with which all cells are numbers."""
    return [mark for mark in ".," if f"{mark}text" not in survey]


def _are_lists(survey: Survey, separator: bytes) -> bool:
    """No writer of numbers gives both 3,10 and 3,1, though people who type semicolons may."""
    return separator != b";" and {"3,10", "3,1"} <= survey.keys()


def find_sure_marks(surveys: Mapping[str, Survey], separator: bytes) -> dict[str, str]:
    """Returns the decimal mark of each column whose own cells show it."""
    return {
        name: marks[0]
        for name, survey in surveys.items()
        if len(marks := list_marks(survey)) == 1 and marks[0] in survey
        if not _are_lists(survey, separator)
    }


def choose_mark(name: str, survey: Survey, others: set[str], separator: bytes) -> str:
    """Returns a column's decimal mark. `others` are those that the file's other columns show."""
    marks, own = list_marks(survey), "," if "," in survey else "."
    if marks == [","] and own == ".":  # such as 12.345.678, which may be an id or an address
        return "," if others == {","} and separator == b";" else "."
    if marks == [","] and _are_lists(survey, separator):
        reason = f"column {quote(name)} holds {survey['3,10']} and {survey['3,1']}, as lists do"
        raise DataError(f'{reason}; for fractions, pass decimal=","', feature=name)
    if len(marks) < 2 or own not in survey or separator == b",":
        return next(iter(marks), ".")
    if len(others) == 1 and (separator == b";" or own == ","):
        return next(iter(others))
    if own == "." and separator != b";" and "," not in others:
        return "."
    reason = f"{quote(survey[own])} in column {quote(name)} may be a fraction or thousands"
    raise DataError(f'{reason}; pass decimal="{own}" or thousands="{own}"', feature=name)


def settle_columns(
    surveys: Mapping[str, Survey], separator: bytes, options: CsvOptions
) -> tuple[dict[str, set[str]], dict[str, str]]:
    """Returns what each column of one file holds, and the decimal marks of those that have one."""
    others = set(find_sure_marks(surveys, separator).values())
    kinds, marks = {}, {}
    for name, survey in surveys.items():
        mark = options.stated_mark or ("." if _are_lists(survey, separator) else None)
        mark = mark or choose_mark(name, survey, others, separator)
        kinds[name] = {sort[1:] for sort in survey if sort[0] == mark and sort[1:]}
        is_grouped = not options.thousands and ".,".replace(mark, "") in survey
        if options.as_released and (is_grouped or "missing" in survey):
            kinds[name] = {"text"}
        elif "text" in kinds[name] or not kinds[name]:
            kinds[name] |= {"text"} if "dash" in survey else survey.keys() & {"missing"}
        elif "dash" in survey or (mark.encode() == separator and not options.stated_mark):
            sort, option = ("dash", "null_values=") if "dash" in survey else (",", 'decimal=","')
            reason = f"column {quote(name)} holds {quote(survey[sort])}; for numbers, pass {option}"
            raise DataError(f"{reason}, and for text, a schema", feature=name)
        elif survey.keys() & {".", ","}:
            marks[name] = mark
    return kinds, marks


def choose_type(kinds: set[str]) -> pa.DataType:
    """Returns the narrowest type that loses nothing."""
    if "text" in kinds or kinds >= {"long", "float"} or kinds == {"missing"}:
        return TEXT
    if "float" in kinds:
        return pa.float64()
    return pa.int64() if kinds else pa.null()
