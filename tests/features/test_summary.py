"""No answer to an op carries a summary, so these tests drive a kernel themselves."""

import sys
import tracemalloc

import pytest

from sessionwire.kernel.kernel import Kernel
from sessionwire.kernel.size import StateSize
from sessionwire.kernel.transaction import Environment, RowsNeeded
from sessionwire.protocol.parsing import parse_op
from sessionwire.records import RowKey
from sessionwire.server import Identity
from sessionwire.server.features import built_in_features
from sessionwire.settings import Settings


class Session:
    id, who, run, may_repeat = "op", Identity("ada", "service"), "", False

    def __init__(self):
        env = Environment(Settings(analysis=False, state_messages=3), built_in_features())
        self.kernel, self.reads = Kernel("s1", env), 0
        self.kernel.advance(1, 1, 0)
        self.state = self.kernel.session.state

    @property
    def summary(self):
        session = self.kernel.session
        summary = self.kernel.env.features.summarize(session.state, session.internal)
        return {key: value for key, value in summary.items() if key != "unread"}

    def op(self, name, **args):
        self.resolve = lambda: (parse_op(name, args, 32), None)
        while True:
            try:
                return self.kernel.perform(self)
            except RowsNeeded as needed:
                self.kernel.rows[needed.lookup] = self.read(needed.lookup)

    def read(self, lookup):
        self.reads += 1
        rows = filter(None, self.kernel.session.archive_changes[-1].rows.values())
        rows = sorted(rows, key=lambda row: -row.rank)
        if isinstance(lookup, RowKey):
            return [row for row in rows if row.key == lookup.key]
        return [row for row in rows if lookup.after < row.rank < lookup.before]


@pytest.fixture
def session():
    return Session()


def test_a_summary_shows_how_a_session_stands(session):
    empty = {
        "status": "active",
        "title": "",
        "labels": [],
        "messageCount": 0,
        "streaming": False,
        "waiting": False,
        "forms": {},
        "sessionType": "new",
    }
    assert session.summary == empty
    schema = {"type": "object", "properties": {"a": {}, "b": {}}}
    session.op("form.start", formId="lead", formType="lead", schema=schema, data={"a": 1})
    session.op("session.update", title="Refund", labels=["urgent"], assignee="sam")
    session.op("message.add", type="assistant", messageId="a", streaming=True)
    assert session.summary == empty | {
        "title": "Refund",
        "labels": ["urgent"],
        "assignee": "sam",
        "messageCount": 1,
        "lastMessage": {"type": "assistant", "by": "ada", "text": ""},
        "streaming": True,
        "forms": {"lead": 50},
    }
    session.op("message.end", messageId="a", status="waiting")
    assert not session.summary["streaming"]


def test_the_title_is_the_start_of_the_first_user_message(session):
    session.op("message.add", type="assistant", content="Welcome")
    session.op("message.add", type="user", content="x" * 100, messageId="first")
    for _ in range(5):
        session.op("message.add", type="user", content="later")
    assert session.summary["title"] == "x" * 80 + "..."
    session.op("message.update", messageId="first", content="Edited")
    assert session.summary["title"] == "Edited"
    session.op("session.clear")
    assert session.summary["title"] == ""


def test_a_removed_message_hands_the_title_on(session):
    names = ["first", "second", "third"]
    for name in names:
        for _ in range(100):
            session.op("message.add", type="assistant")
        session.op("message.add", type="user", content=name, messageId=name)
    for name in names:
        assert session.summary["title"] == name
        session.op("message.remove", messageId=name)
    assert session.summary["title"] == ""


def test_a_conversation_never_reads_the_archive(session):
    for _ in range(10):
        session.op("message.add", type="user", content="Question")
        question = session.state["messages"][-1]["id"]
        session.op("message.retry", messageId=question)
        session.op("message.add", type="assistant", replyTo=question, streaming=True)
        answer = session.state["messages"][-1]["id"]
        session.op("message.append", messageId=answer, text="Answer")
        session.op("message.end", messageId=answer)
    assert (len(session.kernel.session.archive_changes[-1].rows), session.reads) == (37, 0)


def cost_of(action, *arguments):
    """The lines that it runs, and the most memory that it holds."""
    lines, tracer = 0, sys.gettrace()

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    tracemalloc.start()
    sys.settrace(count)
    try:
        action(*arguments)
        return lines, tracemalloc.get_traced_memory()[1]
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()


def test_a_part_costs_as_much_among_many_as_among_few():
    def part(id):
        return {"id": id, "type": "text", "text": "", "state": "awaiting"}

    def cost_among(count, padding):
        session, parts = Session(), [part(f"p{n}") for n in range(count)]
        session.op("preferences.update", updates={"padding": [{"a": [""]}] * padding})
        session.op("message.add", type="assistant", messageId="m", streaming=True, parts=parts)

        def action(n):
            session.op("message.part", messageId="m", part=part(f"new{n}"))
            session.op("message.part", messageId="m", part=part("p1") | {"n": n})
            session.op("message.append", messageId="m", partId="p2", text="a")
            session.op("message.respond", messageId="m", partId=f"p1{n}", value=1)
            session.op("message.end", messageId="m", status="waiting")
            session.op("message.resume", messageId="m")

        # Now and then an op builds the index, or grows a list.
        return map(min, *[cost_of(action, n) for n in range(4)])

    # The padding makes both states large enough to have their size counted exactly.
    for few, many in zip(cost_among(500, 6000), cost_among(5000, 0), strict=True):
        assert many < 1.2 * few


def test_parts_are_found_after_their_list_is_replaced(session):
    for ids in ("abc", "cab"):
        parts = [{"id": id, "type": "text", "text": ""} for id in ids]
        session.op("message.add", type="assistant", messageId="m", streaming=True, parts=parts)
        session.op("message.append", messageId="m", partId="a", text="!")
        assert session.state["messages"][0]["parts"][ids.index("a")]["text"] == "!"
        session.op("message.remove", messageId="m")


def test_small_edits_of_a_large_state_are_counted_exactly(session):
    session.op("preferences.update", updates={"padding": [{"a": [""]}] * 6000, "a": 0, "b": ""})
    session.op("message.add", type="assistant", messageId="m", streaming=True)
    for value in ("tea", 'a "té"', 12, 1.5, True, "", [1], "x"):
        session.op("preferences.update", updates={"a": value, "b": str(value)})
        session.op("message.append", messageId="m", text=str(value))
        counted, measured = session.kernel.session._size, StateSize(0)
        measured.measure(session.state)
        assert (counted.size, counted.memory) == (measured.size, measured.memory)
