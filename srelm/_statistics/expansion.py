"""A table's features as a matrix, in memory that follows its cells and not its categories."""

from typing import Any

import numpy as np
from scipy import sparse

from srelm._model.encoders import TableEncoder
from srelm._statistics.rows import MAX_MIXED_COLUMNS, Matrix, TableFeatures
from srelm._threads import spans
from srelm._typing import Array

MAX_DENSE_FEATURES = 2**26  # in the whole table
MIN_FEATURES_PER_VALUE = 20  # for sparse storage to be worth its slower reading
PIECE_FEATURES = 2**20


def features_of(encoder: TableEncoder, frame: Any) -> Matrix:
    own = encoder.as_features(frame)
    return expand(encoder, encoder.read(frame)) if own is None else own


def is_too_wide(encoder: TableEncoder, n_rows: int) -> bool:
    """Whether a table's features are too many to hold in full, and nearly all zero."""
    is_sparse = MIN_FEATURES_PER_VALUE * len(encoder.value_columns) < encoder.n_features
    return is_sparse and n_rows * encoder.n_features > MAX_DENSE_FEATURES


def expand(encoder: TableEncoder, values: Array, n_rows: int = 0) -> Matrix:
    """An array, or for very many categories a CSR matrix that is made a piece at a time.

    `n_rows` is the size of the whole table, if the values are only a part of it.
    """
    if not len(values) or not is_too_wide(encoder, n_rows or len(values)):
        return encoder.expand(values)
    blocks = []
    for span in spans(len(values), max(1, PIECE_FEATURES // encoder.n_features)):
        X = encoder.expand(values[span])
        filled = np.flatnonzero(X != 0)
        blocks.append(sparse.csr_array((X.flat[filled], np.divmod(filled, X.shape[1])), X.shape))
    whole = sparse.vstack(blocks, "csr")
    return TableFeatures(whole) if encoder.n_features <= MAX_MIXED_COLUMNS else whole
