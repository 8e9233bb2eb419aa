"""The IDX format of MNIST: two zero bytes, a type code, a rank, the sizes, then the values."""

import gzip
import math
import re
import struct
import zlib
from io import BufferedIOBase
from os import PathLike
from pathlib import Path

import numpy as np

from srelm._typing import Array

ELEMENT_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAX_RANK = 8
MAX_BYTES = 2**35
MAX_DEFLATE_RATIO = 1032  # Two bits can stand for 258 bytes, and no fewer can.
READ_BYTES = 2**20

# Unpackers turn the dash before "idx" into a dot, and relatives of MNIST add a prefix.
FILE_NAME = re.compile(
    r"(?:[^.].*[-_])?(?P<part>train|t10k|test)[-_](?P<role>images|labels)[-._]idx\d.*",
    re.IGNORECASE,
)


def read_idx(path: str | PathLike[str]) -> Array:
    """Read an IDX file, gzipped or not.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    ndarray
        With the file's shape and element type, in the machine's byte order.

    Raises
    ------
    ValueError
        If the file is not IDX, is damaged, or has more than 8 dimensions or 32 GiB of values.
    """
    path = Path(path)
    with path.open("rb") as file:
        size = path.stat().st_size
        try:
            if file.peek(2)[:2] == b"\x1f\x8b":
                return _read_array(gzip.GzipFile(fileobj=file), size * MAX_DEFLATE_RATIO)
            return _read_array(file, size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is cut off or damaged ({error}). Fetch it again.") from None
        except ValueError as error:
            raise ValueError(f"{path} is not a valid IDX file: {error}.") from None


def is_idx_name(path: Path) -> bool:
    return bool(re.search(r"[-._]idx\d?(-\w+)?(\.gz)?$", path.name, re.IGNORECASE))


def find_idx_files(folder: Path, part: str, role: str) -> list[Path]:
    """The folder's files with this part's "images" or "labels", an unpacked copy first."""
    entries = [entry for entry in folder.iterdir() if FILE_NAME.fullmatch(entry.name)]
    # Some unpackers put each file in a folder of the archive's name.
    entries += [inner for entry in entries if entry.is_dir() for inner in entry.iterdir()]
    found = [
        entry
        for entry in entries
        if entry.is_file()
        and (name := FILE_NAME.fullmatch(entry.name.lower()))
        and (name["part"].replace("t10k", "test"), name["role"]) == (part, role)
    ]
    prefixes = {re.split("train|t10k|test", entry.name.lower())[0] for entry in found}
    if len(prefixes) > 1:
        names = ", ".join(sorted(entry.name for entry in found))
        raise ValueError(f"{folder} holds several data sets ({names}). Give each its own folder.")
    return sorted(found, key=lambda entry: (entry.suffix.lower() == ".gz", entry))


def _read_array(file: BufferedIOBase, most_bytes: int) -> Array:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in ELEMENT_TYPES:
        raise ValueError(f"it begins with {magic!r}, not two zero bytes and a type code")
    dtype, rank = np.dtype(ELEMENT_TYPES[magic[2]]), magic[3]
    if not 1 <= rank <= MAX_RANK:
        raise ValueError(f"it declares {rank} dimensions, and 1 to {MAX_RANK} are supported")
    sizes = file.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise EOFError("it ends within its header")
    shape = struct.unpack(f">{rank}I", sizes)
    if math.prod(max(1, size) for size in shape) * dtype.itemsize > MAX_BYTES:
        raise ValueError(f"its shape {shape} is past the limit of {MAX_BYTES >> 30} GiB")
    n_bytes = math.prod(shape) * dtype.itemsize
    shortfall = EOFError(f"its shape {shape} needs {n_bytes:,} bytes, more than it holds")
    if n_bytes > most_bytes:
        raise shortfall
    values = bytearray()  # It grows with what is really there, whatever the header claims.
    while len(values) <= n_bytes and (piece := file.read(READ_BYTES)):
        values += piece
    if len(values) < n_bytes:
        raise shortfall
    if len(values) > n_bytes:
        raise ValueError(f"it holds more than the {n_bytes:,} bytes of its shape {shape}")
    return np.frombuffer(values, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
