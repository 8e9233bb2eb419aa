"""Ways to bring a table's columns, or an image's pixels, to a common size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from srelm._compute.threads import spans
from srelm._data.rows import Matrix, Rows, dense
from srelm._network import Scaling
from srelm._typing import Array

MANY_COLUMNS = 192  # From here on, columns of bytes are taken for the pixels of flattened images.
MAX_RANGE = 12  # A scaled column spans no more than this, even if it is rarely non-zero.
LONG_TAIL = 12  # A column is squashed if values lie this many typical distances from its median.
MAX_SQUASHED_COLUMNS = 2_000


def column_blocks(X: Matrix) -> Iterator[Array]:
    for span in spans(X.shape[1], max(1, 2**20 // X.shape[0])):
        yield dense(X[:, span])


class Columns:
    """What a sample shows of each column. If it `is_partial`, other rows may show more."""

    def __init__(self, sample: Rows, is_partial: bool = False) -> None:
        self._sample, self._is_partial = sample, is_partial
        self._n_features = sample.X.shape[1]

    def _blocks(self) -> Iterator[Array]:
        return column_blocks(self._sample.X)

    @cached_property
    def are_bytes(self) -> bool:
        """Whether the values are integers of 0 to 255, whatever their type."""
        return self._sample.X.dtype == np.uint8 or all(
            np.array_equal(block, np.clip(np.rint(block), 0, 255)) for block in self._blocks()
        )

    @cached_property
    def _summary(self) -> Array:
        """Each column's mean, standard deviation and range, and whether it has only two values."""
        shares = self._sample.weights / self._sample.weights.sum()
        parts = []
        for block in self._blocks():
            low, extent = block.min(axis=0), np.ptp(block, axis=0)
            block -= low
            block /= np.where(extent > 0, extent, 1)  # Now in [0, 1], where no square overflows.
            mean = shares @ block
            deviation = np.sqrt(shares @ np.square(block - mean))
            is_flag = ((block == 0) | (block == 1)).all(axis=0)
            parts.append([low + mean * extent, deviation * extent, extent, is_flag])
        return np.hstack(parts)

    @property
    def deviations(self) -> Array:
        return self._summary[1]

    def peak(self) -> Scaling:
        """All values over the largest: pixels / 255, as in the paper's protocol."""
        largest = max(np.abs(block).max() for block in self._blocks())
        return _scaling(np.zeros(self._n_features), np.full(self._n_features, largest))

    def standard(self, centred: bool = True, unit_flags: bool = False) -> Scaling:
        """A scale for each column. With `unit_flags`, one of two values spans 1.

        Standardised, a text column's hundred 0/1 features would outweigh a hundred numbers.
        """
        mean, deviation, extent, is_flag = self._summary
        size = np.maximum(deviation, extent / MAX_RANGE)
        if unit_flags:
            size = np.where(is_flag, extent, size)
        # A column that is constant in all the data is ignored, unless it can serve as an intercept.
        if self._is_partial or not centred:
            usual = np.median(size[size > 0]) if size.any() else 1
            size = np.where(size > 0, size, np.maximum(np.abs(mean), usual))
        return _scaling(mean if centred else np.zeros_like(mean), size)

    def common(self, one_offset: bool = False) -> Scaling:
        """One scale for all columns, which suits pixels and embeddings."""
        mean, deviation = self._summary[:2]
        size = deviation.max() or 1.0
        size *= np.sqrt(np.mean(np.square(deviation / size))) or 1.0
        offset = np.full_like(mean, mean.mean()) if one_offset else mean
        return _scaling(offset, np.full_like(mean, size))

    def from_least(self) -> Scaling:
        """As `common`, with the least value of all as zero."""
        least = min(block.min() for block in self._blocks())
        return replace(self.common(), offset=np.full(self._n_features, least))

    def squashed(self) -> Scaling | None:
        """As `standard`, but long tails go through asinh. None if no column has one."""
        if self._n_features > MAX_SQUASHED_COLUMNS:
            return None
        medians, typical, furthest = np.hstack([_tails(block) for block in self._blocks()])
        long = furthest > LONG_TAIL * typical
        if not long.any():
            return None
        standard = self.standard(unit_flags=True)
        scale = np.where(long, 2 * _inverse(typical), standard.scale)
        return Scaling.of_all(np.where(long, medians, standard.offset), scale, long)


def _tails(block: Array) -> Array:
    """Each column's median, and the typical and greatest distance from it of the other values."""
    median = np.median(block, axis=0)
    distances = np.sort(np.abs(block - median), axis=0)
    middle = len(block) - 1 - np.count_nonzero(distances, axis=0) // 2
    return np.array([median, distances[middle, np.arange(len(middle))], distances[-1]])


def _inverse(size: Array) -> Array:
    return np.divide(1, size, out=np.zeros_like(size), where=size > 1e-300)


def _scaling(offset: Array, size: Array) -> Scaling:
    return Scaling.of_all(offset, _inverse(size))
