"""No answer to an op carries a summary, so these tests drive a kernel themselves."""

import pytest

from sessionwire.kernel.kernel import Kernel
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
        return self.kernel.env.features.summarize(session.state, session.internal)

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
    assert (len(session.kernel.session.archive_changes[-1].rows), session.reads) == (17, 0)
