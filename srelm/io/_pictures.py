"""Picture files, alone or in a folder with a subfolder for each class."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from srelm._encoding.cells import as_text
from srelm._encoding.columns import listing
from srelm._encoding.intake import PictureIntake
from srelm._encoding.pictures import (
    DEEP_WHITE,
    FORMAT_NAMES,
    Result,
    as_grey,
    as_shown,
    flatten,
    is_deep,
    is_picture,
    orientation,
    read_pages,
)
from srelm._forms.digit import redraw_digit
from srelm._notices import Remark, notify
from srelm._typing import Array
from srelm.io._dataset import Dataset, are_on_white, is_on_black, join, usual_white
from srelm.io._labels import as_classes, match_classes
from srelm.io._reading import Expectation, Options, progress

SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
UNREAD_SUFFIXES = (
    *(".avif", ".dcm", ".heic", ".heif", ".jp2", ".jxl", ".pdf", ".psd", ".svg", ".tga"),
    *(".pbm", ".pgm", ".pnm", ".ppm", ".arw", ".cr2", ".cr3", ".orf", ".raf"),
)
PARTS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation"),
}
MAX_DEFAULT_SIDE = 64
MIN_DRAFT_SIDE = 1024  # JPEG can shrink as it decodes.
DIGIT_SHAPE = (28, 28)
MAX_ODD_SHARE = 0.01  # of pictures with light edges, for a model of black ones, in a large folder
BATCH_PICTURES = 256
BATCH_VALUES = 2**24


def read_for_training(path: Path, options: Options) -> Dataset:
    """The pictures of a folder, at a shape that suits them unless one is given."""
    files, labels = _list_pictures(path, "train", needs_labels=True)
    assert labels is not None
    shape = options.image_shape or (DIGIT_SHAPE if options.digit else (*_usual_size(files), 3))
    intake = PictureIntake(shape, options.digit, 255.0 if options.digit else _find_white(files))
    data = join(_load_batches(path, files, match_classes(labels, as_classes(labels)), intake))
    images = data.X.reshape(-1, *shape)
    if not options.image_shape and images.ndim == 4 and not np.ptp(images, axis=3).any():
        images = images[..., 0]
    shape = images.shape[1:]
    intake = replace(intake, image_shape=shape, on_black=is_on_black(images, intake.white))
    return replace(data, X=images.reshape(len(images), -1), image_shape=shape, intake=intake)


def read_for_model(
    path: Path, expected: Expectation, options: Options, needs_labels: bool | None
) -> Iterator[Dataset]:
    intake = _intake_for(expected)
    intake = replace(intake, digit=intake.digit or options.digit)
    files, labels = _list_pictures(path, "test", needs_labels)
    if labels is not None:
        if expected.classes is None:
            raise ValueError("Folders give classes, but the model is a regression.")
        labels = match_classes(labels, expected.classes)
    n_read = 0
    light: list[str] = []
    for batch in _load_batches(path, files, labels, intake, expected.takes_blanks):
        if intake.on_black:
            are_light = are_on_white(batch.X.reshape(-1, *intake.image_shape), intake.white)
            n_read, light = n_read + len(batch.X), [*light, *batch.ids["file"][are_light]]
            if len(light) > MAX_ODD_SHARE * n_read:
                is_digit = intake.image_shape[:2] == DIGIT_SHAPE
                raise ValueError(
                    f"The background is light in {listing(light, 3)}, but the model was trained "
                    "on black ones. Invert the pictures, or train on some like them."
                    + " For scans or photos of digits, give --digit."
                    * is_digit
                )
        yield batch


def read_greys(path: Path) -> Iterator[tuple[str, Array]]:
    """The name of each picture that a model would be given, and its greys at its own shape."""
    files, _ = _list_pictures(path, "test", needs_labels=False)
    for _, name, grey in _read_files(path, files, as_grey, MIN_DRAFT_SIDE):
        yield name, grey


def _intake_for(expected: Expectation) -> PictureIntake:
    """The model's intake or, for one that was fitted on bare arrays, an equivalent."""
    if isinstance(expected.intake, PictureIntake):
        return expected.intake
    if expected.image_shape is None:
        raise ValueError("The model was not trained on images, so it cannot take pictures.")
    darkest, brightest = expected.extremes
    if darkest < -0.1 * brightest:  # More than noise, or the overshoot of resizing, would explain.
        raise ValueError(
            f"The model learnt pixels from {darkest:g} to {brightest:g}, and it is unknown how "
            "they were scaled. Scale the pictures in the same way, and save them as .npy."
        )
    return PictureIntake(expected.image_shape, white=usual_white(0.9 * brightest))


def _list_pictures(
    path: Path, part: str, needs_labels: bool | None
) -> tuple[list[Path], Array | None]:
    """The files, and their subfolders' names. The names are optional if needs_labels is None."""
    if path.is_file():
        if needs_labels:
            raise ValueError("One picture has no label. Give a folder with a subfolder per class.")
        return [path], None
    subfolders = {entry.name.lower(): entry for entry in path.iterdir() if entry.is_dir()}
    parts = {key: subfolders[n] for key in PARTS for n in PARTS[key][::-1] if n in subfolders}
    if "train" in parts and len(parts) > 1:
        if part not in parts:  # Then it is "test", and the other part is this one.
            part = "validation"
            notify(Remark(f"{path}: it has no folder named test, so {parts[part].name} is read."))
        path = parts[part]
    everything = list(walk(path))
    files = [file for file in everything if file.suffix.lower() in SUFFIXES or is_picture(file)]
    others = sorted(set(everything) - set(files))
    # Beside the classes' subfolders, a PDF is a document about them.
    inside = [file for file in others if file.parent != path or not needs_labels]
    if unread := [file for file in inside if file.suffix.lower() in UNREAD_SUFFIXES]:
        raise ValueError(
            f"It has pictures that are not {FORMAT_NAMES}: {_names(unread, path)}. "
            "Convert or remove them."
        )
    loose = [file for file in files if file.parent == path]
    if not files or (needs_labels and loose == files):
        where = " in a subfolder for each class" if needs_labels else ""
        raise ValueError(f"It has no {FORMAT_NAMES} files{where}, and no IDX files.")
    if needs_labels and loose:
        raise ValueError(
            f"It has pictures in no class's subfolder: {_names(loose, path)}. Move or remove them."
        )
    if others:
        notify(Remark(f"{path}: skipped {_names(others, path)}: not {FORMAT_NAMES}."))
    if needs_labels is False or loose:
        return files, None
    return files, np.array([as_text(file.relative_to(path).parts[0]) for file in files])


def _names(files: list[Path], folder: Path) -> str:
    return listing((file.relative_to(folder) for file in files), 5)


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden, in a fixed order. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from walk(entry, above | {real}) if entry.is_dir() else [entry]


def _find_white(files: list[Path]) -> float:
    """255, unless all are 16-bit pictures that 8 bits would leave dim: then their brightest value.

    That is at least 256, since a white above 255 is what says that they keep their own values.
    """

    def brightest_in(picture: Image.Image) -> int:
        is_plain = is_deep(picture) and not picture.has_transparency_data
        return int(np.asarray(as_shown(picture)).max()) if is_plain else DEEP_WHITE

    brightest = 256
    for _, value in (page for path in files for page in read_pages(path, brightest_in)):
        if (brightest := max(brightest, value)) > DEEP_WHITE / 2:
            return 255.0
    return float(brightest)


def _usual_size(files: list[Path]) -> tuple[int, int]:
    def shape_of(picture: Image.Image) -> tuple[int, ...]:
        return picture.size if orientation(picture) in (5, 6, 7, 8) else picture.size[::-1]

    some = files[:: max(1, len(files) // 200)]
    sizes = [size for path in some for _, size in islice(read_pages(path, shape_of), 10)]
    size = np.median(sizes, axis=0)
    height, width = np.rint(size * min(1, MAX_DEFAULT_SIDE / size.max())).clip(1).astype(int)
    return int(height), int(width)


def _load_batches(
    source: Path,
    files: list[Path],
    labels: Array | None,
    intake: PictureIntake,
    takes_blanks: bool = False,
) -> Iterator[Dataset]:
    """A row for each page, with the label of its file."""
    shape = intake.image_shape
    if shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"Pictures have 1 or 3 channels, which does not suit the shape {shape}.")
    if intake.digit and shape not in (DIGIT_SHAPE, (*DIGIT_SHAPE, 1)):
        raise ValueError(f"--digit draws MNIST's 28 x 28 grey images, not ones of shape {shape}.")

    def read(picture: Image.Image) -> Array:
        if (pixels := _load(picture, intake)) is None and not takes_blanks:
            raise ValueError("No digit stands out from its background.")
        return np.zeros(intake.n_features, np.uint8) if pixels is None else pixels.ravel()

    pages = _read_files(source, files, read, max(MIN_DRAFT_SIDE, 2 * max(shape)))
    while batch := list(islice(pages, min(BATCH_PICTURES, BATCH_VALUES // intake.n_features))):
        places, names, rows = zip(*batch, strict=True)
        X = np.array(rows, np.uint8 if intake.white == 255 else np.float64)
        y = None if labels is None else labels[list(places)]
        yield Dataset(X, y, shape, intake, {"file": np.array(names, object)})


def _read_files(
    source: Path, files: list[Path], read: Callable[[Image.Image], Result], min_side: int
) -> Iterator[tuple[int, str, Result]]:
    """For each page: the index of its file, its name, and what `read` makes of it."""

    def read_draft(picture: Image.Image) -> Result:
        picture.draft(None, (min_side, min_side))
        return read(picture)

    with progress(source, "pictures", len(files)) as bar:
        for index, path in enumerate(files):
            yield from ((index, *page) for page in read_pages(path, read_draft))
            bar.update()


def _load(picture: Image.Image, intake: PictureIntake) -> Array | None:
    """The pixels from 0 to the intake's white, or None if a digit is missing."""
    height, width, *channels = intake.image_shape
    size, scale = (width, height), 1 if intake.white == 255 else intake.white / 255
    if intake.digit:
        digit = redraw_digit(picture)
        return None if digit is None else digit * scale
    picture = as_shown(picture)
    if 255 < intake.white <= DEEP_WHITE and is_deep(picture) and not picture.has_transparency_data:
        own = np.asarray(picture, np.float32)
        grey = np.asarray(Image.fromarray(own).resize(size, Image.Resampling.LANCZOS))
        grey = grey.clip(0, own.max())  # Lanczos overshoots.
        return np.dstack([grey] * 3) if channels == [3] else grey
    picture = flatten(picture).convert("RGB" if channels == [3] else "L")
    return np.asarray(picture.resize(size, Image.Resampling.LANCZOS)) * scale
