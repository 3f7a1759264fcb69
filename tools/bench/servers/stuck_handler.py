"""The mounted app, with a reply handler that never returns."""

import time

from .in_fastapi import app as app
from .in_fastapi import wire


@wire.reply
def answer(*_: object) -> None:
    time.sleep(3600)
