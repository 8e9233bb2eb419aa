"""A network, with what gives its inputs and outputs their meaning."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from srelm._compute.on_demand import NOTHING, OnDemand
from srelm._encoding.intake import (
    Intake,
    PictureIntake,
    SignalIntake,
    TableIntake,
    intake_from_record,
)
from srelm._encoding.wording import cell_text, number_text
from srelm._model.background import Background
from srelm._model.budget import Budget
from srelm._model.envelope import Envelope
from srelm._model.field_judge import FieldJudge
from srelm._model.heads import RECORD_KEYS, Head, head_from_record
from srelm._model.inputs import InputKind, input_kind
from srelm._model.intervals import Intervals
from srelm._model.ranges import Ranges
from srelm._model.signal_envelope import SignalEnvelope
from srelm._network import Convolution, Network
from srelm._network.parts import read_fields
from srelm._typing import Array, Record

_PARTS: dict[str, Any] = {"ranges": Ranges, "field_judge": FieldJudge, "budget": Budget}
_LATER_PARTS: dict[str, Any] = {"background": Background, "intervals": Intervals}
_KEYS = ["network", "feature_names", "intake", "training", "image_shape"]


@dataclass(frozen=True, eq=False)
class Model:
    """All that a model file holds.

    Attributes
    ----------
    head : Head
        What the outputs mean.
    feature_names : tuple of str or None
        The columns of the data frame that was fitted.
    intake : TableIntake, PictureIntake, SignalIntake or None
        How the rows of a table, pictures or a recording become the network's input.
    training : dict
        The estimator's own record, which serving never reads: JSON values and numeric arrays,
        in lists and dicts to any depth.
    image_shape : (height, width, channels) or None
        The images that rows are. A convolution or a `PictureIntake` implies it.
    ranges : Ranges or None
        The values that the inputs had in training.
    field_judge : FieldJudge or None
        With this, a model of characters reads whole fields of handwriting.
    budget : Budget or None
        What its export to C was fitted to stay within.
    background : Background or None, on demand
        What `explain` compares a row with.
    intervals : Intervals or None, on demand
        How far a regression may be off.
    """

    network: Network
    head: Head
    feature_names: tuple[str, ...] | None = None
    intake: Intake | None = None
    training: Record = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None
    ranges: Ranges | None = None
    field_judge: FieldJudge | None = None
    budget: Budget | None = None
    background: OnDemand[Background | None] = NOTHING
    intervals: OnDemand[Intervals | None] = NOTHING

    def __post_init__(self) -> None:
        self.head.check(self.network.n_outputs, len(self.network.exits))
        if self.feature_names and len(self.feature_names) != self.network.n_features:
            raise ValueError("The feature names do not match the network's input.")
        if self.intake and self.intake.n_features != self.network.n_features:
            raise ValueError("The intake does not match the network's input.")
        if self.ranges:
            self.ranges.check_width(self.network.n_features)
        object.__setattr__(self, "image_shape", self._agreed_image_shape())
        self.kind.check_width(self.network.n_features)
        if self.signals and self.signals.signal_shape != self.signal_shape:
            raise ValueError("The model and its intake disagree on the signal shape.")

    def to_record(self) -> Record:
        """What a file or a pickle holds. docs/model-format.md is the specification."""
        parts = {key: getattr(self, key) for key in _PARTS}
        parts |= {key: getattr(self, key).get() for key in _LATER_PARTS}
        return {
            "network": self.network.to_record(),
            **self.head.to_record(),
            "feature_names": self.feature_names and list(self.feature_names),
            "intake": self.intake and self.intake.to_record(),
            "training": self.training,
            "image_shape": self.image_shape and list(self.image_shape),
            **{key: part and part.to_record() for key, part in parts.items()},
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        fields = read_fields(record, "model", *_KEYS, *_PARTS, *_LATER_PARTS, *RECORD_KEYS)
        network, names, intake, training, shape, *_ = fields
        if type(training) is not dict:
            raise ValueError("training must be an object")
        network = Network.from_record(network)
        parts: dict[str, Any] = {
            key: None if record[key] is None else kind.from_record(record[key])
            for key, kind in (_PARTS | _LATER_PARTS).items()
        }
        for key in _LATER_PARTS:
            if parts[key]:
                parts[key].check(network)
            parts[key] = OnDemand.known(parts[key])
        return cls(
            network,
            head_from_record(record),
            None if names is None else _names_from_list(names),
            None if intake is None else intake_from_record(intake),
            training,
            None if shape is None else tuple(shape),
            **parts,
        )

    @property
    def kind(self) -> InputKind:
        return input_kind(self.image_shape, self.signal_shape)

    @property
    def signal_shape(self) -> tuple[int, int] | None:
        """(channels, length), if the rows are signals. Its filters say so."""
        return self.network.layer.signal_shape

    @property
    def envelope(self) -> Envelope | SignalEnvelope | None:
        return self.ranges.envelope if self.ranges else None

    @property
    def table(self) -> TableIntake | None:
        """The intake, if it is that of a table."""
        return self.intake if isinstance(self.intake, TableIntake) else None

    @property
    def pictures(self) -> PictureIntake | None:
        """The intake, if it is that of pictures."""
        return self.intake if isinstance(self.intake, PictureIntake) else None

    @property
    def signals(self) -> SignalIntake | None:
        """The intake, if it is that of signals."""
        return self.intake if isinstance(self.intake, SignalIntake) else None

    def name_input(self, place: int) -> str:
        """What a user would call the value at this place in a row."""
        names = self.table.feature_columns if self.table else self.feature_names
        return f"column {names[place]!r}" if names else self.kind.name_value(place)

    @property
    def channel_names(self) -> list[str]:
        """Of a model of signals."""
        names = self.signals and self.signals.channel_names
        return names or [
            f"channel {n}" for n in range(self.signal_shape[0] if self.signal_shape else 0)
        ]

    @property
    def input_names(self) -> Sequence[str] | None:
        """The name of each of the network's inputs, such as "age" or "town=Oslo"."""
        return self.table.feature_names if self.table else self.feature_names

    @property
    def own_columns(self) -> tuple[list[str], Array]:
        """The names of the user's columns or channels, and the place among them of each input."""
        if self.signal_shape:
            return self.channel_names, np.arange(self.signal_shape[0]).repeat(self.signal_shape[1])
        if table := self.table:
            names = list(table.frame_columns or table.names)
            places = {name: place for place, name in enumerate(names)}
            return names, np.array([places[name] for name in table.feature_columns])
        inputs = np.arange(self.network.n_features)
        return list(self.feature_names or (f"column {n + 1}" for n in inputs)), inputs

    def cell_texts(self, row: Array, places: Iterable[int]) -> list[str | None]:
        """What a row of features has in these of `own_columns`, where one value can say that."""
        if self.signal_shape or not (table := self.table):
            return [None if self.signal_shape else number_text(row[n], 6) for n in places]
        found = (self._columns_by_place.get(place) for place in places)
        return [each and cell_text(table.columns[each[0]], row[each[1]]) for each in found]

    @cached_property
    def _columns_by_place(self) -> dict[int, tuple[int, slice]]:
        """For each of `own_columns` that the table reads: its index there, and its features."""
        assert self.table
        starts = np.cumsum([0, *(column.n_features for column in self.table.columns)]).tolist()
        owners = self.own_columns[1].tolist()
        return {owners[a]: (n, slice(a, b)) for n, (a, b) in enumerate(pairwise(starts))}

    def without_unread_names(self) -> Self:
        """Without the names of the categories that no node reads."""
        return replace(
            self, intake=self.intake and self.intake.withholding(self.network.layer.reads)
        )

    def compacted(self) -> Self:
        return replace(self, head=self.head.compacted())

    def _agreed_image_shape(self) -> tuple[int, ...] | None:
        layer, own = self.network.layer, self.image_shape
        if own is not None and not (
            len(own) == 3
            and all(type(size) is int and size > 0 for size in own)
            and math.prod(own) == layer.n_features
        ):
            raise ValueError(f"image_shape {own} does not match the network's input.")
        convolutions = [stage for stage in layer.stages if isinstance(stage, Convolution)]
        stated = (part and part.image_shape for part in (self, self.pictures, *convolutions))
        shapes = {(*shape, 1)[:3] for shape in stated if shape}
        if len(shapes) > 1:
            raise ValueError(
                f"The model and its intake disagree on the image shape: {sorted(shapes)}."
            )
        return shapes.pop() if shapes else None


def _names_from_list(names: Any) -> tuple[str, ...]:
    if type(names) is not list or not all(isinstance(name, str) for name in names):
        raise ValueError("feature_names must be a list of strings")
    return tuple(names)
