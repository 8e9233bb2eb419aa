"""The files in which commands save figures."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from srelm._format.outputs import HEAD_BYTES, Kind, open_output

DPI = 130
SIGNATURE = "srelm plots, with Matplotlib"
# Figures that older versions wrote bear only Matplotlib's name, as a user's own would. PNG files
# are then told by their unusual resolution, and the others by these titles. A PDF may
# hold "fi" as one glyph.
_RESOLUTION = b"pHYs" + round(DPI / 0.0254).to_bytes(4) * 2
_TITLES = re.compile(
    rb"Score by (alpha and )?the number of nodes|Sensitivity of each node"
    rb"|dent mistakes, of \d|No mistakes in [\d,]+ rows|Rows accepted, by the errors allowed"
    rb"|Weights of the .{1,4}rst nodes|lters of the convolution"
)


def _is_figure(head: bytes) -> bool:
    if not head.startswith((b"\x89PNG", b"<?xml", b"%PDF")) or b"Matplotlib" not in head:
        return False
    text = _text_of_pdf(head) if head.startswith(b"%PDF") else head
    return SIGNATURE.encode() in head or _RESOLUTION in head or bool(_TITLES.search(text))


def _text_of_pdf(content: bytes) -> bytes:
    """The strings that its page, which is its first stream, shows."""
    with suppress(zlib.error):
        page = zlib.decompressobj().decompress(content.partition(b"stream\n")[2], HEAD_BYTES)
        return b"".join(re.findall(rb"\(([^()]*)\)", page))
    return b""


FIGURE = Kind("a figure", _is_figure)


def save_figure(figure: Any, path: Path) -> None:
    """Save it in the format that the name's suffix gives: png, svg or pdf."""
    metadata = {"Software" if path.suffix == ".png" else "Creator": SIGNATURE}
    with open_output(path, FIGURE) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=DPI, metadata=metadata)
