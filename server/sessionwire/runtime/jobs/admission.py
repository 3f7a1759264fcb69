"""Which jobs may run side by side on this node."""

from collections import Counter
from typing import TypeVar

from sessionwire.kernel import queues
from sessionwire.kernel.internal_state import Job

Key = TypeVar("Key")

SUSPECT_CRASHES = 2


class Admission:
    """One user's jobs get a share of the node, in each queue.

    A job that was running during two crashes may be their cause. It never runs beside another job
    that has been through a crash, so that the next crash doesn't use up that job's tries.
    """

    def __init__(self, per_user: int) -> None:
        self._per_user = per_user
        self._by_user: Counter[tuple[str, str]] = Counter()
        self._crashes: Counter[int] = Counter()

    def admits(self, job: Job) -> bool:
        if "by" in job and self._by_user[job["by"], queues.name_of(job)] >= self._per_user:
            return False
        if job["crashes"] and self._crashes:
            return max(job["crashes"], *self._crashes) < SUSPECT_CRASHES
        return True

    def enter(self, job: Job) -> None:
        if "by" in job:
            self._by_user[job["by"], queues.name_of(job)] += 1
        if job["crashes"]:
            self._crashes[job["crashes"]] += 1

    def leave(self, job: Job) -> None:
        if "by" in job:
            _count_down(self._by_user, (job["by"], queues.name_of(job)))
        if job["crashes"]:
            _count_down(self._crashes, job["crashes"])


def _count_down(counter: Counter[Key], key: Key) -> None:
    counter[key] -= 1
    if not counter[key]:
        del counter[key]
