"""NumPy's .npy and .npz files."""

from pathlib import Path

import numpy as np

from srelm._encoding.columns import listing
from srelm._typing import Array

# The names of the rows and of their labels; {} is "train" or "test".
PAIRS = (
    ("x_{}", "y_{}"),
    ("{}_images", "{}_labels"),
    ("x", "y"),
    ("data", "target"),
    ("images", "labels"),
    ("arr_0", "arr_1"),
)


def read_arrays(path: Path, part: str) -> tuple[Array, Array | None]:
    """The rows and any labels. An .npy file is mapped, not read, and nothing is unpickled."""
    with path.open("rb") as file:
        try:
            if path.suffix.lower() == ".npy":
                return np.lib.format.open_memmap(path, "r"), None
            with np.lib.npyio.NpzFile(file) as archive:
                keys = {key.lower(): key for key in archive.files}
                for rows, labels in ([name.format(part) for name in pair] for pair in PAIRS):
                    if rows in keys:
                        y = np.asarray(archive[keys[labels]]) if labels in keys else None
                        return np.asarray(archive[keys[rows]]), y
        except Exception as error:  # NumPy and zipfile report damage in a dozen types.
            raise ValueError(
                f"It is damaged, or holds Python objects, which are not safe to load ({error})."
            ) from None
    raise ValueError(f"It holds {listing(keys.values()) or 'nothing'}. Name the arrays X and y.")
