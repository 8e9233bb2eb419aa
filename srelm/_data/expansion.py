"""A table's features as a matrix, in memory that follows its cells and not its categories."""

from typing import Any

import numpy as np
from scipy import sparse

from srelm._compute.threads import spans
from srelm._data.rows import Matrix, TableFeatures
from srelm._encoding.intake import TableIntake
from srelm._model.inputs import MAX_MIXED_COLUMNS
from srelm._typing import Array

MAX_DENSE_FEATURES = 2**26  # in the whole table
MIN_FEATURES_PER_VALUE = 20  # for sparse storage to be worth its slower reading
PIECE_FEATURES = 2**20


def features_of(intake: TableIntake, frame: Any) -> Matrix:
    own = intake.as_features(frame)
    return expand(intake, intake.read(frame)) if own is None else own


def is_too_wide(intake: TableIntake, n_rows: int) -> bool:
    """Whether a table's features are too many to hold in full, and nearly all zero."""
    is_sparse = MIN_FEATURES_PER_VALUE * len(intake.value_columns) < intake.n_features
    return is_sparse and n_rows * intake.n_features > MAX_DENSE_FEATURES


def expand(intake: TableIntake, values: Array, n_rows: int = 0) -> Matrix:
    """An array, or for very many categories a CSR matrix that is made a piece at a time.

    `n_rows` is the size of the whole table, if the values are only a part of it.
    """
    if not len(values) or not is_too_wide(intake, n_rows or len(values)):
        return intake.expand(values)
    blocks = []
    for span in spans(len(values), max(1, PIECE_FEATURES // intake.n_features)):
        X = intake.expand(values[span])
        filled = np.flatnonzero(X != 0)
        blocks.append(sparse.csr_array((X.flat[filled], np.divmod(filled, X.shape[1])), X.shape))
    whole = sparse.vstack(blocks, "csr")
    return TableFeatures(whole) if intake.n_features <= MAX_MIXED_COLUMNS else whole
