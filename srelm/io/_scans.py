"""The pages of scans: PDFs, pictures of one page or many, and folders of those."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from PIL import Image

from srelm._encoding.pictures import MAX_PIXELS, TOO_LARGE, as_grey, is_picture, read_pages
from srelm._extras import require
from srelm._notices import Remark, naming, notify
from srelm._typing import Array
from srelm.io._pictures import SUFFIXES, UNREAD_SUFFIXES, walk

PAGES_AT_ONCE = 16  # PDFium keeps what it has parsed until the document is closed.

Zoom = Callable[[float, float], float]  # the pixels for each point, from a page's size in points


def list_scans(source: Path) -> list[Path]:
    """A folder's pictures and PDFs, even those that cannot be read, so that each gets its row."""
    source.stat()  # If it is missing, this says so.
    if not source.is_dir():
        return [source]
    files = []
    for file in walk(source):
        if file.suffix.lower() in SUFFIXES + UNREAD_SUFFIXES or is_picture(file):
            files.append(file)
        else:
            notify(Remark(f"{file}: skipped, as it is neither a picture nor a PDF."))
    if not files:
        raise ValueError(f"{source} has no pictures and no PDFs.")
    return files


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def read_scan(path: Path, zoom: Zoom, min_side: int | None = None) -> Iterator[tuple[str, Array]]:
    """Each page's name and greys. A JPEG may be shrunk as it is decoded, down to `min_side`."""

    def read_draft(picture: Image.Image) -> Array:
        picture.draft(None, (min_side, min_side) if min_side else None)
        return as_grey(picture)

    return _render(path, zoom) if is_pdf(path) else read_pages(path, read_draft)


def _render(path: Path, zoom: Zoom) -> Iterator[tuple[str, Array]]:
    pdfium = require("pypdfium2", "pdf")
    with naming(path), path.open("rb") as file:
        try:
            for first in count(0, PAGES_AT_ONCE):
                with closing(pdfium.PdfDocument(file)) as document:
                    document.init_forms()
                    for index in range(first, min(first + PAGES_AT_ONCE, len(document))):
                        name = f"{path}#{index + 1}" if len(document) > 1 else str(path)
                        with closing(document[index]) as page:
                            width, height = page.get_size()
                            if width * height * zoom(width, height) ** 2 > MAX_PIXELS:
                                raise ValueError(TOO_LARGE)
                            with closing(
                                page.render(zoom(width, height), grayscale=True)
                            ) as bitmap:
                                grey = as_grey(bitmap.to_pil()).copy()
                        yield name, grey
                    if first + PAGES_AT_ONCE >= len(document):
                        return
        except pdfium.PdfiumError as error:
            raise ValueError(f"It is no PDF that can be read: {error}") from None
