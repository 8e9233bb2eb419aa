"""A row of characters in a picture."""

import itertools
import pickle
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.stats import binom
from sklearn.dummy import DummyClassifier

from benchmarks import forms
from srelm import RELMClassifier, RELMRegressor
from srelm._forms.fields.paths import best_paths
from srelm._forms.fields.patterns import as_test
from srelm._handwriting.fields import KINDS, scanned_field
from srelm._handwriting.sheets import mnist_sheets
from srelm.io import load_dataset, read_digits
from tests.forms.typeface import field, glyph, likeness, written


def verdict(picture, **options):
    text, _, accepted = read_digits(picture, **options)
    return text, accepted


def drawn_on(page, *lines, ink=40, width=3):
    for line in lines:
        ImageDraw.Draw(page).line(line, ink, width)
    return page


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (2, 3), (13, 14), (57, 31)], ids=str)
def test_textures_of_any_shape_stop_nothing(shape):
    rng, (rows, columns) = np.random.default_rng(0), np.indices(shape)
    for picture in rng.random(shape), rng.random(shape) < 0.1, (rows % 7) * (columns % 5) > 0:
        assert re.fullmatch(r"[-\d.,/ ?]*", read_digits(picture).text)


@pytest.mark.parametrize("shape", [(1_000, 1_000), (100, 10_000)], ids=str)
@pytest.mark.parametrize("share", [0.001, 0.05, 0.5])
def test_a_megapixel_of_specks_is_declined(shape, share):
    assert not read_digits(np.random.default_rng(0).random(shape) > share).accepted


@pytest.mark.parametrize("ruling", forms.FIELD_RULINGS)
def test_fields_keep_their_order_and_their_zeros(ruling):
    for seed, text in enumerate(["00123", "45678", "9", ""]):
        assert verdict(field(text, ruling, seed), max_error=None) == (text, bool(text))


@pytest.mark.parametrize("scale", [0.6, 1, 8])
def test_each_character_has_its_place_and_picture_at_any_size(scale):
    page = written((20, "2"), (70, "5"), (120, "3"))
    found = read_digits(page.resize([round(scale * side) for side in page.size]))
    assert (found.text, found.reason) == ("253", "")
    for left, character in zip((20, 70, 120), found.characters, strict=True):
        expected = Image.eval(written((left, character.text)), lambda grey: grey < 200).getbbox()
        assert np.divide(character.box, scale) == pytest.approx(expected, abs=3)
        assert likeness(character.picture, glyph(int(character.text))) > 0.8
        assert character.confidence > 0.9
    again = pickle.loads(pickle.dumps(found))
    assert (again, again.characters[1].box) == (found, found.characters[1].box)


def test_digits_that_touch_are_parted():
    texts = ["20", "35", "480", "96", "572", "803", "64", "29"]
    found = {text: read_digits(field(text, touching=True)) for text in texts}
    assert all(each.text == text or not each.accepted for text, each in found.items())
    assert sum(each.text == text for text, each in found.items()) > len(texts) / 3
    page = written(*((20 + 27 * place, digit) for place, digit in enumerate("08623")))
    assert read_digits(page).text == "08623"


@pytest.mark.parametrize("text", ["28.50", "-75", "3,25", "05-62"])
def test_marks_are_read(text):
    page = written(*((15 + 38 * place, each) for place, each in enumerate(text)))
    assert read_digits(page).text == text


def test_a_point_under_a_bar_and_a_high_sign_are_not_passed_over():
    page = written((20, "2"), (60, "7"), (105, "50"))
    ImageDraw.Draw(page).ellipse((83, 64, 89, 70), 40)
    assert read_digits(page).text == "27.50"
    assert read_digits(drawn_on(written((60, "75")), (28, 34, 52, 33), width=4)).text == "-75"


NO_NUMBERS = {
    "struck out": drawn_on(written((40, "4273")), (25, 50, 190, 50)),
    "struck out aslant": drawn_on(written((40, "4273")), (30, 66, 185, 34)),
    "struck out by a curve": drawn_on(written((40, "4273")), (30, 44, 90, 54, 140, 46, 185, 52)),
    "two rows": np.vstack([np.array(written((40, text)))[20:80] for text in ("427", "385")]),
    "a word": written((30, "VOID")),
    "a unit": written((30, "42kg")),
    **{text: written((30, text)) for text in ("$25", "$7.50", "(25)", "25%", "&25")},
    "a crossed box": written((30, "\N{POUND SIGN}25")),  # The font has no such sign.
    "a faint digit": np.minimum(written((30, "42")), written((110, "7"), ink=195)),
    "a blot": drawn_on(written((30, "42")), (110, 50, 150, 50), width=40),
}


@pytest.mark.parametrize("name", NO_NUMBERS)
def test_no_ink_goes_unexplained(name):
    found = read_digits(NO_NUMBERS[name])
    assert (found.accepted, bool(found.reason)) == (False, True)
    assert not read_digits(NO_NUMBERS[name], pattern="digits?").accepted


@pytest.mark.parametrize("top", [10, 60], ids=["boxes", "comb"])
def test_an_empty_cell_shows(top):
    page = written(*((24 + 60 * place, each) for place, each in enumerate("42 73")), width=320)
    walls = [(x, top, x, 88) for x in range(10, 311, 60)]
    drawn_on(page, *walls, *((10, y, 310, y) for y in {88, 10 if top == 10 else 88}), width=2)
    assert verdict(page) == ("42 73", True)
    assert not read_digits(page, pattern=4).accepted


def test_a_comb_gives_one_character_a_cell():
    assert verdict(field("04022004", "comb")) == ("04022004", True)
    page = written((14, "4"), (72, "23"), (152, "7"), width=220)
    drawn_on(page, (4, 88, 206, 88), *((x, 70, x, 88) for x in (4, 70, 138, 206)), width=2)
    assert not read_digits(page, pattern=4).accepted


def test_a_wide_gap_is_a_space_unless_the_pattern_has_none():
    page = written((10, "24"), (140, "580"))
    assert verdict(page) == ("24 580", True)
    assert verdict(page, pattern=5) == ("24580", True)


def test_a_long_bar_of_a_digit_is_no_printed_line():
    page = drawn_on(written((60, "5")), (72, 29, 150, 26), width=4)
    assert read_digits(page, pattern=1).characters[0].box[2] > 140


def test_a_field_that_breaks_its_pattern_is_read_but_declined():
    found = read_digits(written((20, "8273")), pattern=7)
    assert (*found, found.reason) == ("8273", 0, False, "It does not fit the pattern.")


def test_a_pattern_settles_a_stroke_that_may_be_a_1_or_a_slash():
    page = drawn_on(written((10, "24"), (110, "08")), (100, 28, 84, 72), width=4)
    assert read_digits(page, pattern=5).text == "24108"
    assert read_digits(page, pattern=r"\d\d/\d\d").text == "24/08"


def test_a_blank_is_accepted_only_if_its_pattern_allows_it():
    page = written()
    page.paste(40, (100, 40, 104, 45))
    for pattern in None, 5, "date":
        assert read_digits(page, pattern=pattern) == ("", 0, False)
    for pattern in "date?", r"\d*":
        assert read_digits(page, pattern=pattern) == ("", 1, True)


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        (3, "007", "07 0007 1.5"),
        ("3?", "007", "3 07 0007"),
        ("digits", "0 123", "-1 1.5"),
        ("amount", "5 -75 17.50 3,5 12.- 1,234.50 1.234,50", "1.2.3 .5 5- 1.2345 1,234,5"),
        ("date", "29.02.2024 2024-02-29 12/31/99 1.2.03 04022004", "29.02.2023 13.13.20 1.2-03"),
        (re.compile("4.*"), "4 42", "24"),
        (lambda text: text[-1] == "0", "10", "01"),
    ],
)
def test_patterns(pattern, fitting, others):
    assert all(map(as_test(pattern), fitting.split()))
    assert not any(map(as_test(pattern), others.split()))


@pytest.mark.parametrize("pattern", [0, True, 2.5, "5", "DD.MM.YYYY", "Date", r"(\d"])
def test_a_pattern_that_nothing_could_fit_is_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        read_digits(written(), pattern=pattern)


@pytest.mark.parametrize("seed", range(5))
def test_paths_come_in_the_order_of_a_full_search(seed):
    rng, symbols, best = np.random.default_rng(seed), ["a", "b", ""], {}
    ends = np.array(list(itertools.combinations(range(5), 2)))
    scores = rng.normal(size=(len(ends), 3))
    for inner in itertools.product([False, True], repeat=3):
        cuts = np.flatnonzero([True, *inner, True]).tolist()
        pieces = [ends.tolist().index(list(pair)) for pair in itertools.pairwise(cuts)]
        for chosen in itertools.product(range(3), repeat=len(pieces)):
            text = "".join(symbols[each] for each in chosen)
            best[text] = max(best.get(text, -np.inf), scores[pieces, chosen].sum())
    expected = [text for text in best if best[text] > max(best.values()) - 3]
    found = list(best_paths(ends, scores, symbols, 3))
    assert [path.text for path in found] == sorted(expected, key=best.get, reverse=True)
    assert [path.score for path in found] == pytest.approx([best[path.text] for path in found])


def test_a_pen_that_skips_leaves_whole_digits():
    page = written((20, "2"), (60, "0"), (100, "8"))
    assert read_digits(drawn_on(page, (0, 42, 299, 42), ink=230, width=2)).text == "208"


def test_a_stroke_that_may_be_print_is_not_accepted():
    page = written((50, "3"), (115, "8"))
    ImageDraw.Draw(page).rectangle((5, 5, 294, 94), outline=40, width=2)
    assert not read_digits(drawn_on(page, (100, 25, 100, 75), width=2)).accepted


def test_a_rate_too_low_to_vouch_for_accepts_nothing():
    with pytest.warns(UserWarning, match="too few to vouch"):
        found = read_digits(written((20, "25")), max_error=1e-6)
    assert (found.text, found.accepted) == ("25", False)


def test_a_user_s_own_model_names_the_digits_and_is_accepted_where_both_agree(classifier, examples):
    assert verdict(field("074"), model=classifier) == ("074", True)
    X, y = examples
    model = RELMClassifier(200, image_shape=(28, 28), hidden="local", random_state=0)
    assert verdict(field("074"), model=model.fit(X / 255, 9.0 - y)) == ("925", False)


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


def test_the_reader_that_ships_reads_mnist_s_test_digits(real_data):
    test, rng = load_dataset("mnist", "test"), np.random.default_rng(0)
    are_wrong = []
    for kind in KINDS.values():
        fields = [scanned_field(kind, each, rng) for each in mnist_sheets(test.X, test.y)]
        found = [(read_digits(grey, pattern=kind.pattern), text) for grey, text in fields]
        assert np.mean([each.text == text for each, text in found]) > 0.6
        are_wrong += [each.text != text for each, text in found if each.accepted]
    assert binom.sf(sum(are_wrong) - 1, len(are_wrong), 0.01) > 0.01
