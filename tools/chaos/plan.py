"""What one run does."""

from dataclasses import dataclass

JOB_LEASE = 3  # With 2, a busy machine's own pauses are enough to lose a lease.
STREAM_TIMEOUT = 3
HOUR_MS = 3_600_000
FOREVER = "3650d"  # No sum of clock steps reaches it.
TIMEOUT_SECONDS = 90
"""Seconds without progress after which the harness stops waiting, and the run fails."""


@dataclass(frozen=True)
class Plan:
    """A run goes on until it has had both its faults and its acknowledged ops."""

    faults: int
    ops: int
    seed: int = 1
    nodes: int = 3
    """On PostgreSQL. SQLite has one."""
    teams: int = 8
    """A team is three clients that write one session together, and then the next."""
    kinds: tuple[str, ...] = ()
    """Only these kinds of fault. By default, all that the store can have."""
    abandon_streams: bool = True
    """This makes the run wait for the stream timeout at its end."""
    timeout: float = TIMEOUT_SECONDS
    """Seconds that the clients wait for progress."""
    plant: str = ""
    """A bug from `tools.chaos.planted` to put into the nodes."""
