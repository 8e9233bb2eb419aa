import numpy as np
import pytest

from srelm import RELMClassifier
from srelm.io import redraw_digit
from tests.forms.typeface import cell


@pytest.fixture(scope="session")
def examples():
    labels = np.arange(900) % 10
    return np.array([redraw_digit(cell(n, seed=i)).ravel() for i, n in enumerate(labels)]), labels


@pytest.fixture(scope="session")
def classifier(examples):
    settings = {"hidden": "local", "image_shape": (28, 28), "augment": "handwriting"}
    X, y = examples
    model = RELMClassifier(400, loss="squared_error", random_state=0, **settings)
    return model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])  # Enough to vouch for 1%.


@pytest.fixture(scope="session")
def model(classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("forms") / "digits.srelm"
    classifier.save(path)
    return path
