from typing import Any

from numpy.typing import NDArray

def add_rows(
    bins: NDArray[Any],
    starts: NDArray[Any],
    rows: NDArray[Any],
    values: NDArray[Any],
    sums: NDArray[Any],
) -> None: ...
def best_cut(
    sums: NDArray[Any],
    columns: NDArray[Any],
    gradient: float,
    curvature: float,
    penalty: float,
    min_curvature: float,
) -> tuple[float, int, int]: ...
