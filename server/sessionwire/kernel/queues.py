"""A session's queues of jobs. Each is ordered by itself, and has a lease of its own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sessionwire.protocol.patch import Path

from .internal_state import DEFAULT_QUEUE, InternalState, Job, QueueState, empty_queue
from .transaction import Transaction


class Queue(NamedTuple):
    name: str
    state: QueueState

    @property
    def jobs(self) -> list[Job]:
        return self.state["jobs"]

    def _within(self, path: Path) -> Path:
        return path if self.name == DEFAULT_QUEUE else ("queues", self.name, *path)

    def set(self, tx: Transaction, path: Path, value: Any) -> None:
        tx.set_internal(self._within(path), value)

    def add(self, tx: Transaction, job: Job) -> None:
        if not self.jobs:
            self.extend_lease(tx)  # If this node dies before it starts the job, the timer finds it.
            self.note_recovery(tx)
        tx.internal_patch.append(("add", self._within(("jobs",)), job))

    def remove_first(self, tx: Transaction) -> None:
        tx.delete_internal(self._within(("jobs", 0)))

    def extend_lease(self, tx: Transaction, until: int = 0) -> None:
        until = until or tx.steady + tx.settings.job_lease
        self.set(tx, ("leasedAt",), tx.steady)
        self.set(tx, ("leaseUntil",), until)
        tx.wake_by(until)

    def note_recovery(self, tx: Transaction) -> None:
        if self.state["failingSince"]:
            self.set(tx, ("failingSince",), 0)


def named(internal: InternalState, name: str) -> Queue:
    state = internal if name == DEFAULT_QUEUE else internal["queues"].get(name) or empty_queue()
    return Queue(name, state)


def every(internal: InternalState) -> Iterator[Queue]:
    yield Queue(DEFAULT_QUEUE, internal)
    for name, state in internal["queues"].items():
        yield Queue(name, state)


def name_of(job: Job) -> str:
    return job.get("queue", DEFAULT_QUEUE)


def of_run(internal: InternalState, run: str) -> Queue | None:
    """The queue whose lease this run holds."""
    if run and internal["run"] == run:
        return Queue(DEFAULT_QUEUE, internal)
    for name, state in internal["queues"].items() if run else ():
        if state["run"] == run:
            return Queue(name, state)
    return None


def all_jobs(internal: InternalState) -> Iterator[Job]:
    for queue in every(internal):
        yield from queue.jobs


def are_empty(internal: InternalState) -> bool:
    in_others = internal["queues"] and any(each["jobs"] for each in internal["queues"].values())
    return not (internal["jobs"] or in_others or internal["failedJobs"])


def add(tx: Transaction, jobs: list[Job]) -> None:
    """A queue is stored with its first job, and then stays. The default one's jobs come last."""
    names = {name_of(job) for job in jobs} - {DEFAULT_QUEUE}
    for name in sorted(names - tx.internal["queues"].keys()):
        tx.set_internal(("queues", name), empty_queue())
    for job in sorted(jobs, key=lambda job: "queue" not in job) if names else jobs:
        named(tx.internal, name_of(job)).add(tx, job)
