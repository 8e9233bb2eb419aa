"""The paper's three figures."""

from typing import Any

import numpy as np

from srelm._extras import require
from srelm._paper.experiment import Results
from srelm._paper.protocol import PUBLISHED
from srelm.io import Dataset
from srelm.plots._display import BLUE, ORANGE, tidy
from srelm.plots._gallery import draw_gallery, gallery_inches

COLOURS = {"SVM": "#4d4d4d", "RELM": BLUE, "SRELM": ORANGE}
N_EXAMPLES = 40
COLOUR_RANGE = 12  # points of accuracy below the best


def digits(train: Dataset) -> Any:
    """Figure 1: some of the images."""
    assert train.y is not None and train.image_shape is not None
    figure = _figure(gallery_inches(N_EXAMPLES, n_lines=1), "Figure 1: some training images")
    images = train.X[:N_EXAMPLES].reshape(-1, *train.image_shape) / 255
    draw_gallery(figure.subplots(), images, list(map(str, train.y[:N_EXAMPLES])), "gray")
    return figure


def surfaces(results: Results) -> Any:
    """Figure 2: validation accuracy over each grid, on one scale of colours."""
    figure = _figure((11, 4.2), "Figure 2: validation accuracy at each setting")
    axes = figure.subplots(1, len(results.grids))
    top = 100 * max(grid.accuracy.max() for grid in results.grids.values())
    for ax, (method, grid) in zip(axes, results.grids.items(), strict=True):
        scale = {"vmin": top - COLOUR_RANGE, "vmax": top}
        mesh = ax.pcolormesh(grid.widths, grid.exponents, 100 * grid.accuracy, **scale)
        for label, (exponent, width), marker, colour in (
            ("Best here", grid.best, "o", ORANGE),
            ("The paper's choice", PUBLISHED[method].settings, "X", "white"),
        ):
            style = {"color": colour, "markeredgecolor": "black", "markersize": 8, "clip_on": False}
            ax.plot(width, exponent, marker, label=label, **style)
        ax.set_title(f"{method}: best {grid.accuracy.max():.1%}")
        if method == "SVM":
            ax.set(xlabel=r"$\log_2 \gamma$", ylabel=r"$\log_2 C$")
        else:
            ax.set(xlabel="Nodes, $L$", ylabel=r"$\log_2 \lambda$")
    figure.colorbar(mesh, ax=axes, label="Accuracy, %", extend="min", pad=0.015)
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=2, frameon=False)
    return figure


def runs(results: Results) -> Any:
    """Figure 3: test accuracy in each run."""
    figure = _figure((11, 4.6), "Figure 3: test accuracy in each run, and its mean")
    panels = {
        "At the paper's settings": results.as_published,
        "At the settings found here": results.as_found,
    }
    numbers = np.arange(1, results.protocol.n_runs + 1)
    axes = figure.subplots(1, len(panels), sharey=True)
    for ax, (title, methods) in zip(axes, panels.items(), strict=True):
        for (method, colour), marker in zip(COLOURS.items(), "s^o", strict=True):
            percent = 100 * methods[method].accuracy
            ax.plot(numbers, percent, color=colour, marker=marker, markersize=4.5, label=method)
        means = ", ".join(f"{name} {methods[name].accuracy.mean():.2%}" for name in COLOURS)
        ax.set(title=f"{title}\n{means}", xlabel="Run", xticks=numbers)
        tidy(ax, grid="y")
    axes[0].set_ylabel("Accuracy, %")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _figure(inches: tuple[float, float], title: str) -> Any:
    figure = require("matplotlib.figure", "plot").Figure(inches, dpi=130, layout="constrained")
    figure.suptitle(title)
    return figure
