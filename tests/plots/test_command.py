import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.datasets import load_digits

from srelm import RELMRegressor, SRELMClassifier
from srelm._cli import main

X, y = load_digits(return_X_y=True)


@pytest.fixture
def srelm(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda command: CliRunner().invoke(main, command.split())


def test_a_folder_of_pictures_gets_every_plot_and_its_mistakes_files(srelm, tmp_path):
    pixels, labels = (15 * X[:100]).astype(np.uint8), y[:100] % 2
    model = SRELMClassifier(40, n_keep=3, alpha=1.0, image_shape=(8, 8), random_state=0)
    model.fit(pixels, labels).save("m.srelm")
    given = model.predict(pixels[:6]) ^ [0, 0, 0, 0, 1, 0]
    for index, label in enumerate(given):
        (tmp_path / "scans" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index].reshape(8, 8)).save(f"scans/{label}/scan{index}.png")

    result = srelm("plot m.srelm scans -o new/plots")
    assert result.exit_code == 0, result.output
    assert [index for index in range(6) if f"scan{index}.png" in result.stdout] == [4]
    for name in ("curve", "surface", "sensitivities", "weights", "mistakes"):
        with Image.open(f"new/plots/{name}.png") as picture:
            assert np.asarray(picture).std() > 10


def test_a_table_is_matched_to_the_models_columns(srelm, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X[:80, 20:26]).add_prefix("pixel ")
    labels = np.array(["even", "odd"])[y[:80] % 2]
    model = SRELMClassifier(8, activation="relu", random_state=0).fit(frame, labels)
    model.save("m.srelm")
    frame.iloc[:, ::-1].assign(parity=labels).to_csv("rows.csv", index=False)

    result = srelm("plot m.srelm rows.csv --format svg")
    assert (result.exit_code, result.stderr) == (0, "")
    picture = (tmp_path / "plots" / "mistakes.svg").read_text("utf-8")
    assert f"of {np.sum(model.predict(frame) != labels)} in 80 rows" in picture


def test_what_does_not_apply_is_left_out_with_a_note(srelm, tmp_path):
    RELMRegressor(hidden="identity").fit(X[:80], y[:80]).save("m.srelm")
    result = srelm("plot m.srelm digits")
    assert result.exit_code == 0, result.output
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"curve.png", "surface.png"}
    assert "does not rank its nodes" in result.stderr
    assert "have no weights" in result.stderr
    assert "Left out mistakes.png" in result.stderr


def test_a_missing_model_is_an_error_that_leaves_no_folder(srelm, tmp_path):
    result = srelm("plot absent.srelm")
    assert result.exit_code == 1
    assert "absent.srelm" in result.stderr
    assert not any(tmp_path.iterdir())
