"""A new server with a workload in it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import shortlist
from measure import Run, server_pid, timed
from workload import MEMBERS, Workload

ALIASES = ("committee_kl", "label_dispersion")


class Session:
    def __init__(self, service: shortlist.Service, folder: Path, w: Workload, pid: int) -> None:
        self.service, self.folder, self.w, self.ids = service, folder, w, w.ids
        self.pool, self.pid = service.create_pool("bench"), pid
        listed = service.strategies()
        self.strategies = [name for name in listed if name not in ALIASES]
        self.committees = {name for name in listed if "committee" in str(listed[name].needs)}
        self._scored = {name for name in listed if "scores" in listed[name].needs}

    def timed(self, call: Callable[..., Any], *args: Any, **options: Any) -> Run:
        return timed(lambda: call(*args, **options), self.pid)

    def add(self) -> None:
        w = self.w
        for rows in (
            slice(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(len(w.x)), w.writes)
        ):
            self.pool.add(
                self.ids[rows],
                w.x[rows],
                w.metadata and {n: v[rows] for n, v in w.metadata.items()},
            )

    def push(self, strategy: str = "") -> None:
        """As a new model, so that nothing about it is cached."""
        if strategy in self.committees:
            arrays = {"probabilities": self.w.committee, "members": MEMBERS, "classes": range(10)}
        else:
            scores = {"sure": self.w.p.max(1)} if strategy in self._scored else None
            arrays = {"probabilities": self.w.p, "scores": scores}
        self.pool.push(self.ids, "model", **arrays, if_exists="replace")

    def label(self) -> None:
        self.pool.label(self.ids[self.w.labeled], self.w.labels)

    def rounds(self, strategy: str, count: int, **options: Any) -> list[Run]:
        """Each round follows a push, and has the last one's picks labeled. Then all is undone."""
        runs: list[Run] = []
        for _ in range(count):
            self.push(strategy)
            arguments = {"seed": 0, **self.w.scope, **options}
            runs.append(self.timed(self.pool.select, self.w.batch, strategy, **arguments))
            self.learn(runs[-1].result.ids)
        self.pool.unlabel(np.concatenate([run.result.ids for run in runs]))
        return runs

    def learn(self, ids: np.ndarray) -> None:
        self.pool.label(
            ids, np.zeros(len(ids), int) if self.w.names is not None else self.w.p[ids].argmax(1)
        )

    def command(self, *words: object) -> Run:
        """The command line, against this running server."""
        command = [sys.executable, "-m", "shortlist", *map(str, words), "--data", "data"]
        return self.timed(subprocess.run, command, cwd=self.folder, check=True, capture_output=True)


@contextmanager
def session(w: Workload, filled: bool = True, **variables: str) -> Iterator[Session]:
    with (
        mock.patch.dict(os.environ, {"SHORTLIST_DEVICE": "cpu"} | variables),
        tempfile.TemporaryDirectory() as folder,
        shortlist.open(Path(folder) / "data") as service,
    ):
        served = Session(service, Path(folder), w, server_pid())
        if filled:
            served.add()
            served.label()
        yield served
