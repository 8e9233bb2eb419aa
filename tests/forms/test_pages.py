"""Whole pages, by `read_form` and `srelm read`."""

import csv
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw

from benchmarks import pages
from srelm._cli import main
from srelm.io import read_form
from tests.forms.typeface import FONT, run, sheet

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return pages.write_layout(tmp_path_factory.mktemp("form"))


@cache
def filled(seed=0):
    ink, texts = pages.filled(sheet(), np.random.default_rng(seed))
    return Image.fromarray(np.rint(245 - 225 * ink).astype(np.uint8)), texts


def texts_of(page):
    return {name: field.text for name, field in page.fields.items()}


def read_one(picture, layout, folder):
    picture.save(folder / "scan.tif")
    (page,) = read_form(folder / "scan.tif", layout, max_error=0.05)
    return page


def turned(page, angle, shift=(0, 0)):
    return page.rotate(angle, Image.Resampling.BILINEAR, translate=shift, fillcolor=245)


SCANS = {
    "shifted and turned": lambda page: turned(page, 3.5, (70, -90)),
    "upside down": lambda page: turned(page, 178, (-30, 20)),
    "sideways": lambda page: turned(page, -1).rotate(90, expand=True),
    "at 300 dpi, in colour": lambda page: turned(page, 1).resize((2480, 3508)).convert("RGB"),
    "at 150 dpi, on Letter": lambda page: page.crop((0, 0, 1700, 2200)).resize((1275, 1650)),
    "in black and white": lambda page: turned(page, -2).point(lambda grey: 255 * (grey > 160), "1"),
    "on a black bed": lambda page: page.rotate(2, Image.Resampling.BILINEAR, translate=(40, 40)),
}


@pytest.mark.parametrize("how", SCANS)
def test_a_page_is_read_however_it_was_scanned(how, layout, tmp_path):
    picture, texts = filled()
    page = read_one(SCANS[how](picture), layout, tmp_path)
    wrong = [field for name, field in page.fields.items() if field.text != texts[name]]
    assert not page.problem and len(wrong) <= 1 and not any(field.accepted for field in wrong)
    assert sum(field.accepted for field in page.fields.values()) >= len(texts) - 2
    box = page.fields["postcode"].characters[0].box
    assert np.add(box[:2], box[2:]) / 2 == pytest.approx((981, 460), abs=20)


def test_empty_fields_are_blank_and_accepted_by_their_pattern(layout, tmp_path):
    ink = 1 - np.asarray(pages.blank(), np.float32) / 255
    page = read_one(pages.scanned(ink, np.random.default_rng(0)), layout, tmp_path)
    assert set(texts_of(page).values()) == {""}
    assert [name for name, field in page.fields.items() if field.accepted] == ["deposit", "count"]


def test_writing_past_a_box_is_not_lost_and_a_blackened_box_is_not_blank(layout, tmp_path):
    picture = pages.blank()
    ImageDraw.Draw(picture).text((1330, 645), "2580", 0, FONT)
    ImageDraw.Draw(picture).rectangle((970, 1510, 1330, 1566), 0)
    fields = read_one(picture, layout, tmp_path).fields
    assert (fields["meter"].text, fields["count"].accepted) == ("2580", False)


@pytest.mark.parametrize("left", [840, 870, 900, 1345, 1375, 1405, 1440])
def test_writing_beside_a_box_is_never_cut_short_and_accepted(left, layout, tmp_path):
    picture = pages.blank()
    ImageDraw.Draw(picture).text((left, 865), "25680", 0, FONT)
    field = read_one(picture, layout, tmp_path).fields["deposit"]
    assert field.text == "25680" or field.reason == "There is more writing beside its box."


def test_a_neighbour_s_writing_does_not_get_a_field_declined(tmp_path):
    picture, layout = pages.blank(), pages.write_layout(tmp_path)
    layout.write_text(layout.read_text() + "\nnext.box = [1352, 1500, 1600, 1576]")
    for left, text in (1260, "42"), (1365, "73"):
        ImageDraw.Draw(picture).text((left, 1505), text, 0, FONT)
    fields = read_one(picture, layout, tmp_path).fields
    assert [fields[name][::2] for name in ("count", "next")] == [("42", True), ("73", True)]


def test_a_field_that_is_always_empty_is_named(layout, tmp_path):
    picture = pages.blank()
    ImageDraw.Draw(picture).text((170, 865), "25", 0, FONT)
    picture.save(tmp_path / "a.png")
    said = CliRunner().invoke(main, ["read", str(tmp_path / "a.png"), "--layout", str(layout)])
    assert "Empty on every page: 'account', 'postcode', 'date', 'meter', 'deposit'" in said.stderr


def test_a_field_that_is_off_the_page_is_not_blank(tmp_path):
    layout = pages.write_layout(tmp_path)
    layout.write_text(
        layout.read_text() + '\nfoot = { box = [150, 2230, 500, 2330], pattern = ".*" }'
    )
    page = read_one(turned(filled()[0], 0, (0, 60)), layout, tmp_path)
    assert page.fields["foot"].reason == "Part of it is off the page."


def test_a_symmetric_form_is_turned_by_its_writing(tmp_path):
    blank = Image.new("L", (800, 1000), 255)
    for box in (100, 100, 700, 900), (200, 300, 600, 380), (200, 620, 600, 700):
        ImageDraw.Draw(blank).rectangle(box, outline=0, width=2)
    blank.save(tmp_path / "blank.png")
    (layout := tmp_path / "form.toml").write_text(
        'blank = "blank.png"\nfields.number.box = [200, 300, 600, 380]'
    )
    ImageDraw.Draw(blank).text((240, 305), "2437", 0, FONT)
    for angle in 0, 180:
        assert texts_of(read_one(blank.rotate(angle), layout, tmp_path)) == {"number": "2437"}


def test_the_command_gives_every_page_a_row_and_nothing_stops_it(layout, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    (first, texts), (second, _) = filled(), filled(1)
    first.save(
        scans / "a.pdf",
        resolution=200,
        save_all=True,
        append_images=[pages.blank("Order of goods")],
    )
    white = Image.new("L", pages.SIZE, 255)
    white.save(scans / "b.tif", save_all=True, append_images=[second])
    (scans / "c.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (scans / "d.pdf").write_bytes(b"%PDF-1.4")
    pages.blank().save(scans / "e&'=.png")
    for _ in range(2):  # Its own outputs are replaced.
        run(
            "read",
            scans,
            "--layout",
            layout,
            "-o",
            tmp_path / "out.csv",
            "--review",
            tmp_path / "r.html",
        )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    names = ["a.pdf#1", "a.pdf#2", "b.tif#1", "b.tif#2", "c.png", "d.pdf", "e&'=.png"]
    assert [Path(row["page"]).name for row in rows] == names
    assert [bool(row["problem"]) for row in rows] == [False, True, True, False, True, True, False]
    assert {name: rows[0][name] for name in texts} == texts
    assert (rows[1]["account"], rows[1]["account_accepted"], rows[1]["accepted"]) == (
        "",
        "false",
        "false",
    )

    review = (tmp_path / "r.html").read_text()
    doubtful = [v for r in rows if not r["problem"] for k, v in r.items() if "_accepted" in k]
    assert review.count('src="data:image/') == review.count("src=") == doubtful.count("false") + 1
    assert "e&amp;&#x27;=.png" in review
    assert "Pages read: 3 of 7." in review


def test_a_pdf_may_be_the_blank_and_may_have_many_pages(tmp_path, monkeypatch):
    monkeypatch.setattr("srelm.io._scans.PAGES_AT_ONCE", 2)
    layout, (picture, texts) = pages.write_layout(tmp_path), filled()
    pages.blank().save(tmp_path / "blank.pdf", resolution=200)
    layout.write_text(layout.read_text().replace("blank.png", "blank.pdf"))
    picture.save(tmp_path / "a.pdf", resolution=72, save_all=True, append_images=[picture] * 2)
    assert [texts_of(page) for page in read_form([tmp_path / "a.pdf"], layout)] == [texts] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[fields]", "[field]", "needs 'fields'"),
        ('"blank.png"', "blank.png", "line 1"),
        ("blank.png", "absent.png", "absent.png: No such file"),
        ("blank.png", "white.png", "too little print"),
        ("pattern = 8", "patern = 8", "'account' has the unknown keys 'patern'"),
        ("'date'", "'day'", "'date': The pattern 'day'"),
        ("[150, 420, 646, 496]", "[150, 420, 496, 76]", "left, top, right and bottom"),
        ("[150, 420, 646, 496]", "[150, 420, 1700, 496]", "1654 x 2339"),
        ("[150, 420, 646, 496]", "[150, 420, nan, 496]", "left, top, right and bottom"),
        ("account", '"zähler"', "not in UTF-8"),
        ("[150, 420, 646, 496]", "[420, 150, 496, 646]", "too tall"),
        ("[150, 420, 646, 496]", "[150, 640, 770, 716]", "'account' and 'date' lie on one another"),
        ("blank.png", r"C:\Users\blank.png", "/ in a path"),
        ("blank.png", r".\blank.png", "/ in a path"),
        ("account", "problem", "Two columns would be named 'problem'"),
    ],
)
def test_a_faulty_layout_is_refused_with_its_cause(old, new, message, layout, tmp_path):
    pages.blank().save(tmp_path / "blank.png", compress_level=1)
    Image.new("1", pages.SIZE, 1).save(tmp_path / "white.png")
    (faulty := tmp_path / "form.toml").write_text(layout.read_text().replace(old, new, 1), "cp1252")
    assert message in run("read", tmp_path / "blank.png", "--layout", faulty, status=1)


def test_no_input_or_other_file_is_replaced(layout, tmp_path):
    (other := tmp_path / "notes.csv").write_text("page,accepted\n")
    blank = layout.with_name("blank.png")
    for flag, path in ("-o", layout), ("--review", blank), ("-o", other), ("--review", other):
        before = path.read_bytes()
        assert "Write elsewhere" in run("read", blank, "--layout", layout, flag, path, status=1)
        assert path.read_bytes() == before


def test_csv_is_not_written_under_a_workbook_s_name(layout, tmp_path):
    command = "read", layout.with_name("blank.png"), "--layout", layout, "-o", tmp_path / "a.XLSX"
    assert "does not write a table of readings as .XLSX" in run(*command, status=1)
    assert not list(tmp_path.iterdir())


def test_the_manual_s_example_gives_the_rows_that_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "docs" / "forms.md").read_text("utf-8")
    command = re.search(r"^srelm (read docs/\S+ --layout \S+)", text, re.MULTILINE)[1]
    shown = csv.DictReader(re.search(r"```csv\n(.*?)```", text, re.DOTALL)[1].splitlines())
    header, *rows = run(*command.split())
    for row, expected in zip(rows, shown, strict=True):
        assert expected.items() <= dict(zip(header, row, strict=True)).items()
