"""Sessions as text for people. All text from the server passes through `printable`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len

from sessionwire.client._printable import printable

_Json = dict[str, Any]
_CELL_CHARACTERS = 160  # Room for the longest session id.
_RECENT_COMMANDS = 10


def summaries(sessions: list[_Json]) -> str:
    """A damaged session's summary has only its id, position and status."""
    rows = (
        (
            s["session"],
            s["status"],
            _time(s["at"]),
            s.get("messageCount", ""),
            s.get("currentAgent", ""),
            ",".join(s.get("labels", ())),
            s.get("title", ""),
        )
        for s in sessions
    )
    return _table([("SESSION", "STATUS", "CHANGED", "MESSAGES", "AGENT", "LABELS", "TITLE"), *rows])


def session(stored: _Json) -> str:
    return "\n\n".join(_table(rows) for rows in _sections(stored) if len(rows) > 1)


def event(event: _Json) -> str:
    added = (step[2] for step in event["patch"] if step[:2] == ["add", ["messages"]])
    detail = " ".join(map(_text, added)) or json.dumps(event["data"], ensure_ascii=False)
    cells = event["seq"], _time(event["at"]), event["name"], event.get("by", "-"), detail
    return "  ".join(map(_cell, cells))


def _sections(stored: _Json) -> Iterator[Sequence[Sequence[object]]]:
    state = stored["state"]
    metadata, workflow = state["metadata"], state["workflow"]
    facts = {
        "Session": stored["session"],
        "Title": metadata.get("title"),
        "Status": state["status"],
        "Changed": f"{_time(stored['at'])} (seq {stored['seq']})",
        "Labels": ", ".join(metadata.get("labels", ())),
        "Assignee": metadata.get("assignee"),
        "Messages": metadata["messageCount"],
        "Agent": workflow.get("currentAgent"),
    }
    yield [fact for fact in facts.items() if fact[1]]
    yield [("SENT", "TYPE", "STATUS", "ID", "TEXT")] + [
        (_time(m["timestamp"]), m["type"], m["status"], m["id"], _text(m))
        for m in state["messages"]
    ]
    yield [("FORM", "TYPE", "STATUS", "FILLED")] + [
        (f["id"], f["formType"], f["status"], f"{f['progress']['completion']}%")
        for f in state["forms"].values()
    ]
    yield [("COMPONENT", "TYPE", "INTERACTIONS")] + [
        (c["id"], c["type"], c["metrics"]["interactionCount"]) for c in state["components"].values()
    ]
    yield [("ENDED", "AGENT", "COMMAND", "OUTCOME")] + [
        (_time(c["timestamp"]), c["agent"], c["command"], _outcome(c))
        for c in workflow["commandHistory"][-_RECENT_COMMANDS:]
    ]


def _text(message: _Json) -> str:
    content = message["content"]
    if not isinstance(content, str):
        content = f"[{content.get('type')}]"
    return "".join([content, *(p["text"] for p in message.get("parts", ()) if p["type"] == "text")])


def _outcome(command: _Json) -> str:
    if command.get("undone"):
        return "undone"
    return "ok" if command["success"] else f"failed: {command.get('error', '')}".rstrip(": ")


def _time(milliseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # An imported file can name any time.
        return str(milliseconds)


def _cell(value: object) -> str:
    text = str(value)
    return printable(text[:_CELL_CHARACTERS]) + ("..." if len(text) > _CELL_CHARACTERS else "")


def _table(rows: Iterable[Sequence[object]]) -> str:
    """One line a row and no id cut to fit, so that grep and copying work."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )
