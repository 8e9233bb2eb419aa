"""Saving and loading a model. docs/model-format.md is the specification."""

from pathlib import Path

from srelm._format.container import MAGIC, UnknownFormatError, read_tree, write_tree
from srelm._format.labels import labels_from_record, labels_to_record
from srelm._format.outputs import Kind, PathLike, open_output
from srelm._format.upgrade import VERSION, upgrade
from srelm._model.model import Model

MODEL = Kind("a model", lambda head: head.startswith(MAGIC))


def write_model(model: Model, path: PathLike) -> None:
    """Save a model. On any failure, what was at `path` stays as it was."""
    try:
        with open_output(path, MODEL) as file:
            record = model.to_record() | {"classes": labels_to_record(model.head.classes)}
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
