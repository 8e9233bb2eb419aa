"""One digit in a picture, among printed lines."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks import forms
from srelm import RELMClassifier
from srelm.io import load_dataset, redraw_digit
from tests.forms.typeface import cell, likeness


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


def test_mnists_digits_are_read_among_lines(real_data):
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    model = RELMClassifier(1000, hidden="local", image_shape=(28, 28), alpha=1.0, random_state=0)
    model.fit(train.X[:10_000], train.y[:10_000])
    scores = []
    for ruling in forms.CELL_RULINGS:
        scans = (forms.cell(test.X[i], ruling, np.random.default_rng(i)) for i in range(300))
        scores.append(model.score([redraw_digit(scan).ravel() for scan in scans], test.y[:300]))
    assert min(scores) > max(0.93, scores[0] - 0.015)
