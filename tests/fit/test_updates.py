"""Batches, updates, unlearning and resuming."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_classification

import srelm
from srelm import HiddenLayer, RELMClassifier, RELMRegressor, SRELMClassifier
from srelm._fit import pipeline as fit
from srelm._fit import streams

N = 23_000
X, Y = make_classification(N, 6, n_informative=4, n_classes=3, random_state=0)
NODES = HiddenLayer(40, activation="tanh", random_state=0).fit(X[:500])


def fixed(cls=RELMClassifier, **params):
    return cls(hidden=NODES, alpha=0.5, **params)


def batches(size, n=N):
    return [(X[i : min(i + size, n)], Y[i : min(i + size, n)]) for i in range(0, n, size)]


def streamed(model, parts):
    for part in parts:
        model.partial_fit(*part)
    return model


def assert_same(found, expected, bias_tolerance=1e-8):
    assert_array_equal(found.classes_, expected.classes_)
    assert_allclose(found.output_weights_, expected.output_weights_, atol=1e-8)
    assert_allclose(found.output_bias_, expected.output_bias_, atol=bias_tolerance)


@pytest.mark.parametrize(("n", "size"), [(300, 1), (N, 997), (N, 12_000)])
def test_batches_give_the_model_of_one_fit(n, size):
    whole = fixed(SRELMClassifier).fit(X[:n], Y[:n])
    for model in (
        fixed(SRELMClassifier).fit_batches(iter(batches(size, n))),
        streamed(fixed(SRELMClassifier), batches(size, n)),
    ):
        assert_same(model, whole)
        assert_allclose(model.validation_scores_, whole.validation_scores_)
        assert_allclose(model.predict_proba(X[:99]), whole.predict_proba(X[:99]), atol=1e-5)


def test_a_stream_draws_the_same_nodes_at_any_batch_size():
    small, large = (SRELMClassifier(30, random_state=0).fit_batches(batches(n)) for n in (701, N))
    assert_same(small, large)
    assert small.score(X, Y) > 0.7


def test_a_memory_mapped_array(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(fixed().fit(mapped, Y), fixed().fit(X, Y))


def test_a_batch_may_be_refilled_by_its_owner():
    model, buffer = fixed(), np.empty((100, 6))
    for part, labels in batches(100, 300):
        buffer[:] = part
        model.partial_fit(buffer, labels)
    assert_same(model, fixed().fit(X[:300], Y[:300]))


@pytest.mark.parametrize("n_first", [30, 500], ids=["dual", "primal"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_updates_after_fit(n_first, fit_intercept):
    model = fixed(fit_intercept=fit_intercept).fit(X[:n_first], Y[:n_first])
    model.partial_fit(sparse.csr_array(X[n_first:900]), Y[n_first:900]).partial_fit(
        X[900:], Y[900:]
    )
    assert_same(model, fixed(fit_intercept=fit_intercept).fit(X, Y))


def test_after_a_pruned_fit_only_the_readout_moves():
    model = SRELMClassifier(50, n_keep=10, random_state=0).fit(X[:500], Y[:500])
    expected = RELMClassifier(hidden=model.hidden_layer_, alpha=model.alpha_).fit(X, Y)
    assert_same(model.partial_fit(X[500:], Y[500:]), expected)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("n", [600, N])
def test_a_class_that_first_appears_later(start, n):
    labels = np.array(["m", "aardvark", "z"])[Y[:n]]
    early = labels != "aardvark"
    model = fixed(class_weight={"aardvark": 3})
    if start == "fit":
        model.set_params(class_weight={"aardvark": 3, "m": 1, "z": 1})
    getattr(model, start)(X[:n][early], labels[early].astype("U1"))
    assert model.output_weights_.shape == (1, 40)
    model.partial_fit(X[:n][~early], labels[~early])
    whole = fixed(class_weight={"aardvark": 3}).fit(X[:n], labels)
    assert_same(model, whole, bias_tolerance=0.01)  # A new class is held to its share.
    assert_allclose(model.predict_proba(X[:9]).sum(axis=1), 1)


def test_a_late_class_cannot_be_balanced():
    model = fixed(class_weight="balanced").fit(X[Y < 2], Y[Y < 2])
    with pytest.warns(UserWarning, match="weighs one"):
        model.partial_fit(X[:50], Y[:50])


def test_a_stream_can_predict_from_its_first_row_and_still_end_well():
    model = SRELMClassifier(random_state=0).partial_fit(X[:1], ["only"])
    assert_array_equal(model.predict(X[:2]), ["only", "only"])
    assert_array_equal(model.predict_proba(X[:2]), [[1], [1]])
    model = SRELMClassifier(100, random_state=0).partial_fit(X[:1], Y[:1], classes=[0, 1, 2])
    assert model.predict_proba(X[:2]).shape == (2, 3)
    assert model.partial_fit(X[1:900], Y[1:900]).score(X[900:], Y[900:]) > 0.75


def test_solving_waits_for_a_prediction(monkeypatch):
    solves, solve = [], streams.Streaming.solve
    monkeypatch.setattr(streams.Streaming, "solve", lambda *args: solves.append(1) or solve(*args))
    model = streamed(fixed(), batches(3000))
    assert not solves
    model.predict(X[:5])
    model.predict_proba(X[:5])
    assert len(solves) == 1


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("n", [600, N])
def test_forgetting_rows_equals_never_having_had_them(start, n):
    weights = np.random.default_rng(0).random(n)
    model = getattr(fixed(), start)(X[:n], Y[:n], sample_weight=weights)
    model.forget(X[:n:2], Y[:n:2], weights[::2])
    assert_same(model, fixed().fit(X[1:n:2], Y[1:n:2], weights[1::2]))


def test_a_young_stream_knows_which_rows_it_never_had():
    with pytest.raises(ValueError, match="cannot be forgotten"):
        fixed().partial_fit(X[:99], Y[:99]).forget(X[99:100], Y[99:100])


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_first", [200, 12_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_saved_model_resumes(start, n_first, form, tmp_path):
    model = SRELMClassifier(30, class_weight="balanced", random_state=0)
    getattr(model, start)(form(X[:n_first]), Y[:n_first]).partial_fit(form(X[:50]), Y[:50])
    model.save(tmp_path / "m.srelm", statistics=True)
    resumed = srelm.load(tmp_path / "m.srelm")
    assert_same(
        resumed.partial_fit(X[n_first:], Y[n_first:]), model.partial_fit(X[n_first:], Y[n_first:])
    )


def test_statistics_are_left_out_unless_asked_for(tmp_path, monkeypatch):
    fixed().fit(X[:99], Y[:99]).save(tmp_path / "m.srelm")
    with pytest.raises(ValueError, match="statistics=True"):
        srelm.load(tmp_path / "m.srelm").partial_fit(X, Y)
    monkeypatch.setattr(fit, "MAX_KEPT_BYTES", 8 * 39**2)
    with pytest.raises(ValueError, match="keep_statistics=True"):
        fixed().fit(X[:99], Y[:99]).partial_fit(X, Y)
    assert_same(
        fixed(keep_statistics=True).fit(X[:99], Y[:99]).partial_fit(X[99:], Y[99:]),
        fixed().fit(X, Y),
    )


def test_a_regression_streams_too():
    targets = np.column_stack([1e8 + X[:, 0], 50 * np.sin(X[:, 1])])
    parts = [(X[i : i + 4000], targets[i : i + 4000]) for i in range(0, N, 4000)]
    expected = fixed(RELMRegressor).fit(X, targets)
    assert_allclose(
        streamed(fixed(RELMRegressor), parts).output_weights_, expected.output_weights_, atol=1e-6
    )


def test_balanced_weights_are_the_same_in_a_young_stream():
    model = fixed(class_weight="balanced")
    rare = (Y[:9_000] > 0) | (np.arange(9_000) % 9 == 0)
    rows, y = X[:9_000][rare], Y[:9_000][rare]
    assert_same(fixed(class_weight="balanced").partial_fit(rows, y), model.fit(rows, y))


def reopened(model, tmp_path):
    """It has its statistics, but no rows to fit again."""
    model.save(tmp_path / "m.srelm", statistics=True)
    return srelm.load(tmp_path / "m.srelm")


def late_class():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2_000, 4))
    labels = np.where(np.abs(rows[:, 1] * rows[:, 2]) > 1.5, 2, rows[:, 0] > 0)
    return rows, labels, labels == 2


def wider_range():
    rows = np.random.default_rng(0).random((2_000, 2)) * [3, 1]
    return rows, (np.sin(4 * rows[:, 0]) > 2 * rows[:, 1] - 1) * 1, rows[:, 0] > 1


@pytest.mark.parametrize("make", [late_class, wider_range])
def test_rows_that_the_nodes_do_not_suit_are_learnt_or_refused(make, tmp_path):
    rows, labels, is_late = make()
    model = SRELMClassifier(300, random_state=0).fit(rows[~is_late], labels[~is_late])
    other, before = reopened(model, tmp_path), model.decision_function(rows)
    late = rows[is_late], labels[is_late]
    assert model.partial_fit(*late).score(*late) > 0.85
    with pytest.raises(ValueError, match="cannot learn these rows"):
        other.partial_fit(*late)
    assert_array_equal(other.decision_function(rows), before)


def test_one_row_of_a_new_class_gets_about_its_share(tmp_path):
    model = RELMClassifier(60, loss="log_loss", random_state=0).fit(X[:7_000], Y[:7_000])
    model = reopened(model, tmp_path).partial_fit(X[7_000:7_001], [3])
    assert model.predict_proba(X[8_000:12_000])[:, 3].mean() < 10 / 7_000


def test_rows_that_byte_statistics_would_clip_are_learnt_afresh():
    images, y = load_digits(return_X_y=True)
    model = RELMClassifier(
        200, hidden="pairs", image_shape=(8, 8), precision="uint8", random_state=0
    )
    model.fit(images[::2], y[::2]).partial_fit(images[1::2], y[1::2])
    assert model.partial_fit(16 - images, y).score(16 - images, y) > 0.9
