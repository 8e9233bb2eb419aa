"""The choice of a kernel, and memory that suits it."""

import math
import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from srelm._core import engine

CACHE_LINE = 64

supported_kernels = cache(engine.supported_kernels)


def current_kernel() -> engine.Kernel:
    """The fastest kernel that this machine runs, or the one in `SRELM_KERNEL`."""
    kernels = supported_kernels()
    name = os.environ.get("SRELM_KERNEL") or next(iter(kernels))
    if name not in kernels:
        raise ValueError(
            f"SRELM_KERNEL is {name!r}, which this machine cannot run. "
            f"Unset it, or choose from {', '.join(kernels)}."
        )
    return kernels[name]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector's load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
