"""Which handlers exist and which runs are alive. The runtime keeps this up to date."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .internal_state import DEFAULT_QUEUE, Job

# These stand for the reply handler and the erase handlers among the names of handled events.
REPLY, ERASE = "reply", "erase"
ERASE_QUEUE = "(erase)"  # No app's queue can have this name.


@dataclass(slots=True)
class HandlerRegistry:
    handled: dict[str, set[str]] = field(default_factory=dict)
    """By an event's name, the queues in which it has handlers on this node."""
    handled_anywhere: dict[str, set[str]] = field(default_factory=dict)
    """The same for all running nodes, which differ during a rolling deploy."""
    runs: set[str] = field(default_factory=set)
    """The ids of the runs that are alive on this node."""
    parked: set[str] = field(default_factory=set)
    """The ids of the runs whose handlers are parked on this node."""

    def add(self, name: str, queue: str) -> None:
        for handled in self.handled, self.handled_anywhere:
            handled.setdefault(name, set()).add(queue)

    def announcement(self) -> set[str]:
        """What this node handles, for the other nodes."""
        return {
            name if queue == DEFAULT_QUEUE else f"{name} {queue}"
            for name, queues in self.handled.items()
            for queue in queues
        }

    def learn(self, announcements: Iterable[set[str]]) -> None:
        """Take in what all the other running nodes handle."""
        self.handled_anywhere = {}
        for entry in self.announcement().union(*announcements):
            name, _, queue = entry.partition(" ")
            self.handled_anywhere.setdefault(name, set()).add(queue or DEFAULT_QUEUE)

    def queues_served_by(self, job: Job) -> set[str]:
        """The queues whose handlers on this node the job calls. It is empty if there are none.

        A deploy may have moved a handler to a queue that has no job for this event. Then one of
        the event's jobs takes it on, if possible one that has lost its own handlers.
        """
        here = self.handled.get(REPLY if "replyTo" in job else job["name"], set())
        own = job.get("queue", DEFAULT_QUEUE)
        queued = job.get("eventQueues", [own])
        heir = next((queue for queue in queued if queue not in here), queued[0])
        return (here & {own}) | (here.difference(queued) if heir == own else set())
