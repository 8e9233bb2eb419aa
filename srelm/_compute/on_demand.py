"""Results that no prediction needs, worked out only if somebody asks."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from srelm._compute.blas_threads import serial_blas

Value = TypeVar("Value")

# A fitted model keeps no more than this for later, unasked: the Gram matrix of 2,048 nodes.
MAX_KEPT_BYTES = 8 * 2_048**2


class OnDemand(Generic[Value]):
    """Calls `compute` on first use; or at once, if it would keep too many bytes alive till then."""

    _value: Value

    def __init__(self, compute: Callable[[], Value], n_bytes: int = 0) -> None:
        self._compute: Callable[[], Value] | None = compute
        if n_bytes > MAX_KEPT_BYTES:
            self.get()

    @classmethod
    def known(cls, value: Value) -> Self:
        self = cls(lambda: value)
        self._value, self._compute = value, None
        return self

    def get(self) -> Value:
        if compute := self._compute:
            with serial_blas():
                self._value, self._compute = compute(), None
        return self._value


NOTHING: OnDemand[Any] = OnDemand.known(None)
