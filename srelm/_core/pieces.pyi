from typing import Any

from numpy.typing import NDArray

def sweep(
    ink: NDArray[Any], leftward: int, rightward: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def add_seams(
    known: NDArray[Any],
    anchors: NDArray[Any],
    ups: NDArray[Any],
    downs: NDArray[Any],
    ink_to_left: NDArray[Any],
    tolerance: int,
    limit: int,
) -> NDArray[Any]: ...
def draw_pieces(
    ink: NDArray[Any], seams: NDArray[Any], ends: NDArray[Any], upright: bool
) -> tuple[NDArray[Any], NDArray[Any]]: ...
