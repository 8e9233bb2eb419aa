"""Decide what a column holds. Numbers never become categories unless the user says so."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from srelm._model.cells import as_days, as_number, as_text, is_missing
from srelm._model.encoders import MAX_CATEGORIES, CellError, Column, Notation
from srelm._typing import Array

EXAMINED_CELLS = 200
ENOUGH_VOTES = 2
FEW_VALUES = 10
MIN_CATEGORY_ROWS = 3

_DIGITS = r"\d(?:[\d.,'\s]*\d)?"
_SIGNS = r"[-+<>~=()'\"%$€£¥₹\s\N{MINUS SIGN}\N{EN DASH}]*"
_DECORATED_NUMBER = re.compile(f"{_SIGNS}{_DIGITS}{_SIGNS}")
_MEASUREMENT = re.compile(rf"(?:[A-Z]{{3}} )?{_SIGNS}{_DIGITS}\s*(?:[^\d\s]{{1,8}}[23]?)?")
_ID = re.compile(r"(?:(?<![^\W_])(?i:id)|(?<=[a-z])I[Dd])$")  # id, user_id, UserID
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{4}/\d\d?/\d|\d\d?[- ]\w{3,9}\.?[- ]\d{2,4}"
    r"|\w{3,9}\.? \d\d?, \d{4})(?:[ T].*)?"
)


def learn_column(name: str, cells: Array, notation: Notation, is_text: bool) -> Column | str:
    """The column's encoding, or the reason why it has nothing to teach."""
    if not is_text:
        try:
            values = notation.numbers(name, cells)
        except CellError as error:
            stray = error
        else:
            # New rows have ids beyond the range of these, where a model would give nonsense.
            if _ID.search(name) and FEW_VALUES < len(values) == len(np.unique(values)):
                return "it is named as an id, and no value repeats"
            return _with_fill(name, "number", values)
    words: Counter[str] = Counter()
    for cell, count in Counter(cells.tolist()).items():
        words[notation.word(cell)] += count
    present = {word: count for word, count in words.items() if word}
    if not is_text:
        form = notation.date_format
        if _mostly(present, lambda word: as_days(word, form) is not None or _DATE.fullmatch(word)):
            return _with_fill(name, "date", notation.days(name, cells))
        # "1st" and "3 doors" are categories, but a column of many such values is a measurement.
        is_fine = len(present) > FEW_VALUES or _mostly(present, re.compile(r"\d[.,]\d").search)
        pattern = _MEASUREMENT if is_fine else _DECORATED_NUMBER
        if _mostly(present, lambda word: as_number(word) is not None or pattern.fullmatch(word)):
            raise stray
    # Rare values are encoded as unseen ones will be, so that training shows what those mean.
    least = MIN_CATEGORY_ROWS if len(present) > FEW_VALUES else 1
    if 10 * sum(count for count in present.values() if count >= least) < sum(present.values()):
        return "hardly any of its values repeat"
    if len(words) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(words):,} different values, and the limit for a text "
            f"column is {MAX_CATEGORIES:,}. Leave it out with --drop {name!r}."
        )
    if len(words) == 1:
        return "it has only one value" if present else "it is empty"
    return Column(name, "text", categories=tuple(sorted(w for w in words if words[w] >= least)))


def _with_fill(name: str, kind: str, values: Array) -> Column | str:
    known = values[~np.isnan(values)]
    if not known.size:
        return "it is empty"
    return Column(name, kind, fill=float(np.quantile(known, 0.5, method="lower")))


def _mostly(words: Mapping[str, int], test: Callable[[str], object]) -> bool:
    """Whether half of the cells pass, or more than half of the distinct values."""
    passed = [count for word, count in words.items() if test(word)]
    return 2 * sum(passed) >= sum(words.values()) > 0 or 2 * len(passed) > len(words)


def find_decimal_mark(
    columns: Mapping[str, Array], presumed: str | None, delimiter: str | None
) -> str | None:
    """The decimal mark that the cells show, or None if none has a mark.

    A cell such as 1,234 shows nothing. With little else, the mark is `presumed`, or an error.
    """
    votes: Counter[str] = Counter()
    doubtful: dict[str, list[tuple[str, str]]] = {".": [], ",": []}
    for name, cells in columns.items():
        for text in _marked_numbers(cells):
            with_point, with_comma = _readings(text)
            if (with_point is None) != (with_comma is None):
                votes["," if with_point is None else "."] += 1
            elif with_point != with_comma:
                doubtful["," if "," in text else "."].append((name, text))
    mark, other = (",", ".") if votes[","] > votes["."] else (".", ",")
    # One slip of the finger must not make a column a thousand times as large.
    if votes[mark] >= np.clip(len(doubtful[other]), 1, ENOUGH_VOTES):
        return mark
    if not (doubts := doubtful[","] + doubtful["."]):
        return None
    name, text = doubts[0]
    if presumed:
        return presumed
    # Semicolons are the habit of decimal commas.
    if mark == "." and "," not in text and delimiter != ";":
        return "."
    with_point, with_comma = _readings(text)
    raise CellError(
        name,
        columns[name].tolist().index(text),
        f"{text!r} is {with_point:g} with --decimal . and {with_comma:g} with --decimal , "
        "and too little in the file shows which is meant.",
    )


def _marked_numbers(cells: Array) -> list[str]:
    """Some cells with a point or a comma, unless the column is mostly not numbers."""
    texts = [cell for cell in dict.fromkeys(cells.tolist()) if isinstance(cell, str)]
    marked = list(islice((text for text in texts if "." in text or "," in text), EXAMINED_CELLS))
    filled = (text for text in texts if not is_missing(as_text(text)))
    examined = list(islice(filled, EXAMINED_CELLS if marked else 0))
    n_numbers = sum(_readings(text) != (None, None) for text in examined)
    return marked if 2 * n_numbers >= len(examined) else []


def _readings(text: str) -> tuple[float | None, float | None]:
    return as_number(text, "."), as_number(text, ",")
