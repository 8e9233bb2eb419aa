"""A made-up A4 form at 200 dpi, and simulated scans of it, filled in with a writer's digits."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.harness import DOCS
from srelm._handwriting.composition import FIELD_HEIGHT, MARGIN, compose
from srelm._handwriting.fields import KINDS
from srelm._handwriting.scans import scan
from srelm._handwriting.sheets import Sheet
from srelm._handwriting.strokes import draw_strokes, rounded, sketched
from srelm._typing import Array

SIZE = 1654, 2339
HEIGHT, PITCH = 76, 62  # of a field's box, and of a cell
SMALL_PRINT = (
    "Write one figure in each cell, in dark ink. Leave a field empty if it does not apply.",
    "Return the form within thirty days, and keep a copy for your own records.",
)
FIGURES = (
    *("30100407295864513020", "04404039", "02205053090969", "0130612465582908", "30050566 5349"),
    *("1004043365582908 1060", "5021061958653406", "00606029 1565", "5130011356582908165351"),
    "61300214436161553908",
)


class Slot(NamedTuple):
    left: int
    top: int
    width: int
    ruling: str
    pattern: int | str

    @property
    def box(self) -> list[int]:
        return [self.left, self.top, self.left + self.width, self.top + HEIGHT]


SLOTS = {
    "account": Slot(150, 420, 8 * PITCH, "comb", 8),
    "postcode": Slot(950, 420, 4 * PITCH, "cells", 4),
    "date": Slot(150, 640, 620, "box", "date"),
    "meter": Slot(950, 640, 480, "underline", "digits"),
    "amount": Slot(150, 860, 520, "box", "amount"),
    "deposit": Slot(950, 860, 520, "underline", "amount?"),
    "order": Slot(150, 1500, 6 * PITCH, "cells", 6),
    "count": Slot(950, 1500, 400, "box", "digits?"),
}


def blank(title: str = "Meter reading", slots: dict[str, Slot] = SLOTS) -> Image.Image:
    page = Image.new("L", SIZE, 255)
    draw = ImageDraw.Draw(page)
    draw.text((150, 150), title, 0, ImageFont.load_default(72))
    draw.line((150, 260, 1500, 260), 0, 4)
    for row, line in enumerate(SMALL_PRINT):
        draw.text((150, 2000 + 45 * row), line, 30, ImageFont.load_default(30))
    for name, slot in slots.items():
        left, top, right, bottom = slot.box
        draw.text((left, top - 45), name.capitalize(), 0, ImageFont.load_default(30))
        draw.line((left, bottom, right, bottom), 40, 2)
        if slot.ruling in ("box", "cells"):
            draw.rectangle(slot.box, outline=40, width=2)
        for x in range(left, right + 1, PITCH) if slot.ruling in ("comb", "cells") else ():
            draw.line((x, bottom - 25 if slot.ruling == "comb" else top, x, bottom), 40, 2)
    return page


def write_layout(folder: Path) -> Path:
    blank().save(folder / "blank.png")
    lines = [f"{name} = {{ box = {s.box}, pattern = {s.pattern!r} }}" for name, s in SLOTS.items()]
    (path := folder / "layout.toml").write_text(
        "\n".join(['blank = "blank.png"\n\n[fields]', *lines, ""])
    )
    return path


def drawn_sheet(rng: np.random.Generator) -> Sheet:
    """Digits that a program draws, for the manual's example: no real ones ship with srelm."""
    digits, inks = np.arange(100) % 10, []
    for digit in digits:
        strokes = [46 * rounded(each, 0.2) for each in sketched(FIGURES[digit], rng)]
        inks.append(np.rint(230 * draw_strokes(strokes, 3).ink).astype(np.uint8))
    return Sheet("a program", inks, digits, 1)


def filled(sheet: Sheet, rng: np.random.Generator) -> tuple[Array, dict[str, str]]:
    """The form's ink from 0 to 1, and each field's text."""
    ink, texts = 1 - np.asarray(blank(), np.float32) / 255, {}
    for name, slot in SLOTS.items():
        pattern, pitch = slot.pattern, PITCH if isinstance(slot.pattern, int) else None
        if kind := {"amount": "Amounts", "date": "Dates"}.get(str(pattern).rstrip("?")):
            text = KINDS[kind].text(sheet, rng)
        else:
            text = "".join(map(str, rng.choice(sheet.digits, pattern if pitch else 5)))
        texts[name] = "" if str(pattern).endswith("?") and rng.random() < 0.3 else text
        if texts[name]:
            writing = compose(text, sheet, rng, pitch=pitch).ink
            top = slot.top - (FIELD_HEIGHT - HEIGHT) // 2 + rng.integers(-3, 12)
            left = slot.left - MARGIN + (0 if pitch else rng.integers(0, 30))
            place = ink[top : top + FIELD_HEIGHT, left : left + writing.shape[1]]
            np.maximum(place, writing[:, : place.shape[1]], out=place)
    return ink, texts


def scanned(ink: Array, rng: np.random.Generator, is_bilevel: bool = False) -> Image.Image:
    """Shifted up to 60 pixels, turned up to 4 degrees, shrunk up to 5%, and maybe upside down."""
    page = Image.fromarray(ink)
    scales = rng.uniform(0.95, 1) + rng.uniform(-0.004, 0.004, 2)
    small = page.resize(np.rint(scales * SIZE).astype(int).tolist())
    page = Image.new("F", SIZE)
    page.paste(small, ((SIZE[0] - small.width) // 2, (SIZE[1] - small.height) // 2))
    angle, shift = rng.uniform(-4, 4) + 180 * (rng.random() < 0.3), rng.uniform(-60, 60, 2)
    page = page.rotate(angle, Image.Resampling.BILINEAR, translate=tuple(shift))
    return Image.fromarray(scan(np.asarray(page).clip(0, 1), rng, is_bilevel))


def write_example(folder: Path) -> None:
    """The files of docs/forms.md: python -m benchmarks.pages"""
    rng = np.random.default_rng(0)
    write_layout(folder)
    inks = [filled(drawn_sheet(rng), rng)[0] for _ in range(2)]
    left, top, _, _ = SLOTS["amount"].box
    line, _ = draw_strokes([np.array([[0, 14], [110, 5], [230, 0]])], 3)
    place = inks[1][top + 34 :, left + 10 :][: line.shape[0], : line.shape[1]]
    np.maximum(place, line, out=place)
    inks.append(1 - np.asarray(blank("A letter", {}), np.float32) / 255)
    first, *others = (scanned(ink, rng, is_bilevel=True).convert("1") for ink in inks)
    first.save(folder / "scans.tif", compression="group4", save_all=True, append_images=others)


if __name__ == "__main__":
    write_example(DOCS / "form")
