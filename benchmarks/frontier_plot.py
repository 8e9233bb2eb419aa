"""The picture of accuracy against latency."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

COLOURS = {"local": "#0072b2", "conv": "#d55e00"}
PEER_MARKERS = "*s^vDPX<"
TITLES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST"}


@dataclass(frozen=True)
class Point:
    name: str
    family: str | None  # of srelm's models alone
    has_exits: bool
    accuracy: float  # in percent
    in_batch: float  # microseconds for each row
    alone: float


def draw_panel(axes: Any, points: list[Point], latency: str, markers: dict[str, str]) -> None:
    for family, colour in COLOURS.items():
        for has_exits, style in (False, "o-"), (True, "D"):
            line = [p for p in points if (p.family, p.has_exits) == (family, has_exits)]
            line.sort(key=lambda point: point.in_batch)
            label = f"srelm, {family} nodes{', early exit' if has_exits else ''}"
            face = "white" if has_exits else colour
            if line:
                xy = [getattr(p, latency) for p in line], [p.accuracy for p in line]
                axes.plot(*xy, style, color=colour, mfc=face, ms=6, label=label)
    for point in (point for point in points if not point.family):
        marker = markers[point.name]
        style = {"color": "0.15", "ms": 13 if marker == "*" else 7, "mfc": "0.75"}
        axes.plot(getattr(point, latency), point.accuracy, marker, label=point.name, **style)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: dict[str, list[Point]], path: Path) -> None:
    figure = Figure((11.5, 7), layout="constrained")
    grid = figure.subplots(len(results), 2, sharey="row", sharex="col")
    peers = dict.fromkeys(p.name for points in results.values() for p in points if not p.family)
    markers = dict(zip(peers, PEER_MARKERS, strict=False))
    for (left, right), (data, points) in zip(grid, results.items(), strict=True):
        draw_panel(left, points, "in_batch", markers)
        draw_panel(right, points, "alone", markers)
        left.set(ylabel=f"Test accuracy on {TITLES[data]}, %")
    left.set(xlabel="Microseconds for each row, in a batch of 10,000")
    right.set(xlabel="Microseconds for a single row")
    figure.legend(handles=grid[0, 0].lines, loc="outside right center", frameon=False)
    figure.suptitle("On one thread: up and to the left is better")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
