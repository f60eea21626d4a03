"""Random histories of every call, with restarts, against a plain model."""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import shortlist
from shortlist_index.backend.faiss_loader import faiss_serves
from shortlist_index.knn import search
from shortlist_server.pools.jobs import selection
from shortlist_server.pools.writes import publishing
from shortlist_server.store import marks
from support import data, reference
from support.data import column
from support.servers import DEVICE, service_in_process

IDS = st.lists(st.integers(0, 15), min_size=1, max_size=8, unique=True)
MODELS = st.sampled_from(["a", "b"])
RECORDS = st.fixed_dictionaries(
    {}, optional={name: st.none() | st.integers(0, 9) for name in ("tag", "size")}
)
CROWD = range(100, 160)
"""Samples that are only searched. With them the pool is large enough to have an index."""
SEARCHED_ON_IVF = 40
OURS = [("id", "<", 100)]
EXPIRY = 100


@dataclass
class Sample:
    vector: np.ndarray
    state: str = "available"
    label: int | None = None
    batch: str | None = None
    refunded: bool = False
    metadata: dict = field(default_factory=dict)


@dataclass
class Batch:
    arguments: dict
    samples: list = field(default_factory=list)
    """(id, sample), since an id that is deleted and added again is another sample."""
    refunded: int = 0


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.resources, self.server = ExitStack(), ExitStack()
        self.folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.rng, self.skipped = np.random.default_rng(0), 0
        # The server's clock can be moved on, so that no history waits for an expiry.
        clock = SimpleNamespace(time=lambda: time.time() + self.skipped)
        for module in (marks, publishing, selection):
            self.resources.enter_context(mock.patch.object(module, "time", clock))
        self.resources.enter_context(mock.patch.object(search, "FLAT_ROWS", SEARCHED_ON_IVF))
        self.restart(create=True)

    def teardown(self):
        with self.resources, self.server:
            assert not len(self.service.check())

    def some(self, data):
        ids = st.sampled_from(sorted(self.samples))
        return data.draw(st.lists(ids, min_size=1, max_size=5, unique=True))

    def vectors(self, count):
        return self.rng.normal(size=(count, 4)).astype("f4")

    @property
    def left(self):
        return self.budget - sum(len(own.samples) - own.refunded for own in self.batches.values())

    def hand_out(self, name, ids):
        assert len(ids) <= max(0, self.left)
        for id in ids:
            sample = self.samples[id]
            assert sample.state == "available"
            sample.state, sample.batch, sample.refunded = "pending", name, False
            self.batches[name].samples.append((id, sample))

    def refund(self, sample):
        sample.state, sample.refunded = "available", True
        self.batches[sample.batch].refunded += 1

    def pending_in(self, name):
        return [
            id for id, own in self.samples.items() if (own.state, own.batch) == ("pending", name)
        ]

    def belonging_to(self, name):
        return [
            id
            for id, own in self.batches[name].samples
            if self.samples.get(id) is own
            and own.batch == name
            and (own.state == "pending" or own.label is not None)
        ]

    def readings(self):
        """The search and curation calls, none of which names a model."""
        pool, query = self.pool, np.ones(4)
        tables = [pool.search(query, k=5), pool.duplicates(0.9), pool.clusters(3), pool.curate(9)]
        tables += [pool.map(), pool.duplicates(0.9, against="test")]
        assert {table.schema.metadata[b"embedding_source"] for table in tables} == {b""}
        return tables

    @rule(create=st.sampled_from([False] * 5 + [True]))
    def restart(self, create):
        self.server.close()
        self.service = self.server.enter_context(service_in_process(self.folder))
        if create:
            for pool in self.service.pools():
                self.service.delete_pool(pool.name)
            self.samples, self.models, self.batches, self.budget = {}, {}, {}, 20
            self.crowd = self.vectors(len(CROWD))
            self.service.create_pool("p", budget=20).add(CROWD, self.crowd)
            self.service.create_pool("test").add(range(3), self.crowd[:3])
        self.pool = self.service.pool("p")
        if create:
            self.add(list(range(8)), [{}] * 8, True)

    @rule(ids=IDS, records=st.lists(RECORDS, min_size=8, max_size=8), move=st.booleans())
    def add(self, ids, records, move):
        vectors = self.vectors(len(ids)) if move or set(ids) - set(self.samples) else None
        self.pool.add(ids, vectors, records[: len(ids)])
        for place, id in enumerate(ids):
            sample = self.samples.setdefault(id, Sample(None))
            sample.vector = sample.vector if vectors is None else vectors[place]
            sample.metadata |= records[place]

    @rule(count=st.sampled_from([30, 300]))
    def add_and_delete_many(self, count):
        """Leaves gaps in the ordinals, which a restart closes."""
        self.pool.add(range(1000, 1000 + count), self.vectors(count))
        self.pool.delete(range(1000, 1000 + count))

    @precondition(lambda self: self.samples)
    @rule(
        data=st.data(),
        name=MODELS,
        mode=st.sampled_from(["error", "append", "replace"]),
        part=st.booleans(),
        arrays=st.sets(st.sampled_from(["probabilities", "embeddings"]), min_size=1),
    )
    def push(self, data, name, mode, part, arrays):
        ids = self.some(data) if data.draw(st.booleans()) else list(self.samples)
        arguments = {"if_exists": mode, "part": (0, 1) if part else None}
        arguments |= {array: self.rng.dirichlet([1, 1], len(ids)) for array in sorted(arrays)}
        if name in self.models and mode == "error":
            with pytest.raises(shortlist.Conflict):
                self.pool.push(ids, name, **arguments)
            return
        before = self.readings()
        self.pool.push(ids, name, **arguments)
        assert self.readings() == before
        self.models[name] = {*ids, *(self.models.get(name, ()) if mode == "append" else ())}

    @rule(name=MODELS)
    def delete_model(self, name):
        if self.models.pop(name, None) is None:
            with pytest.raises(shortlist.NotFound):
                self.pool.delete_model(name)
        else:
            self.pool.delete_model(name)

    @rule(k=st.integers(1, 70), where=st.sampled_from([None, OURS, [("id", ">=", 104)]]))
    def search(self, k, where):
        vectors = dict(zip(CROWD, self.crowd, strict=True))
        vectors |= {id: own.vector for id, own in self.samples.items() if own.state != "excluded"}
        ids = [id for id in vectors if not where or (id < 100 if where == OURS else id >= 104)]
        query = self.vectors(1)
        table = self.pool.search(query, k=k, where=where)
        indexed = len(ids) > SEARCHED_ON_IVF and faiss_serves(DEVICE)
        assert table.schema.metadata[b"index"] == (b"ivf" if indexed else b"flat")
        found = column(table, "id")
        assert (len(found), len(set(found) & set(ids))) == (min(k, len(ids)),) * 2
        if found:
            true = reference.squared(query, np.array([vectors[id] for id in found]))[0] ** 0.5
            np.testing.assert_allclose(table["distance"], np.sort(true), rtol=1e-4)

    @rule(
        size=st.integers(1, 5),
        name=st.integers(0, 8).map(str),
        strategy=st.sampled_from(["random", "k_center", "auto"]),
        expires=st.booleans(),
    )
    def select(self, size, name, strategy, expires):
        if name in self.batches:
            again = self.pool.select(name=name, **self.batches[name].arguments)
            assert again.ids.tolist() == self.belonging_to(name)
            assert again.shortfall or len(again) == self.batches[name].arguments["size"]
            assert self.pool.batch(name).ids.tolist() == [i for i, _ in self.batches[name].samples]
            return
        arguments = {"size": size, "strategy": strategy, "where": OURS, "seed": 0}
        arguments["expires_in"] = EXPIRY if expires else None
        arguments["embeddings"] = "pool" if strategy == "k_center" else None
        available = sum(sample.state == "available" for sample in self.samples.values())
        trial = self.pool.select(**arguments, dry_run=True)
        ids = self.pool.select(name=name, **arguments).ids.tolist()
        assert ids == trial.ids.tolist()
        assert len(ids) == min(size, available, max(0, self.left))
        if ids:
            self.batches[name] = Batch(arguments)
            self.hand_out(name, ids)

    @rule()
    def let_batches_expire(self):
        self.skipped += EXPIRY
        for name, batch in self.batches.items():
            for id in self.pending_in(name) if batch.arguments.get("expires_in") else ():
                self.refund(self.samples[id])

    @rule(name=st.integers(0, 8).map(str))
    def run_a_script_twice(self, name):
        """The README's loop, with a batch of its own."""

        def script():
            self.select(3, name, "auto", False)
            if name in self.batches:
                ids = [id for id in self.belonging_to(name) if self.samples[id].label is None]
                self.pool.label(ids, [id % 2 for id in ids], batch=name)
                for id in ids:
                    self.samples[id].state, self.samples[id].label = "labeled", id % 2
            return data.everything(self.pool)

        assert script() == script()

    @rule(ids=IDS)
    def offer(self, ids):
        stream, vectors = self.pool.stream("live", rate=1), self.vectors(len(ids))
        scores = self.rng.random(len(ids))
        self.batches.setdefault("live", Batch({}))
        mask = stream.offer(ids, scores=scores, embeddings=vectors)
        assert (stream.offer(ids, scores=scores, embeddings=vectors) == mask).all()
        free = [id for id in ids if self.samples.get(id, Sample(None)).state == "available"]
        asked = np.compress(mask, ids).tolist()
        assert asked == free[: max(0, self.left)]
        for id, vector in zip(asked, vectors[mask], strict=True):
            self.samples.setdefault(id, Sample(None)).vector = vector
        self.hand_out("live", asked)

    @precondition(lambda self: self.samples)
    @rule(data=st.data(), label=st.integers(0, 1), overwrite=st.booleans())
    def label(self, data, label, overwrite):
        ids = self.some(data)
        samples = [self.samples[id] for id in ids]
        batch = data.draw(st.sampled_from([None, samples[0].batch]))
        if batch not in (None, "live"):
            handed_out = [own for _, own in self.batches[batch].samples]
            if not all(any(sample is own for own in handed_out) for sample in samples):
                with pytest.raises(shortlist.InvalidInput, match="did not hand out"):
                    self.pool.label(ids, [label] * len(ids), batch=batch)
                return
        batch = None if batch == "live" else batch
        if not overwrite and any(sample.label not in (None, label) for sample in samples):
            with pytest.raises(shortlist.Conflict):
                self.pool.label(ids, [label] * len(ids), batch=batch)
            return
        changed = self.pool.label(ids, [label] * len(ids), overwrite, batch=batch)
        assert changed == sum(sample.label != label for sample in samples)
        for sample in samples:
            if sample.refunded:
                self.batches[sample.batch].refunded -= 1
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
            self.follow(call, id)

    @precondition(lambda self: self.batches)
    @rule(data=st.data(), call=st.sampled_from(["exclude", "release"]))
    def mark_a_batch(self, data, call):
        name = data.draw(st.sampled_from(sorted(self.batches)))
        ids = self.pending_in(name)
        assert getattr(self.pool, call)(batch=name) == len(ids)
        for id in ids:
            self.follow(call, id)

    def follow(self, call, id):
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
    def the_samples_agree(self):
        fields = ("id", "state", "label", "batch", "tag", "size")
        listed = [tuple(map(row.get, fields)) for row in self.pool.samples(where=OURS).to_pylist()]
        assert listed == [
            (id, own.state, own.label, own.batch, *map(own.metadata.get, fields[4:]))
            for id, own in self.samples.items()
        ]
        labeled = [id for id, own in self.samples.items() if own.state == "labeled"]
        assert column(self.pool.labels(), "id") == labeled
        models = {row["name"]: row["samples"] for row in self.pool.models().to_pylist()}
        assert models == {name: len(ids) for name, ids in self.models.items()}

    @invariant()
    def a_sample_has_one_holder_and_costs_add_up(self):
        status, listed = self.pool.status(), self.pool.batches().to_pylist()
        assert sum(row["cost"] for row in listed) == self.budget - status.budget_left
        assert sum(row["pending"] for row in listed) == status.pending
        pending = Counter(own.batch for own in self.samples.values() if own.state == "pending")
        assert [(row["name"], row["cost"], row["refunded"], row["pending"]) for row in listed] == [
            (name, len(own.samples) - own.refunded, own.refunded, pending[name])
            for name, own in self.batches.items()
        ]


TestHistories = History.TestCase
TestHistories.settings = settings(max_examples=20, stateful_step_count=50)
