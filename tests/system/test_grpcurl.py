"""The loop from a client that has only proto/."""

import json
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def test_the_documented_session_runs(served):
    script = re.search(r"```sh\n(call\(\).*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    script = script.replace("localhost:50051", served.address)
    output = subprocess.check_output(["bash", "-ec", script], cwd=ROOT, text=True)
    replies = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert replies[3]["batch"]["budgetLeft"] == "9"
    assert replies[3]["picks"]["fields"][0]["column"]["strings"] == ["b"]
    assert replies[-1]["fields"][1]["column"]["strings"] == ["spam"]
