"""Batches cut to the size of their results, which a reader of files does not know."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from srelm._compute.threads import spans
from srelm._format.labels import compact_labels
from srelm._model.model import Model
from srelm.io._dataset import Dataset

MAX_VALUES = 2**20  # in the results of one piece: as Python's floats and text, about 60 MB


def in_pieces(batches: Iterable[Dataset], values_per_row: int) -> Iterator[Dataset]:
    for batch in batches:
        for rows in spans(len(batch.X), max(1, MAX_VALUES // values_per_row)):
            y, ids = batch.y, {name: column[rows] for name, column in batch.ids.items()}
            yield replace(batch, X=batch.X[rows], y=None if y is None else y[rows], ids=ids)


def with_compact_labels(model: Model) -> Model:
    return (
        model
        if model.classes is None
        else replace(model, head=replace(model.head, classes=compact_labels(model.classes)))
    )
