"""Activating agents, and recording and undoing their commands."""

from sessionwire.kernel.feature import NewEvent
from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.agents import agent_name, command_name
from sessionwire.protocol.ops import AgentActivate, CommandRecord, CommandUndo, Object
from sessionwire.protocol.state import State

from . import tally
from .entries import KEPT, command_entry, promoted_type


def activate(tx: Transaction, op: AgentActivate) -> NewEvent | None:
    agent, previous = agent_name(op.agent), tx.state["workflow"].get("currentAgent")
    if agent == previous:
        return None
    tally.start(tx)
    _set_agent(tx, agent, tx.state["workflow"]["commandCount"])
    return "agent-activated", {"agent": agent} | ({"previousAgent": previous} if previous else {})


def record(tx: Transaction, op: CommandRecord) -> NewEvent:
    agent, command = agent_name(op.agent), command_name(op.command)
    entry = command_entry((agent, command), tx.now, op.success, op.result, op.error, tx.settings)
    tally.start(tx)
    _append(tx, "commandHistory", entry)
    _set_agent(tx, agent, tx.state["workflow"]["commandCount"] + 1)
    return "command-recorded", {"agent": agent, "command": command, "success": entry["success"]}


def undo(tx: Transaction, op: CommandUndo) -> NewEvent | None:
    for index, entry in reversed(list(enumerate(tx.state["workflow"]["commandHistory"]))):
        if not entry.get("undone"):
            tx.set(("workflow", "commandHistory", index, "undone"), True)
            _update(tx, {"lastUpdated": tx.now})
            return "command-undone", {"agent": entry["agent"], "command": entry["command"]}
    return None


def summarize(summary: Object, state: State, internal: object) -> None:
    workflow = state["workflow"]
    summary["sessionType"] = workflow["sessionType"]
    if "currentAgent" in workflow:
        summary["currentAgent"] = workflow["currentAgent"]


def time_out(tx: Transaction) -> None:
    _update(tx, {"commandCount": 0, "sessionType": "new"})


def _set_agent(tx: Transaction, agent: str, count: int) -> None:
    workflow = tx.state["workflow"]
    previous = workflow.get("currentAgent", agent)
    if previous != agent:
        _append(tx, "agentTransitions", {"from": previous, "to": agent, "timestamp": tx.now})
        _update(tx, {"previousAgent": previous})
    session_type = promoted_type(workflow["sessionType"], count, previous != agent, tx.settings)
    values = {
        "currentAgent": agent,
        "commandCount": count,
        "sessionType": session_type,
        "createdAt": workflow.get("createdAt", tx.now),
        "lastUpdated": tx.now,
    }
    _update(tx, values)


def _append(tx: Transaction, key: str, entry: Object) -> None:
    if len(entries := tx.state["workflow"][key]) == KEPT:
        if key == "commandHistory":
            tally.add(tx, commands=entries[:1])
        else:
            tally.add(tx, handovers=entries[:1])
        tx.delete(("workflow", key, 0))
    tx.add(("workflow", key), entry)


def _update(tx: Transaction, values: Object) -> None:
    for key, value in values.items():
        if tx.state["workflow"].get(key) != value:
            tx.set(("workflow", key), value)
