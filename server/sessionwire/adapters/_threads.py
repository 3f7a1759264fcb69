"""Calling an app's tool or upload function, which may be async or plain."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from inspect import isawaitable
from typing import Any

from sessionwire.server.handlers import is_async
from sessionwire.server.thread_pool import MAX_THREADS

# Not the loop's default pool: that has only a few threads, and name lookups need them.
_pool = ThreadPoolExecutor(MAX_THREADS, "sessionwire-adapter")


async def call_function(function: Callable[[], Any]) -> Any:
    """A plain function may block, so it runs in a thread."""
    if is_async(function):
        return await function()
    result = await asyncio.get_running_loop().run_in_executor(_pool, copy_context().run, function)
    return await result if isawaitable(result) else result
