"""What a model's export to C may take on a microcontroller."""

from typing import NamedTuple, Self

from srelm._network.parts import check_counts, read_fields
from srelm._typing import Record


class Footprint(NamedTuple):
    """Bytes, on a Cortex-M4."""

    flash: int
    ram: int

    def __str__(self) -> str:
        return f"{self.flash:,} bytes of flash and {self.ram:,} of RAM"


class Budget(NamedTuple):
    """None is no limit."""

    flash: int | None
    ram: int | None

    def allows(self, needed: Footprint) -> bool:
        return all(size <= (limit or size) for size, limit in zip(needed, self, strict=True))

    def __str__(self) -> str:
        return " and ".join(f"max_{name}={n}" for name, n in self._asdict().items() if n)

    def to_record(self) -> Record:
        return self._asdict()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        limits = read_fields(record, "budget", *cls._fields)
        check_counts("A budget's limits", *(min(n, 2**31 - 1) for n in limits if n is not None))
        return cls(*limits)
