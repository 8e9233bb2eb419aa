"""Why a row got its output, and how one column moves the outputs of many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._encoding.cells import SECONDS_IN_A_DAY
from srelm._encoding.columns import listing
from srelm._encoding.wording import number_text
from srelm._model.model import Model
from srelm._serving.rows import to_matrix
from srelm._typing import Array
from srelm.plots._display import BLUE, GREY, ORANGE, Display, check_count, model_of, shorten, tidy

MAX_CATEGORIES = 15  # the commonest, whose names must stay legible


@dataclass(eq=False)
class ReasonsDisplay(Display):
    """The steps from the mean output to one row's, the largest first.

    Make one with `from_estimator`.

    Parameters
    ----------
    base : float
    shares : ndarray of shape (n_reasons,)
    reasons : sequence of str
    output_name : str

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    base: float
    shares: Array
    reasons: Sequence[str]
    output_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        output: int | None = None,
        n_reasons: int = 8,
        ax: Any = None,
    ) -> Self:
        """Draw the first row of X, or a record. Of several outputs, by default its largest."""
        check_count("n_reasons", n_reasons)
        model, (base, shares, names, rows, title) = (
            model_of(estimator),
            _explain(estimator, X, output),
        )
        order = np.argsort(-np.abs(shares[0]), kind="stable")[: np.count_nonzero(shares[0])]
        shown, rest = order[:n_reasons].tolist(), order[n_reasons:]
        pairs = zip(shown, model.cell_texts(rows[0], shown), strict=True)
        reasons = [
            shorten(names[n]) + (f" is {shorten(text)}" if text else "") for n, text in pairs
        ]
        reasons += [f"{len(rest):,} more"] * bool(len(rest))
        steps = np.r_[shares[0, shown], shares[0, rest].sum()][: len(reasons)]
        return cls(base, steps, reasons, title).plot(ax)

    def _inches(self) -> tuple[float, float]:
        return 8.0, 1.8 + 0.35 * len(self.shares)

    def _draw(self, ax: Any) -> None:
        ends, places = self.base + np.r_[0, self.shares].cumsum(), range(len(self.shares))
        colours = [ORANGE if share > 0 else BLUE for share in self.shares]
        bars = ax.barh(places, self.shares, left=ends[:-1], color=colours)
        labels = ["+" * bool(share > 0) + number_text(share, 3) for share in self.shares]
        ax.bar_label(bars, labels, padding=3, fontsize=8.5)
        ax.axvline(self.base, color=GREY, zorder=0)
        ax.set_yticks(places, self.reasons)
        ax.use_sticky_edges = False
        ax.margins(x=0.15)
        ax.invert_yaxis()
        mean, own = (number_text(ends[place]) for place in (0, -1))
        ax.set(title=f"From the mean of {mean} to this row's {own}", xlabel=self.output_name)
        tidy(ax, "x")


@dataclass(eq=False)
class EffectDisplay(Display):
    """One column's share of each row's output, against its value there.

    Make one with `from_estimator`.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        Numbers, dates or text.
    shares : ndarray of shape (n_samples,)
    column, output_name : str

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
    figure_ : matplotlib.figure.Figure
    """

    values: Array
    shares: Array
    column: str
    output_name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        column: str | int | None = None,
        *,
        output: int | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a column, by its name or place. By default, the one with the largest shares."""
        if not (model := model_of(estimator)).kind.has_columns:
            raise ValueError("Only a model of a table has columns with an effect to draw.")
        _, shares, names, rows, title = _explain(estimator, X, output)
        column = int(np.abs(shares).sum(axis=0).argmax()) if column is None else column
        if column not in (names if isinstance(column, str) else range(len(names))):
            raise ValueError(f"There is no column {column!r}. The model has {listing(names)}.")
        place = names.index(column) if isinstance(column, str) else column
        return cls(_values(model, rows, place), shares[:, place], names[place], title).plot(ax)

    def _draw(self, ax: Any) -> None:
        x, y, dots = self.values, self.shares, {"s": 9, "alpha": 0.4, "lw": 0, "color": BLUE}
        if x.dtype == object:
            words, numbers, counts = np.unique(x, return_inverse=True, return_counts=True)
            shown = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            shown = shown[np.argsort((np.bincount(numbers, y) / counts)[shown])]
            for level, number in enumerate(shown):
                own = y[numbers == number]
                ax.scatter(
                    own, level + np.random.default_rng(0).uniform(-0.25, 0.25, len(own)), **dots
                )
            ax.set_yticks(range(len(shown)), [shorten(word) for word in words[shown]])
            ax.axvline(0, color=GREY, zorder=0)
            ax.set(xlabel=f"Share of: {self.output_name}")
        else:
            ax.scatter(x, y, **dots)
            ax.axhline(0, color=GREY, zorder=0)
            ax.set(xlabel=shorten(self.column), ylabel=f"Share of: {self.output_name}")
        ax.set_title(f"The effect of {shorten(self.column)}")
        tidy(ax)


def _explain(
    estimator: Any, X: Any, output: int | None
) -> tuple[float, Array, list[str], Array, str]:
    """One output's base and shares, the columns' names, the rows' features, and its name."""
    model, explanation = model_of(estimator), estimator.explain(X)
    if not len(explanation.shares):
        raise ValueError("X has no rows.")
    base, shares = np.atleast_1d(explanation.base), np.atleast_3d(explanation.shares)
    output = int((base + shares[0].sum(axis=0)).argmax()) if output is None else output
    if output not in range(len(base)):
        raise ValueError(f"output must be from 0 to {len(base) - 1}, not {output!r}.")
    name = shorten(model.table.target) if model.table and model.table.target else "Prediction"
    if model.head.classes is not None:
        name = f"Score of {shorten(model.head.classes[output + (len(base) == 1)])}"
    elif len(base) > 1:
        name = f"Output {output + 1}"
    rows = estimator._serve(lambda p, X: p._run(lambda _, x: to_matrix(x), p._encode(X), True), X)
    return float(base[output]), shares[:, :, output], explanation.columns, rows, name


def _values(model: Model, rows: Array, place: int) -> Array:
    names, owners = model.own_columns
    if not model.table:
        return rows[:, place]
    column = next((each for each in model.table.columns if each.name == names[place]), None)
    if column is None or column.length:
        raise ValueError(f"The model reads no single value from the column {names[place]!r}.")
    if column.kind in ("text", "boolean"):
        return np.array([model.cell_texts(row, [place])[0] for row in rows], object)
    own = rows[:, owners == place]
    values = np.where("missing" in column.extras and own[:, -1], np.nan, own[:, 0])
    return (values * SECONDS_IN_A_DAY).astype("M8[s]") if column.kind == "date" else values
