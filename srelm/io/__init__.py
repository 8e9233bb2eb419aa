"""The commands' readers: of tables, pictures, IDX files, recordings and named data sets.

A reader gives a UserWarning when it leaves out a column or some rows of data.
"""

from srelm._forms.digit import redraw_digit
from srelm._forms.fields.reader import read_digits
from srelm.io._dataset import Dataset
from srelm.io._form import read_form
from srelm.io._idx import read_idx
from srelm.io._named import load_dataset
from srelm.io._readers import read_pictures, read_table
from srelm.io._windows import windows

__all__ = [
    "Dataset",
    "load_dataset",
    "read_digits",
    "read_form",
    "read_idx",
    "read_pictures",
    "read_table",
    "redraw_digit",
    "windows",
]
