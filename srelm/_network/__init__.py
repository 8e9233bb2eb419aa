"""The arrays of a fitted network: all that kernels, model files and ONNX ever see.

    Network = a hidden layer + one or more exits
    Layer   = blocks
    Block   = the stages that make its input + nodes of one type

Each type of stage and of node has one module here, with its checks, pruning, cost, gradient,
packing and exports, and one header in srelm/_core/kernels/generic. Every part checks itself when
made, so that no inconsistent one reaches a kernel.
"""

from srelm._network.activations import ACTIVATIONS
from srelm._network.affine import AffineNodes
from srelm._network.boxes import BoxNodes
from srelm._network.columns import ColumnNodes
from srelm._network.convolution import Convolution
from srelm._network.exits import PRECISIONS, Exit, Network
from srelm._network.layer import Block, Layer
from srelm._network.parts import MAX_INTEGER_WEIGHT, Nodes, Stage
from srelm._network.radial import RadialNodes
from srelm._network.scaling import Scaling
from srelm._network.signal_filters import SignalFilters

__all__ = [
    "ACTIVATIONS",
    "MAX_INTEGER_WEIGHT",
    "PRECISIONS",
    "AffineNodes",
    "Block",
    "BoxNodes",
    "ColumnNodes",
    "Convolution",
    "Exit",
    "Layer",
    "Network",
    "Nodes",
    "RadialNodes",
    "Scaling",
    "SignalFilters",
    "Stage",
]
