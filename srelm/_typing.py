"""Type aliases that every layer uses."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Record = dict[str, Any]  # JSON values and numeric arrays, in lists and dicts to any depth
