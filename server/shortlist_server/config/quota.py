"""The memory and cores that a container allows. Libraries would see the whole machine."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path


def memory_quota(root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def cpu_quota(root: Path = Path("/")) -> int | None:
    cores = []
    for group in _groups(root, "cpu"):
        share = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(share) == 2:
            cores.append(max(1, math.floor(share[0] / share[1])))
    return min(cores, default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in version 1 or 2."""
    with contextlib.suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                innermost = Path(path.lstrip("/"))
                for group in (innermost, *innermost.parents):
                    yield root / "sys/fs/cgroup" / controllers / group


def _numbers(file: Path) -> list[int]:
    """Without "max" and "-1", which mean no limit."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
