"""What a classifier's accuracy costs in rows that it declines."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._typing import Array
from srelm.plots._display import BLUE, Display, model_of, tidy


@dataclass(eq=False)
class AcceptanceDisplay(Display):
    """The share of held-out rows that `classify` accepts, against its `max_error`.

    Make one with `from_estimator`.

    Parameters
    ----------
    error_rates : ndarray of shape (n_thresholds,)
        Ascending.
    shares : ndarray of shape (n_thresholds,)

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    error_rates: Array
    shares: Array

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the thresholds of a fitted or loaded classifier, in `ax` if given."""
        if (acceptance := model_of(estimator).head.acceptance) is None:
            raise ValueError("The model has no thresholds, which need classes and held-out rows.")
        return cls(acceptance.error_rates, acceptance.shares).plot(ax)

    def _draw(self, ax: Any) -> None:
        rates = 100 * np.r_[self.error_rates, min(1, 2 * self.error_rates[-1])]
        ax.step(rates, 100 * np.r_[self.shares, self.shares[-1]], where="post", color=BLUE)
        ax.set(title="Rows accepted, by the errors allowed", xscale="log")
        ax.set(xlabel="max_error, %", ylabel="Held-out rows accepted, %")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
        tidy(ax)
