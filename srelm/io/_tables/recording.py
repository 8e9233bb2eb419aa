"""A table of signals: a recording with a row for each sample, or a row for each whole signal."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from srelm._compute.threads import spans
from srelm._encoding.cells import Vocabulary
from srelm._encoding.columns import Column, listing
from srelm._encoding.intake import SignalIntake, TableIntake
from srelm._notices import notify
from srelm._typing import Array
from srelm.io._dataset import Dataset, join
from srelm.io._labels import label_texts
from srelm.io._reading import Expectation
from srelm.io._tables.table import Table, read_values
from srelm.io._tables.training import TrainingTable
from srelm.io._windows import changes, cut, hold_gaps, window_starts

FIRST_ROW, LAST_ROW = "first_row", "last_row"  # of a window, in the file
RARE = 0.25  # Whole numbers that change in fewer of the windows name a subject or a run.
MAX_RATE_ERROR = 1.25  # the factor by which a recording's rate may differ from training's
PIECE_VALUES = 2**20
_PLACE = "\0place"  # No column has this name.


def read_signals_for_training(training: TrainingTable) -> Dataset:
    table, options = training.table, training.table.options
    if options.window:
        intake = _learn_recording(training, options.window)
    else:
        assert options.signal_shape
        columns = tuple(replace(column, extras=()) for column in training.intake.columns)
        others = [column.name for column in columns if column.kind not in ("number", "boolean")]
        if others or len(columns) != math.prod(options.signal_shape):
            raise ValueError(
                f"Signals of shape {options.signal_shape} need {math.prod(options.signal_shape):,} "
                f"columns of numbers, but it has {len(columns) - len(others):,}"
                + f", and also {listing(others)}" * bool(others)
                + ". Set others aside with --drop. For a row for each sample, give --window."
            )
        intake = SignalIntake(replace(training.intake, columns=columns), options.signal_shape)
    expected = Expectation(intake.n_features, intake, training.classes, None, intake.signal_shape)
    return join(read_signals(table, intake, expected, True))


def read_signals(
    table: Table, intake: SignalIntake, expected: Expectation, needs_labels: bool | None
) -> Iterator[Dataset]:
    """In batches, and in bounded memory."""
    if not intake.step:
        yield from (part.data for part in read_values(table, intake.table, expected, needs_labels))
        return
    length, inner, clock = intake.signal_shape[1], intake.table, intake.clock
    present, dropped = Vocabulary(table.names), table.find(table.options.drop)

    def find(name: str) -> str | None:
        place = present.find(name)
        return None if place is None or table.names[place] in dropped else table.names[place]

    if clock and not find(inner.names[-1]):
        inner, clock = replace(inner, columns=inner.columns[:-1]), None
    asked = table.find(table.options.ids)
    if clashes := {FIRST_ROW, LAST_ROW} & set(asked):
        raise ValueError(f"--id {clashes.pop()} has the name of an output column. Rename it.")
    breaks = [name for name in map(find, intake.breaks) if name]
    cutter, n_windows = _Cutter(intake, clock, breaks, expected.classes is not None), 0
    for data, rows, places in read_values(table, inner, expected, needs_labels, breaks):
        samples = replace(data, ids=data.ids | {FIRST_ROW: rows, _PLACE: places})
        for batch in cutter.add(samples) if len(rows) else ():
            n_windows += len(batch.X)
            yield replace(batch, ids={n: batch.ids[n] for n in (*asked, FIRST_ROW, LAST_ROW)})
    if not n_windows:
        marks = [*breaks, *inner.names[-1:] * bool(clock)]
        raise ValueError(
            f"No {length:,} of its rows lie together, without a long gap or a change of label"
            + f", or a break in {listing(marks)}" * bool(marks)
            + "."
        )


class _Cutter:
    """Cuts windows from blocks of samples, and keeps those that the next windows will need."""

    def __init__(
        self,
        intake: SignalIntake,
        clock: tuple[float, float] | None,
        breaks: list[str],
        has_classes: bool,
    ) -> None:
        self._intake, self._clock, self._breaks = intake, clock, breaks
        self._has_classes, self._is_rate_checked = has_classes, False
        self._kept: list[Dataset] = []
        self._n_done = 0  # of the kept samples, which are only there to fill gaps from

    def add(self, samples: Dataset) -> Iterator[Dataset]:
        (channels, length), step = self._intake.signal_shape, self._intake.step
        assert step
        data = join([*self._kept, samples])
        values, is_missing = hold_gaps(data.X, length)
        is_first = self._find_breaks(data, values[:, -1])
        # After the last window, samples are skipped until the next is due or a new run begins.
        fresh = np.flatnonzero((is_first | is_missing)[length * bool(self._kept) :])
        n_done = min([self._n_done, *(fresh[:1] + length)]) if self._kept else 0
        is_missing[:n_done] = True
        starts = window_starts(is_first, is_missing, length, step)
        for some in spans(len(starts), max(1, PIECE_VALUES // self._intake.n_features)):
            firsts, lasts = starts[some], starts[some] + length - 1
            ids = {name: column[firsts] for name, column in data.ids.items()}
            X = cut(values[:, :channels], firsts, length).reshape(len(firsts), -1)
            y = None if data.y is None else data.y[lasts]
            yield replace(data, X=X, y=y, ids=ids | {LAST_ROW: data.ids[FIRST_ROW][lasts]})

        n = len(values)
        run = max([n_done, *np.flatnonzero(is_first)[-1:], *(np.flatnonzero(is_missing)[-1:] + 1)])
        due = starts[-1] + step if len(starts) and starts[-1] >= run else run
        self._keep(data, min(due, n), due)

    def _keep(self, data: Dataset, first: int, due: int) -> None:
        """From a window's length before `first`, padded with copies of the first sample."""
        length = self._intake.signal_shape[1]
        rows = np.arange(first - length, len(data.X)).clip(0)
        y, ids = None if data.y is None else data.y[rows], {n: c[rows] for n, c in data.ids.items()}
        self._kept, self._n_done = (
            [replace(data, X=data.X[rows], y=y, ids=ids)],
            due - first + length,
        )

    def _find_breaks(self, data: Dataset, times: Array) -> Array:
        is_first = np.r_[False, np.diff(data.ids[_PLACE]) > 1]  # Rows with no label lie between.
        for name in self._breaks:
            is_first |= changes(label_texts(data.ids[name]))
        if self._has_classes and data.y is not None:
            is_first |= changes(data.y)
        if self._clock:
            is_first[1:] |= np.abs(np.diff(times)) > self._clock[1]
            self._check_rate(times)
        return is_first

    def _check_rate(self, times: Array) -> None:
        assert self._clock
        length = self._intake.signal_shape[1]
        if self._is_rate_checked or len(times) < 4 * length:
            return
        self._is_rate_checked, usual = True, _usual_step(times, length)
        if usual and not 1 / MAX_RATE_ERROR < usual / self._clock[0] < MAX_RATE_ERROR:
            name = self._intake.table.names[-1]
            raise ValueError(
                f"By {name!r}, its samples are {usual / self._clock[0]:.3g} times as far apart as "
                f"training's. Resample it or, if only that column's unit differs, --drop {name!r}."
            )


def _learn_recording(training: TrainingTable, length: int) -> SignalIntake:
    """Tell the channels from the clock, and from columns that only name a part of the recording."""
    table, options = training.table, training.table.options
    columns = [replace(column, extras=()) for column in training.intake.columns]
    inner = replace(training.intake, columns=tuple(columns))
    if vectors := [column.name for column in columns if column.kind == "vector"]:
        raise ValueError(
            f"A recording has one value in each cell, but {listing(vectors)} has lists."
        )
    values = _first_values(table, inner, max(20_000, 50 * length))
    channels: list[Column] = []
    clocks, breaks = [], table.find(options.ids)
    for column, own in zip(columns, values.T, strict=True):
        own = own[~np.isnan(own)]
        steps = np.diff(own)
        n_rises, n_falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        names_parts = not np.any(own % 1) and np.count_nonzero(steps) * length < RARE * len(own)
        if column.kind != "text" and not names_parts and n_falls < 0.01 * n_rises:
            clocks.append((column, own))
            reason = "it tells the time"
        elif column.kind in ("number", "boolean") and not names_parts:
            channels.append(column)
            continue
        else:
            breaks += [column.name] * bool(names_parts)
            reason = "it seldom changes" if names_parts else "it holds text"
        notify(f"{table.path}: column {column.name!r} is no channel, because {reason}.")
    if not channels:
        raise ValueError("No column is left as a channel. Each needs numbers that vary.")
    clock, shape = None, (len(channels), length)
    for column, times in clocks[:1]:
        if usual := _usual_step(times, length):
            steps = np.diff(times)
            # Loggers deliver samples in bursts, and some write the time in whole seconds.
            clock = usual, max(usual * length / 2, 2 * float(np.median(steps[steps > 0])))
            channels.append(column)
    step = options.step or max(1, length // 2)
    return SignalIntake(replace(inner, columns=tuple(channels)), shape, step, tuple(breaks), clock)


def _first_values(table: Table, intake: TableIntake, n_rows: int) -> Array:
    parts = [np.empty((0, len(intake.columns)))]
    for block in table.blocks(()):
        parts.append(table.read(block, intake))
        if sum(map(len, parts)) >= n_rows:
            break
    return np.concatenate(parts)


def _usual_step(times: Array, length: int) -> float | None:
    lag = min(2 * length, len(times) // 2)
    steps = (times[lag:] - times[: len(times) - lag]) / max(1, lag)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else None
