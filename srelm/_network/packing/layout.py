"""How one kernel wants a network's arrays laid out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from srelm._core.kernel import aligned_zeros
from srelm._typing import Array


@dataclass(frozen=True)
class Layout:
    precision: str
    panel_width: int  # nodes or filters whose weights lie side by side
    on_bytes: bool  # whether the part at hand gets bytes, and multiplies them as integers
    skips_zeros: bool = True  # whether its input may be mostly zeros, as pooled features never are

    def padded(self, values: Array) -> Array:
        """A value for each node, in whole panels."""
        return pad(values, self.panel_width, self.precision)

    def as_steps(self, weights: Array) -> Array:
        """A column for each step of a kernel: a weight, or four bytes of weights as one integer."""
        return pad(weights, 4, np.int8).view(np.int32) if self.on_bytes else weights


def pad(array: Array, multiple: int, dtype: DTypeLike) -> Array:
    """An aligned copy whose last axis is filled up with zeros."""
    *leading, length = array.shape
    padded = aligned_zeros((*leading, length + -length % multiple), dtype)
    with np.errstate(under="ignore"):
        padded[..., :length] = array
    return padded
