"""The files in which commands save figures."""

from pathlib import Path
from typing import Any

from srelm._format.outputs import Kind, open_output

DPI = 130
SIGNATURE = "srelm plots, with Matplotlib"


def _is_figure(head: bytes) -> bool:
    return head.startswith((b"\x89PNG", b"<?xml", b"%PDF")) and SIGNATURE.encode() in head


FIGURE = Kind("a figure", _is_figure)


def save_figure(figure: Any, path: Path) -> None:
    """Save it in the format that the name's suffix gives: png, svg or pdf."""
    metadata = {"Software" if path.suffix == ".png" else "Creator": SIGNATURE}
    with open_output(path, FIGURE) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=DPI, metadata=metadata)
