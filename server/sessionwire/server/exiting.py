"""Ending a process that an abandoned handler would keep alive for ever."""

import asyncio
import logging
import os
import sys
import threading
from traceback import walk_stack
from types import FrameType

logger = logging.getLogger("sessionwire")

PATIENCE_SECONDS = 2


def exit_if_held_up() -> None:
    """Python waits for every task as it closes a loop, and for every thread as it exits.

    Only a main thread that is caught in one of those waits is ended, not a program that goes on.
    """
    loop = asyncio.get_running_loop()

    def is_last_wait(frame: FrameType) -> bool:
        if frame.f_code is asyncio.Runner.close.__code__:
            return frame.f_locals.get("loop") is loop
        return frame.f_globals is vars(threading) and frame.f_code.co_name == "_shutdown"

    def check() -> None:
        innermost = sys._current_frames()[main_thread]
        if any(is_last_wait(frame) for frame, _ in walk_stack(innermost)):
            logger.error("A handler that was cancelled won't end. Exiting without it.")
            os._exit(0)

    if (main_thread := threading.get_ident()) == threading.main_thread().ident:
        timer = threading.Timer(PATIENCE_SECONDS, check)
        timer.daemon = True
        timer.start()
