"""What a cell of a table means: a number, a date, a time, a word, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from numbers import Number
from typing import Any

MISSING = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "\\n", "#n/a", "<na>", "n.a.", "n/a"}
    | {"na", "nan", "+nan", "-nan", "nat", "nil", "none", "null", "(null)", "missing"}
)
SECONDS_IN_A_DAY = 86_400

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SPACES = re.compile(r"[\s_]+")
_TIME = re.compile(  # 9:30, 9:30 PM, 26:00:05.5, and the 1 days 02:00:00 of pandas and Python
    r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:\s?([ap])m)?",
    re.IGNORECASE,
)
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|[SNDC][EOKZ]K|kr|Rs"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?:(?P<before>{CURRENCY.pattern})\s*(?P<inner>[-(]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019\s]{0,40}\d)?|(?<=\s)-)\s*"
    rf"(?P<after>[%‰]|{CURRENCY.pattern}|(?:°|[^\W\d_]){{1,8}}(?:/[^\W\d_]{{1,3}})?[23]?)?"
    r"(?P<end>[-)]?)"
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two before the last are India's: 12,34,567.
    marks = f"[{thousands}'\N{RIGHT SINGLE QUOTATION MARK}\\s]"
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>{marks})(?:\d{{2,3}}(?P=mark))*\d{{3}}"
    return re.compile(rf"[-+]?(?:{grouped}|\d+|(?=.\d))(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def as_text(cell: object) -> str:
    """The cell without padding, and with each accent in one spelling."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


def as_number(cell: Any, decimal: str = ".") -> float | None:
    """The cell's value, if it is a number written with this decimal mark."""
    if isinstance(cell, Number):
        with suppress(TypeError, ValueError, OverflowError):
            return float(cell)  # type: ignore[arg-type]
        return None
    text = str(cell).strip().replace("\N{MINUS SIGN}", "-")
    if not (match := _NUMBERS[decimal].fullmatch(text)):
        return None
    try:
        return float(text.replace(match["mark"] or " ", "").replace(",", "."))
    except ValueError:
        return None


def as_amount(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """The value and the unit of text such as 5, -$1,200, (1.43), 16.7 kg or 12%, which is 0.12."""
    if (number := as_number(text, decimal)) is not None:
        return number, ""
    if not (match := _AMOUNT.fullmatch(text.replace("\N{MINUS SIGN}", "-"))):
        return None
    unit, signs = match["before"] or match["after"] or "", match.expand(r"\g<sign>\g<inner>\g<end>")
    # An accountant's dash is zero.
    digits = "0" if match["digits"] == "-" and match["before"] else match["digits"]
    number = as_number(digits + {"%": "e-2", "‰": "e-3"}.get(unit, ""), decimal)
    if number is None or signs not in ("", "+", "-", "()") or (match["before"] and match["after"]):
        return None
    return -number if signs in ("-", "()") else number, unit


def as_seconds(cell: object) -> float | None:
    """The length of a duration, or the seconds from midnight to a time of day."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    text = as_text(cell.replace(tzinfo=None) if isinstance(cell, time) else cell)
    if not (match := _TIME.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[:4])
    if match[5]:
        hours = hours % 12 + 12 * (match[5].lower() == "p")
    return days * SECONDS_IN_A_DAY + 3600 * hours + 60 * minutes + seconds


def as_moment(
    cell: object, date_format: str | None = None, first_year: int = 1969
) -> datetime | None:
    """The cell's date and time, if it is in this format or ISO 8601's.

    A year of two digits is one of the hundred from `first_year` on.
    """
    text = as_text(cell)
    if date_format and not isinstance(cell, date):
        with suppress(ValueError):
            moment = datetime.strptime(text, date_format)
            if "%y" in date_format:
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
            # strptime reads the name UTC, but does not keep it.
            return moment.replace(tzinfo=moment.tzinfo or UTC) if "%Z" in date_format else moment
    with suppress(ValueError):
        return datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    return None


def as_days(cell: object, date_format: str | None = None) -> float | None:
    """Days since 1970, if the cell is a date in this format or ISO 8601's."""
    moment = as_moment(cell, date_format)
    return None if moment is None else days_of(moment)


def days_of(moment: datetime) -> float:
    """Days since 1970. No zone means UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_IN_A_DAY


@lru_cache(maxsize=64)
def find_zone(name: str) -> tzinfo | None:
    """The zone of a name such as Asia/Tokyo or +09:00, if this system knows it."""
    from zoneinfo import ZoneInfo

    with suppress(ValueError):
        return UTC if name == "UTC" else datetime.strptime(name, "%z").tzinfo
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return None


def is_date_format(text: object) -> bool:
    """Whether dates in this format have a year, and would not be read as numbers."""
    if isinstance(text, str):
        with suppress(ValueError, re.error):
            example = datetime(2001, 2, 3, tzinfo=UTC).strftime(text)
            return as_number(example) is None and datetime.strptime(example, text).year == 2001
    return False


class Vocabulary:
    """Finds a word in a list: as it is spelled, or else by the one entry that it could mean.

    So "Petal_Width" finds "petal width", 7.0 finds "007" and 1 finds "True", while "a" and "A"
    can both be listed.
    """

    def __init__(self, words: Iterable[object]) -> None:
        self._exact: dict[str, int | None] = {}
        self._loose: dict[object, int | None] = {}
        for index, word in ((i, as_text(w)) for i, w in enumerate(words) if w is not None):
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
    letters = _SPACES.sub("", unicodedata.normalize("NFKC", word).casefold())
    return {"false": 0.0, "true": 1.0}.get(letters, letters)
