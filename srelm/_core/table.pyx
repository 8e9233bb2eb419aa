"""The loops of a table's intake: from each cell to a value, and from values to features.

A value is a number, days since 1970, seconds or a category's index, and NaN for a gap.
"""

cimport cython
from cpython.exc cimport PyErr_Clear
from cpython.float cimport PyFloat_AsDouble
from libc.math cimport NAN, fabs, floor, isfinite, isnan
from libc.stdint cimport int64_t
from libc.string cimport memset

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size)

cdef enum:
    MAX_DIGITS = 15  # Such an integer and its power of ten are exact, so division rounds right.
    MAX_REMEMBERED = 8192  # distinct cells in a column
    MAX_REMEMBERED_LENGTH = 256

# The features that may follow a value's own, in this order.
cpdef enum:
    HOUR = 1
    WEEKDAY = 2
    MONTH = 4
    IS_GAP = 8

cdef object ABSENT = object()


cdef double _plain_number(str text, char decimal) noexcept:
    """The value of text such as -12.5, and NaN for anything less plain."""
    cdef Py_ssize_t i, size, n_digits = 0
    cdef const char *chars = PyUnicode_AsUTF8AndSize(text, &size)
    cdef double digits = 0, divisor = 1
    cdef bint has_mark = False
    if not chars:  # It holds a lone surrogate.
        PyErr_Clear()
        return NAN
    for i in range(chars[0] == c"-", size):
        if c"0" <= chars[i] <= c"9" and n_digits < MAX_DIGITS:
            digits = 10 * digits + (chars[i] - c"0")
            divisor *= 10 if has_mark else 1
            n_digits += 1
        elif chars[i] == decimal and not has_mark:
            has_mark = True
        else:
            return NAN
    if not n_digits:
        return NAN
    return -digits / divisor if chars[0] == c"-" else digits / divisor


@cython.final
cdef class Reader:
    """Gives for each cell what `parse(cell)` would, but spares most of the calls.

    `parse` returns a float, or `length` of them if that is not 0, or None for a cell that must be
    refused with `refusal(index, cell)`. With a `decimal` mark, it is trusted to read plain finite
    numbers as themselves, apart from those in `excluded`.
    """

    cdef object parse, refusal
    cdef dict remembered
    cdef frozenset excluded
    cdef char decimal
    cdef Py_ssize_t length

    def __cinit__(self, parse, refusal, str decimal, excluded, size_t length):
        self.parse, self.refusal, self.remembered = parse, refusal, {}
        self.decimal, self.excluded = ord(decimal or "\0"), frozenset(excluded)
        self.length = length

    @cython.boundscheck(True)
    def read(self, list cells not None, double[:, :] out not None):
        """Fill `out`, which has a row for each cell."""
        cdef Py_ssize_t i
        if out.shape[0] != len(cells) or out.shape[1] != max(1, self.length):
            raise ValueError("The values do not match the cells.")
        for i in range(out.shape[0]):
            if self.length:
                self.vector(cells[i], i, out[i])
            else:
                out[i, 0] = self.value(cells[i], i)

    cdef double value(self, cell, Py_ssize_t index) except? -1:
        cdef double number = NAN
        cdef bint is_text = type(cell) is str
        if self.decimal:
            if is_text:
                number = _plain_number(cell, self.decimal)
            elif isinstance(cell, float) or (type(cell) is int and cell.bit_length() < 64):
                number = PyFloat_AsDouble(cell)
            if isfinite(number) and not (self.excluded and number in self.excluded):
                return number
        if not is_text and isinstance(cell, float) and isnan(PyFloat_AsDouble(cell)):
            cell = None  # No two NaNs are the same key.
        if is_text and (found := self.remembered.get(cell)) is not None:
            return PyFloat_AsDouble(found)  # A `try` would cost more than all of this.
        return self.look_up(cell if is_text else (type(cell), cell), cell, index)

    cdef double look_up(self, key, cell, Py_ssize_t index) except? -1:
        try:
            found = self.remembered.get(key)
        except (TypeError, ValueError):  # It has no hash.
            found = key = None
        if found is None:
            found = self.parse(cell)
            if found is None:
                raise self.refusal(index, cell)
            if len(self.remembered) >= MAX_REMEMBERED:
                self.remembered.clear()
            if key is not None and len(key) <= MAX_REMEMBERED_LENGTH:
                self.remembered[key] = found
        return PyFloat_AsDouble(found)

    cdef int vector(self, cell, Py_ssize_t index, double[:] out) except -1:
        cdef const double[:] found = self.parse(cell)
        if found is None or found.shape[0] != out.shape[0]:
            raise self.refusal(index, cell)
        out[:] = found
        return 0


def read_records(records, tuple names, tuple readers, rename, double[:, :] out not None):
    """Fill a row of `out` for each mapping. One that lacks a name goes through `rename`."""
    cdef Py_ssize_t i, j, slot, width = 0
    cdef Reader reader
    cdef tuple rows = tuple(records)
    for reader in readers:
        if reader is None:
            raise TypeError("Each name needs a Reader.")
        width += max(1, reader.length)
    if out.shape[0] != len(rows) or out.shape[1] != width or len(names) != len(readers):
        raise ValueError("The values do not match the records.")
    for i in range(out.shape[0]):
        record, slot = rows[i], 0
        if type(record) is not dict:
            record = rename(i, record)
        for j in range(len(names)):
            cell = (<dict?>record).get(names[j], ABSENT) if record is not None else ABSENT
            if cell is ABSENT:
                record = rename(i, record)
                cell = record[names[j]]
            reader = <Reader>readers[j]
            if reader.length:
                reader.vector(cell, i, out[i, slot:slot + reader.length])
            else:
                out[i, slot] = reader.value(cell, i)
            slot += max(1, reader.length)


cdef inline double _modulo(double x, double n) noexcept nogil:
    return x - n * floor(x / n)


cdef inline double _month(double day) noexcept nogil:
    """From 1 to 12, by H. Hinnant's `civil_from_days`, whose years begin in March."""
    cdef int64_t of_era = <int64_t>_modulo(day + 719468, 146097)
    cdef int64_t year = (of_era - of_era // 1460 + of_era // 36524 - of_era // 146096) // 365
    cdef int64_t of_year = of_era - (365 * year + year // 4 - year // 100)
    return ((5 * of_year + 2) // 153 + 2) % 12 + 1


@cython.final
cdef class Expander:
    """Each value's features: one for each of its categories, or else itself and its `extras`."""

    cdef const int64_t[::1] n_categories, extras
    cdef const double[::1] fills
    cdef readonly Py_ssize_t width

    def __cinit__(self, n_categories not None, fills not None, extras not None):
        cdef Py_ssize_t j
        self.n_categories, self.fills, self.extras = n_categories.copy(), fills, extras.copy()
        if not self.n_categories.shape[0] == self.fills.shape[0] == self.extras.shape[0]:
            raise ValueError("The arrays differ in length.")
        for j in range(self.fills.shape[0]):
            if not (0 <= self.n_categories[j] < 2**31 and 0 <= self.extras[j] < 2 * IS_GAP):
                raise ValueError("A count or a flag is out of range.")
            self.width += self.n_categories[j] or 1 + int(extras[j]).bit_count()

    def expand(self, const double[:, :] values not None, double[:, ::1] out not None):
        cdef Py_ssize_t i, j, n_values = self.fills.shape[0]
        cdef double value, second
        cdef double *feature
        if (values.shape[0], values.shape[1], out.shape[1]) != (out.shape[0], n_values, self.width):
            raise ValueError("The features do not match the values.")
        with nogil:
            for i in range(out.shape[0]):
                feature = &out[i, 0]
                memset(feature, 0, self.width * sizeof(double))
                for j in range(n_values):
                    value = values[i, j]
                    if self.n_categories[j]:
                        if 0 <= value < self.n_categories[j]:
                            feature[<Py_ssize_t>value] = 1
                        feature += self.n_categories[j]
                        continue
                    feature[0] = self.fills[j] if isnan(value) else value
                    second = floor(feature[0] * 86400 + 0.5) if fabs(feature[0]) < 1e10 else 0
                    feature += 1
                    if self.extras[j] & HOUR:
                        feature[0] = _modulo(floor(second / 3600), 24)
                        feature += 1
                    if self.extras[j] & WEEKDAY:  # Monday is 0, and 1970 began on a Thursday.
                        feature[0] = _modulo(floor(second / 86400) + 3, 7)
                        feature += 1
                    if self.extras[j] & MONTH:
                        feature[0] = _month(floor(second / 86400))
                        feature += 1
                    if self.extras[j] & IS_GAP:
                        feature[0] = isnan(value) != 0
                        feature += 1
