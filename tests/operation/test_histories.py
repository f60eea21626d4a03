"""Random histories of every write, with restarts, against a plain model."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import shortlist
from support.data import column
from support.servers import service_in_process

IDS = st.lists(st.integers(0, 15), min_size=1, max_size=8, unique=True)
MODELS = st.sampled_from(["a", "b"])


@dataclass
class Sample:
    state: str = "available"
    label: int | None = None
    refunded: bool = False
    tag: int | None = None


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.server = tempfile.TemporaryDirectory(), ExitStack()
        self.offers = 0
        self.restart(create=True)
        self.add(list(range(8)), None)

    def teardown(self):
        assert not len(self.service.check())
        self.server.close()
        self.folder.cleanup()

    def some(self, data):
        ids = st.sampled_from(sorted(self.samples))
        return data.draw(st.lists(ids, min_size=1, max_size=5, unique=True))

    def hand_out(self, ids):
        assert len(ids) <= max(0, self.budget - self.spent)
        for id in ids:
            assert self.samples[id].state == "available"
            self.samples[id].state, self.samples[id].refunded = "pending", False
        self.spent += len(ids)

    def refund(self, sample):
        sample.state, sample.refunded, self.spent = "available", True, self.spent - 1

    @rule(create=st.sampled_from([False] * 5 + [True]))
    def restart(self, create):
        self.server.close()
        self.service = self.server.enter_context(service_in_process(Path(self.folder.name)))
        if create:
            for pool in self.service.pools():
                self.service.delete_pool(pool.name)
            self.samples, self.models, self.batches = {}, {}, {}
            self.budget, self.spent = 10, 0
        self.pool = self.service.create_pool("p", budget=10)

    @rule(ids=IDS, tag=st.none() | st.integers(0, 9))
    def add(self, ids, tag):
        vectors = np.array([[id, id % 3] for id in ids], float)
        self.pool.add(ids, vectors, None if tag is None else {"tag": [tag] * len(ids)})
        for id in ids:
            sample = self.samples.setdefault(id, Sample())
            sample.tag = sample.tag if tag is None else tag

    @precondition(lambda self: self.samples)
    @rule(
        data=st.data(),
        name=MODELS,
        mode=st.sampled_from(["error", "append", "replace"]),
        part=st.booleans(),
    )
    def push(self, data, name, mode, part):
        ids = self.some(data)
        arguments = {"if_exists": mode, "part": (0, 1) if part else None}
        if name in self.models and mode == "error":
            with pytest.raises(shortlist.Conflict):
                self.pool.push(ids, name, [[0.5, 0.5]] * len(ids), **arguments)
        else:
            self.pool.push(ids, name, [[0.5, 0.5]] * len(ids), **arguments)
            self.models[name] = {*ids, *(self.models.get(name, ()) if mode == "append" else ())}

    @rule(name=MODELS)
    def delete_model(self, name):
        if self.models.pop(name, None) is None:
            with pytest.raises(shortlist.NotFound):
                self.pool.delete_model(name)
        else:
            self.pool.delete_model(name)

    @rule(
        size=st.integers(1, 5),
        name=st.integers(0, 12).map(str),
        strategy=st.sampled_from(["random", "k_center"]),
        expires=st.sampled_from([None, None, 0.001]),
    )
    def select(self, size, name, strategy, expires):
        arguments, earlier = self.batches.get(name, ((size, strategy, expires), None))
        ids = self.pool.select(*arguments[:2], name=name, expires_in=arguments[2]).ids.tolist()
        if earlier is not None:
            assert ids == earlier
            return
        available = sum(sample.state == "available" for sample in self.samples.values())
        assert len(ids) == min(size, available, max(0, self.budget - self.spent))
        self.hand_out(ids)
        self.batches[name] = arguments, ids
        if expires:
            time.sleep(2 * expires)
            for id in ids:
                self.refund(self.samples[id])

    @rule(ids=IDS)
    def offer(self, ids):
        self.offers += 1
        stream, vectors = self.pool.stream("live", rate=1), np.ones((len(ids), 2))
        mask = stream.offer(ids, scores=[self.offers] * len(ids), embeddings=vectors)
        free = [id for id in ids if self.samples.get(id, Sample()).state == "available"]
        asked = np.compress(mask, ids).tolist()
        assert asked == free[: max(0, self.budget - self.spent)]
        for id in asked:
            self.samples.setdefault(id, Sample())
        self.hand_out(asked)

    @precondition(lambda self: self.samples)
    @rule(data=st.data(), label=st.integers(0, 1), overwrite=st.booleans())
    def label(self, data, label, overwrite):
        ids = self.some(data)
        samples = [self.samples[id] for id in ids]
        if not overwrite and any(sample.label not in (None, label) for sample in samples):
            with pytest.raises(shortlist.Conflict):
                self.pool.label(ids, [label] * len(ids))
            return
        changed = self.pool.label(ids, [label] * len(ids), overwrite)
        assert changed == sum(sample.label != label for sample in samples)
        for sample in samples:
            self.spent += sample.refunded
            sample.label, sample.refunded = label, False
            sample.state = "excluded" if sample.state == "excluded" else "labeled"

    @precondition(lambda self: self.samples)
    @rule(
        data=st.data(), call=st.sampled_from(["unlabel", "exclude", "release", "release", "delete"])
    )
    def mark(self, data, call):
        ids = self.some(data)
        getattr(self.pool, call)(ids)
        for id in ids:
            sample = self.samples[id]
            if call == "delete":
                del self.samples[id]
                self.models = {name: own - {id} for name, own in self.models.items()}
            elif call == "exclude":
                sample.state = "excluded"
            elif call == "unlabel":
                sample.label = None
                sample.state = "available" if sample.state == "labeled" else sample.state
            elif sample.state == "pending":
                self.refund(sample)
            elif sample.state == "excluded":
                sample.state = "available" if sample.label is None else "labeled"

    @precondition(lambda self: self.samples)
    @rule(data=st.data(), call=st.sampled_from(["unlabel", "exclude", "release", "delete"]))
    def name_an_unknown_id(self, data, call):
        with pytest.raises(shortlist.NotFound):
            getattr(self.pool, call)([*self.some(data), 999])

    @rule(budget=st.integers(0, 40))
    def set_budget(self, budget):
        self.pool.set_budget(budget)
        self.budget = budget

    @invariant()
    def the_pool_agrees(self):
        listed = self.pool.samples().to_pylist()
        assert [(row["id"], row["state"], row["label"], row.get("tag")) for row in listed] == [
            (id, own.state, own.label, own.tag) for id, own in self.samples.items()
        ]
        labeled = [id for id, own in self.samples.items() if own.state == "labeled"]
        assert column(self.pool.labels(), "id") == labeled
        status = self.pool.status()
        assert (status.budget_left, status.labeled) == (self.budget - self.spent, len(labeled))
        models = {row["name"]: row["samples"] for row in self.pool.models().to_pylist()}
        assert models == {name: len(ids) for name, ids in self.models.items()}


TestHistories = History.TestCase
TestHistories.settings = settings(max_examples=25, stateful_step_count=40)
