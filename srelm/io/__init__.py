"""Readers for IDX files and named data sets."""

from srelm.io._dataset import Dataset
from srelm.io._idx import read_idx
from srelm.io._named import load_dataset

__all__ = ["Dataset", "load_dataset", "read_idx"]
