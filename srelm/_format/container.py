"""A tree of JSON values and arrays, to bytes and back. docs/model-format.md is the specification.

    preamble | JSON header | the arrays' bytes | SHA-256 of all that

The header holds the tree, with null where an array belongs, and a table of the arrays that gives
each one's path in the tree. So no key is reserved, and sizes are known before any is allocated.
"""

import hashlib
import json
import math
import os
import re
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from srelm._typing import Array

MAGIC = b"\x89SRELM\r\n"  # Neither 7-bit transfer nor a change of line endings leaves it whole.
PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, bytes of header, bytes of arrays
CHECKSUM_BYTES = 32

MAX_HEADER_BYTES = 2**26
MAX_ARRAY_BYTES = 2**36  # The Gram matrix of 92,000 nodes.
MAX_DIMENSIONS = 8
MAX_DEPTH = 32

_COUNT = "[1-9][0-9]{0,8}"
# Little-endian, and the same on every platform: no objects, records or long doubles.
_DTYPE = re.compile(rf"\|[biu]1|<[iuf][248]|(\|S|<U){_COUNT}|<[Mm]8\[({_COUNT})?[A-Za-z]+\]")
_CHUNK_BYTES = 2**22

Trail = list[str | int]


class UnknownFormatError(ValueError):
    """The bytes are not in any format that this version reads."""


class _Entry(NamedTuple):
    """A row of the header's table of arrays."""

    path: Trail
    dtype: str
    shape: list[int]
    order: str

    def count_bytes(self) -> int:
        """The array's size, once it is known to be of a kind and size that the format allows."""
        name = _name(self.path)
        if not _DTYPE.fullmatch(self.dtype):
            raise ValueError(f"{name} has type {self.dtype}, which a model file cannot hold")
        if len(self.shape) > MAX_DIMENSIONS:
            raise ValueError(f"{name} is over the limit of {MAX_DIMENSIONS} dimensions")
        if self.order not in ("C", "F") or not all(type(n) is int and n >= 0 for n in self.shape):
            raise ValueError(f"{name} has no valid shape and order")
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        if size > MAX_ARRAY_BYTES:
            raise ValueError(f"{name} is over the limit of {MAX_ARRAY_BYTES >> 30} GiB an array")
        return size


def write_tree(tree: dict[str, Any], version: int, file: BinaryIO) -> None:
    """Write the tree, copying no more than a few megabytes of an array at a time."""
    arrays: list[tuple[_Entry, Array]] = []
    skeleton = _detach_arrays(tree, [], arrays)
    array_bytes = sum(entry.count_bytes() for entry, _ in arrays)
    table = [entry._asdict() for entry, _ in arrays]
    header = json.dumps({"model": skeleton, "arrays": table}, separators=(",", ":")).encode()
    _check_header_size(len(header))

    checksum = hashlib.sha256()
    preamble = PREAMBLE.pack(MAGIC, version, len(header), array_bytes)
    for piece in chain([preamble, header], *(_chunks(*pair) for pair in arrays)):
        checksum.update(piece)
        file.write(piece)
    file.write(checksum.digest())


def read_tree(file: BinaryIO, newest: int) -> tuple[Any, int]:
    """Read a tree and its version in one pass, each array straight into memory of its own.

    A header of the wrong structure raises whatever using it raises: TypeError, KeyError and so on.
    """
    preamble = file.read(PREAMBLE.size)
    file_bytes = os.fstat(file.fileno()).st_size
    version, header_bytes, array_bytes = _parse_preamble(preamble, file_bytes, newest)
    text = file.read(header_bytes)
    header = json.loads(text.decode())
    entries = [_Entry(**row) for row in header["arrays"]]
    if sum(entry.count_bytes() for entry in entries) != array_bytes:
        raise ValueError("its arrays do not add up to its size")

    checksum = hashlib.sha256(preamble + text)
    buffers = [np.empty(entry.count_bytes(), np.uint8) for entry in entries]
    for buffer in buffers:
        file.readinto(buffer.data)  # type: ignore[attr-defined]
        checksum.update(buffer.data)
    if file.read() != checksum.digest():
        raise ValueError("its checksum does not match")

    for entry, buffer in zip(entries, buffers, strict=True):
        _attach_array(header["model"], entry, buffer)
    return header["model"], version


def _parse_preamble(preamble: bytes, file_bytes: int, newest: int) -> tuple[int, int, int]:
    if not preamble.startswith(MAGIC):
        raise UnknownFormatError(
            "is not an srelm model. Models are written by `srelm train` or an estimator's `save`."
        )
    if len(preamble) < PREAMBLE.size:
        raise ValueError("it is cut off")
    _, version, header_bytes, array_bytes = PREAMBLE.unpack(preamble)
    if version > newest:
        raise UnknownFormatError(
            f"is in version {version} of the model format, and this srelm reads up to "
            f"version {newest}. Upgrade srelm."
        )
    if version == 0:
        raise ValueError("it has no format version")
    _check_header_size(header_bytes)
    expected = PREAMBLE.size + header_bytes + array_bytes + CHECKSUM_BYTES
    if file_bytes != expected:
        fault = "cut off" if file_bytes < expected else "too long"
        raise ValueError(f"it is {fault}, with {file_bytes:,} bytes instead of {expected:,}")
    return version, header_bytes, array_bytes


def _check_header_size(size: int) -> None:
    if size > MAX_HEADER_BYTES:
        raise ValueError(f"its header is over the limit of {MAX_HEADER_BYTES >> 20} MiB")


def _detach_arrays(value: Any, path: Trail, arrays: list[tuple[_Entry, Array]]) -> Any:
    """`value` as strict JSON, with its arrays moved to `arrays`."""
    if len(path) > MAX_DEPTH:
        raise ValueError(f"{_name(path)} is over the limit of {MAX_DEPTH} levels")
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        value = np.array(value)  # JSON has no spelling for it.

    if isinstance(value, np.ndarray):
        dtype = value.dtype if value.dtype.hasobject else value.dtype.newbyteorder("<")
        order = "F" if value.flags.fnc else "C"
        arrays.append((_Entry(path, dtype.str, list(value.shape), order), value))
        return None
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):  # JSON would quietly make 1 into "1".
            raise ValueError(f"{_name(path)} has keys that are not strings")
        return {key: _detach_arrays(item, [*path, key], arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_detach_arrays(item, [*path, i], arrays) for i, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{_name(path)} is a {type(value).__name__}, which a model file cannot hold")


def _attach_array(tree: Any, entry: _Entry, buffer: Array) -> None:
    dtype = np.dtype(entry.dtype)
    # NumPy trusts these bytes, and other values would break its invariants.
    if (dtype.kind == "b" and buffer.max(initial=0) > 1) or (
        dtype.kind == "U" and buffer.view("<u4").max(initial=0) > 0x10FFFF
    ):
        raise ValueError(f"{_name(entry.path)} holds bytes that are not of type {dtype}")
    array = buffer.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    array = array.reshape(entry.shape, order="F" if entry.order == "F" else "C")

    *parents, leaf = entry.path
    for key in parents:
        tree = tree[key]
    if tree[leaf] is not None:
        raise ValueError(f"{_name(entry.path)} is given twice")
    tree[leaf] = array if array.ndim else array.item()


def _chunks(entry: _Entry, array: Array) -> Iterator[bytes]:
    for chunk in np.nditer(
        array.T if entry.order == "F" else array,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[entry.dtype],
        order="C",
        buffersize=max(1, _CHUNK_BYTES // array.itemsize),
    ):
        yield np.asarray(chunk).tobytes()


def _name(path: Trail) -> str:
    return ".".join(map(str, path))
