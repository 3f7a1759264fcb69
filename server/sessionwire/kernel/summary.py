"""What a list of sessions shows of each."""

from typing import Any

from sessionwire.protocol.state import State

from .internal_state import InternalState


def summarize(state: State, internal: InternalState) -> dict[str, Any]:
    metadata = state["metadata"]
    summary = {
        "status": state["status"],
        "title": metadata.get("title", internal["opening"]),
        "labels": metadata.get("labels", []),
        "messageCount": metadata["messageCount"],
        "streaming": bool(internal["streams"]),
        "forms": {name: form["progress"]["completion"] for name, form in state["forms"].items()},
        "sessionType": state["workflow"]["sessionType"],
    }
    if "assignee" in metadata:
        summary["assignee"] = metadata["assignee"]
    if "currentAgent" in state["workflow"]:
        summary["currentAgent"] = state["workflow"]["currentAgent"]
    return summary
