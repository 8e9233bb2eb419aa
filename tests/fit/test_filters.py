"""A convolution keeps only the filters that pay for their time."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from srelm import SRELMClassifier


@pytest.fixture(scope="module")
def digits():
    """7,188 noisy copies of the 8 x 8 digits, as bytes."""
    X, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).integers(0, 120, (4, *X.shape))
    return (8 * X + noise).reshape(-1, 64).astype(np.uint8), np.tile(y, 4)


def fitted(X, y, **options):
    model = SRELMClassifier(image_shape=(8, 8), loss="squared_error", early_exit=False)
    return model.set_params(random_state=0, **options).fit(X, y)


def count_filters(model):
    (block,) = model._model.network.layer.blocks
    return len(block.stages[-1].filters)


def test_fewer_nodes_or_a_wider_tolerance_keep_fewer_filters(digits):
    usual = fitted(*digits, n_hidden=1_000)
    assert count_filters(usual) in (16, 32)
    for options in ({"n_keep": 128}, {"tol": 0.06}):
        cheap = fitted(*digits, n_hidden=1_000, **options)
        assert count_filters(cheap) == 8
        assert cheap.score(*digits) > 0.7


def test_an_easy_task_keeps_the_fewest_filters(digits):
    X, y = digits
    assert count_filters(fitted(X[:, ::-1] | 128 * (y[:, None] > 4), y > 4, n_hidden=200)) == 8


@pytest.mark.parametrize("n_keep", [50, 200])
def test_on_few_rows_the_kept_features_are_those_of_whole_filters(digits, n_keep):
    model = fitted(*(part[:600] for part in digits), n_hidden=1_000, n_keep=n_keep)
    (block,) = model._model.network.layer.blocks
    per_filter = block.stages[-1].n_outputs // count_filters(model)
    assert count_filters(model) == -(-n_keep // per_filter)
