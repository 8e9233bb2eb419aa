"""What a model of characters needs to read whole fields."""

from dataclasses import dataclass
from typing import Self

from srelm._model.acceptance import Acceptance
from srelm._network import Network
from srelm._network.parts import read_fields
from srelm._typing import Record


@dataclass(frozen=True, eq=False)
class FieldJudge:
    """A second network, which says what kind of thing a piece of ink is, and fields' thresholds.

    `_forms/fields/scores.py` defines its inputs and outputs.
    """

    network: Network
    acceptance: Acceptance | None

    def to_record(self) -> Record:
        acceptance = self.acceptance and self.acceptance.to_record()
        return {"network": self.network.to_record(), "acceptance": acceptance}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        network, acceptance = read_fields(record, "judge", *cls.__dataclass_fields__)
        acceptance = None if acceptance is None else Acceptance.from_record(acceptance)
        return cls(Network.from_record(network), acceptance)
