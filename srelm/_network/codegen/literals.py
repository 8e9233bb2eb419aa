"""Numbers and text as C99 literals. Whatever a text holds, it stays data, even in a comment."""

import math
import string

import numpy as np

from srelm._typing import Array

MAX_STRING_BYTES = 4_095  # the longest literal that C99 requires a compiler to take
LINE_WIDTH = 96
# All else is escaped: * could end a comment, and ? could begin a trigraph.
_PLAIN = frozenset((string.ascii_letters + string.digits + " !#%&()+,-./:;<=>[]^_{|}~").encode())
_TYPES = {"bool": "bool", "float32": "float", "float64": "double", "object": "const char *"}


def c_type(dtype: np.dtype | str) -> str:
    """Arrays of objects hold text."""
    name = np.dtype(dtype).name
    return _TYPES.get(name, f"{name}_t")


def as_indices(values: Array) -> Array:
    """Whole numbers from 0 up, in the narrowest type."""
    return np.asarray(values).astype(np.min_scalar_type(np.max(values)))


def index_size(largest: int) -> int:
    """The bytes that `as_indices` gives each value."""
    return np.min_scalar_type(largest).itemsize


def initialiser(array: Array) -> str:
    items = list(map(literal, array.ravel()))
    n = max(1, LINE_WIDTH // (max(map(len, items)) + 2))
    lines = (", ".join(items[first : first + n]) for first in range(0, len(items), n))
    return "{\n    " + ",\n    ".join(lines) + "\n}"


def literal(value: object) -> str:
    """Floats are read back to the last bit."""
    if isinstance(value, str):
        data = _encode(value)
        if len(data) <= MAX_STRING_BYTES:
            return quoted(value)
        return "(const char[]){" + "".join(f"'\\{byte:o}', " for byte in data) + "0}"
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):  # Under some C libraries, these cannot initialise a table.
            return {"inf": "HUGE_VAL", "-inf": "-HUGE_VAL"}[str(value)]
        # NumPy's own `str` would follow the caller's print options.
        digits = np.format_float_scientific(value, trim="-", exp_digits=1)
        return digits + "f" * isinstance(value, np.float32)
    number = int(value)  # type: ignore[call-overload]
    return "INT64_MIN" if number == -(2**63) else f"{number}{'u' * (number >= 2**63)}"


def quoted(text: str) -> str:
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in _encode(text)) + '"'


def _encode(text: str) -> bytes:
    """UTF-8, with NUL as in Java's modified form of it, so that it does not end the string."""
    return text.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
