"""The cores and memory that this process may use, which in a container are not the machine's.

psutil reports the machine, and joblib reads only the outermost control group, so the groups are
read here.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def count_cores() -> int:
    """The cores allowed by the CPU affinity, and by the quota of each control group."""
    affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    counts = [len(affinity) or os.cpu_count() or 1]
    for folder in _groups("cpu"):
        words = _read(folder, "cpu.max") or _read(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():  # No quota is "max", or -1.
            counts.append(math.ceil(int(words[0]) / int(words[1])))
    return max(1, min(counts))


def bytes_available() -> int:
    """The free bytes under the tightest limit: the machine, a control group or `ulimit -v`."""
    import psutil

    rooms = [psutil.virtual_memory().available]
    for folder in _groups("memory"):
        limit = _read(folder, "memory.max") or _read(folder, "memory.limit_in_bytes")
        if limit and limit[0].isdecimal():
            words = _read(folder, "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=False))
            # Cached files count as used, but the system frees them on demand.
            rooms.append(int(limit[0]) - int(usage.get("anon") or usage.get("total_rss", "0")))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (soft := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(soft - process.memory_info().vms)
    return max(0, min(rooms))


def _groups(controller: str) -> Iterator[Path]:
    """The folder of the process's own group and of each above it, in either version."""
    lines: list[str] = []
    with suppress(OSError):
        lines = MEMBERSHIP.read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (GROUPS / controllers / group for group in (own, *own.parents))


def _read(folder: Path, *names: str) -> list[str]:
    with suppress(OSError):
        return [word for name in names for word in (folder / name).read_text().split()]
    return []
