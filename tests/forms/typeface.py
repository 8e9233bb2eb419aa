"""Cells and fields of forms, written in a typeface so that no data set is needed."""

import csv
from functools import cache

import numpy as np
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageFont

from benchmarks import forms
from srelm._cli import main
from srelm._handwriting.sheets import Sheet
from srelm.io import redraw_digit

FONT = ImageFont.load_default(56)


def written(*words, width=300, ink=40):
    """Each word is its column and its text."""
    page = Image.new("L", (width, 100), 230)
    for left, text in words:
        ImageDraw.Draw(page).text((left, 15), text, ink, FONT)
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


def sheet():
    return Sheet(None, [glyph(digit) for digit in range(10)], np.arange(10), 2.25)


def run(*arguments, status=0):
    """A command's rows of CSV or, if it should fail, its message."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else list(csv.reader(result.stdout.splitlines()))
