"""A model's rules, in the names and units of its table."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from srelm._encoding.intake import TableIntake
from srelm._encoding.wording import categories_text, number_text, range_text
from srelm._model.background import count_patterns
from srelm._model.heads import CalibratedHead
from srelm._model.model import Model
from srelm._network import Block, BoxNodes, Scaling
from srelm._typing import Array

MAX_WORDED = 1_500  # boxes


def strongest_rules(model: Model, count: int) -> list[str]:
    """A sentence for each of the rules that move the outputs most, over training's rows."""
    network, background = model.network.without_early_exits(), model.background.get()
    layer, (readout,) = network.layer, network.exits
    heights = [
        getattr(block.nodes, "heights", np.zeros(len(block.nodes))) for block in layer.blocks
    ]
    effects, counts = readout.coef * np.concatenate(heights)[layer.places], count_patterns(layer)
    nodes, shares = np.flatnonzero(effects.any(axis=0)), None
    if background and background.patterns is not None:  # Otherwise the ranking's order stands.
        shares = background.patterns[(counts.cumsum() - counts) * (counts > 0)].clip(0, 1)
        strengths = np.abs(effects).max(axis=0) * np.sqrt(shares * (1 - shares))
        nodes = nodes[np.argsort(-strengths[nodes], kind="stable")]
    alike: dict[str, list[int]] = defaultdict(list)  # Boxes may differ, and yet say the same.
    for node in nodes[:MAX_WORDED].tolist():
        (block,) = layer.select(np.array([node])).blocks
        alike[" and ".join(_conditions(model, block))].append(node)
    rules = []
    for conditions, own in list(alike.items())[:count]:
        reach = "" if shares is None else f" ({number_text(100 * shares[own[0]], 2)}% of rows)"
        effect = _describe_effect(model, effects[:, own].sum(axis=1))
        rules.append(f"If {conditions}{reach}, {effect}.")
    return rules


def _describe_effect(model: Model, effects: Array) -> str:
    head, output = model.head, int(np.abs(effects).argmax())
    if not isinstance(head, CalibratedHead):
        target = (model.table and model.table.target) or "the prediction"
        target = f"output {output + 1}" if len(effects) > 1 else target
        change = "higher" if effects[output] > 0 else "lower"
        return f"{target} is {number_text(abs(effects[output]), 3)} {change}"
    logits, against = effects * head.sharpness, ""
    logit, name = logits[output], f"label {output + 1}"
    if head.classes is not None:
        name = repr(head.classes.tolist()[output + (len(effects) == 1)])
    if head.outputs_compete:
        logit, against = logit - np.delete(logits, output).mean(), " against the other classes"
    factor = number_text(math.exp(min(abs(logit), 700)), 3)
    return f"the odds of {name}{against} are {'multiplied' if logit > 0 else 'divided'} by {factor}"


def _conditions(model: Model, block: Block) -> Iterator[str]:
    boxes, table = block.nodes, model.table or TableIntake.of_numbers(model.own_columns[0])
    assert isinstance(boxes, BoxNodes)
    ranges: dict[int, list[float]] = defaultdict(lambda: [-math.inf, math.inf])
    for place, cut, is_above in zip(boxes.columns[0], boxes.cuts[0], boxes.above[0], strict=True):
        feature, value = _unscaled(block, int(place), float(cut))
        low, high = ranges[feature]
        ranges[feature] = [max(low, value), high] if is_above else [low, min(high, value)]
    first, background = 0, model.background.get()
    for column in table.columns:
        own = sorted(
            feature - first for feature in ranges if 0 <= feature - first < column.n_features
        )
        if own and column.kind == "text":
            wanted = [place for place in own if ranges[first + place][0] > -math.inf]
            yield f"{column.name} is {categories_text(column, wanted, own)}"
        for place in own if column.kind != "text" else ():
            feature, parts = first + place, [""] * (column.length or 1) + [*column.extras]
            is_whole = bool(
                background and background.is_whole is not None and background.is_whole[feature]
            )
            name = column.name if parts[place] == "missing" else column.feature_names[place]
            low, high = ranges[feature]
            digits = _count_digits(model, feature)
            yield f"{name} is {range_text(column, parts[place], low, high, is_whole, digits)}"
        first += column.n_features


def _count_digits(model: Model, feature: int) -> int:
    """Four, and more for values that are large beside their range."""
    if not model.ranges:
        return 7
    low, high = model.ranges.ends[:, feature % model.ranges.ends.shape[1]]
    return 4 + int(math.log10(max(abs(low), abs(high)) / (high - low) + 1)) if high > low else 7


def _unscaled(block: Block, column: int, cut: float) -> tuple[int, float]:
    for stage in block.stages[::-1]:
        if not isinstance(stage, Scaling):
            raise ValueError(f"Rules after a {stage.TYPE} stage cannot be put in terms of columns.")
        z = np.sinh(cut) if stage.squashed[column] else cut
        cut = float(z / (stage.scale[column] or 1) + stage.offset[column])
        column = int(stage.columns[column])
    return column, cut
