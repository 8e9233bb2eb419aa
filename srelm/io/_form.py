"""Read the fields of scanned forms."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from srelm._extras import require
from srelm._format.outputs import PathLike
from srelm._forms.fields.reader import Reader
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm.io._reading import progress
from srelm.io._scans import is_pdf, list_scans, read_scan

if TYPE_CHECKING:
    from srelm._forms.pages.form import Form, Page


def read_form(
    scans: PathLike | Iterable[PathLike],
    layout: PathLike,
    model: Any = None,
    max_error: float | None = DEFAULT_MAX_ERROR,
) -> Iterator["Page"]:
    """Read the handwritten fields of each page, one page at a time.

    A page may be shifted, turned a few degrees, sideways or upside down. One of another form, or
    a file that cannot be read, has a `problem` and stops nothing.

    Parameters
    ----------
    scans : path-like, or several
        PDFs, pictures, TIFFs of many pages, or folders of those. PDFs need the `pdf` extra.
    layout : path-like
        A TOML file that names a picture of the blank form, and each field's box and pattern.
    model, max_error
        As for `read_digits`.

    Returns
    -------
    iterator of pages
        Each has its `name`; `fields`, a dict of results like those of `read_digits`; `accepted`,
        which is whether all of those are; a `problem`, or ""; and the fields' `pictures`.
    """
    from srelm.io._layout import read_layout  # It takes SciPy, which tables do not need.

    sources = [scans] if isinstance(scans, str | os.PathLike) else scans
    form, _ = read_layout(Path(layout))
    return read_pages_of(form, list(map(Path, sources)), Reader(model, max_error))


def read_pages_of(form: "Form", sources: list[Path], reader: Reader) -> Iterator["Page"]:
    """A missing source or extra raises at once, before any page is read."""
    files = [file for source in sources for file in list_scans(source)]
    if any(map(is_pdf, files)):
        require("pypdfium2", "pdf")
    return _read_files(form, files, reader)


def _read_files(form: "Form", files: list[Path], reader: Reader) -> Iterator["Page"]:
    from srelm._forms.pages.form import Page

    def zoom(width: float, height: float) -> float:
        return min(math.sqrt(math.prod(form.size) / (width * height)), 2 * max(form.size) / width)

    with progress("Reading", "pages") as bar:
        for number, file in enumerate(files, 1):
            bar.set_postfix_str(f"file {number:,} of {len(files):,}", refresh=False)
            pages, n_read = read_scan(file, zoom, min(form.size)), 0
            while True:
                try:
                    name, grey = next(pages)
                except StopIteration:
                    break
                except (ValueError, OSError) as error:
                    problem = getattr(error, "strerror", None) or str(error).split(": ", 1)[-1]
                    rest = " Any later pages were not read." * (n_read > 0)
                    yield Page(
                        f"{file}#{n_read + 1}" if n_read else str(file), {}, problem + rest, {}
                    )
                    break
                yield form.read(name, grey, reader)
                n_read += 1
                bar.update()
