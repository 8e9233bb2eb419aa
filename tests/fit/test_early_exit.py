import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import recall_score, roc_auc_score

import srelm
from benchmarks import twin
from srelm import RELMClassifier, SRELMClassifier


def bars(n_rows, seed):
    """Noisy images with a bar in one of four places. Most are plain to see, and some are faint."""
    rng = np.random.default_rng(seed)
    y, images = rng.integers(4, size=n_rows), rng.integers(0, 90, (n_rows, 12, 12))
    strength = rng.choice([18, 150], n_rows, p=[0.2, 0.8])
    images[np.arange(n_rows), 1 + 3 * y, 2:10] += strength[:, None]
    return images.reshape(n_rows, -1).astype(np.uint8), y


(X, Y), (X_TEST, Y_TEST) = bars(7_000, 0), bars(4_000, 1)
CASES = {
    "conv": (SRELMClassifier(900, n_keep=400, image_shape=(12, 12)), 7_000, 4),
    "local": (SRELMClassifier(600, hidden="local", n_keep=300, image_shape=(12, 12)), 7_000, 4),
    "ridge, in folds": (RELMClassifier(500, activation="relu"), 2_000, 4),
    "two classes": (RELMClassifier(500, activation="relu", loss="log_loss"), 1_500, 2),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, n_rows, n_classes = CASES[request.param]
    model = clone(model).set_params(early_exit=True, random_state=0)
    return model.fit(X[:n_rows], Y[:n_rows] % n_classes), Y_TEST % n_classes


def test_most_rows_stop_early_and_accuracy_all_but_holds(case):
    model, y = case
    network = model._model.network
    taken, last = twin.exits_taken(network, X_TEST), twin.every_exit(network, X_TEST)[-1]
    shares = np.bincount(taken, minlength=len(network.exits)) / len(y)
    assert shares[-1] < 0.5
    assert_allclose(shares, model._state.fit.report.exit_shares, atol=0.1)
    winners = last.argmax(axis=1) if last.shape[1] > 1 else last[:, 0] > 0
    assert model.score(X_TEST, y) > np.mean(winners == y) - 0.004


def test_each_exit_is_calibrated_on_its_own_rows(case):
    model, y = case
    probabilities, taken = (
        model.predict_proba(X_TEST),
        twin.exits_taken(model._model.network, X_TEST),
    )
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X_TEST))
    for rows in (taken == 0, taken == taken.max()):
        right = probabilities[rows].argmax(axis=1) == y[rows]
        assert probabilities[rows].max(axis=1).mean() == pytest.approx(
            right.mean(), abs=0.01 + 0.3 * (1 - right.mean())
        )


def test_the_attributes_describe_the_last_exit(case):
    model, _ = case
    network = model._model.network
    rows = X_TEST[twin.exits_taken(network, X_TEST) == len(network.exits) - 1]
    outputs = model.hidden_layer_.transform(rows) @ model.output_weights_.T + model.output_bias_
    assert model.output_weights_.shape[1] == model.n_hidden_
    assert_allclose(outputs.squeeze(), model.decision_function(rows), atol=2e-3)


def test_exits_are_saved_and_an_update_drops_them(case, tmp_path):
    model, y = case
    model.save(tmp_path / "m.srelm", statistics=True)
    loaded = srelm.load(tmp_path / "m.srelm")
    assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))
    with pytest.warns(UserWarning, match="early ones are dropped"):
        loaded.partial_fit(X_TEST[:9], y[:9])
    assert (len(loaded._model.network.exits), loaded.plan_["early_exit"]) == (1, False)
    assert loaded.score(X_TEST, y) > model.score(X_TEST, y) - 0.005


def test_exits_come_unasked_and_cost_no_auc_or_recall():
    model = SRELMClassifier(600, image_shape=(12, 12), random_state=0).fit(X, Y)
    plain = clone(model).set_params(early_exit=False).fit(X, Y)
    assert len(model._model.network.exits) > len(plain._model.network.exits) == 1
    own, other = (each.predict_proba(X_TEST) for each in (model, plain))
    own_auc, other_auc = (roc_auc_score(Y_TEST, p, multi_class="ovr") for p in (own, other))
    assert own_auc > other_auc - 0.002
    recalls = [recall_score(Y_TEST, p.argmax(axis=1), average=None) for p in (own, other)]
    assert_allclose(*recalls, atol=0.02)

    model.partial_fit(X_TEST[:9], Y_TEST[:9])  # A warning would be an error.
    assert len(model._model.network.exits) == 1
    assert model.score(X_TEST, Y_TEST) > plain.score(X_TEST, Y_TEST) - 0.005


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [({}, 500), ({"n_keep": 50}, 7_000), ({"alpha": 1}, 7_000), ({"hidden": "boxes"}, 7_000)],
    ids=str,
)
def test_few_rows_rules_and_a_model_as_the_user_set_it_get_no_exits_unasked(options, n_rows):
    model = SRELMClassifier(100, random_state=0, **({"hidden": "pairs"} | options))
    assert not model.fit(X[:n_rows], Y[:n_rows]).plan_["early_exit"]


def test_distorted_copies_bring_no_exits_unasked():
    model = SRELMClassifier(100, hidden="local", image_shape=(12, 12), augment="flips")
    assert not model.fit(X[:3_000], Y[:3_000]).plan_["early_exit"]


def test_early_exit_is_auto_true_or_false():
    with pytest.raises(ValueError, match="'auto', True or False"):
        RELMClassifier(early_exit="yes").fit(X[:50], Y[:50])


def test_a_stream_gets_exits_from_its_statistics():
    model = RELMClassifier(500, activation="relu", early_exit=True, random_state=0)
    model.fit_batches([(X, Y), (X_TEST, Y_TEST)])
    assert len(model._model.network.exits) > 1
    assert model.score(*bars(1_000, 2)) > 0.88


def test_a_model_too_small_to_gain_gets_no_early_exit():
    model = RELMClassifier(4, early_exit=True, random_state=0).fit(X[:200], Y[:200])
    assert len(model._model.network.exits) == 1


def test_several_labels_are_refused():
    with pytest.raises(ValueError, match="one class for each row"):
        RELMClassifier(early_exit=True).fit(X, np.eye(4, dtype=int)[Y])
