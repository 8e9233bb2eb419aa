from typing import Any

from numpy.typing import NDArray

def select_panel(
    A: NDArray[Any],
    cross: NDArray[Any],
    diagonal: NDArray[Any],
    costs: NDArray[Any],
    order: NDArray[Any],
    start: int,
    stop: int,
    least: float,
) -> NDArray[Any]: ...
