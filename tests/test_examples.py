import os
import socket
import subprocess
import sys
from pathlib import Path

import shortlist
from support import data
from support.data import column
from support.servers import SHORTLIST

EXAMPLES = Path(__file__).parents[1] / "examples"


def last_accuracy(output):
    return float(output.split()[-1])


def run(name, folder, *flags):
    return subprocess.check_output(
        [sys.executable, EXAMPLES / name, "--data", folder, *flags], text=True
    )


def test_the_demo_beats_random():
    last = subprocess.check_output([*SHORTLIST, "demo"], text=True).replace("%", "").split()
    assert float(last[-2]) > float(last[-1]) + 1


def test_the_scikit_learn_loop_resumes_without_paying_twice(tmp_path):
    with shortlist.open(tmp_path) as service:
        run("sklearn_loop.py", tmp_path, "--rounds", "2")
        assert last_accuracy(run("sklearn_loop.py", tmp_path, "--rounds", "3")) > 0.85
        assert service.pool("digits-sklearn").status().budget_left == 140


def test_the_pytorch_loop_learns(tmp_path):
    assert last_accuracy(run("torch_loop.py", tmp_path, "--rounds", "3")) > 0.85


def torchrun(folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", port, EXAMPLES / "torchrun_job.py"]
    return subprocess.run(
        [*command, "--data", folder, "--rounds", "2", *flags],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )


def test_a_rank_dies_in_mid_push_and_the_restart_neither_mixes_nor_pays_twice(tmp_path):
    with shortlist.open(tmp_path) as service:  # so that the server outlives the crash
        assert torchrun(tmp_path, "--crash").returncode
        pool = service.pool("digits-ddp")
        assert (column(pool.models(), "name"), pool.status().budget_left) == (["round-0"], 140)
        crashed, labels = set(data.scores_of(pool, "score")), pool.labels()

        assert last_accuracy(torchrun(tmp_path).stdout) > 0.7
        assert (column(pool.models(), "samples"), pool.status().budget_left) == ([1797] * 2, 140)
        (restarted,) = set(data.scores_of(pool, "score", model="round-1"))
        assert restarted not in crashed
        assert pool.labels() == labels
