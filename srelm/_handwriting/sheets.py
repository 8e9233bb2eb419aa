"""Real digits, in sheets that are each by one writer."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from srelm._encoding.columns import listing
from srelm._forms.digit import WORKING_SIDE, shrink
from srelm._forms.fields.scores import DIGITS
from srelm._forms.ink import find_writing
from srelm._notices import naming
from srelm._typing import Array
from srelm.io._pictures import read_greys

HEIGHT = 45  # pixels, of a writer's usual digit in a composed field
MAX_SIDE = 72
MNIST_HEIGHT = 20
SHEET_SIZE = 150  # digits. A fit holds out whole sheets.


class Sheet(NamedTuple):
    writer: str | None  # MNIST does not name its writers.
    inks: list[Array]  # bytes, light on black
    digits: Array
    zoom: float  # that brings them to HEIGHT


def mnist_sheets(X: Array, y: Array) -> list[Sheet]:
    parts = np.array_split(np.arange(len(y)), max(1, len(y) // SHEET_SIZE))
    return [Sheet(None, list(X[p].reshape(-1, 28, 28)), y[p], HEIGHT / MNIST_HEIGHT) for p in parts]


def writers_sheets(source: Path) -> list[Sheet]:
    """From an .npz of X, y and writer; or a folder with pictures at WRITER/DIGIT/PICTURE."""
    by_writer: dict[str, list[tuple[Array, int]]] = {}
    with naming(source):
        for writer, digit, grey in _read_cells(source):
            if blots := find_writing(shrink(grey, WORKING_SIDE, WORKING_SIDE)):
                ink = np.rint(255 * blots.crop(blots.around_largest())).astype(np.uint8)
                by_writer.setdefault(f"{source}: {writer}", []).append((ink, digit))
        if not by_writer:
            raise ValueError("It has no pictures of digits.")
    sheets = []
    for writer, cells in by_writer.items():
        zoom = HEIGHT / np.median([len(ink) for ink, _ in cells])
        inks = [_resized(ink, min(zoom, MAX_SIDE / max(ink.shape))) for ink, _ in cells]
        digits, n_sheets = np.array([digit for _, digit in cells]), max(1, len(cells) // SHEET_SIZE)
        sheets += [
            Sheet(writer, inks[i::n_sheets], digits[i::n_sheets], 1) for i in range(n_sheets)
        ]
    return sheets


def _read_cells(source: Path) -> Iterator[tuple[str, int, Array]]:
    if source.is_dir():
        for name, grey in read_greys(source):
            parts = Path(name).relative_to(source).parts
            if len(parts) != 3 or parts[1] not in tuple(DIGITS):
                raise ValueError(f"{name} is not at WRITER/DIGIT/PICTURE, as in anna/7/a.png.")
            yield parts[0], int(parts[1]), grey
        return
    if source.suffix != ".npz":
        raise ValueError("It is neither a folder nor an .npz file.")
    with np.load(source) as arrays:
        if missing := {"X", "y", "writer"} - set(arrays):
            raise ValueError(f"It lacks the arrays {listing(sorted(missing), 3)}.")
        X, y, writers = arrays["X"], arrays["y"], arrays["writer"]
    if X.ndim != 3 or X.dtype != np.uint8 or not y.shape == writers.shape == X.shape[:1]:
        raise ValueError("X must be grey pictures in bytes, each with its y and its writer.")
    if not np.isin(y, range(10)).all():
        raise ValueError("y must hold digits from 0 to 9.")
    yield from zip(map(str, writers), map(int, y), X, strict=True)


def _resized(ink: Array, zoom: float) -> Array:
    size = [max(1, round(zoom * side)) for side in ink.shape[::-1]]
    return np.asarray(Image.fromarray(ink).resize(size, Image.Resampling.BICUBIC))
