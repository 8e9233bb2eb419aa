"""Learn a table's intake. Numbers and dates never become categories by accident."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from srelm._encoding.categories import (
    FEW_VALUES,
    are_codes,
    count_words,
    learn_categories,
    mostly,
    unhelpful_columns,
)
from srelm._encoding.cells import CURRENCY, as_amount, as_days, as_number, as_seconds, as_text
from srelm._encoding.columns import (
    MAX_VECTOR_LENGTH,
    UNSEEN,
    CellError,
    Column,
    Notation,
    Undecided,
)
from srelm._encoding.frames import (
    column_names,
    typed_column,
)
from srelm._encoding.intake import TableIntake, match_columns
from srelm._encoding.kept_frame import Cells
from srelm._encoding.notation import find_date_format, find_decimal_mark, find_unit, learn_calendar
from srelm._encoding.relevance import Target, why_it_labels_rows
from srelm._notices import Remark, notify
from srelm._typing import Array

# An update is refused if a new category has this share of its rows, and this many.
COMMON_SHARE, MIN_COMMON_ROWS = 0.05, 20
MIN_VECTOR_SHARE = 0.9  # A column is a vector if this share of its lists have one length.
MIN_GAP_ROWS = 5  # A column with this many gaps gets a feature that marks them.
# Columns are judged on this many cells, or on as many rows as a batched fit draws its nodes from.
SAMPLE_CELLS, MIN_SAMPLE_ROWS = 2**21, 10_000

_DTYPE_KINDS = {"b": "boolean", "M": "date", "m": "time"} | dict.fromkeys("iufc", "number")
_COLLECTIONS = {list, tuple, np.ndarray, dict, set}
_DIGITS = r"\d(?:[\d.,'\s]*\d)?"
_SIGNS = r"[-+<>~=()'\"%$€£¥₹\s\N{MINUS SIGN}\N{EN DASH}]*"
_DECORATED_NUMBER = re.compile(f"{_SIGNS}{_DIGITS}{_SIGNS}")
_MEASUREMENT = re.compile(rf"(?:[A-Z]{{3}} )?{_SIGNS}{_DIGITS}\s*(?:[^\d\s]{{1,8}}[23]?)?")
_NAMELESS = re.compile(r"Unnamed: 0(?:\.\d+)?")  # as pandas reads back its own row labels
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{4}/\d\d?/\d|\d\d?[- ]\w{3,9}\.?[- ]\d{2,4}"
    r"|(?:\w+, )?\w{3,9}\.? \d\d?, \d{4})(?:[ T].*)?"
)


def sample_size(n_columns: int) -> int:
    return max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // n_columns)


def learn_frame(
    parts: Sequence[Any], target: Target | None = None, is_whole: bool = True
) -> TableIntake:
    """Learn the intake of a frame that comes in parts. `target` covers all their rows.

    If more rows are to come, every category that a column's type declares gets a feature.
    """
    if not (n_rows := sum(map(len, parts))):
        raise ValueError("X has no rows.")
    n_columns = len(column_names(parts[0]))
    sample = np.sort(np.random.default_rng(0).permutation(n_rows)[: sample_size(n_columns)])
    target = target and replace(target, values=target.values[sample])
    starts = np.cumsum([0, *map(len, parts)])
    own_rows = (sample[(a <= sample) & (sample < b)] - a for a, b in pairwise(starts))
    cells = reduce(Cells.followed_by, map(Cells.of, parts, own_rows))
    table = {str(name): column for name, column in cells.columns.items()}
    declared = {str(name): [] if is_whole else words for name, words in cells.declared.items()}
    try:
        notation = Notation(find_decimal_mark({n: table[n] for n in table if n not in declared}))
        columns = learn_columns("X", table, notation, declared, target)
    except CellError as error:
        advice = "Correct the cell, or give the column a type: categorical, if it holds categories."
        complaint = f"{error.complaint} {advice}"
        raise type(error)(error.column, int(sample[error.index]), complaint) from None
    return TableIntake(columns, None, notation, tuple(table))


def refuse_new_categories(intake: TableIntake, frame: Any) -> None:
    """An update can add no feature, so it could not learn a category that has become common."""
    # Where names are withheld, an unknown word may be one of them.
    texts = [c for c in intake.columns if c.kind == "text" and None not in c.categories]
    keys = match_columns([column.name for column in texts], column_names(frame))
    for column, key in zip(texts, keys, strict=True):
        cells = typed_column(frame[key])
        unseen = cells[column.read(cells, intake.notation)[:, 0] == UNSEEN]
        for word, count in count_words(unseen, intake.notation).most_common(1):
            if count >= max(MIN_COMMON_ROWS, COMMON_SHARE * len(cells)):
                raise ValueError(
                    f"{word!r} is common in column {column.name!r}, but the first rows lacked it, "
                    "so it cannot be learnt. Fit again on all rows."
                )


def learn_columns(
    source: object,
    table: Mapping[str, Array],
    notation: Notation,
    declared: Mapping[str, Collection[object]],
    target: Target | None,
    nameless: str | None = None,
) -> tuple[Column, ...]:
    """Decide how to read each column, and give a notice for each that is left out.

    `declared` maps the columns known to be categorical to any categories that must get a feature.
    `nameless` is a first column that the header left blank.
    """
    columns, reasons, doubts = [], {}, {}
    for name, cells in table.items():
        is_nameless = name == nameless or _NAMELESS.fullmatch(name)
        if is_nameless and name not in declared and _are_row_labels(cells, notation):
            reasons[name] = "it has no name, and holds the rows' labels"
            continue
        learnt = None if name in declared else _find_kind(name, cells, notation, target)
        if isinstance(learnt, Column):
            learnt = learn_calendar(learnt, cells, notation) if learnt.kind == "date" else learnt
            values = learnt.read(cells, notation)
            if learnt.kind == "number" and not np.isnan(values).any():
                n_rows = target.n_rows if target else len(cells)
                doubts[name] = why_it_labels_rows(name, values[:, 0], target, n_rows)
            learnt = _learn_values(learnt, values)
        learnt = learnt or learn_categories(
            source, name, cells, notation, declared.get(name), target
        )
        if isinstance(learnt, Column):
            columns.append(learnt)
        else:
            reasons[name] = learnt
    # Doubtful columns stay if no others would be left.
    kept = [column for column in columns if not doubts.get(column.name)] or columns
    if target:
        idle = unhelpful_columns(kept, table, notation, target)
        doubts |= dict.fromkeys(idle, "its many categories tell nothing of the target")
        kept = [column for column in kept if column.name not in idle] or kept
    reasons |= {
        name: str(doubts[name]) for name in {c.name for c in columns} - {c.name for c in kept}
    }
    for name in filter(reasons.__contains__, table):
        notify(f"{source}: column {name!r} is left out, because {reasons[name]}.")
    if not kept:
        raise Undecided("No column is left to learn from.")
    return tuple(kept)


def _are_row_labels(cells: Array, notation: Notation) -> bool:
    """Whether most cells are distinct or count upwards, and none is a fraction."""
    words = list(map(notation.word, cells.tolist()))
    numbers = np.array([as_number(word, notation.mark) for word in words], float)
    if (numbers[np.isfinite(numbers)] % 1).any():
        return False
    with np.errstate(invalid="ignore"):
        n_steps = int(np.count_nonzero(np.diff(numbers) == 1))
    return 2 * max(len(set(words)), n_steps) > len(words)


def learn_quantity(name: str, cells: Array, notation: Notation) -> Column:
    """How to read a regression's target."""
    unit = (
        "" if cells.dtype.kind in "biuf" else find_unit(count_words(cells, notation), notation.mark)
    )
    return Column(name, "time" if cells.dtype.kind == "m" else "number", 0.0, unit=unit or "")


def adapt_column(source: object, column: Column, cells: Array, notation: Notation) -> Column:
    """The column, with a new file's own form of dates or money if it cannot read them as it is."""
    if column.kind not in ("date", "number") or _can_read(column, cells, notation):
        return column
    name, words = column.name, count_words(cells, notation)
    if column.kind == "date":
        trained = column.date_format
        fits = mostly(words, lambda word: as_days(word, trained) is not None)
        if not fits and (form := _own_date_format(name, cells, words, notation)):
            notify(Remark(f"{source}: the dates in {name!r} are read as {form}."))
            return replace(column, date_format=form)
    elif not column.unit:
        unit = find_unit(words, notation.mark) or ""
        if CURRENCY.fullmatch(unit) or (unit == "%" and _held_fractions(column, words, notation)):
            notify(f"{source}: {name!r} is in {unit}, and training's numbers had no unit.")
            return replace(column, unit=unit)
    return column


def _held_fractions(column: Column, percentages: Collection[str], notation: Notation) -> bool:
    """Whether training's median, such as 0.12, suits these as fractions and not as points."""
    amounts = filter(None, (as_amount(word, notation.mark) for word in percentages))
    typical = np.median([abs(value) for value, _ in amounts])
    return bool(0 < abs(column.fill or 0) < min(1, 10 * typical))


def _can_read(column: Column, cells: Array, notation: Notation) -> bool:
    with suppress(CellError):
        column.read(cells, notation)
        return True
    return False


def _own_date_format(
    name: str, cells: Array, words: Collection[str], notation: Notation
) -> str | None:
    """The format that the words show, or None if the user's format reads any of them."""
    others, given = [word for word in words if as_days(word) is None], notation.date_format
    if given and any(as_days(word, given) is not None for word in others):
        return None
    return find_date_format(name, cells, others)


def _find_kind(
    name: str, cells: Array, notation: Notation, target: Target | None
) -> Column | str | None:
    """The column for these cells, or the reason to leave it out, or None for categories."""
    if cells.dtype.kind in _DTYPE_KINDS:
        return Column(name, _DTYPE_KINDS[cells.dtype.kind], 0.0)
    types = set(map(type, cells.tolist()))
    if types & _COLLECTIONS:
        return _find_vector(name, cells, notation)
    number = Column(name, "number", 0.0)
    if not types & {bool, np.bool_} and _can_read(number, cells, notation):
        return None if are_codes(cells, notation, target) else number

    words = count_words(cells, notation)
    if all(word.casefold() in ("true", "false") for word in words):
        return Column(name, "boolean", 0.0)
    times = {word for word in words if as_seconds(word) is not None}
    if len(times) == len(words) or (len(times) > FEW_VALUES and mostly(words, times.__contains__)):
        _refuse_minutes_among_hours(name, cells, words)
        return Column(name, "time", 0.0)
    form, given = _own_date_format(name, cells, words, notation), notation.date_format
    if form or mostly(words, lambda w: as_days(w, given) is not None or _DATE.fullmatch(w)):
        return Column(name, "date", 0.0, date_format=form)
    unit = find_unit(words, notation.mark)
    if unit and all(as_amount(word, notation.mark) for word in words):
        return replace(number, unit=unit)
    # "1st" and "2nd" are categories, but a column of many such values is a measurement.
    is_fine = len(words) > FEW_VALUES or mostly(words, re.compile(r"\d[.,]\d").search)
    pattern = _MEASUREMENT if is_fine else _DECORATED_NUMBER
    if mostly(words, lambda word: as_number(word) is not None or pattern.fullmatch(word)):
        return replace(number, unit=unit or "")  # Any cell that does not fit is refused later.
    return None


def _find_vector(name: str, cells: Array, notation: Notation) -> Column | str:
    lists = [cell for cell in cells if type(cell) in _COLLECTIONS]
    ((length, count),) = Counter(map(len, lists)).most_common(1)
    index = next(i for i, c in enumerate(cells) if type(c) in _COLLECTIONS and len(c) == length)
    if length > MAX_VECTOR_LENGTH:
        complaint = f"its list has {length:,} values, and the limit is {MAX_VECTOR_LENGTH:,}."
        raise CellError(name, index, complaint, "Shorten the lists.")
    vector = Column(name, "vector", 0.0, length=length or 1)
    if count >= MIN_VECTOR_SHARE * len(lists) and vector.parse(notation, cells[index]) is not None:
        return vector  # Any cell that does not fit is refused later.
    return "its cells are collections, but not lists of equally many numbers"


def _refuse_minutes_among_hours(name: str, cells: Array, words: Collection[str]) -> None:
    """59:30 beside 1:02:03 is a runner's time, which would be read as 59 hours."""
    short = next((word for word in words if re.fullmatch(r"(2[5-9]|[3-5]\d):\d\d", word)), None)
    if short and any(word.count(":") == 2 for word in words):
        index = list(map(as_text, cells.tolist())).index(short)
        raise CellError(name, index, f"{short!r} could be hours or minutes.", "Write H:MM:SS.")


def _learn_values(column: Column, values: Array) -> Column | str:
    known = values[~np.isnan(values)]
    if not known.size:
        return "it is empty"
    extras = _varying_parts(known) if column.kind == "date" else []
    extras += ["missing"] * bool(np.isnan(values[:, -1]).sum() >= MIN_GAP_ROWS)
    known.partition(middle := (len(known) - 1) // 2)
    return replace(column, fill=float(known[middle]), extras=(*extras,))


def _varying_parts(days: Array) -> list[str]:
    parts = "hour", "weekday", "month"
    features = TableIntake((Column("", "date", extras=parts),)).expand(days[:, None])[:, 1:]
    varies = np.ptp(features, axis=0) > 0
    dates = np.floor(days).astype(np.int64).astype("M8[D]")
    varies[1] &= (dates != dates.astype("M8[M]")).any()  # A month has no weekday.
    return [part for part, is_varying in zip(parts, varies, strict=True) if is_varying]
