import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks import twin
from srelm._compute.runtime import Runtime
from srelm._data.duplicates import without
from srelm._data.rows import MAX_HELD_OUT, SAMPLE_SIZE, Rows
from srelm._data.task import ClassTask
from srelm._network import Block, Layer
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.families import family_named
from srelm._nodes.family import Draw, Recipe
from srelm._statistics import accumulate, box_counts
from srelm._statistics.hidden import choose_units
from tests.network.networks import draw_nodes

TASK = ClassTask(3)


def make_rows(n, weighted=False):
    rng = np.random.default_rng(n)
    weights = rng.integers(0, 3, n) * 1e-60 if weighted else np.ones(n)
    return Rows(
        rng.integers(0, 256, (n, 11), np.uint8), rng.integers(0, 3, n), weights, np.arange(n)
    )


def make_accumulator(rows, precision, activation="relu"):
    context = Context(NodeSettings(0), TASK, rows, len(rows), False, 1)
    recipe = Recipe(family_named("gaussian"), activation)
    layer = Draw(recipe, context, rows, 37, np.random.default_rng(0)).layer()
    units = choose_units(layer, TASK, rows, precision, 1)
    return accumulate.Accumulator(layer, TASK, units)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    ("precision", "error"), [("float64", 1e-12), ("float32", 1e-5), ("uint8", 3e-3)]
)
def test_statistics_are_the_sums_that_they_claim(
    precision, error, activation, weighted, monkeypatch
):
    monkeypatch.setattr(accumulate, "CHUNK_ROWS", 250)
    rows = make_rows(701, weighted)
    accumulator = make_accumulator(rows, precision, activation)
    sums, units, w = accumulator(rows, Runtime(2)), accumulator.units, rows.weights
    H = twin.hidden(accumulator.layer, rows.X)
    U, T = (H - units.origin) / units.step, np.column_stack([np.ones(701), TASK.code(rows.y) + 1])
    for found, expected in [
        (np.tril(sums.gram), np.tril(U.T * w @ U)),
        (sums.cross, T.T * w @ U),
        (sums.totals, w @ T),
        (sums.magnitudes, w @ np.abs(H)),
    ]:
        assert_allclose(found, expected, atol=error * np.abs(expected).max())
    assert sums.n_rows == np.count_nonzero(w)


@pytest.mark.parametrize(
    "sizes", [(0, 1, 0), (3, 97, 0), (0, 300, 33), (270, 530, 5)], ids=lambda sizes: str(sizes[1])
)
@pytest.mark.parametrize(("precision", "error"), [("float64", 1e-12), ("float32", 1e-5)])
def test_counting_boxes_gives_their_gram_product(precision, error, sizes, monkeypatch):
    monkeypatch.setattr(accumulate, "CHUNK_ROWS", 1_000)
    rng, rows = np.random.default_rng(0), make_rows(box_counts.MIN_ROWS + 77)
    rows.weights[1_500] = 3  # Its chunk is multiplied, and the others are counted.
    kinds = zip(("columns", "boxes", "float"), sizes, strict=True)
    layer = Layer(tuple(Block((), draw_nodes(rng, kind, "tanh", n, 11)) for kind, n in kinds if n))
    units = choose_units(layer, TASK, rows, precision, 1)
    gram = accumulate.Accumulator(layer, TASK, units)(rows, Runtime(2)).gram
    U = twin.hidden(layer, rows.X) - units.origin
    expected = np.tril(U.T * rows.weights @ U)
    assert_allclose(np.tril(gram), expected, rtol=0, atol=error * expected.max())


@pytest.mark.parametrize("precision", ["float64", "uint8"])
def test_statistics_add_and_subtract(precision):
    rows = make_rows(300)
    accumulator = make_accumulator(rows, precision)
    whole, head, tail = (accumulator(part, Runtime()) for part in (rows, rows[:1], rows[1:]))
    for found, expected in ((head + tail, whole), (whole - head, tail)):
        assert found.n_rows == expected.n_rows
        assert_allclose(np.tril(found.gram), np.tril(expected.gram), atol=1e-9)
        assert_allclose(found.cross, expected.cross, atol=1e-9)


def test_samples_are_bounded_fair_disjoint_and_blind_to_batching():
    rows = make_rows(90_000)
    held, sample = rows.held_out(), rows.sample()
    assert (len(held), len(sample)) == (MAX_HELD_OUT, SAMPLE_SIZE)
    assert not np.isin(held.positions, sample.positions).any()
    assert np.ptp(np.bincount(held.positions // 9_000)) < 10
    assert np.ptp(np.bincount(held.positions % 10)) < 20
    merged = Rows.join([rows[:777].held_out(), rows[777:].held_out()]).held_out()
    assert_array_equal(merged.positions, held.positions)


def test_rows_are_matched_by_value_one_for_one():
    rows = make_rows(4)[np.array([0, 1, 1, 2, 3])]
    gone = rows[np.array([1, 4])]
    other_form = Rows(sparse.csr_array(gone.X * 1.0), gone.y, gone.weights, gone.positions)
    assert_array_equal(without(rows, other_form).positions, [0, 1, 2])
