"""The one set of threads, for work that drops the GIL.

OpenMP is no option: libgomp hangs in a forked child, and macOS has none.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import TypeVar

from srelm._compute.limits import count_cores

Item = TypeVar("Item")


def count_threads(requested: int | None) -> int:
    """Turn `n_jobs` or `n_threads` into a count: None is all allowed cores, -2 all but one.

    The allowance also follows `OMP_NUM_THREADS`, which joblib and Dask set in
    their workers so that nested threads do not oversubscribe the machine.
    """
    if requested is not None and (not isinstance(requested, Integral) or requested == 0):
        raise ValueError(f"The thread count must be None or a non-zero integer, not {requested!r}.")
    if requested is not None and requested > 0:
        return int(requested)
    allowed = count_cores()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal():
        allowed = min(allowed, int(limit))
    return max(1, allowed + 1 + (requested or -1))


def for_each(work: Callable[[Item], object], items: Iterable[Item], n_threads: int) -> None:
    """Call `work` on every item, on up to `n_threads` threads, the caller's among them.

    An error or Ctrl-C drops the items that have not begun, and is raised once the others end.
    """
    queue: SimpleQueue[Item] = SimpleQueue()
    for item in items:
        queue.put(item)
    stopped = False

    def drain() -> None:
        nonlocal stopped
        try:
            while not stopped:
                try:
                    item = queue.get_nowait()
                except Empty:
                    return
                work(item)
        finally:
            stopped = True

    helpers = []
    with suppress(RuntimeError):  # No thread can start after the main one ends, so work alone.
        for _ in range(min(n_threads, queue.qsize()) - 1):
            helpers.append(_executor().submit(copy_context().run, drain))
    try:
        drain()
    finally:
        # A helper that never began is not waited for, so nested calls cannot deadlock.
        begun = [helper for helper in helpers if not helper.cancel()]
        wait(begun)
    for helper in begun:
        helper.result()


def spans(total: int, step: int) -> list[slice]:
    """Cut `range(total)` into slices of at most `step`."""
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="srelm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)  # A child has none of the threads.
