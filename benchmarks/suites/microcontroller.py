"""Accuracy against flash on an emulated Cortex-M4, beside emlearn and BitNetMCU."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import emlearn
import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from benchmarks import firmware
from benchmarks.harness import IMAGES, table
from benchmarks.signals import Split, activities
from benchmarks.suites.mixed import read
from srelm import Predictor, SRELMClassifier
from srelm._export.c import footprint
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("emlearn", "scikit-learn")
MAX_RAM, N_RUN = 4_000, 200
BUDGETS = {"MNIST": (8, 16, 32), "Activities": (8, 16, 32), "adult": (8, 16)}  # kB
FORESTS, UNITS = ((10, 50), (20, 120)), (8, 32)  # trees and their leaves; of an MLP
BITNETMCU = (3.2, 98.92), (11, 99.55)  # as published: kB of weights alone, and accuracy
PEER = """#include "peer.h"
int label(const {item} *row) {{ return peer_predict(row, {n}); }}
"""


class Point(NamedTuple):
    name: str
    flash: int
    score: float
    more: tuple[str, ...] = ("",) * 4


def score(model: Any, X: Any, y: Array) -> float:
    if len(model.classes_) == 2:
        return 100 * roc_auc_score(y, model.predict_proba(X)[:, 1])
    return 100 * model.score(X, y)


def ours(data: Split, kilobytes: int, shape: dict[str, Any], folder: Path) -> Point:
    model = SRELMClassifier(**shape, max_flash=1_000 * kilobytes, max_ram=MAX_RAM, random_state=0)
    model.fit(data.X, data.y).export_c(folder / "model.c")
    rows, intake = data.X_test[:: len(data.y_test) // N_RUN], model._model.table
    rows = intake.encode(rows).astype(np.float32) if intake else np.ascontiguousarray(rows)
    firmware.write_caller(folder, rows.dtype)
    m4, m0 = (firmware.run(folder, "caller.c model.c", rows, board) for board in firmware.BOARDS)
    labels = Predictor(model._model).predict(rows)
    n_changed = sum(np.sum(model.classes_[run.labels] != labels) for run in (m4, m0))
    (flash, ram), stated = (
        firmware.link_model(folder),
        footprint(model._model.without_unread_names(), "float"),
    )
    more = (
        f"{ram + m4.stack:,}",
        f"{stated.flash:,} / {stated.ram:,}",
        f"{m4.instructions.mean() / 1e3:,.0f} / {m0.instructions.mean() / 1e3:,.0f}",
        f"{n_changed} of {2 * len(rows)}",
    )
    return Point(f"srelm, {kilobytes} kB", flash, score(model, data.X_test, data.y_test), more)


def peers(data: Split, folder: Path) -> Iterator[Point]:
    """Scored in Python, and linked with a call of their own. The features' code is not counted."""
    mean, spread = data.X.mean(axis=0), data.X.std(axis=0)
    spread = np.maximum(spread, np.median(spread)) if data.X.dtype == np.uint8 else spread + 1e-9
    X, X_test = ((each - mean) / spread for each in (data.X, data.X_test))
    models: dict[str, Any] = {
        f"emlearn forest, {n} x {leaves} leaves": RandomForestClassifier(n, max_leaf_nodes=leaves)
        for n, leaves in FORESTS
    }
    models |= {f"emlearn MLP, {n} units": MLPClassifier((n,), early_stopping=True) for n in UNITS}
    for name, model in models.items():
        is_forest = isinstance(model, RandomForestClassifier)
        rows, new, item = X, X_test, "int16_t" if is_forest else "float"
        if is_forest:
            rows, new = (
                (1_000 * each).clip(-30_000, 30_000).astype(np.int16) for each in (X, X_test)
            )
        with warnings.catch_warnings(action="ignore"):
            model.set_params(random_state=0).fit(rows, data.y)
        method = "inline" if is_forest else "loadable"
        with chdir(folder):  # emlearn compiles into the working folder.
            converted = emlearn.convert(model, method=method)
        converted.save(file=str(folder / "peer.h"), name="peer")
        (folder / "peer.c").write_text(PEER.format(item=item, n=X.shape[1]))
        options = f"-I{emlearn.includedir} -Wl,--gc-sections,-u,label --specs=nosys.specs"
        yield Point(
            name, firmware.link(folder, "peer.c", options)[0], score(model, new, data.y_test)
        )


def summaries(X: Array) -> Array:
    """What a user of emlearn would compute from each channel of a window."""
    X = X.astype(float)
    return np.hstack([X.mean(2), X.std(2), X.min(2), X.max(2), np.abs(np.diff(X)).mean(2)])


def problems() -> Iterator[tuple[str, Split, Split, dict[str, Any]]]:
    """Each one's name, its rows for srelm and for emlearn, and their shape."""
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    digits = Split(train.X, train.y, test.X, test.y)
    yield "MNIST", digits, digits, {"image_shape": (28, 28)}
    X, y, X_test, y_test = windows = activities()
    yield (
        "Activities",
        windows,
        Split(summaries(X), y, summaries(X_test), y_test),
        {"signal_shape": X.shape[1:]},
    )
    raw, typed, y = read("adult")
    codes = typed.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=0)
    codes = codes.to_numpy(float)
    frames = Split(raw.iloc[train], y[train], raw.iloc[test], y[test])
    yield "adult", frames, Split(codes[train], y[train], codes[test], y[test]), {}


def draw(results: dict[str, list[Point]]) -> None:
    figure, axes = plt.subplots(1, len(results), figsize=(12, 3.8), layout="constrained")
    for ax, (name, points) in zip(axes, results.items(), strict=True):
        for family in "srelm", "emlearn forest", "emlearn MLP":
            own = [(p.flash / 1e3, p.score) for p in points if p.name.startswith(family)]
            ax.plot(*zip(*own, strict=True), "o-", label=family)
        ax.set(title=name, xscale="log", xlabel="Flash, kB")
        ax.set_ylabel("AUC, points" if name == "adult" else "Accuracy, %")
        ax.set_xticks([2, 4, 8, 16, 32, 64, 128], [2, 4, 8, 16, 32, 64, 128], minor=False)
        ax.minorticks_off()
        ax.grid(alpha=0.25)
    axes[0].plot(*zip(*BITNETMCU, strict=True), "ks--", label="BitNetMCU, weights alone")
    axes[0].legend(loc="lower right", fontsize=8)
    figure.savefig(IMAGES / "microcontroller.png", dpi=110)


def run() -> str:
    np.seterr(all="warn", under="ignore")  # Importing emlearn makes these raise.
    results, parts = {}, ["![Accuracy against flash](images/microcontroller.png)"]
    header = ["Flash", "RAM", "As stated", "Thousands of instructions, M4 / M0", "Labels changed"]
    with tempfile.TemporaryDirectory() as place:
        for name, data, plain, shape in problems():
            points = [ours(data, kilobytes, shape, Path(place)) for kilobytes in BUDGETS[name]]
            results[name] = points = [*points, *peers(plain, Path(place))]
            rows = [[p.name, f"{p.score:.2f}", f"{p.flash:,}", *p.more] for p in points]
            if name == "adult":
                free = SRELMClassifier(random_state=0).fit(data.X, data.y)
                rows.append(
                    ["srelm, no budget", f"{score(free, data.X_test, data.y_test):.2f}", *[""] * 5]
                )
            parts.append(table([name, "AUC" if name == "adult" else "Accuracy, %", *header], rows))
    draw(results)
    return "\n\n".join(parts)
