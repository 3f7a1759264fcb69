"""Running one case, in which anything that the server logs as an error is a finding too."""

import asyncio
import logging
from collections import Counter
from logging.handlers import BufferingHandler
from random import Random

from .oracles import Finding
from .rig import running_rig
from .targets import TARGETS

HUNG_SECONDS = 60


async def run_case(target: str, seed: int, tally: Counter[str]) -> None:
    rng = Random(f"{target} {seed}")
    errors = BufferingHandler(capacity=10**6)
    errors.setLevel(logging.ERROR)
    logging.root.addHandler(errors)  # This also catches exceptions in the loop's callbacks.
    try:
        async with asyncio.timeout(HUNG_SECONDS), running_rig(rng, tally) as rig:
            await TARGETS[target](rng, rig)
    finally:
        logging.root.removeHandler(errors)
        for record in errors.buffer:
            cause = record.exc_info[1] if record.exc_info else None
            raise Finding(f"the server logged: {record.getMessage()}: {cause!r}") from cause
