"""The processor's instruction sets. This loads no library, so it can run before they are tuned."""

from functools import cache
from pathlib import Path


@cache
def processor_flags() -> frozenset[str]:
    """Such as "avx2". Empty on systems other than Linux."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return frozenset()
    return frozenset(next((line for line in lines if line.startswith("flags")), "").split())
