"""A geometric line search, for functions that take long to evaluate."""

from collections.abc import Callable

WORTHWHILE = 1e-3  # the relative fall in error that earns another step


def line_search(
    error: Callable[[float], float], start: float, step: float, lowest: float, highest: float
) -> float:
    """Multiply or divide `start` by `step` while the error falls, and return the best value."""
    best, least = start, error(start)
    for factor in (step, 1 / step):
        while lowest <= (value := best * factor) <= highest:
            found = error(value)
            go_on = found < least * (1 - WORTHWHILE)
            if found < least:
                best, least = value, found
            if not go_on:
                break
        if best != start:
            break
    return best
