"""The columns that matter rank first."""

import numpy as np
import pytest

from srelm import SRELMClassifier, SRELMRegressor


@pytest.mark.parametrize("hidden", ["auto", "gaussian", "boxes"])
@pytest.mark.parametrize("problem", ["far classes", "box", "curve"])
def test_the_columns_that_matter_rank_first(problem, hidden):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 6)), rng.integers(3, size=300)
    if problem == "far classes":
        X[:, :2] += 25 * (y[:, None] == [1, 2])
    else:
        y = (X[:, 0] > 0) & (X[:, 1] < 0.5) if problem == "box" else np.sin(2 * X[:, 0]) + X[:, 1]
    estimator = SRELMRegressor if problem == "curve" else SRELMClassifier
    shares = estimator(60, hidden=hidden, random_state=0).fit(X, y).feature_importances_
    assert shares[:2].min() > 3 * shares[2:].max()
