"""Whatever a session holds, its export can be imported, and little is lost on the way."""

from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.runtime.copying import export_session, import_session

from .oracles import Finding, require_equal
from .rig import Rig
from .seeds import SESSION, Object

_KEPT = ("metadata", "context", "preferences", "components", "workflow")
_OPEN = ("streaming", "waiting")


async def check_round_trip(rig: Rig, session: str = SESSION) -> None:
    if not orjson.loads(await rig.look(session))["seq"]:
        return
    files = [await export_session(rig.runtime, session)]
    for id in (f"{session}-copy", f"{session}-again"):
        try:
            await import_session(rig.runtime, id, files[-1])
        except SessionwireError as error:
            raise Finding(f"an export can be imported: {error}") from error
        files.append(await export_session(rig.runtime, id))
    source, copy, again = map(orjson.loads, files)
    with_data = b'"$secret"' not in files[0]  # Secrets stay behind, and their masks with them.
    require_equal("a copy keeps its content", _kept(source, with_data), _kept(copy, with_data))
    again["session"] = again["state"]["id"] = copy["session"]
    require_equal("a copy of a copy is exact", copy, again)
    rig.tally["round trips"] += 1


def _kept(export: Object, with_data: bool) -> Any:
    """A copy's open messages are interrupted, and its forms are validated again."""
    state = export["state"]
    form_keys = ["schema", "status", "data"] if with_data else ["schema", "status"]
    return {
        **{key: state[key] for key in _KEPT},
        "messages": [
            message | {"status": "interrupted"} if message["status"] in _OPEN else message
            for message in export["messages"]
        ],
        "forms": {id: [form[key] for key in form_keys] for id, form in state["forms"].items()},
        "completed": {form["id"]: [form[key] for key in form_keys] for form in export["forms"]},
    }
