from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

class Measure(IntEnum):
    SQUARED_ERROR = 0
    SIGNS = 1
    ARG_MAX = 2

def score(
    measure: Measure, outputs: NDArray[Any], Y: NDArray[Any], weights: NDArray[Any]
) -> float: ...
def score_prefixes(
    measure: Measure,
    start: NDArray[Any],
    Q: NDArray[Any],
    z: NDArray[Any],
    Y: NDArray[Any],
    weights: NDArray[Any],
) -> NDArray[Any]: ...
