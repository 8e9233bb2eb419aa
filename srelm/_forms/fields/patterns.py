"""Patterns, which limit the texts that a field may hold."""

import calendar
import re
from collections.abc import Callable
from numbers import Integral

Pattern = int | str | re.Pattern[str] | Callable[[str], object] | None
Test = Callable[[str], object]

_AMOUNT = re.compile(
    r"-?(\d+([.,](\d\d?|--?))?|\d{1,3}((,\d{3})+(\.\d\d?)?|(\.\d{3})+(,\d\d?)?))", re.ASCII
)
_DATE = re.compile(r"(\d{1,4})([./-])(\d\d?)\2(\d{1,4})|(\d\d)()(\d\d)(\d{4}|\d\d)", re.ASCII)
_ANY = re.compile(r"(?!/)\D*\d.*(?<!/)|-")  # A slash stands between digits.
_YEARS = range(1800, 2200)


def is_date(text: str) -> bool:
    """Whether it is a day of the calendar, with the day, the month or the year first."""
    if not (match := _DATE.fullmatch(text)):
        return False
    first, _, second, third = (part for part in match.groups() if part is not None)
    orders = [(third, second, first), (third, first, second), (first, second, third)]
    if len(text) == 8 and text.isdigit():
        orders.append((text[:4], text[4:6], text[6:]))
    return any(_is_day(*order) for order in orders)


def _is_day(year: str, month: str, day: str) -> bool:
    is_year = len(year) == 2 or int(year) in _YEARS
    if not (is_year and len(month) <= 2 and len(day) <= 2 and 1 <= int(month) <= 12):
        return False
    return 1 <= int(day) <= calendar.monthrange(int(year) or 2000, int(month))[1]


NAMED: dict[str, Test] = {
    "digits": re.compile(r"\d+").fullmatch,
    "amount": _AMOUNT.fullmatch,
    "date": is_date,
}


def as_test(pattern: Pattern) -> Test:
    """A function that says whether a text fits."""
    if pattern is None:
        return _ANY.fullmatch
    if isinstance(pattern, re.Pattern):
        return pattern.fullmatch
    if callable(pattern):
        return pattern
    if isinstance(pattern, Integral) and not isinstance(pattern, bool) and pattern > 0:
        return lambda text: len(text) == pattern and text.isdigit()
    if not isinstance(pattern, str):
        raise ValueError(
            f"A pattern is a number of digits, a name or a regular expression, not {pattern!r}."
        )
    if (name := pattern.removesuffix("?")) in NAMED:
        return lambda text: NAMED[name](text) if text else name != pattern
    if name != pattern and name.isdecimal():
        return re.compile(rf"(\d{{{int(name)}}})?").fullmatch
    if re.fullmatch(r"[A-Za-z ./-]*[A-Za-z]\??|\d+", pattern):  # No field could ever fit it.
        raise ValueError(
            f"The pattern {pattern!r} is none of {', '.join(map(repr, NAMED))}. "
            "For a length, give a number without quotes."
        )
    try:
        return re.compile(pattern).fullmatch
    except re.error as error:
        raise ValueError(f"The pattern {pattern!r} is no regular expression: {error}.") from None
