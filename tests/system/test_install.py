"""Installed from a git URL, outside the checkout, the demo runs."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def test_demo_runs_from_a_plain_install(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "venv")
    pip, package = tmp_path / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    run(pip, "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt", package)
    assert run(tmp_path / "venv/bin/shortlist", "demo").splitlines()[-1].split()[:2] == ["8", "160"]
