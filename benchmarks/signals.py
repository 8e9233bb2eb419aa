"""The sets of signals, each as training rows and test rows."""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import data_folder
from srelm._typing import Array
from srelm.io import windows

LENGTH, STEP = 128, 64
ACTIVITIES = range(1, 7)  # The other labels are changes of posture, and no label at all.


class Split(NamedTuple):
    X: Array
    y: Array
    X_test: Array
    y_test: Array


def activities() -> Split:
    """Every second window of the training subjects, and all windows of the others."""
    with np.load(data_folder() / "signals" / "hapt.npz") as arrays:
        cut = windows(arrays["X"], LENGTH, STEP, arrays["y"], arrays["recording"])
        is_test = np.isin(arrays["subject"][cut.starts], arrays["test_subjects"])
    assert cut.y is not None
    train, test = (np.flatnonzero(np.isin(cut.y, ACTIVITIES) & own) for own in (~is_test, is_test))
    return Split(cut.X[train[::2]], cut.y[train[::2]], cut.X[test], cut.y[test])


def archived(name: str) -> Split:
    """Such as "cwru" or "ucr/Beef"."""
    with np.load(data_folder() / "signals" / f"{name}.npz") as arrays:
        return Split(*(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test")))
