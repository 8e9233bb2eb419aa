"""Saving and loading a model. docs/model-format.md is the specification."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO

from srelm._model.container import UnknownFormatError, read_tree, write_tree
from srelm._model.intake import intake_from_record
from srelm._model.labels import labels_from_record, labels_to_record
from srelm._model.model import Model
from srelm._model.network import Convolution, Layer, Network, Scaling

PathLike = str | os.PathLike[str]


def write_model(model: Model, path: PathLike) -> None:
    """Save a model. On any failure, what was at `path` stays as it was."""
    try:
        with write_atomically(path) as file:
            write_tree(_model_to_tree(model), file)
    except ValueError as error:
        raise ValueError(f"Cannot save {path}: {error}.") from None


def read_model(path: PathLike) -> Model:
    """Load a model, or raise a ValueError that says what is wrong with the file."""
    with Path(path).open("rb") as file:
        try:
            return _model_from_tree(read_tree(file))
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


def _model_to_tree(model: Model) -> dict[str, Any]:
    return _fields(model) | {
        "classes": labels_to_record(model.classes),
        "intake": None if model.intake is None else model.intake.to_record(),
    }


def _fields(record: Any) -> dict[str, Any]:
    """Like `dataclasses.asdict`, which would copy every array."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {key: _fields(value) if is_dataclass(value) else value for key, value in values.items()}


def _model_from_tree(tree: dict[str, Any]) -> Model:
    model = _build(
        Model,
        tree,
        network=_network_from_tree,
        classes=labels_from_record,
        feature_names=_names_from_list,
        intake=intake_from_record,
        image_shape=tuple,
    )
    # Types that a model has by construction, and a file only if it is sound.
    if type(model.flat) is not bool or type(model.training) is not dict:
        raise ValueError("flat must be true or false, and training an object")
    if model.flat and len(model.network.intercept) != 1:
        raise ValueError("a flat prediction needs exactly one output")
    if model.sharpness is not None and model.sharpness.dtype != "float64":
        raise ValueError("sharpness must be an array of float64")
    return model


def _network_from_tree(tree: dict[str, Any]) -> Network:
    return _build(Network, tree, layer=_layer_from_tree)


def _layer_from_tree(tree: dict[str, Any]) -> Layer:
    return _build(
        Layer,
        tree,
        scaling=lambda part: _build(Scaling, part),
        convolution=lambda part: _build(Convolution, part, image_shape=tuple),
    )


def _names_from_list(names: Any) -> tuple[str, ...]:
    if type(names) is not list or not all(type(name) is str for name in names):
        raise ValueError("feature_names must be a list of strings")
    return tuple(names)


def _build(kind: Any, tree: dict[str, Any], **converters: Any) -> Any:
    """Make a record from exactly its fields, passing those that are not null through converters."""
    # A default in place of a lost field would be a different model, silently.
    if odd := tree.keys() ^ {field.name for field in fields(kind)}:
        raise ValueError(f"the {kind.__name__} has missing or unknown fields, {sorted(odd)}")
    converted = {
        key: convert(tree[key]) for key, convert in converters.items() if tree[key] is not None
    }
    return kind(**(tree | converted))
