"""What all displays share."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from srelm._estimators.base import BaseELM
from srelm._extras import require
from srelm._format.labels import printable
from srelm._model.model import Model

BLUE, ORANGE, GREY = "#1f6fb2", "#d9541e", "#a6a6a6"
MAX_NAME = 24  # characters of a column's or a class's name


class Display(ABC):
    ax_: Any
    figure_: Any

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture, and keep its axes as `ax_` and its figure as `figure_`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.
        """
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(figsize=self._inches(), layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _inches(self) -> tuple[float, float]:
        return 7.0, 4.2

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def model_of(estimator: Any) -> Model:
    if not isinstance(estimator, BaseELM):
        raise TypeError(
            f"estimator must be one of srelm's classifiers or regressors, not "
            f"{type(estimator).__name__}. Read a model file with srelm.load, and of a pipeline "
            "pass the last step."
        )
    check_is_fitted(estimator)
    return estimator._model


def check_count(name: str, count: int) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{name} must be a positive integer, not {count!r}.")


def shorten(name: object, width: int = MAX_NAME) -> str:
    """A user's text as a label: cut to length, printable, and never read as a formula."""
    text = printable(str(name)[: width + 1])
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def tidy(ax: Any, grid: str = "both") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, alpha=0.25)
    ax.set_axisbelow(True)
