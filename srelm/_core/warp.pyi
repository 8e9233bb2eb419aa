from typing import Any

from numpy.typing import NDArray

def warp(
    images: NDArray[Any], meshes: NDArray[Any], strokes: NDArray[Any], out: NDArray[Any]
) -> None: ...
