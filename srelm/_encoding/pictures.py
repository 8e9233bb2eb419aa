"""One picture, from a file, Pillow or an array, as a viewer would show it."""

import io
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from srelm._compute.threads import spans
from srelm._notices import naming
from srelm._typing import Array

FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
FORMAT_NAMES = "BMP, GIF, JPEG, PNG, TIFF or WebP"
MAX_PIXELS = 2**27
DEEP_WHITE = 65_535
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
TOO_LARGE = f"It has more than {MAX_PIXELS:,} pixels, which is the limit. Scale it down."
THUMBNAIL_OR_MASK = 0b101  # of a TIFF page's NewSubfileType
DAMAGE = OSError, EOFError, LookupError, SyntaxError, TypeError, UserWarning, struct.error

Result = TypeVar("Result")


def read_pages(path: Path, read: Callable[[Image.Image], Result]) -> Iterator[tuple[str, Result]]:
    """The name of each page or frame, and what `read` makes of it. It gets them undecoded.

    The name is the file's, followed by #1, #2 and so on if it has several.
    """
    with naming(path), path.open("rb") as file:
        with _explaining():
            picture = Image.open(_without_colour_profile(file), formats=FORMATS)
            frames = _find_pages(picture)
        for number, frame in enumerate(frames, 1):
            name = f"{path}#{number}" if len(frames) > 1 else str(path)
            with naming(name), _explaining():
                picture.seek(frame)
                if picture.width * picture.height > MAX_PIXELS:
                    raise ValueError(TOO_LARGE)
                result = read(picture)
            yield name, result


def _find_pages(picture: Image.Image) -> Sequence[int]:
    if picture.format == "MPO":  # A camera's JPEG, whose other frames are previews or depth maps.
        return [0]
    if picture.format != "TIFF":
        return range(getattr(picture, "n_frames", 1))
    # Pillow only warns of a page's directory that is cut off, and then loses the later pages.
    warnings.filterwarnings("error", "Corrupt EXIF|Truncated", module="PIL")
    kinds = [_tag(page, ExifTags.Base.NewSubfileType) for page in ImageSequence.Iterator(picture)]
    return [n for n, kind in enumerate(kinds) if not (kind or 0) & THUMBNAIL_OR_MASK] or [0]


def _tag(picture: Image.Image, tag: int) -> Any:
    """A TIFF page's tag, or None."""
    return getattr(picture, "tag_v2", {}).get(tag)


def is_picture(path: Path) -> bool:
    """Whether a file begins as a picture does, whatever its name."""
    if path.is_file():
        with suppress(ValueError), _explaining(), Image.open(path, formats=FORMATS):
            return True
    return False


@contextmanager
def _explaining() -> Iterator[None]:
    """Turn Pillow's complaints into ValueErrors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Of its own size limit, and odd EXIF.
        try:
            yield
        except Image.DecompressionBombError:
            raise ValueError(TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            raise ValueError(
                f"It is not a {FORMAT_NAMES} picture, or is of an unsupported kind. "
                "Remove or convert it."
            ) from None
        except DAMAGE as error:
            raise ValueError(f"It is damaged ({error}). Remove or replace it.") from None


def _without_colour_profile(file: BinaryIO) -> BinaryIO:
    """Pillow refuses a PNG whose profile passes 1 MB, although it would not apply it."""
    if file.read(len(PNG_SIGNATURE)) == PNG_SIGNATURE:
        while len(head := file.read(8)) == 8 and head[4:] != b"IDAT":
            start = file.tell() - len(head)
            stop = file.seek(int.from_bytes(head[:4]) + 4, io.SEEK_CUR)  # A checksum ends a chunk.
            if head[4:] == b"iCCP":
                file.seek(0)
                content = file.read()
                return io.BytesIO(content[:start] + content[stop:])
    file.seek(0)
    return file


def orientation(picture: Image.Image) -> int:
    """The EXIF orientation that is yet to be applied. Tags that cannot be read give none."""
    if picture.format in ("PNG", "TIFF"):
        picture.load()  # A PNG's tags may follow its pixels, and Pillow turns a TIFF as it loads.
    try:
        return picture.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, SyntaxError, ValueError, struct.error):
        return 1


def as_shown(picture: Image.Image) -> Image.Image:
    """The picture upright, and with black as zero."""
    turn = orientation(picture)
    # Where a TIFF says that white is zero, Pillow inverts only pixels of up to 8 bits.
    if _tag(picture, ExifTags.Base.PhotometricInterpretation) == 0:
        if is_deep(picture):
            picture = Image.fromarray(DEEP_WHITE - np.asarray(picture))
        elif picture.mode == "F":
            picture = Image.fromarray(255 - _as_bytes(np.asarray(picture)))
    if turn not in range(2, 9):
        return picture
    # Pillow gets this tag alone, since it writes them all anew and fails on any that is faulty.
    picture, exif = picture.copy(), Image.Exif()
    exif[ExifTags.Base.Orientation] = turn
    picture.info["exif"] = exif.tobytes()
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def is_deep(picture: Image.Image) -> bool:
    """Whether it is grey, in more than 8 bits."""
    return picture.mode.startswith("I")


def flatten(picture: Image.Image) -> Image.Image:
    """The picture in 8 bits and opaque."""
    if picture.mode == "F":
        return Image.fromarray(_as_bytes(np.asarray(picture)))
    if is_deep(picture):  # Pillow's own conversion clips at 255, where it should scale.
        deep = np.asarray(picture)
        if deep.min() < 0 or deep.max() > DEEP_WHITE:
            raise ValueError("Its pixels do not fit 16 bits, which is unsupported. Convert it.")
        key, picture = picture.info.get("transparency"), Image.fromarray(_scaled(deep, DEEP_WHITE))
        if key is not None:
            picture.putalpha(Image.fromarray(deep != key))
    if not picture.has_transparency_data:
        return picture
    picture = picture.convert("RGBA")
    shown = np.asarray(picture.convert("LA"))
    is_white_ink = bool(np.all(shown[..., 0][shown[..., 1] > 0] > 240))
    paper = Image.new("RGBA", picture.size, "black" if is_white_ink else "white")
    return Image.alpha_composite(paper, picture)


def as_grey(picture: Any) -> Array:
    """A Pillow image or an array as bytes of shape (height, width), at whatever contrast it has."""
    if isinstance(picture, Image.Image):
        picture = as_shown(picture)
        is_plain = is_deep(picture) and not picture.has_transparency_data
        picture = picture if is_plain else flatten(picture).convert("L")
    pixels = np.asarray(picture)
    if pixels.dtype.kind not in "biuf":
        raise TypeError(
            f"A picture must be a Pillow image or an array of numbers, not {picture!r:.60}. "
            "Open a file with PIL.Image.open."
        )
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise ValueError(
            "A picture must have the shape (height, width) or (height, width, 1, 3 or 4 channels), "
            f"and some pixels. This has the shape {pixels.shape}."
        )
    pixels = _as_bytes(pixels)
    if pixels.shape[2:] in ((), (1,)):
        return pixels.reshape(pixels.shape[:2])
    return np.asarray(flatten(Image.fromarray(pixels)).convert("L"))


def _as_bytes(pixels: Array) -> Array:
    """White is 1 or 255 if no pixel passes that, and otherwise the brightest pixel."""
    brightest = float(pixels.max())
    if pixels.dtype == np.uint8 and brightest > 1:
        return pixels
    if not (pixels.min() >= 0 and brightest < np.inf):
        raise ValueError("Pixels must be finite, and not negative.")
    return _scaled(pixels, 1 if brightest <= 1 else max(255, brightest))


def _scaled(pixels: Array, white: float) -> Array:
    """As bytes. A few rows go at a time, since float64 takes eight times their room."""
    scaled = np.empty(pixels.shape, np.uint8)
    for rows in spans(len(pixels), max(1, 2**20 // pixels[0].size)):
        scaled[rows] = np.rint(pixels[rows] * np.float64(255 / white))
    return scaled
