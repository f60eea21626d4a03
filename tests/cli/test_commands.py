import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import shortlist
from support import data


def test_the_documented_walk_runs_in_a_shell(tmp_path):
    x = data.vectors("normal", 500, 32)
    frame = {
        "id": [f"{n:03}" for n in range(550)],
        "embedding": [*x, *x[:50]],
        "lang": ["en", "de"] * 275,
    }
    pd.DataFrame(frame).to_parquet(tmp_path / "embeddings.parquet")
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.S)[1]
    # In place of the person: labels, a title, semicolons and a byte-order mark.
    filled = (
        r"sed -i -E '2,$s/^([^,]*),/\1,spam/; s/,/;/g; 1s/^/\xef\xbb\xbfRound one\n/' batch-1.csv"
    )
    script = re.sub(r"^# Fill in.*$", lambda _: filled, script, flags=re.M)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with shortlist.open(tmp_path / "shortlist-data") as service:
        subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, check=True, env=os.environ | {"PATH": path}
        )
        status = service.pool("tickets").status()
    assert (status.excluded, status.labeled, status.pending, status.budget_left) == (
        50,
        100,
        100,
        800,
    )
    assert len(pd.read_parquet(tmp_path / "labels.parquet")) == 100
    assert "200 of 1,000 spent" in (tmp_path / "report.html").read_text()


def test_everyday_commands(cli):
    np.savez("a.npz", embedding=np.eye(6), year=2018 + np.arange(6), lang=list("eeddff"))
    cli("add", "p", "a.npz", "--budget", 4, "--metric", "cosine")
    where = ["--where", "year >= 2020", "--where", "lang in e, d"]
    batch = cli(
        "select",
        "p",
        "--size",
        3,
        "--strategy",
        "k_center",
        "--option",
        "backend=faiss",
        "--name",
        "b",
        *where,
    )
    assert (sorted(batch["ids"]), batch["samples"][0]["score"], batch["budget_left"]) == (
        [2, 3],
        None,
        2,
    )
    assert cli("batch", "p", "b") == batch
    assert [row["pending"] for row in cli("batches", "p")] == [2]
    assert (
        cli("release", "p", "--batch", "b") == cli("exclude", "p", "--ids", 0, 1) == {"changed": 2}
    )
    assert [row["query"] for row in cli("search", "p", "--ids", 5, "-k", 2)] == [5, 5]
    assert len({row["cluster"] for row in cli("clusters", "p", "-k", 4)}) == 4
    assert cli("curate", "p", "--size", 2, "--out", "kept.csv")["rows"] == 2
    assert cli("delete", "p", "kept.csv") == {"changed": 2}
    assert cli("set_budget", "p", "none")["budget"] is None
    assert re.search(r"samples +4\n", cli("status", "p", as_json=False))
    assert "auto" in [row["name"] for row in cli("strategies")]
    assert "Pass --yes" in cli("delete-pool", "p", fails=True)
    cli("delete-pool", "p", "--yes")
    assert cli("pools") == []


def test_a_bad_output_path_charges_nothing(cli, pool):
    pool.add([1])
    for out in ("missing/b.csv", "b.doc"):
        assert "cannot" in cli("select", pool.name, "--size", 1, "--out", out, fails=True)
    assert pool.status().pending == 0


def test_metadata_cannot_drive_the_terminal(cli, pool):
    pool.add([1], metadata={"text": ["a\x1b[2J\nb"]})
    assert cli("samples", pool.name, as_json=False).splitlines()[1].endswith("a [2J b")


def test_a_mistake_is_one_line_and_makes_no_folder(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "shortlist", "status", "p"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert not list(tmp_path.iterdir())
