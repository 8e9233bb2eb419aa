"""Standard streams that take any text, and that write all of it or raise."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress


@contextmanager
def dependable_streams() -> Iterator[None]:
    """Give the process's own standard output a buffer that ends with the block.

    Under PYTHONUNBUFFERED, Python drops what a short write leaves over. Otherwise it keeps what a
    failed write leaves over, tries that again as it exits, and exits with 120.
    """
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.stdout is not sys.__stdout__:
        yield
        return

    # If standard output was closed, each write fails on a descriptor that is open only to read.
    descriptor = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_RDONLY)
    buffer = open(descriptor, "wb", closefd=not sys.stdout)  # noqa: SIM115
    own = io.TextIOWrapper(buffer, getattr(sys.stdout, "encoding", "utf-8"), "backslashreplace")
    try:
        with redirect_stdout(own):
            yield
    finally:
        with suppress(OSError):  # Commands flush what they write, so they have met any failure.
            own.close()
