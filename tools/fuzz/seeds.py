"""Valid input, for the mutations to start from."""

from typing import Any

Object = dict[str, Any]

SESSION = "s1"

SCHEMA: Object = {
    "type": "object",
    "$defs": {"row": {"properties": {"name": {"type": "string"}}, "required": ["name"]}},
    "properties": {
        "name": {"type": "string", "minLength": 2, "x-message": "Your name?"},
        "email": {"type": "string", "format": "email", "x-sensitive": True},
        "card": {"type": "string", "pattern": "^[0-9]+$", "x-secret": True},
        "age": {"type": "integer", "x-warn": {"schema": {"maximum": 99}, "message": "Sure?"}},
        "address": {"type": "object", "properties": {"zip": {"enum": ["1", "2"]}}},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
    },
    "required": ["name"],
    "dependentRequired": {"card": ["email"]},
    "if": {"required": ["age"]},
    "then": {"required": ["address"]},
    "x-steps": [["name", "email"], ["card", "age", "address", "rows"]],
}
_DATA = {"name": "Ada", "email": "a@example.com", "card": "42", "rows": [{"name": "A"}]}
_TOOL = {"id": "p1", "type": "tool", "name": "pay", "input": {}, "state": "awaiting"}
_FILE = {"id": "p2", "type": "file", "url": "/a.png", "mediaType": "image/png"}
_CARD = {"type": "cart", "summary": "A cart", "componentId": "c2"}

# In this order, a service may send them all.
SCRIPT: list[tuple[str, Object]] = [
    ("message.add", {"type": "user", "content": "Red shoes!", "messageId": "m1", "parts": [_FILE]}),
    ("message.add", {"type": "assistant", "messageId": "m2", "replyTo": "m1", "streaming": True}),
    ("message.append", {"messageId": "m2", "text": "Here 👟"}),
    ("message.part", {"messageId": "m2", "part": {"id": "p2", "type": "text", "text": "a"}}),
    ("message.append", {"messageId": "m2", "text": "b", "partId": "p2"}),
    ("message.part", {"messageId": "m2", "part": _TOOL}),
    ("message.part", {"messageId": "m2", "part": _TOOL | {"id": "s1", "audience": "staff"}}),
    ("message.add", {"type": "system", "content": "A regular", "audience": "staff"}),
    ("message.end", {"messageId": "m2", "status": "waiting", "metadata": {"tokenCount": 2}}),
    ("message.respond", {"messageId": "m2", "partId": "p1", "value": {"approved": True}}),
    ("message.resume", {"messageId": "m2"}),
    ("message.cancel", {"messageId": "m2"}),
    ("message.retry", {"messageId": "m1", "content": "Blue shoes", "parts": [], "seen": 99}),
    ("version", {"messageId": "m1", "version": 1, "after": "m1"}),
    ("message.switch", {"messageId": "m1", "version": 1, "seen": 99}),
    ("message.retry", {"messageId": "m1"}),
    ("message.add", {"type": "component", "content": _CARD, "metadata": {"a": 1}}),
    ("message.add", {"type": "assistant", "content": "So", "streaming": True}),
    ("message.add", {"type": "user", "content": "Thanks"}),
    ("message.update", {"messageId": "m1", "content": "Boots", "metadata": {"a": None}}),
    ("message.react", {"messageId": "m1", "value": "👍"}),
    ("recentContext", {"count": 3}),
    ("completedForms", {"cursor": 9}),
    ("history", {"before": "m1", "limit": 2, "notes": True}),
    ("context.update", {"updates": {"user": {"email": "a@b.c"}, "business": {"cartItems": [1]}}}),
    ("context.update", {"updates": {"ai": {"topicHistory": ["a"]}, "user": {"name": "Ada"}}}),
    ("preferences.update", {"updates": {"theme": {"dark": True}}}),
    ("form.start", {"formId": "f1", "formType": "lead", "schema": SCHEMA, "data": _DATA}),
    ("form.set", {"formId": "f1", "field": "address.zip", "value": "1"}),
    ("form.set", {"formId": "f1", "field": "age", "value": 120}),
    ("form.set", {"formId": "f1", "field": "card", "value": "4242"}),
    ("form.insert", {"formId": "f1", "field": "rows", "value": {"name": "B"}, "rowId": "k"}),
    ("form.set", {"formId": "f1", "field": "rows.#k.name", "value": "C"}),
    ("form.choose", {"formId": "f1", "field": "rows", "value": {}, "chosen": False, "before": []}),
    ("form.set", {"formId": "f1", "field": "rows.1.name", "value": "C"}),
    ("form.remove", {"formId": "f1", "field": "rows.0"}),
    ("form.step", {"formId": "f1", "step": 2}),
    ("form.keep", {"formId": "f1"}),
    ("form.submit", {"formId": "f1", "seen": {"name": "Bo"}, "seenAt": 1}),
    ("form.submit", {"formId": "f1"}),
    ("secrets", {"formId": "f1"}),
    ("form.fail", {"formId": "f1", "errors": {"name": "Taken."}, "result": {"code": 1}}),
    ("form.complete", {"formId": "f1", "result": {"id": 7}}),
    ("form", {"formId": "f1"}),
    ("form.start", {"formId": "f2", "formType": "lead", "schema": SCHEMA, "reset": True}),
    ("form.reset", {"formId": "f2"}),
    ("form.set", {"formId": "f2", "field": "email", "value": "a@"}),
    ("form.submit", {"formId": "f2"}),
    ("component.register", {"componentId": "c1", "type": "a", "state": {"a": []}, "keep": True}),
    ("component.update", {"componentId": "c1", "updates": {"b": {"c": 1}}, "renderTime": 1.5}),
    ("component.update", {"componentId": "c1", "patch": [["add", ["a"], 1], ["del", ["b"]]]}),
    ("component.interact", {"componentId": "c1", "type": "error", "data": {"x": 1}}),
    ("agent.activate", {"agent": "@QA"}),
    ("command.record", {"agent": "dev", "command": "fix", "success": True, "result": [1]}),
    ("command.record", {"agent": "qa", "command": "gate", "error": "No."}),
    ("command.undo", {}),
    ("timer.set", {"key": "a", "name": "timer-a", "after": 1000, "every": 500, "data": {"a": 1}}),
    ("timer.set", {"key": "b", "name": "timer-b", "at": 2**41}),
    ("timer.cancel", {"key": "b"}),
    ("greeting", {"agent": "dev"}),
    ("workflows", {"prefix": "s"}),
    ("sessions", {"prefix": "s", "label": "a", "limit": 1}),
    ("session.read", {"seq": 3}),
    ("sessions", {"unread": True}),
    ("session.update", {"title": "Shoes", "labels": ["a"], "assignee": "grace"}),
    ("message.cancel", {"seen": 3}),
    ("message.cancel", {}),
    ("message.remove", {"messageId": "m1"}),
    ("session.clear", {}),
]

MESSAGES: list[Object] = [
    {"type": "ping"},
    {"type": "subscribe", "session": SESSION},
    {"type": "subscribe", "session": SESSION, "after": {"seq": 0, "at": 0}},
    {"type": "unsubscribe", "session": SESSION},
    {"type": "presence", "session": SESSION, "data": {"typing": True}},
    {"type": "watch", "id": "w", "prefix": "s"},
    {"type": "unwatch", "id": "w"},
    {"type": "erase", "id": "e", "session": "erased"},
    {"type": "query", "id": "q", "query": "sessions", "args": {"cursor": "1:s1"}},
    {
        "type": "op",
        "session": SESSION,
        "id": "#tab:2",
        "op": "command.undo",
        "expect": [[["messages", 0, "id"], "m1"], [["forms", "f1"], None]],
    },
]

AIOX: Object = {
    "sessionType": "workflow",
    "currentAgent": "dev",
    "previousAgent": "qa",
    "commandHistory": [
        "help",
        {"command": "gate", "agent": "qa", "timestamp": 1766664000, "error": {"code": 1}},
        {"command": "fix", "timestamp": "2025-12-25T12:00:09Z", "success": True, "result": {}},
    ],
    "agentTransitions": [{"from": "qa", "to": "dev", "timestamp": "1766664005000"}],
    "createdAt": 1766663940.5,
    "lastUpdated": "2025-12-25",
}


def message(name: str, args: Any, id: str) -> Object:
    """The op or the query of this name, as a client sends it."""
    if "." in name:
        return {"type": "op", "session": SESSION, "id": id, "op": name, "args": args}
    session = {} if name in ("workflows", "sessions") else {"session": SESSION}
    return {"type": "query", "id": id, "query": name, "args": args, **session}
