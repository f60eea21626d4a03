"""The loop from a client that has only proto/."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.certificates import certificates
from support.servers import Served

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def test_the_documented_session_runs_with_a_token_over_tls(tmp_path):
    script = re.search(r"```sh\n(call\(\).*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    files, variables = certificates(tmp_path / "tls"), {"SHORTLIST_TOKEN": "secret"}
    with Served(tmp_path / "data", *files.flags, **variables) as server:
        script = script.replace("localhost:50051", server.address).replace("ca.pem", str(files.ca))
        output = subprocess.check_output(
            ["bash", "-ec", script], cwd=ROOT, env=os.environ | variables, text=True
        )
        by_reflection = ["grpcurl", "-cacert", files.ca, "-H", "authorization: Bearer secret"]
        assert b"mail" in subprocess.check_output(
            [*by_reflection, server.address, "shortlist.v1.Shortlist/ListPools"]
        )
    replies = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert replies[3]["batch"]["budgetLeft"] == "9"
    assert replies[3]["picks"]["fields"][0]["column"]["strings"] == ["b"]
    assert replies[-1]["fields"][1]["column"]["strings"] == ["spam"]
