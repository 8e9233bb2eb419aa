"""A model's rules, in the names and units of its table."""

from collections.abc import Iterator

import numpy as np

from srelm._model.model import Model
from srelm._network import Block, BoxNodes, Scaling
from srelm._typing import Array

MINUTES_IN_A_DAY = 1_440


def strongest_rules(model: Model, count: int) -> list[tuple[str, str]]:
    """For each of the best ranked rules: its largest effect on an output, and its conditions."""
    network = model.network.without_early_exits()
    layer, (readout,) = network.layer, network.exits
    owners = np.searchsorted(layer.starts, layer.places, side="right") - 1
    is_box = np.array([isinstance(block.nodes, BoxNodes) for block in layer.blocks])[owners]
    rules = []
    for node in np.flatnonzero(is_box)[:count]:
        (block,) = layer.select(np.array([node])).blocks
        assert isinstance(block.nodes, BoxNodes)
        effects = readout.coef[:, node] * block.nodes.heights[0]
        rules.append((_describe_effect(model, effects), " and ".join(_conditions(model, block))))
    return rules


def _describe_effect(model: Model, effects: Array) -> str:
    output = int(np.abs(effects).argmax())
    if (classes := model.head.classes) is not None:
        return f"{effects[output]:+.3g} for {classes.tolist()[output + (len(effects) == 1)]!r}"
    return f"{effects[output]:+,.4g}" + f" for output {output + 1}" * (len(effects) > 1)


def _conditions(model: Model, block: Block) -> Iterator[str]:
    boxes, names = block.nodes, model.input_names
    assert isinstance(boxes, BoxNodes)
    sources = [c for c in model.table.columns for _ in c.feature_names] if model.table else None
    found = zip(boxes.columns[0].tolist(), boxes.cuts[0].tolist(), boxes.above[0], strict=True)
    for column, cut, is_above in dict.fromkeys(found):
        feature, value = _unscaled(block, column, cut)
        name = names[feature] if names else f"column {feature + 1}"
        source = sources[feature] if sources else None
        if source and (source.categories or name == f"{source.name} is missing"):
            yield name if is_above else f"not {name}"
        elif source and source.kind == "date" and name == source.name:
            moment = np.datetime64(int(value * MINUTES_IN_A_DAY), "m")
            yield f"{name} {'after' if is_above else 'up to'} {moment}"
        else:
            yield f"{name} {'>' if is_above else '<='} {value:.6g}"


def _unscaled(block: Block, column: int, cut: float) -> tuple[int, float]:
    for stage in block.stages[::-1]:
        if not isinstance(stage, Scaling):
            raise ValueError(f"Rules after a {stage.TYPE} stage cannot be put in terms of columns.")
        z = np.sinh(cut) if stage.squashed[column] else cut
        cut = float(z / (stage.scale[column] or 1) + stage.offset[column])
        column = int(stage.columns[column])
    return column, cut
