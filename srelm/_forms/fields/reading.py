"""Choose a field's text among the paths, and say how sure that is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srelm._forms.fields.paths import Path, best_paths
from srelm._forms.fields.patterns import Test
from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.scores import DIGITS, SYMBOLS, UNKNOWN
from srelm._forms.fields.spacing import fill_their_cells, find_cells, find_spaces, lie_on_lines
from srelm._forms.ruling.rules import Ruling
from srelm._typing import Array

# In log odds. They trade accepted fields for safety where writers stray: see the `forms` benchmark.
OFF_PATTERN = 9.0  # against a text that does not fit the pattern
OFF_CELL = 6.0  # against a digit that shares its cell, or spans two
MAX_LEAD = 16.0
# Where characters touch, one may take a stroke of the other, or all of a 1, and still look clear.
MIN_CROSSING, TOUCHING_TRUST = 0.2, 0.42
# A rival with unknown ink is right less often than its score says, so a lead over one counts twice.
UNKNOWN_TRUST = 2.0
# A text that fits is still shown, and declined, while one with unknown ink leads it by up to GUESS,
# if only a few of its characters are in doubt.
GUESS, MAX_GUESSED = 12.0, 2

NO_CHARACTER = "Some of its ink is no character."
SHARED_CELL = "Two digits share a cell."
NO_FIT = "It does not fit the pattern."


class Reading(NamedTuple):
    text: str
    steps: Sequence[tuple[int, int]]  # each character's piece and symbol
    lead: float  # the log odds against its best rival, or -inf if it cannot be accepted
    doubt: str  # what most speaks against it


def choose_reading(pieces: Pieces, scores: Array, fits: Test, ruling: Ruling | None) -> Reading:
    scores, cells = scores.copy(), ruling and find_cells(pieces.strip, ruling.dividers)
    if cells is not None:
        scores[~fill_their_cells(pieces, cells), : len(DIGITS)] -= OFF_CELL
    if ruling:  # A point that lies where a line was may as well be a trace of that.
        traces = lie_on_lines(pieces, ruling)
        scores[traces, SYMBOLS.index("")] = scores[traces].max(axis=1, initial=-np.inf) + 1

    def spell(path: Path) -> tuple[Reading, bool]:
        """The path with its spaces, and whether that fits. A pattern may ignore a mere gap."""
        if not (steps := [step for step in path.steps if SYMBOLS[step[1]]]):
            return Reading(path.text, (), -np.inf, NO_CHARACTER), False
        places, lead = find_spaces(pieces, [piece for piece, _ in steps], path.text, cells)
        text = "".join(" " * (place in places) + each for place, each in enumerate(path.text))
        if UNKNOWN in text:
            return Reading(text, steps, -np.inf, NO_CHARACTER), False
        if cells is not None:
            return Reading(text, steps, min(lead, MAX_LEAD), SHARED_CELL), bool(fits(text))
        if places and not fits(text):
            text = path.text if fits(path.text) else text
        # Where the pattern takes the text with or without a space, the gap itself must be clear.
        others = [path.text] if " " in text else _with_a_space(text)
        is_open = lead < MAX_LEAD and any(map(fits, others))
        lead = lead if is_open else MAX_LEAD
        return Reading(text, steps, lead, "A gap may or may not be a space."), bool(fits(text))

    first = chosen = rival = None
    score = rival_score = -np.inf
    for path in best_paths(pieces.ends, scores, SYMBOLS, MAX_LEAD):
        if chosen and path.score <= max(rival_score, score - chosen.lead):
            break
        reading, is_fit = spell(path)
        first, penalty = first or reading, OFF_PATTERN * (not is_fit and UNKNOWN not in path.text)
        if is_fit and not chosen:
            chosen, score = reading, path.score
            continue
        if chosen and UNKNOWN in path.text:
            penalty = (UNKNOWN_TRUST - 1) * (score - path.score)
        if path.score - penalty > rival_score:
            rival, rival_score = reading, path.score - penalty
    if chosen and rival and score - rival_score < chosen.lead:
        chosen = chosen._replace(lead=score - rival_score, doubt=_rivalry(rival))
    if chosen and chosen.lead >= -GUESS * _is_near_guess(chosen, rival):
        touch = pieces.crossings[[piece for piece, _ in chosen.steps]].max() > MIN_CROSSING
        return chosen._replace(lead=chosen.lead * (TOUCHING_TRUST if touch else 1))
    if not first or UNKNOWN in first.text:
        return first or Reading(UNKNOWN, (), -np.inf, NO_CHARACTER)
    return first._replace(lead=-np.inf, doubt=NO_FIT)


def _is_near_guess(chosen: Reading, rival: Reading | None) -> bool:
    if not rival or UNKNOWN not in rival.text:
        return False
    return len(set(chosen.steps) - set(rival.steps)) <= MAX_GUESSED


def _with_a_space(text: str) -> list[str]:
    return [f"{text[:place]} {text[place:]}" for place in range(1, len(text))]


def _rivalry(rival: Reading) -> str:
    if UNKNOWN in rival.text:
        return "Some of its ink may be no character."
    return f"It may also be {rival.text or 'blank'}."
