"""A model as C99 source. Each stage and type of node adds its own function."""

import re
from importlib.metadata import version

import numpy as np

from srelm._encoding.intake import TableIntake
from srelm._export.c_table import add_table
from srelm._export.cortex_m4 import measure
from srelm._model.budget import Footprint
from srelm._model.model import Model
from srelm._network import Network
from srelm._network.codegen.c_source import VIEW, CSource, Vector
from srelm._network.codegen.literals import c_type, literal, quoted
from srelm._network.exits import byte_steps, in_byte_steps, magnitudes_of

NUMBERS = {"double": "float64", "float": "float32"}
SUFFIXES = {"uint8": "_bytes", "int16": "_int16"}  # of the functions that take such rows


def default_real(model: Model) -> str:
    return "float" if model.budget else "double"


def footprint(model: Model, real: str) -> Footprint:
    return measure(_write(model, "model", real))


def to_c(model: Model, stem: str, real: str = "double") -> tuple[str, str]:
    """The text of `stem`.c and of `stem`.h."""
    network, source = model.network, _write(model, re.sub(r"\W", "_", stem), real)
    widest_first = sorted(source.buffers.values(), key=lambda each: -np.dtype(each.dtype).itemsize)
    fields = {
        "stem": stem,
        "version": version("srelm"),
        "task": model.head.TASK,
        "real": c_type(source.precision),
        "prelude": "" if source.is_small else source.fill("double_only.c"),
        "linking": "" if source.is_small else ", and link it with libm",
        "n_features": network.n_features,
        "n_outputs": network.n_outputs,
        **measure(source)._asdict(),
        "operations": network.multiply_adds(-1),
        "buffers": "\n".join(f"    {c_type(b.dtype)} {b.name}[{b.size}];" for b in widest_first),
        "declarations": "\n".join(source.declarations).rstrip(),
        "constants": source.constants(),
        "definitions": "\n".join(code for _, code in source.definitions if code).rstrip(),
    }
    return source.fill("model.c", **fields), source.fill("model.h", **fields)


def _write(model: Model, name: str, real: str) -> CSource:
    network, number = model.network, NUMBERS[real]
    source = CSource(name, "float32" if real == "float" else network.safe_precision, number)
    types = [number, *["uint8"] * (network.layer.takes_bytes or _has_bytes(model, source))]
    types += ["int16"] * bool(model.signal_shape)
    # Small code is written once, for a view of the row. Fast code is written for each type.
    is_viewed = source.is_small and len(types) > 1
    rows = {
        dtype: Vector("row", VIEW if is_viewed else dtype, network.n_features) for dtype in types
    }
    given = {t: f"(view){{row, {np.dtype(t).itemsize}}}" if is_viewed else "row" for t in types}

    model.head.to_c(source)
    if model.envelope and model.head.link():
        for dtype, row in rows.items():
            envelope = model.envelope.to_c(source, row)
            source.define("is_familiar", **_typed(dtype), envelope=envelope, row=given[dtype])
    verdicts, source.declarations = source.declarations, []
    if model.table or (model.feature_names and not model.signal_shape):
        add_table(source, model.table or TableIntake.of_numbers(model.feature_names or ()))
    if model.signal_shape:
        _describe_signal(source, model, *model.signal_shape)
    for dtype, row in rows.items():
        _add_run(source, model, row, dtype, given[dtype])
    for dtype in types if model.signal_shape else ():
        if dtype != "uint8":
            source.define("stream", **_typed(dtype))
    source.declarations += verdicts
    return source


def _has_bytes(model: Model, source: CSource) -> bool:
    """Whether rows may well come as bytes, though the network does not multiply them as such."""
    is_image = bool(model.image_shape and model.ranges and model.ranges.ends.max() > 1)
    return bool(model.signal_shape) or (source.is_small and is_image)


def _typed(dtype: str) -> dict[str, str]:
    return {"suffix": SUFFIXES.get(dtype, ""), "item": c_type(dtype)}


def _describe_signal(source: CSource, model: Model, channels: int, length: int) -> None:
    names = model.signals and model.signals.channel_names
    source.define(
        "signal",
        channels=channels,
        listing=", ".join(map(quoted, names)) if names else "in the order of training",
        length=length,
        step=(model.signals and model.signals.step) or max(1, length // 2),
    )


def _add_run(source: CSource, model: Model, row: Vector, dtype: str, given: str) -> None:
    """Define the public function for rows of one type."""
    takes_padding, source.statements = model.network.layer.takes_padding, []
    if dtype == source.number and not takes_padding:
        # Whatever reads a view takes it as it is, so it must be small enough to sum.
        source.require_within(row, "1e18f" if row.dtype == VIEW else "$largest")
    if row.dtype == VIEW:
        checks, source.statements = source.statements, []
        _add_network(source, model.network, row)
        shared = source.define("small/run", **source.reading(row), body=_body(source))
        source.statements = [*checks, f"return {shared}({given}, work, outputs);"]
    else:
        _add_network(source, model.network, row)
    if dtype == source.number:
        faults = (
            "infinity or NaN (but for padding at its end)," if takes_padding else "NaN or infinity"
        )
        source.define("run", body=_body(source), layout=model.kind.layout, faults=faults)
    else:
        source.define("run_integers", body=_body(source), **_typed(dtype))


def _body(source: CSource) -> str:
    return "\n".join(f"    {line}" for line in source.statements)


def _add_network(source: CSource, network: Network, row: Vector) -> None:
    """The statements that take a row to its outputs."""
    n_outputs, blocks = network.n_outputs, network.layer.blocks
    every, outputs = (
        source.buffer("sums", source.number, len(network.exits) * n_outputs),
        Vector("outputs", source.number, n_outputs),
    )
    sums = [
        Vector(f"{every.name} + {e * n_outputs}", source.number, n_outputs)
        for e in range(len(network.exits))
    ]
    for own, each in zip(sums, network.exits, strict=True):
        intercept = source.constant("intercept", source.wide(each.intercept))
        source.call("copy", own._replace(name=intercept), own)

    add_nodes = _add_small_nodes if source.is_small else _add_nodes
    for index, block in enumerate(blocks):
        if index == 0 or block.stages != blocks[index - 1].stages:
            u = row
            for stage in block.stages:
                u = stage.to_c(source, u)
            u = source.as_bytes_or_reals(u)
        add_nodes(source, network, index, u, sums)
        if (done := network.exit_after(index)) is not None:
            source.call("copy", sums[done], outputs)
            source.require_within(outputs)
            threshold = network.exits[done].threshold
            stops = "" if threshold is None else literal(source.wide(threshold)[()])
            source.statements.append(
                (stops and f"if (gap_of(outputs) > {stops}) ") + "return true;"
            )


def _add_nodes(
    source: CSource, network: Network, index: int, u: Vector, sums: list[Vector]
) -> None:
    """A block's nodes, and then each readout of them."""
    nodes = network.layer.blocks[index].nodes
    h = source.buffer("hidden", source.precision, len(nodes))
    order = nodes.to_c(source, u, h)
    dots = source.define("dots_of_reals", weight="real", n=h.size)
    for e, coef in network.readouts(index).items():
        magnitude = magnitudes_of(coef)
        scaled = source.real(coef[:, order] / magnitude[:, None])
        sizes = {"n_nodes": h.size, "n_outputs": network.n_outputs}
        source.call("readout", h, sums[e], coef=scaled, magnitude=magnitude, dots=dots, **sizes)


def _add_small_nodes(
    source: CSource, network: Network, index: int, u: Vector, sums: list[Vector]
) -> None:
    """The same, but each node is read out as it is made, and so takes no RAM."""
    readouts = network.readouts(index)
    coef, step = np.vstack(list(readouts.values())), "1"
    if len(coef) > 1 and np.allclose(in_byte_steps(coef), coef, rtol=1e-12, atol=0):
        steps = byte_steps(coef)
        step = f"{source.constant('steps', source.real(steps))}[node]"
        coef = np.rint(coef / steps).astype(np.int8)
    stored = coef.T if coef.dtype == np.int8 else source.real(coef.T)
    source.put = source.define("small/readout", coef=stored, step=step, n_sums=len(coef))
    network.layer.blocks[index].nodes.to_c(source, u, sums[min(readouts)])
