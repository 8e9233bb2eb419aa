"""Add a model file here for each recipe that has none:  python -m tests.format.saved.record

Files that a release has written are never replaced: every later version must go on reading them.
A name that begins with a number gives its format; the others are of format 1.
The expected scores come from the NumPy twin, so they do not depend on the kernels.
"""

import hashlib
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits, load_wine

from benchmarks import twin
from benchmarks.pages import drawn_sheet
from srelm import Predictor, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm._compute.runtime import Runtime
from srelm._encoding.columns import Column
from srelm._encoding.intake import PictureIntake, SignalIntake, TableIntake
from srelm._format.file import read_model, write_model
from srelm._handwriting.fields import KINDS, scanned_field
from srelm._handwriting.training import Effort, Training
from srelm.io import read_digits
from tests.forms.typeface import glyph


def recipes():
    """For each name: the estimator, X, y and the options of `save`."""
    pixels, digits = load_digits(return_X_y=True)
    pixels, digits = pixels[:300], digits[:300]
    wines, grapes = load_wine(return_X_y=True)
    wines[:, 0] += 1e9
    wines[:, 1] = np.exp(3 * wines[:, 1])
    patients, progress = load_diabetes(return_X_y=True)
    tags = np.column_stack([digits % 2, digits > 4, digits % 3 == 0])
    names = np.array(["Barolo", "Grignolino", "Barbera"], object)[grapes]
    small, images = {"n_hidden": 24}, {"n_hidden": 24, "image_shape": (8, 8)}

    table = TableIntake(
        (
            Column("hue", "number", fill=1.0),
            Column("bottled", "date"),
            Column("cask", "text", categories=("oak", "steel", "")),
        ),
        target="grape",
    )
    rows = np.column_stack([wines[:, 10], wines[:, 12], np.eye(3)[np.arange(len(wines)) % 3]])
    with_extras = TableIntake(
        (
            Column("price", "number", fill=1.0, extras=("missing",), unit="$"),
            Column("bottled", "date", extras=("weekday",), date_format="%d/%m/%Y"),
        )
    )
    rows_with_extras = np.column_stack([wines[:, 10], grapes == 2, wines[:, 12], wines[:, 12] % 7])
    words = sparse.csr_array(np.pad(pixels, [(0, 0), (0, 2_000)]))
    noise, *columns = np.random.default_rng(0).normal(size=(4, 1_200))
    noisy = np.column_stack(columns)
    return {
        "paper": (SRELMClassifier.from_paper(**small), pixels / 16, digits, {}),
        "gaussian": (
            RELMClassifier(hidden="gaussian", activation="tanh", **small),
            wines,
            names,
            {},
        ),
        "pairs": (SRELMClassifier(hidden="pairs", **small), wines, grapes == 1, {}),
        "rbf": (SRELMClassifier(activation="rbf", **small), wines, grapes, {}),
        "identity": (SRELMClassifier(hidden="identity", n_keep=5), wines, grapes, {}),
        "local": (SRELMClassifier(hidden="local", **images), pixels, digits, {}),
        "conv": (SRELMClassifier(hidden="conv", **images), pixels, digits, {}),
        "conv-relu": (
            RELMClassifier(hidden="conv", activation="relu", **images),
            pixels,
            digits,
            {},
        ),
        "multilabel": (SRELMClassifier(**small), pixels, tags, {}),
        "cosine": (SRELMRegressor(activation="cosine", **small), patients, progress, {}),
        "two-targets": (RELMRegressor(**small), patients[:, 2:], patients[:, :2], {}),
        "statistics": (RELMClassifier(n_hidden=8), wines, grapes, {"statistics": True}),
        "table": (SRELMClassifier(**small), rows, names, {"intake": table}),
        "2-exits": (
            SRELMClassifier(
                400,
                hidden="local",
                n_keep=200,
                image_shape=(8, 8),
                early_exit=True,
                loss="squared_hinge",
            ),
            pixels,
            digits,
            {},
        ),
        "2-margin": (RELMClassifier(12, loss="log_loss"), wines, grapes, {"statistics": True}),
        "2-conv-bytes": (
            RELMClassifier(hidden="conv", activation="relu", **images),
            pixels,
            digits,
            {},
        ),
        "2-pruned-inputs": (SRELMClassifier(hidden="identity", n_keep=3), wines, grapes, {}),
        "2-rbf": (
            SRELMRegressor(activation="rbf", **small),
            patients,
            progress,
            {"statistics": True},
        ),
        "2-boxes": (SRELMClassifier(hidden="boxes", **small), wines, grapes, {"statistics": True}),
        "2-mixed": (SRELMRegressor(60), patients, progress + 99 * (patients[:, 0] > 0), {}),
        "2-augmented": (
            RELMClassifier(hidden="local", augment="handwriting", **images),
            pixels,
            digits,
            {"statistics": True},
        ),
        "2-extras": (SRELMClassifier(**small), rows_with_extras, names, {"intake": with_extras}),
        "2-sparse": (SRELMClassifier(n_keep=12), words, digits % 2, {}),
        "2-table": (SRELMClassifier(**small), rows, names, {"intake": table}),
        "3-table": (SRELMClassifier(**small), rows, names, {"intake": table}),
        "3-linear": (SRELMClassifier(), wines[::3], grapes[::3], {}),
        "3-envelope": (SRELMClassifier(hidden="local", **images), pixels, digits, {}),
        "3-margin": (RELMClassifier(12, loss="log_loss"), wines, grapes, {"statistics": True}),
        "3-bounded-target": (
            SRELMRegressor(activation="rbf", **small),
            patients,
            np.r_[progress[:-1], 1e6],
            {"statistics": True},
        ),
        "3-signals": (SRELMClassifier(60, signal_shape=(2, 32)), pixels, digits, {}),
        "3-signal-envelope": (SRELMClassifier(30, signal_shape=(4, 16)), pixels, digits, {}),
        "3-recording": (
            SRELMRegressor(40, signal_shape=(2, 32)),
            pixels,
            1.0 * digits,
            {"intake": SignalIntake(TableIntake.of_numbers("xy"), (2, 32), 8, ("subject",))},
        ),
        "3-budget": (SRELMClassifier(max_flash=4_000), wines[:, 1:], grapes, {"statistics": True}),
        "3-student": (
            SRELMRegressor(120, n_keep=20),
            noisy,
            noisy[:, 0] * (noisy[:, 1] > 0) + noise,
            {"statistics": True},
        ),
        "pictures": (
            SRELMClassifier(**images),
            pixels,
            digits,
            {"intake": PictureIntake((8, 8), white=16.0, on_black=True)},
        ),
    }


def pin(path):
    with Path(__file__).with_name("SHA256SUMS").open("a") as sums:
        for new in sorted(path.parent.glob(f"{path.stem}.*")):
            print(f"{hashlib.sha256(new.read_bytes()).hexdigest()}  {new.name}", file=sums)


def record_reader(path):
    """A small reader of fields, of digits that a program drew."""
    rng, y = np.random.default_rng(0), np.arange(600) % 10
    writers = [drawn_sheet(rng)._replace(writer=name) for name in "abc"]
    mnist = np.array([glyph(digit).ravel() for digit in y]), y
    write_model(Training(writers, mnist, Effort(200, 200, 60, 10), 0, Runtime()).reader(), path)
    picture, _ = scanned_field(KINDS["Amounts"], writers[0], rng)
    text, confidence, _ = read_digits(picture, Predictor.load(path), 0.2)
    np.savez_compressed(path.with_suffix(".npz"), picture=picture, text=text, confidence=confidence)
    pin(path)


if __name__ == "__main__":
    if not (path := Path(__file__).with_name("readers") / "3-reader.srelm").exists():
        record_reader(path)
    for name, (estimator, X, y, options) in recipes().items():
        path = Path(__file__).with_name(f"{name}.srelm")
        if not path.exists():
            estimator.set_params(random_state=0).fit(X, y).save(path, **options)
            X, y = X[:: len(y) // 8], y[:: len(y) // 8]
            X = X.toarray() if sparse.issparse(X) else X
            expected = {
                "X": X,
                "y": y.astype(str) if y.dtype == object else y,
                "outputs": twin.outputs(read_model(path).network, X),
                "prediction": np.array(estimator.predict(X).tolist()),
            }
            expected["shares"] = estimator.explain(X).shares
            if hasattr(estimator, "predict_proba"):
                expected["probabilities"] = estimator.predict_proba(X)
            else:
                expected["intervals"] = estimator.predict_interval(X)
            if options.get("statistics"):
                path.with_suffix(".pickle").write_bytes(pickle.dumps(estimator, protocol=4))
                updated = estimator.partial_fit(X, y)
                expected["updated"] = getattr(updated, "decision_function", updated.predict)(X)
            np.savez_compressed(path.with_suffix(".npz"), **expected)
            pin(path)
