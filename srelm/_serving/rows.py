"""Bring what callers pass to the kernels' form: a matrix of uint8, float32 or float64."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from srelm._encoding.intake import TableIntake
from srelm._model.inputs import InputKind
from srelm._typing import Array

KERNEL_DTYPES = frozenset(map(np.dtype, ("uint8", "float32", "float64")))


@dataclass(frozen=True, eq=False)
class TableRows:
    """A table's features, which are made a piece at a time, as a sparse matrix's are."""

    intake: TableIntake
    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), self.intake.n_features

    def __getitem__(self, rows: slice) -> "TableRows":
        return TableRows(self.intake, self.values[rows])

    def toarray(self) -> Array:
        return self.intake.expand(self.values)


def check_rows(X: Any, n_features: int, kind: InputKind | None = None) -> Any:
    """X as an array or CSR matrix of rows. Its values are not read yet."""
    if isinstance(X, TableRows):
        return X
    X = kind.arranged(X) if kind else X
    if hasattr(X, "tocsr"):
        X = X.tocsr() if X.ndim == 2 else X
    elif isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("X has masked values. Fill them in, or drop their rows.")
    else:
        X = np.asarray(X)
    if X.dtype.kind not in "buifO":
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    if X.ndim < 2:
        raise ValueError(
            f"X must have a row for each sample, but has shape {X.shape}. "
            "Pass a single sample as X.reshape(1, -1)."
        )
    if (width := math.prod(X.shape[1:])) != n_features:
        hint = " Pass a single sample as X[None]." * (math.prod(X.shape) == n_features)
        raise ValueError(
            f"X of shape {X.shape} has {width} features, but the model needs {n_features}.{hint}"
        )
    if kind is not None:
        kind.check_shape(X.shape[1:])
    return X


def to_matrix(rows: Any) -> Array:
    """Some checked rows in the kernels' form, copied only if they are not in it."""
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    if rows.dtype not in KERNEL_DTYPES:
        try:
            with np.errstate(over="ignore"):  # The kernels refuse the infinity.
                rows = rows.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"X must hold real numbers: {error}") from error
    return rows.reshape(len(rows), math.prod(rows.shape[1:]))
