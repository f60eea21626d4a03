"""`make bench`: prints the tables of docs/benchmarks.md, and draws its plot."""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

import workload
from shortlist_index.cpu import processor_flags
from shortlist_server.config.tuning import tune_process

PARTS = ("table", "peers", "targets", "search", "shapes", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of: {' '.join(PARTS)}; default: all")
    parser.add_argument("--corpora", type=Path, help="without it, the data is generated")
    parser.add_argument("--device", default="cpu", help="another is compared with the CPU")
    parser.add_argument("--shape-rows", type=int, default=workload.ROWS)
    parser.add_argument("--plot", type=Path, default="build/benchmarks.png")
    given = parser.parse_args()
    for unknown in set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown!r}")

    tune_process(None, "auto")  # baselines get the server's settings, before FAISS loads
    cpu = Path("/proc/cpuinfo").read_text()
    flags = [
        flag for flag in ("avx512_bf16", "amx_bf16", "avx512_vnni") if flag in processor_flags()
    ]
    name = cpu.partition("model name")[2].partition("\n")[0].strip("\t :")
    print(f"{name}, {os.cpu_count()} cores, {flags}, Python {platform.python_version()}")
    print("OPENBLAS_CORETYPE:", os.environ.get("OPENBLAS_CORETYPE", "unset"))
    w = workload.load(given.corpora) if given.corpora else workload.generated()
    if given.device != "cpu":
        import_module("devices").run(w, given.device)
        return

    # Each part is imported when it runs, since some need FAISS or the peers.
    parts, found = given.parts or PARTS, {}
    if "table" in parts or "peers" in parts:
        found = import_module("table").run(w, "peers" in parts)
    if "peers" in parts:
        import_module("plot").draw(found, given.plot)
    arguments = {"targets": (w, found.get(len(w.x), {})), "search": (w,), "scale": (w,)}
    for part in (name for name in PARTS[2:] if name in parts):
        import_module(part).run(*arguments.get(part) or [w.cut(given.shape_rows)])


if __name__ == "__main__":
    main()
