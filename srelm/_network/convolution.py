"""Square filters slid over an image, then pooled."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._core.structs import Struct
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import c_type
from srelm._network.packing.layout import SHORT_STEPS, Layout, pad
from srelm._network.parts import MAX_BYTE_INPUTS, Stage, check_array, check_counts
from srelm._typing import Array, Record


@dataclass(frozen=True, eq=False)
class Convolution(Stage):
    """With s the sum over a window of relu(filter . patch + bias), a feature is

        sqrt(s / window^2)                            without `byte_scale`
        min(255, round(sqrt(s * byte_scale)))         with it, in float32 whatever the precision

    Pixels are in (row, column, channel) order and features in (row, column, filter) order.
    """

    TYPE = "convolution"
    FACTORS = "filters", "bias"
    BY_UNIT = "filters", "bias", "byte_scale"
    pools = True

    image_shape: tuple[int, int, int]
    filters: Array  # (n_filters, size, size, channels) int8 or float32
    bias: Array  # (n_filters,) float64
    window: int  # side of the pooled square
    stride: int  # step between windows; only whole windows count
    padding: int = 0  # pixels of zeros around the image
    byte_scale: Array | None = None  # (n_filters,) float32

    def __post_init__(self) -> None:
        object.__setattr__(self, "image_shape", tuple(self.image_shape))  # A record has a list.
        if len(self.image_shape) != 3:
            raise ValueError(f"image_shape must have three sizes, not {self.image_shape}.")
        check_counts("image_shape, window and stride", *self.image_shape, self.window, self.stride)
        check_counts("The values in an image", self.n_inputs)
        channels = self.image_shape[2]
        check_array("filters", self.filters, (None, None, None, channels), "int8", "float32")
        if type(self.padding) is not int or not 0 <= self.padding < self.size:
            raise ValueError("padding must be an integer, from zero to less than a filter's side.")
        height, width, _ = self._padded_shape
        check_array("filter bias", self.bias, self.filters.shape[:1], "float64")
        if self.filters.shape[2] != self.size or self.size + self.window - 1 > min(height, width):
            raise ValueError("Filters must be square and, with their pooling, fit the image.")
        if self.byte_scale is not None:
            check_array("byte_scale", self.byte_scale, self.bias.shape, "float32")
            if self.byte_scale.min() < 0:
                raise ValueError("byte_scale must not be negative.")

    @property
    def size(self) -> int:
        return int(self.filters.shape[1])

    @property
    def _padded_shape(self) -> tuple[int, int, int]:
        height, width, channels = self.image_shape
        return height + 2 * self.padding, width + 2 * self.padding, channels

    @property
    def output_shape(self) -> tuple[int, int, int]:
        reach = self.size + self.window - 1
        rows, columns = ((side - reach) // self.stride + 1 for side in self._padded_shape[:2])
        return rows, columns, len(self.filters)

    @property
    def n_inputs(self) -> int:
        return math.prod(self.image_shape)

    @property
    def n_outputs(self) -> int:
        return math.prod(self.output_shape)

    @property
    def takes_bytes(self) -> bool:
        return self.filters.dtype == np.int8 and self.filters[0].size <= MAX_BYTE_INPUTS

    @property
    def gives_bytes(self) -> bool:
        return self.byte_scale is not None

    @property
    def operations(self) -> Array:
        return np.full(len(self.filters), math.prod(self._pooled_positions) * self.filters[0].size)

    @property
    def _pooled_positions(self) -> list[int]:
        """The positions of a filter, down and across, that the windows span."""
        return [(count - 1) * self.stride + self.window for count in self.output_shape[:2]]

    @property
    def _cells(self) -> tuple[int, int, int]:
        """The side of the squares that windows are made of, and their number down and across."""
        cell, (down, across) = math.gcd(self.window, self.stride), self._pooled_positions
        return cell, down // cell, across // cell

    def backward(self, inputs: Array, upstream: Array) -> Array:
        """The gradient of sum(upstream * outputs) by each row's pixels, as if none were rounded."""
        size, border = self.size, (self.padding,) * 2
        images = np.pad(inputs.reshape(-1, *self.image_shape), ((0, 0), border, border, (0, 0)))
        strips, n_down = sliding_window_view(images, size, axis=2), images.shape[1] - size + 1
        # One row of the filters at a time, since whole patches are size^2 times the images.
        filter_rows = list(enumerate(self.filters.transpose(1, 3, 2, 0).astype(float)))
        maps = sum(np.tensordot(strips[:, i : i + n_down], w) for i, w in filter_rows) + self.bias
        down, across = (self._pooling(axis, maps.shape[1 + axis]) for axis in (0, 1))
        sums = np.einsum("ry,cx,nyxf->nrcf", down, across, np.maximum(maps, 0), optimize=True)
        # d sqrt(c s) / ds = c / (2 sqrt(c s)), which is capped at its value one byte level above 0.
        factor = self.window**-2.0 if self.byte_scale is None else self.byte_scale
        features = np.sqrt(factor * sums)
        level = features.max() / 255 or 1
        by_sum = upstream.reshape(features.shape) * factor / (2 * np.maximum(features, level))
        by_map = np.einsum("ry,cx,nrcf->nyxf", down, across, by_sum, optimize=True) * (maps > 0)
        result = np.zeros_like(images)
        for i, weights in filter_rows:
            by_strip = np.tensordot(by_map, weights, (3, 2))
            for j in range(size):
                result[:, i : i + n_down, j : j + maps.shape[2]] += by_strip[..., j]
        height, width, _ = self.image_shape
        return result[:, self.padding :, self.padding :][:, :height, :width].reshape(inputs.shape)

    def _pooling(self, axis: int, n_positions: int) -> Array:
        """Along one axis, a row for each window, with 1 at the filter positions that it holds."""
        offsets = np.arange(n_positions) - self.stride * np.arange(self.output_shape[axis])[:, None]
        return ((offsets >= 0) & (offsets < self.window)).astype(float)

    def to_record(self) -> Record:
        return super().to_record() | {"image_shape": list(self.image_shape)}

    def pack(self, layout: Layout) -> Struct:
        _, width, channels = self._padded_shape
        line, (cell, cells_down, cells_across) = width * channels, self._cells
        filters, bias, panel = self.filters, self.bias, layout.panel_width
        if is_doubled := 4 * len(filters) <= panel and cell % 2 == 0:
            filters, bias = _doubled(filters, bias, panel // 4)
        down, across = np.mgrid[:cell, : cell : 1 + is_doubled].reshape(2, -1).astype(np.int64)
        rows, values = np.indices((self.size, filters[0, 0].size), np.int64)
        taps, weights = (rows * line + values).ravel(), filters.reshape(len(filters), -1)
        if layout.on_bytes:
            # A quad is read at its first byte. The image of horizontal quads comes second.
            second = (rows >= self.size - self.size % 4) * math.prod(self._padded_shape)
            places = rows * line + values + second
            taps, weights = in_quads(places[None])[0, ::4].copy(), in_quads(filters)
        steps = layout.as_steps(weights).T
        panels = pad(steps, panel, steps.dtype if layout.on_bytes else layout.precision)
        panels = panels.reshape(len(taps), -1, panel)
        largest = cell**2 * (255 * np.abs(weights).sum(axis=1, dtype=float) + np.abs(bias)).max()
        is_whole = layout.on_bytes and not (bias % 1).any() and largest < 2**30
        scale = self.byte_scale
        return Struct(
            "srelm_convolution",
            n_inputs=self.n_inputs,
            input_line=self.n_inputs // self.image_shape[0],
            n_padded=math.prod(self._padded_shape),
            line=line,
            margin=self.padding * (line + channels),
            on_bytes=layout.on_bytes,
            has_short_sums=len(taps) <= SHORT_STEPS and layout.has_short_sums(weights),
            n_filters=len(self.filters),
            n_steps=len(taps),
            is_doubled=is_doubled,
            taps=taps * panels.itemsize,
            weights=pad(panels.swapaxes(0, 1), 1, panels.dtype),
            bias=layout.padded(bias),
            centring=layout.centring(weights),
            floors=pad(-bias, panel, np.int32) if is_whole else None,
            n_positions=len(down),
            positions=down * line + across * channels,
            cells_down=cells_down,
            cells_across=cells_across,
            cell_down=cell * line,
            cell_across=cell * channels,
            reach_down=cell + self.size - 1,
            reach_across=(cell + self.size - 1) * channels,
            window=self.window // cell,
            stride=self.stride // cell,
            byte_scale=None if scale is None else pad(scale, panel, "float32"),
        )

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        images = graph.reshape(graph.cast(inputs, graph.precision), *self.image_shape)
        pool = self._pool_natively if graph.precision == "float32" else self._pool_by_gathering
        means = pool(graph, images)
        if self.byte_scale is None:
            return graph.op("Sqrt", graph.reshape(means, self.n_outputs))
        sums = graph.cast(graph.op("Mul", means, graph.real(self.window**2)), "float32")
        levels = graph.op("Round", graph.op("Sqrt", graph.op("Mul", sums, self.byte_scale)))
        return graph.op("Min", graph.reshape(levels, self.n_outputs), np.array(255, np.float32))

    def _pool_natively(self, graph: Graph, images: str) -> str:
        channels_first, channels_last = [0, 3, 1, 2], [0, 2, 3, 1]
        maps = graph.op(
            "Conv",
            graph.op("Transpose", images, perm=channels_first),
            graph.real(self.filters.transpose(channels_first)),
            graph.real(self.bias),
            pads=[self.padding] * 4,
        )
        pooled = graph.op(
            "AveragePool",
            graph.op("Relu", maps),
            kernel_shape=[self.window] * 2,
            strides=[self.stride] * 2,
        )
        return graph.op("Transpose", pooled, perm=channels_last)

    def _pool_by_gathering(self, graph: Graph, images: str) -> str:
        def windows(value: str, axis: int, count: int, side: int, step: int) -> str:
            """Turn an axis into two: the windows, and the places in each."""
            starts = step * np.arange(count, dtype=np.int64)
            return graph.op("Gather", value, starts[:, None] + np.arange(side), axis=axis)

        n_filters, size, _, channels = self.filters.shape
        height, width = (side - size + 1 for side in self._padded_shape[:2])
        images = graph.op("Pad", images, self.padding * np.array([0, 1, 1, 0] * 2, np.int64))
        patches = windows(windows(images, 2, width, size, 1), 1, height, size, 1)
        patches = graph.op("Transpose", patches, perm=[0, 1, 3, 2, 4, 5])
        maps = graph.op(
            "Gemm",
            graph.reshape(patches, size * size * channels),
            graph.real(self.filters.reshape(n_filters, -1)),
            graph.real(self.bias),
            transB=1,
        )
        pooled = graph.reshape(graph.op("Relu", maps), height, width, n_filters)
        for axis, count in enumerate(self.output_shape[:2], start=1):
            pooled = windows(pooled, axis, count, self.window, self.stride)
            pooled = graph.op("ReduceMean", pooled, axes=[axis + 1], keepdims=0)
        return pooled

    def to_c(self, source: CSource, inputs: Vector) -> Vector:
        real, (height, width, channels) = source.precision, self.image_shape
        rows, columns, n_filters = self.output_shape
        cell, cells_down, cells_across = self._cells
        if self.byte_scale is None:
            feature, scale = "real_feature", source.real(np.full(n_filters, self.window**-2.0))
        else:
            feature, scale = "byte_feature", self.byte_scale
        pixels = source.as_bytes_or_reals(inputs)
        features = source.result(pixels, "uint8" if self.gives_bytes else real, self.n_outputs)
        if source.is_small:
            template, weights = "small/convolution", self.filters
            scratch = [
                source.buffer("patch", real, self.filters[0].size),
                source.buffer("cells", real, self.window // cell * cells_across * n_filters),
            ]
        else:
            template, weights = "convolution", source.real(self.filters.transpose(1, 2, 3, 0))
            scratch = [
                source.buffer("padded", real, math.prod(self._padded_shape)),
                source.buffer("is_live", "uint8", self._padded_shape[0] * cells_across),
                source.buffer("responses", real, cell * n_filters),
                source.buffer("cells", real, cells_down * cells_across * n_filters),
            ]
        source.call(
            template,
            pixels,
            *scratch,
            features,
            **source.reading(pixels),
            output=c_type(features.dtype),
            height=height,
            width=width,
            channels=channels,
            padding=self.padding,
            n_filters=n_filters,
            size=self.size,
            weight=c_type(weights.dtype),
            weights=weights,
            bias=source.real(self.bias),
            cell=cell,
            cells_down=cells_down,
            cells_across=cells_across,
            window=self.window // cell,
            stride=self.stride // cell,
            rows=rows,
            columns=columns,
            feature=source.define(feature),
            scale=scale,
        )
        return features._replace(is_real=not self.gives_bytes)


def in_quads(filters: Array) -> Array:
    """Each filter's weights as kernels take them on bytes, four at a step.

    Groups of four rows make vertical quads, and the rows that are left make horizontal ones. So a
    5 x 5 filter takes seven steps, where row by row it would take ten.
    """
    n_filters, size = filters.shape[:2]
    rows, n_grouped = filters.reshape(n_filters, size, -1), size - size % 4
    vertical = rows[:, :n_grouped].reshape(n_filters, -1, 4, rows.shape[2]).swapaxes(2, 3)
    horizontal = pad(rows[:, n_grouped:], 4, filters.dtype)
    return np.hstack([quads.reshape(n_filters, -1) for quads in (vertical, horizontal)])


def _doubled(filters: Array, bias: Array, count: int) -> tuple[Array, Array]:
    """Filters one pixel wider: `count` that hold these at the left, and as many at the right."""
    unused = (0, count - len(filters))
    sides = (np.pad(filters, (unused, (0, 0), side, (0, 0))) for side in ((0, 1), (1, 0)))
    return np.concatenate(list(sides)), np.tile(np.pad(bias, unused), 2)
