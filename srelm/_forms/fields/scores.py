"""Rate each piece of a strip as each character.

One network reads a piece's picture. A second, the judge, takes that and the piece's geometry, and
scores it as a digit, each mark, dust, and something unknown. A path's score is the sum of these.
"""

import numpy as np

from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.strip import HEIGHT
from srelm._typing import Array

DIGITS, MARKS, UNKNOWN = "0123456789", ".,-/", "?"
PICTURE_CLASSES = (*DIGITS, UNKNOWN)
UNKNOWN_KIND, DIGIT, DUST = 0, 1, 2 + len(MARKS)  # The judge's classes. The marks lie between.
SYMBOLS = (*DIGITS, *MARKS, "", UNKNOWN)  # Dust reads as nothing.
N_JUDGE_INPUTS = 29
MAX_SIZES = {"": 0.22, ".": 0.5, ",": 0.8}  # in heights of a digit. A larger blot is none of these.
# Training has far more letters than forms do, and its pictures are harder than whole digits. These
# three trade accepted fields against letters that are read as digits: see the `forms` benchmark.
UNKNOWN_DISCOUNT, DIGIT_SHARPENING, MIN_DIGIT_LEAD = 1.5, 2.0, 0.1


def judge_inputs(pieces: Pieces, outputs: Array) -> Array:
    """`outputs` are those of the pictures, in the order of PICTURE_CLASSES."""
    second, best = np.sort(outputs[:, :-1])[:, -2:].T
    summary = np.column_stack([best, second, outputs[:, [1, 7, -1]]])
    return np.column_stack([pieces.geometry(), summary.clip(-3, 3)])


def symbol_scores(pieces: Pieces, outputs: Array, kinds: Array, digits: Array) -> Array:
    """(n_pieces, n_symbols), from the pictures' outputs, the judge's and the digits' logits."""
    from scipy.special import log_softmax  # Commands that read no field start sooner without it.

    shares, unknown = log_softmax(digits, axis=1), kinds[:, [UNKNOWN_KIND]] - UNKNOWN_DISCOUNT
    scores = np.hstack([kinds[:, [DIGIT]] + shares, kinds[:, DIGIT + 1 :], unknown])
    # The judge trusts a well-cut piece too far. If its picture is no clear digit, "?" ties with it.
    is_odd = outputs[:, :-1].max(axis=1) < outputs[:, -1] + MIN_DIGIT_LEAD
    scores[is_odd, -1] = np.maximum(scores[is_odd, -1], scores[is_odd, : len(DIGITS)].max(axis=1))
    shapes = pieces.shapes
    size = np.maximum(shapes.bottom - shapes.top, shapes.right - shapes.left) / HEIGHT
    for symbol, most in MAX_SIZES.items():
        scores[size > most, SYMBOLS.index(symbol)] = -np.inf
    return scores
