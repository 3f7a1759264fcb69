"""One server's figures for Prometheus. No label holds a session, a subject or any content."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily

COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        # Plain numbers, since a Counter takes a lock for each op.
        self.ops = dict.fromkeys(("applied", "duplicate", "refused"), 0)
        self.subscriptions = dict.fromkeys(("resume", "snapshot"), 0)
        self.connections = Gauge(
            "sessionwire_connections", "Open sockets and event streams.", registry=registry
        )
        self.sessions_loaded = Gauge(
            "sessionwire_sessions_loaded", "Sessions in memory.", registry=registry
        )
        self.commits = Histogram(
            "sessionwire_commit_seconds",
            "How long the store took for a batch.",
            buckets=COMMIT_BUCKETS,
            registry=registry,
        )
        self.commit_failures = Counter(
            "sessionwire_commit_failures", "Batches that the store failed on.", registry=registry
        )
        self.slow_readers = Counter(
            "sessionwire_slow_readers", "Clients closed for falling behind.", registry=registry
        )
        self.handler_failures = Counter(
            "sessionwire_handler_failures",
            "Handlers that raised, and jobs that were given up.",
            registry=registry,
        )
        self.job_retries = Counter(
            "sessionwire_job_retries", "Jobs that failed and will run again.", registry=registry
        )
        self.jobs_failed = Counter(
            "sessionwire_jobs_failed", "Jobs that failed for good.", registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        yield _counter("ops", "Ops that were decided.", "outcome", self.ops)
        yield _counter("subscriptions", "Subscriptions begun.", "start", self.subscriptions)


def _counter(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"sessionwire_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
