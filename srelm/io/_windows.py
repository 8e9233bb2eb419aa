"""Cut a long recording into rows."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._typing import Array

MAX_HELD_SHARE = 1 / 4  # of a window, for which a channel's last value stands in for gaps


class _Rows(NamedTuple):
    X: Array
    y: Array | None
    groups: Array | None


class Windows(_Rows):
    """What `windows` returns. It unpacks as X, y and groups."""

    starts: Array  # the sample at which each window begins

    @classmethod
    def of(cls, X: Array, y: Array | None, groups: Array | None, starts: Array) -> Self:
        made = cls(X, y, groups)
        made.starts = starts
        return made


def windows(recording: Any, length: int, step: int, y: Any = None, groups: Any = None) -> Windows:
    """Cut a recording into rows for an estimator with ``signal_shape=(channels, length)``.

    No window spans a change of label or of group. An estimator keeps windows that overlap on one
    side of its own splits, unasked. For a test set of your own, split by `groups`.

    Parameters
    ----------
    recording : array-like of shape (n_samples, channels) or (n_samples,)
        NaN is a gap. Its channel's last value stands in for up to a quarter of a window, and no
        window holds the rest of a longer one.
    length, step : int
        The samples in a window, and from the start of one to that of the next.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Each sample's label. Floats that have fractions, or change in most windows, are quantities:
        a window then gets that of its last sample. Samples with no y are left out.
    groups : array-like of shape (n_samples,), optional
        Each sample's person, machine or session.

    Returns
    -------
    X : ndarray of shape (n_windows, channels, length)
    y, groups : ndarray with an entry for each window, or None if they were not given

    The result also has `starts`, the first sample of each window.
    """
    for name, value in {"length": length, "step": step}.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
            raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    samples = _as_samples(recording, length)
    y, groups = (_beside(samples, *pair) for pair in (("y", y), ("groups", groups)))
    samples, is_missing = hold_gaps(samples, length)
    is_first = np.zeros(len(samples), bool)
    if groups is not None:
        is_first |= changes(groups)
        is_missing |= _are_missing(groups)
    if y is not None:
        is_missing |= _are_missing(y)
        is_first |= changes(y) & (not _is_quantity(y[~is_missing], length))
    starts = window_starts(is_first, is_missing, length, step)
    if not len(starts):
        raise ValueError(
            f"No {length:,} of the recording's {len(samples):,} samples lie together, without a "
            "long gap or a change of label or group. Use a shorter length."
        )
    y, groups = (None if each is None else each[starts + length - 1] for each in (y, groups))
    return Windows.of(cut(samples, starts, length), y, groups, starts)


def window_starts(is_first: Array, is_missing: Array, length: int, step: int) -> Array:
    """Within each run of samples, which ends before one that `is_first` or `is_missing`."""
    follows_gap = np.r_[True, is_missing[:-1]][: len(is_missing)]
    edges = np.r_[np.flatnonzero(is_first | is_missing | follows_gap), len(is_missing)]
    counts = np.maximum((np.diff(edges) - length) // step + 1, 0) * ~is_missing[edges[:-1]]
    numbers = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(edges[:-1], counts) + step * numbers


def cut(samples: Array, starts: Array, length: int) -> Array:
    if not len(starts):
        return np.empty((0, samples.shape[1], length), samples.dtype)
    return np.ascontiguousarray(sliding_window_view(samples, length, axis=0)[starts])


def hold_gaps(samples: Array, length: int) -> tuple[Array, Array]:
    """The samples with short gaps filled, and the mask of those that still have one."""
    if samples.dtype.kind != "f" or not (is_gap := np.isnan(samples)).any():
        return samples, np.zeros(len(samples), bool)
    places = np.arange(len(samples))[:, None]
    latest = np.maximum.accumulate(np.where(is_gap, -length, places), axis=0)
    is_lost = (places - latest > MAX_HELD_SHARE * length) | (latest < 0)
    return np.take_along_axis(samples, latest.clip(0), axis=0), np.asarray(is_lost.any(axis=1))


def changes(values: Array) -> Array:
    """Whether each differs from the one before."""
    differs = (values[1:] != values[:-1]).reshape(len(values) - 1, values[:1].size).any(axis=1)
    return np.r_[False, differs]


def _as_samples(recording: Any, length: int) -> Array:
    samples = np.asarray(recording)
    if samples.dtype == object:
        try:
            samples = samples.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The recording must hold only its channels: {error}.") from None
    if samples.dtype.kind not in "biuf" or samples.ndim not in (1, 2) or not samples.size:
        raise ValueError(
            f"The recording must hold numbers of shape (samples, channels), not {samples.dtype} "
            f"of shape {samples.shape}."
        )
    samples = samples.reshape(len(samples), -1)
    if len(samples) < length <= samples.shape[1]:
        raise ValueError(
            f"The recording has shape {samples.shape}, but needs a row for each sample. Its axes "
            "are swapped: pass recording.T."
        )
    return samples


def _beside(samples: Array, name: str, values: Any) -> Array | None:
    if values is None:
        return None
    if hasattr(values, "isna") and np.any(values.isna()):  # pandas' NA cannot be compared.
        values = values.astype(object).where(values.notna(), None)
    if np.shape(values)[:1] != samples.shape[:1]:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but the recording has {len(samples):,} samples."
        )
    return np.asarray(values)


def _are_missing(values: Array) -> Array:
    is_none = np.equal(values, np.array(None)) if values.dtype == object else False
    is_missing = np.reshape((values != values) | is_none, (len(values), -1))
    return np.asarray(is_missing.any(axis=1))


def _is_quantity(y: Array, length: int) -> bool:
    if not len(y) or not (y.dtype.kind == "f" or isinstance(y.flat[0], float)):
        return False
    return bool(np.any(y % 1) or np.count_nonzero(changes(y)) * length > len(y))
