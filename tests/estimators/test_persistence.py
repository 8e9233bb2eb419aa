import io
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.datasets import load_iris

import srelm
from srelm import HiddenLayer, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm._encoding.intake import PictureIntake
from srelm._format.file import read_model, write_model

X, Y = load_iris(return_X_y=True, as_frame=True)
ATTRIBUTES = (
    "alpha_ n_hidden_ output_weights_ output_bias_ alphas_ sizes_ score_surface_ validation_scores_"
)
ATTRIBUTES += " plan_ classes_ node_order_ sensitivities_ feature_names_in_ n_features_in_"


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SRELMClassifier(30, alpha=(0.1, 1), class_weight={"a": 2}), np.array(list("abc"))[Y]),
        (RELMClassifier(30, alpha=np.array([1.0, 2]), image_shape=(2, 2)), Y > 0),
        (RELMClassifier(30, class_weight=[{1: 2}] * 3), np.eye(3, dtype=int)[Y]),
        (SRELMRegressor(30, n_keep=np.int64(4), random_state=3), Y),
        (RELMRegressor(hidden="identity"), Y.to_frame()),
    ],
)
def test_an_estimator_comes_back_whole(model, y, tmp_path):
    model.fit(X, y).save(tmp_path / "m.srelm")
    loaded = srelm.load(tmp_path / "m.srelm")
    assert type(loaded) is type(model)
    assert_equal(loaded.get_params(), model.get_params())
    for name in ATTRIBUTES.split():
        assert_equal(getattr(loaded, name, None), getattr(model, name, None), name)
    assert loaded.predict(X).shape == np.shape(y)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(srelm.Predictor.load(tmp_path / "m.srelm").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("method", "settings", "intake"),
    [
        ("fit", {"hidden": "local", "image_shape": (4, 5, 3)}, None),
        ("partial_fit", {"hidden": "pairs", "image_shape": (4, 5, 3)}, None),
        ("fit", {}, PictureIntake((4, 5, 3))),
    ],
)
def test_a_saved_model_knows_the_shape_of_its_images(method, settings, intake, tmp_path):
    images, path = np.random.default_rng(0).random((len(Y), 4, 5, 3)), tmp_path / "m.srelm"
    rows, model = images.reshape(len(Y), -1), RELMClassifier(20, **settings)
    getattr(model, method)(rows, Y).save(path, intake=intake)
    srelm.load(path).save(path)
    predictor = srelm.Predictor.load(path)
    assert_array_equal(predictor.predict(images), model.predict(rows))
    with pytest.raises(ValueError, match=r"\(height, width, channels\) = \(4, 5, 3\)"):
        predictor.predict(images.transpose(0, 3, 1, 2))


def test_an_intake_of_other_images_is_refused(tmp_path):
    model = RELMClassifier(20, image_shape=(1, 4)).fit(X, Y)
    with pytest.raises(ValueError, match="disagree on the image shape"):
        model.save(tmp_path / "m.srelm", intake=PictureIntake((2, 2)))


def test_given_nodes_are_saved_for_the_next_fit(tmp_path):
    model = SRELMClassifier(hidden=HiddenLayer(30).fit(X), n_keep=5).fit(X, Y)
    model.save(tmp_path / "m.srelm")
    assert_array_equal(
        srelm.load(tmp_path / "m.srelm").fit(X, Y).output_weights_, model.output_weights_
    )


@pytest.mark.parametrize("change", [{"estimator": "SVC"}, {"report": {"is": "os"}}, {"params": 1}])
def test_a_damaged_record_is_named(change, tmp_path):
    RELMClassifier(5).fit(X, Y).save(path := tmp_path / "m.srelm")
    model = read_model(path)
    write_model(replace(model, training=model.training | change), path)
    with pytest.raises(ValueError, match="record of the estimator is damaged"):
        srelm.load(path)


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("srelm."), f"{module}.{name} is private"
        return super().find_class(module, name)


def through_pickle(value):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_pickle_names_nothing_private(start, tmp_path):
    model = getattr(SRELMClassifier(hidden=HiddenLayer(30).fit(X)), start)(X, Y)
    assert_array_equal(through_pickle(model).predict_proba(X), model.predict_proba(X))
    model.save(tmp_path / "m.srelm")
    predictor = through_pickle(srelm.Predictor.load(tmp_path / "m.srelm"))
    assert_array_equal(predictor.predict_proba(X), model.predict_proba(X))


def test_a_pickle_holds_labels_that_a_file_cannot():
    model = RELMClassifier(5).fit(X, Y)
    classes = np.array([Decimal(1), Decimal(2), Decimal(3)])
    predictor = through_pickle(
        srelm.Predictor(replace(model._model, head=replace(model._model.head, classes=classes)))
    )
    assert_array_equal(predictor.predict(X), classes[model.predict(X)])


def test_a_newer_pickle_is_refused():
    model = RELMClassifier(5).fit(X, Y)
    attributes = model.__getstate__()
    attributes["_state"]["version"] += 1
    with pytest.raises(ValueError, match=r"pickle is in version .* Upgrade srelm"):
        model.__setstate__(attributes)
