"""Accuracy against latency on MNIST, for srelm's sizes and kinds and for other classifiers."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from threadpoolctl import threadpool_limits

from benchmarks import peers, runtimes
from benchmarks.harness import IMAGES, table, timed
from benchmarks.runtimes import Dense, Runner, faster_way, time_calls
from srelm import Predictor, RELMClassifier, SRELMClassifier
from srelm._typing import Array
from srelm.io import Dataset, load_dataset

PEERS = ("scikit-learn", "onnxruntime", "hpelm", "scikit-elm")

MODELS = [
    *(SRELMClassifier(hidden="local", n_keep=n) for n in (250, 1_000, 1_500, 2_000, 3_000)),
    *(SRELMClassifier(hidden="gaussian", n_hidden=4_000, n_keep=size) for size in (250, 1_000)),
    RELMClassifier(hidden="gaussian", n_hidden=4_000),
    *(RELMClassifier(hidden="conv", n_hidden=size) for size in (1_000, 2_500, 6_000)),
]
MLP_FLOAT, MLP_INT8 = "MLP, ONNX Runtime float32", "MLP, ONNX Runtime int8"
GOAL = 98.2
COLOURS = {"local": "#0072b2", "conv": "#d55e00", "gaussian": "#009e73"}
PEER_MARKERS = "s^vDPX*"


@dataclass(frozen=True)
class Point:
    name: str
    n_nodes: int | None  # of srelm's models alone
    accuracy: float  # in percent
    in_batch: float  # microseconds for each row
    alone: float


def measure(name: str, n_nodes: int | None, run: Runner, X: Array, y: Array) -> Point:
    with threadpool_limits(1):
        seconds, labels = timed(lambda: run(X))
        if seconds < 5:  # Slower runs are steady as they are.
            whole = run if n_nodes else faster_way(run, X)
            seconds = np.median(time_calls(whole, itertools.repeat(X), seconds=1))
        alone = np.median(time_calls(run, itertools.cycle(X[:, None]), seconds=0.5))
    return Point(name, n_nodes, 100 * np.mean(labels == y), 1e6 * seconds / len(X), 1e6 * alone)


def measure_ours(train: Dataset, test: Dataset) -> Iterator[Point]:
    for template in MODELS:
        settings = {**template.get_params(), "image_shape": train.image_shape, "random_state": 0}
        model = type(template)(**settings).fit(train.X, train.y)
        yield measure(
            model.hidden, model.n_hidden_, Predictor(model._model).predict, test.X, test.y
        )


def measure_peers(test: Dataset) -> Iterator[Point]:
    pixels = peers.pixels(test.X)
    for name in peers.PEERS:
        model = peers.fitted_on_mnist(name)
        yield measure(name, None, model.predict, pixels, test.y)
        if name == "MLP":
            (weights, coef), (bias, intercept) = model.coefs_, model.intercepts_
            network = Dense(weights, np.ones_like(bias), bias, "relu", coef, intercept)
            graph = runtimes.float_graph(network, pixels.dtype)
            yield measure(MLP_FLOAT, None, runtimes.in_onnx_runtime(graph, 1), pixels, test.y)
            graph = runtimes.int8_graph(for_bytes(network))
            yield measure(MLP_INT8, None, runtimes.in_onnx_runtime(graph, 1), test.X, test.y)


def for_bytes(network: Dense) -> Dense:
    """A network of pixels in 0..1 as one of bytes, with each node's weights rounded to int8."""
    step = np.maximum(np.abs(network.weights).max(axis=0) / 127, 1e-20)
    return replace(
        network, weights=np.rint(network.weights / step).astype(np.int8), gain=step / 255
    )


def draw_panel(axes: Any, points: list[Point], latency: str) -> None:
    for kind, colour in COLOURS.items():
        line = [point for point in points if point.name == kind]
        times, accuracies = ([getattr(p, field) for p in line] for field in (latency, "accuracy"))
        axes.plot(times, accuracies, "o-", color=colour, markersize=5, label=f"srelm, {kind} nodes")
    others = [point for point in points if not point.n_nodes]
    for point, marker in zip(others, PEER_MARKERS, strict=True):
        style = {"color": "0.15", "markersize": 8, "markerfacecolor": "0.75", "label": point.name}
        axes.plot(getattr(point, latency), point.accuracy, marker, **style)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)


def draw(points: list[Point], path: Path) -> None:
    figure = Figure((11.5, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    draw_panel(left, points, "in_batch")
    draw_panel(right, points, "alone")
    left.set(xlabel="Microseconds for each row, in a batch of 10,000", ylabel="Test accuracy, %")
    right.set(xlabel="Microseconds for a single row")
    figure.legend(handles=left.lines, loc="outside right center", frameon=False)
    figure.suptitle("MNIST on one thread: up and to the left is better")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)


def verdict(points: list[Point]) -> str:
    accurate = [point for point in points if point.n_nodes and round(point.accuracy, 2) >= GOAL]
    if not accurate:
        return f"None of srelm's models here reaches {GOAL}%."
    ours = min(accurate, key=lambda point: point.in_batch)
    single, int8 = (
        next(point.in_batch for point in points if point.name == name) / ours.in_batch
        for name in (MLP_FLOAT, MLP_INT8)
    )
    return (
        f"The fastest of these srelm models with {GOAL}% or more has {ours.n_nodes:,} "
        f"`{ours.name}` nodes. On 10,000 rows it runs at {single:.2f}x the speed of the MLP in "
        f"ONNX Runtime float32, and {int8:.2f}x that of its int8 form."
    )


def run() -> str:
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    points = [*measure_ours(train, test), *measure_peers(test)]
    draw(points, IMAGES / "frontier.png")
    rows = [
        [
            f"srelm, {point.n_nodes:,} `{point.name}` nodes" if point.n_nodes else point.name,
            f"{point.accuracy:.2f}",
            f"{10 * point.in_batch:,.1f}",
            f"{point.alone:,.1f}",
        ]
        for point in points
    ]
    header = ["Model", "Accuracy, %", "10,000 rows, ms", "One row, µs"]
    picture = "![Accuracy against latency on MNIST](images/frontier.png)"
    return "\n\n".join([picture, table(header, rows), verdict(points)])
