"""Describe a layer or a network to the kernels. Each stage and type of node packs itself."""

from dataclasses import replace

import numpy as np

from srelm._core.structs import Struct, enum_value
from srelm._network import AffineNodes, Layer, Network, Nodes, Scaling, Stage
from srelm._network.exits import magnitudes_of
from srelm._network.packing.layout import Layout
from srelm._network.parts import Part
from srelm._typing import Array

# In scaled units, where inputs are about 1. A larger limit keeps more zeros, but loses digits.
MAX_MOVED_OFFSET = 2


def pack(source: Layer | Network, layout: Layout) -> Struct:
    """The `srelm_network` of a layer's hidden outputs, or of a network's outputs.

    `layout.on_bytes` says whether the rows are bytes. The kernels refuse those that are not.
    """
    layer = source.layer if isinstance(source, Network) else source
    pairs = [pair for group in layer.groups() for pair in _pack_group(*_keep_zeros(*group), layout)]
    blocks, orders = map(list, zip(*pairs, strict=True))
    packed = Struct(
        "srelm_network", n_features=layer.n_features, n_blocks=len(blocks), blocks=blocks
    )

    if not isinstance(source, Network):
        starts = layer.starts[:-1]
        places = np.concatenate([s + np.argsort(o) for s, o in zip(starts, orders, strict=True)])
        places = places[layer.places].astype(np.int64)
        packed.update(n_outputs=0, n_exits=0, place=None if (np.diff(places) > 0).all() else places)
        return packed

    magnitudes = [magnitudes_of(each.coef) for each in source.exits]
    for index, (block, order) in enumerate(zip(blocks, orders, strict=True)):
        readouts = source.readouts(index)
        coef = np.vstack([part[:, order] / magnitudes[e][:, None] for e, part in readouts.items()])
        block.update(first_exit=min(readouts), n_exits=len(readouts), coef=layout.padded(coef))
        if (e := source.exit_after(index)) is not None:
            threshold = source.exits[e].threshold
            block["exit"] = Struct(
                "srelm_exit",
                index=e,
                magnitude=magnitudes[e],
                intercept=source.exits[e].intercept.copy(),
                threshold=None if threshold is None else np.array([threshold]),
            )
    packed.update(n_outputs=source.n_outputs, n_exits=len(source.exits), place=None)
    return packed


def _pack_group(
    stages: tuple[Stage, ...], readers: list[Nodes], layout: Layout
) -> list[tuple[Struct, Array]]:
    """Pack blocks that share their stages, without readouts. Each comes with its nodes' order."""

    def layout_for(part: Part, gets_bytes: bool) -> Layout:
        on_bytes = gets_bytes and part.takes_bytes and layout.precision == "float32"
        is_pooled = any(stage.pools for stage in stages)
        return replace(layout, on_bytes=on_bytes, skips_zeros=not is_pooled)

    packed_stages, gets_bytes = [], layout.on_bytes
    for stage in stages:
        fields = stage.pack(layout_for(stage, gets_bytes))
        packed_stages.append(Struct("srelm_stage", type=enum_value(stage.TYPE), fields=fields))
        gets_bytes = stage.gives_bytes

    blocks, had_bytes = [], None
    for nodes in readers:
        own = layout_for(nodes, gets_bytes)
        fields, order = nodes.pack(own)
        block = Struct(
            "srelm_block",
            has_input=own.on_bytes == had_bytes,
            n_stages=len(stages),
            stages=packed_stages,
            n_inputs=nodes.n_inputs,
            on_bytes=own.on_bytes,
            n_nodes=len(nodes),
            type=enum_value(nodes.TYPE),
            nodes=fields,
        )
        block.update(first_exit=0, n_exits=0, coef=None, exit=None)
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
