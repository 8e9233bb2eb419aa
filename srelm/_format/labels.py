"""Class labels in forms that a model file or a screen can hold, whatever their type."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import numpy as np

from srelm._typing import Array

# For the items of an object array: the type, and the ways to and from its stored value. A subclass
# stands before its base.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy": (np.generic, lambda label: np.array([label]), lambda array: array.reshape(())[()]),
    "str": (str, str, str),
    "bool": (bool, bool, bool),
    "int": (int, int, int),
    "float": (float, float, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
}
_INDIRECT_KINDS = ("O", "T")  # Objects, and strings of any length.


def labels_to_record(labels: Array | None) -> Any:
    """The array itself, unless its items live outside it: then a list of them with their types."""
    if labels is None or labels.dtype.kind not in _INDIRECT_KINDS:
        return labels
    return {"dtype": labels.dtype.kind, "items": [_tag(label) for label in labels]}


def labels_from_record(record: Any) -> Array | None:
    if record is None:
        return None
    labels = record
    if isinstance(record, dict) and record["dtype"] in _INDIRECT_KINDS:
        items = [_TYPES[name][2](value) for name, value in record["items"]]
        labels = np.array(items, dtype=record["dtype"])
    if not isinstance(labels, np.ndarray) or labels.ndim != 1:
        raise ValueError("the classes are not a vector")
    return labels


def printable(value: object) -> str:
    """Text with its control characters escaped, which would steer a terminal or break XML."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _tag(label: object) -> tuple[str, Any]:
    for name, (kind, store, restore) in _TYPES.items():
        # A subclass may hold more than its base can, as pandas' nanoseconds do.
        if isinstance(label, kind) and restore(store(label)) == label:
            return name, store(label)
    raise ValueError(
        f"the class {label!r} is a {type(label).__name__}, which a model file cannot hold; "
        "use numbers, strings or dates as labels"
    )
