from typing import Any

from numpy.typing import NDArray

def sweep(
    values: NDArray[Any],
    columns: NDArray[Any],
    starts: NDArray[Any],
    order: NDArray[Any],
    Y: NDArray[Any],
    ridges: NDArray[Any],
    is_hinge: bool,
    duals: NDArray[Any],
    W: NDArray[Any],
) -> float: ...
