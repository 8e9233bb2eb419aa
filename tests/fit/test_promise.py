"""The printed score and `max_error` hold on fresh rows, and hard cases get a good model."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import srelm
from benchmarks import problems
from benchmarks.problems import GENERATED, printed_score
from srelm import HiddenLayer, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm._cli import main
from srelm._data.order import time_blocks
from srelm._data.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore:.*no row is accepted")

QUICK = [
    "40 rows",
    "100 rows of noise",
    "100 rows, curved",
    "100 rows, curved, regression",
    "60 x 5,000, 300 shifted",
    "150 x 500 of noise",
    "60 embeddings, 3 classes",
    "200 embeddings, 20 classes",
    "30 groups, 600 rows",
    "Each row five times",
]


def rng(seed=0):
    return np.random.default_rng(seed)


def assert_holds(problem, model):
    true, error = problem.true_score(model.predict(problem.X_new))
    assert printed_score(model) < true + 3.5 * error
    for rate in [] if problem.is_regression else [0.01, 0.05, 0.1]:
        labels, _, accepted = model.classify(problem.X_new, rate)
        n_wrong = (labels != problem.y_new)[accepted].sum()
        assert binom.sf(n_wrong - 1, accepted.sum(), 2 * rate) > 0.001
    return true


@pytest.mark.parametrize("seed", [7, 8])
@pytest.mark.parametrize("name", QUICK)
def test_the_score_and_the_rate_hold_on_fresh_rows(name, seed):
    problem = GENERATED[name](rng(seed))
    assert_holds(problem, problem.fit(seed))


def test_wide_rows_do_as_well_as_under_logistic_regression():
    problem = problems.shifted(100, 2_000, 100, 0.6, rng())
    peer = LogisticRegression().fit(problem.X, problem.y).score(problem.X_new, problem.y_new)
    assert assert_holds(problem, problem.fit()) > peer - 0.02


def test_many_classes_of_few_rows_get_no_offsets_that_flatter():
    problem = GENERATED["200 classes, 5,200 rows, linear"](rng())
    assert assert_holds(problem, problem.fit()) > 0.96


def test_five_groups_are_held_out_in_turn_and_vouch_for_nothing():
    problem = problems.patients(5, 1_200, 0, rng())
    model = SRELMClassifier(100, random_state=0).fit(problem.X, problem.y, groups=problem.groups)
    assert printed_score(model) < 0.9
    assert not model.classify(problem.X_new, 0.1).accepted.any()


def test_one_group_for_each_class_is_refused():
    with pytest.raises(ValueError, match="Each class lies in a single group"):
        SRELMClassifier().fit(rng().random((50, 3)), np.arange(50) % 5, groups=np.arange(50) % 5)


def dated_walks(n_rows):
    walks = rng().normal(size=(n_rows, 4)).cumsum(axis=0)
    frame = pd.DataFrame(walks, columns=[*"abcy"])
    frame.insert(0, "day", pd.date_range("2001-01-01", periods=n_rows))
    return frame


@pytest.mark.parametrize("n_rows", [600, 6_000])
def test_unrelated_walks_are_not_said_to_predict_each_other(n_rows):
    frame = dated_walks(n_rows)
    model = SRELMRegressor(200, random_state=0).fit(frame.drop(columns="y"), frame.y)
    assert printed_score(model) < 0.3


def test_the_command_knows_a_file_s_dates(tmp_path):
    dated_walks(600)[["day", "y"]].to_csv(tmp_path / "days.csv", index=False)
    arguments = ["train", str(tmp_path / "days.csv"), "--regression", "--pool", "200", "-o"]
    assert CliRunner().invoke(main, [*arguments, str(tmp_path / "m.srelm")]).exit_code == 0
    assert printed_score(srelm.load(tmp_path / "m.srelm")) < 0.8  # Shuffled folds give over 0.95.


def test_of_many_rows_in_time_the_last_are_held_out():
    series = rng().normal(size=(8_000, 3)).cumsum(axis=0)
    X, y = series[:, :2], series[:, 2:]
    rows = Rows(X, y, np.ones(8_000), np.arange(8_000), time_blocks(X, y))
    assert not rows.has_few_groups
    held = rows.held_out().positions
    assert 900 <= len(held) <= 1_100
    assert_array_equal(held, np.arange(8_000 - len(held), 8_000))


@pytest.mark.parametrize("key", [0, 1, -1], ids=["input", "other input", "target"])
def test_rows_that_were_only_sorted_are_not_taken_for_a_series(key):
    table = rng().normal(size=(500, 4))
    table[:, -1] = 3 * table[:, 0] + table[:, 1] + 0.1 * table[:, -1]
    table = table[np.argsort(table[:, key])]
    assert time_blocks(table[:, :-1], table[:, -1]) is None


def test_nodes_that_were_fitted_to_the_targets_elsewhere_give_no_score():
    X, y = rng().normal(size=(100, 300)), np.arange(100) % 2
    nodes = HiddenLayer(200, hidden="pairs", random_state=0).fit(X, y)
    model = RELMClassifier(hidden=nodes).fit(X, y)
    assert printed_score(model) is None
    assert not model.classify(X, 0.1).accepted.any()
    fresh = rng(1).normal(size=(400, 300)), np.arange(400) % 2
    assert printed_score(model.fit(X, y, X_val=fresh[0], y_val=fresh[1])) < 0.6


def recall(model, problem):
    return recall_score(problem.y_new, model.predict(problem.X_new), labels=[2], average="macro")


def test_a_rare_class_is_not_pruned_away():
    problem = problems.rare_cluster(8_000, 22, rng())
    peer = LogisticRegression().fit(problem.X, problem.y)
    assert recall(problem.fit(), problem) > recall(peer, problem) - 0.1


def test_exits_do_not_cost_a_rare_class_its_recall():
    problem = problems.rare_cluster(8_000, 80, rng())
    plain, with_exits = (
        SRELMClassifier(early_exit=each, random_state=0).fit(problem.X, problem.y)
        for each in (False, True)
    )
    assert recall(with_exits, problem) > recall(plain, problem) - 0.05


def test_far_values_that_mark_a_class_are_kept():
    problem = problems.far_counts(1_000, rng())
    assert recall(problem.fit(), problem) > 0.9


def test_one_mistyped_target_does_little_harm():
    clean, spoilt = (problems.prices(400, factor, rng()) for factor in (1, 1_000))
    with pytest.warns(UserWarning, match=r"Row \d+ has"):
        model = spoilt.fit()
    fresh = clean.X_new, clean.y_new
    assert model.score(*fresh) > clean.fit().score(*fresh) - 0.05


def test_a_few_good_columns_among_many_are_not_shrunk_with_the_rest():
    problem = problems.linear(200, 400, 3, rng())
    assert problem.fit().score(problem.X_new, problem.y_new) > 0.75  # of 0.8


@pytest.mark.parametrize("hidden", ["auto", "identity"])
def test_scikit_learn_s_selectors_keep_the_right_columns(hidden):
    X = rng().normal(size=(300, 8))
    y, model = X[:, 6] - X[:, 3] > 0, SRELMClassifier(hidden=hidden, random_state=0)
    for selector in (RFE(model, n_features_to_select=2, step=3), SelectFromModel(model)):
        assert_array_equal(selector.fit(X, y).get_support(indices=True), [3, 6])


def test_only_a_linear_model_has_coef():
    X = rng().normal(size=(200, 5)) * [1, 10, 100, 1, 1] + 7
    y = X @ [1, 2, 0, 0, 3]
    model = SRELMRegressor(hidden="identity").fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.predict(X), rtol=1e-5)
    assert_allclose(model.coef_, [1, 2, 0, 0, 3], atol=1e-3)
    assert not hasattr(RELMRegressor(20).fit(X, y), "coef_")
