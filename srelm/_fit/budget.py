"""Hold a fit to a budget, by writing out the C of its candidates and adding up what that takes."""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np

from srelm._data.task import Task
from srelm._encoding.intake import TableIntake
from srelm._export.c import footprint
from srelm._fit.calibration import Calibration
from srelm._fit.settings import Settings
from srelm._model.acceptance import Acceptance
from srelm._model.budget import Budget, Footprint
from srelm._model.model import Model
from srelm._model.ranges import Ranges
from srelm._network import Layer, Network
from srelm._network.exits import in_byte_steps
from srelm._serving.floats import check_floats, check_inputs
from srelm._typing import Array

N_THRESHOLDS = 20  # that a model with a budget keeps
SLACK = 32  # bytes, by which the code and the alignment of one node may pass those of another


class OverBudget(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Purse:
    settings: Settings
    task: Task
    ranges: Ranges | None

    @property
    def _budget(self) -> Budget:
        assert self.settings.budget
        return self.settings.budget

    def costs(self, layer: Layer) -> Array:
        """The bytes of flash that each node adds, with its readout."""
        n_outputs = self.task.n_outputs
        readout = n_outputs + 4 if self.task.has_signs and n_outputs > 1 else 4 * n_outputs
        return layer.node_flash + float(readout)

    def ceiling(self, layer: Layer) -> int:
        """No more nodes than this can fit."""
        totals = np.sort(self.costs(layer)).cumsum()
        return max(1, int(totals.searchsorted(self._budget.flash or np.inf, side="right")))

    def most(self, layer: Layer, nodes: Array) -> int:
        """How many of these nodes fit, from the first and by whole filters. It is never none."""
        units = layer.shared_units
        whole = 1 if units is None else int(np.bincount(units).max())
        totals = self.costs(layer)[nodes].cumsum()
        limit = int(totals.searchsorted(self._budget.flash or np.inf, side="right"))
        sizes = [*range(whole, limit, whole), max(limit, min(whole, len(nodes)))]

        def is_over(size: int) -> bool:
            return not self._budget.allows(self._needs(layer.take(nodes[:size])))

        return sizes[max(0, bisect_right(sizes, False, key=is_over) - 1)]

    def check_least(self, pool: Layer) -> None:
        """Refuse a pool, unless whichever of its nodes or filters is ranked first would fit."""
        costliest, units = int(self.costs(pool).argmax()), pool.shared_units
        one = [costliest] if units is None else np.flatnonzero(units == units[costliest])
        layer, intake = pool.take(np.array(one)), self.settings.intake
        check_inputs(self._model(_with_any_readout(pool, self.task), whole=False))
        flash, ram = self._needs(layer)
        if isinstance(intake, TableIntake):  # Another node may read categories of longer names.
            names = (word or "" for column in intake.columns for word in column.categories)
            longest = max((len(word.encode(errors="replace")) for word in names), default=0)
            flash += 2 * longest * int(layer.reads.sum())
        if not self._budget.allows(least := Footprint(flash + SLACK, ram)):
            raise OverBudget(
                f"No model of these data fits {self._budget}. The least that would do is {least}."
            )

    def check_layer(self, layer: Layer) -> None:
        if not self._budget.allows(needed := self._needs(layer)):
            raise OverBudget(
                f"A model of these {layer.n_nodes:,} nodes needs {needed}, which is over "
                f"{self._budget}. Raise that, or fit with the number of nodes left to srelm."
            )

    def check(self, network: Network) -> None:
        """Of the finished fit."""
        self.check_layer(network.layer)
        check_floats(self._model(network))

    def thinned(self, calibration: Calibration | None) -> Calibration | None:
        if not (calibration and calibration.acceptance):
            return calibration
        return replace(calibration, acceptance=calibration.acceptance.thinned(N_THRESHOLDS))

    def _needs(self, layer: Layer) -> Footprint:
        return footprint(self._model(_with_any_readout(layer, self.task)), "float")

    def _model(self, network: Network, whole: bool = True) -> Model:
        """With the most thresholds. Equal arrays are stored once, so these all differ."""
        thresholds, rates, shares = np.arange(3.0 * N_THRESHOLDS).reshape(3, -1)
        acceptance = Acceptance(None, thresholds, rates, shares, 1)
        head, settings = self.task.head(np.ones(network.n_outputs), acceptance), self.settings
        inputs = settings.feature_names, settings.intake
        model = Model(network, head, *inputs, {}, settings.image_shape, self.ranges)
        return model.without_unread_names() if whole else model


def _with_any_readout(layer: Layer, task: Task) -> Network:
    values = np.random.default_rng(0).standard_normal((task.n_outputs, layer.n_nodes + 1))
    coef = in_byte_steps(values[:, 1:]) if task.has_signs else values[:, 1:]
    return Network.of(layer, np.ascontiguousarray(coef), values[:, 0].copy())
