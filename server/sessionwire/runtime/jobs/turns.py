"""Taking a step in a job's life, however long the store is away."""

from collections.abc import Callable
from typing import Any

from sessionwire.kernel import NewEvent, Transaction
from sessionwire.protocol import SessionwireError
from sessionwire.protocol.clock import sleep

from .. import AwaitableCaller, Runtime
from ..requests import JobRequest

RETRY_SECONDS = 1


async def take_turn(
    runtime: Runtime,
    session: str,
    run: str = "",
    change: Callable[[Transaction], NewEvent | None] = lambda tx: None,
    read: Callable[[Transaction], Any] = bool,
) -> Any:
    while True:
        caller = AwaitableCaller()
        runtime.submit(JobRequest(caller, session, run, change, read))
        try:
            return await caller.value()
        except SessionwireError as error:
            if error.code != "unavailable":
                raise
        await sleep(runtime.clock, RETRY_SECONDS)
