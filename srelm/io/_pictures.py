"""Picture files, alone or in a folder with a subfolder for each class."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from srelm._model.cells import as_text
from srelm._model.encoders import PictureEncoder, listing
from srelm._threads import spans
from srelm._typing import Array
from srelm.io._dataset import Dataset, border_level
from srelm.io._decoding import (
    DEEP_WHITE,
    FORMAT_NAMES,
    as_grey,
    flatten,
    is_deep,
    open_picture,
    orientation,
    upright,
)
from srelm.io._digit import redraw_digit
from srelm.io._labels import as_classes, match_classes
from srelm.io._reading import Expectation, Options, note, progress

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
PARTS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation"),
}
MAX_DEFAULT_SIDE = 64
MIN_DRAFT_SIDE = 1024  # JPEG can shrink as it decodes.
DIGIT_SHAPE = (28, 28)
BATCH_PICTURES = 256


def read_for_training(path: Path, options: Options) -> Dataset:
    """The pictures of a folder, at a shape that suits them unless one is given."""
    files, labels = _list_pictures(path, "train", needs_labels=True)
    assert labels is not None
    shape = options.image_shape or (DIGIT_SHAPE if options.digit else (*_usual_size(files), 3))
    encoder = PictureEncoder(shape, options.digit, 255.0 if options.digit else _find_white(files))
    images = np.concatenate([batch for _, batch in _load_batches(path, files, encoder)])
    if not options.image_shape and images.ndim == 4 and not np.ptp(images, axis=3).any():
        images = images[..., 0]
    on_black = border_level(images) < 32 * encoder.white / 255
    encoder = replace(encoder, image_shape=images.shape[1:], on_black=on_black)
    y = match_classes(labels, as_classes(labels))
    return Dataset(images.reshape(len(y), -1), y, encoder.image_shape, encoder, _ids(files))


def read_for_model(
    path: Path, expected: Expectation, options: Options, needs_labels: bool | None
) -> Iterator[Dataset]:
    encoder = expected.encoder
    if not isinstance(encoder, PictureEncoder):
        if expected.image_shape is None:
            raise ValueError("The model was not trained on images, so it cannot take pictures.")
        encoder = PictureEncoder(expected.image_shape)
        note("The model does not record the range of its pixels, which is taken to be 0 to 255.")
    encoder = replace(encoder, digit=encoder.digit or options.digit)
    files, labels = _list_pictures(path, "test", needs_labels)
    if labels is not None:
        if expected.classes is None:
            raise ValueError("Folders give classes, but the model is a regression.")
        labels = match_classes(labels, expected.classes)
    for span, images in _load_batches(path, files, encoder, expected.takes_blanks):
        if span.start == 0 and encoder.on_black and border_level(images) > encoder.white / 2:
            message = f"{path}: the background is light, but the model was trained on black ones."
            if encoder.image_shape[:2] == DIGIT_SHAPE:
                message += " For scans or photos of digits, give --digit."
            note(message)
        X, y = images.reshape(len(images), -1), None if labels is None else labels[span]
        yield Dataset(X, y, encoder.image_shape, encoder, _ids(files[span]))


def read_greys(path: Path) -> Iterator[tuple[Path, Array]]:
    """Each picture that a model would be given, in grey and at its own shape."""
    files, _ = _list_pictures(path, "test", needs_labels=False)
    with progress(path, "pictures", len(files)) as bar:
        for file in files:
            with open_picture(file) as picture:
                _prepare(file, picture, MIN_DRAFT_SIDE)
                grey = as_grey(picture)
            yield file, grey
            bar.update()


def _ids(files: list[Path]) -> dict[str, Array]:
    return {"file": np.array([str(file) for file in files], dtype=object)}


def _list_pictures(
    path: Path, part: str, needs_labels: bool | None
) -> tuple[list[Path], Array | None]:
    """The files, and their subfolders' names. With None, those come if every file has one."""
    if path.is_file():
        if needs_labels:
            raise ValueError("One picture has no label. Give a folder with a subfolder per class.")
        return [path], None
    subfolders = {entry.name.lower(): entry for entry in path.iterdir() if entry.is_dir()}
    parts = {key: subfolders[n] for key in PARTS for n in PARTS[key][::-1] if n in subfolders}
    if "train" in parts and len(parts) > 1:
        if part not in parts:  # Then it is "test", and the other part is this one.
            part = "validation"
            note(f"{path}: it has no folder named test, so {parts[part].name} is read.")
        path = parts[part]
    everything = list(_walk(path))
    files = [file for file in everything if file.suffix.lower() in SUFFIXES]
    if needs_labels:
        files = [file for file in files if file.parent != path]
    if not files:
        where = " in a subfolder for each class" if needs_labels else ""
        raise ValueError(f"It has no {FORMAT_NAMES} files{where}, and no IDX files.")
    if strays := sorted(set(everything) - set(files)):
        names = listing((file.relative_to(path) for file in strays), 5)
        note(f"{path}: skipped {names}: not {FORMAT_NAMES}, or in no class's subfolder.")
    if needs_labels is False or any(file.parent == path for file in files):
        return files, None
    return files, np.array([as_text(file.relative_to(path).parts[0]) for file in files])


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden, in a fixed order. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def _find_white(files: list[Path]) -> float:
    """255, unless all are 16-bit pictures that 8 bits would leave dim: then their brightest value.

    That is at least 256, since a white above 255 is what says that they keep their own values.
    """
    brightest = 256
    for path in files:
        with open_picture(path) as picture:
            if not is_deep(picture) or picture.has_transparency_data:
                return 255.0
            brightest = max(brightest, int(np.asarray(picture).max()))
        if brightest > DEEP_WHITE / 2:
            return 255.0
    return float(brightest)


def _usual_size(files: list[Path]) -> tuple[int, int]:
    sizes = []
    for path in files[:: max(1, len(files) // 200)]:
        with open_picture(path) as picture:
            is_turned = orientation(picture) in (5, 6, 7, 8)
            sizes.append(picture.size if is_turned else picture.size[::-1])
    size = np.median(sizes, axis=0)
    height, width = np.rint(size * min(1, MAX_DEFAULT_SIDE / size.max())).clip(1).astype(int)
    return int(height), int(width)


def _load_batches(
    source: Path, files: list[Path], encoder: PictureEncoder, takes_blanks: bool = False
) -> Iterator[tuple[slice, Array]]:
    shape = encoder.image_shape
    if shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"Pictures have 1 or 3 channels, which does not suit the shape {shape}.")
    if encoder.digit and shape not in (DIGIT_SHAPE, (*DIGIT_SHAPE, 1)):
        raise ValueError(f"--digit draws MNIST's 28 x 28 grey images, not ones of shape {shape}.")
    with progress(source, "pictures", len(files)) as bar:
        for span in spans(len(files), BATCH_PICTURES):
            dtype = np.uint8 if encoder.white == 255 else np.float64
            images = np.zeros((len(files[span]), *shape), dtype)
            for image, path in zip(images, files[span], strict=True):
                with open_picture(path) as picture:
                    _prepare(path, picture, max(MIN_DRAFT_SIDE, 2 * max(shape)))
                    if (pixels := _load(picture, encoder)) is not None:
                        image[...] = pixels.reshape(shape)
                    elif not takes_blanks:
                        raise ValueError("No digit stands out from its background.")
                bar.update()
            yield span, images


def _prepare(path: Path, picture: Image.Image, min_side: int) -> None:
    picture.draft(None, (min_side, min_side))
    if picture.format != "MPO" and getattr(picture, "is_animated", False):  # MPO: a JPEG's preview
        note(f"{path}: it has several pages or frames, and only the first is read.")


def _load(picture: Image.Image, encoder: PictureEncoder) -> Array | None:
    """The pixels from 0 to the encoder's white, or None if a digit is missing."""
    height, width, *channels = encoder.image_shape
    size, scale = (width, height), 1 if encoder.white == 255 else encoder.white / 255
    if encoder.digit:
        digit = redraw_digit(picture)
        return None if digit is None else digit * scale
    picture = upright(picture)
    if 255 < encoder.white <= DEEP_WHITE and is_deep(picture) and not picture.has_transparency_data:
        own = np.asarray(picture, np.float32)
        grey = np.asarray(Image.fromarray(own).resize(size, Image.Resampling.LANCZOS))
        grey = grey.clip(0, own.max())  # Lanczos overshoots.
        return np.dstack([grey] * 3) if channels == [3] else grey
    picture = flatten(picture).convert("RGB" if channels == [3] else "L")
    return np.asarray(picture.resize(size, Image.Resampling.LANCZOS)) * scale
