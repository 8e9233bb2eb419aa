"""Class labels, kept as they were typed."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from srelm._model.cells import Vocabulary, as_text, is_missing, loosen
from srelm._model.encoders import listing
from srelm._model.frames import as_objects
from srelm._typing import Array
from srelm.io._reading import note

MAX_CLASSES = 10_000

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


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
    return np.array(sorted(map(int, distinct)) if is_integer else sorted(distinct))


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"It has more than {MAX_CLASSES:,} classes, which is the limit. "
            "If the target is a quantity, add --regression."
        )


def note_doubtful_classes(source: object, counts: Mapping[str, int]) -> None:
    spellings: dict[object, list[str]] = {}
    for word in sorted(counts):
        spellings.setdefault(loosen(word), []).append(word)
    if alike := [word for group in spellings.values() if len(group) > 1 for word in group]:
        note(f"{source}: {listing(alike, 6)} are separate classes, though some look alike.")
    lone = [word for word in sorted(counts) if counts[word] == 1 and word not in alike]
    if lone and sum(counts.values()) >= 5 * len(counts):
        note(f"{source}: the classes {listing(lone, 6)} have one row each. Are they misspelt?")
    for word in sorted(filter(is_missing, counts)):
        note(f"{source}: {word!r} is a class. If it means no label, give --missing={word!r}.")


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
