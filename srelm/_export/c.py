"""A model as C99 source. Each stage and type of node adds its own function."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from srelm._encoding.columns import EXTRAS
from srelm._encoding.intake import TableIntake
from srelm._export.c_categories import add_category_finder
from srelm._format.outputs import Kind, PathLike, check_output, write_together
from srelm._model.model import Model
from srelm._network import Network
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.literals import as_indices, c_type, initialiser, literal, quoted
from srelm._network.exits import magnitudes_of

# What a cell of each kind holds, for the header's list of them.
MEANINGS = {
    "number": "number",
    "boolean": "0 or 1",
    "date": "days since 1970-01-01",
    "time": "seconds",
    "vector": "numbers",
    "text": "text",
}
MAX_DAYS = 3e6  # A date beyond the year 9999 is most likely a count of seconds.
SOURCE = Kind("C source", re.compile(rb"/\* Exported by srelm ").match)
HEADER = Kind("a C header", re.compile(rb"/\* A \w+ model, exported by srelm ").match)


def export_c(model: Model, path: PathLike) -> None:
    """Write the source to `path`, and its header beside it. docs/c.md describes them."""
    if not re.fullmatch(r"[A-Za-z][\w.-]*\.c", Path(path).name, re.ASCII):
        raise ValueError(
            f"Cannot export to {Path(path).name!r}. The functions are named after the file, so its "
            "name must begin with a letter, go on in letters, digits, '_', '-' or '.', and end in "
            "'.c'."
        )
    code_path, header_path = Path(path), Path(path).with_suffix(".h")
    check_output(code_path, SOURCE)
    check_output(header_path, HEADER)
    code, header = (text.encode("ascii") for text in to_c(model, code_path.stem))
    write_together({code_path: (SOURCE, code), header_path: (HEADER, header)})


def to_c(model: Model, stem: str) -> tuple[str, str]:
    """The text of `stem`.c and of `stem`.h."""
    network = model.network
    precision = network.precision if network.layer.fits_float32 else "float64"
    source = CSource(re.sub(r"\W", "_", stem), precision)
    model.head.to_c(source)
    if model.envelope and model.head.link():
        model.envelope.to_c(source, network.layer.takes_bytes)
    verdicts, source.declarations = source.declarations, []
    if model.table or model.feature_names:
        _add_intake(source, model.table or TableIntake.of_numbers(model.feature_names or ()))
    source.define("run", body=_run(source, network, "float64"), layout=model.kind.layout)
    if network.layer.takes_bytes:
        source.define("run_bytes", body=_run(source, network, "uint8"))

    widest_first = sorted(source.buffers.values(), key=lambda each: -np.dtype(each.dtype).itemsize)
    fields = {
        "stem": stem,
        "version": version("srelm"),
        "task": model.head.TASK,
        "real": c_type(precision),
        "n_features": network.n_features,
        "n_outputs": network.n_outputs,
        "buffers": "\n".join(f"    {c_type(b.dtype)} {b.name}[{b.size}];" for b in widest_first),
        "declarations": "\n".join(source.declarations + verdicts).rstrip(),
        "constants": "\n".join(source.constants).rstrip(),
        "definitions": "\n".join(source.definitions).rstrip(),
    }
    return source.fill("model.c", **fields), source.fill("model.h", **fields)


def _run(source: CSource, network: Network, dtype: str) -> str:
    """The statements that take a row of this type to its outputs."""
    row, n_outputs = Vector("row", dtype, network.n_features), network.n_outputs
    source.statements = lines = []
    are_finite = source.define("are_finite")
    if dtype != "uint8":
        source.require(f"{are_finite}(row, {row.size})")
    sums = [source.buffer(f"exit{e}", "float64", n_outputs) for e in range(len(network.exits))]
    for own, each in zip(sums, network.exits, strict=True):
        intercept = source.constant("intercept", each.intercept)
        lines.append(f"memcpy({own.name}, {intercept}, sizeof {own.name});")

    blocks = network.layer.blocks
    for index, block in enumerate(blocks):
        if index == 0 or block.stages != blocks[index - 1].stages:
            u = row
            for stage in block.stages:
                u = stage.to_c(source, u)
            u = source.as_bytes_or_reals(u)
        h = source.buffer("hidden", source.precision, len(block.nodes))
        order = block.nodes.to_c(source, u, h)
        dots = source.define("dots_of_reals", weight="real", n=h.size)
        for e, coef in network.readouts(index).items():
            magnitude = magnitudes_of(coef)
            scaled = source.real(coef[:, order] / magnitude[:, None])
            sizes = {"n_nodes": h.size, "n_outputs": n_outputs}
            source.call("readout", h, sums[e], coef=scaled, magnitude=magnitude, dots=dots, **sizes)
        if (done := network.exit_after(index)) is not None:
            lines.append(f"memcpy(outputs, {sums[done].name}, sizeof {sums[done].name});")
            source.require(f"{are_finite}(outputs, {n_outputs})")
            threshold = network.exits[done].threshold
            stops = "" if threshold is None else f"if (gap_of(outputs) > {literal(threshold)}) "
            lines.append(f"{stops}return true;")
    return "\n".join(f"    {line}" for line in lines)


def _add_intake(source: CSource, intake: TableIntake) -> None:
    cells, listing, first = intake.value_columns, [], 0
    for column in intake.columns:
        places = f"{first} to {first + column.length - 1}" if column.length else first
        unit = f", without its {quoted(column.unit)}" if column.unit else ""
        meaning = (
            "a fraction: 12% is 0.12" if column.unit in ("%", "‰") else MEANINGS[column.kind] + unit
        )
        listing.append(f" *   {places:>4}  {quoted(column.name)}: {meaning}")
        first += column.length or 1
    used = {*intake.names, intake.target}
    listing += [
        f" *   none  {quoted(name)}: left out" for name in intake.layout if name not in used
    ]
    categories = [word for column in cells for word in column.categories]
    finder = categories and add_category_finder(source, categories, intake.notation.missing)
    gap_numbers = [number for number in intake.notation.missing_numbers if np.isfinite(number)]
    source.define(
        "table",
        n_cells=len(cells),
        listing="\n".join(listing),
        columns=initialiser(np.array([column.name for column in cells], object)),
        find_category=f"{finder}(text, first_category, n_categories)" if finder else "-1",
        n_categories=as_indices(np.array([len(column.categories) for column in cells])),
        fills=np.array([column.fill or 0 for column in cells], float),
        has_fill=np.array([column.fill is not None for column in cells]),
        largest=np.where([column.kind == "date" for column in cells], MAX_DAYS, sys.float_info.max),
        are_numbers=np.array([column.kind == "number" for column in cells]),
        are_booleans=np.array([column.kind == "boolean" for column in cells]),
        extras=as_indices(intake.extra_flags),
        gap_numbers=np.array(gap_numbers or [0.0]),  # C has no empty arrays.
        n_gap_numbers=len(gap_numbers),
        **EXTRAS,
    )
