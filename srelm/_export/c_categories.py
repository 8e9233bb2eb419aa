"""The tables by which exported C finds a category. category.c.in must agree with `Column.parse`."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from srelm._encoding.cells import MISSING, as_text, loosen
from srelm._network.codegen.c_source import CSource
from srelm._typing import Array

# Beside a model's own characters, C reads these, in which unseen categories are likely to be spelt.
PLAIN_RANGES = (
    (0x0001, 0x007F),  # ASCII
    (0x00C0, 0x0131),  # Latin letters
    (0x0134, 0x013E),
    (0x0141, 0x0148),
    (0x014A, 0x017E),
    (0x0180, 0x01C3),
    (0x01F4, 0x02AF),
    (0x1E00, 0x1E99),
    (0x1E9C, 0x1EFF),
    (0x0388, 0x03CF),  # Greek
    (0x0400, 0x0481),  # Cyrillic
    (0x048A, 0x052F),
    (0x05D0, 0x05EA),  # Hebrew
    (0x0620, 0x064A),  # Arabic
    (0x2012, 0x2015),  # dashes
    (0x3041, 0x3096),  # kana
    (0x30A0, 0x30FE),
    (0x4E00, 0x9FFF),  # Chinese characters
    (0xAC00, 0xD7A3),  # Hangul
)
_JAMO = range(0x1100, 0x1200)  # letters that join into Hangul's syllables
_UNMATCHED = "\t"  # for a withheld name: a text is trimmed before it is compared
_IN_NUMBERS = "\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}"


def add_category_finder(
    source: CSource, categories: Sequence[str | None], gaps: Sequence[str]
) -> str:
    """Define the function, for all columns' categories in turn and the model's own gaps."""
    names = [_UNMATCHED if word is None else as_text(word) for word in categories]
    keys = [_UNMATCHED if word is None else _key(word) for word in categories]
    own = {ord(c) for c in set("".join(names + keys)) if is_plain(c)}
    own = {code for code in own if not any(a <= code <= b for a, b in PLAIN_RANGES)}
    ranges = np.array([*PLAIN_RANGES, *((code, code) for code in sorted(own))], np.uint16)
    # Another capital cannot be part of a match, so it needs no lower case.
    letters = set("".join([*keys, *MISSING]))
    characters = (chr(code) for a, b in ranges[1:].tolist() for code in range(a, b + 1))
    capitals = [c for c in characters if c != c.casefold() and letters.issuperset(c.casefold())]
    return source.define(
        "category",
        names=_texts(names),
        keys=_texts(keys),
        own_gaps=_texts(gaps),
        n_own_gaps=len(gaps),
        usual_gaps=_texts(sorted(MISSING)),
        n_usual_gaps=len(MISSING),
        first_plain=ranges[:, 0],
        last_plain=ranges[:, 1],
        n_ranges=len(ranges),
        capitals=np.array(list(map(ord, capitals)) or [0], np.uint16),
        lowered=_texts([c.casefold() for c in capitals]),
        n_capitals=len(capitals),
    )


def is_plain(character: str) -> bool:
    """Whether `loosen` only changes its case: it is no accent, space, digit or second form."""
    code, is_stable = ord(character), unicodedata.is_normalized("NFKC", character)
    can_join = code in _JAMO or character in _IN_NUMBERS
    stands_alone = unicodedata.category(character)[0] in "LPS" and not can_join
    return code <= 0xFFFF and is_stable and stands_alone


def _key(category: str) -> str:
    key = loosen(as_text(category))
    return f" {np.format_float_positional(key, trim='-')}" if isinstance(key, float) else str(key)


def _texts(words: Sequence[str]) -> Array:
    return np.array(words or [""], object)  # C has no empty arrays.
