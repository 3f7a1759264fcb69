"""The engine: it puts requests in order, commits what they change, and only then answers."""

from .cross_session import query_across_sessions
from .outbox import Outbox, Socket
from .requests import (
    Answer,
    AwaitableCaller,
    OpRequest,
    QueryRequest,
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
    "Request",
    "Runtime",
    "Socket",
    "SubscribeRequest",
    "UnsubscribeRequest",
    "query_across_sessions",
]
