"""Choose which smaller models a row may stop at, and how sure each must be.

A row that stops early risks being wrong where the last exit would be right. That risk is measured
by the last exit's own probabilities, on held-out rows, and fitted as a logistic function of the
early exit's gap. Thresholds then come from a smooth curve, not from the two or three rows that
happen to disagree.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import log_softmax, softmax

from srelm._data.rarity import rare_classes
from srelm._fit.acceptance import fit_risks
from srelm._fit.calibration import Calibration, HeldOut
from srelm._fit.tuning.tuned import NODE_OVERHEAD, Tuned, prefix_sizes
from srelm._typing import Array

# All early exits together may add this share of the last one's errors, up to this share of rows.
ALLOWED_ERROR_GROWTH = 0.05
MAX_ALLOWED_ERROR = 0.001
MAX_CLASS_LOSS = 0.04  # of the rows that the last exit gives any one class, by all exits together
MAX_AUC_LOSS = 0.001  # A small model may label its rows rightly, and yet rank them badly.
MAX_EARLY_EXITS = 3
MAX_UNASKED_COST = 0.7  # of the last exit's alone. A smaller saving is not worth a larger model.
# If the few cheapest routes all lose too much AUC, their thresholds are raised step by step.
N_TESTED_ROUTES, ALLOWANCE_SHARES = 4, (1, 1 / 2, 1 / 4, 1 / 16)
OUTPUT_COST = 4  # multiply-adds of bytes that take as long as one of a readout
EXIT_OVERHEAD = 20_000  # multiply-adds of bytes that take the 50 ns that trying an exit does
MIN_CALIBRATION_ROWS = 50  # An exit that fewer stop at is calibrated on all held-out rows.


@dataclass(frozen=True, eq=False)
class Stop:
    """An exit, before its readout is solved on all rows."""

    model: Tuned
    size: int
    calibration: Calibration
    threshold: float | None = None
    share: float = 1.0  # of the held-out rows that stop there


def choose_stops(models: Sequence[Tuned], is_asked: bool) -> tuple[list[Stop], HeldOut]:
    """The exits of least mean cost, and the held-out outputs that they give together.

    `models` go from cheap to costly, and the last exit is the whole of the last. Unless the user
    asked for exits, they must save much.
    """
    *early, last = (
        _Candidate(model, size)
        for model in models
        for size in (*prefix_sizes(model.size), model.size)
    )
    probabilities = softmax(
        _score_of_each_class(last.held_out.outputs) * last.calibration.sharpness, axis=1
    )
    confidence = probabilities.max(axis=1)
    allowed = min(ALLOWED_ERROR_GROWTH * last.shares @ (1 - confidence), MAX_ALLOWED_ERROR)
    for each in early:
        each.fit_risk(confidence - probabilities[np.arange(len(confidence)), each.winners])
        each.find_misses(last)

    plain = _Route([last], allowed)
    most = plain.mean_cost * (1 if is_asked else MAX_UNASKED_COST)
    choices = [c for n in range(MAX_EARLY_EXITS) for c in combinations(early, n + 1)]
    for share in ALLOWANCE_SHARES:
        routes = (_Route([*chosen, last], share * allowed) for chosen in choices)
        for route in heapq.nsmallest(N_TESTED_ROUTES, routes, key=lambda each: each.mean_cost):
            if route.mean_cost < most and route.auc >= plain.auc - MAX_AUC_LOSS:
                return route.stops
    return plain.stops


class _Candidate:
    def __init__(self, model: Tuned, size: int) -> None:
        held_out = model.held_out(size)
        assert held_out
        self.model, self.size = model, size
        self.calibration = held_out.calibrate(model.task, model.plan.may_shift)
        self.held_out = held_out.shifted(self.calibration)
        self.shares = held_out.weights / held_out.weights.sum()
        scores = _score_of_each_class(self.held_out.outputs)
        self.winners, self.gaps = scores.argmax(axis=1), np.ptp(np.sort(scores)[:, -2:], axis=1)
        layer = model.first_nodes(size)
        self.cost = layer.multiply_adds + NODE_OVERHEAD * size

    def fit_risk(self, losses: Array) -> None:
        """Fit to each row's expected loss of accuracy, and sum that from the largest gap down."""
        risks = fit_risks(self.gaps, losses, len(losses) * self.shares)
        surest = np.argsort(-self.gaps, kind="stable")
        self._sorted_gaps = self.gaps[surest]
        self._risks = np.cumsum((self.shares * risks)[surest])

    def find_misses(self, last: "_Candidate") -> None:
        """For each class, the gaps of the rows that only the last exit gets right, widest first."""
        truth, task = _score_of_each_class(self.held_out.Y).argmax(axis=1), self.model.task
        self._misses = []
        for label, is_rare in enumerate(rare_classes(truth, task)):
            is_own = truth == label
            missed = is_own & (last.winners == label) & (self.winners != label)
            self._misses.append((np.sort(self.gaps[missed])[::-1], int(is_own.sum()), is_rare))

    def threshold(self, allowed: float, n_exits: int) -> float:
        """The least at which one of this many exits keeps to its share of each allowed loss."""
        n_stopping = int(np.searchsorted(self._risks, allowed / n_exits))
        least = float(self._sorted_gaps[min(n_stopping, len(self._risks) - 1)])
        for gaps, n_rows, is_rare in self._misses:
            n_allowed = int(MAX_CLASS_LOSS * (n_rows + 1) / n_exits)
            # A rare class's next row may be missed, even if none of these was.
            if is_rare or not n_rows:
                n_allowed -= 1
            if n_allowed < 0:
                return float(np.finfo(float).max)
            least = max([least, *gaps[max(n_allowed, not is_rare) :][:1].tolist()])
        return least


class _Route:
    """Some candidates in turn, which share the allowed loss equally."""

    def __init__(self, exits: list[_Candidate], allowed: float) -> None:
        *early, last = self._exits = exits
        self._thresholds = [each.threshold(allowed, len(early)) for each in early]
        sure = [each.gaps > t for each, t in zip(early, self._thresholds, strict=True)]
        self._taken = np.argmax([*sure, np.ones(len(last.gaps), bool)], axis=0)
        self._shares = np.bincount(self._taken, last.shares, len(exits))

    @cached_property
    def mean_cost(self) -> float:
        """A prefix's work counts towards the next of its own model."""
        spent: dict[Tuned, int] = {}
        total = 0.0
        for index, (each, share) in enumerate(zip(self._exits, self._shares, strict=True)):
            # Its nodes are also read out for every later exit of that model.
            n_later = sum(later.model is each.model for later in self._exits[index + 1 :])
            readouts = OUTPUT_COST * each.model.task.n_outputs * each.size * n_later
            spent[each.model] = each.cost + readouts
            total += share * (sum(spent.values()) + EXIT_OVERHEAD * (index + 1))
        return total

    @cached_property
    def auc(self) -> float:
        """Of the held-out probabilities, for each class against the rest, on average."""
        stops, (outputs, Y, weights, _) = self.stops
        logs = log_softmax(_score_of_each_class(outputs) * stops[-1].calibration.sharpness, axis=1)
        truth = _score_of_each_class(Y).argmax(axis=1)
        areas = []
        for label in np.unique(truth[weights > 0]):
            order = np.argsort(logs[:, label], kind="stable")
            own, others = ((weights * rows)[order] for rows in (truth == label, truth != label))
            areas.append(own @ np.cumsum(others) / (own.sum() * others.sum() or 1))
        return float(np.mean(areas))

    @cached_property
    def stops(self) -> tuple[list[Stop], HeldOut]:
        stops, last = [], self._exits[-1].held_out
        outputs = np.empty_like(last.outputs)
        for index, (each, threshold) in enumerate(
            zip(self._exits, [*self._thresholds, None], strict=True)
        ):
            rows, sharpness = self._taken == index, each.calibration.sharpness
            own = HeldOut(*(part[rows] for part in each.held_out))
            if np.count_nonzero(own.weights) >= MIN_CALIBRATION_ROWS:
                sharpness = own.calibrate(each.model.task, shift=False).sharpness
            calibration = Calibration(sharpness, each.calibration.offsets)
            stops.append(Stop(each.model, each.size, calibration, threshold, self._shares[index]))
            outputs[rows] = own.outputs * sharpness
        return stops, last._replace(outputs=outputs / sharpness)  # as `solve_stops` scales them


def _score_of_each_class(outputs: Array) -> Array:
    """Two classes have one output, which is the second class's score. The first gets zero."""
    return np.column_stack([0 * outputs, outputs]) if outputs.shape[1] == 1 else outputs
