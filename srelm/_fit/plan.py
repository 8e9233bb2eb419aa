"""Turn every "auto" into a decision, and draw the pool. docs/settings.md explains the rules."""

from dataclasses import dataclass, replace

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.copies import count_copies, with_copies
from srelm._data.outliers import RangeScan
from srelm._data.rarity import are_rare_rows_few, rare_rows
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._data.scaling import MANY_COLUMNS, Columns
from srelm._data.sources import Source
from srelm._data.task import Augmentation, Task
from srelm._fit.memory import bytes_needed, check_memory
from srelm._fit.settings import Settings
from srelm._model.inputs import MAX_MIXED_COLUMNS, MIN_CONV_SIDE
from srelm._model.ranges import Ranges
from srelm._network import Convolution, Layer, Scaling
from srelm._nodes.context import Context
from srelm._nodes.families import family_named
from srelm._nodes.families.boxes import count_tree_rows
from srelm._nodes.families.given import Given
from srelm._nodes.family import Family, Recipe
from srelm._statistics.byte_products import byte_gram_available
from srelm._statistics.hidden import hidden_outputs

RELATIVE_TOL = 0.005  # of the best model's error, which is well within its standard error
RELATIVE_TOL_WITH_BOXES = 0.0005  # They cost little, and on noisy tables most error is noise.
# Boxes level off at the edge of the data. Unchecked, the nodes beside them would turn one mistyped
# cell into a prediction far beyond any target.
REACH_WITH_BOXES = 0.25
MAX_SPREAD_RATIO = 4  # between a regression's outputs, beyond which each gets units of its own
MAX_KEPT_SHARE = 0.6  # of a pool that has rounds; fresh candidates take the rest
MIN_COARSE_NODES = 1_000  # With fewer, products in float64 take under a second for 60,000 rows.
MAX_FLOAT32_ERROR = 1e-3  # of a hidden output, over the largest spread of any


@dataclass(frozen=True)
class Plan:
    """What each "auto" became: the estimators' `plan_`."""

    hidden: str
    activation: str
    n_hidden: int
    scaling: str
    width: float
    precision: str
    fit_intercept: bool
    alphas: tuple[float, ...] | None  # None: a line search from the noise ratio
    noise_ratio: float  # a first guess at alpha, over the mean squared length of a row of H
    ranking: str | None
    n_keep: int | None  # None: the fewest nodes within the tolerance
    scoring: str
    tol: float
    relative_tol: float  # a share of the best model's error
    loss: str
    rounds: int  # of fresh candidates
    early_exit: bool
    n_copies: int  # distorted ones, of each row

    @property
    def may_shift(self) -> bool:
        """Whether calibration may move the intercept. Whoever gives alpha gets it as it is."""
        return self.fit_intercept and not self.alphas

    @property
    def is_settled(self) -> bool:
        """Whether alpha and the size are both given."""
        return len(self.alphas or ()) == 1 and (self.ranking is None or self.n_keep is not None)


@dataclass(frozen=True, eq=False)
class Pool:
    """The candidate nodes, with all else that is frozen before the rows are read in earnest."""

    plan: Plan
    layer: Layer
    task: Task
    ranges: Ranges | None
    are_images: bool
    # To draw more nodes by, which a stream never does.
    recipe: Recipe | None = None
    rng: np.random.Generator | None = None
    may_keep_ridge: bool = False  # whether the plan's loss has yet to prove itself


def choose_family(settings: Settings, n_features: int, task_kind: str) -> Family:
    """The family that the settings ask for, once they are known to suit it and the data."""
    settings.check_against(n_features, task_kind)
    default = _default_family(settings, n_features)
    family = Given(settings.layer) if settings.layer else family_named(settings.hidden or default)
    family.check(settings, n_features)
    fixed = family.fixed_size(n_features)
    if fixed and settings.n_hidden not in (None, fixed):
        raise ValueError(f"This hidden layer has {fixed} nodes: leave n_hidden 'auto'.")
    n_nodes = fixed or settings.n_hidden
    if settings.n_keep and n_nodes and settings.n_keep > n_nodes:
        raise ValueError(f"n_keep={settings.n_keep} is more than the pool of {n_nodes} nodes.")
    return family


def _default_family(settings: Settings, n_features: int) -> str:
    if shape := settings.image_shape:
        return "conv" if min(shape[:2]) >= MIN_CONV_SIDE else "gaussian"
    is_open = settings.has_readout and not settings.activation
    return "mixed" if is_open and n_features <= MAX_MIXED_COLUMNS else "gaussian"


def draw_pool(
    settings: Settings,
    task: Task,
    source: Source,
    survey: RangeScan,
    runtime: Runtime,
) -> Pool:
    """Plan from the source's sample. Unless the survey is complete, many more rows are to come."""
    sample, can_reread = survey.without_outliers(source.sample()), source.can_reread
    n_rows, n_features = source.n_rows if survey.is_complete else None, sample.X.shape[1]
    family = choose_family(settings, n_features, task.kind)
    task = settle_task(task, sample, settings.balanced)
    if settings.augment:
        task = replace(task, augmentation=_plan_copies(settings, task, sample, n_rows))
        n_rows = n_rows and n_rows * task.examples_per_row
    # Every large fit is planned alike, so that it does not matter how its rows arrive.
    n_planned = min(n_rows or SAMPLE_SIZE + 1, SAMPLE_SIZE + 1)
    if settings.augment:
        sample = sample.sample() if n_planned > MAX_ROWS_FOR_FOLDS else sample
        sources = sample.at_most(SAMPLE_SIZE // task.examples_per_row)
        sample = with_copies(sources, task, runtime.n_threads, with_decoys=False)
    loss = _choose_loss(settings, task, n_planned, can_reread)
    rounds = _count_rounds(settings, family, loss, n_planned)
    context = Context(settings, task, sample, n_planned, rounds > 0, runtime.n_threads)
    n_asked = family.fixed_size(n_features) or settings.n_hidden
    n_nodes = n_asked or max(family.default_size(context), 2 * (settings.n_keep or 0))
    n_weights = family.count_weights(n_nodes, n_features)
    n_solved = n_nodes if settings.has_readout else 0
    needed = bytes_needed(n_solved, n_weights, n_rows, loss != "squared_error")
    check_memory(needed, n_nodes, family.remedy_for_memory)

    rng = np.random.default_rng(settings.seed)
    with runtime.progress("Drawing nodes", "nodes", n_nodes):
        recipe = family.choose(context, n_nodes, rng)
        recipe = replace(recipe, stages=survey.bound(recipe.stages, _reach(settings, task, recipe)))
        if not n_asked and (useful := family.useful_size(recipe, sample)):
            n_nodes = min(n_nodes, max(useful, settings.n_keep or 1))
        has_more_rows = n_planned > SAMPLE_SIZE and survey.is_complete and not settings.augment
        if recipe.has_boxes and has_more_rows:
            sample = survey.without_outliers(
                source.large_sample(count_tree_rows(n_features), runtime)
            )
        layer = recipe.draw(sample, n_nodes, rng, runtime.n_threads)

    # A handful of rows can choose neither the size nor the loss.
    are_few = are_rare_rows_few(sample, task, n_planned)
    keeps_all = are_few and settings.ranking and settings.tol is None and not settings.early_exit
    # Log loss suits classes that overlap, as rare ones and those of tables with boxes mostly do.
    # With many outputs, though, it takes several times as long as the hinge.
    suits_boxes = recipe.has_boxes and loss == "squared_hinge" and task.n_outputs == 1
    classes_overlap = suits_boxes or rare_rows(sample, task).any()
    if classes_overlap and can_reread and _is_loss_open(settings):
        loss = "log_loss"

    relative_tol = RELATIVE_TOL_WITH_BOXES if recipe.has_boxes else RELATIVE_TOL
    plan = Plan(
        hidden=family.name,
        activation=layer.activation,
        n_hidden=layer.n_nodes,
        scaling=_describe_scaling(layer),
        width=recipe.width,
        precision=settings.precision or _precision(layer, task, sample, n_planned > SAMPLE_SIZE),
        fit_intercept=settings.fit_intercept,
        alphas=settings.alphas,
        noise_ratio=recipe.noise_ratio,
        ranking=settings.ranking,
        n_keep=settings.n_keep or (layer.n_nodes if keeps_all else None),
        scoring=settings.scoring or loss,
        tol=settings.tol or 0.0,
        relative_tol=relative_tol if settings.tol is None else 0.0,
        loss=loss,
        rounds=rounds,
        early_exit=settings.early_exit,
        n_copies=task.examples_per_row - 1,
    )
    are_images, may_keep_ridge = bool(settings.image_shape), settings.loss is None and not are_few
    return Pool(plan, layer, task, survey.ranges, are_images, recipe, rng, may_keep_ridge)


def _plan_copies(settings: Settings, task: Task, sample: Rows, n_rows: int | None) -> Augmentation:
    assert settings.augment and settings.image_shape
    kind, are_bytes = settings.augment, Columns(sample).are_bytes
    n_copies, has_decoys = count_copies(kind, n_rows), task.has_many_classes
    return Augmentation(kind, settings.image_shape, n_copies, has_decoys, are_bytes, settings.seed)


def _reach(settings: Settings, task: Task, recipe: Recipe) -> float | None:
    """How far past an input's range the model still follows it, in widths of that range."""
    if not settings.has_readout or recipe.family.is_linear:
        return None
    if task.kind != "regression":
        return 0  # Further out, nodes fade or overtake each other, and a class would flip.
    return REACH_WITH_BOXES if recipe.has_boxes else None


def _choose_loss(settings: Settings, task: Task, n_rows: int, can_reread: bool) -> str:
    if task.kind == "regression" or not can_reread:
        return "squared_error"
    # On 1,000 images the hinge gains nothing over ridge, and five folds of it are dear.
    if _is_loss_open(settings) and n_rows > MAX_ROWS_FOR_FOLDS:
        return "squared_hinge"
    return settings.loss or "squared_error"


def _is_loss_open(settings: Settings) -> bool:
    return not settings.loss and not settings.alphas and settings.scoring != "squared_error"


def _count_rounds(settings: Settings, family: Family, loss: str, n_rows: int) -> int:
    """Rounds need a margin, rows to spare, and room in the pool for fresh candidates."""
    n_keep, n_hidden = settings.n_keep or 1, settings.n_hidden
    has_room = n_hidden is None or n_keep <= MAX_KEPT_SHARE * n_hidden
    can_select = settings.ranking == "forward" and settings.activation != "rbf"
    is_worthwhile = loss != "squared_error" and n_rows > MAX_ROWS_FOR_FOLDS
    return family.n_rounds if has_room and can_select and is_worthwhile else 0


def settle_task(task: Task, sample: Rows, balanced: bool) -> Task:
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
    units = spreads / largest if largest > MAX_SPREAD_RATIO * spreads.min() else None
    return replace(task, units=units, spread=largest)


def _describe_scaling(layer: Layer) -> str:
    scaling = next((stage for stage in layer.stages if isinstance(stage, Scaling)), None)
    if scaling is None:
        return "none"
    if scaling.squashed.any():
        return f"each column, {scaling.squashed.sum()} squashed"
    return "each column" if np.ptp(scaling.scale) else "one for all columns"


def _precision(layer: Layer, task: Task, sample: Rows, exceeds_sample: bool) -> str:
    """Coarse products, where the job is big and noise in its labels dwarfs their rounding."""
    is_big = exceeds_sample and layer.n_nodes >= MIN_COARSE_NODES
    if not is_big or task.kind == "regression" or layer.is_linear:
        return "float64"
    # Bytes need outputs in a known range, as images or a saturating activation give; and inputs
    # so many that no node is nearly a sum of others, or the rounding would drown its share.
    parts = [part for block in layer.blocks for part in block.parts]
    images = any(isinstance(part, Convolution) or part.takes_bytes for part in parts)
    saturating = layer.activation in ("sigmoid", "tanh") and parts[-1].n_inputs >= MANY_COLUMNS
    unweighted = bool((task.weigh(sample.y, sample.weights) == 1).all())
    bytes_suit = (images or saturating) and unweighted and layer.activation != "rbf"
    if bytes_suit and byte_gram_available():
        return "uint8"
    return "float32" if images or _survives_float32(layer, sample.at_most(64)) else "float64"


def _survives_float32(layer: Layer, rows: Rows) -> bool:
    """Radial nodes do not, if some rows lie very many widths from the origin."""
    single, double = (hidden_outputs(layer, rows.X, each, 1) for each in ("float32", "float64"))
    return bool(np.abs(single - double).max() <= MAX_FLOAT32_ERROR * np.ptp(double, axis=0).max())
