"""What distorted copies earn on MNIST, and what `classify` then declines."""

import numpy as np
from scipy import ndimage

from benchmarks.harness import table
from srelm import SRELMClassifier
from srelm._typing import Array
from srelm.io import Dataset, load_dataset

PEERS = ()
MAX_ERROR = 0.001
SETTINGS: dict[str, dict[str, object]] = {
    "No options": {},
    "`early_exit=False`": {"early_exit": False},
    '`augment="handwriting"`': {"augment": "handwriting"},
    '`augment="handwriting", n_hidden=12_000`': {"augment": "handwriting", "n_hidden": 12_000},
}


def fit(X: Array, y: Array, seed: int = 0, **options: object) -> SRELMClassifier:
    model = SRELMClassifier(image_shape=(28, 28), random_state=seed, keep_statistics=False)
    return model.set_params(**options).fit(X, y)


def changed(images: Array) -> list[Array]:
    """As they are, moved, and turned."""
    turned = np.empty_like(images)
    for start, angle in enumerate((15, -15)):
        turned[start::2] = ndimage.rotate(images[start::2], angle, (1, 2), reshape=False, order=1)
    return [images, ndimage.shift(images, (0, 2, 2), order=0), turned]


def declining(model: SRELMClassifier, test: Dataset) -> list[str]:
    labels, _, accepted = model.classify(test.X, MAX_ERROR)
    noise = np.random.default_rng(0).integers(0, 256, test.X.shape, np.uint8)
    others = 0 * test.X[:1], noise, load_dataset("fashion-mnist", "test").X
    shares = [model.classify(X, MAX_ERROR).accepted.mean() for X in others]
    wrong = f"{(labels != test.y)[accepted].mean():.2%}" if accepted.any() else ""
    return [f"{accepted.mean():.2%}", wrong, *(f"{share:.2%}" for share in shares)]


def run() -> str:
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    models = {label: fit(train.X, train.y, **options) for label, options in SETTINGS.items()}
    forms = changed(test.X.reshape(-1, 28, 28))
    scores = 100 * np.array([[model.score(X, test.y) for X in forms] for model in models.values()])
    accuracy = table(
        ["60,000 rows", "Nodes", "Points gained on the test digits", "Moved", "Turned"],
        (
            [
                label,
                f"{model.n_hidden_:,}",
                f"{plain - scores[0, 0]:+.2f}",
                *(f"{x:.2f}%" for x in rest),
            ]
            for (label, model), (plain, *rest) in zip(models.items(), scores, strict=True)
        ),
    )
    header = "Test digits", "Wrong among those", "Blanks", "Noise", "Fashion-MNIST"
    accepted = table(
        [f"Accepted at `max_error={MAX_ERROR}`", *header],
        ([label, *declining(model, test)] for label, model in models.items()),
    )
    return f"{accuracy}\n\n{accepted}"
