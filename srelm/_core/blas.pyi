from typing import Any

from numpy.typing import NDArray

def gemm(
    A: NDArray[Any],
    B: NDArray[Any],
    C: NDArray[Any],
    alpha: float = 1,
    beta: float = 0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> None: ...
def syrk(
    A: NDArray[Any], C: NDArray[Any], alpha: float = 1, beta: float = 0, transpose: bool = False
) -> None: ...
def trsm(C: NDArray[Any], B: NDArray[Any], transpose: bool = False) -> None: ...
def potrf(A: NDArray[Any]) -> bool: ...
def posv(A: NDArray[Any], B: NDArray[Any]) -> bool: ...
