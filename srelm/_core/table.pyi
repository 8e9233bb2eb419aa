from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import NDArray

HOUR: int
WEEKDAY: int
MONTH: int
IS_GAP: int

class Reader:
    def __init__(
        self,
        parse: Callable[[Any], Any],
        refusal: Callable[[int, Any], Exception],
        decimal: str,
        excluded: Iterable[float],
        length: int,
    ) -> None: ...
    def read(self, cells: list[Any], out: NDArray[Any]) -> None: ...

def read_records(
    records: Iterable[Any],
    names: tuple[str, ...],
    readers: tuple[Reader, ...],
    rename: Callable[[int, Any], dict[str, Any]],
    out: NDArray[Any],
) -> None: ...

class Expander:
    width: int
    def __init__(
        self, n_categories: NDArray[Any], fills: NDArray[Any], extras: NDArray[Any]
    ) -> None: ...
    def expand(self, values: NDArray[Any], out: NDArray[Any]) -> None: ...
