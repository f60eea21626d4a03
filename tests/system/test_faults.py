"""Whichever write, sync, rename or commit fails, an operation is all or nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

TESTS = Path(__file__).parents[1]


def test_a_fault_at_each_disk_call_of_each_write(tmp_path):
    library = tmp_path / "faulty_disk.so"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", "-o", library, TESTS / "support/faulty_disk.c"]
    )
    done = subprocess.run(
        [sys.executable, "-m", "support.fault_trials", tmp_path],
        cwd=TESTS,
        env=os.environ | {"LD_PRELOAD": str(library)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    calls = dict(line.split("\t") for line in done.stdout.splitlines())
    print(calls)
    assert len(calls) == 20
    assert min(map(int, calls.values())) >= 3
