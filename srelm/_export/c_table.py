"""The C that turns a record of a table into a row of features."""

import numpy as np

from srelm._encoding.cells import SECONDS_IN_A_DAY
from srelm._encoding.columns import EXTRAS
from srelm._encoding.intake import TableIntake
from srelm._export.c_categories import add_category_finder
from srelm._network.codegen.c_source import CSource
from srelm._network.codegen.literals import as_indices, quoted
from srelm._typing import Array

# What a cell of each kind holds, for the header's list of them.
MEANINGS = {
    "number": "number",
    "boolean": "0 or 1",
    "date": "days since 1970-01-01",
    "time": "seconds",
    "vector": "numbers",
    "text": "text",
}
KINDS = {"number": 1, "boolean": 2, "date": 3}  # as in table.c.in
MAX_DAYS = 3_000_000  # A date beyond the year 9999 is most likely a count of seconds.


def add_table(source: CSource, intake: TableIntake) -> None:
    cells = intake.value_columns
    are_dates = np.array([column.kind == "date" for column in cells])
    has_seconds = source.is_small and are_dates.any()
    source.define(
        "cell",
        n_cells=len(cells),
        listing=_listing(intake),
        second="\n    int32_t second; /* of a date's day */" * int(has_seconds),
        columns=source.public(np.array([column.name for column in cells], object)),
    )
    categories = [word for column in cells for word in column.categories]
    finder = categories and add_category_finder(source, categories, intake.notation.missing)
    gap_numbers = [number for number in intake.notation.missing_numbers if np.isfinite(number)]
    fills, add_date = np.array([column.fill or 0 for column in cells], float), "NULL"
    if are_dates.any():
        fills, add_date = _add_dates(source, fills, are_dates)
    source.define(
        "table",
        find_category=f"{finder}(text, first_category, n_categories)" if finder else "-1",
        add_date=add_date,
        n_categories=as_indices(np.array([len(column.categories) for column in cells])),
        kinds=np.array([KINDS.get(column.kind, 0) for column in cells], np.uint8),
        fills=source.wide(fills),
        has_fill=np.array([column.fill is not None for column in cells]),
        extras=as_indices(intake.extra_flags),
        gap_numbers=source.wide(gap_numbers or [0.0]),  # C has no empty arrays.
        n_gap_numbers=len(gap_numbers),
        max_days=MAX_DAYS,
        missing=EXTRAS["missing"],
    )


def _add_dates(source: CSource, fills: Array, are_dates: Array) -> tuple[Array, str]:
    """The fills as C holds them, and the call that adds a date's features."""
    date = source.define("date", **EXTRAS)
    if not source.is_small:
        return fills, f"{source.define('moment', date=date)}(value, extras, row)"
    days, seconds = np.divmod(
        np.floor(are_dates * fills * SECONDS_IN_A_DAY + 0.5), SECONDS_IN_A_DAY
    )
    filled = source.constant("seconds", seconds.astype(np.int32))
    moment = source.define("small/moment", date=date)
    call = f"{moment}(value, is_gap ? {filled}[i] : cells[i].second, extras, row)"
    return np.where(are_dates, days, fills), call


def _listing(intake: TableIntake) -> str:
    lines, first = [], 0
    for column in intake.columns:
        places = f"{first} to {first + column.length - 1}" if column.length else first
        unit = f", without its {quoted(column.unit)}" if column.unit else ""
        meaning = (
            "a fraction: 12% is 0.12" if column.unit in ("%", "‰") else MEANINGS[column.kind] + unit
        )
        lines.append(f" *   {places:>4}  {quoted(column.name)}: {meaning}")
        first += column.length or 1
    used = {*intake.names, intake.target}
    lines += [f" *   none  {quoted(name)}: left out" for name in intake.layout if name not in used]
    return "\n".join(lines)
