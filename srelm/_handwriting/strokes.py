"""Marks, letters, scribbles and styles of digit that the real digits lack, drawn by a program.

Lengths are in heights of a digit. y runs down from a digit's top, so its foot is at 1.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from srelm._typing import Array

FINENESS = 3  # Strokes are drawn this many times too large, and then shrunk.
# Each stroke is some points, as their x and y from 0 to 9. A point that comes twice is a sharp
# corner. The letters that look like digits are left out, such as B, D, I, O, S, Z, g and l.
LETTERS = (
    *("094089 2666", "815002071989", "70000979 0454", "700009 0454", "0009 7079 0474", "000969"),
    *("0009 700479", "0900459099", "09007970", "0900617304", "090061730479", "0080 4049"),
    *("000739597770", "004980", "0029447990", "0089 8009", "004580 4549", "0009 640769"),
    *("0409 05344549 45748589", "0409 05446569", "0009 05446569", "0469 6409", "043964"),
    *("642406295864 6479", "0757643406296859", "21283959 0454", "0409 052454", "04082958 5469"),
    *("74340517396969 7079", "0009 00707404 040479", "034747 832a", "634313052949 63697a"),
)
SIGNS = (
    *("0585 4149", "0474 0676", "0559 5509 00a9", "0539a0"),  # plus, equals, a cross and a tick
    *("2029 5059 0373 0676", "3019 7059 1393 0686", "4044 1173 7113"),  # hashes and a star
    *("8009 0111120201 7787887877", "7019 2000033220 7656598976"),  # per cent
    *("815012164989 0363 0555", "81502104072959 0464 0666", "815012164989 0565"),  # euro
    *("70410317 0555 170979", "7150212628090979 0555", "71502127090718497988 0454 0656"),  # pound
    *("004545 804545 4549 1575 1777", "004545 804545 4549 1676"),  # yen
    *("8913103050530608295985", "89121040531508396975"),  # ampersands
    *("66633325375767878440120629", "02205072744446 4949", "71050579", "01757509"),  # @ ? < >
    *("0524466586", "1313 1818", "1016 1919"),  # a tilde, a colon and an exclamation mark
)
# These reach above and below the digits.
TALL_SIGNS = (
    *("7241011374774807 4049", "72410114757748 4049", "6231020364673807 3039"),  # dollars
    *("7241011374774807 3039 5059", "7241011374774807 6029", "7241011374774807 4041 4849"),
    *("6332040637 4049", "63320406376766 5029"),  # cents
    *("30030639", "00333609", "20030629", "00232609", "200000090929", "002020292909"),  # brackets
)
# The ways in which each digit is commonly written.
DIGIT_STYLES = (
    ("501105184988958140", "602105185988947031", "501105184988947143"),
    ("4049", "13505059", "07606069", "12404049 0989", "05505049 1989", "09505099"),
    (
        "12307083090999",
        "12307083480907376998",
        "008080090999",
        "3312307083090999",
        "11506309097898",
    ),
    ("1150823434866908", "0080803434866908", "1070723434888809", "0160803535976909"),
    (
        "20050595 6269",
        "60060696 6069",
        "10032575 8079",
        "400505848469",
        "696060060696",
        "000585 7079",
    ),
    ("20141453866908 2090", "802020141453866908", "20141463774908 31a0", "20131364888809 2090"),
    (
        "7022062979865416",
        "60061969764507",
        "4004084988854538",
        "8031051959755528",
        "927020030729799794742406",
        "9380200208298997842405",
        "8250110418498896743416",
    ),
    ("00909039", "00909039 2585", "030000808069", "012041808049 2585", "020000909049 3686"),
    ("7140112376784918267381", "201245775919174490", "4011134473714050 4416184978764435"),
    (
        *("8140022464818179", "81400224648181875908", "61300223536161888809"),
        *("8140022464818129", "50110335738080784918", "2473713001133472867929"),
        *("948565150210709297792907", "8375350320708387692918"),
    ),
)


class Glyph(NamedTuple):
    ink: Array  # from 0 to 1
    top: float  # pixels below a usual digit's top


def draw_mark(mark: str, height: float, pen: float, rng: np.random.Generator) -> Glyph:
    """A point, a comma, a minus, a slash, or for "?" a letter, a sign or a scribble."""
    u = rng.uniform
    if mark == ".":
        pen, drift = pen * u(1.05, 1.9), u(-0.045, 0.045, 2) * rng.integers(2)
        strokes = [np.vstack([np.zeros(2), drift]) + np.array([0, u(0.82, 1.02)])]
    elif mark == ",":
        length, lean, bow = u(0.22, 0.5), u(-0.05, 0.7), u(-0.05, 0.3)
        points = [[0, 0], [bow - lean / 2, 0.5], [-lean, 1]]
        strokes = [length * np.array(points) + [0, u(0.8, 1.0)]]
    elif mark == "-":
        length, rise = u(0.3, 0.8), u(-0.25, 0.15)
        points = [[0, 0], [0.5, rise / 2 + u(-0.05, 0.05)], [1, rise]]
        strokes = [length * np.array(points) + [0, np.clip(rng.normal(0.5, 0.16), 0.1, 0.8)]]
    elif mark == "/":
        length, lean = u(1.05, 1.55), u(0.25, 0.7)
        points = [[0, -0.5], [u(-0.04, 0.04) - lean / 2, 0], [-lean, 0.5]]
        strokes = [length * np.array(points) + [0, u(0.42, 0.62)]]
    elif (choice := rng.random()) < 0.12:
        strokes = [u(0, 1, (rng.integers(6, 16), 2)) * [u(0.4, 1), 1]]
        pen *= rng.choice([1, 1, u(2, 6)])  # A thick one is a blot.
    elif choice < 0.34:
        zoom = np.array([u(0.7, 1), u(1.05, 1.4)])
        strokes = [zoom * (each - 0.5) + 0.5 for each in sketched(rng.choice(TALL_SIGNS), rng)]
    else:
        strokes = sketched(rng.choice(SIGNS if choice < 0.62 else LETTERS), rng)
    return draw_strokes([height * rounded(each, u(0.05, 0.25)) for each in strokes], pen)


def draw_in_some_style(digit: int, height: float, pen: float, rng: np.random.Generator) -> Glyph:
    strokes = sketched(rng.choice(DIGIT_STYLES[digit]), rng)
    size = height * np.array([rng.uniform(0.5, 0.8), 1])
    return draw_strokes([size * rounded(each, rng.uniform(0.18, 0.27)) for each in strokes], pen)


def sketched(figure: str, rng: np.random.Generator) -> list[Array]:
    """The strokes of a figure that is written as those in LETTERS, by an unsteady hand."""
    strokes, u = [_points(stroke) for stroke in figure.split()], rng.uniform
    linear = np.array([[u(0.7, 1.2), 0], [u(-0.3, 0.1), u(0.9, 1.1)]])
    return [(each + rng.normal(0, 0.025, each.shape)) @ linear for each in strokes]


def draw_strokes(strokes: list[Array], pen: float) -> Glyph:
    """Each stroke is points of x and y, in pixels."""
    points = np.vstack(strokes)
    corner = np.floor(points.min(axis=0) - pen)
    width, height = np.ceil(points.max(axis=0) + pen - corner).astype(int).tolist()
    picture = Image.new("L", (FINENESS * width, FINENESS * height))
    canvas, radius = ImageDraw.Draw(picture), FINENESS * pen / 2
    for stroke in (FINENESS * (each - corner) for each in strokes):
        canvas.line(stroke.ravel().tolist(), 255, max(1, round(2 * radius)), "curve")
        for end in stroke[[0, -1]]:
            canvas.ellipse([*(end - radius), *(end + radius - 1)], 255)
    return Glyph(np.asarray(picture.reduce(FINENESS), np.float32) / 255, corner[1])


def _points(stroke: str) -> Array:
    return np.array([int(each, 11) for each in stroke]).reshape(-1, 2) / 9


def rounded(points: Array, share: float) -> Array:
    """With its corners cut twice, as by Chaikin."""
    for _ in range(2):
        steps = share * np.diff(points, axis=0)
        inner = np.stack([points[:-1] + steps, points[1:] - steps], axis=1).reshape(-1, 2)
        points = np.vstack([points[0], inner, points[-1]])
    return points
