"""One server's figures for Prometheus. No label holds a session, a subject or any content.

They are plain numbers. The library's own metrics take a lock for each change, and with
`PROMETHEUS_MULTIPROC_DIR` they are written to files that the app's own metrics are read from.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from time import perf_counter

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import INF, floatToGoString

COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, INF)
_COUNTERS = {
    "commit_failures": "Batches that the store failed on.",
    "slow_readers": "Clients closed for falling behind.",
    "handler_failures": "Handlers that raised, and jobs that were given up.",
    "job_retries": "Jobs that failed and will run again.",
    "jobs_failed": "Jobs that failed for good.",
}


class Metrics:
    def __init__(self) -> None:
        self.ops = dict.fromkeys(("applied", "duplicate", "refused"), 0)
        self.subscriptions = dict.fromkeys(("resume", "snapshot"), 0)
        self.commit_failures = self.slow_readers = 0
        self.handler_failures = self.job_retries = self.jobs_failed = 0
        self.count_connections: Callable[[], int] = int
        self.count_sessions: Callable[[], int] = int
        self._commits, self._commit_seconds = [0] * len(COMMIT_BUCKETS), 0.0
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    @contextmanager
    def timing_commit(self) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        except Exception:
            self.commit_failures += 1
            raise
        finally:
            seconds = perf_counter() - began
            self._commits[bisect_left(COMMIT_BUCKETS, seconds)] += 1
            self._commit_seconds += seconds

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "sessionwire_connections", "Open sockets and event streams.", self.count_connections()
        )
        yield GaugeMetricFamily(
            "sessionwire_sessions_loaded", "Sessions in memory.", self.count_sessions()
        )
        yield HistogramMetricFamily(
            "sessionwire_commit_seconds",
            "How long the store took for a batch.",
            list(zip(map(floatToGoString, COMMIT_BUCKETS), accumulate(self._commits), strict=True)),
            self._commit_seconds,
        )
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"sessionwire_{name}", meaning, getattr(self, name))
        yield _labelled("ops", "Ops that were decided.", "outcome", self.ops)
        yield _labelled("subscriptions", "Subscriptions begun.", "start", self.subscriptions)


def _labelled(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"sessionwire_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
