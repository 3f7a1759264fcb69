"""The reply handler's jobs: which events call for one, and what the person sees if it fails."""

from typing import Any

import orjson

from sessionwire.kernel import jobs, leases
from sessionwire.kernel.access import is_profile
from sessionwire.kernel.feature import NewEvent
from sessionwire.kernel.internal_state import Job, QueueState
from sessionwire.protocol.ops import MessageEnd
from sessionwire.protocol.state import Message, State

from . import staff_view, stops, streams, takeover, transcript
from .transaction import ChatInternalState, Transaction

ANSWER_FAILED = "Something went wrong with this answer."
_ASKING_EVENTS = ("message-added", "message-retried", "message-responded", "session-updated")


class ChatReplies:
    """The kernel's `Replies`, with message ids as its ids."""

    response_event = "message-responded"

    def id_in(self, event: NewEvent) -> str:
        message_id: str = event[1]["messageId"]
        return message_id

    def wants_reply_to(self, tx: Transaction, event: NewEvent) -> str | None:
        name, state = event[0], tx.state
        if name not in _ASKING_EVENTS or is_profile(state["id"]):
            return None
        is_taken = "assignee" in state["metadata"]
        if name == "session-updated":
            is_handed_back = is_taken and ("del", ("metadata", "assignee")) in tx.patch
            question = takeover.unanswered(tx) if is_handed_back else None
            return question.message["id"] if question else None
        if jobs.is_from_reply(tx):
            return None
        id = self.id_in(event)
        if name == self.response_event:
            return id
        added = (step[2] for step in tx.patch if step[0] == "add" and step[1] == ("messages",))
        messages = added if name == "message-added" else state["messages"]
        is_question = any(each["id"] == id and each["type"] == "user" for each in messages)
        return id if is_question and not is_taken else None

    def argument_of(self, tx: Transaction, job: Job) -> Any:
        if not (entry := transcript.look_up(tx, job["replyTo"])):
            return None
        status = entry.message["status"]
        is_unused = status == "waiting" or (status == "interrupted" and job["starts"] > 1)
        if job["name"] == self.response_event and not is_unused:
            return None  # An earlier job, or a producer that waited in place, took the response.
        return orjson.loads(orjson.dumps(staff_view.of(tx, [entry])[0].message))

    def is_waiting(self, state: State, id: str) -> bool:
        return any(each["id"] == id and each["status"] == "waiting" for each in state["messages"])

    def is_run_waiting(self, state: State, internal: ChatInternalState, queue: QueueState) -> bool:
        replies = queue["replies"]
        if not (queue["run"] and replies) or replies[-1] in internal["streams"]:
            return False
        return self.is_waiting(state, replies[-1])

    def has_replied(self, tx: Transaction) -> bool:
        if not (replies := tx.internal["replies"]):
            return False
        last = transcript.look_up(tx, replies[-1])
        return not last or last.message["status"] not in ("streaming", "interrupted")

    def on_interrupt(self, tx: Transaction, queue: QueueState) -> NewEvent | None:
        unended = streams.of_run(tx, queue)
        return streams.end_all(tx, unended, "interrupted") if unended else None

    def on_failure(self, tx: Transaction, queue: QueueState, error: str) -> NewEvent | None:
        job = queue["jobs"][0]
        if unended := streams.of_run(tx, queue):
            return _end_as_failed(tx, unended[-1], error)  # The earlier ones time out.
        if "replyTo" not in job or queue["replies"]:
            return None
        return _add_failed_answer(tx, job["replyTo"], error)


def fail_if_unanswered(message_id: str, tx: Transaction) -> NewEvent | None:
    """For a handler that returned, and left its answer to a task that can no longer write."""
    for message in tx.state["messages"]:
        is_done = message["type"] != "user" and message["status"] == "done"
        is_answer = message["type"] != "component" and message.get("replyTo") == message_id
        if is_answer or (message["id"] == message_id and is_done):
            return None
    return leases.as_server(tx, _add_failed_answer(tx, message_id, ANSWER_FAILED))


def _add_failed_answer(tx: Transaction, message_id: str, error: str) -> NewEvent | None:
    """`message_id` is the question, or the message in which a person responded."""
    if not (entry := transcript.look_up(tx, message_id)):
        return None
    asked = entry.message
    if asked["status"] == "waiting":
        return _end_as_failed(tx, message_id, error)
    question = message_id if asked["type"] == "user" else asked.get("replyTo", "")
    # A switch stops a range of ranks, and an answer to an earlier question can lie inside it.
    if stops.is_stopped(tx, (transcript.look_up(tx, question) or entry).rank):
        return None
    message: Message = {
        "id": transcript.new_id(),
        "type": "assistant",
        "content": "",
        "timestamp": tx.now,
        "status": "failed",
        "by": leases.SERVER,
        "metadata": {"error": error},
    }
    if question:
        message["replyTo"] = question
    transcript.insert(tx, message)
    return "message-added", {"messageId": message["id"]}


def _end_as_failed(tx: Transaction, message_id: str, error: str) -> NewEvent | None:
    return streams.end(tx, MessageEnd(message_id, "failed", {"error": error}), any_size=True)
