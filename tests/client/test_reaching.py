"""Servers that are silent, older or newer, and machines that cannot run one."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import shortlist
from shortlist.cli import main
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire import versions
from shortlist_server.rpc.handlers import Handlers
from support import data
from support.servers import channel_to, service_in_process, status_of


def test_a_server_that_stops_answering_is_unavailable(served):
    def seconds_to_fail(call):
        began = time.monotonic()
        with pytest.raises(shortlist.Unavailable):
            call()
        return time.monotonic() - began

    with shortlist.connect(served.address, retry_for=1) as service, ThreadPoolExecutor() as jobs:
        pool, x = service.create_pool("p"), data.vectors("normal", 20_000, 64)
        served.process.send_signal(signal.SIGSTOP)
        calls = pool.status, pool.labels, lambda: pool.add(range(20_000), x)
        calls += (lambda: shortlist.connect(served.address, timeout=1),)
        assert max(jobs.map(seconds_to_fail, calls)) < 20
        served.process.send_signal(signal.SIGCONT)
        assert pool.status().samples == 0


def test_a_slow_call_is_not_taken_for_silence(tmp_path, monkeypatch):
    calls = []

    def slowly(self, request):
        calls.append(time.sleep(9))
        return pb.ListPoolsResponse()

    monkeypatch.setattr(Handlers, "ListPools", slowly)
    with service_in_process(tmp_path, retry_for=0) as service:
        assert (service.pools(), len(calls)) == ([], 1)


def test_a_server_refuses_a_field_that_it_does_not_know(served):
    unknown = b"\xf8\x07\x01"  # field 127 is 1
    view = pb.View.FromString(pb.View(pool="p").SerializeToString() + unknown)
    with channel_to(served.address) as channel:
        for method, payload, place in (
            ("CreatePool", pb.CreatePoolRequest(pool="p").SerializeToString() + unknown, "Request"),
            ("Map", pb.MapRequest(view=view).SerializeToString(), "View"),
        ):
            code, text = status_of(channel, method, payload)
            assert (code, "field 127" in text, place in text) == ("INVALID_ARGUMENT", True, True)
    with shortlist.connect(served.address) as service:
        assert service.pools() == []


@pytest.fixture
def old_service(tmp_path, monkeypatch):
    monkeypatch.setattr(Handlers, "ListStrategies", lambda *_: pb.ListStrategiesResponse())
    with service_in_process(tmp_path) as service:
        yield service


def test_a_client_sends_no_argument_that_its_server_would_ignore(old_service):
    pool = data.fill(old_service.create_pool("p"), data.vectors("normal", 9, 2))
    batch, before = pool.select(2), data.everything(pool)
    for call in (
        lambda: pool.select(2, embeddings="pool"),
        lambda: pool.label(batch.ids, [1, 1], batch=batch.name),
        lambda: pool.release(batch=batch.name),
        lambda: pool.add([1, 2], metadata=[{"a": 1}, {"b": 2}]),
    ):
        with pytest.raises(shortlist.InvalidInput, match=r"would ignore .* Upgrade the server"):
            call()
    assert data.everything(pool) == before


def test_late_fields_are_plain_values_whose_default_means_not_set():
    """`late_fields` goes by whether a field is empty."""
    for described in pb.DESCRIPTOR.message_types_by_name.values():
        for field in described.fields:
            assert field.number < versions.FIRST_LATE_FIELD or not field.has_presence


def test_windows_is_told_what_a_server_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(shortlist.Unavailable, match="needs Linux or macOS"):
        shortlist.open(tmp_path / "data")
    monkeypatch.setattr(sys, "argv", ["shortlist", "serve"])
    with pytest.raises(SystemExit, match="needs Linux or macOS"):
        main()
    assert not list(tmp_path.iterdir())


def test_a_backup_is_written_under_the_rules_of_windows(served, tmp_path, monkeypatch):
    """It opens no folder, syncs only a file that is open for writing, and renames onto nothing."""
    real, writable = {name: getattr(os, name) for name in ("open", "fsync", "rename")}, {}

    def open_file(path, flags, *rest, **more):
        if os.path.isdir(path) and "dir_fd" not in more:
            raise PermissionError(path)
        writable[descriptor := real["open"](path, flags, *rest, **more)] = flags & os.O_ACCMODE
        return descriptor

    def fsync(descriptor):
        assert writable[descriptor]
        real["fsync"](descriptor)

    def rename(source, target):
        assert not os.path.exists(target)
        real["rename"](source, target)

    (copy := tmp_path / "copy").mkdir()
    with shortlist.connect(served.address) as service, monkeypatch.context() as patch:
        data.fill(service.create_pool("p"), data.vectors("normal", 9, 2), labeled=[1])
        patch.setattr(sys, "platform", "win32")
        for name, function in (("open", open_file), ("fsync", fsync), ("rename", rename)):
            patch.setattr(os, name, function)
        patch.setattr(os, "replace", rename)
        service.backup(copy)
    with service_in_process(copy) as restored:
        assert restored.pool("p").status().labeled == 1
