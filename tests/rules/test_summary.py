"""No message on a socket carries a summary, so these tests play the engine's part themselves."""

import orjson
import pytest

from sessionwire.kernel import (
    Registry,
    RowsNeeded,
    Transaction,
    decide,
    empty_internal_state,
    summarize,
)
from sessionwire.protocol.parsing import parse_op
from sessionwire.protocol.patch import apply
from sessionwire.protocol.state import empty_state
from sessionwire.records import Row, RowKey
from sessionwire.settings import Settings


class Session:
    def __init__(self):
        self.state, self.internal, self.archive = empty_state("s1"), empty_internal_state(), {}
        self.settings = Settings(analysis=False, state_messages=3)
        self.seq = self.reads = 0

    @property
    def summary(self):
        return summarize(self.state, self.internal)

    def op(self, name, **args):
        self.seq += 1
        fetched = {}
        while True:
            tx = Transaction(
                self.state, self.internal, self.settings, Registry(), fetched, self.seq, 1, 1, "ada"
            )
            try:
                decide(tx, parse_op(name, args, 32), None)
                break
            except RowsNeeded as missing:
                fetched[missing.lookup] = self.read(missing.lookup)
        apply(self.state, tx.patch)
        apply(self.internal, tx.internal_patch)
        for kind, key, *filed in filter(None, tx.row_changes):
            self.archive.pop(key, None)
            if filed:
                self.archive[key] = Row(kind, key, filed[0], orjson.dumps(filed[1]))

    def read(self, lookup):
        self.reads += 1
        rows = sorted(self.archive.values(), key=lambda row: -row.rank)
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
    assert (len(session.archive), session.reads) == (17, 0)
