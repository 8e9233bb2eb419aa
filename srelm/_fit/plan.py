"""What each "auto" becomes, and the rules that decide it. docs/settings.md explains them."""

from dataclasses import dataclass, replace

import numpy as np

from srelm._data.rarity import are_rare_rows_few, rare_classes
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows, kind_of
from srelm._data.scaling import MANY_COLUMNS
from srelm._data.sources import Source
from srelm._data.splits import are_folded
from srelm._data.task import Task
from srelm._fit.settings import Settings
from srelm._model.inputs import SparseRows
from srelm._network import BoxNodes, Layer, Scaling
from srelm._nodes.families import family_named
from srelm._nodes.families.given import Given
from srelm._nodes.families.identity import SparseColumns
from srelm._nodes.families.mixed import MAX_LINEAR
from srelm._nodes.family import Draw, Family
from srelm._statistics.byte_products import byte_gram_available
from srelm._statistics.hidden import hidden_outputs

MAX_KEPT_SHARE = 0.6  # of a pool that has rounds. Fresh candidates take the rest.
MIN_ROUNDS, MAX_NODES_IN_ROUNDS = 2, 24_000  # A large pool gains little from more, and takes long.
MIN_ROWS_PER_COLUMN = 10  # With fewer, a linear model of all columns often beats a selection.
MAX_LOG_LOSS_OUTPUTS = 10
MIN_COARSE_NODES = 1_000  # With fewer, products in float64 take under a second for 60,000 rows.
MIN_COARSE_ROWS, MIN_COARSE_NOISE_RATIO = 2_500, 0.01  # of a noisy table
MAX_FLOAT32_ERROR = 1e-3  # of a hidden output, over the largest spread of any


@dataclass(frozen=True)
class Plan:
    """The estimators' `plan_`."""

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
    accuracy_tol: float  # the accuracy or R^2 that a smaller model may be expected to lose besides
    n_draws: int  # of boxes. If there are several, the model imitates the mean of theirs.
    max_keep: int | None
    loss: str
    rounds: int  # of fresh candidates
    early_exit: bool  # whether exits are tried. The fit may yet find that none pays.
    n_copies: int  # distorted ones, of each row
    can_score: bool  # False if held-out rows would flatter the model, which then states no score
    rounds_readout: bool  # to bytes, which saves flash

    @property
    def may_shift(self) -> bool:
        """Whether calibration may move the intercept. With a given alpha it stays as solved."""
        return self.fit_intercept and not self.alphas

    @property
    def is_settled(self) -> bool:
        """Whether alpha and the size are both given."""
        return len(self.alphas or ()) == 1 and (self.ranking is None or self.n_keep is not None)

    @property
    def depth(self) -> int:
        """The most nodes that the model can end with."""
        return self.n_keep or min(self.n_hidden, self.max_keep or self.n_hidden)


def make_plan(
    settings: Settings, draw: Draw, layer: Layer, loss: str, rounds: int, source: Source
) -> Plan:
    """The plan for a pool that has been drawn. `loss` is that of `first_loss`."""
    recipe, context, task = draw.recipe, draw.context, draw.context.task
    ranking, n_keep = settings.ranking, settings.n_keep
    tol, relative_tol = settings.tol or 0.0, recipe.traits.relative_tol * (settings.tol is None)
    if recipe.family.is_sparse:  # Descent has no Gram matrix, from which to score every size.
        ranking, tol, relative_tol = ranking and "sensitivity", 0.0, 0.0
    else:
        ranking = ranking if recipe.traits.can_select else ranking and "sensitivity"
        # A handful of rare rows cannot choose a size, so all nodes stay.
        may_keep_all = ranking and settings.tol is None
        if (
            may_keep_all
            and not settings.budget
            and are_rare_rows_few(draw.sample, task, context.n_rows)
        ):
            n_keep = n_keep or min(layer.n_nodes, recipe.traits.max_keep or layer.n_nodes)
        if source.can_reread and _is_loss_open(settings) and _do_classes_overlap(draw, loss):
            loss = "log_loss"
    return Plan(
        hidden=recipe.family.name,
        activation=layer.activation,
        n_hidden=layer.n_nodes,
        scaling=_describe_scaling(layer),
        width=recipe.width,
        precision=settings.precision or _precision(layer, draw),
        fit_intercept=settings.fit_intercept,
        alphas=settings.alphas,
        noise_ratio=recipe.noise_ratio,
        ranking=ranking,
        n_keep=n_keep,
        scoring=settings.scoring or loss,
        tol=tol,
        relative_tol=relative_tol,
        accuracy_tol=recipe.traits.accuracy_tol * (settings.tol is None and not settings.budget),
        n_draws=recipe.traits.n_draws,
        max_keep=recipe.traits.max_keep if ranking else None,
        loss=loss,
        rounds=min(rounds, max(MIN_ROUNDS, MAX_NODES_IN_ROUNDS // layer.n_nodes)),
        early_exit=_tries_exits(settings, draw, layer, source),
        n_copies=task.examples_per_row - 1,
        can_score=source.can_score
        and not (settings.layer_knows_rows or settings.is_shuffled_series),
        rounds_readout=bool(settings.budget) and task.has_signs and task.n_outputs > 1,
    )


def choose_family(
    settings: Settings, task: Task, n_features: int, is_sparse: bool = False
) -> Family:
    """The family that the settings ask for, once they are known to suit it and the data."""
    settings.check_against(n_features, task)
    may_mix = settings.has_readout and not settings.activation
    name = settings.hidden or settings.kind.default_family(n_features, may_mix)
    family = (
        Given(settings.layer)
        if settings.layer
        else SparseColumns()
        if is_sparse
        else family_named(name)
    )
    family.check(settings, n_features)
    fixed = family.fixed_size(n_features)
    if fixed and settings.n_hidden not in (None, fixed):
        raise ValueError(f"This hidden layer has {fixed} nodes: leave n_hidden 'auto'.")
    n_nodes = fixed or settings.n_hidden
    if settings.n_keep and n_nodes and settings.n_keep > n_nodes:
        raise ValueError(f"n_keep={settings.n_keep} is more than the pool of {n_nodes} nodes.")
    return family


def stays_sparse(settings: Settings, source: Source) -> bool:
    """Whether the rows are wide and sparse, and no setting asks for more than a linear model."""
    asks_for_nodes = settings.layer or settings.activation or settings.n_hidden
    asks_for_more = settings.early_exit or settings.precision or settings.budget
    asks_for_ridge = settings.alphas and settings.loss != "squared_hinge"
    is_open = settings.hidden in (None, "identity") and settings.loss != "log_loss"
    kind = source.rows and kind_of(source.rows.X, settings.kind)
    is_at_hand = source.can_reread and isinstance(kind, SparseRows)
    return is_at_hand and is_open and not (asks_for_nodes or asks_for_more or asks_for_ridge)


def linear_rivals(settings: Settings, n_rows: int, n_features: int) -> list[Settings]:
    """The linear models to try as well, if the user left the nodes open. The simplest is first.

    With many rows and few columns, the default pool's own linear terms do as well.
    """
    is_open = not (settings.asks_for_nodes or settings.alphas)
    if not (is_open and settings.has_readout and settings.kind.has_columns):
        return []
    if n_rows > MAX_ROWS_FOR_FOLDS and n_features <= MAX_LINEAR:
        return []
    selecting = replace(settings, hidden="identity")
    if settings.ranking and not settings.budget and n_rows < MIN_ROWS_PER_COLUMN * n_features:
        return [replace(selecting, ranking="sensitivity", n_keep=n_features), selecting]
    return [selecting]


def first_loss(
    settings: Settings, task: Task, family: Family, n_rows: int, can_reread: bool
) -> str:
    """The loss as far as it can be told before any node is drawn."""
    if not task.has_signs or not can_reread:
        return "squared_error"
    # On 1,000 images the hinge gains nothing over ridge, and five folds of it take long.
    is_worthwhile = family.is_sparse or n_rows > MAX_ROWS_FOR_FOLDS
    return (
        "squared_hinge"
        if _is_loss_open(settings) and is_worthwhile
        else settings.loss or "squared_error"
    )


def count_rounds(settings: Settings, family: Family, loss: str, has_holdout: bool) -> int:
    """Rounds need a margin, one holdout, and room in the pool for fresh candidates."""
    n_keep, n_hidden = settings.n_keep or 1, settings.n_hidden
    has_room = n_hidden is None or n_keep <= MAX_KEPT_SHARE * n_hidden
    can_select = settings.ranking == "forward" and settings.activation != "rbf"
    is_worthwhile = loss != "squared_error" and has_holdout
    return family.n_rounds if has_room and can_select and is_worthwhile else 0


def _tries_exits(settings: Settings, draw: Draw, layer: Layer, source: Source) -> bool:
    """Unasked, only if the model is left to srelm, and one large holdout can set the thresholds.

    Linear models and rules are cheap already, and should read as what they do. Whoever asks for
    distorted copies wants the fewest mistakes among accepted rows, and exits add a few sure ones.
    """
    if settings.early_exit is not None:
        return settings.early_exit
    task = draw.context.task
    is_open = settings.ranking == "forward" and not (settings.alphas or settings.n_keep)
    is_open = is_open and not (settings.augment or settings.budget)
    has_holdout = source.can_reread and source.can_score and not are_folded(source.rows, task)
    is_plain = layer.is_linear or any(isinstance(part, BoxNodes) for part in layer.parts)
    return task.has_classes and is_open and has_holdout and not (is_plain or settings.layer)


def _is_loss_open(settings: Settings) -> bool:
    return not settings.loss and not settings.alphas and settings.scoring != "squared_error"


def _do_classes_overlap(draw: Draw, loss: str) -> bool:
    """Log loss suits such classes, but with many outputs takes far longer than the hinge."""
    task = draw.context.task
    is_noisy = draw.recipe.traits.is_noisy and loss == "squared_hinge" and task.n_outputs == 1
    has_rare = rare_classes(draw.sample.y, task).any() and task.n_outputs <= MAX_LOG_LOSS_OUTPUTS
    return is_noisy or bool(has_rare)


def _describe_scaling(layer: Layer) -> str:
    scaling = next((stage for stage in layer.stages if isinstance(stage, Scaling)), None)
    if scaling is None:
        return "none"
    if scaling.squashed.any():
        return f"each column, {scaling.squashed.sum()} squashed"
    return "each column" if np.ptp(scaling.scale) else "one for all columns"


def _precision(layer: Layer, draw: Draw) -> str:
    """Use float32 or uint8 for a big job, if the targets' noise far exceeds the rounding."""
    task, sample, n_rows = draw.context.task, draw.sample, draw.context.n_rows
    if draw.recipe.traits.is_noisy and draw.recipe.noise_ratio >= MIN_COARSE_NOISE_RATIO:
        is_sound = n_rows >= MIN_COARSE_ROWS and _survives_float32(layer, sample.at_most(64))
        return "float32" if is_sound else "float64"
    is_big = n_rows > SAMPLE_SIZE and layer.n_nodes >= MIN_COARSE_NODES
    if layer.signal_shape:  # Its nodes are standardised counts, which rounding does not harm.
        return "float32" if task.has_signs and n_rows >= layer.n_nodes else "float64"
    if not is_big or not task.has_signs or layer.is_linear:
        return "float64"
    # Bytes need outputs in a known range, as images or a saturating activation give. They also need
    # so many inputs that no node is nearly a sum of others, or rounding would drown what it adds.
    images, n_inputs = layer.pools_or_takes_bytes, layer.blocks[-1].nodes.n_inputs
    saturating = layer.activation in ("sigmoid", "tanh") and n_inputs >= MANY_COLUMNS
    unweighted = bool((task.weigh(sample.y, sample.weights) == 1).all())
    bytes_suit = (images or saturating) and unweighted and layer.activation != "rbf"
    if bytes_suit and byte_gram_available():
        return "uint8"
    return "float32" if images or _survives_float32(layer, sample.at_most(64)) else "float64"


def _survives_float32(layer: Layer, rows: Rows) -> bool:
    """Radial nodes do not, if some rows lie very many widths from the origin."""
    single, double = (hidden_outputs(layer, rows.X, each, 1) for each in ("float32", "float64"))
    return bool(np.abs(single - double).max() <= MAX_FLOAT32_ERROR * np.ptp(double, axis=0).max())
