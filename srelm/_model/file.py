"""Saving and loading a model. docs/model-format.md is the specification."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from srelm._model.container import UnknownFormatError, read_tree, write_tree
from srelm._model.labels import labels_from_record, labels_to_record
from srelm._model.model import Model
from srelm._model.upgrade import VERSION, upgrade

PathLike = str | os.PathLike[str]


def write_model(model: Model, path: PathLike) -> None:
    """Save a model. On any failure, what was at `path` stays as it was."""
    try:
        with write_atomically(path) as file:
            record = model.to_record() | {"classes": labels_to_record(model.classes)}
            write_tree(record, VERSION, file)
    except ValueError as error:
        raise ValueError(f"Cannot save {path}: {error}.") from None


def read_model(path: PathLike) -> Model:
    """Load a model, or raise a ValueError that says what is wrong with the file."""
    with Path(path).open("rb") as file:
        try:
            record = upgrade(*read_tree(file, VERSION))
            return Model.from_record(record | {"classes": labels_from_record(record["classes"])})
        except UnknownFormatError as error:
            raise ValueError(f"{path} {error}") from None
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            # The format's and the records' own checks raise a plain ValueError that says why.
            why = str(error).rstrip(".") if type(error) is ValueError else "its header is invalid"
            raise ValueError(
                f"{path} is damaged: {why}. Copy it again, or train a new model."
            ) from error


@contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only once the block has ended well.

    A path that cannot be written fails on entry. As with `open`, a link is followed, an old file's
    permissions are kept, and a device or a pipe is written to rather than replaced.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        with given.open("wb") as file:
            yield file
        return

    target = given.resolve()
    draft = target.with_name(f".srelm-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                given.open("ab").close()  # Renaming would ignore that it is read-only.
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft) or error.errno in (errno.ENOSPC, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(given)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
