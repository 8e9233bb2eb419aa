"""Learn a column's categories: which spellings are one, and whether the column is worth keeping."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

import numpy as np

from srelm._encoding.cells import as_number, as_text, loosen
from srelm._encoding.columns import MAX_CATEGORIES, Column, Notation, listing
from srelm._encoding.frames import as_objects
from srelm._encoding.intake import TableIntake
from srelm._encoding.relevance import Target
from srelm._notices import Remark, notify
from srelm._typing import Array

FEW_VALUES = 10
MANY_CATEGORIES = 20  # A column with more is kept only if it helps to predict the target.
MIN_CATEGORY_ROWS = 3
MIN_PADDED_SHARE = 0.005  # of the rows
MAX_TESTED_GROUPS = 20  # of spellings, in a column. The commonest are tested.
MAX_BACKGROUND_VALUES = 2**23  # in the other features that a column's test controls for

_PADDED = re.compile(r"0\d+(?:[.,]\d+)?")
# A number with a zero at either end, without which it would be the same number.
_SPARE_ZERO = re.compile(r"^ *0\d|[.,]\d*0 *$", re.MULTILINE)


def count_words(cells: Array, notation: Notation) -> Counter[str]:
    """How often each text occurs, apart from missing values."""
    words: Counter[str] = Counter()
    texts = (cell if isinstance(cell, bytes) else str(cell) for cell in cells.tolist())
    for text, count in Counter(texts).items():
        words[notation.word(text)] += count
    del words[""]
    return words


def mostly(words: Mapping[str, int], test: Callable[[str], object]) -> bool:
    """Whether half of the cells pass, or more than half of the distinct values."""
    passed = [count for word, count in words.items() if test(word)]
    return 2 * sum(passed) >= sum(words.values()) > 0 or 2 * len(passed) > len(words)


def are_codes(cells: Array, notation: Notation, target: Target | None) -> bool:
    """Whether numeric text holds codes, such as 0389, in too many rows to be typing errors."""
    texts = "\n".join(cell for cell in cells.tolist() if isinstance(cell, str))
    if len(_SPARE_ZERO.findall(texts)) <= MIN_PADDED_SHARE * len(cells):
        return False
    words = count_words(cells, notation)
    padded = list(filter(_PADDED.fullmatch, words))
    if sum(map(words.__getitem__, padded)) > MIN_PADDED_SHARE * len(cells):
        lengths = set(map(len, padded))
        if all(map(str.isdigit, words)) and mostly(words, lambda word: len(word) in lengths):
            return True
        # An instrument that pads its readings gives them all as many decimals.
        if len({len(word.partition(notation.mark)[2]) for word in words}) > 1:
            return True
    # 1.1 and 1.10 may be two sections. Measurements take too many values for that.
    spellings: dict[float | None, Counter[str]] = {}
    for word, count in words.items() if MIN_CATEGORY_ROWS * len(words) <= len(cells) else ():
        if "." in word or "," in word or word.startswith("0"):
            spellings.setdefault(as_number(word, notation.mark), Counter())[word] = count
    return bool(_told_apart(spellings.values(), cells, target))


def learn_categories(
    source: object,
    name: str,
    cells: Array,
    notation: Notation,
    declared: Collection[object] | None,
    target: Target | None,
) -> Column | str:
    """The column, or why it is left out."""
    if any(isinstance(cell, list | dict | np.ndarray) for cell in cells):
        return "its cells are collections"
    counts = Counter(as_objects(cells).tolist())
    counts.update(dict.fromkeys(declared or (), MIN_CATEGORY_ROWS))
    # Declared categories stand as they are spelt, even NA. Otherwise OSLO is Oslo.
    spellings: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        is_literal = declared is not None and isinstance(cell, str | bytes)
        word = as_text(cell) if is_literal and as_text(cell) not in notation.missing else None
        word = notation.word(cell) if word is None else word
        key = loosen(word) if declared is None else word
        spellings.setdefault(key if isinstance(key, str) else word, Counter())[word] += count
    groups = list(spellings.values())
    # If spelling is all that varies, as in BB, Bb and bb, it is what the column records.
    is_one_word = len(spellings.keys() - {""}) == 1
    for group in _contested(groups) if is_one_word else _told_apart(groups, cells, target):
        groups.remove(group)
        groups += [Counter({word: count}) for word, count in group.items()]
    words = Counter({max(sorted(s), key=s.__getitem__): s.total() for s in groups})
    present = {word: count for word, count in words.items() if word}
    # Rare values are encoded as unseen ones will be, so that training shows what those mean.
    least = MIN_CATEGORY_ROWS if len(present) > FEW_VALUES else 1
    if 10 * sum(count for count in present.values() if count >= least) < sum(present.values()):
        return "hardly any of its values repeat"
    if len(words) == 1:
        return "it has only one value" if present else "it is empty"
    if merged := next((group for group in groups if len(group) > 1), None):
        notify(
            Remark(
                f"{source}: in {name!r}, spellings such as {listing(merged, 3)} are one category."
            )
        )
    commonest = sorted(words, key=lambda word: (-words[word], word))[:MAX_CATEGORIES]
    kept = sorted((w for w in commonest if words[w] >= least), key=lambda w: (w.casefold(), w))
    return Column(name, "text", categories=tuple(kept))


def unhelpful_columns(
    columns: Sequence[Column], table: Mapping[str, Array], notation: Notation, target: Target
) -> set[str]:
    """The columns of many categories that predict the target no better than chance."""

    @cache
    def background() -> Array:
        n_rows = len(target.values)
        few = [column for column in columns if len(column.categories) <= MANY_CATEGORIES]
        few.sort(key=lambda column: column.n_features)
        room = min(n_rows // 5, MAX_BACKGROUND_VALUES // n_rows)
        n_fitting = np.count_nonzero(np.cumsum([column.n_features for column in few]) <= room)
        if not n_fitting:
            return np.empty((n_rows, 0))
        return TableIntake(tuple(few[:n_fitting]), None, notation).encode(table)

    return {
        column.name
        for column in columns
        if len(column.categories) > MANY_CATEGORIES
        and not target.is_told_by(column.read(table[column.name], notation)[:, 0], background)
    }


def _contested(groups: Collection[Counter[str]]) -> list[Counter[str]]:
    """The groups of spellings whose second commonest is too frequent to be a typing error."""
    return [g for g in groups if len(g) > 1 and g.most_common(2)[1][1] >= MIN_CATEGORY_ROWS]


def _told_apart(
    groups: Collection[Counter[str]], cells: Array, target: Target | None
) -> list[Counter[str]]:
    """The groups of spellings within which the target differs."""
    tested = sorted(_contested(groups), key=Counter.total, reverse=True)[:MAX_TESTED_GROUPS]
    if not tested or target is None:
        return []
    numbers = {word: n for n, word in enumerate(word for group in tested for word in group)}
    spelt = np.array([numbers.get(as_text(cell), -1) for cell in cells.tolist()])
    return [
        group
        for group in tested
        if target.differs_between(
            np.where(np.isin(spelt, [numbers[word] for word in group]), spelt, -1), len(tested)
        )
    ]
