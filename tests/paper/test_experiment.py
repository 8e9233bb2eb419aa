import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats
from sklearn.svm import SVC

from benchmarks import baseline
from srelm._cli import main
from srelm._compute.runtime import Runtime
from srelm._paper import experiment, grids, protocol, report
from srelm._paper.experiment import UNPRUNED
from srelm._paper.protocol import FULL, PUBLISHED, Protocol, Settings
from srelm.io import load_dataset

SMALL = Protocol(90, 60, 80, exponents=range(-6, 13, 6), sizes=range(40, 161, 40), n_runs=3)
RUNTIME = Runtime(n_threads=2)


@pytest.fixture(scope="module", autouse=True)
def small_published_settings():
    with pytest.MonkeyPatch.context() as patch:
        for method, settings in ("RELM", Settings(-2, 120)), ("SRELM", Settings(-1, 140)):
            patch.setitem(PUBLISHED, method, PUBLISHED[method]._replace(settings=settings))
        yield


@pytest.fixture(scope="module")
def data():
    parts = [load_dataset("digits", part) for part in ("train", "test")]
    return [replace(part, X=15 * part.X) for part in parts]


@pytest.fixture(scope="module")
def results(data):
    return experiment.run(*data, SMALL, RUNTIME)


def pose(sample, n_nodes):
    """The baseline's problem, and the test rows' hidden outputs."""
    layer = grids.draw_pool(sample, n_nodes).layer.blocks[0].nodes
    H, H_val, H_test = (
        baseline.hidden(X, layer.weights, layer.bias)
        for X in (sample.X, sample.X_val, sample.X_test)
    )
    Y, Y_val = (baseline.targets(y, np.arange(10)) for y in (sample.y, sample.y_val))
    return baseline.Problem(H, Y, H_val, Y_val), H_test


def test_no_row_serves_twice_in_a_draw(data):
    train, test = (
        replace(part, X=start + np.arange(len(part.X))[:, None])
        for part, start in zip(data, (0, 10_000), strict=True)
    )
    sample = SMALL.draw(train, test, seed=1)
    fitted, held_out, tested = (
        np.rint(255 * X[:, 0]).astype(int) for X in (sample.X, sample.X_val, sample.X_test)
    )
    assert len({*fitted, *held_out, *tested}) == 90 + 60 + 80
    assert_array_equal(sample.y, train.y[fitted])
    assert_array_equal(sample.y_val, train.y[held_out])
    assert_array_equal(sample.y_test, test.y[tested - 10_000])


@pytest.mark.parametrize(
    ("method", "grid"), [("RELM", baseline.relm_grid), ("SRELM", baseline.srelm_grid)]
)
def test_grids_agree_with_the_baseline(data, results, method, grid):
    problem, _ = pose(SMALL.draw(*data, experiment.SEARCH_SEED), 160)
    expected = grid(problem, [2**6, 1, 2**-6, 2**-12], SMALL.sizes)
    assert_allclose(results.grids[method].accuracy, expected)


def test_the_precomputed_grid_is_that_of_an_rbf_svm(data, results):
    sample = SMALL.draw(*data, experiment.SEARCH_SEED)
    for (row, column), accuracy in np.ndenumerate(results.grids["SVM"].accuracy):
        svm = SVC(C=2.0 ** SMALL.exponents[row], gamma=2.0 ** SMALL.exponents[column])
        assert svm.fit(sample.X, sample.y).score(sample.X_val, sample.y_val) == accuracy


def test_a_tie_goes_to_the_most_regularised_and_then_the_narrowest():
    accuracy = np.array([[0.1, 0.2, 0.3], [0.4, 0.9, 0.9], [0.9, 0.9, 0.9]])
    assert grids.Grid(range(-1, 2), range(10, 31, 10), accuracy).best == (0, 20)


def test_a_run_is_the_baselines_fit_on_its_own_draw(data, results):
    sample = SMALL.draw(*data, experiment.SEARCH_SEED + 2)
    problem, H_test = pose(sample, 140)
    order, _, beta = baseline.fit(problem, alpha=2)
    outputs = {
        "SRELM": H_test[:, order[: len(beta)]] @ beta,
        UNPRUNED: H_test @ baseline.readout(problem.H, problem.Y, alpha=2),
    }
    for method, values in outputs.items():
        expected = np.mean(baseline.decide(values) == sample.y_test)
        assert results.as_published[method].accuracy[1] == expected
    assert results.as_published["SRELM"].size[1] == len(beta)
    assert all(results.as_found[name].settings == grid.best for name, grid in results.grids.items())


def test_the_tables_give_the_spread_and_a_paired_interval(results):
    _, as_published, _, differences = report.tables(results)
    srelm, relm = (100 * results.as_published[name].accuracy for name in ("SRELM", "RELM"))
    assert as_published.rows[2][:3] == [
        "SRELM",
        f"{srelm.mean():.2f} (91.02)",
        f"{srelm.std(ddof=1):.2f}",
    ]
    low, high = stats.ttest_rel(srelm, relm).confidence_interval()
    row = differences.rows[0]
    assert row[2:4] == [f"{np.mean(srelm - relm):+.2f}", f"{low:+.2f} to {high:+.2f}"]
    assert row[-1] == "+1.02"


def test_only_a_thinned_experiment_says_so():
    assert "50 values of lambda" in report.describe(FULL)
    assert "thinned" not in report.describe(FULL)
    assert "thinned" in report.describe(protocol.QUICK)


@pytest.fixture
def reproduce(monkeypatch, tmp_path):
    monkeypatch.setattr(protocol, "QUICK", replace(SMALL, n_runs=2, exponents=range(0, 7, 6)))
    monkeypatch.chdir(tmp_path)
    return lambda *options: CliRunner().invoke(main, ["reproduce", "--data", "digits", *options])


def test_the_command_prints_tables_and_draws_figures(reproduce, tmp_path):
    pytest.importorskip("matplotlib")
    result = reproduce("--quick", "--out", "new/figures")
    assert result.exit_code == 0, result.output
    assert all(text in result.stdout for text in ("thinned", "Table 1", "(91.02)", "Paired"))
    for number in (1, 2, 3):
        with Image.open(tmp_path / "new" / "figures" / f"figure-{number}.png") as figure:
            assert np.asarray(figure).std() > 10


def test_without_matplotlib_the_tables_still_come(reproduce, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = reproduce("--quick")
    assert result.exit_code == 0, result.output
    assert "Table 2" in result.stdout
    assert 'pip install ".[plot]"' in result.stderr
    assert not any(tmp_path.iterdir())


def test_an_unusable_folder_is_reported_before_the_work(reproduce, tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "file").touch()
    result = reproduce("--quick", "--out", "file/figures")
    assert result.exit_code == 1
    assert "figures" in result.stderr
    assert not result.stdout


def test_unsuitable_data_is_refused(reproduce, data):
    assert "needs 1,500 training images" in reproduce().stderr
    train, test = data
    with pytest.raises(ValueError, match="grey images of bytes"):
        SMALL.check(replace(train, X=train.X / 255), test)
    with pytest.raises(ValueError, match="too rare"):
        SMALL.draw(replace(train, y=np.arange(len(train.y))), test, seed=0)
