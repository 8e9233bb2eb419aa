"""Which channels and time scales a model of signals goes by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._network.time_scales import filter_importances, name_scale
from srelm._typing import Array
from srelm.plots._display import Display, model_of, shorten

MAX_CHANNELS = 30  # whose names must stay legible


@dataclass(eq=False)
class TimeScaleDisplay(Display):
    """Each channel's and time scale's share of the readout's weights.

    Make one with `from_estimator`.

    Parameters
    ----------
    shares : ndarray of shape (channels, n_scales)
        The first scale is that of single samples, and each of the others twice the one before.
    channel_names : sequence of str

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    shares: Array
    channel_names: Sequence[str]

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a fitted or loaded estimator of signals, in `ax` if given."""
        if not (model := model_of(estimator)).signal_shape:
            raise ValueError("Only a model with a signal_shape has time scales.")
        return cls(filter_importances(model.network), model.channel_names).plot(ax)

    def _inches(self) -> tuple[float, float]:
        return 8.0, max(3.0, 1.6 + 0.3 * min(len(self.shares), MAX_CHANNELS))

    def _draw(self, ax: Any) -> None:
        shown = np.sort(np.argsort(-self.shares.sum(axis=1), kind="stable")[:MAX_CHANNELS])
        image = ax.imshow(100 * self.shares[shown], "Blues", vmin=0, aspect="auto")
        ax.figure.colorbar(image, ax=ax, label="Share of the weights, %")
        scales = range(self.shares.shape[1])
        ax.set_xticks(
            scales, [name_scale(k).replace(" to ", "\nto ") for k in scales], fontsize=8.5
        )
        ax.set_yticks(range(len(shown)), [shorten(self.channel_names[c]) for c in shown])
        ax.set(title="What the model goes by", xlabel="Samples that a filter spans")
