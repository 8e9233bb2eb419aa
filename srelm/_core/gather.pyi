from typing import Any

from numpy.typing import NDArray

def gather_rows(
    gram: NDArray[Any],
    nodes: NDArray[Any],
    step: NDArray[Any],
    minus: NDArray[Any],
    plus: NDArray[Any],
    out: NDArray[Any],
    start: int,
    stop: int,
) -> None: ...
