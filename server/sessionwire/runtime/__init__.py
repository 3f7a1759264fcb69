"""Drives the kernels: loads them, commits their changes, and only then answers and fans out."""

from .cross_session import query_across_sessions
from .outbox import Outbox, Socket
from .requests import (
    Answer,
    AwaitableCaller,
    OpRequest,
    QueryRequest,
    ReadRequest,
    Request,
    SubscribeRequest,
    UnsubscribeRequest,
)
from .runtime import Runtime

__all__ = [
    "Answer",
    "AwaitableCaller",
    "OpRequest",
    "Outbox",
    "QueryRequest",
    "ReadRequest",
    "Request",
    "Runtime",
    "Socket",
    "SubscribeRequest",
    "UnsubscribeRequest",
    "query_across_sessions",
]
