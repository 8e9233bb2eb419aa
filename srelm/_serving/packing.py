"""Describe a layer or a network to the kernels. Each stage and type of node packs itself."""

from dataclasses import replace

import numpy as np

from srelm._network import AffineNodes, Convolution, Layer, Network, Nodes, Scaling, Stage
from srelm._network.exits import magnitudes_of
from srelm._network.layer import NODE_TYPES, STAGE_TYPES
from srelm._network.packing.layout import Descriptor, Layout
from srelm._network.parts import Part
from srelm._typing import Array

# In scaled units, where inputs are about 1: leaving such an offset in costs a bit of precision.
MAX_MOVED_OFFSET = 2


def pack(source: Layer | Network, layout: Layout) -> Descriptor:
    """The `srelm_network` of a layer's hidden outputs, or of a network's outputs.

    `layout.on_bytes` says whether the rows are bytes. The kernels refuse those that are not.
    """
    layer = source.layer if isinstance(source, Network) else source
    blocks, orders = [], []
    for stages, readers in layer.groups():
        for block, order in _pack_group(*_keep_zeros(stages, readers), layout):
            blocks.append(block | {"first_exit": 0, "n_exits": 0, "coef": None, "exit": None})
            orders.append(order)
    packed = {"n_features": layer.n_features, "n_blocks": len(blocks), "blocks": blocks}

    if not isinstance(source, Network):
        starts = layer.starts[:-1]
        places = np.concatenate([s + np.argsort(o) for s, o in zip(starts, orders, strict=True)])
        places = places[layer.places].astype(np.int64)
        in_order = (np.diff(places) > 0).all()
        return packed | {"n_outputs": 0, "n_exits": 0, "place": None if in_order else places}

    magnitudes = [magnitudes_of(each.coef) for each in source.exits]
    for index, (block, order) in enumerate(zip(blocks, orders, strict=True)):
        readouts = source.readouts(index)
        coef = np.vstack([part[:, order] / magnitudes[e][:, None] for e, part in readouts.items()])
        block.update(first_exit=min(readouts), n_exits=len(readouts), coef=layout.padded(coef))
        if (e := source.exit_after(index)) is not None:
            threshold = source.exits[e].threshold
            block["exit"] = {
                "index": e,
                "magnitude": magnitudes[e],
                "intercept": source.exits[e].intercept.copy(),
                "threshold": None if threshold is None else np.array([threshold]),
            }
    return packed | {"n_outputs": source.n_outputs, "n_exits": len(source.exits), "place": None}


def _pack_group(
    stages: tuple[Stage, ...], readers: list[Nodes], layout: Layout
) -> list[tuple[Descriptor, Array]]:
    """Blocks that share their stages, up to their readouts; and the order of each one's nodes."""

    def layout_for(part: Part, gets_bytes: bool) -> Layout:
        on_bytes = gets_bytes and part.takes_bytes and layout.precision == "float32"
        is_pooled = any(isinstance(stage, Convolution) for stage in stages)
        return replace(layout, on_bytes=on_bytes, skips_zeros=not is_pooled)

    packed_stages, gets_bytes = [], layout.on_bytes
    for stage in stages:
        fields = stage.pack(layout_for(stage, gets_bytes))
        packed_stages.append({"type": STAGE_TYPES.index(type(stage)), "fields": fields})
        gets_bytes = stage.gives_bytes

    blocks, had_bytes = [], None
    for nodes in readers:
        own = layout_for(nodes, gets_bytes)
        fields, order = nodes.pack(own)
        block = {
            "has_input": own.on_bytes == had_bytes,
            "n_stages": len(stages),
            "stages": packed_stages,
            "n_inputs": nodes.n_inputs,
            "on_bytes": own.on_bytes,
            "n_nodes": len(nodes),
            "type": NODE_TYPES.index(type(nodes)),
            "nodes": fields,
        }
        blocks.append((block, order))
        had_bytes = own.on_bytes
    return blocks


def _keep_zeros(
    stages: tuple[Stage, ...], readers: list[Nodes]
) -> tuple[tuple[Stage, ...], list[Nodes]]:
    """Move a scaling's small offsets into the nodes' bias, so that a row's zeros stay skippable."""
    affine = [nodes for nodes in readers if isinstance(nodes, AffineNodes)]
    if not stages or not isinstance(stages[-1], Scaling) or len(affine) < len(readers):
        return stages, readers
    scaling, shift = stages[-1].without_offsets(MAX_MOVED_OFFSET)
    return (*stages[:-1], scaling), [nodes.shifted(shift) for nodes in affine]
