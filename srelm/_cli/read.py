"""`srelm read`."""

import re
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from srelm._cli.csv_output import NOT_CSV, as_lines, text_cell
from srelm._cli.data import FILE, max_error_option
from srelm._cli.review import REVIEW, Review
from srelm._encoding.columns import listing
from srelm._format.outputs import Kind, check_output, open_output
from srelm._forms.fields.reader import Reader
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm._notices import notify
from srelm._serving.predictor import Predictor
from srelm.io._form import read_pages_of

PAGE_COLUMNS = ["page", "accepted", "problem"]
READINGS = Kind(
    "a table of readings",
    re.compile(rb'page,accepted,problem,.*_confidence"?,.*_accepted"?\n').match,
    NOT_CSV,
)


@click.command()
@click.argument("scans", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--layout", type=FILE, required=True, help="The TOML file that describes the form.")
@click.option(
    "-o", "--output", type=FILE, help="The CSV file to write.  [default: standard output]"
)
@click.option("--review", type=FILE, help="Also write an HTML page that shows the doubtful fields.")
@click.option("--model", "model_path", type=FILE, help="  [default: the reader that ships]")
@max_error_option("fields", f"  [default: {DEFAULT_MAX_ERROR}]")
def read(
    scans: tuple[Path, ...],
    layout: Path,
    output: Path | None,
    review: Path | None,
    model_path: Path | None,
    max_error: float | None,
) -> None:
    """Write a row of CSV for each page of handwritten forms.

    SCANS are PDFs, pictures, TIFFs of many pages, or folders of those.
    """
    from srelm.io._layout import read_layout

    form, blank = read_layout(layout)
    header = PAGE_COLUMNS + [
        name + suffix for name in form.places for suffix in ("", "_confidence", "_accepted")
    ]
    if (repeated := Counter(header).most_common(1)[0])[1] > 1:
        raise ValueError(f"{layout}: Two columns would be named {repeated[0]!r}. Rename a field.")
    if output and review and output.resolve() == review.resolve():
        raise click.UsageError("--review needs another file than --output.")
    inputs = [*scans, layout, blank, *filter(None, [model_path])]
    for path, kind in (output, READINGS), (review, REVIEW):
        if path:
            check_output(path, kind, inputs)
    reader = Reader(model_path and Predictor.load(model_path), max_error or DEFAULT_MAX_ERROR)
    pages, n_pages, n_unread, n_doubtful = read_pages_of(form, list(scans), reader), 0, 0, 0
    written: set[str] = set()
    with ExitStack() as files:
        table = files.enter_context(open_output(output, READINGS)) if output else sys.stdout.buffer
        doubts = review and Review(files.enter_context(open_output(review, REVIEW)))
        table.write(as_lines([list(map(text_cell, header))]))
        for page in pages:
            row = [page.name, str(page.accepted).lower(), page.problem]
            for name in form.places:
                text, confidence, accepted = page.fields.get(name, ("", 0, False))
                row += [text, f"{confidence:.6g}", str(accepted).lower()]
            table.write(as_lines([list(map(text_cell, row))]))
            if doubts:
                doubts.add(page)
            n_pages, n_unread = n_pages + 1, n_unread + bool(page.problem)
            written |= {name for name, field in page.fields.items() if field.text}
            n_doubtful += sum(not field.accepted for field in page.fields.values())
        n_fields = (n_pages - n_unread) * len(form.places)
        summary = (
            f"Pages read: {n_pages - n_unread:,} of {n_pages:,}. "
            f"Fields to check: {n_doubtful:,} of {n_fields:,}."
        )
        if doubts:
            doubts.finish(summary, form)
        table.flush()
    if n_fields and (empty := [name for name in form.places if name not in written]):
        notify(f"Empty on every page: {listing(empty, 5)}. --review shows where the boxes are.")
    click.echo(summary, err=True)
