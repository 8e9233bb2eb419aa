"""Find, from held-out rows, the confidence that each rate of errors needs."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaincinv, logit

from srelm._core.probabilities import Judge
from srelm._data.task import Task
from srelm._model.acceptance import Acceptance
from srelm._model.inputs import InputKind
from srelm._typing import Array

# The level of the upper bound on each threshold's errors, by the number of held-out rows. The fit's
# choices flatter few rows more, so those need a stricter bound for a rate to hold as often.
LEVELS = {1_000: 0.99, 5_000: 0.95}
MIN_MISTAKES = 3  # By the rule of three, n rows without a mistake vouch for a rate of 3 / n.
RATE_STEP = 1.05  # between the rates that are kept, which bounds them to about 150
# The cutoffs lie this far from a typical second output towards a typical best one. Nearer ones let
# more mistakes through, and wider ones more images of no class: see the `classify` benchmark.
CUTOFF_SHARES = (3 / 8, 5 / 8)
PRIOR_MISTAKES = 4  # that the fitted curve is worth, which trusts it to within a half
UNSURE_SHARE = 0.1
TINY = 1e-15


def fit_risks(scores: Array, losses: Array, weights: Array) -> Array:
    """Each row's expected loss, as a falling logistic curve in its score. Weights count rows."""
    x = scores / (np.abs(scores).mean() or 1)
    # As if one more row, among the least sure, had been lost: there may be none at all.
    x, losses = np.r_[x, np.quantile(x, UNSURE_SHARE)], np.r_[losses, 1]
    design, weights = np.column_stack([np.ones(len(x)), -x]), np.r_[weights, 1]

    def log_loss(parameters: Array) -> tuple[float, Array]:
        logits = design @ parameters
        values = np.logaddexp(0, logits) - losses * logits
        return weights @ values, weights * (expit(logits) - losses) @ design

    found = minimize(log_loss, np.zeros(2), jac=True, bounds=[(None, None), (0, None)]).x
    return expit(design[:-1] @ found)


def fit_acceptance(
    outputs: Array,
    Y: Array,
    weights: Array,
    groups: Array,
    sharpness: Array,
    task: Task,
    kind: InputKind,
) -> Acceptance:
    """The outputs are those that the served network would give."""
    outputs, Y, weights, groups = (each[weights > 0] for each in (outputs, Y, weights, groups))
    cutoffs = None
    if kind.may_be_unclassed and task.has_many_classes:
        second, best = np.sort(outputs)[:, -2:].T
        cutoffs = np.median(second + np.outer(CUTOFF_SHARES, best - second), axis=1).astype(float)
    judge = Judge(sharpness.copy(), task.has_many_classes, cutoffs, 0)
    confidence = judge(np.ascontiguousarray(outputs, float))["confidence"]

    # In these units the weights sum to Kish's effective number of rows.
    weights = weights / weights.max()
    weights = weights * weights.sum() / np.square(weights).sum()
    is_wrong = ~task.are_right(outputs, Y)
    weights = weights / max(
        _design_effect(each, weights, groups) for each in (is_wrong[:, None], Y)
    )
    floor = 0.5 if task.has_decoys else -1.0
    return replace(bound_errors(confidence, is_wrong, weights, floor), cutoffs=cutoffs)


def bound_errors(confidence: Array, is_wrong: Array, weights: Array, floor: float) -> Acceptance:
    """Thresholds from `floor` up, each with an upper bound of its errors. Weights count rows."""
    surest = np.argsort(-confidence, kind="stable")
    thresholds = np.unique(np.r_[confidence, floor].clip(floor))[::-1]
    n_accepted = np.searchsorted(-confidence[surest], -thresholds)
    risks = fit_risks(logit(confidence.clip(TINY, 1 - TINY)), is_wrong, weights)
    accepted, seen, expected = (
        np.r_[0, np.cumsum((weights * each)[surest])][n_accepted] for each in (1, is_wrong, risks)
    )
    # A count of four or five is noisy, so it only corrects the curve, which all mistakes have
    # shaped: this is a Poisson mean under a gamma prior. Large counts prevail.
    level = np.interp(weights.sum(), list(LEVELS), list(LEVELS.values()))
    mistakes = gammaincinv(PRIOR_MISTAKES + seen, level) * expected / (PRIOR_MISTAKES + expected)
    rates = np.maximum(mistakes, MIN_MISTAKES) / (accepted + 1)
    # Of the thresholds in each step of the rate, keep the lowest, unless a lower one does better.
    is_best = rates == np.minimum.accumulate(rates[::-1])[::-1]
    steps = np.ceil(np.log(rates[is_best] / rates.min()) / np.log(RATE_STEP))
    kept = np.flatnonzero(is_best)[np.diff(steps, append=np.inf) > 0]
    shares = accepted[kept] / weights.sum()
    return Acceptance(None, thresholds[kept], rates[kept], shares, max(1, round(weights.sum())))


def _design_effect(values: Array, weights: Array, groups: Array) -> float:
    """By how much groups whose rows share these values lower the effective number of rows.

    Rows that share a class may all go wrong together, even if none of those held out has.
    """
    residuals = weights[:, None] * (values - np.average(values, axis=0, weights=weights))
    numbers = np.unique(groups, return_inverse=True)[1]
    between = sum(np.square(np.bincount(numbers, column)).sum() for column in residuals.T)
    return max(1.0, float(between / (np.square(residuals).sum() or 1)))
