"""Peak memory, which only a process of its own can tell."""

import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import Result


def in_new_process(work: Callable[[], Result]) -> tuple[Result, int]:
    """What a picklable `work` returns, and the most bytes that its process held. Needs Linux."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, work).result()


def peak_bytes() -> int:
    # getrusage would do on any Unix, but Linux starts its count at the parent's size.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])


def _with_peak(work: Callable[[], Result]) -> tuple[Result, int]:
    return work(), peak_bytes()
