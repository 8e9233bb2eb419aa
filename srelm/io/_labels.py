"""Class labels: which of a target's words are classes, and which class a word names."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np

from srelm._encoding.cells import Vocabulary, as_amount, as_number, as_text, is_missing, loosen
from srelm._encoding.columns import listing
from srelm._encoding.frames import as_objects, label_array
from srelm._typing import Array

MAX_CLASSES = 10_000
FEW_CLASSES = 20  # More numbers than this may be the values of a quantity.
MIN_MISSPELT_LIKENESS = 0.75  # by difflib's ratio, which is 0.86 for one slip in seven letters
MAX_COMPARED_CLASSES = 100

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MACHINE_GAPS = frozenset({"?", "nan", "NaN", "NaT", "<NA>", "#N/A", "\\N", "(null)"})
_ANSWERS = frozenset({"yes", "no", "y", "n", "true", "false", "t", "f"})


def label_text(cell: object) -> str:
    """The label in a cell, which is empty if there is none."""
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return as_text(cell)


def label_texts(cells: Array) -> Array:
    return np.array([label_text(cell) for cell in as_objects(cells).tolist()], dtype=object)


def as_classes(words: Iterable[str]) -> Array:
    """The distinct labels: integers if each would be written back as it is, and otherwise text."""
    distinct = set(words)
    check_class_count(len(distinct))
    is_integer = all(map(_INTEGER.fullmatch, distinct))
    return np.array(sorted(map(int, distinct))) if is_integer else label_array(sorted(distinct))


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"It has more than {MAX_CLASSES:,} classes, which is the limit. "
            "If the target is a quantity, add --regression."
        )


def settle_classes(target: str, counts: Counter[str]) -> Counter[str]:
    """The rows of each class, once gaps are left out and the spellings of one class are merged.

    Where the words leave either in doubt, or look like a quantity, ValueError says so.
    """
    try:
        gaps = {word for word in counts if is_missing(word) and _is_gap(word, counts)}
        counts = Counter({word: count for word, count in counts.items() if word not in gaps})
        _refuse_quantities(counts)
        counts = _merge_spellings(counts)
        _refuse_misspelt(counts)
    except ValueError as doubt:
        raise ValueError(
            f"The target, {target!r}, {doubt}, or --text {target!r} if these are classes as they "
            "are typed, or name another column with --target."
        ) from None
    return counts


def _is_gap(word: str, counts: Counter[str]) -> bool:
    """Whether a word such as NA is a missing label or a class. If unclear, raise ValueError."""
    others, folded = [other for other in counts if not is_missing(other)], word.casefold()
    if len(others) > 1:
        is_plain = all(as_number(w) is not None or w.casefold() in _ANSWERS for w in others)
        if is_plain or word in _MACHINE_GAPS or folded in ("n/a", "n.a.", "null"):
            return True
    is_common = 20 * counts[word] >= counts.total()
    are_codes = all(len(other) > 1 and other == other.upper() for other in others)
    is_class = (
        (len(others) < 2 and word.isalpha())  # Without it there would be nothing to tell apart.
        or (word == "-" and "+" in others)
        or (word == "NA" and are_codes and is_common)  # as in EU, NA and APAC
        or (word in ("Na", "Nat") and all(map(str.istitle, others)))  # sodium, or a name
        or (folded in ("none", "nil", "missing") and is_common)  # as in None, Mild and Severe
    )
    if not is_class:
        raise ValueError(
            f"has the label {word!r}, which may be a class or a gap. "
            f"Add --missing={word!r} if it means no label"
        )
    return False


def _refuse_quantities(counts: Counter[str]) -> None:
    if len(counts) > FEW_CLASSES and (len(counts) == counts.total() or _is_quantity(counts)):
        raise ValueError(
            f"has {len(counts):,} different values in {counts.total():,} rows. "
            "Add --regression if it is a quantity"
        )


def _is_quantity(counts: Counter[str]) -> bool:
    """Whether the labels look like measurements, rather than class numbers or codes."""
    amounts = {word: as_amount(word) or as_amount(word, ",") for word in counts}
    found = sorted((*amount, counts[word]) for word, amount in amounts.items() if amount)
    if 2 * len(found) <= len(counts):
        return False
    numbers, units, sizes = map(np.array, zip(*found, strict=True))
    if counts.total() < 3 * len(counts) or not all(map(float.is_integer, numbers.tolist())):
        return True
    if any(re.match(r"0\d", word) for word in counts):
        return False
    # A quantity's histogram rises and falls smoothly. The sizes of numbered classes do not.
    is_smooth = np.abs(np.diff(sizes)).mean() < 0.6 * sizes.std()
    is_hump = is_smooth and 5 * max(sizes[0], sizes[-1]) < sizes.max()
    if any(units) or is_hump:
        return True
    if numbers[0] in (-1, 0, 1) and numbers[-1] < 1.25 * len(numbers):
        return False
    # Codes have one length and many rows each, and are not rounded.
    is_even = 10 * sizes.min() >= sizes.max() and len(set(map(len, counts))) == 1
    return not (is_even and (numbers % 5).any())


def _merge_spellings(counts: Counter[str]) -> Counter[str]:
    """Yes and YES are one class, as are 1 and 1.0. But a and A, or 07 and 7, may be two."""
    groups: dict[object, list[str]] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        groups.setdefault(loosen(word), []).append(word)
    if len(groups) == 1:  # Spelling is all that tells the classes apart, as in BB, Bb and bb.
        return counts
    alike = [group for group in groups.values() if len(group) > 1]
    is_case_free = any(map(_vary_as_words_do, alike))
    for group in alike:
        if numbers := [word for word in group if as_number(word) is not None]:
            group.sort(key=len)
            is_one = len({re.sub(r"^\+|\.0*$", "", word) for word in numbers}) == 1
        else:
            is_one = is_case_free
        if not is_one:
            raise ValueError(
                f"has the labels {listing(group, 6)}, which may be one class or several. "
                "Spell each class in one way"
            )
    return Counter({group[0]: sum(map(counts.__getitem__, group)) for group in groups.values()})


def _vary_as_words_do(spellings: list[str]) -> bool:
    """Whether each is a whole word in lower case, in capitals or with initial capitals."""
    is_word = sum(map(str.isalpha, spellings[0])) > 2 or spellings[0].casefold() == "no"
    forms = str.lower, str.upper, str.title, str.capitalize
    return is_word and all(any(word == form(word) for form in forms) for word in spellings)


def _refuse_misspelt(counts: Counter[str]) -> None:
    """Refuse a label that occurs once, and is closer to a common class than any other is."""

    def likeness(first: str, second: str) -> float:
        return SequenceMatcher(None, first[:100].casefold(), second[:100].casefold()).ratio()

    if len(counts) > MAX_COMPARED_CLASSES:
        return
    common = [word for word, count in counts.items() if count >= 10]
    for word in (word for word, count in counts.items() if count == 1 and common):
        best, meant = max((likeness(word, other), other) for other in common)
        rival = max((likeness(meant, other) for other in common if other != meant), default=0)
        same_digits = re.findall(r"\d+", word) == re.findall(r"\d+", meant)
        if same_digits and best >= MIN_MISSPELT_LIKENESS and best > rival:
            raise ValueError(
                f"has {word[:60]!r} in one row, which may be {meant[:60]!r} misspelt. Correct it"
            )


def match_classes(labels: Array, classes: Array) -> Array:
    """Each label as the class that it names. One that names none stays, as text."""
    vocabulary = Vocabulary(map(label_text, classes.tolist()))
    column = labels.tolist()
    found = {cell: vocabulary.find(label_text(cell)) for cell in set(column)}
    if None not in found.values():
        return classes[np.array([found[cell] for cell in column], dtype=int)]
    known = classes.tolist()
    meant = {cell: label_text(cell) if i is None else known[i] for cell, i in found.items()}
    return np.array([meant[cell] for cell in column], dtype=object)
