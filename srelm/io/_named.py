"""Data sets with a training part and a test part: those known by name, and IDX folders."""

import os
import sys
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from srelm._typing import Array
from srelm.io._dataset import Dataset, from_arrays
from srelm.io._idx import find_idx_files, read_idx

ARCHIVES = {
    ("train", "images"): "train-images-idx3-ubyte.gz",
    ("train", "labels"): "train-labels-idx1-ubyte.gz",
    ("test", "images"): "t10k-images-idx3-ubyte.gz",
    ("test", "labels"): "t10k-labels-idx1-ubyte.gz",
}


@dataclass(frozen=True)
class Download:
    url: str
    md5s: tuple[str, ...]  # As published, in the order of ARCHIVES.


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}
NAMES = ("digits", *DOWNLOADS)


def load_dataset(source: str | PathLike[str], part: str = "train") -> Dataset:
    """Load one part of a named data set, or of a folder of IDX files.

    Parameters
    ----------
    source : {"digits", "mnist", "fashion-mnist"} or path-like
        "digits" ships with scikit-learn; every fourth image of each class is its test part.
        The other two are looked for in ``$SRELM_DATA/<name>/``, and otherwise downloaded once
        into the user's cache folder. Any other value is a folder with files named as MNIST's.
    part : {"train", "test"}

    Returns
    -------
    Dataset
    """
    if part not in ("train", "test"):
        raise ValueError(f"part must be 'train' or 'test', not {part!r}.")
    if source == "digits":
        return _load_digits(part)
    if source not in NAMES and not Path(source).is_dir():
        raise ValueError(f"{source} is neither a folder nor one of {', '.join(NAMES)}.")
    images, labels = (_read_role(source, part, role) for role in ("images", "labels"))
    return from_arrays(images, labels, source)


def _load_digits(part: str) -> Dataset:
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    is_test = np.zeros(len(y), dtype=bool)
    is_test[np.argsort(y, kind="stable")[3::4]] = True
    rows = is_test == (part == "test")
    return from_arrays(X[rows].astype(np.uint8).reshape(-1, 8, 8), y[rows], "digits")


def _read_role(source: str | PathLike[str], part: str, role: str) -> Array:
    if isinstance(source, str) and source in DOWNLOADS:
        root = os.environ.get("SRELM_DATA")
        folder = Path(root, source) if root else None
        found = find_idx_files(folder, part, role) if folder and folder.is_dir() else []
        return read_idx(found[0] if found else _download(source, ARCHIVES[part, role]))
    if found := find_idx_files(Path(source), part, role):
        return read_idx(found[0])
    name = ARCHIVES[part, role].removesuffix(".gz")
    raise ValueError(f"{source} has no {part} {role}: it needs {name}, gzipped or not.")


def _download(name: str, archive: str) -> str:
    import pooch

    download = DOWNLOADS[name]
    md5 = dict(zip(ARCHIVES.values(), download.md5s, strict=True))[archive]
    url = download.url + archive
    try:
        cache = pooch.os_cache("srelm") / name
        return pooch.retrieve(url, f"md5:{md5}", archive, cache, progressbar=sys.stderr.isatty())
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {url}: {error}\n"
            f"Fetch the file another way, and put it in $SRELM_DATA/{name}/."
        ) from error
