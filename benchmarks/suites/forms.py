"""Simulated cells and fields of forms, with MNIST's test digits as the handwriting."""

import time

import numpy as np

from benchmarks import forms
from benchmarks.harness import table
from srelm import SRELMClassifier
from srelm.io import Dataset, load_dataset, read_digits, redraw_digit

PEERS = ("pillow",)
MAX_ERROR = 0.001
N_CELLS = 3_000  # of each ruling
N_FIELDS = 500  # of each ruling
N_OTHERS = 200  # of each ruling: blanks, and fields whose digits touch
FIELD_LENGTH = 5


def cells(model: SRELMClassifier, test: Dataset, ruling: str, low: bool) -> tuple[float, float]:
    """The share that is read rightly, and the mean seconds of CPU time to redraw one."""
    chosen = np.random.default_rng(0).choice(len(test.X), N_CELLS, replace=False)
    scans = [forms.cell(test.X[i], ruling, np.random.default_rng(i), low=low) for i in chosen]
    start = time.process_time()
    digits = [redraw_digit(scan) for scan in scans]
    seconds = time.process_time() - start
    is_found = np.array([digit is not None for digit in digits])
    labels = model.predict(np.array([digit.ravel() for digit in digits if digit is not None]))
    return np.sum(labels == test.y[chosen[is_found]]) / N_CELLS, seconds / N_CELLS


def cell_table(model: SRELMClassifier, test: Dataset) -> str:
    rows = []
    for ruling in forms.CELL_RULINGS:
        (clear, seconds), (crossed, _) = (cells(model, test, ruling, low) for low in (False, True))
        blanks = (forms.cell(None, ruling, np.random.default_rng(i)) for i in range(N_OTHERS))
        blank = np.mean([redraw_digit(scan) is None for scan in blanks])
        shares = (f"{100 * share:.2f}" for share in (clear, crossed))
        rows.append([ruling, *shares, f"{100 * blank:.1f}", f"{1000 * seconds:.2f}"])
    header = "Right, %", "Right if written low, %", "Blanks found blank, %", "`redraw_digit`, ms"
    return table((f"{N_CELLS:,} cells", *header), rows)


def fields(
    model: SRELMClassifier, test: Dataset, ruling: str, length: int, touching: bool = False
) -> list[float]:
    """The shares that are wholly right, accepted, and accepted although wrong."""
    rng, results = np.random.default_rng(forms.FIELD_RULINGS.index(ruling)), []
    for _ in range(N_FIELDS if length and not touching else N_OTHERS):
        chosen = rng.choice(len(test.X), length)
        scan = forms.field(list(test.X[chosen]), ruling, rng, touching=touching)
        text, _, accepted = read_digits(scan, model, MAX_ERROR)
        is_right = text == "".join(map(str, test.y[chosen]))
        results.append((is_right, accepted, accepted and not is_right))
    return np.mean(results, axis=0).tolist()


def field_table(model: SRELMClassifier, test: Dataset) -> str:
    rulings = forms.FIELD_RULINGS
    found = {ruling: fields(model, test, ruling, FIELD_LENGTH) for ruling in rulings}
    found["All of those"] = np.mean(list(found.values()), axis=0)
    for name, case in {"Two digits touch": (FIELD_LENGTH, True), "Blank": (0,)}.items():
        found[name] = np.mean([fields(model, test, ruling, *case) for ruling in rulings], axis=0)
    rows = [[name, *(f"{100 * share:.1f}" for share in shares)] for name, shares in found.items()]
    header = "Fields of five digits", "Wholly right, %", "Accepted, %", "Accepted and wrong, %"
    return table(header, rows)


def run() -> str:
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    model = SRELMClassifier(image_shape=(28, 28), augment="handwriting", random_state=0)
    model.fit(train.X, train.y)
    originals = f"The model gets {model.score(test.X, test.y):.2%} of the original digits right."
    return "\n\n".join([originals, cell_table(model, test), field_table(model, test)])
