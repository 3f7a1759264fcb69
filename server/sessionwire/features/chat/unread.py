"""How far each subject has read, and which messages have grown since.

A message's arrival is the `seq` of the event that last added to it. A message without one, such as
one that an earlier release stored, is read.
"""

from bisect import bisect
from collections.abc import Iterable
from typing import Literal

from sessionwire.kernel.readers import ANYONE_ELSE, Counts, reader_key
from sessionwire.protocol.ops import SessionRead
from sessionwire.protocol.state import Message

from .transaction import Arrivals, ChatInternalState, Transaction, with_steps

MAX_COUNT = 99
MAX_READERS = 100
KEPT_ARRIVALS = 128
"""Of each kind. It is more than `MAX_COUNT`, so that a removal leaves a full count full."""
TRIM_AT = 160

Kind = Literal["questions", "answers", "noted"]


def _kind(message: Message) -> Kind:
    """Staff count the questions and others' notes. The rest count others' questions and answers."""
    if message["type"] == "user":
        return "questions"
    return "noted" if "audience" in message else "answers"


def counts(internal: ChatInternalState) -> Counts:
    """This runs for each new summary, so it leaves the loops over messages to `sorted`."""
    marks, questions, answers = internal["marks"], internal["questions"], internal["answers"]
    asked, answered = sum(map(len, questions.values())), sum(map(len, answers.values()))
    noted = internal["noted"]
    all_notes = _seqs(noted) if noted else []
    if not (total := asked + answered) and not noted:
        return {}
    all_questions, all_answers = (_seqs(questions), _seqs(answers)) if marks else ([], [])
    default = _capped(total, asked + len(all_notes))
    result = {ANYONE_ELSE: default}
    for key in {**questions, **answers, **noted, **marks}:
        as_user, as_staff = total, asked
        if mark := marks.get(key, 0):
            as_staff -= bisect(all_questions, mark)
            as_user = as_staff + answered - bisect(all_answers, mark)
        if as_user and key in questions:
            as_user -= as_staff if len(questions) == 1 else _count_after(questions[key], mark)
        if as_user and key in answers:
            as_user -= _count_after(answers[key], mark)
        if noted:
            as_staff += len(all_notes) - bisect(all_notes, mark)
            as_staff -= _count_after(noted.get(key, {}), mark)
        if (count := _capped(as_user, as_staff)) != default:
            result[key] = count
    return result


def _capped(a: int, b: int) -> tuple[int, int]:
    return a if a < MAX_COUNT else MAX_COUNT, b if b < MAX_COUNT else MAX_COUNT


def _seqs(arrivals: Arrivals) -> list[int]:
    seqs: list[int] = []
    for own in arrivals.values():
        seqs += own.values()
    seqs.sort()
    return seqs


def _count_after(own: dict[str, int], mark: int) -> int:
    return len(own) - bisect(sorted(own.values()), mark) if mark else len(own)


def read(tx: Transaction, op: SessionRead) -> None:
    internal, key, seq = tx.internal, reader_key(tx.by), min(op.seq, tx.seq - 1)
    marks, staff = internal["marks"], internal["staffReaders"]
    if seq <= marks.get(key, 0):
        tx.keeps_summary = True
        return
    if key not in marks and len(marks) >= MAX_READERS:
        # Evict a reader who has written nothing, if there is one.
        authors = internal["questions"].keys() | internal["answers"].keys()
        oldest = min(marks, key=lambda k: (k in authors, marks[k]))
        tx.delete_internal(("marks", oldest))
        staff = [each for each in staff if each != oldest]
    if tx.is_staff and key not in staff:
        staff = sorted([*staff, key])
    if staff != internal["staffReaders"]:
        tx.set_internal(("staffReaders",), staff)
    tx.set_internal(("marks", key), seq)
    if seq > internal["highestMark"]:
        tx.set_internal(("highestMark",), seq)


def arrive(tx: Transaction, message: Message, rank: int) -> bool:
    """The message is new, or has grown. Returns whether that can change anyone's count."""
    kind, author, key = _kind(message), _author(message), str(rank)
    arrivals: Arrivals = with_steps(tx.internal, tx.internal_patch, kind)[kind]
    if before := arrivals.get(author, {}).get(key):
        tx.set_internal((kind, author, key), tx.seq)
        return before <= tx.internal["highestMark"]
    if sum(map(len, arrivals.values())) >= TRIM_AT:
        tx.set_internal((kind,), arrivals := _newest(arrivals))
    if author in arrivals:
        tx.set_internal((kind, author, key), tx.seq)
    else:
        tx.set_internal((kind, author), {key: tx.seq})
    return True


def forget(tx: Transaction, messages: Iterable[tuple[Message, int]]) -> None:
    """These messages, with their ranks, have left the conversation."""
    gone: dict[tuple[Kind, str], set[str]] = {}
    for message, rank in messages:
        gone.setdefault((_kind(message), _author(message)), set()).add(str(rank))
    kinds = {kind for kind, _ in gone}
    recorded = {kind: with_steps(tx.internal, tx.internal_patch, kind)[kind] for kind in kinds}
    for (kind, author), keys in gone.items():
        own = recorded[kind].get(author, {})
        if own and own.keys() <= keys:
            tx.delete_internal((kind, author))
        else:
            tx.internal_patch += [("del", (kind, author, key)) for key in own if key in keys]


def arrival_of(tx: Transaction, message: Message, rank: int) -> int | None:
    return tx.internal[_kind(message)].get(_author(message), {}).get(str(rank))


def fill(
    tx: Transaction, arrived: Iterable[tuple[Message, int, int]], marks: dict[str, int]
) -> None:
    """Fill an empty session from messages with their ranks and arrivals."""
    kinds: dict[Kind, Arrivals] = {}
    for message, rank, seq in arrived:
        kinds.setdefault(_kind(message), {}).setdefault(_author(message), {})[str(rank)] = seq
    for kind, arrivals in kinds.items():
        tx.set_internal((kind,), _newest(arrivals))
    tx.set_internal(("marks",), marks)
    tx.set_internal(("highestMark",), max(marks.values(), default=0))


def _author(message: Message) -> str:
    return reader_key(message.get("by", ""))


def _newest(arrivals: Arrivals) -> Arrivals:
    each = [(seq, author, key) for author, own in arrivals.items() for key, seq in own.items()]
    kept: Arrivals = {}
    for seq, author, key in sorted(each)[-KEPT_ARRIVALS:]:
        kept.setdefault(author, {})[key] = seq
    return kept
