"""What Prometheus reads."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shortlist_server.rpc.handlers import Handlers
from shortlist_server.store import State

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


class Metrics(Collector):
    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        registry = self.registry = CollectorRegistry()
        self._calls = Counter(
            "shortlist_calls", "Ended calls", ["method", "status"], registry=registry
        )
        self._seconds = Histogram(
            "shortlist_call_seconds",
            "Their length",
            ["method"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.jobs = Gauge("shortlist_jobs", "Jobs running or queued", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, method: str, status: str, seconds: float) -> None:
        self._calls.labels(method, status).inc()
        self._seconds.labels(method).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        engine, catalog = self._handlers.engine, self._handlers.catalog
        for name, about, value in (
            ("jobs_running", "Jobs that are computing", engine.running),
            ("open_uploads", "Unfinished writes", self._handlers.uploads.count()),
            ("memory_bytes", "The server's own, without mapped files", engine.memory.used()),
            ("memory_limit_bytes", "What it may use", engine.memory.limit),
            ("disk_free_bytes", "On the data folder's disk", catalog.ledger.free_bytes()),
        ):
            yield GaugeMetricFamily(f"shortlist_{name}", about, value)

        statuses = catalog.statuses()
        samples = GaugeMetricFamily("shortlist_pool_samples", "By state", labels=["pool", "state"])
        for status in statuses:
            for state, count in status.counts.items():
                if state is not State.DELETED:
                    samples.add_metric([status.record.name, state.name.lower()], count)
        yield samples
        for name, about in (
            ("bytes", "On disk"),
            ("budget", "In labels, if it has one"),
            ("budget_left", "Likewise"),
            ("damaged_segments", "Those found so far"),
        ):
            family = GaugeMetricFamily(f"shortlist_pool_{name}", about, labels=["pool"])
            for status in statuses:
                if (value := getattr(status, name)) is not None:
                    family.add_metric([status.record.name], value)
            yield family
