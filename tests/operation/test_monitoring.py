"""Settings, health, reflection, metrics, the log, and a graceful end."""

import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import shortlist
from shortlist.v1 import shortlist_pb2 as pb
from shortlist_server.config.settings import Settings, parse_settings, variable
from support import data
from support.servers import Served, channel_to, eventually

SETTINGS = [setting.name for setting in dataclasses.fields(Settings) if setting.metadata]


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_is_a_flag_and_a_variable_and_is_documented(tmp_path, name):
    (tokens := tmp_path / "tokens").write_text('a = {token = "x", role = "admin"}')
    words = {"host": "::1", "log_level": "error", "device": "cpu", "faiss": "off"}
    value = (words | {"tokens_file": str(tokens)}).get(name, "7")
    base = {"SHORTLIST_TLS_CERT": "cert", "SHORTLIST_TLS_KEY": "key"}
    flag = "--" + name.replace("_", "-")
    by_flag = parse_settings([flag, value], base | {variable(name): "overruled"})
    assert by_flag == parse_settings([], base | {variable(name): value})
    assert str(getattr(by_flag, name)) == value
    assert f"`{flag}`" in (Path(__file__).parents[2] / "docs/operations.md").read_text()


def test_an_embedded_server_ignores_variables_meant_for_another():
    theirs = {"SHORTLIST_PORT": "tcp://192.0.2.7:50051", "SHORTLIST_TOKENS_FILE": "/absent"}
    settings = parse_settings(["--embedded"], theirs | {"SHORTLIST_MEMORY": "1.5Gi"})
    assert (settings.tokens_file, settings.memory) == (None, 3 << 29)


def test_metrics_log_and_reflection(tmp_path):
    name = 'a "quoted"\nname'
    with (
        Served(tmp_path / "data", "--metrics-port", 0) as server,
        shortlist.connect(server.address) as service,
        channel_to(server.address) as channel,
    ):
        pool = data.fill(service.create_pool(name, budget=10), data.vectors("normal", 30, 2))
        pool.label(pool.select(4).ids[:1], [1])
        with pytest.raises(grpc.RpcError) as failure:
            channel.unary_unary("/shortlist.v1.Shortlist/GetPool")(
                pb.PoolRequest(pool="absent").SerializeToString(),
                metadata=[("x-request-id", "trace-17")],
            )
        assert dict(failure.value.trailing_metadata())["x-request-id"] == "trace-17"

        eventually(lambda: ("shortlist_calls_total", "GetPool", "NOT_FOUND") in server.metrics())
        assert server.metrics().items() >= {
            (("shortlist_calls_total", "Select", "OK"), 1),
            (("shortlist_call_seconds_count", "Select"), 1),
            (("shortlist_jobs",), 0),
            (("shortlist_pool_samples", name, "pending"), 3),
            (("shortlist_pool_samples", name, "labeled"), 1),
            (("shortlist_pool_budget_left", name), 6),
            (("shortlist_pool_bytes", name), pool.status().bytes),
        }
        documented = (Path(__file__).parents[2] / "docs/operations.md").read_text()
        for metric, *_ in server.metrics():
            if metric.startswith("shortlist") and not metric.endswith("_created"):
                assert re.sub("_(bucket|count|sum)$", "", metric) in documented

        lines = {(line["method"], line["status"]): line for line in server.logged()}
        assert lines["Select", "OK"].items() >= {("pool", name), ("level", "info")}
        assert lines["GetPool", "NOT_FOUND"]["request"] == "trace-17"

        described = ProtoReflectionDescriptorDatabase(channel)
        assert "shortlist.v1.Shortlist" in described.get_services()
        assert described.FindFileContainingSymbol("shortlist.v1.SelectRequest").service


@pytest.mark.parametrize("grace", [60, 0])
def test_sigterm_lets_a_selection_finish_or_charges_nothing(tmp_path, grace):
    with (
        Served(tmp_path / "data", "--metrics-port", 0, "--grace-seconds", grace) as server,
        shortlist.connect(server.address, retry_for=0) as service,
        channel_to(server.address) as channel,
        ThreadPoolExecutor(1) as job,
    ):
        pool = data.fill(service.create_pool("p"), data.vectors("normal", 100_000, 64))
        selecting = job.submit(pool.select, 15_000 if grace else 90_000, "k_center")
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        eventually(lambda: server.metrics()["shortlist_jobs_running",])
        server.process.terminate()
        if grace:
            assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
            assert len(selecting.result()) == 15_000
        else:
            assert isinstance(selecting.exception(), shortlist.Unavailable)
        watch.cancel()
        assert server.process.wait(20) == 0
    with shortlist.open(tmp_path / "data") as service:
        assert service.pool("p").status().pending == (15_000 if grace else 0)
