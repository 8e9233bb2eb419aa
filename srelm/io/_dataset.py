"""What every reader returns."""

from dataclasses import dataclass

from srelm._model.network import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows that are ready for an estimator.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_features)
        Images are flattened in (row, column, channel) order.
    y : ndarray of shape (n_samples,) or None
        The labels or target values, if there are any.
    image_shape : tuple of int or None
        The shape of one image, for the estimators' parameter of that name.
    """

    X: Array
    y: Array | None = None
    image_shape: tuple[int, ...] | None = None


def from_arrays(X: Array, y: Array | None, source: object) -> Dataset:
    """Pair rows, or a stack of images, with their labels."""
    if X.dtype.kind not in "biuf" or not 2 <= X.ndim <= 4 or X.size == 0:
        raise ValueError(
            f"{source} holds {X.dtype} of shape {X.shape}, but must hold numbers of shape "
            "(rows, columns), (images, height, width) or (images, height, width, channels)."
        )
    if y is not None and y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"{source} has {len(X):,} rows, but labels of shape {y.shape}.")
    image_shape = X.shape[1:] if X.ndim > 2 else None
    return Dataset(X.reshape(len(X), -1), None if y is None else y.ravel(), image_shape)
