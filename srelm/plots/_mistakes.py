"""The rows that a classifier gets wrong, though it is sure of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length, column_or_1d

from srelm._model.labels import compact_labels
from srelm._typing import Array
from srelm.plots._display import ORANGE, Display, check_count, model_of, shorten, tidy
from srelm.plots._gallery import N_IMAGES, draw_gallery, gallery_inches, image_shape_of


@dataclass(eq=False)
class MistakesDisplay(Display):
    """A classifier's most confident mistakes, among which wrong labels tend to be.

    Make one with `from_estimator`.

    Parameters
    ----------
    rows : ndarray of shape (n,)
        The position of each mistake in the data, from 0, the most confident first.
    labels, predictions : ndarray of shape (n,)
        The true and the predicted classes.
    probabilities : ndarray of shape (n,)
        What the classifier gave its prediction.
    n_wrong, n_samples : int
        How many mistakes there are in all, among how many rows.
    images : ndarray of shape (n, height, width[, channels]), optional
        Without them, each mistake is drawn as a bar.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    rows: Array
    labels: Array
    predictions: Array
    probabilities: Array
    n_wrong: int
    n_samples: int
    images: Array | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        n_mistakes: int = N_IMAGES,
        image_shape: Sequence[int] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the mistakes of a fitted or loaded classifier.

        Parameters
        ----------
        estimator : classifier
            Of one class for each row, not multilabel.
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        n_mistakes : int, default=24
            The most to draw.
        image_shape : tuple of int, optional
            The shape of the rows as images, if the estimator was not told of it.
        ax : matplotlib.axes.Axes, optional
        """
        check_count("n_mistakes", n_mistakes)
        shape = image_shape_of(estimator, image_shape)
        return cls._from_batches(estimator, [(X, y)], n_mistakes, shape).plot(ax)

    @classmethod
    def _from_batches(
        cls,
        estimator: Any,
        batches: Iterable[tuple[Any, Any]],
        n_mistakes: int,
        shape: tuple[int, ...] | None,
    ) -> Self:
        """Find the mistakes, holding only one batch and the worst so far."""
        if (head := model_of(estimator).head).classes is None:
            raise ValueError(
                "Mistakes are drawn for classifiers that give each row one class, "
                f"but this is a {head.TASK} model."
            )
        classes = compact_labels(estimator.classes_)
        worst: list[tuple[Any, ...]] = []
        n_wrong, n_samples, any_known = 0, 0, False
        for X, y in batches:
            y, probabilities = column_or_1d(y), np.asarray(estimator.predict_proba(X))
            check_consistent_length(probabilities, y)
            predictions, confidence = classes[probabilities.argmax(1)], probabilities.max(1)
            wrong = np.flatnonzero(predictions != y)
            rows = wrong[np.argsort(-confidence[wrong], kind="stable")[:n_mistakes]]
            images = _take(X, rows).reshape(len(rows), *shape) if shape else [None] * len(rows)
            found = n_samples + rows, y[rows], predictions[rows], confidence[rows], images
            worst += zip(*found, strict=True)
            worst = sorted(worst, key=lambda mistake: -mistake[3])[:n_mistakes]
            n_wrong, n_samples = n_wrong + len(wrong), n_samples + len(y)
            any_known |= not set(y.tolist()).isdisjoint(classes.tolist())
        if not any_known:
            raise ValueError(
                f"None of the labels is among the model's classes, such as {classes[:4].tolist()}. "
                "Check that they are the right column, and of the same type."
            )
        rows, labels, predictions, confidence, images = (
            np.array([mistake[field] for mistake in worst]) for field in range(5)
        )
        counts = n_wrong, n_samples
        return cls(rows, labels, predictions, confidence, *counts, images if shape else None)

    def _inches(self) -> tuple[float, float]:
        if self.images is None or not self.n_wrong:
            return 7.0, 1.4 + 0.22 * len(self.rows)
        return gallery_inches(len(self.rows), n_lines=3)

    def _draw(self, ax: Any) -> None:
        if not self.n_wrong:
            note = f"No mistakes in {self.n_samples:,} rows"
            ax.text(0.5, 0.5, note, ha="center", va="center", size="large", transform=ax.transAxes)
            ax.set_axis_off()
            return
        ax.set_title(f"Most confident mistakes, of {self.n_wrong:,} in {self.n_samples:,} rows")
        mistakes = list(zip(self.rows, self.labels, self.predictions, strict=True))
        chances = [f"{probability:.1%}" for probability in self.probabilities]
        if self.images is None:
            names = [
                f"#{row}: is {shorten(label)}, said {shorten(said)}"
                for row, label, said in mistakes
            ]
            bars = ax.barh(range(len(names)), self.probabilities, color=ORANGE)
            ax.bar_label(bars, chances, padding=3, fontsize=8.5)
            ax.set_yticks(range(len(names)), names, fontsize=8.5)
            ax.set(xlim=(0, 1), ylim=(len(names) - 0.4, -0.6))
            ax.set_xlabel("Probability given to the wrong class")
            tidy(ax, grid="x")
            return
        captions = [
            f"is {shorten(label, 11)}\nsaid {shorten(said, 9)}\n#{row}: {chance}"
            for (row, label, said), chance in zip(mistakes, chances, strict=True)
        ]
        levels = self.images.astype(float)
        levels -= levels.min()
        draw_gallery(ax, levels / (levels.max() or 1), captions, "gray")


def _take(X: Any, rows: Array) -> Array:
    return X.tocsr()[rows].toarray() if sparse.issparse(X) else np.asarray(X)[rows]
