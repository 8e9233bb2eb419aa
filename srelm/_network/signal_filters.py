"""Short filters slid along a signal, and counts of how often each responds.

The filters and the counts are those of MiniRocket (Dempster, Schmidt and Webb, 2021). Here they
work on 16-bit integers, so that every CPU and every export counts alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from srelm._core.structs import Struct
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices
from srelm._network.packing.layout import Layout
from srelm._network.parts import Stage, check_array, check_counts
from srelm._typing import Array, Record

N_TAPS, N_RAISED, MAX_TRACKS, N_THRESHOLDS = 9, 3, 3, 4
N_FEATURES = N_THRESHOLDS + 1  # of a filter
MAX_LEVEL = 910  # The taps' sizes add up to 12, and 12 * MAX_TRACKS * 910 just fits an int16.
N_PARTS = 8  # of a row, in which a filter's span is given
MAX_VALUES = 2**24  # in a row. Float32 holds every count up to this.


@dataclass(frozen=True, eq=False)
class SignalFilters(Stage):
    """A row is channels of samples, which all end together, at the first NaN if there is one.

    Each channel gives two *tracks*, in whole levels within +-MAX_LEVEL, and zero beyond the row:

        track c            = round((x[c, t] - offset[c]) * scale[0, c])
        track channels + c = round((x[c, t] - x[c, t - 1]) * scale[1, c]), and 0 at t = 0

    A filter reads the sum s of some tracks. Its response at t is the sum over k from 0 to 8 of
    s[t + (k - 4) dilation], times 2 if k is raised and otherwise -1. With a dilation of 0 it is s.
    Its features are the shares of its span in which the response exceeds each threshold, and then
    the root of the response's mean size or, with a dilation of 0, its mean.
    """

    TYPE = "signal_filters"
    BY_UNIT = "tracks", "dilation", "raised", "is_padded", "span", "thresholds"
    pools = takes_doubles = takes_padding = is_divisible = True

    signal_shape: tuple[int, int]
    offset: Array  # (channels,) float64
    scale: Array  # (2, channels) float64
    tracks: Array  # (n_filters, 3) int64, filled up with -1
    dilation: Array  # (n_filters,) int64
    raised: Array  # (n_filters, 3) int64, ascending
    # A filter that is not padded leaves out the places at which a tap would lie beyond the row,
    # unless that is all of them. Its span is in eighths of what is left, rounded outwards.
    is_padded: Array  # (n_filters,) bool
    span: Array  # (n_filters, 2) int64
    thresholds: Array  # (n_filters, 4) int16

    def __post_init__(self) -> None:
        object.__setattr__(self, "signal_shape", tuple(self.signal_shape))  # A record has a list.
        check_counts("signal_shape", *self.signal_shape)
        if len(self.signal_shape) != 2 or self.n_inputs > MAX_VALUES:
            raise ValueError(f"A signal has channels and a length, of {MAX_VALUES:,} at most.")
        channels, length = self.signal_shape
        check_array("offset", self.offset, (channels,), "float64")
        check_array("scale", self.scale, (2, channels), "float64")
        check_array("is_padded", self.is_padded, (None,), "bool")
        n = len(self.is_padded)
        check_array("thresholds", self.thresholds, (n, N_THRESHOLDS), "int16")
        for name, shape, least, most in (
            ("tracks", (n, MAX_TRACKS), [0, -1, -1], 2 * channels - 1),
            ("dilation", (n,), 0, _widest(length)),
            ("raised", (n, N_RAISED), 0, N_TAPS - 1),
            ("span", (n, 2), 0, N_PARTS),
        ):
            check_array(name, values := getattr(self, name), shape, "int64")
            if (values < least).any() or values.max() > most:
                raise ValueError(f"The filters' {name} must lie between {least} and {most}.")
        if (np.diff(self.raised) <= 0).any() or (np.diff(self.span) <= 0).any():
            raise ValueError("Each filter's raised taps, and the ends of its span, must ascend.")
        if ((self.tracks // channels != self.tracks[:, :1] // channels) & (self.tracks >= 0)).any():
            raise ValueError("A filter reads samples or their differences, and not both.")

    @property
    def n_inputs(self) -> int:
        return math.prod(self.signal_shape)

    @property
    def n_outputs(self) -> int:
        return N_FEATURES * len(self.dilation)

    @property
    def units(self) -> Array:
        return np.arange(self.n_outputs) // N_FEATURES

    @property
    def is_bounded(self) -> bool:
        return True

    @property
    def taps(self) -> Array:
        """(n_filters, 9): the distance of each from the filter's place. The raised come first."""
        is_raised = (np.arange(N_TAPS) == self.raised[:, :, None]).any(axis=1)
        order = np.argsort(~is_raised, axis=1, kind="stable")
        return (order - N_TAPS // 2) * self.dilation[:, None]

    @property
    def margins(self) -> Array:
        """The places that each filter leaves out at both ends of a row that is long enough."""
        return N_TAPS // 2 * self.dilation * ~self.is_padded

    def places(self, length: Array | int) -> tuple[Array, Array]:
        """Where each filter starts and stops, in a row of this length."""
        margins = self.margins * (length > 2 * self.margins)
        first, last = self.span.T * (length - 2 * margins)
        return margins + first // N_PARTS, margins - (-last // N_PARTS)

    @property
    def operations(self) -> Array:
        start, stop = self.places(self.signal_shape[1])
        return (stop - start) * (np.where(self.dilation, N_TAPS, 1) + N_FEATURES)

    def objection(self, row: Array) -> str | None:
        return padding_fault(np.isnan(row.reshape(self.signal_shape)))

    def backward(self, inputs: Array, upstream: Array) -> Array:
        raise ValueError("The features of a signal are counts, which have no gradient.")

    def channel_shares(self) -> Array:
        """(n_filters, channels): each filter, shared equally among the channels that it reads."""
        channels, is_read = self.signal_shape[0], self.tracks >= 0
        counts = (self.tracks[:, :, None] % channels == np.arange(channels)) & is_read[:, :, None]
        return counts.sum(axis=1) / is_read.sum(axis=1, keepdims=True)

    def to_record(self) -> Record:
        return super().to_record() | {"signal_shape": list(self.signal_shape)}

    def _by_source(self) -> tuple[Array, Array]:
        """An order in which filters of the same tracks are neighbours, and the tracks in it."""
        tracks = np.sort(self.tracks)[:, ::-1]
        order = np.lexsort(tracks.T[::-1])
        return order, tracks[order]

    def pack(self, layout: Layout) -> Struct:
        (order, tracks), (channels, length) = self._by_source(), self.signal_shape
        is_new = np.r_[True, np.diff(tracks, axis=0).any(axis=1)]
        fields = order, self.margins[order], self.span[order], self.thresholds[order]
        return Struct(
            "srelm_signal_filters",
            n_channels=channels,
            length=length,
            reach=N_TAPS // 2 * int(self.dilation.max()),
            offset=self.offset.copy(),
            scale=self.scale.flatten(),
            is_read=np.isin(np.arange(2 * channels), tracks).astype(np.uint8),
            n_sources=int(is_new.sum()),
            tracks=np.ascontiguousarray(tracks[is_new]),
            starts=np.r_[np.flatnonzero(is_new), len(order)].astype(np.int64),
            filters=np.column_stack([*fields, self.taps[order]]).astype(np.int32, order="C"),
        )

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        """Convolutions of small integers are exact in float32. A bad row gives NaN."""
        (channels, length), op = self.signal_shape, graph.op
        x, times = graph.reshape(inputs, channels, length), np.arange(length, dtype=np.int64)
        is_gap = op("IsNaN", graph.cast(x, "float32"))
        counts = _total(graph, graph.cast(op("Not", is_gap), "int64"))
        n = op("ReduceMax", counts, axes=[1], keepdims=1)
        is_inside = op("Less", times, n)
        x = op("Where", is_inside, x, np.zeros(1))
        steps = op("Sub", x, op("Gather", x, np.maximum(times - 1, 0), axis=2))
        both = op("Concat", op("Sub", x, self.offset[:, None]), steps, axis=1)
        levels = op("Max", op("Mul", both, self.scale.reshape(-1, 1)), np.array(-1.0 * MAX_LEVEL))
        levels = op("Round", op("Min", levels, np.array(1.0 * MAX_LEVEL)))
        levels = graph.cast(op("Where", is_inside, levels, np.zeros(1)), "float32")

        groups = [np.flatnonzero(self.dilation == each) for each in np.unique(self.dilation)]
        parts = (self.take(group)._count_in_onnx(graph, levels, n) for group in groups)
        features = op("Gather", op("Concat", *parts, axis=1), np.argsort(np.hstack(groups)), axis=1)
        # NaN or infinity inside the row makes this NaN, as does 0 / 0 for a row with no samples.
        zero = _total(graph, graph.reshape(op("Sub", x, x), 1, self.n_inputs))
        return graph.reshape(op("Add", features, zero), self.n_outputs)

    def _count_in_onnx(self, graph: Graph, levels: str, n: str) -> str:
        """The features of filters that share one dilation."""
        op, dilation, (channels, length) = graph.op, int(self.dilation[0]), self.signal_shape
        taps = 3.0 * (np.arange(N_TAPS) == self.raised[:, :, None]).any(axis=1) - 1
        reads = (self.tracks[:, :, None] == np.arange(2 * channels)).sum(axis=1)
        weights = reads[:, :, None] * (taps[:, None] if dilation else 1)
        weights, pads = weights.astype(np.float32), [N_TAPS // 2 * dilation] * 2
        responses = op("Conv", levels, weights, dilations=[dilation or 1], pads=pads)

        def column(values: Array | int) -> Array:
            return np.reshape(values, (-1, 1)).astype(np.int64)

        is_long = graph.cast(op("Greater", n, column(2 * self.margins)), "int64")
        margins = op("Mul", is_long, column(self.margins))
        width = op("Sub", n, op("Add", margins, margins))
        start, stop = (
            op("Add", margins, op("Div", op("Add", op("Mul", width, end), up), column(N_PARTS)))
            for end, up in zip(map(column, self.span.T), map(column, (0, N_PARTS - 1)), strict=True)
        )
        times = np.arange(length, dtype=np.int64)
        is_counted = op("And", op("GreaterOrEqual", times, start), op("Less", times, stop))
        totals = [
            _total(graph, graph.cast(op("And", op("Greater", responses, each), is_counted), "f4"))
            for each in self.thresholds.T[:, :, None].astype(np.float32)
        ]
        size = op("Abs", responses) if dilation else responses
        size = op("Where", is_counted, size, np.zeros(1, np.float32))
        count = graph.cast(op("Sub", stop, start), "float64")
        shares = op("Div", graph.cast(op("Concat", *totals, axis=2), "float64"), count)
        mean = op("Div", _total(graph, graph.cast(size, "float64")), count)
        return op("Concat", shares, op("Sqrt", mean) if dilation else mean, axis=2)

    def to_c(self, source: CSource, inputs: Vector) -> Vector:
        (order, tracks), (channels, length) = self._by_source(), self.signal_shape
        features = source.result(inputs, source.precision, self.n_outputs)
        reach, reading = N_TAPS // 2 * _widest(length), source.reading(inputs)
        make_tracks = source.define(
            "tracks",
            **reading,
            channels=channels,
            length=length,
            max_level=MAX_LEVEL,
            offset=source.wide(self.offset),
            scale=source.wide(self.scale),
            rounder=source.wide(1.5 / np.finfo(source.number).eps)[()],
        )
        function = source.define(
            "signal_filters",
            **reading,
            make_tracks=make_tracks,
            respond=source.define("small/responses" if source.is_small else "responses"),
            count=source.define("counts", total="uint32_t" if length < 2**17 else "uint64_t"),
            signed_total="int32_t" if length < 2**17 else "int64_t",
            length=length,
            reach=reach,
            n_filters=len(order),
            n_of_samples=np.count_nonzero(tracks[:, 0] < channels),
            is_new=np.r_[True, np.diff(tracks, axis=0).any(axis=1)],
            channels=as_indices(np.where(tracks < 0, 0, tracks % channels + 1)),
            dilation=as_indices(self.dilation[order]),
            raised=as_indices(self.raised[order]),
            is_padded=self.is_padded[order],
            span=as_indices(self.span[order]),
            thresholds=self.thresholds[order],
            places=as_indices(order),
        )
        sizes = {"tracks": self.n_inputs, "padded": length + 2 * reach, "responses": length}
        scratch = [source.buffer(role, "int16", size).name for role, size in sizes.items()]
        source.require(f"{function}({', '.join([inputs.name, *scratch, features.name])})")
        return features._replace(is_real=True)


def _widest(length: int) -> int:
    return length // (N_TAPS - 1) + 1


def padding_fault(is_gap: Array) -> str | None:
    """What is wrong with the NaN in a row of shape (channels, length), if anything is."""
    for channel in np.flatnonzero(is_gap.all(axis=1))[:1]:
        return f"has no samples in channel {channel}, only NaN"
    return None


def with_gaps_held(X: Array) -> Array:
    """Rows of shape (channels, length), with NaN only as padding or where a whole channel is.

    A gap takes its channel's last value or, at the start of a row, its first.
    """
    is_known, times = ~np.isnan(X), np.arange(X.shape[2])
    latest = np.maximum.accumulate(np.where(is_known, times, is_known.argmax(2)[..., None]), axis=2)
    is_inside = times <= latest[..., -1:].max(axis=1, keepdims=True)
    return np.where(is_inside, np.take_along_axis(X, latest, axis=2), np.nan)


def _total(graph: Graph, values: str) -> str:
    """Along time, which stays as an axis."""
    return graph.op("ReduceSum", values, np.array([2], np.int64))
