"""The requests that move a job through its life."""

from collections.abc import Callable
from typing import Any

from sessionwire.kernel.feature import NewEvent
from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol import SessionwireError
from sessionwire.protocol.clock import sleep
from sessionwire.protocol.frames import Result

from ..node import Node
from ..requests import Answer, AwaitableCaller, Request
from ..runtime import Runtime

RETRY_SECONDS = 1

Rule = Callable[[Any], NewEvent | None]
Read = Callable[[Transaction], Any]


class _JobRequest(Request):
    outlives_session = True

    def __init__(self, caller: AwaitableCaller, session: str, run: str, rule: Rule, read: Read):
        super().__init__(caller, session)
        self._run, self._rule, self._read = run, rule, read

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        event = self._rule(tx := kernel.begin(run=self._run))
        if tx.internal_patch:
            kernel.record(tx, event)
        if kernel.session.internal["failedJobs"]:
            kernel.fire_timers()
        return Result("", self._read(kernel.begin(run=self._run)))


def submit_rule(
    runtime: Runtime, session: str, run: str, rule: Rule, read: Read = bool
) -> AwaitableCaller:
    """Apply a rule, which must be safe to apply twice. The answer is what `read` then finds."""
    runtime.submit(_JobRequest(caller := AwaitableCaller(), session, run, rule, read))
    return caller


async def apply_rule(
    runtime: Runtime, session: str, run: str = "", rule: Rule = lambda _: None, read: Read = bool
) -> Any:
    """The same, retried for as long as the store is unavailable."""
    while True:
        try:
            return await submit_rule(runtime, session, run, rule, read).value()
        except SessionwireError as error:
            if error.code != "unavailable":
                raise
        await sleep(runtime.clock, RETRY_SECONDS)
