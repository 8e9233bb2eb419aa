"""A C source file under construction.

Its functions come from the templates beside this module. Each is written out for one part,
with that part's sizes as constants, which is what lets a compiler unroll and vectorise plain loops.
"""

from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np

from srelm._network.codegen.literals import c_type, initialiser, literal
from srelm._typing import Array

LARGEST_INPUT = {"float32": 1e18, "float64": 1e150}  # as in kernels/generic/values.h
DIVIDER = "----\n"  # In a public template, what stands above this line goes into the header.


class Vector(NamedTuple):
    """An array in the C code."""

    name: str
    dtype: str
    size: int
    depth: int = 0  # how many steps made it from the row
    is_real: bool = False  # whether it is in the network's precision, and small enough to sum


class CSource:
    """Equal arrays and equal functions are written once."""

    def __init__(self, name: str, precision: str) -> None:
        self.precision = precision
        self.constants: list[str] = []
        self.definitions: list[str] = []
        self.declarations: list[str] = []
        self.buffers: dict[str, Vector] = {}  # the fields of the workspace
        self.statements: list[str] = []  # of the public function at hand
        self._names: dict[object, str] = {}
        suffix = "f" if precision == "float32" else ""  # of libm's functions
        self._common = {"name": name, "NAME": name.upper(), "f": suffix}

    def real(self, values: Array) -> Array:
        with np.errstate(under="ignore"):
            return np.asarray(values, self.precision)

    def buffer(self, role: str, dtype: str, size: int) -> Vector:
        """Scratch memory, which all parts that name this role and type share."""
        field = f"{role}_{dtype}"
        held = self.buffers.get(field)
        self.buffers[field] = Vector(field, dtype, max(size, held.size if held else 0))
        return Vector(f"work->{field}", dtype, size)

    def result(self, inputs: Vector, dtype: str, size: int) -> Vector:
        """Memory for what a step makes of these inputs."""
        depth = inputs.depth + 1
        return self.buffer(f"step{depth}", dtype, size)._replace(depth=depth)

    def as_reals(self, values: Vector) -> Vector:
        """In the network's precision. A row that is too large for that is refused."""
        if values.is_real:
            return values
        reals = self.result(values, self.precision, values.size)._replace(is_real=True)
        if values.dtype == "uint8":
            self.call("widen", values, reals, n=values.size)
        else:
            narrow = self.define("narrow", n=values.size, largest=LARGEST_INPUT[self.precision])
            self.require(f"{narrow}({values.name}, {reals.name})")
        return reals

    def as_bytes_or_reals(self, values: Vector) -> Vector:
        return values if values.dtype == "uint8" else self.as_reals(values)

    def require(self, condition: str) -> None:
        self.statements.append(f"if (!{condition}) return false;")

    def call(self, template: str, *arguments: Vector, **fields: Any) -> None:
        function = self.define(template, **fields)
        self.statements.append(f"{function}({', '.join(each.name for each in arguments)});")

    def define(self, template: str, **fields: Any) -> str:
        """Write out a template, and return the name that it has for `$self`."""
        spelt = {key: self._spell(key, value) for key, value in fields.items()}
        if (key := (template, *spelt.items())) not in self._names:
            self._names[key] = name = f"{template}_{len(self._names)}"
            # It is divided before it is filled, since the fields hold users' text.
            declaration, _, code = _read(f"{template}.c").rpartition(DIVIDER)
            self.definitions.append(self.expand(code, self=name, **spelt))
            self.declarations += [self.expand(declaration, **spelt)] if declaration else []
        return self._names[key]

    def fill(self, template: str, /, **fields: Any) -> str:
        return self.expand(_read(template), **fields)

    def expand(self, text: str, /, **fields: Any) -> str:
        return Template(text).substitute(self._common, **fields)

    def constant(self, role: str, array: Array) -> str:
        contents = tuple(array) if array.dtype == object else array.tobytes()
        if (key := (array.dtype, contents)) not in self._names:
            self._names[key] = name = f"{role}_{len(self._names)}"
            declaration = f"static {c_type(array.dtype)} const {name}[{array.size}]"
            self.constants.append(f"{declaration} = {initialiser(array)};\n")
        return self._names[key]

    def _spell(self, key: str, value: Any) -> str:
        """A string is code, an array becomes a constant, and a number a literal."""
        if isinstance(value, np.ndarray):
            return self.constant(key, value)
        return value if isinstance(value, str) else literal(value)


def _read(template: str) -> str:
    return files(__package__).joinpath("templates", f"{template}.in").read_text("utf-8")
