"""Find, from held-out rows, the confidence that each rate of errors needs."""

import numpy as np

from srelm._core.probabilities import Judge
from srelm._model.acceptance import Acceptance
from srelm._statistics.task import Task
from srelm._typing import Array

RATE_STEP = 1.05  # between the rates that are kept, which bounds them to about 150
# The cutoff lies this far from a typical second output towards a typical best one. At 96% of
# held-out digits accepted, 1 / 2 lets through more mistakes, and 1 / 4 more garments.
CUTOFF_SHARE = 3 / 8


def fit_acceptance(
    outputs: Array, Y: Array, weights: Array, sharpness: Array, task: Task, are_images: bool
) -> Acceptance:
    """The outputs are those that the served network would give."""
    outputs, Y, weights = outputs[weights > 0], Y[weights > 0], weights[weights > 0]
    cutoff = None
    if are_images and task.has_many_classes:
        second, best = np.sort(outputs)[:, -2:].T
        cutoff = float(np.median(second + CUTOFF_SHARE * (best - second)))
    judge = Judge(sharpness.copy(), task.has_many_classes, cutoff, 0)
    confidence = judge(np.ascontiguousarray(outputs, float))["confidence"]

    # A threshold just at a mistake's confidence takes in all rows that are surer than it.
    is_wrong, surest = ~task.are_right(outputs, Y), np.argsort(-confidence, kind="stable")
    floor = 0.5 if task.has_decoys else -1.0
    thresholds = np.unique(np.r_[confidence[is_wrong], floor].clip(floor))[::-1]
    n_accepted = np.searchsorted(-confidence[surest], -thresholds)
    # In these units the weights sum to Kish's effective number of rows.
    weights = weights / weights.max()
    weights = weights * weights.sum() / np.square(weights).sum()
    accepted, wrong = (
        np.r_[0, np.cumsum(each[surest])][n_accepted] for each in (weights, weights * is_wrong)
    )
    # Jeffreys's estimate; but n rows vouch for no rate under 1 / (n + 1).
    rates = np.maximum(wrong + 0.5, 1) / (accepted + 1)
    # Of the thresholds in each step of the rate, keep the lowest, unless a lower one does better.
    is_best = rates == np.minimum.accumulate(rates[::-1])[::-1]
    steps = np.ceil(np.log(rates[is_best] / rates.min()) / np.log(RATE_STEP))
    kept = np.flatnonzero(is_best)[np.diff(steps, append=np.inf) > 0]
    shares = accepted[kept] / weights.sum()
    return Acceptance(cutoff, thresholds[kept], rates[kept], shares, round(weights.sum()))
