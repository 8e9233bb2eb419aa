"""A C source file under construction.

Its functions come from the templates beside this module. Each is written out for one part,
with that part's sizes as constants, which is what lets a compiler unroll and vectorise plain loops.
With floats alone, the templates in `small` take the place of some. They need less flash and RAM,
and those in `math` stand in for libm, whose size and whose use of doubles vary.
"""

import re
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from srelm._network.codegen.literals import c_type, initialiser, literal
from srelm._typing import Array

LARGEST_INPUT = {"float32": 1e18, "float64": 1e150}  # as in kernels/generic/values.h
DIVIDER = "----\n"  # In a public template, what stands above this line goes into the header.
VIEW = "view"  # the type of a row whose own type is only known when the code runs
_OWN_MATH = re.compile(r"\b(\w+)_f32\(")


class Vector(NamedTuple):
    """An array in the C code."""

    name: str
    dtype: str
    size: int
    depth: int = 0  # how many steps made it from the row
    is_real: bool = False  # whether it is in the network's precision, and small enough to sum


class CSource:
    """Equal arrays and equal functions are written once."""

    def __init__(self, name: str, precision: str, number: str) -> None:
        """`precision` is that of the nodes, and `number` the type of rows and outputs."""
        self.precision, self.number, self.is_small = precision, number, number == "float32"
        self.arrays: dict[str, Array] = {}  # the constants, by name
        self.public_arrays: list[Array] = []  # which the templates themselves define
        self.definitions: list[tuple[str, str]] = []  # each one's template, and its code
        self.declarations: list[str] = []
        self.buffers: dict[str, Vector] = {}  # the fields of the workspace
        self.statements: list[str] = []  # of the public function at hand
        self.put = "PUT"  # what the nodes at hand give each output to
        self._names: dict[object, str] = {}
        single = "_f32" if self.is_small else "f"
        self._common = {
            "name": name,
            "NAME": name.upper(),
            "number": c_type(number),
            "largest": "FLT_MAX" if self.is_small else "DBL_MAX",
            # The suffixes of the functions of libm for a float, a real and a number.
            "single": single,
            "f": single * (precision == "float32"),
            "F": single * self.is_small,
        }

    def real(self, values: Array) -> Array:
        with np.errstate(under="ignore"):
            return np.asarray(values, self.precision)

    def wide(self, values: ArrayLike) -> Array:
        """In the type of rows and outputs. Infinity becomes so large that it acts the same."""
        largest = np.finfo(self.number).max / 4
        with np.errstate(under="ignore"):
            return np.asarray(np.clip(np.asarray(values, float), -largest, largest), self.number)

    def reading(self, values: Vector) -> dict[str, str]:
        """The fields of a template that takes these as an `$input`, and reads them by `$get`."""
        if values.dtype == VIEW:
            self.define("small/view")
            return {"input": VIEW, "get": "value_at"}
        return {"input": f"const {c_type(values.dtype)} *restrict", "get": "GET"}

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
        largest = self.wide(LARGEST_INPUT[self.precision])[()]
        if self.is_small:
            if values.dtype != VIEW:  # A view has been checked already.
                self.require_within(values, literal(largest))
            return values._replace(is_real=True)
        reals = self.result(values, self.precision, values.size)._replace(is_real=True)
        if values.dtype == "uint8":
            self.call("widen", values, reals, n=values.size)
        else:
            narrow = self.define("narrow", n=values.size, largest=largest)
            self.require(f"{narrow}({values.name}, {reals.name})")
        return reals

    def as_bytes_or_reals(self, values: Vector) -> Vector:
        return values if values.dtype == "uint8" else self.as_reals(values)

    def require(self, condition: str) -> None:
        self.statements.append(f"if (!{condition}) return false;")

    def require_within(self, values: Vector, largest: str = "$largest") -> None:
        """Refuse a row if one of these numbers is NaN or too large: by default, infinite."""
        function = self.define("are_within")
        self.require(f"{function}({values.name}, {values.size}, {self.expand(largest)})")

    def call(self, template: str, *arguments: Vector, **fields: Any) -> None:
        function = self.define(template, **fields)
        self.statements.append(f"{function}({', '.join(each.name for each in arguments)});")

    def define(self, template: str, **fields: Any) -> str:
        """Write out a template, and return the name that it has for `$self`."""
        spelt = {key: self._spell(key, value) for key, value in fields.items()}
        if (key := (template, *spelt.items())) not in self._names:
            self._names[key] = name = f"{template.rpartition('/')[2]}_{len(self._names)}"
            # It is divided before it is filled, since the fields hold users' text.
            declaration, _, code = _read(f"{template}.c").rpartition(DIVIDER)
            code = self.expand(code, self=name, **spelt)
            self.definitions.append((template, code))
            self.declarations += [self.expand(declaration, **spelt)] if declaration else []
        return self._names[key]

    def fill(self, template: str, /, **fields: Any) -> str:
        return Template(_read(template)).substitute(self._common, **fields)

    def expand(self, text: str, /, **fields: Any) -> str:
        """Fill in some code, and first define any of our own mathematics that it calls."""
        for function in _OWN_MATH.findall(Template(text).safe_substitute(self._common)):
            self.define(f"math/{function}")
        return Template(text).substitute(self._common, **fields)

    def constant(self, role: str, array: Array) -> str:
        contents = tuple(array) if array.dtype == object else array.tobytes()
        if (key := (array.dtype, contents)) not in self._names:
            self._names[key] = name = f"{role}_{len(self._names)}"
            self.arrays[name] = array
        return self._names[key]

    def public(self, array: Array) -> str:
        """The initialiser of an array that the header declares."""
        self.public_arrays.append(array)
        return initialiser(array)

    def constants(self) -> str:
        return "\n\n".join(
            f"static {c_type(array.dtype)} const {name}[{array.size}] = {initialiser(array)};"
            for name, array in self.arrays.items()
        )

    def _spell(self, key: str, value: Any) -> str:
        """A string is code, an array becomes a constant, and a number a literal."""
        if isinstance(value, np.ndarray):
            return self.constant(key, value)
        return value if isinstance(value, str) else literal(value)


@cache
def _read(template: str) -> str:
    return files(__package__).joinpath("templates", *f"{template}.in".split("/")).read_text("utf-8")
