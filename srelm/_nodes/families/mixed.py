"""The default for tables: linear terms, ramps, boxes and smooth nodes in one pool.

Most tables get a fixed mix. For others, a trial gives each of those blocks a penalty of its own,
and leaves out the ones that add nothing. The pool has one alpha, so a block's penalty becomes the
size of its outputs.
"""

from dataclasses import dataclass, replace

import numpy as np

from srelm._data.rows import Rows
from srelm._network import Block, BoxNodes, ColumnNodes, Layer, Nodes
from srelm._nodes.block_trial import BlockTrial
from srelm._nodes.context import Context
from srelm._nodes.families import boxes, gaussian
from srelm._nodes.family import USUAL_NOISE_RATIO, Draw, Family, Recipe, Traits
from srelm._nodes.ramps import draw_ramps, numeric_columns
from srelm._nodes.trials import MAX_NODES, RELU_PREFERENCE, Trials, with_emphasis_from
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

KINDS = LINEAR, RAMPS, BOXES, SMOOTH = range(4)
MAX_LINEAR, MAX_RAMPS, RAMPS_PER_COLUMN = 1_000, 240, 8
MAX_LINEAR_SHARE = 0.25  # of a pool that is too small for all that is wanted
TRIAL_SIZES = np.array([300, 120, 300, 300])
# These trade the time of a fit for accuracy, in the `mixed` and `tables` benchmarks.
MIN_GAIN = 0.005  # the share of the trial's error that ramps or boxes must save, beyond chance
# If the trial's second half of smooth nodes saves less than this share, the pool gets this many.
SMOOTH_SIZES = {0.01: 300, 0.05: 800}
# A regression multiplies in float64, at twice the cost, so it has one more such step.
LAST_GAIN, LAST_SIZE = 0.2, 2_000
FEW_ROWS = 1_000  # With these, the trial's gains are mostly noise, and the whole pool is cheap.
N_SPREAD_ROWS = 1_000
# A third draw gains about 0.1 points, and takes two thirds as long again.
N_DRAWS, MAX_KEPT = 2, 1_200
# On a noisy table, the penalties that a trial finds are mostly its own luck. So these stand, up to
# a common factor, unless a clear share of the error is saved by others, by radial nodes or by the
# second half of the smooth nodes.
EVEN_PENALTIES, EVEN_SMOOTH_SIZE, CLEAR_LEAD = np.array([3.0, 30, 10, 3]), 300, 0.1

_Mix = tuple[Recipe, Array, Array]  # the smooth nodes' recipe, and each block's size and penalty


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedRecipe(Recipe):
    """The recipe of the smooth nodes, and the share of each of the KINDS."""

    sizes: Array
    variances: Array | None = None  # summed over each block's outputs, up to a common factor


class Mixed(Family):
    name = "mixed"
    needs_targets = True

    def default_size(self, context: Context) -> int:
        """The most that it could want. `useful_size` trims that."""
        n_boxes = boxes.FAMILY.default_size(context)
        n_linear = min(context.n_features, MAX_LINEAR)
        n_others = max(
            gaussian.FAMILY.default_size(context), EVEN_SMOOTH_SIZE + (N_DRAWS - 1) * n_boxes
        )
        return n_linear + MAX_RAMPS + n_boxes + n_others

    def useful_size(self, recipe: Recipe, sample: Rows) -> int:
        assert isinstance(recipe, MixedRecipe)
        return int(recipe.sizes.sum())

    def knows_its_rows(self, recipe: Recipe) -> bool:
        assert isinstance(recipe, MixedRecipe)
        return bool(recipe.sizes[BOXES]) or gaussian.FAMILY.knows_its_rows(recipe)

    def redraw(self, draw: Draw, rows: Rows) -> Layer:
        return super().redraw(with_emphasis_from(rows, draw), rows)

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        n_smooth = context.settings.n_hidden or gaussian.FAMILY.default_size(context)
        # Several outputs would have to share the boxes, while each can use all of the smooth nodes.
        may_be_even = context.n_rows > FEW_ROWS and context.task.n_outputs == 1
        even = self._even(context, n_smooth, rng) if may_be_even else None
        smooth, sizes, penalties = even or self._tuned(context, n_smooth, rng)
        variances, traits = 1 / penalties, boxes.TRAITS if sizes[BOXES] else Traits()
        if even and context.settings.may_average:
            traits = traits._replace(n_draws=N_DRAWS, max_keep=MAX_KEPT)
            sizes[BOXES] *= N_DRAWS
            variances[BOXES] *= N_DRAWS
        chosen = replace(smooth, family=self, noise_ratio=float(1 / variances.sum()), traits=traits)
        return MixedRecipe(**vars(chosen), sizes=sizes, variances=variances)

    def _even(self, context: Context, n_smooth: int, rng: np.random.Generator) -> _Mix | None:
        """The usual mix, unless a quick trial shows that another is clearly better."""
        settings = replace(context.settings, activation=context.settings.activation or "relu")
        trials = Trials(context, n_smooth, EVEN_SMOOTH_SIZE)
        smooth = gaussian.FAMILY.choose_by(trials, replace(context, settings=settings), 0, rng)
        if not context.settings.activation and trials.radial_gain(smooth) > CLEAR_LEAD:
            return None
        smooth = boxes.with_course(smooth, context, rng)
        sizes = _wanted_sizes(smooth, context, min(n_smooth, EVEN_SMOOTH_SIZE))
        trial = self._trial(context, smooth, sizes)
        even = trial.tune_together(EVEN_PENALTIES)
        tuned = trial.tune(even, [SMOOTH, BOXES])
        lead = 1 - trial.error(tuned) / (trial.error(even) or 1)
        gain = 1 - trial.error(tuned) / (trial.error(tuned, halved=SMOOTH) or 1)
        return (smooth, sizes, even) if max(lead, gain) < CLEAR_LEAD else None

    def _tuned(self, context: Context, n_smooth: int, rng: np.random.Generator) -> _Mix:
        # With many rows the other blocks matter too, so less time goes on the smooth nodes' trials.
        trials = Trials(context, n_smooth, TRIAL_SIZES[SMOOTH] if context.is_large else MAX_NODES)
        smooth = gaussian.FAMILY.choose_by(trials, context, n_smooth, rng)
        smooth = boxes.with_course(smooth, context, rng)
        n_smooth = min(n_smooth, gaussian.FAMILY.useful_size(smooth, context.sample) or n_smooth)
        sizes = _wanted_sizes(smooth, context, n_smooth)

        # Radial nodes were narrowed for the whole pool. A small one takes the trials' own width.
        is_radial = smooth.activation == "rbf"
        small = replace(smooth, width=smooth.width / trials.narrowing) if is_radial else smooth
        trial = self._trial(context, small, sizes)
        penalties = trial.tune(trial.first_penalties())
        if is_radial and not context.settings.activation and not context.task.has_signs:
            # Beside boxes, ReLU nodes may do all that radial ones did, and they continue trends.
            relu = replace(smooth, activation="relu", width=1.0, noise_ratio=USUAL_NOISE_RATIO)
            rival = self._trial(context, relu, sizes)
            its_penalties = rival.tune(rival.first_penalties())
            if rival.error(its_penalties) < RELU_PREFERENCE * trial.error(penalties):
                smooth, small, trial, penalties = relu, relu, rival, its_penalties
        penalties, sizes = _trimmed(trial, penalties, sizes, context)
        return small if sizes[SMOOTH] < min(n_smooth, LAST_SIZE) else smooth, sizes, penalties

    def _trial(self, context: Context, smooth: Recipe, sizes: Array) -> BlockTrial:
        sizes = np.minimum(sizes, TRIAL_SIZES)
        recipe = MixedRecipe(**vars(replace(smooth, family=self)), sizes=sizes)
        return BlockTrial(recipe, sizes, context)

    def draw(self, draw: Draw) -> Layer:
        recipe, blocks = draw.recipe, []
        assert isinstance(recipe, MixedRecipe)
        rows, sizes = draw.sample.at_most(N_SPREAD_ROWS), _share_out(recipe.sizes, draw.n_nodes)
        U = recipe.inputs(rows.X, draw.n_threads, "float64")
        for kind in np.flatnonzero(sizes):
            own = replace(draw, n_nodes=int(sizes[kind]))
            if kind == SMOOTH:
                blocks.append(gaussian.FAMILY.draw(own).blocks[0])
            elif kind == BOXES:
                blocks.append(Block(recipe.stages, boxes.draw_boxes(own)))
            else:
                make = _linear_terms if kind == LINEAR else draw_ramps
                blocks.append(Block(recipe.stages, make(U, own.n_nodes)))
        layer = Layer(tuple(blocks))
        if recipe.variances is None:
            return layer
        H = hidden_outputs(layer, rows.X, "float64", draw.n_threads)
        found = np.add.reduceat(H.var(axis=0), layer.starts[:-1])
        wanted = recipe.variances[sizes > 0]
        # Radial nodes have no factor of their own, so the others are sized against the smooth ones.
        factors = np.sqrt(wanted / wanted[-1] * (found[-1] or 1) / np.where(found > 0, found, 1))
        scaled = map(_scaled, blocks[:-1], factors)
        return Layer((*scaled, blocks[-1]))


def _wanted_sizes(smooth: Recipe, context: Context, n_smooth: int) -> Array:
    U = smooth.inputs(context.sample.at_most(N_SPREAD_ROWS).X, context.n_threads)
    n_ramps = min(MAX_RAMPS, RAMPS_PER_COLUMN * len(numeric_columns(U)))
    n_boxes = boxes.FAMILY.default_size(context)
    return np.array([min(U.shape[1], MAX_LINEAR), n_ramps, n_boxes, n_smooth])


def _trimmed(
    trial: BlockTrial, penalties: Array, sizes: Array, context: Context
) -> tuple[Array, Array]:
    """The penalties and sizes, without the blocks and the smooth nodes that add little."""
    errors_without, sizes = {}, sizes.copy()
    for kind in (BOXES, RAMPS):
        without = trial.tune(np.where(np.equal(KINDS, kind), np.inf, penalties), [SMOOTH])
        # Many rows give far better boxes than the trial's few.
        needed = 0 if kind == BOXES and context.is_large else MIN_GAIN + trial.noise
        errors_without[kind] = trial.error(without)
        if errors_without[kind] * (1 - needed) <= trial.error(penalties):
            penalties, sizes[kind] = without, 0
    halved, whole = trial.error(penalties, halved=SMOOTH), trial.error(penalties)
    enough = [size for gain, size in SMOOTH_SIZES.items() if halved * (1 - gain) < whole]
    if sizes[BOXES] and errors_without[BOXES] > halved:  # More boxes would gain more.
        enough.append(max(SMOOTH_SIZES.values()))
    if enough and context.n_rows > FEW_ROWS:
        sizes[SMOOTH] = min(sizes[SMOOTH], *enough)
    elif not context.task.has_signs and halved * (1 - LAST_GAIN) < whole:
        sizes[SMOOTH] = min(sizes[SMOOTH], LAST_SIZE)
    return penalties, sizes


def _share_out(wanted: Array, n_nodes: int) -> Array:
    """Block sizes that sum to `n_nodes`. Boxes and smooth nodes share what others leave."""
    sizes = wanted.copy()
    if n_nodes < wanted.sum():
        sizes[LINEAR] = min(wanted[LINEAR], int(MAX_LINEAR_SHARE * n_nodes))
        sizes[RAMPS] = wanted[RAMPS] * (n_nodes - sizes[LINEAR]) // wanted[RAMPS:].sum()
    rest = n_nodes - sizes[:BOXES].sum()
    sizes[BOXES] = rest * wanted[BOXES] // wanted[BOXES:].sum()
    sizes[SMOOTH] = rest - sizes[BOXES]
    return sizes


def _linear_terms(U: Array, n_nodes: int) -> ColumnNodes:
    """If not all, then those that vary most, such as the commonest categories."""
    columns = np.sort(np.argsort(-U.var(axis=0), kind="stable")[:n_nodes])
    return ColumnNodes.identity(U.shape[1]).take(columns)


def _scaled(block: Block, factor: float) -> Block:
    nodes: Nodes = block.nodes
    if isinstance(nodes, BoxNodes):
        return Block(block.stages, replace(nodes, heights=factor * nodes.heights))
    assert isinstance(nodes, ColumnNodes)
    return Block(block.stages, replace(nodes, gain=factor * nodes.gain, bias=factor * nodes.bias))


FAMILY = Mixed()
