"""Find the row that names a table's columns, below any title, or find that there is none."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from srelm._encoding.cells import as_amount, as_days, as_number, as_seconds, is_missing
from srelm._encoding.columns import listing
from srelm._encoding.intake import match_columns

Row = tuple[int, list[Any]]  # its number, and its cells


def find_header(head: list[Row], names: Sequence[str], presume: bool) -> int | None:
    """The header's index among a file's first rows, which are text and not blank.

    `names` are the columns that a model needs, and `presume` decides where nothing else does.
    """
    for index, (_, cells) in enumerate(head if names else ()):
        try:
            match_columns(names, cells)
        except ValueError:
            continue
        _check_titles(head, index)
        return index
    rows = [cells for _, cells in head]
    n_used = len({j for row in rows[len(rows) // 2 :] for j, cell in enumerate(row) if cell})
    index = next((i for i, row in enumerate(rows) if not _is_title(row, n_used)), 0)
    verdict = _is_header(rows[index], rows[index + 1 :], presume)
    if verdict is None or (index and not verdict):
        number, cells = head[0 if verdict is False else index]
        raise ValueError(
            f"It is unclear whether row {number} ({listing(cells, 5)}) names the columns. "
            "Give the number of the row that does with --header, or --header 0 if none does. "
            "--skip-row leaves a row out."
        )
    return index if verdict else None


def _check_titles(head: list[Row], index: int) -> None:
    """Refuse data above the header, as sorting a whole file leaves it."""
    body = {_kinds(cells) for _, cells in head[index + 1 :]} if index else set()
    for number, cells in head[:index]:
        kinds = _kinds(cells)
        is_full = sum(map(bool, cells)) >= max(2, sum(map(bool, head[index][1])))
        if (kinds in body and "value" in kinds) or (is_full and not body):
            raise ValueError(
                f"Row {number} ({listing(cells, 5)}) looks like data, but the header is row "
                f"{head[index][0]}. Move the header to the top, or give --header {head[index][0]} "
                "to leave out what is above it."
            )


def _kinds(row: list[str]) -> tuple[str, ...]:
    return tuple("value" if is_value(cell) else "word" if cell else "" for cell in row)


def _is_title(row: list[str], n_used: int) -> bool:
    return 2 * sum(map(bool, row)) <= n_used and not any(map(is_value, row))


def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a time."""
    amounts = filter(None, (as_amount(cell), as_amount(cell, ",")))
    is_number = any(not unit.isalpha() for _, unit in amounts)  # 2nd and 5kg may well be names.
    return is_number or as_days(cell) is not None or as_seconds(cell) is not None


def _is_header(first: list[str], body: list[list[str]], presume: bool) -> bool | None:
    """Each column votes on whether its first cell is like the rest. None if they disagree."""
    by_numbers, by_words = set(), set()
    for j, cell in enumerate(first):
        if is_missing(cell):
            continue
        below = Counter(row[j] for row in body if j < len(row) and not is_missing(row[j]))
        if 2 * sum(n for word, n in below.items() if is_value(word)) > below.total():
            by_numbers.add(not is_value(cell))
        elif not below and is_value(cell):
            by_numbers.add(False)
        elif cell in below or (below and min(below.values()) > 2):
            by_words.add(cell not in below)
    if by_numbers == {True}:
        return True
    if _counts_up(first) and not any(map(_counts_up, body)) and body:
        return None
    votes = by_numbers | by_words
    return None if len(votes) > 1 else next(iter(votes), presume)


def _counts_up(row: list[str]) -> bool:
    """Whether the row's numbers rise as years, wavelengths or pandas' default names do."""
    numbers = [number for cell in row if (number := as_number(cell)) is not None]
    steps = [after - before for before, after in pairwise(numbers)]
    is_even = len(set(steps)) == 1 and (len(steps) > 1 or numbers == [0, 1])
    return (is_even or len(steps) > 6) and min(steps) > 0
