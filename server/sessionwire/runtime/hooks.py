"""The app's `@wire.before` hooks, which can change or refuse an op before its rule runs."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any

import orjson

from sessionwire.kernel.access import Identity
from sessionwire.kernel.app_code import calling_app
from sessionwire.logs import Misuse
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.ops import OPS
from sessionwire.protocol.state import State

_PASSIVE = {name for name, op in OPS.items() if op.is_passive}


@dataclass(slots=True)
class Proposal:
    """An op that is about to be decided. A hook may change `args`, or raise to refuse it."""

    session: str
    name: str
    args: dict[str, Any]
    who: Identity
    state: State
    """The session as the op will find it. Read it, and never write to it."""


Hook = Callable[[Proposal], Awaitable[object]]


class Hooks:
    def __init__(self) -> None:
        self.registered: list[tuple[Collection[str], Hook]] = []
        """Each hook with the names of its ops, in which "*" stands for all but the passive."""
        self.deciding: dict[asyncio.Task[Any] | None, str] = {}
        """The session that waits for each task that is running a hook."""

    def of(self, op: str) -> list[Hook]:
        wildcard = op if op in _PASSIVE else "*"
        return [hook for names, hook in self.registered if op in names or wildcard in names]

    async def run(self, proposal: Proposal, clock: Clock, timeout: int) -> bytes:
        """The op's encoded arguments after all its hooks. A hook that fails refuses the op."""
        task, deadline = asyncio.current_task(), asyncio.timeout(None)
        timer = clock.call_later(timeout / 1000, lambda: deadline.reschedule(0))
        self.deciding[task] = proposal.session
        try:
            failure = f"A hook failed on {proposal.name} in session {proposal.session}"
            with calling_app(failure, may_cancel=True):
                async with deadline:
                    for hook in self.of(proposal.name):
                        if await hook(proposal) is not None:
                            raise Misuse("A hook returns nothing: change op.args, or raise.")
                return orjson.dumps(proposal.args)
        finally:
            timer.cancel()
            del self.deciding[task]
