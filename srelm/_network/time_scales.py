"""Which channels and time scales a network of signal filters goes by."""

import numpy as np

from srelm._network.columns import ColumnNodes
from srelm._network.exits import Network
from srelm._network.signal_filters import N_TAPS, SignalFilters
from srelm._typing import Array


def filter_importances(network: Network, coef: Array | None = None) -> Array:
    """(channels, time scales): shares of the last readout's weights, whose nodes vary alike.

    Scale 0 is that of the filters with no taps. Scale k has the dilations of k bits.
    """
    network = network.without_early_exits()
    layer, coef = network.layer, network.exits[-1].coef if coef is None else coef
    assert layer.signal_shape
    weights = np.hypot.reduce(np.abs(coef), axis=0)[np.argsort(layer.places)]
    channels, length = layer.signal_shape
    table = np.zeros(((length // (N_TAPS - 1) + 1).bit_length() + 1, channels))
    for block, own in zip(layer.blocks, np.split(weights, layer.starts[1:-1]), strict=True):
        (stage,), nodes = block.stages, block.nodes
        assert isinstance(stage, SignalFilters) and isinstance(nodes, ColumnNodes)
        filters = stage.units[nodes.columns]
        shares = own[:, None] * stage.channel_shares()[filters]
        np.add.at(table, np.frexp(stage.dilation[filters])[1], shares)
    last = max(np.flatnonzero(table.any(axis=1)), default=0)
    return table[: last + 1].T / (table.sum() or 1)


def name_scale(scale: int) -> str:
    """By the samples from a filter's first tap to its last."""
    least, most = ((N_TAPS - 1) * dilation + 1 for dilation in (2**scale // 2, 2**scale - 1))
    return f"{least} to {most}" if least < most else str(most)
