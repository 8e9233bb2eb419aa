"""Find how text spells its values: the decimal mark, and a column's unit or calendar."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import islice, product

import numpy as np

from srelm._encoding.cells import CURRENCY, as_amount, as_days, as_text, is_date_format, is_missing
from srelm._encoding.columns import SEVERAL_ZONES, AmbiguousCell, CellError, Column, Notation
from srelm._encoding.frames import as_objects, zone_of
from srelm._typing import Array

EXAMINED_CELLS = 200
ENOUGH_VOTES = 2
N_EXAMPLE_DATES = 5  # whose shapes give the formats to try
MAX_DAYS = 100_000  # from 1970. Further off, such as 1001-1, a code is likelier than a date.

_DATE_PARTS = re.compile(r"(\d+|[^\W\d_]{3,})")
_SEPARATORS = re.compile(r"[-/.,\sT年月日]*")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?(\.\d+)?(\s?[AP]M)?(\s?(?:Z|UTC|[-+]\d\d:?\d\d))?$", re.I)
# The orders of a date's numbers, by how many it has. With a month's name, it has one fewer.
_ORDERS = {3: "dmY mdY Ymd dmy mdy ymd", 2: "Ym mY"}
_ORDERS_BESIDE_A_NAME = {2: "dY Yd dy", 1: "Y y"}


def find_decimal_mark(
    columns: Mapping[str, Array], presumed: str | None = None, delimiter: str | None = None
) -> str | None:
    """The decimal mark that the cells show, or None if none has a mark.

    A cell such as 1,234 fits both. If few others decide, the mark is `presumed`, or it is an error.
    """
    votes: Counter[str] = Counter()
    doubtful: dict[str, list[tuple[str, str]]] = {".": [], ",": []}
    for name, cells in columns.items():
        for text in _marked_numbers(cells) if cells.dtype.kind in "OU" else ():
            with_point, with_comma = _readings(text)
            if (with_point is None) != (with_comma is None):
                votes["," if with_point is None else "."] += 1
            elif with_point != with_comma:
                doubtful["," if "," in text else "."].append((name, text))
    mark, other = (",", ".") if votes[","] > votes["."] else (".", ",")
    # One typing error must not make a column a thousand times as large.
    if votes[mark] >= np.clip(len(doubtful[other]), 1, ENOUGH_VOTES):
        return mark
    if not (doubts := doubtful[","] + doubtful["."]):
        return None
    name, text = doubts[0]
    if presumed:
        return presumed
    # Files with decimal commas tend to use semicolons. Dollars and pounds have decimal points.
    if mark == "." and (re.search("[$£]", text) or ("," not in text and delimiter != ";")):
        return "."
    with_point, with_comma = _readings(text)
    complaint = (
        f"{text!r} is {with_point:g} with a decimal point and {with_comma:g} with a decimal "
        "comma, and too little in the table shows which is meant."
    )
    raise AmbiguousCell(name, columns[name].tolist().index(text), complaint, "Give --decimal.")


def _marked_numbers(cells: Array) -> list[str]:
    """Some cells with a point or a comma, unless the column is mostly not numbers."""
    with suppress(TypeError):  # Whole numbers are common, and come here for every block.
        if "." not in (joined := "".join(cells.tolist())) and "," not in joined:
            return []
    texts = list(dict.fromkeys(cell for cell in cells.tolist() if isinstance(cell, str)))
    marked = list(islice((text for text in texts if "." in text or "," in text), EXAMINED_CELLS))
    filled = (text for text in texts if not is_missing(as_text(text)))
    examined = list(islice(filled, EXAMINED_CELLS if marked else 0))
    n_numbers = sum(_readings(text) != (None, None) for text in examined)
    return marked if 2 * n_numbers >= len(examined) else []


def _readings(text: str) -> tuple[float | None, ...]:
    return tuple((as_amount(text.strip(), mark) or [None])[0] for mark in ".,")


def find_unit(words: Iterable[str], decimal: str) -> str | None:
    """The one unit of those words that are amounts, if they agree, and "" if none has any."""
    amounts = list(filter(None, (as_amount(word, decimal) for word in words)))
    units = {unit for _, unit in amounts if unit}
    unit = next(iter(units), "")
    # 500 beside 5k, or 5 beside 7%, is in another unit. A sum of money often just lacks its sign.
    has_bare = unit and not CURRENCY.fullmatch(unit) and any(v and not u for v, u in amounts)
    return None if len(units) > 1 or has_bare else unit


def find_date_format(name: str, cells: Array, words: Sequence[str]) -> str | None:
    """The format that reads most of these distinct words of a column, if there is one."""
    examples = words[:: max(1, len(words) // N_EXAMPLE_DATES)]
    forms = {form: None for word in examples for form in _formats_like(word)}
    days = {form: np.array([as_days(word, form) for word in words], float) for form in forms}
    n_read = {form: np.isfinite(values).sum() for form, values in days.items()}
    # Without a day, a few cells such as the season 2011-12 may be dates by chance.
    fitting = [f for f in forms if n_read[f] == max(n_read.values()) and 2 * n_read[f] > len(words)]
    if not (fitting := [form for form in fitting if "%d" in form or n_read[form] == len(words)]):
        return None
    # 28/07/23 could be in 2028, but days that are taken for years spread over decades.
    span = {form: np.nanmax(days[form]) - np.nanmin(days[form]) for form in fitting}
    fitting = [f for f in fitting if not f.startswith("%y") or span[f] == min(span.values())]
    best, *rivals = fitting
    for rival in rivals:
        if (differing := np.flatnonzero(np.abs(days[rival] - days[best]) > 0)).size:
            word = words[differing[0]]
            complaint = f"{word!r} fits both {best} and {rival}, as all of the column does."
            index = list(map(as_text, cells.tolist())).index(word)
            raise AmbiguousCell(name, index, complaint, "Say which with --date-format.")
    return best


def learn_calendar(column: Column, cells: Array, notation: Notation) -> Column:
    """The column of dates, with the zone of its times and the century of two-digit years."""
    zones: set[str | None] = {zone_of(cells)}
    if cells.dtype.kind == "M":
        years = cells[~np.isnat(cells)].astype("M8[Y]").astype(np.int64) + 1970
    else:
        found = {cell: column.moment(notation, cell) for cell in set(as_objects(cells).tolist())}
        moments = {cell: moment for cell, moment in found.items() if moment}
        zones = {_zone_name(cell, moment) for cell, moment in moments.items()}
        years = np.array([moment.year for moment in moments.values()], np.int64)
        form = column.date_format or notation.date_format or ""
        if "%y" in form and years.size and any(isinstance(cell, str) for cell in moments):
            years = _full_years(column.name, years)
    named = {"UTC" if zone in ("+00:00", "Etc/UTC") else zone for zone in zones if zone}
    zone = SEVERAL_ZONES if len(named) > 1 else next(iter(named), None)
    if not years.size:
        return column
    # Dates may spread over more than a century, as when the year 9999 stands for "never".
    years = np.unique(years)
    middle = (years[0] + years[-1] + 1) // 2 if np.ptp(years) < 100 else np.median(years)
    return replace(column, zone=zone, first_year=int(np.clip(middle - 50, 1, 9900)))


def _zone_name(cell: object, moment: datetime) -> str | None:
    if name := getattr(zone := getattr(cell, "tzinfo", None), "key", getattr(zone, "zone", None)):
        return str(name)  # as zoneinfo or pytz has it
    return re.sub(r"(?<=^...)", ":", moment.strftime("%z")[:5]) or None


def _full_years(name: str, years: Array) -> Array:
    """Expand two-digit years, starting the century in the widest gap between them."""
    now = date.today().year
    past = np.unique(now - (now - years) % 100)
    gaps = np.diff(past, prepend=past[-1] - 100)  # The first is the one around the present.
    if gaps.max() == 1:
        complaint = "its years have two digits and take all 100 values, so their order is unknown."
        raise CellError(name, 0, complaint, "Write the years in full.")
    first = past[0 if 2 * gaps[0] > gaps.max() else gaps.argmax()]
    years = first + (past - first) % 100
    # Dates that would all be nearly a century old are in the near future.
    return years + 100 * (years.max() < now - 75)


def _formats_like(word: str) -> Iterator[str]:
    """The usual date formats that can read this word."""
    day, clock = word, ""
    if match := _CLOCK.search(word):
        seconds, fraction, half, zone = match.groups("")
        day, clock = word[: match.start()], "%I:%M" if half else "%H:%M"
        clock += ":%S" * bool(seconds) + ".%f" * bool(fraction) + re.sub(r"\S+", "%p", half)
        clock += re.sub(r"\S+", "%Z" if "UTC" in zone else "%z", zone)
    pieces = _DATE_PARTS.split(day)
    parts, template = pieces[1::2], "{}".join(pieces[::2])
    n_numbers = sum(map(str.isdigit, parts))
    is_version = re.fullmatch(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d", day)
    if len(parts) > n_numbers + 2 or is_version or not _SEPARATORS.fullmatch("".join(pieces[::2])):
        return
    orders = (_ORDERS if n_numbers == len(parts) else _ORDERS_BESIDE_A_NAME).get(n_numbers, "")
    for order, names in product(orders.split(), product("bBaA", repeat=len(parts) - n_numbers)):
        codes = {True: iter(order), False: iter(names)}
        form = template.format(*(f"%{next(codes[part.isdigit()])}" for part in parts)) + clock
        # Nobody puts the month first between points, and 28-Jul and Jul 28 have no year.
        is_usual = not form.startswith("%m.%d") and (order != "y" or form.endswith("-%y"))
        has_month = "m" in order or {"b", "B"} & set(names)
        days = as_days(word, form) if is_usual and has_month and is_date_format(form) else None
        if days is not None and abs(days) < MAX_DAYS:
            yield form
