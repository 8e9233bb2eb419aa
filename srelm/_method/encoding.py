"""Learn a table's encoder. Numbers and dates never become categories by accident."""

import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from srelm._method.notation import find_date_format, find_decimal_mark, find_unit
from srelm._model.cells import CURRENCY, as_amount, as_days, as_number, as_seconds, as_text, loosen
from srelm._model.encoders import (
    MAX_CATEGORIES,
    MAX_VECTOR_LENGTH,
    UNSEEN,
    CellError,
    Column,
    Notation,
    TableEncoder,
    listing,
    match_columns,
)
from srelm._model.frames import (
    as_objects,
    column_names,
    concatenate,
    declared_categories,
    typed_column,
)
from srelm._typing import Array

FEW_VALUES = 10
MIN_CATEGORY_ROWS = 3
COMMON_SHARE = 0.05  # of a batch's rows
MIN_PADDED_SHARE = 0.005  # of the rows
MIN_GAP_ROWS = 5  # for a feature that marks them. Ranking then finds whether it tells anything.
# Columns are judged on this many cells, or on as many rows as a batched fit draws its nodes from.
SAMPLE_CELLS, MIN_SAMPLE_ROWS = 2**21, 10_000

_DTYPE_KINDS = {"b": "boolean", "M": "date", "m": "time"} | dict.fromkeys("iufc", "number")
_DIGITS = r"\d(?:[\d.,'\s]*\d)?"
_SIGNS = r"[-+<>~=()'\"%$€£¥₹\s\N{MINUS SIGN}\N{EN DASH}]*"
_DECORATED_NUMBER = re.compile(f"{_SIGNS}{_DIGITS}{_SIGNS}")
_MEASUREMENT = re.compile(rf"(?:[A-Z]{{3}} )?{_SIGNS}{_DIGITS}\s*(?:[^\d\s]{{1,8}}[23]?)?")
_PADDED = re.compile(r"^0\d+ *$", re.MULTILINE)
_ID = re.compile(r"(?:(?<![^\W_])(?i:id)|(?<=[a-z])I[Dd])$")  # id, user_id, UserID
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{2,4}|\d{4}/\d\d?/\d|\d\d?[- ]\w{3,9}\.?[- ]\d{2,4}"
    r"|(?:\w+, )?\w{3,9}\.? \d\d?, \d{4})(?:[ T].*)?"
)

note = logging.getLogger("srelm.io").warning


def sample_size(n_columns: int) -> int:
    return max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // n_columns)


def learn_frame(parts: Sequence[Any], is_whole: bool = True) -> TableEncoder:
    """Unless the parts are the whole frame, all categories that its types declare get a feature."""
    keys = column_names(parts[0])
    require_distinct(names := list(map(str, keys)))
    if not (n_rows := sum(map(len, parts))):
        raise ValueError("X has no rows.")
    sample = np.sort(np.random.default_rng(0).permutation(n_rows)[: sample_size(len(keys))])
    found = [match_columns(keys, column_names(part)) for part in parts]
    table, declared = {}, {}
    for j, name in enumerate(names):
        pieces = [part[own[j]] for part, own in zip(parts, found, strict=True)]
        table[name] = concatenate([typed_column(piece) for piece in pieces])[sample]
        if (categories := declared_categories(pieces[0])) is not None:
            declared[name] = [] if is_whole else categories
    try:
        notation = Notation(find_decimal_mark({n: table[n] for n in table if n not in declared}))
        columns = learn_columns("X", table, notation, declared)
    except CellError as error:
        advice = "Correct the cell, or give the column a type: categorical, if it holds categories."
        complaint = f"{error.complaint} {advice}"
        raise CellError(error.column, int(sample[error.index]), complaint) from None
    return TableEncoder(columns, None, notation, tuple(names))


def warn_of_new_categories(encoder: TableEncoder, frame: Any) -> None:
    """For an update, which can add no feature."""
    texts = [column for column in encoder.columns if column.kind == "text"]
    keys = match_columns([column.name for column in texts], column_names(frame))
    for column, key in zip(texts, keys, strict=True):
        cells = typed_column(frame[key])
        unseen = cells[column.read(cells, encoder.notation)[:, 0] == UNSEEN]
        for word, count in _words(unseen, encoder.notation).most_common(1):
            if count >= max(MIN_CATEGORY_ROWS, COMMON_SHARE * len(cells)):
                warnings.warn(
                    f"{word!r} is common in column {column.name!r}, but has no feature, since the "
                    "first rows lacked it. Begin with more rows, or declare the categories.",
                    stacklevel=5,
                )


def require_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listing(repeated)}. Rename them.")


def learn_columns(
    source: object,
    table: Mapping[str, Array],
    notation: Notation,
    declared: Mapping[str, Collection[object]],
) -> tuple[Column, ...]:
    """`declared` names the columns that are categories, with any that are sure to come."""
    columns = []
    for name, cells in table.items():
        learnt = None if name in declared else _find_kind(name, cells, notation)
        if isinstance(learnt, Column):
            learnt = _learn_values(learnt, cells, notation)
        learnt = learnt or _learn_categories(source, name, cells, notation, declared.get(name))
        if isinstance(learnt, Column):
            columns.append(learnt)
        else:
            note(f"{source}: column {name!r} is left out, because {learnt}.")
    if not columns:
        raise ValueError("No column is left to learn from.")
    return tuple(columns)


def learn_quantity(name: str, cells: Array, notation: Notation) -> Column:
    """How to read a regression's target."""
    unit = "" if cells.dtype.kind in "biuf" else find_unit(_words(cells, notation), notation.mark)
    return Column(name, "time" if cells.dtype.kind == "m" else "number", 0.0, unit=unit or "")


def adapt_column(source: object, column: Column, cells: Array, notation: Notation) -> Column:
    """The column, with a new file's own form of dates or money if it cannot read them as it is."""
    if column.kind not in ("date", "number") or _can_read(column, cells, notation):
        return column
    name, words = column.name, _words(cells, notation)
    if column.kind == "date":
        trained = column.date_format
        fits = _mostly(words, lambda word: as_days(word, trained) is not None)
        if not fits and (form := _own_date_format(name, cells, words, notation)):
            note(f"{source}: the dates in {name!r} are read as {form}.")
            return replace(column, date_format=form)
    elif not column.unit:
        unit = find_unit(words, notation.mark) or ""
        # What training's bare numbers were in is unknown. But money is money, and a share is small.
        if CURRENCY.fullmatch(unit) or (unit == "%" and abs(column.fill or 2) < 1):
            note(f"{source}: {name!r} is in {unit}, and training's numbers had no unit.")
            return replace(column, unit=unit)
    return column


def _can_read(column: Column, cells: Array, notation: Notation) -> bool:
    with suppress(CellError):
        column.read(cells, notation)
        return True
    return False


def _own_date_format(
    name: str, cells: Array, words: Collection[str], notation: Notation
) -> str | None:
    """None if the user has given one that suits any of the words."""
    others, given = [word for word in words if as_days(word) is None], notation.date_format
    if given and any(as_days(word, given) is not None for word in others):
        return None
    return find_date_format(name, cells, others)


def _words(cells: Array, notation: Notation) -> Counter[str]:
    """How often each text occurs, apart from missing values."""
    words: Counter[str] = Counter()
    for text, count in Counter(map(str, cells.tolist())).items():
        words[notation.word(text)] += count
    del words[""]
    return words


def _find_kind(name: str, cells: Array, notation: Notation) -> Column | str | None:
    """A column that can read the cells, or why there is none; or None if they are categories."""
    if cells.dtype.kind in _DTYPE_KINDS:
        return Column(name, _DTYPE_KINDS[cells.dtype.kind], 0.0)
    types = set(map(type, cells.tolist()))
    if types & {list, tuple, np.ndarray, dict, set}:
        first = next(cell for cell in cells if type(cell) in (list, tuple, np.ndarray, dict, set))
        vector = Column(name, "vector", 0.0, length=min(len(first), MAX_VECTOR_LENGTH) or 1)
        if _can_read(vector, cells, notation):
            return vector
        return "its cells are collections, but not lists of equally many numbers"
    number = Column(name, "number", 0.0)
    if not types & {bool, np.bool_} and _can_read(number, cells, notation):
        return None if _are_codes(cells, notation) else number

    words = _words(cells, notation)
    if all(word.casefold() in ("true", "false") for word in words):
        return Column(name, "boolean", 0.0)
    times = {word for word in words if as_seconds(word) is not None}
    if len(times) == len(words) or (len(times) > FEW_VALUES and _mostly(words, times.__contains__)):
        _refuse_minutes_among_hours(name, cells, words)
        return Column(name, "time", 0.0)
    form, given = _own_date_format(name, cells, words, notation), notation.date_format
    if form or _mostly(words, lambda w: as_days(w, given) is not None or _DATE.fullmatch(w)):
        return Column(name, "date", 0.0, date_format=form)
    unit = find_unit(words, notation.mark)
    if unit and all(as_amount(word, notation.mark) for word in words):
        return replace(number, unit=unit)
    # "1st" and "2nd" are categories, but a column of many such values is a measurement.
    is_fine = len(words) > FEW_VALUES or _mostly(words, re.compile(r"\d[.,]\d").search)
    pattern = _MEASUREMENT if is_fine else _DECORATED_NUMBER
    if _mostly(words, lambda word: as_number(word) is not None or pattern.fullmatch(word)):
        return replace(number, unit=unit or "")  # Reading it will name a stray cell.
    return None


def _are_codes(cells: Array, notation: Notation) -> bool:
    """Whether they are padded with zeros to one length, in too many rows for a slip."""
    n_padded = len(_PADDED.findall("\n".join(map(str, cells.tolist()))))
    if n_padded <= MIN_PADDED_SHARE * len(cells):
        return False
    words = _words(cells, notation)
    lengths = {len(word) for word in words if _PADDED.fullmatch(word)}
    return all(map(str.isdigit, words)) and _mostly(words, lambda word: len(word) in lengths)


def _refuse_minutes_among_hours(name: str, cells: Array, words: Collection[str]) -> None:
    """59:30 beside 1:02:03 is a runner's time, which would be read as 59 hours."""
    short = next((word for word in words if re.fullmatch(r"(2[5-9]|[3-5]\d):\d\d", word)), None)
    if short and any(word.count(":") == 2 for word in words):
        index = list(map(as_text, cells.tolist())).index(short)
        raise CellError(name, index, f"{short!r} could be hours or minutes.", "Write H:MM:SS.")


def _learn_values(column: Column, cells: Array, notation: Notation) -> Column | str:
    values = column.read(cells, notation)
    known = values[~np.isnan(values)]
    if not known.size:
        return "it is empty"
    # New rows have ids beyond the range of these, where a model would give nonsense.
    is_id = column.kind == "number" and _ID.search(column.name)
    if is_id and FEW_VALUES < len(cells) == len(np.unique(known)):
        return "it is named as an id, and no value repeats"
    extras = _varying_parts(known) if column.kind == "date" else []
    extras += ["missing"] * bool(np.isnan(values[:, -1]).sum() >= MIN_GAP_ROWS)
    return replace(column, fill=float(np.quantile(known, 0.5, method="lower")), extras=(*extras,))


def _varying_parts(days: Array) -> list[str]:
    parts = "hour", "weekday", "month"
    features = TableEncoder((Column("", "date", extras=parts),)).expand(days[:, None])[:, 1:]
    varies = np.ptp(features, axis=0) > 0
    dates = np.floor(days).astype(np.int64).astype("M8[D]")
    varies[1] &= (dates != dates.astype("M8[M]")).any()  # A month has no weekday.
    return [part for part, is_varying in zip(parts, varies, strict=True) if is_varying]


def _learn_categories(
    source: object, name: str, cells: Array, notation: Notation, declared: Collection[object] | None
) -> Column | str:
    if any(isinstance(cell, list | dict | np.ndarray) for cell in cells):
        return "its cells are collections"
    counts = Counter(as_objects(cells).tolist())
    counts.update(dict.fromkeys(declared or (), MIN_CATEGORY_ROWS))
    # Declared categories stand as they are spelt, even NA. Otherwise OSLO is Oslo.
    spellings: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        is_literal = declared is not None and isinstance(cell, str)
        word = as_text(cell) if is_literal and as_text(cell) not in notation.missing else None
        word = notation.word(cell) if word is None else word
        key = loosen(word) if declared is None else word
        spellings.setdefault(key if isinstance(key, str) else word, Counter())[word] += count
    words = Counter({max(sorted(s), key=s.__getitem__): s.total() for s in spellings.values()})
    present = {word: count for word, count in words.items() if word}
    # Rare values are encoded as unseen ones will be, so that training shows what those mean.
    least = MIN_CATEGORY_ROWS if len(present) > FEW_VALUES else 1
    if 10 * sum(count for count in present.values() if count >= least) < sum(present.values()):
        return "hardly any of its values repeat"
    if len(words) == 1:
        return "it has only one value" if present else "it is empty"
    if merged := next((group for group in spellings.values() if len(group) > 1), None):
        note(f"{source}: in {name!r}, spellings such as {listing(merged, 3)} are one category.")
    commonest = sorted(words, key=lambda word: (-words[word], word))[:MAX_CATEGORIES]
    kept = sorted((w for w in commonest if words[w] >= least), key=lambda w: (w.casefold(), w))
    return Column(name, "text", categories=tuple(kept))


def _mostly(words: Mapping[str, int], test: Callable[[str], object]) -> bool:
    """Whether half of the cells pass, or more than half of the distinct values."""
    passed = [count for word, count in words.items() if test(word)]
    return 2 * sum(passed) >= sum(words.values()) > 0 or 2 * len(passed) > len(words)
