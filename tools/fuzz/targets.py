"""One case of each target. All of a case follows from its random generator."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from logging.handlers import BufferingHandler
from random import Random
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import apply
from sessionwire.runtime.copying import export_session, import_session

from . import model
from .mutation import any_value, clone, encode, enlarged, garbled, mutated, places, varied
from .oracles import FRAME_BYTES, REFUSALS, Finding, require, require_equal, require_schema
from .rig import Peer, Rig, running_rig
from .seeds import AIOX, MESSAGES, SCRIPT, SESSION, Object, message

HUNG_SECONDS = 60
JUMPS = [1, 6, 121, 301, 1801, 3601, 90_000]  # Seconds: just past each timer.
_KEPT = ("metadata", "context", "preferences", "components", "workflow")
_OPEN = ("streaming", "waiting")


async def frames(rng: Random, rig: Rig) -> None:
    role = rng.choice(["viewer", "user", "service", "service", "service"])
    hello = {"type": "hello", "token": role}
    peer, writer = await rig.connect(role), await rig.connect("service")
    for number in range(100):
        if peer.closed:
            peer = await rig.connect(role) if rng.random() < 0.9 else Peer(rig.connections)
        scripted = message(*SCRIPT[number // 2 % len(SCRIPT)], f"op{number}")
        batch = rng.sample([hello, *MESSAGES, *[scripted] * 8], rng.choice([1, 1, 2, 5]))
        value = batch if len(batch) > 1 else batch[0]
        frame = garbled(rng, encode(value)) if number % 2 else encode(mutated(rng, value))
        if rng.random() < 0.3:  # Only the values change, so that more get past the parser.
            frame = encode([_with_one_field_varied(rng, each) for each in batch])
        peer.connection.inbox.receive(frame[:FRAME_BYTES])
        # Whatever came before, a connection that stays open still answers.
        peer.connection.inbox.receive(encode(message("history", {"limit": 1}, "after the frame")))
        answers = await peer.until(lambda answer: answer.get("id") == "after the frame")
        require(peer.closed in (None, 4401), f"the connection closed with {peer.closed}")
        refused = any(answer["type"] == "error" for answer in answers)
        rig.tally["refused" if refused else "accepted"] += 1
        if number % 2:  # So that the session gets somewhere.
            await writer.ask(scripted | {"id": f"valid{number}"})
    await rig.check()


def _with_one_field_varied(rng: Random, sent: Any) -> Any:
    fields = [key for key in sent if key not in ("type", "op", "query")]
    return sent | {key: varied(rng, sent[key]) for key in rng.sample(fields, bool(fields))}


async def ops(rng: Random, rig: Rig, steps: int = 120) -> None:
    """Mostly follows the script, so that an op often finds what it needs."""
    service, user = await rig.connect("service"), await rig.connect("user")
    place, mutation_rate = rng.randrange(len(SCRIPT)), rng.choice([0.2, 0.5, 0.8])
    is_heavy = rng.random() < 0.1
    for number in range(steps):
        place += rng.choice([1] * 16 + [0, 0, -2, -5, rng.randrange(len(SCRIPT))])
        name, args = SCRIPT[place % len(SCRIPT)]
        args = enlarged(rng, args) if is_heavy and rng.random() < 0.7 else args
        args = varied(rng, args) if rng.random() < mutation_rate else args
        await rig.send(user if rng.random() < 0.15 else service, message(name, args, f"op{number}"))
        if rng.random() < 0.05:
            await rig.check()
            rig.clock.jump(rng.choice(JUMPS))
    await rig.check()
    await check_round_trip(rig)
    rig.clock.jump(JUMPS[-1])
    await rig.check()


async def patches(rng: Random, rig: Rig) -> None:
    peer = await rig.connect("user")
    state: Any = {"a": [1, {"b": "text"}, []], "c": {"0": True, "d": None}}
    register = {"componentId": "c", "type": "t", "state": state}
    await peer.ask(message("component.register", register, "register"))
    for number in range(100):
        how, change = _change_to(rng, state)
        change = varied(rng, change) if rng.random() < 0.5 else change
        try:
            expected = model.updated(state, how, change)
        except model.Refused:
            expected = None
        op = message("component.update", {"componentId": "c", how: change}, f"op{number}")
        answer = await rig.send(peer, op)
        if answer.get("code") == "too_large" and len(encode(op)) > 2**17:
            continue
        accepted = answer["type"] == "ack"
        require(accepted == (expected is not None), f"the model disagrees: {answer}")
        if accepted:
            if how == "patch" and change:
                patched = apply(clone(state), clone(change))
                require_equal("apply follows the model", patched, expected)
            state = orjson.loads(await rig.contents())["state"]["components"]["c"]["state"]
            require_equal("an update follows the model", state, expected)
    await rig.check()


def _change_to(rng: Random, state: Any) -> tuple[str, Any]:
    """A merge, or a patch whose steps each build on those before."""
    if rng.random() < 0.2:
        return "updates", {key: any_value(rng) for key in [*state, "a", "c"] if rng.random() < 0.4}
    patch = []
    for _ in range(rng.randint(1, 5)):
        path, old = rng.choice(list(places(state)))
        steps = [["set", path, any_value(rng)], ["del", path]] if path else [["set", [], state]]
        if type(old) is dict:
            steps += [["set", [*path, key], any_value(rng)] for key in ("a", "0", "__proto__")]
        elif type(old) in (list, str):
            steps += [["add", path, any_value(rng) if type(old) is list else "é"]] * 2
        patch.append(rng.choice(steps))
        state = model.patched(state, patch[-1:])
    return "patch", patch


async def imports(rng: Random, rig: Rig) -> None:
    """Whatever is accepted has to survive its timers and an export. The last also takes ops."""
    seed = AIOX if rng.random() < 0.25 else await _an_export(rng, rig)
    others = [id for id in map(str, range(20)) if await _is_imported(rng, rig, seed, id)]
    rig.clock.jump(rng.choice([0, *JUMPS]))
    for id in others:
        await check_round_trip(rig, id)
    for _ in range(50):
        if await _is_imported(rng, rig, seed, SESSION):
            await rig.check()
            await ops(rng, rig, steps=25)
            return


async def _is_imported(rng: Random, rig: Rig, seed: Any, id: str) -> bool:
    file = garbled(rng, encode(seed)) if rng.random() < 0.2 else encode(_damaged(rng, seed))
    try:
        await import_session(rig.runtime, id, file)
    except SessionwireError as error:
        require(error.code in REFUSALS, f"the import failed with {error}")
        require(not orjson.loads(await rig.contents(id))["seq"], "a refused import left something")
        rig.tally["files refused"] += 1
        return False
    require_schema(orjson.loads(await rig.contents(id))["state"])
    rig.tally["files accepted"] += 1
    return True


def _damaged(rng: Random, document: Any) -> Any:
    """Half of the time the changes fall close together, where they can interact."""
    document = clone(document)
    _, part = rng.choice([place for place in places(document) if type(place[1]) is dict])
    if rng.random() < 0.5 or not part:
        return mutated(rng, mutated(rng, document))
    key = rng.choice(list(part))
    part[key] = mutated(rng, part[key])
    return document


async def _an_export(rng: Random, rig: Rig) -> Any:
    peer = await rig.connect("service")
    script = [step for step in SCRIPT[: rng.randrange(20, len(SCRIPT))] if "." in step[0]]
    batch = [message(*step, f"op{n}") | {"session": "source"} for n, step in enumerate(script)]
    peer.connection.inbox.receive(encode(batch[:-1]))
    await peer.ask(batch[-1])
    rig.clock.jump(rng.choice([0, 0, *JUMPS]))
    return orjson.loads(await export_session(rig.runtime, "source"))


async def check_round_trip(rig: Rig, session: str = SESSION) -> None:
    """Whatever a session holds, its export can be imported, and little is lost on the way."""
    if not orjson.loads(await rig.contents(session))["seq"]:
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


TARGETS: dict[str, Callable[[Random, Rig], Awaitable[None]]] = {
    "frames": frames,
    "ops": ops,
    "patches": patches,
    "import": imports,
}


async def run_case(target: str, seed: int, tally: Counter[str]) -> None:
    """Anything that the server logs as an error is a finding too."""
    rng = Random(f"{target} {seed}")
    errors = BufferingHandler(capacity=10**6)
    errors.setLevel(logging.ERROR)
    logging.root.addHandler(errors)  # This also catches exceptions in the loop's callbacks.
    try:
        async with asyncio.timeout(HUNG_SECONDS), running_rig(rng, tally) as rig:
            await TARGETS[target](rng, rig)
    finally:
        logging.root.removeHandler(errors)
        for record in errors.buffer:
            cause = record.exc_info[1] if record.exc_info else None
            raise Finding(f"the server logged: {record.getMessage()}: {cause!r}") from cause
