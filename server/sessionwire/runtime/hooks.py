"""The app's say on an op, before the rules have theirs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import orjson

from sessionwire.kernel.access import Identity
from sessionwire.kernel.transaction import TransientRefusal
from sessionwire.logs import Misuse
from sessionwire.protocol.clock import Clock
from sessionwire.protocol.errors import CLOSING, SessionwireError
from sessionwire.protocol.state import State

logger = logging.getLogger("sessionwire")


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
        self.by_op: dict[str, list[Hook]] = {}
        self.deciding: dict[asyncio.Task[Any] | None, str] = {}
        """The session that each task is holding up with a hook."""

    async def run(self, proposal: Proposal, clock: Clock, timeout: int) -> bytes:
        """The op's encoded arguments after all its hooks. A hook that fails refuses the op."""
        task, deadline = asyncio.current_task(), asyncio.timeout(None)
        timer = clock.call_later(timeout / 1000, lambda: deadline.reschedule(0))
        self.deciding[task] = proposal.session
        try:
            async with deadline:
                for hook in self.by_op[proposal.name]:
                    if await hook(proposal) is not None:
                        raise Misuse("A hook returns nothing: change op.args, or raise.")
            return orjson.dumps(proposal.args)
        except SessionwireError as refusal:
            # The codes that make a client send the op again would have it do so for ever.
            final = refusal.code not in CLOSING and refusal.code != "gone"
            message = str(refusal.message).encode(errors="replace")[:1000].decode(errors="ignore")
            raise SessionwireError(refusal.code if final else "forbidden", message) from None
        except Exception:
            logger.exception("A hook failed on %s in session %s", proposal.name, proposal.session)
            raise TransientRefusal(
                "damaged", "The server could not check this op. Its log says why."
            ) from None
        finally:
            timer.cancel()
            del self.deciding[task]
