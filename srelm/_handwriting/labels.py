"""Find the cells whose labels are wrong. Every collection has a few, as where a writer slipped.

They would count as sure mistakes of the reader, and one in 500 is enough to rule out a rate of 1%
for fields of five digits.
"""

import numpy as np

from srelm._estimators.classifiers import RELMClassifier
from srelm._forms.fields.pieces import draw_upright
from srelm._handwriting.sheets import Sheet

N_FOLDS = 4
MIN_CELLS = 1_000  # With fewer, a model of them is too weak to overrule a label.
N_NODES, ALPHA = 1_500, 10.0
MIN_LEAD = 0.9  # of another digit's output over the label's. The targets are 2 apart.


def without_wrong_labels(sheets: list[Sheet], seed: int, n_threads: int) -> list[Sheet]:
    """Leave out each cell that a model of the same writers' other cells firmly contradicts.

    A hand that is merely unusual stays in, since that model has learnt it.
    """
    y = np.concatenate([sheet.digits for sheet in sheets])
    if len(y) < MIN_CELLS:
        return sheets
    X = np.array([draw_upright(ink) for sheet in sheets for ink in sheet.inks])
    folds, is_kept = (
        np.random.default_rng(seed).integers(N_FOLDS, size=len(y)),
        np.ones(len(y), bool),
    )
    model = RELMClassifier(N_NODES, image_shape=(28, 28), alpha=ALPHA, keep_statistics=False)
    model.set_params(random_state=seed, n_jobs=n_threads)
    for held in (folds == fold for fold in range(N_FOLDS)):
        outputs = model.fit(X[~held], y[~held]).decision_function(X[held])
        is_kept[held] = outputs.max(axis=1) - outputs[np.arange(len(outputs)), y[held]] < MIN_LEAD
    parts = np.split(is_kept, np.cumsum([len(sheet.digits) for sheet in sheets])[:-1])
    return [
        sheet._replace(
            inks=[sheet.inks[i] for i in np.flatnonzero(kept)], digits=sheet.digits[kept]
        )
        if set(sheet.digits[kept]) == set(sheet.digits)
        else sheet
        for sheet, kept in zip(sheets, parts, strict=True)
    ]
