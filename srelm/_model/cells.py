"""What a cell of a table means: a number, a date, a word, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Number
from typing import Any

MISSING = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "\\n", "#n/a", "<na>", "n.a.", "n/a"}
    | {"na", "nan", "-nan", "nat", "nil", "none", "null", "(null)", "missing"}
)
SECONDS_IN_A_DAY = 86_400

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_GAPS = re.compile(r"[\s_]+")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two before the last are India's: 12,34,567.
    marks = f"[{thousands}'\N{RIGHT SINGLE QUOTATION MARK}\\s]"
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>{marks})(?:\d{{2,3}}(?P=mark))*\d{{3}}"
    return re.compile(rf"[-+]?(?:{grouped}|\d+|(?=.\d))(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def as_text(cell: object) -> str:
    """The cell without padding, and with each accent in one spelling."""
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


def as_number(cell: Any, decimal: str = ".") -> float | None:
    """The cell's value, if it is a number written with this decimal mark."""
    if isinstance(cell, Number):
        return float(cell)  # type: ignore[arg-type]
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    if not (match := _NUMBERS[decimal].fullmatch(text)):
        return None
    try:
        return float(text.replace(match["mark"] or " ", "").replace(",", "."))
    except ValueError:
        return None


def as_days(cell: object, date_format: str | None = None) -> float | None:
    """Days since 1970, if the cell is a date in this format or ISO 8601's. No zone means UTC."""
    text = as_text(cell)
    if date_format and isinstance(cell, str):
        with suppress(ValueError):
            return _days(datetime.strptime(text, date_format))
    with suppress(ValueError):
        return _days(datetime.fromisoformat(text)) if _ISO_DATE.match(text) else None
    return None


def is_date_format(text: object) -> bool:
    """Whether dates in this format have a year, and would not be read as numbers."""
    if isinstance(text, str):
        with suppress(ValueError, re.error):
            example = datetime(2001, 2, 3, tzinfo=UTC).strftime(text)
            return as_number(example) is None and datetime.strptime(example, text).year == 2001
    return False


def _days(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_IN_A_DAY


class Vocabulary:
    """Finds a word in a list: as it is spelled, or else by the one entry that it could mean.

    So "Petal_Width" finds "petal width", 7.0 finds "007" and 1 finds "True", while "a" and "A"
    can both be listed.
    """

    def __init__(self, words: Iterable[object]) -> None:
        self._exact: dict[str, int | None] = {}
        self._loose: dict[object, int | None] = {}
        for index, word in enumerate(map(as_text, words)):
            key = loosen(word)
            self._exact[word] = None if word in self._exact else index
            self._loose[key] = None if key in self._loose else index

    def find(self, word: object) -> int | None:
        """The word's index, or None if no entry fits or several do."""
        text = as_text(word)
        return self._exact[text] if text in self._exact else self._loose.get(loosen(text))


def loosen(word: str) -> object:
    """What remains of a word without its case and spaces, or of a number without its form."""
    number = as_number(word)
    # Past 2**53, different codes would round to one float.
    if number is not None and math.fabs(number) < 2**53:
        return number
    letters = _GAPS.sub("", unicodedata.normalize("NFKC", word).casefold())
    return {"false": 0.0, "true": 1.0}.get(letters, letters)
