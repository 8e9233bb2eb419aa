"""Learn from a table how to encode it, in one pass and in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from srelm._compute.threads import spans
from srelm._data.expansion import expand, is_too_wide
from srelm._encoding.columns import Column, listing
from srelm._encoding.frames import concatenate
from srelm._encoding.intake import TableIntake
from srelm._encoding.kept_frame import require_distinct
from srelm._encoding.learning import learn_columns, sample_size
from srelm._encoding.relevance import Target
from srelm._notices import naming
from srelm._typing import Array
from srelm.io._dataset import Dataset, join
from srelm.io._labels import as_classes, check_class_count, match_classes, settle_classes
from srelm.io._tables.grid import Block
from srelm.io._tables.table import Table

BATCH_ROWS = 1024


class TrainingTable:
    """A training table. Its columns are judged on a random sample, which is all of a small one."""

    def __init__(self, table: Table) -> None:
        self.table, options = table, table.options
        require_distinct(table.names)
        self._is_quantity = options.regression
        self._as_text = set(table.find(options.text))
        self._aside = table.find([*options.drop, *options.ids])
        self._target = self._choose_target()
        self._features = table.other_than([*self._aside, self._target])
        sample, n_read, self.n_samples, counts = self._draw_sample()
        self.classes = None
        if not self._is_quantity:
            if self._target not in {*self._as_text, *table.grid.categorical}:
                try:
                    counts = settle_classes(self._target, counts)
                except ValueError:
                    # A row of units also makes a doubtful label, and its cells say more.
                    self._learn_columns(sample, None)
                    raise
            self.classes, self.n_samples = self._learn_classes(counts, sample), counts.total()
        table.note_unlabelled(self._target, n_read - self.n_samples)
        self._sample, y = self._labelled(sample)
        self.intake = TableIntake(  # named as a Dataset's is
            self._learn_columns(self._sample, Target.of(y, self._is_quantity, self.n_samples)),
            self._target,
            table.notation,
            layout=tuple(table.names),
            has_header=table.grid.header is not None,
            delimiter=table.grid.delimiter,
        )
        self.image_shape = options.image_shape
        if self.image_shape and math.prod(self.image_shape) != self.intake.n_features:
            raise ValueError(
                f"It has {self.intake.n_features} features, but images of shape "
                f"{self.image_shape} have {math.prod(self.image_shape)}."
            )

    def batches(self, sample_first: bool = False) -> Iterator[Dataset]:
        """Every row once: in the file's order, or led by the sample, as files are often sorted.

        In the file's order, rows of very many categories come as one sparse batch.
        """
        with naming(self.table.path):
            parts = (self._read(*each) for each in self._labelled_blocks(sample_first))
            is_whole = is_too_wide(self.intake, self.n_samples) and not sample_first
            for part in [join(parts)] if is_whole else parts:
                yield replace(part, X=expand(self.intake, part.X, self.n_samples))

    def first_rows(self, n_rows: int) -> Dataset:
        """About this many, in the file's order."""
        parts: list[Dataset] = []
        with naming(self.table.path):
            for block, y in self._labelled_blocks(sample_first=False):
                parts.append(self._read(block, y))
                if (n_rows := n_rows - len(y)) <= 0:
                    break
        first = join(parts)
        return replace(first, X=expand(self.intake, first.X, self.n_samples))

    def row_in_file(self, position: int, sample_first: bool) -> int:
        """The number of the row that `batches` gives at this position."""
        rows = chain.from_iterable(block.rows for block, _ in self._labelled_blocks(sample_first))
        return int(next(islice(rows, position, None)))

    def _labelled_blocks(self, sample_first: bool) -> Iterator[tuple[Block, Array]]:
        for block in self._blocks(sample_first):
            labelled, y = self._labelled(block)
            if len(y):
                yield labelled, y

    def _labelled(self, block: Block) -> tuple[Block, Array]:
        block, y = self.table.labelled(block, self._target, self._is_quantity, self.classes)
        return block, y if self.classes is None else match_classes(y, self.classes)

    def _blocks(self, sample_first: bool) -> Iterator[Block]:
        sample, n_sampled = self._sample, len(self._sample.rows)
        if sample_first or n_sampled == self.n_samples:
            shuffled = np.random.default_rng(0).permutation(n_sampled)
            order = shuffled if sample_first else np.arange(n_sampled)
            yield from (sample.take(order[span]) for span in spans(n_sampled, BATCH_ROWS))
        if n_sampled < self.n_samples:
            for block in self.table.blocks((), self.intake.n_features):
                yield block.take(~np.isin(block.rows, sample.rows)) if sample_first else block

    def _read(self, block: Block, y: Array) -> Dataset:
        """With the block's values in place of its features."""
        values = self.table.read(block, self.intake)
        return Dataset(values, y, self.image_shape, self.intake, self.table.ids(block))

    def _choose_target(self) -> str:
        table = self.table
        if table.options.target:
            return table.find([table.options.target])[0]
        names = table.other_than(self._aside)
        if len(names) < 2:
            raise ValueError(
                f"Training needs a target and another column, but there is only {listing(names)}. "
                "If the cells were not split, give --delimiter."
            )
        return names[-1]

    def _draw_sample(self) -> tuple[Block, int, int, Counter[str]]:
        """Give each row a random key, and keep those with the lowest.

        The sample comes with the number of rows, of those that have a target, and of each label.
        """
        table, rng = self.table, np.random.default_rng(0)
        size = sample_size(table.grid.width)
        numeric = [name for name in self._features if name not in self._as_text]
        blocks: list[Block] = []
        keys: list[Array] = []
        counts: Counter[str] = Counter()
        n_read, n_labelled, bar = 0, 0, 1.0
        for whole in table.blocks(numeric + [self._target] * self._is_quantity):
            block, y = table.labelled(whole, self._target, self._is_quantity)
            n_read, n_labelled = n_read + len(whole.rows), n_labelled + len(y)
            counts.update(() if self._is_quantity else y.tolist())
            check_class_count(len(counts))
            drawn = rng.random(len(y))
            blocks.append(block.take(drawn < bar))
            keys.append(drawn[drawn < bar])
            if sum(map(len, keys)) > 1.25 * size:
                pooled = np.concatenate(keys)
                bar = np.partition(pooled, size)[size]
                blocks, keys = [_stack(blocks).take(pooled < bar)], [pooled[pooled < bar]]
        if not n_labelled:
            raise ValueError(f"The target, {self._target!r}, is empty. Name another with --target.")
        return _stack(blocks), n_read, n_labelled, counts

    def _learn_classes(self, counts: Counter[str], sample: Block) -> Array:
        target = self._target
        if len(counts) < 2:
            raise ValueError(
                f"The target, {target!r}, is always {listing(counts)}, and a classifier needs two "
                "classes or more. Another column can be named with --target."
            )
        is_boolean = type(self.table.column(sample, target)[:1].item()) is bool
        is_boolean &= counts.keys() == {"False", "True"}
        return np.array([False, True]) if is_boolean else as_classes(counts)

    def _learn_columns(self, sample: Block, target: Target | None) -> tuple[Column, ...]:
        table, header = self.table, self.table.grid.header
        cells = {name: table.column(sample, name) for name in self._features}
        nameless = table.names[0] if header and not header[0].strip() else None
        declared = dict.fromkeys([*self._as_text, *table.grid.categorical], ())
        with table.locating(sample, is_learning=True):
            columns = learn_columns(table.path, cells, table.notation, declared, target, nameless)
        if table.options.image_shape:  # An image has no room for a feature that marks gaps.
            return tuple(replace(column, extras=()) for column in columns)
        return columns


def _stack(blocks: list[Block]) -> Block:
    columns = zip(*(block.columns for block in blocks), strict=True)
    return Block(list(map(concatenate, columns)), np.concatenate([b.rows for b in blocks]))
