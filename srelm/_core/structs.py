"""The structs and enums of kernels/kernels.h. That header alone decides their order."""

import re
from importlib.resources import files
from typing import Any

_HEADER = files("srelm._core").joinpath("kernels", "kernels.h").read_text("utf-8")
_CODE = re.sub(r"/\*.*?\*/", "", _HEADER, flags=re.DOTALL)
_FIELDS = {
    name: re.findall(r"(\w+)[,;]", body)
    for body, name in re.findall(r"typedef struct \{([^(}]*)\} (\w+);", _CODE)
}
_MEMBERS = {
    member: number
    for body in re.findall(r"enum \{([^=}]*)\}", _CODE)
    for number, member in enumerate(re.findall(r"\w+", body))
}


def enum_value(name: str) -> int:
    """The number of a type of part or of an activation: for "relu", that of SRELM_RELU."""
    return _MEMBERS[f"SRELM_{name.upper()}"]


class Struct(dict[str, Any]):
    """The fields of one struct, by name and in any order.

    A field is an integer, None for NULL, or what it points to: an array, a Struct or Structs.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.name = name

    def in_order(self) -> list[Any]:
        """The fields' values as C lays them out."""
        names = _FIELDS[self.name]
        if odd := self.keys() ^ names:
            raise TypeError(f"{self.name} has missing or unknown fields, {sorted(odd)}.")
        return [self[name] for name in names]
