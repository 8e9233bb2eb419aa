"""Hold BLAS to one thread while fits run, and leave it as it was found."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_depths: Counter[int] = Counter()  # of nested holds, by the thread that has them
_found: list[tuple[Any, int]] = []  # each library, and its threads before the first hold


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Where the limit is process-wide, the last of overlapping holds lifts it."""
    thread, libraries = threading.get_ident(), _controller().lib_controllers
    with _lock:
        if not _depths:
            _found[:] = [(library, library.get_num_threads()) for library in libraries]
        _depths[thread] += 1
        _set_threads((library, 1) for library in libraries)
    try:
        yield
    finally:
        with _lock:
            _depths[thread] -= 1
            if not _depths[thread]:
                del _depths[thread]
                _set_threads(pair for pair in _found if not _depths or _is_per_thread(pair[0]))


@contextmanager
def threaded_blas(n_threads: int) -> Iterator[None]:
    """Lift the one-thread limit for a block, unless a fit on another thread also holds it."""
    libraries = _controller().lib_controllers
    with _lock:
        is_alone = list(_depths) == [threading.get_ident()]
        _set_threads((library, n_threads) for library in libraries if is_alone)
    try:
        yield
    finally:
        with _lock:
            _set_threads((library, 1) for library in libraries if is_alone)


def _set_threads(counts: Iterable[tuple[Any, int]]) -> None:
    # Since threadpoolctl 3.8, OpenBLAS heeds only the thread that first set it, until that thread
    # leaves a `limit` block. This block limits nothing, and so hands it on at once.
    with _controller().select(user_api="none").limit():
        for library, count in counts:
            library.set_num_threads(count)


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
