"""Both forms of the ridge problem, the rankings and the prefix scores, against refitting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from srelm._compute.runtime import Runtime
from srelm._core.scores import Measure
from srelm._data.rows import Rows
from srelm._data.task import QuantityTask
from srelm._fit.tuning.folds import Fold
from srelm._network import ColumnNodes, Layer
from srelm._solvers import ranking, ridge
from srelm._solvers.line_search import line_search
from srelm._statistics.accumulate import Accumulator
from srelm._statistics.hidden import choose_units

ALPHA = 0.3


class Problem:
    def __init__(self, form, n_rows, n_nodes, intercept):
        rng = np.random.default_rng(n_rows)
        self.H, self.Y = rng.normal(2, 1, (n_rows, n_nodes)), rng.normal(1, 1, (n_rows, 2))
        self.weights, self.intercept = rng.integers(0, 4, n_rows) * 1.0, intercept
        if form == "rows":
            self.ridge = ridge.RowRidge(self.H, self.Y, self.weights, intercept, 2)
            return
        rows, task = Rows(self.H, self.Y, self.weights, np.arange(n_rows)), QuantityTask(2)
        layer = Layer.of(ColumnNodes.identity(n_nodes))
        units = choose_units(layer, task, rows[:3], "float64", 1)
        sums = Accumulator(layer, task, units)(rows, Runtime(2))
        self.ridge = ridge.GramRidge(sums, task, intercept, 2)

    def refit(self, nodes):
        model = Ridge(ALPHA, fit_intercept=self.intercept)
        return model.fit(self.H[:, nodes], self.Y, self.weights)

    def objective(self, nodes):
        model = self.refit(nodes)
        errors = np.square(model.predict(self.H[:, nodes]) - self.Y).sum(axis=1)
        return self.weights @ errors + ALPHA * np.square(model.coef_).sum()


@pytest.fixture(
    params=[
        (form, *shape, intercept)
        for form in ("statistics", "rows")
        for shape in ((31, 7), (9, 13))
        for intercept in (True, False)
    ],
    ids=str,
)
def problem(request):
    return Problem(*request.param)


def test_solve(problem):
    for size in (1, 5, problem.ridge.n_nodes):
        nodes = np.random.default_rng(size).permutation(problem.ridge.n_nodes)[:size]
        readout, expected = problem.ridge.solve(ALPHA, nodes), problem.refit(nodes)
        assert_allclose(readout.coef, expected.coef_, atol=1e-10)
        assert_allclose(readout.intercept, expected.intercept_, atol=1e-10)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_fold_of_the_dual_reuses_the_whole(intercept):
    problem, held, nodes = (
        Problem("rows", 20, 30, intercept),
        np.array([0, 7, 8, 19]),
        np.arange(30),
    )
    readout = problem.ridge.without(held).solve(ALPHA, nodes)
    problem.weights = np.where(np.isin(np.arange(20), held), 0, problem.weights)
    assert_allclose(readout.coef, problem.refit(nodes).coef_, atol=1e-10)


def test_forward_ranking_is_greedy_on_the_refitted_objective(problem, monkeypatch):
    monkeypatch.setattr(ranking, "NODES_IN_A_BLOCK", 3)
    chosen, n = [], problem.ridge.n_nodes
    for _ in range(n):
        chosen.append(
            min(set(range(n)) - set(chosen), key=lambda j: problem.objective([*chosen, j]))
        )
    assert_array_equal(ranking.forward(problem.ridge, ALPHA, n).order, chosen)
    shallow = ranking.forward(problem.ridge, ALPHA, 4).order
    assert_array_equal(shallow[:5], chosen[:5])
    assert_array_equal(np.sort(shallow), np.arange(n))


@pytest.mark.parametrize("seed", range(3))
def test_whole_units_are_ranked_greedily_on_the_refitted_objective(problem, seed):
    n = problem.ridge.n_nodes
    units = 3 * np.random.default_rng(seed).integers(4, size=n)  # of unequal sizes
    left, chosen = [list(np.flatnonzero(units == unit)) for unit in np.unique(units)], []
    while left:
        left.sort(key=lambda nodes: problem.objective(chosen + nodes))
        chosen += left.pop(0)
    assert_array_equal(ranking.forward_by_units(problem.ridge, ALPHA, n, units).order, chosen)
    shallow = ranking.forward_by_units(problem.ridge, ALPHA, 4, units).order
    assert_array_equal(shallow[:4], chosen[:4])
    assert_array_equal(np.sort(shallow), np.arange(n))


@pytest.mark.parametrize("method", ["forward", "by units", "sensitivity", None])
def test_every_prefix_scores_as_its_refit_does(problem, method, monkeypatch):
    monkeypatch.setattr(ranking, "NODES_IN_A_BLOCK", 3)
    rng, n = np.random.default_rng(1), problem.ridge.n_nodes
    fold = Fold(problem.ridge, rng.random((300, n)), rng.random((300, 2)), rng.random(300))
    units = np.arange(n) % 3 if method == "by units" else None
    ranked = ranking.rank(problem.ridge, method, ALPHA, n, units)
    prefixes = [ranked.order[:k] for k in range(1, n + 1)]
    errors = [problem.refit(nodes).predict(fold.H[:, nodes]) - fold.Y for nodes in prefixes]
    expected = [-fold.weights @ np.square(error).mean(axis=1) for error in errors]
    assert_allclose(fold.score_prefixes(ranked, ALPHA, n, Measure.SQUARED_ERROR), expected)


@pytest.mark.parametrize("depth", [1, 4, 7])
def test_the_ranking_s_own_factor_gives_the_sensitivities(problem, depth, monkeypatch):
    monkeypatch.setattr(ranking, "NODES_IN_A_BLOCK", 3)
    ranking.forward(problem.ridge, ALPHA, depth, with_sensitivities=True)
    monkeypatch.setattr(problem.ridge, "solver", None)
    norms = np.linalg.norm(problem.refit(slice(None)).coef_, axis=0)
    expected = np.average(np.abs(problem.H), axis=0, weights=problem.weights) * norms
    assert_allclose(problem.ridge.sensitivities(ALPHA), expected)


def test_one_factorisation_solves_several_sizes(problem):
    nodes, sizes = np.array([5, 0, 3, 6, 1]), np.array([1, 2, 4])
    for size, readout in zip(sizes, problem.ridge.prefix_solver(nodes, sizes)(ALPHA), strict=True):
        assert_allclose(readout.coef, problem.refit(nodes[:size]).coef_, atol=1e-10)
        assert_allclose(readout.intercept, problem.refit(nodes[:size]).intercept_, atol=1e-10)


def test_in_a_very_wide_pool_the_most_sensitive_nodes_compete(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_WIDE_GRAM", 10)
    wide = Problem("rows", 9, 30, True).ridge
    sensitive, order = ranking.by_sensitivity(wide, ALPHA), ranking.forward(wide, ALPHA, 30).order
    assert set(order[:10]) == set(sensitive[:10])
    assert_array_equal(order[10:], sensitive[10:])


def test_in_a_very_wide_pool_the_most_sensitive_units_compete(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_WIDE_GRAM", 10)
    wide, units = Problem("rows", 9, 30, True).ridge, np.arange(30) % 10
    sensitive = np.argsort(-np.bincount(units, wide.sensitivities(ALPHA)))
    order = ranking.forward_by_units(wide, ALPHA, 30, units).order
    assert set(units[order[:9]]) == set(sensitive[:3])
    assert_array_equal(units[order[9:]], sensitive[3:].repeat(3))


@pytest.mark.parametrize(("target", "expected"), [(1, 1), (27, 27), (1 / 9, 1 / 9), (1e9, 81)])
def test_a_line_search_ends_at_the_best_step_within_its_bounds(target, expected):
    found = line_search(lambda value: 1 + np.log(value / target) ** 2, 1, 3, 0.01, 100)
    assert found == pytest.approx(expected)


def test_a_search_on_bytes_in_float32_agrees_with_one_in_float64(monkeypatch):
    rng = np.random.default_rng(0)
    H, Y = rng.random((900, 301)), rng.normal(size=(900, 3))
    rows, task = Rows(H, Y, np.ones(900), np.arange(900)), QuantityTask(3)
    layer = Layer.of(ColumnNodes.identity(301))
    sums = Accumulator(layer, task, choose_units(layer, task, rows, "uint8", 1))(rows, Runtime(2))

    def search(dtype):
        problem = ridge.GramRidge(sums, task, True, 2)
        assert problem.search_dtype(ALPHA) is dtype
        ranked, fold = ranking.forward(problem, ALPHA, 140, True), Fold(problem, H, Y, rows.weights)
        curve = fold.score_prefixes(ranked, ALPHA, 140, Measure.SQUARED_ERROR)
        coef = problem.solver(np.arange(301))(ALPHA).coef
        return ranked.order[:20], curve, problem.sensitivities(ALPHA), coef

    coarse = search(np.float32)
    monkeypatch.setattr(ridge, "MIN_COARSE_ALPHA", np.inf)
    for found, expected in zip(coarse, search(np.float64), strict=True):
        assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
