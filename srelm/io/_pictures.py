"""BMP, PNG and JPEG files, alone or in a folder with a subfolder for each class."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from srelm._model.cells import as_text
from srelm._model.encoders import PictureEncoder, listing
from srelm._threads import spans
from srelm._typing import Array
from srelm.io._dataset import Dataset, border_level
from srelm.io._labels import as_classes, match_classes
from srelm.io._reading import Expectation, Options, naming, note, progress

FORMATS = ("BMP", "JPEG", "PNG")
SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png")
MAX_PIXELS = 2**27
MAX_DEFAULT_SIDE = 64
DIGIT_SHAPE = (28, 28)
BATCH_PICTURES = 256
# What sets each EXIF orientation upright. ImageOps.exif_transpose also writes the other tags anew,
# and fails on any that a camera got wrong.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_for_training(path: Path, options: Options) -> Dataset:
    """The pictures of a folder, at a shape that suits them unless one is given."""
    files, labels = _list_pictures(path, "train", needs_labels=True)
    assert labels is not None
    shape = options.image_shape or (DIGIT_SHAPE if options.digit else (*_usual_size(files), 3))
    encoder = PictureEncoder(shape, options.digit)
    images = np.concatenate([batch for _, batch in _load_batches(path, files, encoder)])
    if not options.image_shape and images.ndim == 4 and not np.ptp(images, axis=3).any():
        images = images[..., 0]
    encoder = replace(encoder, image_shape=images.shape[1:], on_black=border_level(images) < 32)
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
    for span, images in _load_batches(path, files, encoder):
        if span.start == 0 and encoder.on_black and border_level(images) > encoder.white / 2:
            message = f"{path}: the background is light, but the model was trained on black ones."
            if encoder.image_shape[:2] == DIGIT_SHAPE:
                message += " For scans or photos of digits, give --digit."
            note(message)
        X, y = images.reshape(len(images), -1), None if labels is None else labels[span]
        yield Dataset(X, y, encoder.image_shape, encoder, _ids(files[span]))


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
    if "train" in subfolders and subfolders.keys() & {"test", "val", "valid", "validation"}:
        if part not in subfolders:
            raise ValueError(f"It has no folder named {part}. Name one of its folders instead.")
        path = subfolders[part]
    everything = list(_walk(path))
    files = [file for file in everything if file.suffix.lower() in SUFFIXES]
    if needs_labels:
        files = [file for file in files if file.parent != path]
    if not files:
        where = " in a subfolder for each class" if needs_labels else ""
        raise ValueError(f"It has no BMP, PNG or JPEG files{where}, and no IDX files.")
    if strays := sorted(set(everything) - set(files)):
        names = listing((file.relative_to(path) for file in strays), 5)
        note(f"{path}: skipped {names}: not BMP, PNG or JPEG, or in no class's subfolder.")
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


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    """A picture whose size is within the limit, and whose pixels are not decoded yet."""
    too_large = ValueError(f"It has more than {MAX_PIXELS:,} pixels. Scale it down.")
    with naming(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Of its own size limit, and odd EXIF.
        try:
            with Image.open(file, formats=FORMATS) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise too_large
                yield picture
        except Image.DecompressionBombError:
            raise too_large from None
        except Image.UnidentifiedImageError:
            raise ValueError(
                "It is not a BMP, PNG or JPEG picture. Remove or convert it."
            ) from None
        except (OSError, SyntaxError, struct.error) as error:
            raise ValueError(f"It is damaged ({error}). Remove or replace it.") from None


def _orientation(picture: Image.Image) -> int:
    return picture.getexif().get(ExifTags.Base.Orientation, 1)


def _usual_size(files: list[Path]) -> tuple[int, int]:
    sizes = []
    for path in files[:: max(1, len(files) // 200)]:
        with _open(path) as picture:
            is_turned = _orientation(picture) in (5, 6, 7, 8)
            sizes.append(picture.size if is_turned else picture.size[::-1])
    size = np.median(sizes, axis=0)
    height, width = np.rint(size * min(1, MAX_DEFAULT_SIDE / size.max())).clip(1).astype(int)
    return int(height), int(width)


def _load_batches(
    source: Path, files: list[Path], encoder: PictureEncoder
) -> Iterator[tuple[slice, Array]]:
    shape = encoder.image_shape
    if shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"Pictures have 1 or 3 channels, which does not suit the shape {shape}.")
    if encoder.digit and shape not in (DIGIT_SHAPE, (*DIGIT_SHAPE, 1)):
        raise ValueError(f"--digit draws MNIST's 28 x 28 grey images, not ones of shape {shape}.")
    with progress(source, "pictures", len(files)) as bar:
        for span in spans(len(files), BATCH_PICTURES):
            images = np.empty((len(files[span]), *shape), np.uint8)
            for image, path in zip(images, files[span], strict=True):
                with _open(path) as picture:
                    image[...] = _load(picture, encoder).reshape(shape)
                bar.update()
            yield span, images if encoder.white == 255 else images * (encoder.white / 255)


def _load(picture: Image.Image, encoder: PictureEncoder) -> Array:
    height, width, *channels = encoder.image_shape
    picture.draft(None, (max(1024, 2 * height, 2 * width),) * 2)  # JPEG can shrink as it decodes.
    turn, picture = UPRIGHT.get(_orientation(picture)), _flatten(picture)
    picture = picture if turn is None else picture.transpose(turn)
    if encoder.digit:
        from srelm.io._digit import redraw_digit  # SciPy is slow to import.

        return redraw_digit(picture)
    picture = picture.convert("RGB" if channels == [3] else "L")
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS))


def _flatten(picture: Image.Image) -> Image.Image:
    """The picture in 8 bits and opaque, as a viewer would show it."""
    if picture.mode.startswith("I"):  # Pillow's own conversion clips at 255, where it should scale.
        deep = np.asarray(picture)
        alpha = np.where(deep == picture.info.get("transparency", -1), 0, 255)
        picture = Image.fromarray(np.dstack([np.rint(deep / 257), alpha]).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture
    picture = picture.convert("RGBA")
    shown = np.asarray(picture.convert("LA"))
    is_white_ink = bool(np.all(shown[..., 0][shown[..., 1] > 0] > 240))
    paper = Image.new("RGBA", picture.size, "black" if is_white_ink else "white")
    return Image.alpha_composite(paper, picture)
