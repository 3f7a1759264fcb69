"""Which thread a run is in.

An agent with a checkpointer remembers a thread, and AG-UI has no way to take something out of one.
So a thread goes on only while it holds just what the session does. Otherwise a new one starts from
the session's history, and what the old one was waiting for can never run.
"""

from hashlib import blake2b
from typing import Any
from uuid import uuid4

import orjson
from ag_ui import core

from sessionwire.protocol.ops import Object
from sessionwire.session.session import Session

HISTORY_LIMIT = 50

Conversation = dict[str, list[core.Message]]


class Thread:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._record: Object = dict(session.state.get("staffContext", {}).get("agentThread", {}))
        self.id = f"{session.id}:{uuid4().hex}"
        self._is_continued = False

    def is_own(self, id: str) -> bool:
        """False for the threads of the session that this one was copied from."""
        return self._session.id in (id, id.rpartition(":")[0])

    async def begin(self, conversation: Conversation, *, is_whole: bool) -> None:
        """For the question that ends the conversation. The thread can't be reused until `end`."""
        held, now = self._record.get("holds", []), _digests(conversation)
        if self._record.get("settled") and self.is_own(self._record["id"]) and held[-1] in now[:-1]:
            shared = now[: now.index(held[-1]) + 1]
            if shared == (held if is_whole else held[-len(shared) :]):
                self.join(self._record["id"])
        fresh: Object = {} if self._is_continued else {"dropped": [], "state": []}
        await self._save({"id": self.id, "settled": False, "holds": now, **fresh})

    def join(self, id: str) -> None:
        self.id, self._is_continued = id, id == self._record.get("id")

    def messages(self, conversation: Conversation) -> list[core.Message]:
        """Without those that the agent has dropped or rewritten, which it would take for new."""
        dropped = set(self._record["dropped"]) if self._is_continued else ()
        return [m for entries in conversation.values() for m in entries if m.id not in dropped]

    def state(self, state: Object) -> Object:
        """Without what the checkpointer has already, which a reducer would add a second time."""
        held = set(self._record["state"]) if self._is_continued else ()
        return {key: value for key, value in state.items() if _digest([key, value]) not in held}

    async def end(
        self, conversation: Conversation, checkpoint: tuple[list[core.Message], Object] | None
    ) -> None:
        """After a finished answer, which ends the conversation."""
        if self._record.get("id") != self.id:
            return
        update = {"settled": True, "holds": [*self._record["holds"], _digests(conversation)[-1]]}
        if checkpoint:
            messages, state = checkpoint
            if _has_open_call(messages):
                return  # Providers refuse an open call, so the next run starts a new thread.
            kept = set(map(_identity, messages))
            ours = (entry for entries in conversation.values() for entry in entries)
            update["dropped"] = [entry.id for entry in ours if _identity(entry) not in kept]
            update["state"] = [_digest(item) for item in state.items()]
        await self._save(update)

    async def _save(self, update: Object) -> None:
        self._record |= update
        await self._session.update_context({"agentThread": update}, audience="staff")


def _has_open_call(messages: list[core.Message]) -> bool:
    said = (message for message in messages if isinstance(message, core.AssistantMessage))
    calls = {call.id for message in said for call in message.tool_calls or ()}
    return bool(calls - {m.tool_call_id for m in messages if isinstance(m, core.ToolMessage)})


def _identity(message: core.Message) -> tuple[str, str | None]:
    """LangGraph reads a question with other text than its own as an edit, and goes back to it."""
    text = message.content if isinstance(message, core.UserMessage) else None
    return message.id, text if isinstance(text, str) else None


def _digests(conversation: Conversation) -> list[str]:
    return [
        _digest([id, [entry.model_dump(mode="json") for entry in entries]])
        for id, entries in conversation.items()
    ]


def _digest(value: Any) -> str:
    return blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()
