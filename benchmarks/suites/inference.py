"""Latency of one network, 784 -> 1024 -> 10, in srelm, NumPy and ONNX Runtime."""

import itertools
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import runtimes
from benchmarks.harness import table, timed
from benchmarks.runtimes import Dense, Runner, fastest_way, time_calls
from srelm import Predictor, RELMClassifier
from srelm._core.kernel import current_kernel
from srelm._export.onnx import to_onnx
from srelm._model.model import Model
from srelm._network import Convolution
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("onnxruntime",)
PAGE = "timings.md"

BATCHES = (1, 3, 16, 64, 1_024, 10_000)
RUNNERS = ("srelm", "NumPy float64", "NumPy float32", "ONNX Runtime float32", "ONNX Runtime int8")
N_ROUNDS, SECONDS_A_ROUND = 3, 0.03
BENCHMARKS = Path(__file__).parents[1]


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    X: Array
    threads: tuple[int, ...] = (1,)


def make_cases() -> list[Case]:
    train, pixels = load_dataset("mnist"), load_dataset("mnist", "test").X

    def fit(hidden: str, activation: str, as_reals: bool) -> Model:
        X, y = train.X[:2_000], train.y[:2_000]
        settings = {"hidden": hidden, "activation": activation, "image_shape": train.image_shape}
        classifier = RELMClassifier(n_hidden=1_024, random_state=0, **settings)
        return classifier.fit(reals(X) if as_reals else X, y)._model

    def reals(X: Array) -> Array:
        return X / np.float32(255)

    dense, relu = fit("gaussian", "relu", False), fit("gaussian", "relu", True)
    no_zeros = np.maximum(pixels, 1)
    return [
        Case("uint8, dense", dense, pixels, (1, 2)),
        Case("uint8, dense, no zeros", dense, no_zeros),
        Case("uint8, local", fit("local", "relu", False), pixels, (1, 2)),
        Case("float32", relu, reals(pixels)),
        Case("float32, no zeros", relu, reals(no_zeros), (1, 2)),
        Case("float32, sigmoid", fit("gaussian", "sigmoid", True), reals(pixels)),
        Case("uint8, conv", fit("conv", "relu", False), pixels),
    ]


def make_runners(case: Case, n_threads: int) -> dict[str, Runner]:
    if any(isinstance(stage, Convolution) for stage in case.model.network.layer.stages):
        exported = runtimes.in_onnx_runtime(to_onnx(case.model), n_threads, "prediction")
        return {
            "srelm": Predictor(case.model, n_threads).predict,
            "ONNX Runtime float32": lambda X: exported(X.astype(np.float32)),
        }
    network = Dense.of(case.model.network)
    graphs = [runtimes.float_graph(network, case.X.dtype)]
    if case.X.dtype == np.uint8:
        graphs.append(runtimes.int8_graph(network))
    runners = [
        Predictor(case.model, n_threads).predict,
        runtimes.in_numpy(network, "float64"),
        runtimes.in_numpy(network, "float32"),
        *(runtimes.in_onnx_runtime(graph, n_threads) for graph in graphs),
    ]
    return dict(zip(RUNNERS, runners, strict=False))


def measure(runners: dict[str, Runner], X: Array, n_rows: int, n_threads: int) -> dict[str, Array]:
    """The median and 99th percentile of each runner, in microseconds. They take turns."""
    batches = [X[start : start + n_rows] for start in range(0, len(X) - n_rows + 1, n_rows)]
    if n_rows == len(X):
        runners = {
            name: run if name == "srelm" else fastest_way(run, X) for name, run in runners.items()
        }
    feeds = {name: itertools.cycle(batches) for name in runners}
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(N_ROUNDS):
        for name, run in runners.items():
            if n_threads > 1:
                time.sleep(0.05)  # The last runner's idle threads spin for a while.
            if n_rows < len(X):
                run(batches[-1])  # The last runner's weights are in the cache.
            seconds[name] += time_calls(run, feeds[name], SECONDS_A_ROUND)
    return {name: 1e6 * np.percentile(times, [50, 99]) for name, times in seconds.items()}


def peak_rates() -> tuple[float, float]:
    """Multiply-adds a second that one core can do at best, in float32 and in bytes."""
    source = current_kernel().name.removesuffix("_vnni").removesuffix("_dot")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "peak"
        flags = ["-O2", "-march=native", f"-I{BENCHMARKS.parent / 'srelm/_core/kernels'}"]
        flags += [f'-DKERNEL_SOURCE="{source}.c"', "-DSRELM_BITS=32", "-DSRELM_ROUTINES=unused"]
        flags += ["-DSRELM_VNNI"] * current_kernel().name.endswith("_vnni")
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, BENCHMARKS / "peak.c", "-o", program, "-lm"], check=True)
        reals, bytes_ = map(float, subprocess.check_output([program]).split())
    return reals, bytes_


def gain_from_two_threads(case: Case) -> float:
    """On all rows. The two take turns, as a machine's speed drifts."""
    predictors = [Predictor(case.model, n_threads) for n_threads in (1, 2)]
    seconds = [[timed(partial(p.predict, case.X))[0] for p in predictors] for _ in range(15)]
    one, two = np.median(seconds, axis=0)
    return one / two


def describe_efficiency(
    cases: list[Case], results: dict[tuple[str, int, int], dict[str, Array]]
) -> str:
    reals, bytes_ = peak_rates()
    projection, readout = 784 * 1_024, 1_024 * 10

    def share(name: str, rate: float) -> float:
        least = 10_000 * (projection / rate + readout / reals)
        return 1e6 * least / results[name, 1, 10_000]["srelm"][0]

    speedups = [
        f"{gain_from_two_threads(case):.2f}x ({case.name})" for case in cases if 2 in case.threads
    ]
    return (
        f"One core peaks at {bytes_ / 1e9:.0f} billion multiply-adds a second on bytes and "
        f"{reals / 1e9:.0f} billion in float32. With no zeros to skip, `predict` on 10,000 rows "
        f"runs at {share('uint8, dense, no zeros', bytes_):.0%} of that peak on bytes and "
        f"{share('float32, no zeros', reals):.0%} in float32. "
        f"At 10,000 rows, two threads against one give {', '.join(speedups)}."
    )


def format_row(name: str, n_rows: int, times: dict[str, Array]) -> list[str]:
    def cell(runner: str) -> str:
        if runner not in times:
            return ""
        median, p99 = (f"{t:,.0f}" if t >= 100 else f"{t:.1f}" for t in times[runner])
        ratio = "" if runner == "srelm" else f" **{times[runner][0] / times['srelm'][0]:.2f}x**"
        return f"{median} / {p99}{ratio}"

    return [name if n_rows == 1 else "", f"{n_rows:,}", *map(cell, RUNNERS)]


def run() -> str:
    cases, results = make_cases(), {}
    for case in cases:
        for n_threads in case.threads:
            runners = make_runners(case, n_threads)
            ours, *others = (runner(case.X[:2_000]) for runner in runners.values())
            assert all(np.mean(labels == ours) >= 0.999 for labels in others), (
                "The networks differ."
            )
            with threadpool_limits(n_threads):
                for n_rows in BATCHES:
                    results[case.name, n_threads, n_rows] = measure(
                        runners, case.X, n_rows, n_threads
                    )

    parts = []
    for wanted, title in ((1, "One thread"), (2, "Two threads")):
        rows = [
            format_row(name, n_rows, times)
            for (name, n_threads, n_rows), times in results.items()
            if n_threads == wanted
        ]
        parts += [f"{title}:", table(["Case", "Rows", *RUNNERS], rows)]
    return "\n\n".join([*parts, describe_efficiency(cases, results)])
