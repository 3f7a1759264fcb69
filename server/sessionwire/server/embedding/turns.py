"""Taking a step in a job's life, however long the store is away."""

from collections.abc import Callable
from typing import Any

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.clock import sleep

from ..engine import Awaited, Engine
from ..engine.requests import JobTurn
from ..rules import Decision, Happened

RETRY_SECONDS = 1


async def take_turn(
    engine: Engine,
    session: str,
    run: str = "",
    change: Callable[[Decision], Happened | None] = lambda d: None,
    read: Callable[[Decision], Any] = bool,
) -> Any:
    while True:
        caller = Awaited()
        engine.submit(JobTurn(caller, session, run, change, read))
        try:
            return await caller.value()
        except SessionwireError as error:
            if error.code != "unavailable":
                raise
        await sleep(engine.clock, RETRY_SECONDS)
