"""The page of `srelm read --review`: each doubtful field's picture beside its reading.

It is one file with no script, written as the pages are read.
"""

import base64
import html
import io
from typing import TYPE_CHECKING, BinaryIO

from PIL import Image, ImageDraw, ImageFont

from srelm._format.labels import printable
from srelm._format.outputs import Kind

if TYPE_CHECKING:
    from srelm._forms.pages.form import Form, Page

SIGNATURE = '<!doctype html>\n<meta charset="utf-8"><meta name="generator" content="srelm read">\n'
REVIEW = Kind("a page of fields to check", lambda head: head.startswith(SIGNATURE.encode()))
BLANK_SIDE = 1_200  # pixels
# The summary is known last, so the style moves it up.
HEAD = """<meta name="viewport" content="width=device-width">
<title>Fields to check</title>
<style>
body { font: 16px/1.4 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
       display: flex; flex-direction: column; color: #222; background: #fff }
h1 { order: -2; margin: 0 }
#summary { order: -1 }
h2 { font-size: 1rem; margin: 1.5rem 0 0; padding-bottom: .3rem; border-bottom: 1px solid #bbb;
     overflow-wrap: anywhere }
.field { display: flex; flex-wrap: wrap; align-items: center; gap: .3rem 1.5rem; padding: .5rem 0;
         break-inside: avoid }
.field > b { flex: 0 0 8rem; overflow-wrap: anywhere }
.picture { flex: 0 1 32rem }
img { display: block; max-width: 100%; max-height: 6rem; border: 1px solid #ddd }
details { margin-top: 1.5rem }
details img { max-height: none }
code { display: block; font-size: 1.6rem; white-space: pre-wrap }
.reason { color: #9a3412 }
</style>
<h1>Fields to check</h1>
"""


class Review:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._write(SIGNATURE + HEAD)

    def add(self, page: "Page") -> None:
        if page.accepted:
            return
        self._write(f"<h2>{_text(page.name)}</h2>\n")
        if page.problem:
            self._write(f'<p class="reason">{_text(page.problem)}</p>\n')
        for name, field in page.fields.items():
            if not field.accepted:
                picture = _address(Image.fromarray(page.pictures[name]))
                self._write(
                    f'<div class="field"><b>{_text(name)}</b><div class="picture">'
                    f'<img alt="The field as scanned" src="{picture}"></div>'
                    f"<div><code>{_text(field.text)}</code>"
                    f'<span class="reason">{_text(field.reason)}</span></div></div>\n'
                )

    def finish(self, summary: str, form: "Form") -> None:
        self._write(
            f'<p id="summary">{_text(summary)}</p>\n'
            "<details><summary>Where the fields are</summary>"
            f'<img alt="The blank form" src="{_address(_with_boxes(form))}"></details>\n'
        )

    def _write(self, markup: str) -> None:
        self._file.write(markup.encode(errors="backslashreplace"))


def _text(text: str) -> str:
    return html.escape(printable(text))


def _with_boxes(form: "Form") -> Image.Image:
    zoom = BLANK_SIDE / max(form.size)
    picture = form.blank.resize([max(1, round(zoom * side)) for side in form.size]).convert("RGB")
    canvas, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for name, place in form.places.items():
        left, top, right, bottom = (zoom * edge for edge in place.edges)
        canvas.rectangle((left, top, right, bottom), outline="red", width=2)
        canvas.text((left + 4, top + 2), printable(name), "red", font)
    return picture


def _address(picture: Image.Image) -> str:
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
