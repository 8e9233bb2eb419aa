"""The networks that read fields: those that ship, a rebuilt reader, or a user's model of digits."""

from functools import cache
from importlib import resources
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from srelm._encoding.columns import listing
from srelm._forms.digit import SIDE
from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.scores import (
    DIGIT_SHARPENING,
    DIGITS,
    DUST,
    N_JUDGE_INPUTS,
    PICTURE_CLASSES,
    judge_inputs,
    symbol_scores,
)
from srelm._model.model import Model
from srelm._serving.engine import Engine
from srelm._serving.predictor import Predictor
from srelm._typing import Array

# A user's model decides the digit. But no rate is known for its writers, so the shipped model has
# this much of a say, and a field is sure only where the two agree.
SHIPPED_SHARE = 0.25


class Networks:
    """A model of pictures and its judge, packed for the CPU."""

    def __init__(self, model: Model) -> None:
        judge, classes = model.field_judge, model.head.classes
        assert judge
        shape = judge.network.n_features, judge.network.n_outputs, model.network.n_features
        is_known = classes is not None and tuple(classes) == PICTURE_CLASSES
        if not is_known or shape != (N_JUDGE_INPUTS, DUST + 1, SIDE * SIDE):
            raise ValueError("The model's judge of fields does not suit it. Train it again.")
        self._pictures, self._judge = Engine(model.network, 1), Engine(judge.network, 1)
        self._sharpness = DIGIT_SHARPENING * model.head.to_record()["sharpness"][:-1]
        self.acceptance = judge.acceptance

    def scores(self, pieces: Pieces, own: "OwnDigits | None" = None) -> Array:
        from scipy.special import log_softmax

        outputs = picture_outputs(self._pictures, pieces)
        kinds = self._judge.map(np.asarray, judge_inputs(pieces, outputs))
        digits = outputs[:, :-1] * self._sharpness
        if own:
            shares = (1 - SHIPPED_SHARE) * own.probabilities(pieces.in_mnist_form())
            shipped = np.log(SHIPPED_SHARE) + log_softmax(digits, axis=1)
            digits = np.logaddexp(np.log(shares + np.finfo(float).tiny), shipped)
        return symbol_scores(pieces, outputs, kinds, digits)


class OwnDigits:
    """A user's classifier of digits in MNIST's form."""

    def __init__(self, classifier: Any, model: Model) -> None:
        if (classes := model.head.classes) is None:
            raise ValueError("Reading digits needs a classifier with one label for each image.")
        if model.network.n_features != SIDE * SIDE:
            raise ValueError(
                f"Reading digits needs a model of 28 x 28 grey images, as MNIST's are. "
                f"This one takes {model.network.n_features:,} values."
            )
        names = [f"{c:g}" if isinstance(c, float) else str(c) for c in classes.tolist()]
        if not set(names) <= set(DIGITS):
            raise ValueError(f"The model's classes are not digits: {listing(classes, 5)}.")
        self._classifier, self._places, self._white = classifier, list(map(int, names)), 255.0
        if model.pictures:
            self._white = model.pictures.white
        elif model.ranges is not None:
            self._white = float(model.ranges.ends.max())

    def probabilities(self, pictures: Array) -> Array:
        X = pictures if self._white == 255 else pictures * (self._white / 255)
        shares = np.zeros((len(X), len(DIGITS)))
        shares[:, self._places] = self._classifier.predict_proba(X)
        return shares


def picture_outputs(engine: Engine, pieces: Pieces) -> Array:
    """A piece that is too low for a digit is not shown to the network."""
    outputs = np.tile([-1.5] * len(DIGITS) + [1.5], (len(pieces), 1))
    if (shown := pieces.may_be_digits).any():
        outputs[shown] = engine.map(np.asarray, pieces.pictures[shown])
    return outputs


_PACKED: WeakKeyDictionary[Model, Networks] = WeakKeyDictionary()


@cache
def shipped_reader() -> Predictor:
    with resources.as_file(resources.files("srelm._forms") / "handwriting.srelm") as path:
        return Predictor.load(path)


def networks_of(classifier: Any) -> tuple[Networks, OwnDigits | None]:
    classifier = shipped_reader() if classifier is None else classifier
    model = getattr(classifier, "_model", None)
    if not isinstance(model, Model):
        raise TypeError("model must be a Predictor or a fitted classifier.")
    if not model.field_judge:
        return networks_of(None)[0], OwnDigits(classifier, model)
    if model not in _PACKED:
        _PACKED[model] = Networks(model)
    return _PACKED[model], None
