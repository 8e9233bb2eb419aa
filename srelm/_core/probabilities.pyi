from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

class Link:
    def __init__(self, sharpness: NDArray[Any]) -> None: ...
    def softmax(self, outputs: NDArray[Any]) -> NDArray[Any]: ...
    def sigmoid(self, outputs: NDArray[Any]) -> NDArray[Any]: ...

class Judge:
    def __init__(
        self,
        sharpness: NDArray[Any],
        compete: bool,
        cutoffs: NDArray[Any] | None,
        threshold: float,
        gate: Callable[[NDArray[Any]], list[int]] | None = None,
    ) -> None: ...
    def __call__(self, outputs: NDArray[Any], rows: NDArray[Any] | None = None) -> NDArray[Any]: ...
