"""Fit a reader's two networks, and find its thresholds on writers whom they have not seen.

The writers are dealt into folds. For each, a network of pictures is fitted without its writers.
What those networks make of their own fold's fields trains the judge. Each fold's fields are then
read by networks that have not seen it, and that sets the thresholds. Last, both learn from all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._estimators.classifiers import SRELMClassifier
from srelm._estimators.persistence import model_to_save
from srelm._estimators.transformer import HiddenLayer
from srelm._fit.acceptance import bound_errors
from srelm._forms.fields.networks import picture_outputs
from srelm._forms.fields.pieces import draw_upright
from srelm._forms.fields.reader import read_digits
from srelm._forms.fields.scores import DIGIT, DUST, UNKNOWN, UNKNOWN_KIND, judge_inputs
from srelm._handwriting.examples import RIGHT, WRONG, Example, examples
from srelm._handwriting.fields import KINDS, ONE_DIGIT, scanned_field
from srelm._handwriting.labels import without_wrong_labels
from srelm._handwriting.lattice import Lattice, Lattices, fit_readout
from srelm._handwriting.sheets import Sheet, mnist_sheets
from srelm._model.acceptance import Acceptance
from srelm._model.field_judge import FieldJudge
from srelm._model.model import Model
from srelm._network import Network
from srelm._serving.engine import Engine
from srelm._serving.predictor import Predictor
from srelm._typing import Array

N_FOLDS = 3
N_HELD_SHEETS = 20  # of MNIST, in each fold
MNIST_SHARE = 0.4  # of the fields that the networks learn from
MNIST_SHARE_JUDGED = 0.2  # of those that set the thresholds: its writers are not held out
WRONG_PER_RIGHT = 1.0  # pieces, among the pictures
MIN_BREADTH = 0.17  # of its length. A thinner piece looks like a 1, so it is not shown as wrong.
N_JUDGE_NODES, N_DRAWN_FROM = 320, 1_500
PLAIN_OUTPUT = -0.6  # A large piece whose best digit has a lower output is plainly wrong,
PLAIN_SHARE = 0.1  # and the judge learns only this share of those.


class Effort(NamedTuple):
    n_fields: int  # whose pieces are the pictures
    n_hidden: int
    n_judged: int  # fields for the judge, in each fold
    n_trials: int  # fields of each kind for the thresholds, in each fold


EFFORT = Effort(n_fields=18_000, n_hidden=6_200, n_judged=2_000, n_trials=800)


class Trials(NamedTuple):
    """Fields that were read, as a vector of each."""

    kinds: Array
    writers: Array
    confidence: Array
    is_right: Array


@dataclass(frozen=True, eq=False)
class Training:
    writers: list[Sheet]
    mnist: tuple[Array, Array]
    effort: Effort
    seed: int
    runtime: Runtime

    def __post_init__(self) -> None:
        if len({sheet.writer for sheet in self.writers}) < N_FOLDS:
            raise ValueError(f"It takes {N_FOLDS} writers or more, to hold some out.")
        for sheet in self.writers:
            if missing := set(range(10)) - set(sheet.digits.tolist()):
                raise ValueError(
                    f"{sheet.writer} has too few pictures of the digit {min(missing)}."
                )

    def reader(self) -> Model:
        judge = replace(self._fit_judge(range(N_FOLDS)), acceptance=fit_thresholds(self.trials))
        return replace(self._fit_pictures(None), field_judge=judge)

    @cached_property
    def fold_readers(self) -> list[Model]:
        """Neither network of each has seen its fold's writers. They have no thresholds."""
        return [
            replace(model, field_judge=self._fit_judge(set(range(N_FOLDS)) - {fold}))
            for fold, model in enumerate(self._fold_models)
        ]

    @cached_property
    def trials(self) -> list[Trials]:
        return [self._try_fields(fold) for fold in range(N_FOLDS)]

    def writers_in(self, fold: int) -> list[Sheet]:
        return [
            sheet
            for sheet, own in zip(self._checked, self._folds, strict=True)
            if own == fold and sheet.writer
        ]

    @cached_property
    def _fold_models(self) -> list[Model]:
        return [self._fit_pictures(fold) for fold in range(N_FOLDS)]

    def _fit_judge(self, folds: Iterable[int]) -> FieldJudge:
        lattices, rng = (
            Lattices([each for f in sorted(folds) for each in self._judged[f]]),
            self._rng(4),
        )
        # Its nodes are drawn from as many pieces of each class, since some classes are rare.
        groups = (np.flatnonzero(lattices.truth == kind) for kind in np.unique(lattices.truth))
        rows = np.concatenate([rng.permutation(each)[:N_DRAWN_FROM] for each in groups])
        hidden = HiddenLayer(N_JUDGE_NODES, hidden="pairs", activation="relu")
        hidden.set_params(random_state=self.seed, n_jobs=self.runtime.n_threads)
        H = hidden.fit(lattices.X[rows], lattices.truth[rows]).transform(lattices.X)
        coef, intercept = fit_readout(lattices, H, DUST + 1)
        return FieldJudge(Network.of(hidden.layer_, coef, intercept, "float32"), None)

    def _try_fields(self, fold: int) -> Trials:
        """Read new fields of every kind, by a fold's writers."""
        reader = Predictor(self.fold_readers[fold])
        rng, odds = self._rng(3, fold), self._odds(MNIST_SHARE_JUDGED, self._folds == fold)
        rows, n = [], self.effort.n_trials
        with self.runtime.progress("Reading fields", "fields", n * len(KINDS)) as bar:
            for name, kind in KINDS.items():
                for sheet in (self._checked[index] for index in rng.choice(len(odds), n, p=odds)):
                    picture, text = scanned_field(kind, sheet, rng)
                    field = read_digits(picture, reader, None, kind.pattern)
                    rows.append((name, sheet.writer or "", field.confidence, field.text == text))
                    bar.update()
        return Trials(*map(np.array, zip(*rows, strict=True)))

    @cached_property
    def _sheets(self) -> list[Sheet]:
        return self.writers + mnist_sheets(*self.mnist)

    @cached_property
    def _checked(self) -> list[Sheet]:
        """Wrong labels hardly harm a fit, but they would spoil the thresholds."""
        writers = without_wrong_labels(self.writers, self.seed, self.runtime.n_threads)
        return writers + self._sheets[len(writers) :]

    @cached_property
    def _folds(self) -> Array:
        """For each sheet. Those past N_FOLDS are never held out."""
        numbers = np.unique([str(sheet.writer) for sheet in self.writers], return_inverse=True)[1]
        n_mnist = len(self._sheets) - len(self.writers)
        return np.r_[numbers % N_FOLDS, np.arange(n_mnist) // min(N_HELD_SHEETS, n_mnist // 8 + 1)]

    @cached_property
    def _pictures(self) -> tuple[Array, Array, Array]:
        """MNIST's digits and pieces of fields, with their labels and their sheets."""
        rng, rows = self._rng(1), []
        for index, sheet in enumerate(self._sheets):
            if sheet.writer is None:
                pairs = zip(sheet.inks, sheet.digits, strict=True)
                rows += [(draw_upright(ink), str(digit), index) for ink, digit in pairs]
        for each in self._examples(
            self.effort.n_fields, np.ones(len(self._sheets), bool), rng, 0.9
        ):
            rows += [(each.pieces.pictures[i].copy(), c, each.sheet) for i, c in _choose(each, rng)]
        X, y, sheets = (np.array(column) for column in zip(*rows, strict=True))
        order = rng.permutation(len(y))
        return X[order], y[order], sheets[order]

    def _fit_pictures(self, fold: int | None) -> Model:
        X, y, sheets = self._pictures
        rows = self._folds[sheets] != fold
        model = SRELMClassifier(self.effort.n_hidden, image_shape=(28, 28), early_exit=False)
        model.set_params(**self._options).fit(X[rows], y[rows], groups=sheets[rows])
        return model_to_save(model, model._state, None, None)

    @cached_property
    def _judged(self) -> list[list[Lattice]]:
        return [list(self._lattices(fold)) for fold in range(N_FOLDS)]

    def _lattices(self, fold: int) -> Iterator[Lattice]:
        """New fields by a fold's writers, as the judge sees them."""
        rng, engine = self._rng(2, fold), Engine(self._fold_models[fold].network, 1)
        for each in self._examples(self.effort.n_judged, self._folds == fold, rng, 1 / 3):
            pieces, outputs = each.pieces, picture_outputs(engine, each.pieces)
            truth = np.where((each.grades != WRONG) | (each.kinds == UNKNOWN_KIND), each.kinds, -1)
            is_plain = (truth < 0) & pieces.may_be_digits & (outputs[:, :-1].max(1) < PLAIN_OUTPUT)
            kept = ~is_plain | (rng.random(len(truth)) < PLAIN_SHARE)
            if pieces.ends[kept].max(initial=0) == len(pieces.cuts) - 1:
                X = judge_inputs(pieces, outputs)[kept].astype(np.float32)
                yield Lattice(X, pieces.ends[kept], truth[kept])

    def _examples(
        self, n: int, allowed: Array, rng: np.random.Generator, varied_share: float
    ) -> Iterator[Example]:
        odds = self._odds(MNIST_SHARE, allowed)
        with self.runtime.progress("Composing fields", "fields", n) as bar:
            for example in examples(self._sheets, odds, n, rng, varied_share):
                yield example
                bar.update()

    def _odds(self, mnist_share: float, allowed: Array) -> Array:
        """The chance of each sheet."""
        is_mnist = np.arange(len(self._sheets)) >= len(self.writers)
        mnist, others = (allowed & part for part in (is_mnist, ~is_mnist))
        return mnist_share * mnist / mnist.sum() + (1 - mnist_share) * others / others.sum()

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    @property
    def _options(self) -> dict[str, object]:
        options = {"n_jobs": self.runtime.n_threads, "verbose": int(self.runtime.verbose)}
        return options | {"random_state": self.seed, "keep_statistics": False}


def fit_thresholds(trials: list[Trials]) -> Acceptance:
    """Single digits are left out. They are seldom wrong, and would hide longer fields' mistakes."""
    kinds, _, confidence, is_right = map(np.concatenate, zip(*trials, strict=True))
    confidence, is_right = confidence[kinds != ONE_DIGIT], is_right[kinds != ONE_DIGIT]
    return bound_errors(confidence, ~is_right, np.ones(len(confidence)), 0.5)


def _choose(example: Example, rng: np.random.Generator) -> Iterator[tuple[int, str]]:
    """A piece for each digit, letter and sign, and some that are cut wrongly, with their labels."""
    pieces, grades, places, text, _ = example
    is_wrong = (grades == WRONG) | (example.kinds == UNKNOWN_KIND)
    length, breadth = pieces.axes
    is_shown = is_wrong & pieces.may_be_digits & (breadth > MIN_BREADTH * length)
    is_whole = (grades == RIGHT) & ((example.kinds == DIGIT) | is_shown)
    for place in np.unique(places[is_whole]):
        yield rng.choice(np.flatnonzero(is_whole & (places == place))), text[place]
    # Most wrong pieces are two digits or parts of three, which few examples suffice to teach.
    odds = is_shown * np.exp(-pieces.shapes.mass / (1.5 * pieces.strip.stroke_ink))
    n_wrong = min(int(np.count_nonzero(odds)), round(WRONG_PER_RIGHT * max(len(text), 3)))
    for piece in rng.choice(len(odds), n_wrong, False, odds / odds.sum()) if n_wrong else ():
        yield piece, UNKNOWN
