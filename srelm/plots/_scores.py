"""The held-out scores by which a fit chose its size and alpha."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._extras import require
from srelm._typing import Array
from srelm.plots._display import BLUE, ORANGE, Display, model_of, tidy


@dataclass(eq=False)
class ScoreCurveDisplay(Display):
    """Held-out score against the number of kept nodes, with the chosen point.

    Make one with `from_estimator`.

    Parameters
    ----------
    sizes : ndarray of shape (n_sizes,)
        Numbers of nodes, ascending.
    scores : ndarray of shape (n_sizes,)
        Accuracy, or a loss negated.
    scoring : {"accuracy", "squared_error", "squared_hinge", "log_loss"}
    n_kept : int
        The chosen size.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    sizes: Array
    scores: Array
    scoring: str
    n_kept: int

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the `validation_scores_` of a fitted or loaded estimator, in `ax` if given."""
        scores = _scores_of(estimator, "validation_scores_")
        scored = np.flatnonzero(np.isfinite(scores))
        return cls(scored + 1, scores[scored], estimator.scoring_, estimator.n_hidden_).plot(ax)

    def _draw(self, ax: Any) -> None:
        values, label = _as_shown(self.scores, self.scoring)
        chosen = np.interp(self.n_kept, self.sizes, values)
        ax.plot(self.sizes, values, color=BLUE, marker="." if len(values) < 40 else None)
        worth = f"{chosen:.2f}%" if self.scoring == "accuracy" else _brief(chosen)
        note = f"Chosen: {self.n_kept:,} of {self.sizes[-1]:,}, at {worth}"
        ax.plot(self.n_kept, chosen, "o", color=ORANGE, markersize=8, label=note)
        ax.set(title="Score by the number of nodes", ylabel=label)
        _label_sizes(ax)
        ax.legend(loc="best")
        tidy(ax)

        # The error can spike where there are as many nodes as rows, and would flatten the rest.
        in_view = _in_view(self.sizes, self.n_kept)
        near = values[in_view]
        top = near.max() if self.scoring == "accuracy" else min(near.max(), 3 * near[0])
        if margin := 0.06 * (top - near.min()):
            ax.set_ylim(near.min() - margin, top + margin)
            ax.set_xlim(self.sizes[in_view][0] / 1.15, self.sizes[-1] * 1.15)


@dataclass(eq=False)
class ScoreSurfaceDisplay(Display):
    """Held-out score at each alpha and number of nodes, with the chosen point.

    Make one with `from_estimator`.

    Parameters
    ----------
    alphas : ndarray of shape (n_alphas,)
    sizes : ndarray of shape (n_sizes,)
        Numbers of nodes, ascending.
    scores : ndarray of shape (n_alphas, n_sizes)
        Accuracy, or a loss negated.
    scoring : {"accuracy", "squared_error", "squared_hinge", "log_loss"}
    alpha : float
        The chosen alpha.
    n_kept : int
        The chosen size.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    alphas: Array
    sizes: Array
    scores: Array
    scoring: str
    alpha: float
    n_kept: int

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the `score_surface_` of a fitted or loaded estimator, in `ax` if given."""
        scores = _scores_of(estimator, "score_surface_")
        alphas, rows = np.unique(estimator.alphas_, return_index=True)
        scored = np.isfinite(scores).any(axis=0)
        grid = alphas, estimator.sizes_[scored], scores[rows][:, scored]
        return cls(*grid, estimator.scoring_, estimator.alpha_, estimator.n_hidden_).plot(ax)

    def _draw(self, ax: Any) -> None:
        in_view = _in_view(self.sizes, self.n_kept)
        values, label = _as_shown(self.scores[:, in_view], self.scoring)
        # Colours are spent on the better scores, between which the choice lies.
        if self.scoring == "accuracy":
            scale, extend = {"vmin": np.nanquantile(values, 0.25), "cmap": "viridis"}, "min"
        else:
            worst = min(np.nanquantile(values, 0.75), 2 * np.nanmin(values))
            scale, extend = {"vmax": worst, "cmap": "viridis_r"}, "max"
        edges = _edges(self.sizes[in_view]), _edges(self.alphas)
        mesh = ax.pcolormesh(*edges, values, rasterized=True, **scale)
        ax.figure.colorbar(mesh, ax=ax, label=label, extend=extend)
        note = f"Chosen: alpha {_brief(self.alpha)}, size {self.n_kept:,}"
        style = {"color": ORANGE, "markeredgecolor": "white", "markersize": 9, "clip_on": False}
        ax.plot(self.n_kept, self.alpha, "o", label=note, **style)
        ax.set(title="Score by alpha and the number of nodes", ylabel="alpha", yscale="log")
        if len(self.alphas) <= 12:
            ax.set_yticks(self.alphas, map(_brief, self.alphas))
        _label_sizes(ax)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), frameon=False)


def _scores_of(estimator: Any, name: str) -> Array:
    model_of(estimator)
    scores = getattr(estimator, name)
    if not np.isfinite(scores).any():
        raise ValueError(
            "The model has no held-out scores, since its fit held no rows out. "
            "Fit it on more rows, or give X_val and y_val."
        )
    return scores


def _as_shown(scores: Array, scoring: str) -> tuple[Array, str]:
    if scoring == "accuracy":
        return 100 * scores, "Held-out accuracy, %"
    return -scores, f"Held-out {scoring.replace('_', ' ')} (lower is better)"


def _in_view(sizes: Array, n_kept: int) -> Array:
    """Far below the chosen size, scores are so poor that they would hide all other differences."""
    return sizes >= n_kept / 32


def _brief(value: float) -> str:
    """Four significant digits, with an exponent only where the number would be long."""
    return f"{float(f'{value:.4g}'):,g}"


def _label_sizes(ax: Any) -> None:
    ticker = require("matplotlib.ticker", "plot")
    ax.set(xlabel="Nodes kept", xscale="log")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.minorticks_off()


def _edges(centres: Array) -> Array:
    """The borders of cells around these points of a logarithmic axis."""
    logs = np.log(centres)
    if len(logs) == 1:
        return centres * np.array([0.7, 1 / 0.7])
    mirrored = np.pad(logs, 1, "reflect", reflect_type="odd")
    return np.exp((mirrored[:-1] + mirrored[1:]) / 2)
