"""The time and memory that the reader that ships takes, on composed fields and pages."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import pages
from benchmarks.harness import data_folder, table, timed
from benchmarks.memory import in_new_process
from srelm._handwriting.fields import KINDS, scanned_field
from srelm._handwriting.sheets import Sheet, writers_sheets
from srelm.io import read_digits, read_form

PEERS = ("pillow", "pypdfium2")
N_FIELDS = 200
N_DISTINCT, PAGE_COUNTS = 20, (20, 200)


def times(sheets: list[Sheet], folder: Path) -> str:
    rng, rows = np.random.default_rng(0), []
    for name, kind in KINDS.items():
        chosen = rng.integers(len(sheets), size=N_FIELDS)
        reads = (partial(read_digits, scanned_field(kind, sheets[n], rng)[0]) for n in chosen)
        seconds = [timed(partial(read, pattern=kind.pattern))[0] for read in reads]
        rows.append([name, f"{1e3 * np.median(seconds):.1f}"])
    scans, layout = write_scans(sheets, folder, N_DISTINCT)
    seconds, _ = timed(partial(count_pages, scans, layout))
    rows.append(["An A4 page at 200 dpi, of 8 fields", f"{1e3 * seconds / N_DISTINCT:.0f}"])
    return table(["Reading", "ms"], rows)


def count_pages(scans: Path, layout: Path) -> int:
    return sum(not page.problem for page in read_form(scans, layout))


def write_scans(sheets: list[Sheet], folder: Path, n_pages: int) -> tuple[Path, Path]:
    """One PDF of JPEGs, as a scanner writes it, and its layout."""
    rng = np.random.default_rng(0)
    chosen = rng.integers(len(sheets), size=N_DISTINCT)
    scans = [pages.scanned(pages.filled(sheets[n], rng)[0], rng) for n in chosen]
    first, *others = (scans[n % N_DISTINCT] for n in range(n_pages))
    first.save(folder / "scans.pdf", resolution=200, save_all=True, append_images=others)
    return folder / "scans.pdf", pages.write_layout(folder)


def memory(sheets: list[Sheet], folder: Path) -> str:
    rows = []
    for n_pages in PAGE_COUNTS:
        n_read, peak = in_new_process(partial(count_pages, *write_scans(sheets, folder, n_pages)))
        rows.append([f"{n_pages:,}", f"{n_read:,}", f"{peak / 1e6:.0f}"])
    return table(["Pages", "Aligned", "Peak memory, MB"], rows)


def run() -> str:
    sheets = writers_sheets(data_folder() / "handwriting" / "swiss.npz")
    with tempfile.TemporaryDirectory() as folder:
        return f"{times(sheets, Path(folder))}\n\n{memory(sheets, Path(folder))}"
