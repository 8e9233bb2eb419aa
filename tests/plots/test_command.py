from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.datasets import load_digits

from srelm import RELMRegressor, SRELMClassifier
from srelm._cli import main
from srelm.plots import WeightsDisplay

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
    drawn = {path.stem for path in (tmp_path / "plots").iterdir()}
    assert drawn == {"curve", "surface", "reasons", "effect"}
    assert "does not rank its nodes" in result.stderr
    assert "have no weights" in result.stderr
    assert "Left out mistakes.png" in result.stderr


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_only_srelms_own_figures_are_replaced(suffix, srelm, tmp_path):
    from matplotlib.figure import Figure

    model = RELMRegressor(hidden="identity").fit(X[:80], y[:80])
    model.save("m.srelm")
    Figure().savefig(path := tmp_path / f"surface.{suffix}")
    mine, command = path.read_bytes(), f"plot m.srelm -o . --format {suffix}"
    assert "is not replaced" in srelm(command).stderr
    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (mine, 2)
    path.unlink()
    assert [srelm(command).exit_code for _ in range(2)] == [0, 0]


def test_any_name_gives_valid_svg(tmp_path):
    names = ["a\x01b", "\ufffe\udc80", r"$\frac{$", r"\$x\$", "--><b>&", "two\nlines"]
    figure = WeightsDisplay(np.eye(len(names)), names).plot().figure_
    for fonts in ("path", "none"):
        with pytest.importorskip("matplotlib").rc_context({"svg.fonttype": fonts}):
            figure.savefig(tmp_path / "a.svg")
        shown = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert shown >= {r"a\x01b", *names[2:5], r"two\nlines"}


def test_a_missing_model_is_an_error_that_leaves_no_folder(srelm, tmp_path):
    result = srelm("plot absent.srelm")
    assert result.exit_code == 1
    assert "absent.srelm" in result.stderr
    assert not any(tmp_path.iterdir())
