"""Cells and fields of forms, written in a typeface so that no data set is needed."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from sklearn.dummy import DummyClassifier

from benchmarks import forms
from srelm import Predictor, RELMClassifier, RELMRegressor
from srelm._cli import main
from srelm.io import load_dataset, read_digits, redraw_digit

FONT = ImageFont.load_default(56)


def written(*words, width=300):
    """Each word is its column and its text."""
    page = Image.new("L", (width, 100), 230)
    for left, text in words:
        ImageDraw.Draw(page).text((left, 15), text, 40, FONT)
    return page


@cache
def glyph(digit):
    return redraw_digit(written((30, str(digit)), width=100))


def cell(digit, ruling="plain", seed=0, low=False):
    return forms.cell(glyph(digit), ruling, np.random.default_rng(seed), low=low)


def field(text, ruling="plain", seed=0, touching=False):
    rng = np.random.default_rng(seed)
    return forms.field([glyph(int(c)) for c in text], ruling, rng, touching=touching)


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


@pytest.fixture(scope="module")
def examples():
    labels = np.arange(900) % 10
    return np.array([redraw_digit(cell(n, seed=i)).ravel() for i, n in enumerate(labels)]), labels


@pytest.fixture(scope="module")
def classifier(examples):
    settings = {"hidden": "local", "image_shape": (28, 28), "augment": "handwriting"}
    X, y = examples
    model = RELMClassifier(400, loss="squared_error", random_state=0, **settings)
    return model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])  # Enough to vouch for 1%.


@pytest.fixture(scope="module")
def model(classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("forms") / "digits.srelm"
    classifier.save(path)
    return path


@pytest.mark.parametrize("low", [False, True], ids=["clear", "touching"])
@pytest.mark.parametrize("ruling", forms.CELL_RULINGS[1:])
def test_printed_lines_leave_the_digit_as_it_was(ruling, low):
    likenesses = [
        likeness(*(redraw_digit(cell(digit, each, digit, low)) for each in ("plain", ruling)))
        for digit in range(10)
    ]
    assert sorted(likenesses)[int(low)] > 0.7  # One that is written along a line may hide it.
    assert np.median(likenesses) > 0.93


@pytest.mark.parametrize("ruling", forms.CELL_RULINGS)
def test_an_empty_cell_is_blank(ruling):
    for seed in range(5):
        assert redraw_digit(forms.cell(None, ruling, np.random.default_rng(seed))) is None


@pytest.mark.parametrize("boxed", [False, True])
def test_a_straight_1_is_no_printed_line(boxed):
    page = Image.new("L", (100, 100), 230)
    ImageDraw.Draw(page).line((50, 20, 50, 80), 40, 2)
    ImageDraw.Draw(page).rectangle((2, 2, 97, 97), outline=40 if boxed else 230, width=2)
    rows, columns = np.nonzero(redraw_digit(page) > 100)
    assert np.ptp(rows) == 19
    assert np.ptp(columns) < 4


FORMS = {
    "Pillow": Image.fromarray,
    "Pillow in colour": lambda grey: Image.fromarray(grey).convert("RGB"),
    "Pillow in 16 bits": lambda grey: Image.fromarray(grey.astype(np.uint16) * 16),
    "list": np.ndarray.tolist,
    "shares": lambda grey: grey / 255,
    "one channel": lambda grey: grey[..., None],
    "RGBA": lambda grey: np.dstack([grey, grey, grey, np.full_like(grey, 255)]),
    "columns first": np.asfortranarray,
    "light on dark": lambda grey: 255 - grey,
    "two levels": lambda grey: grey > 140,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_digit(form):
    grey = cell(3, "box")
    grey.flags.writeable = False
    digit = redraw_digit(FORMS[form](grey))
    assert (digit.shape, digit.dtype) == ((28, 28), np.uint8)
    assert likeness(digit, redraw_digit(grey)) > (0.8 if form == "two levels" else 0.99)


@pytest.mark.parametrize(
    ("picture", "error", "message"),
    [
        ("cell.png", TypeError, "PIL.Image.open"),
        (np.zeros(784), ValueError, r"shape \(784,\)"),
        (np.zeros((0, 5)), ValueError, "some pixels"),
        (np.zeros((9, 28, 28)), ValueError, "channels"),
        (np.full((5, 5), np.nan), ValueError, "finite"),
        (np.full((5, 5), -1), ValueError, "not negative"),
    ],
)
def test_what_is_no_picture_is_refused(picture, error, message):
    with pytest.raises(error, match=message):
        redraw_digit(picture)


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (2, 3), (13, 14), (57, 31)], ids=str)
def test_textures_of_any_shape_stop_nothing(classifier, shape):
    rng, (rows, columns) = np.random.default_rng(0), np.indices(shape)
    for picture in rng.random(shape), rng.random(shape) < 0.1, (rows % 7) * (columns % 5) > 0:
        digit = redraw_digit(picture)
        assert digit is None or digit.max() > 200
        assert re.fullmatch(r"\d*", read_digits(picture, classifier).text)


@pytest.mark.parametrize("ruling", forms.FIELD_RULINGS)
def test_fields_keep_their_order_and_their_zeros(classifier, ruling):
    for seed, text in enumerate(["00123", "45678", "9", ""]):
        found = read_digits(field(text, ruling, seed), classifier, 0.05)
        assert (found.text, found.accepted, found.confidence > 0) == (text, *[bool(text)] * 2)


@pytest.mark.parametrize("scale", [0.6, 8])
def test_a_field_may_have_any_size(classifier, scale):
    picture = Image.fromarray(field("207", "comb"))
    resized = picture.resize([round(scale * side) for side in picture.size])
    assert read_digits(resized, classifier).text == "207"


def test_digits_that_touch_are_split_or_not_accepted(classifier):
    texts = ["20", "35", "480", "96", "572", "803", "64", "29"]
    found = {text: read_digits(field(text, touching=True), classifier) for text in texts}
    assert all(each.text == text or not each.accepted for text, each in found.items())
    assert sum(each.text == text for text, each in found.items()) > len(texts) / 2


def test_a_long_run_of_touching_digits_is_not_accepted(classifier):
    page = written(*((20 + 25 * place, digit) for place, digit in enumerate("08608")))
    assert read_digits(page, classifier)[1:] == (0, False)


@pytest.mark.parametrize("mark", ".,-")
def test_other_marks_are_not_passed_over_in_silence(classifier, mark):
    digits = (20, "2"), (110, "5")
    assert read_digits(written(*digits), classifier)[::2] == ("25", True)
    assert read_digits(written(*digits, (72, mark)), classifier) == ("25", 0, False)


def test_dust_leaves_a_field_blank(classifier):
    page = written()
    page.paste(40, (100, 40, 104, 45))
    assert read_digits(page, classifier) == ("", 0, False)


def test_a_digit_in_two_pieces_is_one(classifier):
    page = written((20, "3"), (70, "8"))
    ImageDraw.Draw(page).line((60, 42, 120, 42), 230, 2)
    assert read_digits(page, classifier).text == "38"


def test_a_pen_that_skips_leaves_whole_digits(classifier):
    page = written((20, "2"), (70, "0"), (120, "7"))
    for row in 42, 55:
        ImageDraw.Draw(page).line((0, row, 299, row), 230, 2)
    assert read_digits(page, classifier).text == "207"


def test_a_stroke_that_may_be_print_is_not_accepted(classifier):
    page = written((30, "3"), (150, "8"))
    ImageDraw.Draw(page).rectangle((5, 5, 294, 94), outline=40, width=2)
    assert read_digits(page, classifier).accepted
    ImageDraw.Draw(page).line((100, 25, 100, 75), 40, 2)
    assert not read_digits(page, classifier).accepted


def test_the_models_own_range_and_labels_are_used(examples):
    X, y = examples
    model = RELMClassifier(200, image_shape=(28, 28), hidden="local", random_state=0)
    assert read_digits(field("074"), model.fit(X / 255, y.astype(float))).text == "074"


def test_models_that_cannot_read_digits_are_refused(examples):
    X, y = examples
    for model, error, message in [
        (DummyClassifier().fit(X, y), TypeError, "Predictor or a fitted classifier"),
        (RELMRegressor(5, hidden="gaussian").fit(X, y), ValueError, "needs a classifier"),
        (RELMClassifier(5, hidden="gaussian").fit(X[:, 400:464], y), ValueError, "28 x 28"),
        (RELMClassifier(5, hidden="gaussian").fit(X, y + 10), ValueError, "not digits: '10'"),
    ]:
        with pytest.raises(error, match=message):
            read_digits(field(""), model)


def predict(*arguments, status=0):
    result = CliRunner().invoke(main, ["predict", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else [line.split(",") for line in result.stdout.splitlines()]


def save(folder, *pictures):
    for name, picture in zip("abc", pictures, strict=False):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder


def test_the_command_reads_fields(model, tmp_path):
    pictures = field("007", "comb"), field("", "box"), field("52")
    header, *rows = predict(model, save(tmp_path, *pictures), "--digits", "--max-error", 0.05)
    assert header == ["file", "prediction", "confidence", "accepted"]
    assert [row[1::2] for row in rows] == [["007", "true"], ["", "false"], ["52", "true"]]
    expected = [read_digits(each, Predictor.load(model)).confidence for each in pictures]
    assert [float(row[2]) for row in rows] == pytest.approx(expected, rel=1e-5)


def test_a_blank_cell_stops_the_command_only_without_max_error(model, tmp_path):
    blank = forms.cell(None, "box", np.random.default_rng(0))
    folder = save(tmp_path, cell(4, "box"), blank, cell(0, "ruled"))
    assert "b.png: No digit" in predict(model, folder, "--digit", status=1)
    header, *rows = predict(model, folder, "--digit", "--max-error", 0.05, "--proba")
    assert header[-3:] == ["probability_9", "confidence", "accepted"]
    assert [(row[1], row[-1]) for row in rows] == [("4", "true"), ("", "false"), ("0", "true")]
    assert rows[1][1:] == [""] * 11 + ["0", "false"]


def test_max_error_gives_the_verdicts_of_classify(model, examples, tmp_path):
    X = np.vstack([examples[0][:5], np.random.default_rng(0).integers(256, size=(5, 784))])
    np.save(tmp_path / "rows.npy", X)
    _, *rows = predict(model, tmp_path / "rows.npy", "--max-error", 0.05)
    labels, confidence, accepted = np.transpose(rows)
    expected = Predictor.load(model).classify(X, 0.05)
    assert_array_equal(labels.astype(int), expected.labels)
    assert confidence.astype(float) == pytest.approx(expected.confidence, rel=1e-5)
    assert_array_equal(accepted == "true", expected.accepted)
    assert 0 < expected.accepted.sum() < len(X)


def test_flags_that_do_not_apply_are_refused(model, examples, tmp_path):
    (table := tmp_path / "table.csv").touch()
    RELMRegressor(5, hidden="gaussian").fit(*examples).save(
        regression := tmp_path / "regression.srelm"
    )
    for arguments, status, message in [
        ((model, table, "--digits"), 1, "only to pictures"),
        ((model, tmp_path / "absent", "--digits"), 1, "absent: "),
        ((model, tmp_path, "--digits", "--id", "a"), 1, "does not apply to pictures"),
        ((model, tmp_path, "--digits", "--proba"), 2, "does not go with --digits"),
        ((model, table, "--max-error", 1), 2, "--max-error"),
        ((regression, table, "--max-error", 0.1), 2, "needs a classifier"),
    ]:
        assert message in predict(*arguments, status=status)


def test_the_manuals_example_writes_the_file_that_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "forms.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert f"```csv\n{Path('form.csv').read_text()}```" in page


def test_mnists_digits_are_read_among_lines(real_data):
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    model = RELMClassifier(1000, hidden="local", image_shape=(28, 28), alpha=1.0, random_state=0)
    model.fit(train.X[:10_000], train.y[:10_000])
    scores = []
    for ruling in forms.CELL_RULINGS:
        scans = (forms.cell(test.X[i], ruling, np.random.default_rng(i)) for i in range(300))
        scores.append(model.score([redraw_digit(scan).ravel() for scan in scans], test.y[:300]))
    assert min(scores) > max(0.93, scores[0] - 0.015)
