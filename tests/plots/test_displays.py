import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import srelm
from srelm import RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm.plots import (
    AcceptanceDisplay,
    MistakesDisplay,
    ScoreCurveDisplay,
    ScoreSurfaceDisplay,
    SensitivityDisplay,
    WeightsDisplay,
)

X_ALL, Y_ALL = load_digits(return_X_y=True)
X, y, X_test, y_test = X_ALL[:150], Y_ALL[:150], X_ALL[150:450], Y_ALL[150:450]
DISPLAYS = ScoreCurveDisplay, ScoreSurfaceDisplay, SensitivityDisplay, WeightsDisplay
IMAGES = {"image_shape": (8, 8)}

# An estimator, its targets, and the displays that must refuse it.
MODELS = {
    "paper": (SRELMClassifier.from_paper(40, [4.0, 0.1, 1.0]), y, {}),
    "one node": (SRELMClassifier(1, alpha=1.0, activation="tanh"), y == 3, {}),
    "conv": (SRELMClassifier(60, n_keep=20, **IMAGES), y, {}),
    "deep conv": (RELMClassifier(30, activation="relu", **IMAGES), y, {SensitivityDisplay: "rank"}),
    "colour": (SRELMClassifier(9, hidden="pairs", image_shape=(4, 4, 4)), y, {}),
    "identity": (SRELMClassifier(hidden="identity"), y, {WeightsDisplay: "no weights"}),
    "multilabel": (SRELMClassifier(20), y[:, None] > [2, 6], {MistakesDisplay: "multilabel"}),
    "rbf": (SRELMRegressor(20, activation="rbf"), y, {MistakesDisplay: "regression"}),
    "constant": (
        RELMRegressor(5, activation="relu"),
        np.zeros((len(y), 2)),
        {SensitivityDisplay: "SRELMRegressor does", MistakesDisplay: "regression"},
    ),
}


@pytest.fixture(scope="module")
def model():
    options = {"hidden": "local", "scoring": "accuracy", "alpha": [30.0, 1.0], "tol": 0.03}
    return SRELMClassifier(60, random_state=0, **options, **IMAGES).fit(X, y)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_loaded_model_is_drawn_or_refused(name, tmp_path, pyplot):
    estimator, targets, refusals = MODELS[name]
    estimator.set_params(random_state=0).fit(X, targets).save(tmp_path / "model.srelm")
    loaded = srelm.load(tmp_path / "model.srelm")
    for kind in (*DISPLAYS, MistakesDisplay):
        data = (X, targets[::-1]) if kind is MistakesDisplay else ()
        options = {WeightsDisplay: {"n_nodes": 3}, MistakesDisplay: {"n_mistakes": 3}}.get(kind, {})
        if kind in refusals:
            with pytest.raises(ValueError, match=refusals[kind]):
                kind.from_estimator(loaded, *data)
            continue
        ax = pyplot.figure(dpi=30).subplots()
        display = kind.from_estimator(loaded, *data, ax=ax, **options)
        assert display.ax_ is ax
        assert ax.has_data()
        display.figure_.canvas.draw()


def test_the_curve_marks_the_chosen_point(model):
    curve, point = ScoreCurveDisplay.from_estimator(model).ax_.lines
    assert_allclose(curve.get_xydata().T, [np.arange(1, 61), 100 * model.validation_scores_])
    chosen = model.n_hidden_, 100 * model.validation_scores_[model.n_hidden_ - 1]
    assert_allclose(point.get_xydata(), [chosen])


def test_errors_are_shown_positive_and_unscored_sizes_are_skipped():
    regressor = RELMRegressor(16, activation="relu", random_state=0).fit(X, y)
    sizes, errors = ScoreCurveDisplay.from_estimator(regressor).ax_.lines[0].get_xydata().T
    assert_array_equal(sizes, regressor.sizes_)
    assert_allclose(errors, -regressor.validation_scores_[regressor.sizes_ - 1])


def test_the_surface_puts_each_score_at_its_alpha_and_size(model):
    ax = ScoreSurfaceDisplay.from_estimator(model).ax_
    mesh = ax.collections[0]
    corners = mesh.get_coordinates()
    assert_allclose(ax.lines[0].get_xydata(), [[model.n_hidden_, model.alpha_]])
    for index, alpha in enumerate(model.alphas_):
        row = np.searchsorted(corners[:, 0, 1], alpha) - 1
        column = np.searchsorted(corners[0, :, 0], 17) - 1
        assert mesh.get_array()[row, column] == 100 * model.score_surface_[index, 16]


def test_sensitivities_are_split_into_kept_and_pruned(model):
    kept, pruned = SensitivityDisplay.from_estimator(model).ax_.collections
    expected = np.split(model.sensitivities_[model.node_order_], [model.n_hidden_])
    assert_array_equal(kept.get_offsets()[:, 1], expected[0])
    assert_array_equal(pruned.get_offsets()[:, 1], expected[1])


def test_weights_are_drawn_with_zero_in_the_middle_of_the_scale(model):
    images = WeightsDisplay.from_estimator(model, n_nodes=5).ax_.images
    for image, weights in zip(
        images, model.hidden_layer_.layer_.blocks[0].nodes.weights[:5], strict=True
    ):
        expected = weights.reshape(8, 8) / np.abs(weights).max()
        assert_allclose(2 * image.get_array() - 1, expected, atol=1e-12)


def test_filters_come_in_the_order_of_their_best_nodes():
    estimator = SRELMClassifier(60, n_keep=20, random_state=0, **IMAGES).fit(X, y)
    convolution, nodes = estimator.hidden_layer_.layer_.blocks[0].parts
    used = np.unravel_index(nodes.columns, convolution.output_shape)[2]
    filters = WeightsDisplay.from_estimator(estimator).weights
    assert len(filters) == len(set(used))
    assert_array_equal(filters[0], convolution.filters[used[0]])


def test_a_wide_table_shows_its_heaviest_columns_by_name():
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("$\\price$ ")
    estimator = SRELMClassifier(20, hidden="pairs", activation="relu", random_state=0).fit(frame, y)
    display = WeightsDisplay.from_estimator(estimator)
    display.figure_.canvas.draw()  # A name read as a formula would fail here.
    columns = [int(label.get_text().split()[-1]) for label in display.ax_.get_yticklabels()]
    assert len(columns) == 30
    assert X[:, columns].any(axis=0).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, lambda X: X.reshape(-1, 8, 8)])
def test_mistakes_come_most_confident_first(model, form):
    display = MistakesDisplay.from_estimator(model, form(X_test), list(y_test), n_mistakes=7)
    predictions = model.predict(X_test)
    confidence = model.predict_proba(X_test).max(axis=1) * (predictions != y_test)
    rows = np.argsort(-confidence)[:7]
    assert_array_equal(display.rows, rows)
    assert_array_equal(display.labels, y_test[rows])
    assert_array_equal(display.predictions, predictions[rows])
    assert_array_equal(display.images, X_test[rows].reshape(7, 8, 8))
    assert (display.n_wrong, display.n_samples) == (np.sum(predictions != y_test), 300)


def test_mistakes_do_not_depend_on_batches(model):
    batches = zip(np.array_split(X_test, 70), np.array_split(y_test, 70), strict=True)
    found = MistakesDisplay._from_batches(model, batches, 9, (8, 8))
    whole = MistakesDisplay.from_estimator(model, X_test, y_test, n_mistakes=9)
    for field in ("rows", "labels", "probabilities", "images", "n_wrong", "n_samples"):
        assert_array_equal(getattr(found, field), getattr(whole, field))


def test_no_mistakes_is_said(model):
    display = MistakesDisplay.from_estimator(model, X, model.predict(X))
    assert [text.get_text() for text in display.ax_.texts] == ["No mistakes in 150 rows"]


def test_bad_input_is_refused(model, pyplot):
    with pytest.raises(ValueError, match="None of the labels"):
        MistakesDisplay.from_estimator(model, X, y.astype(str))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        MistakesDisplay.from_estimator(model, X, y[:1])
    with pytest.raises(ValueError, match="n_mistakes must be"):
        MistakesDisplay.from_estimator(model, X, y, n_mistakes=0)
    with pytest.raises(ValueError, match="64 values in all"):
        WeightsDisplay.from_estimator(model, image_shape=(8, 9))
    with pytest.raises(ValueError, match="no held-out scores"):
        ScoreCurveDisplay.from_estimator(SRELMRegressor(3).fit(X[:1], y[:1]))
    for kind in DISPLAYS:
        with pytest.raises(NotFittedError):
            kind.from_estimator(SRELMClassifier())
        with pytest.raises(TypeError, match="last step"):
            kind.from_estimator(make_pipeline(model))
    assert not pyplot.get_fignums()


def test_a_missing_matplotlib_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[plot\]"):
        ScoreCurveDisplay.from_estimator(model)


def test_acceptance_draws_what_classify_would_accept():
    model = SRELMClassifier(30, random_state=0).fit(X, y)
    rates, shares = AcceptanceDisplay.from_estimator(model).ax_.lines[0].get_xydata().T
    assert (np.diff(rates) > 0).all() and (np.diff(shares) >= 0).all() and shares[-1] == 100
    middle = len(rates) // 2
    accepted = model.classify(X, rates[middle] / 100).accepted
    assert 100 * accepted.mean() == pytest.approx(shares[middle], abs=15)
    with pytest.raises(ValueError, match="no thresholds"):
        AcceptanceDisplay.from_estimator(SRELMRegressor(10).fit(X, y))
