"""Find, from held-out rows, the confidence that each rate of errors needs."""

import numpy as np

from srelm._core.probabilities import Judge
from srelm._model.acceptance import Acceptance
from srelm._statistics.task import Task
from srelm._typing import Array

RATE_STEP = 1.05  # between the rates that are kept, which bounds them to about 150


def fit_acceptance(
    outputs: Array, Y: Array, weights: Array, sharpness: Array, task: Task, are_images: bool
) -> Acceptance:
    """The outputs are those that the served network would give."""
    outputs, Y, weights = outputs[weights > 0], Y[weights > 0], weights[weights > 0]
    centre = None
    if are_images and task.has_many_classes:
        centre = float(np.median(np.sort(outputs)[:, -2:].mean(axis=1)))
    judge = Judge(sharpness.copy(), task.has_many_classes, centre, 0)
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
    # The row that is to be judged may be one more mistake, as in conformal risk control.
    rates = (wrong + 1) / (accepted + 1)
    # Of the thresholds in each step of the rate, keep the lowest, unless a lower one does better.
    is_best = rates == np.minimum.accumulate(rates[::-1])[::-1]
    steps = np.ceil(np.log(rates[is_best] / rates.min()) / np.log(RATE_STEP))
    kept = np.flatnonzero(is_best)[np.diff(steps, append=np.inf) > 0]
    shares = accepted[kept] / weights.sum()
    return Acceptance(centre, thresholds[kept], rates[kept], shares, round(weights.sum()))
