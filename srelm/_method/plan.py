"""Turn every "auto" into a decision, and draw the pool. docs/settings.md explains the rules."""

from dataclasses import dataclass, replace

import numpy as np

from srelm._method.filters import Geometry, draw_filters
from srelm._method.memory import check_memory
from srelm._method.nodes import Recipe, draw_layer
from srelm._method.pilot import Pilot
from srelm._method.scaling import Columns
from srelm._method.settings import Settings
from srelm._model.network import Array, Layer, Scaling
from srelm._runtime import Runtime
from srelm._serving.engine import byte_gram_available
from srelm._statistics.accumulate import hidden_outputs
from srelm._statistics.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._statistics.task import Task

MAX_POOL = 12_000  # that is chosen unasked
MAX_WEIGHTS = 50_000_000  # in a pool that is chosen unasked
MIN_PIXELS = 192  # Fewer columns of bytes than this are not taken for flattened images.
USUAL_NOISE_RATIO = 0.03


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
    size = min(n_rows or np.inf, SAMPLE_SIZE + 1)
    shape = settings.image_shape
    hidden = settings.hidden or ("conv" if shape and min(shape[:2]) >= 8 else "gaussian")
    n_hidden = settings.fixed_pool(n_features) or settings.n_hidden
    n_nodes = n_hidden or _pool_size(settings, hidden, int(size), n_features)
    if hidden == "identity":
        check_memory(n_nodes, 1, n_rows, "With hidden='identity', use fewer columns.")
    else:
        check_memory(n_nodes, n_nodes // 4 if hidden == "conv" else n_features, n_rows, _LOWER)

    recipe, noise_ratio = Recipe("identity", "identity"), USUAL_NOISE_RATIO
    if settings.layer:
        layer, hidden = settings.layer, "given"
    else:
        rng = np.random.default_rng(settings.seed)
        with runtime.progress("Drawing nodes", "nodes", n_nodes):
            if hidden == "conv":
                deep = size > MAX_ROWS_FOR_FOLDS or settings.activation is not None
                recipe = _conv_recipe(settings, sample, n_nodes, deep, rng)
            else:
                recipe = _plain_recipe(settings, hidden, Columns(sample))
            if settings.supervised and recipe.kind not in ("uniform", "identity"):
                pilot = Pilot(sample, task, n_nodes, settings.seed, runtime.n_threads)
                recipe, noise_ratio = _tune(recipe, settings, sample, pilot)
            if not n_hidden and (recipe.kind, recipe.activation) == ("gaussian", "rbf"):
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
        noise_ratio=float(noise_ratio),
        ranking=settings.ranking,
        n_keep=settings.n_keep,
        scoring=settings.scoring or "squared_error",
        tol=settings.tol or 0.0,
        relative_tol=0.005 if settings.tol is None else 0.0,
    )
    return Pool(plan, layer, task)


_LOWER = "Lower n_hidden."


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


def _plain_recipe(settings: Settings, kind: str, columns: Columns) -> Recipe:
    """The recipe before any trial. Images get one scale for all pixels, or as bytes none."""
    shape = settings.image_shape
    if kind in ("uniform", "identity"):
        activation = "identity" if kind == "identity" else settings.activation or "sigmoid"
        centred = kind == "uniform" or settings.fit_intercept
        scaling = None
        if settings.scale:
            scaling = columns.peak() if shape else columns.standard(centred)
        return Recipe(kind, activation, scaling=scaling)
    activation = settings.activation or "relu"
    if shape and columns.are_bytes and activation != "rbf":
        return Recipe(kind, activation, image_shape=shape, rounded=True)
    scaling = columns.standard() if settings.scale and not shape else columns.common(bool(shape))
    return Recipe(kind, activation, scaling=scaling, image_shape=shape)


def _conv_recipe(
    settings: Settings, sample: Rows, n_nodes: int, deep: bool, rng: np.random.Generator
) -> Recipe:
    """Pooled features as the nodes themselves or, if `deep`, under a layer of random nodes."""
    assert settings.image_shape
    geometry, columns = Geometry.of(settings.image_shape), Columns(sample)
    recipe = Recipe("identity", "identity")
    if not columns.are_bytes:
        recipe = replace(recipe, scaling=columns.common(one_offset=True))
    images = sample.X[rng.permutation(len(sample))[: max(1, 2**21 // sample.X.shape[1])]]
    pixels = hidden_outputs(recipe.front(images.shape[1]), images, "float32", n_threads=1)
    n_filters = -(-n_nodes // geometry.n_windows)
    if deep:
        n_filters = max(8, n_filters // 4)
        recipe = replace(recipe, kind="gaussian", activation=settings.activation or "relu")
    convolution = draw_filters(geometry, pixels, n_filters, columns.are_bytes, rng)
    return replace(recipe, convolution=convolution)


def _tune(recipe: Recipe, settings: Settings, sample: Rows, pilot: Pilot) -> tuple[Recipe, float]:
    """Let trials settle what no rule can."""
    if recipe.image_shape or recipe.convolution:
        if recipe.activation == "relu":
            return recipe, USUAL_NOISE_RATIO
        best = pilot.choose([recipe], [recipe.activation], stress=False)
        return best.recipe, best.noise_ratio

    columns, candidates = Columns(sample), [recipe]
    if settings.scale:
        candidates.append(replace(recipe, scaling=columns.common()))
        if squashed := columns.squashed():
            candidates.append(_evened(replace(recipe, scaling=squashed), sample))
    pixels = sample.X.shape[1] >= MIN_PIXELS and columns.are_bytes
    activations = [settings.activation] if settings.activation else ["rbf", "relu"]
    best = pilot.choose(candidates, activations, stress=settings.scale and not pixels)
    return best.recipe, best.noise_ratio


def _evened(recipe: Recipe, sample: Rows) -> Recipe:
    """Give squashed columns, whose spread is not known beforehand, the same say as the rest."""
    assert recipe.scaling
    inputs = hidden_outputs(recipe.front(sample.X.shape[1]), sample.X, "float32", n_threads=1)
    even: Array = Columns(replace(sample, X=inputs)).standard().scale
    return replace(recipe, emphasis=np.where(recipe.scaling.squashed, even, 1))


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
    saturating = layer.activation in ("sigmoid", "tanh") and layer.n_inputs >= MIN_PIXELS
    unweighted = bool((task.weigh(sample.y, sample.weights) == 1).all())
    bytes_suit = (images or saturating) and unweighted and layer.activation != "rbf"
    return "uint8" if bytes_suit and byte_gram_available() else "float32"
