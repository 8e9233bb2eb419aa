"""Turn every "auto" into a decision, and draw the pool. docs/settings.md explains the rules."""

from dataclasses import dataclass, replace

import numpy as np

from srelm._method.memory import check_memory
from srelm._method.nodes import Recipe, draw_layer
from srelm._method.recipes import MANY_COLUMNS, NODES_PER_FEATURE, RecipeChooser
from srelm._method.scaling import Columns
from srelm._method.settings import Settings
from srelm._model.network import Layer, Scaling
from srelm._runtime import Runtime
from srelm._serving.engine import byte_gram_available
from srelm._statistics.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._statistics.task import Task

MAX_POOL = 12_000  # that is chosen unasked
MAX_WEIGHTS = 50_000_000  # in a pool that is chosen unasked


@dataclass(frozen=True)
class Plan:
    hidden: str
    activation: str
    n_hidden: int
    scaling: str
    width: float
    precision: str
    fit_intercept: bool
    alphas: tuple[float, ...] | None  # None: walk from the noise ratio
    noise_ratio: float  # a first guess at alpha, over the mean squared length of a row of H
    ranking: str | None
    n_keep: int | None  # None: the fewest nodes within the tolerance
    scoring: str
    tol: float
    relative_tol: float  # a share of the best model's error


@dataclass(frozen=True, eq=False)
class Pool:
    """All that is frozen before the rows are read in earnest."""

    plan: Plan
    layer: Layer
    task: Task


def make_pool(
    settings: Settings, task: Task, sample: Rows, n_rows: int | None, runtime: Runtime
) -> Pool:
    """Plan from `sample`, for `n_rows` rows in memory or, if None, many more elsewhere."""
    n_features = sample.X.shape[1]
    task = _settle_task(task, sample, settings.balanced)
    # Every large fit is planned alike, so that it does not matter how its rows arrive.
    size = min(n_rows or SAMPLE_SIZE + 1, SAMPLE_SIZE + 1)
    shape = settings.image_shape
    hidden = settings.hidden or ("conv" if shape and min(shape[:2]) >= 8 else "gaussian")
    n_asked = settings.fixed_pool(n_features) or settings.n_hidden
    n_nodes = n_asked or _pool_size(settings, hidden, size, n_features)
    n_inputs = {"identity": 1, "conv": n_nodes // NODES_PER_FEATURE}.get(hidden, n_features)
    remedy = "Use fewer columns." if hidden == "identity" else "Lower n_hidden."
    check_memory(n_nodes, n_inputs, n_rows, remedy)

    if settings.layer:
        layer, hidden, recipe = settings.layer, "given", Recipe("given", settings.layer.activation)
    else:
        rng, large = np.random.default_rng(settings.seed), size > MAX_ROWS_FOR_FOLDS
        with runtime.progress("Drawing nodes", "nodes", n_nodes):
            chooser = RecipeChooser(settings, task, sample, large, n_nodes, runtime.n_threads)
            recipe = chooser.choose(hidden, rng)
            if not n_asked and (recipe.kind, recipe.activation) == ("gaussian", "rbf"):
                n_nodes = min(n_nodes, max(len(sample), settings.n_keep or 1))  # One to a row.
            layer = draw_layer(recipe, sample, n_nodes, rng, runtime.n_threads)

    plan = Plan(
        hidden=hidden,
        activation=layer.activation,
        n_hidden=layer.n_nodes,
        scaling=_describe(layer.scaling),
        width=recipe.width,
        precision=settings.precision or _precision(layer, task, sample, size > SAMPLE_SIZE),
        fit_intercept=settings.fit_intercept,
        alphas=settings.alphas,
        noise_ratio=recipe.noise_ratio,
        ranking=settings.ranking,
        n_keep=settings.n_keep,
        scoring=settings.scoring or "squared_error",
        tol=settings.tol or 0.0,
        relative_tol=0.005 if settings.tol is None else 0.0,
    )
    return Pool(plan, layer, task)


def _settle_task(task: Task, sample: Rows, balanced: bool) -> Task:
    if balanced and task.class_weights is None:
        task = replace(task, class_weights=task.balanced_weights(sample.y, sample.weights))
    if not task.weigh(sample.y, sample.weights).any():
        raise ValueError("Every row has a weight of zero. Check sample_weight and class_weight.")
    if task.kind != "regression":
        return task
    spreads = Columns(replace(sample, X=sample.y)).deviations
    largest = float(spreads.max()) or 1.0
    spreads = np.where(spreads > 0, spreads, largest)
    # Left as they are, outputs in large units would choose the nodes for all the others.
    units = spreads / largest if largest > 4 * spreads.min() else None
    return replace(task, units=units, spread=largest)


def _pool_size(settings: Settings, hidden: str, n_rows: int, n_features: int) -> int:
    large = n_rows > MAX_ROWS_FOR_FOLDS
    if hidden == "conv":
        n_nodes = 6_000 if large else min(max(4 * n_rows, 500), 3_000)
    else:
        n_nodes = 4_000 if large else min(max(2 * n_rows, 100), 2_000)
    if settings.n_keep and large:
        n_nodes = min(max(n_nodes, 32 * settings.n_keep), MAX_POOL)
    if hidden != "conv":
        n_nodes = min(n_nodes, max(100, MAX_WEIGHTS // n_features))
    return max(n_nodes, 2 * (settings.n_keep or 0))


def _describe(scaling: Scaling | None) -> str:
    if scaling is None:
        return "none"
    if scaling.squashed.any():
        return f"each column, {scaling.squashed.sum()} squashed"
    return "each column" if np.ptp(scaling.scale) else "one for all columns"


def _precision(layer: Layer, task: Task, sample: Rows, large: bool) -> str:
    """Coarse products, where the job is big and noise in its labels dwarfs their rounding."""
    linear = layer.weights is None and layer.convolution is None
    if not large or layer.n_nodes < 1_000 or task.kind == "regression" or linear:
        return "float64"
    # Bytes need outputs in a known range, as images or a saturating activation give; and inputs
    # so many that no node is nearly a sum of others, or the rounding would drown its share.
    images = layer.convolution or (layer.weights is not None and layer.weights.dtype == np.int8)
    saturating = layer.activation in ("sigmoid", "tanh") and layer.n_inputs >= MANY_COLUMNS
    unweighted = bool((task.weigh(sample.y, sample.weights) == 1).all())
    bytes_suit = (images or saturating) and unweighted and layer.activation != "rbf"
    return "uint8" if bytes_suit and byte_gram_available() else "float32"
