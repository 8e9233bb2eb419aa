"""Typed columns from a Parquet file, or from a folder of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from srelm._encoding.frames import typed_column
from srelm.io._tables.grid import MIN_TYPED_BLOCK_ROWS, Block, Grid

PARQUET_SUFFIXES = (".parquet", ".pq")


def find_parquet_parts(path: Path) -> list[Path]:
    """The file, or the parts in their order if the folder holds nothing else."""
    parts = []
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file() and not any(name[0] in "._" for name in file.relative_to(path).parts):
            if file.suffix.lower() not in PARQUET_SUFFIXES:
                return []
            parts.append(file)
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


class Parquet(Grid):
    """Partitions, which are folders named key=value, and pandas' named index come first."""

    def __init__(self, path: Path, parts: list[Path]) -> None:
        import pyarrow as pa

        self._path, self._parts = path, parts
        with _naming_damage(), self._open(parts[0]) as file:
            schema = file.schema_arrow
            pandas = schema.pandas_metadata or {}
            index = pandas.get("index_columns", [])
            # Parquet gives a dictionary back only if it holds text. pandas notes the others.
            noted = [c for c in pandas.get("columns", []) if c.get("pandas_type") == "categorical"]
        names = sorted(schema.names, key=lambda name: name not in index)
        folders = parts[0].relative_to(path).parts[:-1]
        keys = (folder.partition("=")[0] for folder in folders if "=" in folder)
        self._keys = [key for key in map(unquote, keys) if key not in names]
        self._stored = [name for name in names if not name.startswith("__index_level_")]
        self.header = self._keys + self._stored
        self.width = self.used_width = len(self.header)
        encoded = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        self.categorical = encoded | {column.get("field_name") for column in noted}

    def blocks(self, n_rows: int) -> Iterator[Block]:
        start, n_rows = 1, max(n_rows, MIN_TYPED_BLOCK_ROWS)
        for part in self._parts:
            with _naming_damage(part), self._open(part) as file:
                keys = self._partition(part)
                for batch in file.iter_batches(n_rows, use_threads=False):
                    batch.validate(full=True)
                    columns = [np.full(len(batch), keys[key], object) for key in self._keys]
                    columns += [typed_column(batch[name]) for name in self._stored]
                    yield Block(columns, np.arange(start, start := start + len(batch)))

    @staticmethod
    def _open(part: Path) -> Any:
        from pyarrow import parquet

        # In nanoseconds, Spark's dates before 1677 or after 2262 would wrap around.
        return parquet.ParquetFile(part, pre_buffer=False, coerce_int96_timestamp_unit="us")

    def _partition(self, part: Path) -> dict[str, str | None]:
        """The values that the part's folders give. They are text, so that 007 keeps its zeros."""
        if not self._keys:
            return {}
        import pyarrow as pa
        from pyarrow import dataset

        hive = dataset.HivePartitioning(pa.schema([(key, pa.string()) for key in self._keys]))
        return dataset.get_partition_keys(hive.parse(part.relative_to(self._path).as_posix()))


@contextmanager
def _naming_damage(part: Path | None = None) -> Iterator[None]:
    from pyarrow import ArrowException

    name = part.name if part else "It"
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{name} lacks a column, or has it twice ({error}).") from None
    except (ArrowException, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{name} is damaged, or is not a Parquet file ({cause}).") from None
