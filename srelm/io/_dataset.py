"""What every reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from srelm._encoding.intake import Intake, PictureIntake
from srelm._model.inputs import Signals
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that are ready for an estimator.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        A very large table of many categories comes as a CSR matrix.
        Images are flattened in (row, column, channel) order.
    y : ndarray of shape (n_samples,) or None
        The labels or target values, if there are any.
    image_shape : tuple of int or None
        The shape of one image, for the estimators' parameter of that name.
    intake : object or None
        How the source became `X`. Give it to an estimator's `save`, and the model file will
        treat new rows or pictures in the same way.
    ids : dict of str to ndarray of shape (n_samples,)
        What identifies each row: the columns that were asked for, or a picture's "file",
        which ends in #1, #2 and so on if it has several pages.
    signal_shape : (channels, length) or None
        The shape of one signal, for the estimators' parameter of that name.
    """

    X: Array
    y: Array | None = None
    image_shape: tuple[int, ...] | None = None
    intake: Intake | None = None
    ids: dict[str, Array] = field(default_factory=dict)
    signal_shape: tuple[int, int] | None = None


def join(batches: Iterable[Dataset]) -> Dataset:
    """All the rows of some batches from one source."""
    first, *_ = parts = list(batches)
    if len(parts) == 1:
        return first
    return replace(
        first,
        X=np.concatenate([part.X for part in parts]),
        y=None if first.y is None else np.concatenate([np.asarray(part.y) for part in parts]),
        ids={name: np.concatenate([part.ids[name] for part in parts]) for name in first.ids},
    )


def is_on_black(images: Array, white: float) -> bool:
    """Whether the images have black backgrounds, and hardly any has a light one."""
    some = images[:: max(1, len(images) // 4096)]
    return bool(np.median(_borders(some)) < white / 8 and are_on_white(some, white).mean() < 0.001)


def are_on_white(images: Array, white: float) -> Array:
    """Whether each image is light along most of its edges."""
    return (_borders(images) > white / 2).mean(axis=1) > 0.75


def _borders(images: Array) -> Array:
    edges = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    return np.hstack(edges).reshape(len(images), -1)


def usual_white(brightest: float) -> float:
    """Pixels run up to 1, to 16 in scikit-learn's digits, to 255, or to 65,535."""
    return float(next((top for top in (1, 16, 255, 65_535) if brightest <= top), brightest))


def from_arrays(
    X: Array, y: Array | None, source: object, signal_shape: tuple[int, int] | None = None
) -> Dataset:
    """Pair rows, or a stack of images or of signals, with their labels."""
    if X.dtype.kind not in "biuf" or not 2 <= X.ndim <= 4 or X.size == 0:
        raise ValueError(
            f"{source} holds {X.dtype} of shape {X.shape}, but must hold numbers of shape "
            "(rows, columns), (images, height, width) or (images, height, width, channels)."
        )
    if y is not None and y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"{source} has {len(X):,} rows, but labels of shape {y.shape}.")
    X = Signals(*signal_shape).arranged(X) if signal_shape else X
    rows, y = X.reshape(len(X), -1), None if y is None else y.ravel()
    if X.ndim == 2 or signal_shape:
        return Dataset(rows, y, signal_shape=signal_shape)
    if not np.isfinite(brightest := float(X.max())) or not np.isfinite(X.min()):
        raise ValueError(
            f"{source} holds NaN or infinity among its pixels. For signals, give --signal-shape."
        )
    white = usual_white(brightest)
    intake = PictureIntake(X.shape[1:], white=white, on_black=is_on_black(X, white))
    return Dataset(rows, y, intake.image_shape, intake)
