"""Write a model's C, once the engine has shown that its type of number will do."""

import re
from pathlib import Path

from srelm._export.c import NUMBERS, default_real, footprint, to_c
from srelm._format.outputs import Kind, PathLike, check_output, write_together
from srelm._model.model import Model
from srelm._serving.floats import check_floats

SOURCE = Kind("C source", re.compile(rb"/\* Exported by srelm ").match)
HEADER = Kind("a C header", re.compile(rb"/\* A \w+ model, exported by srelm ").match)


def export_c(model: Model, path: PathLike, real: str | None = None) -> None:
    """Write the source to `path`, and its header beside it. docs/c.md describes them."""
    if not re.fullmatch(r"[A-Za-z][\w.-]*\.c", Path(path).name, re.ASCII):
        raise ValueError(
            f"Cannot export to {Path(path).name!r}. The functions are named after the file, so its "
            "name must begin with a letter, go on in letters, digits, '_', '-' or '.', and end in "
            "'.c'."
        )
    real = real or default_real(model)
    if real not in list(NUMBERS):
        raise ValueError(f"real must be 'double' or 'float', not {real!r}.")
    code_path, header_path = Path(path), Path(path).with_suffix(".h")
    check_output(code_path, SOURCE)
    check_output(header_path, HEADER)
    if real == "float":
        check_floats(model)
        if model.budget and not model.budget.allows(needed := footprint(model, real)):
            raise ValueError(
                f"With the intake that it was saved with, the model needs {needed}, which is over "
                f"{model.budget}. Fit it on the table itself, so that its encoding counts."
            )
    code, header = (text.encode("ascii") for text in to_c(model, code_path.stem, real))
    write_together({code_path: (SOURCE, code), header_path: (HEADER, header)})
