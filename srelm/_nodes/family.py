"""What a family of nodes must know, with the answers that suit most."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from srelm._data.rarity import rare_classes
from srelm._data.rows import Matrix, Rows
from srelm._model.inputs import Images
from srelm._network import MAX_INTEGER_WEIGHT, Layer, Stage
from srelm._network.packing.layout import MAX_SHORT_TOTAL, short_totals
from srelm._nodes.blends import N_BLENDED, blend
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.trees import MAX_COURSE
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

# The pool, for up to 5,000 rows and for more. docs/benchmarks.md#numeric-tables measures these.
NODES_PER_ROW, MIN_POOL, MAX_SMALL_POOL = 2, 100, 2_000
LARGE_POOL = 4_000
MAX_POOL = 12_000  # that is chosen unasked
MAX_WEIGHTS = 50_000_000  # in a pool that is chosen unasked
# Forward selection gains from a wide choice. docs/benchmarks.md#ranking shows how much.
CANDIDATES_PER_KEPT_NODE = 32
CANDIDATES_IN_A_ROUND = 2_000  # On held-out MNIST rows, 4,000 do no better.
# Alpha over the mean squared length of a row of H, where no trial has measured it. The search for
# alpha only starts here.
USUAL_NOISE_RATIO = 0.03
RARE_NODE_SHARE = 0.05


class Traits(NamedTuple):
    """How a fit should treat a pool of some nodes."""

    # The share of the best model's error that a smaller one may add. The default is well within
    # the standard error.
    relative_tol: float = 0.005
    n_draws: int = 1  # whose boxes take turns in the pool, and whose models are averaged
    accuracy_tol: float = 0.0  # the accuracy or R^2 that it may be expected to lose besides
    max_keep: int | None = None  # nodes, unless more are asked for
    can_select: bool = True  # False if forward selection would choose nodes that are merely lucky
    reach: float | None = None  # how far past its range a regression follows an input, in widths
    is_noisy: bool = False  # whether the data that such nodes suit have classes that overlap
    count_rows: Callable[[int], int] | None = None  # from the features, if the sample is too few


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a family needs, beside rows, to draw any number of nodes."""

    family: "Family"
    activation: str
    stages: tuple[Stage, ...] = ()
    width: float = 1.0  # of a node's response, in standard deviations of the data
    emphasis: Array | None = None  # (n_inputs,) how much each input counts
    rounded: bool = False  # whether the weights become small integers
    noise_ratio: float = USUAL_NOISE_RATIO
    course: float = MAX_COURSE  # of the boosting that draws boxes
    emphasis_steps: tuple["Recipe", ...] = ()  # the trials whose slopes gave the emphasis, in turn
    traits: Traits = field(default_factory=Traits)

    def inputs(self, X: Matrix, n_threads: int, precision: str = "float32") -> Array:
        """The nodes' inputs: scaled columns, or pooled features."""
        return hidden_outputs(Layer.identity(self.stages, X.shape[1]), X, precision, n_threads)


@dataclass(frozen=True, eq=False)
class Draw:
    """One request for nodes, with the random choices that families share."""

    recipe: Recipe
    context: Context
    sample: Rows  # to draw from
    n_nodes: int
    rng: np.random.Generator
    is_first: bool = True  # whether the nodes make a pool, rather than join one in a round

    def layer(self) -> Layer:
        return self.recipe.family.draw(self)

    @property
    def n_threads(self) -> int:
        return self.context.n_threads

    @property
    def n_inputs(self) -> int:
        return Layer.identity(self.recipe.stages, self.sample.X.shape[1]).n_nodes

    @property
    def emphasis(self) -> Array:
        emphasis = self.recipe.emphasis
        return (np.ones(self.n_inputs) if emphasis is None else emphasis).astype(np.float32)

    def inputs(self, rows: Array) -> Array:
        return self.recipe.inputs(self.sample.X[rows], self.n_threads)

    def blends(self) -> Array:
        """A point for each node: the inputs of a row, blended with those of its neighbours."""
        rows = self.rows()
        others = self.rng.permutation(len(self.sample))[: N_BLENDED * len(rows)]
        neighbours = self.inputs(np.union1d(rows, others))
        return blend(self.inputs(rows), neighbours, self.rng, self.n_threads)

    def rows(self) -> Array:
        """A row for each node; none comes twice before all have come once."""
        rows, y = self.rng.permutation(len(self.sample)), self.sample.y
        if self.is_first and (is_rare := rare_classes(y, self.context.task)).any():
            # A fair draw might miss a rare class, so its rows go first, up to a share of the nodes.
            first = np.flatnonzero(is_rare[y[rows]])[: int(RARE_NODE_SHARE * self.n_nodes)]
            rows = np.r_[rows[first], np.delete(rows, first)]
        return np.resize(rows, self.n_nodes)

    def normal(self) -> Array:
        return self.rng.standard_normal((self.n_nodes, self.n_inputs), np.float32)


class Family(ABC):
    name: ClassVar[str]
    needs_images: ClassVar[bool] = False
    needs_targets: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False  # whether its readout is solved from sparse rows, by descent
    n_rounds: ClassVar[int] = 0  # the most, of fresh candidates from the hard rows
    cheaper: ClassVar["Family | None"] = None  # the family of a small model for early exits
    remedy_for_memory: ClassVar[str] = "Lower n_hidden."

    def check(self, settings: NodeSettings, n_features: int) -> None:
        """Refuse settings that do not suit the family."""
        if self.needs_images and not isinstance(settings.kind, Images):
            raise ValueError(f"hidden={self.name!r} works on images: give image_shape.")
        if self.needs_targets and not settings.supervised:
            raise ValueError(f"hidden={self.name!r} draws its nodes by the targets: give y.")

    def fixed_size(self, n_features: int) -> int | None:
        """The number of nodes, if the family itself settles it."""
        return None

    def first_size(self, context: Context) -> int:
        """The size of the pool, before a recipe shows how many nodes are of use."""
        asked = self.fixed_size(context.n_features) or context.settings.n_hidden
        return asked or max(self.default_size(context), 2 * (context.settings.n_keep or 0))

    def prepare(self, context: Context, n_nodes: int) -> Draw:
        """Choose a recipe, for a pool of at most `first_size`."""
        settings, rng = context.settings, np.random.default_rng(context.settings.seed)
        recipe = self.choose(context, n_nodes, rng)
        if not settings.n_hidden and (useful := self.useful_size(recipe, context.sample)):
            n_nodes = min(n_nodes, max(useful, settings.n_keep or 1))
        return Draw(recipe, context, context.sample, n_nodes, rng)

    def default_size(self, context: Context) -> int:
        """The size of the pool, if none is asked for. docs/method.md has the table."""
        n_nodes = int(np.clip(NODES_PER_ROW * context.n_rows, MIN_POOL, MAX_SMALL_POOL))
        n_nodes = LARGE_POOL if context.is_large else n_nodes
        if context.settings.n_keep and context.has_rounds:
            n_nodes = context.settings.n_keep + CANDIDATES_IN_A_ROUND
        elif context.settings.n_keep and context.is_large:
            wanted = CANDIDATES_PER_KEPT_NODE * context.settings.n_keep
            n_nodes = min(max(n_nodes, wanted), MAX_POOL)
        return min(n_nodes, max(MIN_POOL, MAX_WEIGHTS // context.n_features))

    def useful_size(self, recipe: Recipe, sample: Rows) -> int | None:
        """The size past which this recipe has nothing new to draw, if there is one."""
        return None

    def knows_its_rows(self, recipe: Recipe) -> bool:
        """Whether the rows that nodes were drawn from would score too well on those nodes."""
        return False

    def redraw(self, draw: Draw, rows: Rows) -> Layer:
        """The draw again, with all that it learns from rows learnt from these."""
        return replace(draw, sample=rows).layer()

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        """About how many a pool has."""
        return n_nodes * n_features

    @abstractmethod
    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        """Settle the stages, the activation and its width, by rule or by trial."""

    @abstractmethod
    def draw(self, draw: Draw) -> Layer: ...


def round_weights(weights: Array, in_steps: Callable[[Array], Array] = np.asarray) -> Array:
    """Each row as the largest integers that every CPU multiplies exactly, and at its full rate.

    `in_steps` puts a row's weights in the order in which kernels take them.
    """
    largest, totals = np.abs(in_steps(weights)).max(axis=1), short_totals(in_steps(weights))
    steps = np.maximum(largest / MAX_INTEGER_WEIGHT, totals / MAX_SHORT_TOTAL)
    steps = np.where(steps > 0, steps, 1).astype(weights.dtype)
    rounded, rows = np.empty(weights.shape, np.int8), np.arange(len(weights))
    while len(rows):  # Rounding takes some totals over the limit.
        rounded[rows] = np.rint(weights[rows].T / steps[rows]).T
        rows = rows[short_totals(in_steps(rounded[rows])) > MAX_SHORT_TOTAL]
        steps[rows] *= 1.05
    return rounded
