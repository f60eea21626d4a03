"""Installs from a git URL, outside the checkout."""

import os
import re
import subprocess
import sys
import tomllib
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


def test_the_loop_runs_on_the_oldest_versions_allowed(tmp_path):
    """An old torch is a download of several GB, so its floor is tried only with OLD_TORCH=1."""

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = {own.partition(">")[0]: own.partition(",")[0].replace(">=", "==") for own in listed}
    if not os.environ.get("OLD_TORCH"):
        floors["torch"] = re.search("^torch==.*", (ROOT / "constraints.txt").read_text(), re.M)[0]
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "-q", "--no-compile", *floors.values(), ROOT)

    loop = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert re.fullmatch(r"accuracy 9\d% from 100 labels\n", run("venv/bin/python", "-c", loop))
    assert run("venv/bin/python", ROOT / "tests/support/on_old_libraries.py") == "done\n"
