"""The one channel by which srelm tells its user of something that is no error.

A notice is a Python warning, unless a caller listens for it, as the commands do.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack

Listener = Callable[[Warning], object]

_LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


class Remark(UserWarning):
    """A notice of something ordinary, which a command prints and a script is not bothered with."""


def notify(notice: str | Warning) -> None:
    """Hand the notice to the innermost listener or, if there is none, warn at the user's line."""
    notice = UserWarning(notice) if isinstance(notice, str) else notice
    if listeners := _LISTENERS.get():
        with _using(listeners[:-1]):
            listeners[-1](notice)
        return
    if isinstance(notice, Remark):
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    own = takewhile(lambda name: name.startswith(("srelm.", "contextlib")), modules)
    warnings.warn(notice, stacklevel=1 + len(list(own)))


def listening(listener: Listener) -> AbstractContextManager[None]:
    """Send this block's notices to `listener`, which may `notify` to pass one on."""
    return _using((*_LISTENERS.get(), listener))


@contextmanager
def _using(listeners: tuple[Listener, ...]) -> Iterator[None]:
    token = _LISTENERS.set(listeners)
    try:
        yield
    finally:
        _LISTENERS.reset(token)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin any complaint about the input with its name."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(str(source)):
            raise
        raise ValueError(f"{source}: {error}") from None
