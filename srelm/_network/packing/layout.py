"""How one kernel wants a network's arrays laid out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from srelm._core.kernel import aligned_zeros
from srelm._typing import Array

# Kernels may add the products of 64 steps in two int16, each of which gets two bytes of every quad.
SHORT_STEPS = 64
MAX_SHORT_TOTAL = (2**15 - 1) // 255  # of the weights of one sign that go into one such sum


@dataclass(frozen=True)
class Layout:
    precision: str
    panel_width: int  # nodes or filters whose weights lie side by side
    on_bytes: bool  # whether the part at hand gets bytes, and multiplies them as integers
    skips_zeros: bool = True  # whether its input may be mostly zeros, as pooled features never are

    def padded(self, values: Array) -> Array:
        """A value for each node, in whole panels."""
        return pad(values, self.panel_width, self.precision)

    def centring(self, weights: Array) -> Array | None:
        """What a kernel that takes 128 off each byte must add to each node's sum."""
        totals = 128 * weights.sum(axis=1, dtype=np.int64) if self.on_bytes else None
        return None if totals is None else pad(totals, self.panel_width, np.int32)

    def has_short_sums(self, weights: Array) -> bool:
        return self.on_bytes and bool(short_totals(weights).max() <= MAX_SHORT_TOTAL)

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


def short_totals(weights: Array) -> Array:
    """For each row of weights, the greatest total of one sign in any of its short sums."""
    n_rows, n_inputs = weights.shape
    whole = n_inputs - n_inputs % (4 * SHORT_STEPS)
    totals = np.zeros(n_rows)
    for part in (weights[:, :whole], pad(weights[:, whole:], 4, weights.dtype)):
        if part.size:
            halves = part.reshape(n_rows, -1, min(SHORT_STEPS, part.shape[1] // 4), 4)
            signed, sizes = (each.sum(axis=2, dtype="f") for each in (halves, np.abs(halves)))
            signed, sizes = (each[..., ::2] + each[..., 1::2] for each in (signed, sizes))
            totals = np.maximum(totals, (sizes + np.abs(signed)).max(axis=(1, 2)) / 2)
    return totals
