"""Class labels in the forms that exports and commands need, whatever their type."""

import numpy as np

from srelm._typing import Array


def compact_labels(classes: Array) -> Array:
    """Text as objects. In an array of fixed width, each row would be as long as the longest."""
    return classes.astype(object) if classes.dtype.kind in "US" else classes


def portable_labels(classes: Array) -> Array:
    """For ONNX, C and CSV: numbers and Booleans as they are, and all else as text."""
    if classes.dtype == object and len(set(map(type, classes))) == 1:
        typed = np.array(classes.tolist())
        if typed.dtype.kind in "biuf" and typed.tolist() == classes.tolist():
            classes = typed
    if classes.dtype.kind in "biuf":
        return classes
    texts = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]
    return np.array(texts, object)
