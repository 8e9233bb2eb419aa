"""Accuracy against latency on images, for srelm's models and for trained networks."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cpuinfo
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import cnn, peers, runtimes
from benchmarks.frontier_plot import TITLES, Point, draw
from benchmarks.harness import IMAGES, calibration_error, race, table, time_each_row, timed
from benchmarks.runtimes import Dense, Runner, fastest_way, time_calls
from srelm import Predictor, SRELMClassifier
from srelm._core.kernel import supported_kernels
from srelm._format.file import read_model
from srelm._model.model import Model
from srelm._typing import Array
from srelm.io import Dataset, load_dataset

PEERS = ("scikit-learn", "onnxruntime", "torch", "hpelm", "scikit-elm")

SEEDS = (0, 1, 2)
# Each model's settings, and whether it gets all the seeds or just fills in the picture.
MODELS: dict[str, list[tuple[dict[str, Any], bool]]] = {
    "mnist": [
        ({}, True),
        ({"early_exit": False}, True),
        ({"n_keep": 256}, False),
        ({"n_keep": 512}, False),
        ({"hidden": "local", "n_keep": 128}, False),
        ({"hidden": "local", "n_keep": 256}, False),
        ({"hidden": "local", "n_keep": 512, "early_exit": True}, True),
    ],
    "fashion-mnist": [
        ({}, True),
        ({"early_exit": False}, False),
        ({"hidden": "local", "n_keep": 512}, False),
    ],
}
CNN, MLP_FLOAT, MLP_INT8 = (
    "CNN, ONNX Runtime",
    "MLP, ONNX Runtime float32",
    "MLP, ONNX Runtime int8",
)
N_ROUNDS = 10
SLOW = 1.0  # seconds for the test rows, past which one run is steady enough


@dataclass(frozen=True)
class Contender:
    """A model of the first seed, with the accuracies of all."""

    name: str
    accuracies: list[float]
    run: Runner
    X: Array  # the test rows, as it takes them
    fit_seconds: float | None = None  # on one thread
    n_bytes: int | None = None
    calibration_error: float | None = None
    model: Model | None = None  # This and the family are of srelm's models alone.
    family: str | None = None


def fit_ours(
    settings: dict[str, Any], seeds: tuple[int, ...], train: Dataset, test: Dataset
) -> Contender:
    model = SRELMClassifier(**settings, image_shape=train.image_shape, n_jobs=1)
    seconds, _ = timed(lambda: model.set_params(random_state=seeds[0]).fit(train.X, train.y))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "m.srelm")
        saved, n_bytes = read_model(path), path.stat().st_size
    accuracies, errors = [], []
    for seed in seeds:
        if seed != seeds[0]:
            model.set_params(random_state=seed, n_jobs=None).fit(train.X, train.y)
        accuracies.append(model.score(test.X, test.y))
        errors.append(calibration_error(model.predict_proba(test.X), test.y))
    options = ", ".join(f"{name}={value!r}" for name, value in settings.items()).replace("'", '"')
    name = f"srelm, `{options}`" if options else "srelm, no options"
    run, error, family = Predictor(saved).predict, float(np.mean(errors)), model.plan_["hidden"]
    return Contender(name, accuracies, run, test.X, seconds, n_bytes, error, saved, family)


def fit_cnn(data: str, train: Dataset, test: Dataset) -> Contender:
    """In the faster of float32 and int8."""
    design = cnn.DESIGNS[data]
    cnn.train(design, train.X[:500], train.y[:500], 0)  # Imports are not part of the time.
    fits = [timed(lambda seed=seed: cnn.train(design, train.X, train.y, seed)) for seed in SEEDS]
    graphs = [cnn.float_graph(parameters) for _, parameters in fits]

    def seconds_for(graph: Any) -> float:
        run = fastest_way(runtimes.in_onnx_runtime(graph, 1), test.X)
        return min(time_calls(run, itertools.repeat(test.X), 0.5))

    if seconds_for(cnn.int8_graph(graphs[0], train.X[:1_000])) < seconds_for(graphs[0]):
        graphs = [cnn.int8_graph(graph, train.X[:1_000]) for graph in graphs]
    runners = [runtimes.in_onnx_runtime(graph, 1) for graph in graphs]
    accuracies = [np.mean(run(test.X) == test.y) for run in runners]
    seconds = float(np.median([seconds for seconds, _ in fits]))
    return Contender(CNN, accuracies, runners[0], test.X, seconds, graphs[0].ByteSize())


def fit_other_peers(train: Dataset, test: Dataset) -> Iterator[Contender]:
    pixels, networks = peers.pixels(test.X), []
    for seed in SEEDS:
        mlp = peers.PEERS["MLP"]().set_params(random_state=seed).fit(peers.pixels(train.X), train.y)
        (weights, coef), (bias, intercept) = mlp.coefs_, mlp.intercepts_
        networks.append(Dense(weights, np.ones_like(bias), bias, "relu", coef, intercept))
    forms = {
        MLP_FLOAT: ([runtimes.float_graph(each, pixels.dtype) for each in networks], pixels),
        MLP_INT8: ([runtimes.int8_graph(for_bytes(each)) for each in networks], test.X),
    }
    for name, (graphs, X) in forms.items():
        runners = [runtimes.in_onnx_runtime(graph, 1) for graph in graphs]
        yield Contender(name, [np.mean(run(X) == test.y) for run in runners], runners[0], X)
    for name in [name for name in peers.PEERS if name != "MLP"]:
        yield Contender(name, [], peers.fitted_on_mnist(name).predict, pixels)


def for_bytes(network: Dense) -> Dense:
    """A network of pixels in 0..1 as one of bytes, with each node's weights rounded to int8."""
    step = np.maximum(np.abs(network.weights).max(axis=0) / 127, 1e-20)
    return replace(
        network, weights=np.rint(network.weights / step).astype(np.int8), gain=step / 255
    )


def measure(contenders: list[Contender], y: Array) -> list[tuple[Point, float]]:
    """Each one's point, and the 99th percentile of its single rows. The quick ones take turns."""
    batches, singles, quick = {}, {}, {}
    for each in contenders:
        seconds, labels = timed(lambda each=each: each.run(each.X))
        each.accuracies[:] = each.accuracies or [np.mean(labels == y)]
        if seconds > SLOW:
            batches[each.name], singles[each.name] = (
                [seconds],
                time_each_row(each.run, each.X[:200]),
            )
        else:
            batches[each.name], singles[each.name] = [], []
            quick[each.name] = each, each.run if each.model else fastest_way(each.run, each.X)
    for rows in np.array_split(np.arange(len(y)), N_ROUNDS):
        for name, (each, whole) in quick.items():
            batches[name].append(np.median(time_calls(whole, itertools.repeat(each.X), 0.05)))
        for name, (each, _) in quick.items():
            singles[name] += time_each_row(each.run, each.X[rows])

    results = []
    for each in contenders:
        has_exits = bool(each.model and len(each.model.network.exits) > 1)
        accuracy = 100 * np.mean(each.accuracies)
        in_batch, alone = (
            1e6 * np.median(batches[each.name]) / len(y),
            1e6 * np.array(singles[each.name]),
        )
        point = Point(each.name, each.family, has_exits, accuracy, in_batch, alone.mean())
        results.append((point, np.percentile(alone, 99)))
    return results


def tabulate(data: str, contenders: list[Contender], results: list[tuple[Point, float]]) -> str:
    network = next(point for point, _ in results if point.name == CNN)

    def cell(microseconds: float, theirs: float) -> str:
        digits = 2 if microseconds < 10 else 1 if microseconds < 100 else 0
        ratio = f" **{theirs / microseconds:.2f}x**" if theirs > microseconds / 10 else ""
        return f"{microseconds:,.{digits}f}{ratio}"

    rows = [
        [
            each.name,
            f"{point.accuracy:.2f}" + ("" if len(each.accuracies) > 1 else " (one seed)"),
            cell(point.in_batch, network.in_batch),
            cell(point.alone, network.alone),
            f"{p99:,.1f}",
            f"{each.fit_seconds:.1f}" if each.fit_seconds else "",
            f"{each.n_bytes / 1e6:.2f}" if each.n_bytes else "",
            f"{each.calibration_error:.2%}" if each.calibration_error else "",
        ]
        for each, (point, p99) in zip(contenders, results, strict=True)
    ]
    header = ["Accuracy, %", "µs a row, of 10,000", "One row, µs", "p99", "Fit, s", "MB"]
    return table([TITLES[data], *header, "Calibration error"], rows)


def by_kernel(contenders: list[Contender]) -> str:
    """The first two models on each of this CPU's kernels. The CNN keeps all that the CPU has."""
    network = next(each for each in contenders if each.name == CNN)
    X, kernels = network.X, [name for name in supported_kernels() if name != "portable"]
    runs = [fastest_way(network.run, X)]
    for kernel, each in itertools.product(kernels, contenders[:2]):
        assert each.model
        with mock.patch.dict(os.environ, SRELM_KERNEL=kernel):
            runs.append(Predictor(each.model).predict)
    theirs, *ours = race([partial(run, X) for run in runs], 0.5)
    cells = [f"{1e6 * seconds / len(X):.2f} **{theirs / seconds:.2f}x**" for seconds in ours]
    if "avx_vnni" not in cpuinfo.get_cpu_info()["flags"]:  # The build has -DSRELM_EVEX.
        notes = {"avx_vnni": ", in AVX-512's encoding"}
    else:
        notes = {}
    return table(
        ["MNIST, µs a row of 10,000", *(each.name for each in contenders[:2])],
        ([f"`{k}`{notes.get(k, '')}", *cells[2 * i : 2 * i + 2]] for i, k in enumerate(kernels)),
    )


def against_the_mlp(points: list[Point]) -> str:
    mlp = next(point for point in points if point.name == MLP_INT8)
    ours = next(point for point in points if point.family == "local" and point.has_exits)
    return (
        f"On 10,000 rows, the `local` model with exits runs at {mlp.in_batch / ours.in_batch:.2f}x "
        f"the speed of the int8 MLP, at {ours.accuracy:.2f}% against {mlp.accuracy:.2f}%."
    )


def run() -> str:
    points, parts = {}, ["![Accuracy against latency](images/frontier.png)"]
    for data, models in MODELS.items():
        train, test = load_dataset(data), load_dataset(data, "test")
        contenders = [
            fit_ours(settings, SEEDS if all_seeds else SEEDS[:1], train, test)
            for settings, all_seeds in models
        ]
        contenders.append(fit_cnn(data, train, test))
        if data == "mnist":
            contenders += fit_other_peers(train, test)
        with threadpool_limits(1):
            results = measure(contenders, test.y)
            points[data] = [point for point, _ in results]
            parts.append(tabulate(data, contenders, results))
            if data == "mnist":
                parts += [against_the_mlp(points[data]), by_kernel(contenders)]
    draw(points, IMAGES / "frontier.png")
    return "\n\n".join(parts)
