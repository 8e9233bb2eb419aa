"""A model's boxes as rules in the terms of its table."""

from collections.abc import Iterator

import numpy as np

from srelm._encoding.columns import Column
from srelm._encoding.intake import TableIntake
from srelm._model.model import Model
from srelm._network import Block, BoxNodes, Scaling
from srelm._typing import Array

MINUTES_IN_A_DAY = 1_440


def strongest_rules(model: Model, count: int) -> list[tuple[str, str]]:
    """What each of the first ranked boxes adds to the output that it moves most, and where."""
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
    if model.task == "classification" and model.classes is not None:
        return (
            f"{effects[output]:+.3g} for {model.classes.tolist()[output + (len(effects) == 1)]!r}"
        )
    return f"{effects[output]:+,.4g}" + f" for output {output + 1}" * (len(effects) > 1)


def _conditions(model: Model, block: Block) -> Iterator[str]:
    boxes, intake = block.nodes, model.intake
    assert isinstance(boxes, BoxNodes)
    names = intake.feature_names if isinstance(intake, TableIntake) else model.feature_names
    found = zip(boxes.columns[0].tolist(), boxes.cuts[0].tolist(), boxes.above[0], strict=True)
    for column, cut, is_above in dict.fromkeys(found):
        feature, value = _unscaled(block, column, cut)
        name = names[feature] if names else f"column {feature + 1}"
        source = _source_of(intake, feature) if isinstance(intake, TableIntake) else None
        if source and (source.categories or name == f"{source.name} is missing"):
            yield name if is_above else f"not {name}"
        elif source and source.kind == "date" and name == source.name:
            moment = np.datetime64(int(value * MINUTES_IN_A_DAY), "m")
            yield f"{name} {'after' if is_above else 'up to'} {moment}"
        else:
            yield f"{name} {'>' if is_above else '<='} {value:.6g}"


def _source_of(intake: TableIntake, feature: int) -> Column:
    return [column for column in intake.columns for _ in column.feature_names][feature]


def _unscaled(block: Block, column: int, cut: float) -> tuple[int, float]:
    for stage in block.stages[::-1]:
        if isinstance(stage, Scaling):
            z = np.sinh(cut) if stage.squashed[column] else cut
            cut = float(z / (stage.scale[column] or 1) + stage.offset[column])
            column = int(stage.columns[column])
    return column, cut
