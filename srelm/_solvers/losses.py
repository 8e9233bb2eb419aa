"""Losses of a margin m = y * o, for a target y of +1 or -1 and an output o.

Each is scaled to curve no more than squared error does. So ridge regression towards the relaxed
targets `o + y * pull(m)` minimises an upper bound on it, and alpha means the same for all.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit

from srelm._typing import Array


class Loss(ABC):
    reach: float  # the margin beyond which a row all but stops pulling

    @abstractmethod
    def value(self, margins: Array) -> Array: ...

    @abstractmethod
    def pull(self, margins: Array) -> Array:
        """-value' / 2"""

    @abstractmethod
    def curvature(self, pulls: Array) -> Array:
        """value'' / 2, from 0 to 1, at the margins that have these pulls."""


class SquaredHinge(Loss):
    """max(0, 1 - m)^2"""

    reach = 1.0

    def value(self, margins: Array) -> Array:
        return np.square(self.pull(margins))

    def pull(self, margins: Array) -> Array:
        return np.maximum(1 - margins, 0)

    def curvature(self, pulls: Array) -> Array:
        return pulls > 0


class LogLoss(Loss):
    """8 log(1 + exp(-m))"""

    reach = 4.0  # The pull there is 2% of its greatest.

    def value(self, margins: Array) -> Array:
        return 8 * np.logaddexp(0, -margins)

    def pull(self, margins: Array) -> Array:
        return 4 * expit(-margins)

    def curvature(self, pulls: Array) -> Array:
        return pulls * (1 - pulls / 4)


MARGIN_LOSSES: dict[str, Loss] = {"squared_hinge": SquaredHinge(), "log_loss": LogLoss()}
