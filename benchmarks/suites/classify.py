"""What a confidence and a verdict add to the time of a prediction."""

from benchmarks.harness import race, table
from srelm import Predictor, SRELMClassifier
from srelm.io import load_dataset

PEERS = ()
N_TRAINING_ROWS = 20_000
MODELS = {"No options": {}, '`hidden="local", n_keep=256`': {"hidden": "local", "n_keep": 256}}


def run() -> str:
    train, test, rows = load_dataset("mnist"), load_dataset("mnist", "test"), []
    for label, options in MODELS.items():
        model = SRELMClassifier(image_shape=(28, 28), random_state=0, **options)
        model.fit(train.X[:N_TRAINING_ROWS], train.y[:N_TRAINING_ROWS])
        predictor = Predictor(model._model)
        for X in (test.X[:1], test.X):
            calls = [
                lambda X=X, p=predictor: p.predict(X),
                lambda X=X, p=predictor: p.classify(X, 0.01),
            ]
            plain, judged = (1e6 * seconds / len(X) for seconds in race(calls, 0.4))
            rows.append(
                [label, f"{len(X):,}", f"{plain:.2f}", f"{judged:.2f}", f"{judged / plain:.2f}x"]
            )
    return table(["MNIST, µs a row", "Rows", "`predict`", "`classify`", "Ratio"], rows)
