from typing import Any

from numpy.typing import NDArray

def longest_run(
    mask: NDArray[Any], paths: NDArray[Any], min_length: int
) -> tuple[int, int, int, int] | None: ...
def rises(
    mask: NDArray[Any], start: int, stop: int, level: float, slope: float
) -> NDArray[Any]: ...
def fit_line(
    mask: NDArray[Any], start: int, stop: int, level: float, slope: float, min_bare: float
) -> tuple[float, float, float, float] | None: ...
def clear_band(
    mask: NDArray[Any], start: int, stop: int, level: float, slope: float, half: int
) -> None: ...
def erase_band(
    ink: NDArray[Any],
    start: int,
    stop: int,
    level: float,
    slope: float,
    half: int,
    min_bare: float,
    darker: float,
) -> None: ...
