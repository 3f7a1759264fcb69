"""A person takes the conversation over from the bot, and hands it back."""

from collections import defaultdict

from sessionwire.kernel import jobs, leases
from sessionwire.kernel.internal_state import Job
from sessionwire.protocol.state import OPEN, Message, awaits_answer
from sessionwire.records import RowRange
from sessionwire.settings import MIB

from . import stops, streams, transcript
from .entry import Entry
from .transaction import Transaction

SEARCHED_MESSAGES, SEARCHED_BYTES = 50, MIB
"""How much of the archive a hand-back searches for a question."""


def begin(tx: Transaction) -> None:
    """Like Stop, but an approval stays open, and its handler may finish the answer."""
    internal = tx.internal
    opened = [each for each in tx.state["messages"] if each["status"] in OPEN]
    asking = {each["id"] for each in opened if _has_open_approval(each)}
    running = internal["jobs"][0] if jobs.is_replying(tx) else None

    def is_dropped(job: Job) -> bool:
        is_asking = job is running and not asking.isdisjoint(internal["replies"])
        return not (is_asking or job["replyTo"] in asking)

    if "assignee" not in tx.state["metadata"]:
        # A handler that hands its question to a person doesn't want it back.
        queued = internal["jobs"][1:] if jobs.is_from_reply(tx) else internal["jobs"]
        cut_off = [job["replyTo"] for job in queued if "replyTo" in job and is_dropped(job)]
        tx.set_internal(("dueAfter",), min([tx.seq, *(rank - 1 for rank in _ranks(tx, cut_off))]))
    questions = [each.get("replyTo", each["id"]) for each in opened if each["id"] in asking]
    stops.record_takeover(tx, spared=_ranks(tx, questions))
    streams.end_all(tx, [each["id"] for each in opened if each["id"] not in asking], "cancelled")
    jobs.cancel_replies(tx, is_dropped)


def _has_open_approval(message: Message) -> bool:
    """An approval is open until its tool has a result, so a takeover lets that tool finish."""
    is_tool_due = any(
        part["type"] == "tool"
        and part.get("state") in ("responded", "running")
        and "respondedBy" in part
        and part.get("response") is not False
        for part in message.get("parts", ())
    )
    return is_tool_due or message["status"] == "waiting" or awaits_answer(message)


def end(tx: Transaction) -> None:
    if question := unanswered(tx):
        stops.spare(tx, question.rank)


def unanswered(tx: Transaction) -> Entry | None:
    """The latest question that the takeover kept from the bot, and that no one has answered."""
    after = tx.internal["dueAfter"]
    span = RowRange("message", after, limit=SEARCHED_MESSAGES, max_bytes=SEARCHED_BYTES)
    entries = [entry for entry in transcript.in_state(tx) if entry.rank > after]
    entries += transcript.in_archive(tx, span)
    answers: dict[str, list[Message]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: -entry.rank):
        message = entry.message
        if message["type"] == "user":
            if not (own := answers[message["id"]]):
                return None if stops.is_switched(tx, entry.rank) else entry
            if not all("operator" in each.get("metadata", ()) for each in own):
                return None  # The bot has read all before it.
        elif message["type"] != "system" and _is_answer(message):
            if "replyTo" in message:
                answers[message["replyTo"]].append(message)
            elif message["type"] == "assistant" and message.get("by") != leases.SERVER:
                return None  # A person's answer, and not a handler's reminder.
    return None


def _is_answer(message: Message) -> bool:
    """A cut-off answer counts only if it has an approval, whose tool might otherwise run twice."""
    is_cut_off = message["status"] in ("cancelled", "interrupted")
    return not is_cut_off or any(
        "respondedBy" in part or part.get("state") == "awaiting"
        for part in message.get("parts", ())
    )


def _ranks(tx: Transaction, ids: list[str]) -> list[int]:
    return [entry.rank for id in ids if (entry := transcript.look_up(tx, id))]
