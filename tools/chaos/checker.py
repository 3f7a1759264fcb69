"""Judges a run from its files. It knows the protocol, and imports only the standard library.

For each session there is what the clients sent, were told and were shown, and what a new node read
from the store after all the others had been killed. For the run there are the faults, the
scenarios, and the effects that handlers had outside.
"""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
Findings = Iterator[tuple[str, str]]

EVENT_FIELDS = ("seq", "at", "name", "id", "by", "data", "patch")
STAFF = "bot"
"""The one client that gets staff events."""
EXIT_SECONDS = 30
RECOVERY_SECONDS = 2
"""How long nodes may take to find their store again."""
MAX_CRASHES = 3


class Violation(NamedTuple):
    rule: str
    session: str
    detail: str


@dataclass
class Verdict:
    violations: list[Violation] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def check(folder: Path) -> Verdict:
    run = read_run(folder)
    verdict = Verdict(judge_run(run))
    for path in sorted(folder.glob("*.clients.gz")):
        history = read(path)
        stored = read(folder / f"{history['session']}.stored.gz")
        verdict.violations += judge(history, stored, run["effects"][history["session"]])
        verdict.counts.update(_count(history, stored))
    verdict.counts["sensitive forms"] = len(run["signups"])
    verdict.counts["profiles erased"] = len(run["erases"])
    verdict.counts["timers fired"] = 4 * sum(each["finished"] for each in run["timers"])
    return verdict


def read_run(folder: Path) -> Json:
    """`effects` is keyed by session, and then by the question's id or the event's seq."""
    effects: Json = defaultdict(lambda: defaultdict(list))
    for log in folder.glob("*.log"):
        for line in log.read_bytes().splitlines():
            if line.startswith(b"effect "):
                effect = json.loads(line.removeprefix(b"effect ")) | {"node": log.stem}
                effects[effect["session"]][effect["cause"]].append(effect)
    return {**json.loads((folder / "run.json").read_text()), "effects": effects}


def read(path: Path) -> Json:
    value: Json = json.loads(gzip.decompress(path.read_bytes()))
    return value


def judge(history: Json, stored: Json, effects: dict[Any, list[Json]]) -> list[Violation]:
    findings = [*_replay(history, stored), *_streams(stored)]
    findings += [*_answers(stored, effects), *_forms(stored, effects)]
    for client in history["clients"]:
        findings += [*_ops(client, stored), *_shown(client, stored["log"])]
    if not history["finished"]:
        findings.append(("stuck", "the clients gave up waiting"))
    return [Violation(rule, history["session"], detail) for rule, detail in findings]


def judge_run(run: Json) -> list[Violation]:
    findings = [("the nodes", _exits(run["faults"])), ("the handlers", _keys(run["effects"]))]
    findings += [(id, _reruns(effects, run["faults"])) for id, effects in run["effects"].items()]
    for scenario in run["timers"]:
        findings.append((id := scenario["session"], _timers(scenario, run["effects"][id])))
    for scenario in [*run["signups"], *run["erases"]]:
        id = scenario["session"]
        if not scenario["finished"]:
            findings.append((id, iter([("stuck", "the client was refused, or gave up waiting")])))
        elif "card" in scenario:
            findings.append((id, _signup(scenario, run["effects"][id])))
        else:
            findings.append((id, _erase(scenario)))
    return [Violation(rule, where, detail) for where, found in findings for rule, detail in found]


def _ops(client: Json, stored: Json) -> Findings:
    """A client's acknowledged ops and its events in the log match one to one, and in order."""
    events: dict[str, list[Json]] = defaultdict(list)
    for event in stored["log"]:
        if event.get("by") == client["name"]:
            events[event["id"]].append(event)
    cut_off = {m["id"] for m in stored["messages"] if m["status"] == "interrupted"}
    last = 0
    for number, op in enumerate(client["sent"], 1):
        name = f"{client['name']}'s op {number}, {op['op']}"
        too_late = op["args"].get("messageId") in cut_off
        if refusal := op.get("refusal"):
            if refusal["code"] != "conflict" or not (too_late or op["expect"]):
                yield "refused", f"{name}: {refusal['message']}"
        elif not (ack := op.get("ack")):
            yield "stuck", f"{name} was never answered"
        elif applied := events.pop(ack["id"], []):
            seq = applied[0]["seq"]
            if len(applied) > 1:
                yield "doubled", f"{name} is events {[event['seq'] for event in applied]}"
            elif op["mark"] not in str(applied[0]["patch"]):
                yield "lost", f"event {seq} doesn't hold {name}"
            elif ack["seq"] < seq or (ack["seq"] > seq and not ack.get("duplicate")):
                yield "order", f"{name} is event {seq}, but its ack says {ack['seq']}"
            if seq < last:
                yield "order", f"{name} is event {seq}, and an earlier op is event {last}"
            last = seq
        elif not (too_late and op["op"] == "message.end"):
            yield "lost", f"{name} was acknowledged at {ack['seq']}, and is not in the log"
    for id in events:
        yield "unacknowledged", f"the log has {client['name']}'s {id}, which got no ack"


def _shown(client: Json, log: list[Json]) -> Findings:
    """The log is whole, so a client that reconnects has no reason to miss an event."""
    name, seq = client["name"], client["states"][0]["seq"]
    for event in filter(None, client["shown"]):
        if event["seq"] != seq + 1:
            yield "gap", f"{name} was shown event {event['seq']} after {seq}"
        seq = event["seq"]
        due = log[seq - 1] if seq <= len(log) else {}
        if due.get("name") == "job-failed" and name != STAFF:
            due = {"seq": seq, "at": due["at"], "name": "hidden", "data": {}, "patch": []}
        if any(event.get(key) != due.get(key) for key in EVENT_FIELDS):
            yield "vanished", f"{name} was shown an event {seq} that is not the log's"
    if seq != client["states"][-1]["seq"]:
        yield "gap", f"{name} was shown no event after {seq}"
    if any(event.get("by") for event in log[seq:]):
        yield "replica", f"{name} stopped at event {seq}, before the last op"


def _replay(history: Json, stored: Json) -> Findings:
    """Every copy of the state is what the log makes it, and every `expect` held in its turn."""
    log = stored["log"]
    if [event["seq"] for event in log] != list(range(1, max(len(log), stored["seq"]) + 1)):
        yield "order", f"the log doesn't run from 1 to {stored['seq']}"
        return
    copies = defaultdict(list)
    copies[stored["seq"]].append(("the new node", _apply(None, stored["snapshot"])))
    conditions = {}
    for client in history["clients"]:
        for copy in client["states"]:
            copies[copy["seq"]].append((client["name"], copy["state"]))
        for op in client["sent"]:
            if op["expect"] and "ack" in op:
                conditions[client["name"], op["ack"]["id"]] = op["expect"]
    state = _empty(history["session"])
    answers: dict[str, str] = {}
    beginning: Json = {"seq": 0, "patch": []}
    for event in [beginning, *log]:
        seq = event["seq"]
        for path, value in conditions.get((event.get("by"), event.get("id")), []):
            if _find(state, path[:-1]).get(path[-1]) != value:
                yield "expect", f"event {seq} applied though {path} was not {value}"
        try:
            state = _apply(state, event["patch"])
        except (LookupError, TypeError):
            yield "replica", f"event {seq} doesn't fit the state before it"
            return
        if event.get("name") in ("form-submitted", "form-failed"):
            form = state["forms"][event["data"]["formId"]]
            given = answers.setdefault(event["data"]["formId"], json.dumps(form["data"]))
            is_shut = event["name"] == "form-failed" and form["status"] != "open"
            if is_shut or json.loads(given) != form["data"]:
                yield "form", f"at event {seq}, the form has not reopened with its answers"
        for name, copy in copies.pop(seq, []):
            if copy != state:
                yield "replica", f"{name} had another state at event {seq} than the log gives"
    for seq in copies:
        yield "vanished", f"a client had the state at event {seq}, and the log ends before it"


def _streams(stored: Json) -> Findings:
    """Each stream ended during the run, and the transcript has all of the log's text."""
    texts, still_open = {}, set()
    for event in stored["log"]:
        for _, path, *values in event["patch"]:
            if event["name"] == "message-added" and path == ["messages"]:
                texts[values[0]["id"]] = values[0]["content"]
                if values[0]["status"] == "streaming":
                    still_open.add(values[0]["id"])
            elif event["name"] == "message-appended" and path[0] == "messages":
                id = event["data"]["messageId"]
                texts[id] = texts.get(id, "") + values[0]
                if id not in still_open:
                    yield "order", f"event {event['seq']} adds to {id} after its end"
        if event["name"] == "message-ended" and event["at"] <= stored["since"]:
            still_open -= set(event["data"]["messageIds"])
    for id in sorted(still_open):
        yield "open", f"the stream {id} never ended"
    if list(texts.items()) != [(m["id"], m["content"]) for m in stored["messages"]]:
        yield "transcript", "the stored messages are not those of the log"


def _answers(stored: Json, effects: dict[Any, list[Json]]) -> Findings:
    """The app repeats each question word by word, unless that tells it to fail."""
    replies = defaultdict(list)
    for message in stored["messages"]:
        if message["status"] != "interrupted":
            text = message["content"] if message["status"] == "done" else message["status"]
            replies[message.get("replyTo")].append(text)
    for question in (message for message in stored["messages"] if message["type"] == "user"):
        id, text = question["id"], question["content"]
        is_given_up = len(effects[id]) > MAX_CRASHES and replies[id] == ["failed"]
        if replies[id] != ["failed" if "fail-" in text else f"{text} "] and not is_given_up:
            yield "answer", f"the question {id}, {text!r}, has the replies {replies[id]}"


def _forms(stored: Json, effects: dict[Any, list[Json]]) -> Findings:
    """The app completes each form, but raises at the first submit of one that tells it to."""
    steps, fail_once = defaultdict(list), set()
    for event in stored["log"]:
        if event["name"] in ("form-submitted", "form-failed", "form-completed"):
            steps[event["data"]["formId"]].append(event["name"].removeprefix("form-"))
        if event["name"] == "form-submitted" and not effects[event["seq"]]:
            yield "form", f"no handler ran for event {event['seq']}"
        if event["name"] == "form-started" and "fail-once" in str(event["patch"]):
            fail_once.add(event["data"]["formId"])
    for id, got in steps.items():
        if got != ["submitted", "failed"] * (id in fail_once) + ["submitted", "completed"]:
            yield "form", f"the form {id} was {', '.join(got)}"


def _keys(effects: Json) -> Findings:
    """Keys and events match one to one."""
    runs = [run for causes in effects.values() for runs in causes.values() for run in runs]
    pairs = {(run["key"], (run["session"], run["cause"])) for run in runs if "key" in run}
    for item, partners in Counter(item for pair in pairs for item in pair).items():
        if partners > 1:
            yield "key", f"{item} is in {[pair for pair in pairs if item in pair]}"


def _reruns(effects: dict[Any, list[Json]], faults: list[Json]) -> Findings:
    """A handler may run again after a kill, a freeze or overlapping faults, but not otherwise."""
    for cause, runs in effects.items():
        for first, second in pairwise(sorted(runs, key=lambda run: run["time"])):
            met = [
                (fault["kind"], fault["node"])
                for fault in faults
                if fault["began"] <= second["time"]
                and first["time"] <= fault["ended"] + RECOVERY_SECONDS
            ]
            # A frozen node can hold the session's lock until a lease ends. And a node that starts
            # with its clock ahead takes the others' leases for expired.
            is_excused = not {"SIGSTOP", "start ahead"}.isdisjoint(kind for kind, _ in met)
            is_excused = is_excused or first.get("raises", False)
            if not (is_excused or ("SIGKILL", first["node"]) in met or len(met) > 1):
                yield "rerun", f"{first['node']}'s job for {cause} ran again, after only {met}"


def _exits(faults: list[Json]) -> Findings:
    for fault in faults:
        seconds = fault["ended"] - fault["began"]
        if fault["kind"] == "SIGTERM" and seconds > EXIT_SECONDS:
            yield "exit", f"{fault['node']} took {seconds:.0f} s to exit"


def _signup(signup: Json, effects: dict[Any, list[Json]]) -> Findings:
    read = {run["card"] for runs in effects.values() for run in runs if "card" in run}
    if read != {signup["card"]}:
        yield "sensitive", f"the handler read {read}"


def _timers(scenario: Json, effects: dict[Any, list[Json]]) -> Findings:
    """Each timer fires once. One's handler fails once, and another's on all of its three tries."""
    events = scenario.get("events", [])
    fired = Counter(event["name"] for event in events if event["name"].startswith("timer-"))
    if fired != Counter(["timer-once", "timer-flaky", "timer-doomed", "timer-last"]):
        yield "timer", f"these fired: {dict(fired)}"
        return
    seqs = {event["name"]: event["seq"] for event in events}
    if unshown := effects.keys() - seqs.values():
        yield "timer", f"handlers ran for the events {unshown}, which the client didn't see"
    failed = [event["data"] for event in events if event["name"] == "job-failed"]
    if failed != [{"name": "timer-doomed", "seq": seqs["timer-doomed"], "queue": "crm"}]:
        yield "retry", f"these jobs failed: {failed}"
    for name, tries in ("timer-once", 1), ("timer-flaky", 2), ("timer-doomed", 3):
        if len(runs := effects.get(seqs[name], [])) < tries:
            yield "retry", f"the handler of {name} ran {len(runs)} times"


def _erase(erase: Json) -> Findings:
    """A copy of an op gets the answer that the op got, and changes nothing."""
    stages = {"first": {"yes", "yes:1"}, "late": {"yes", "yes:1", "open"}, "erased": set()}
    for stage, expected in stages.items():
        rule = "erased" if stage == "erased" else "copy"
        acks = ("applied", "duplicate") if stage == "first" else ("duplicate",)
        for id, answer in erase[stage]["answers"].items():
            if answer not in (acks if "yes" in id else ("conflict",)):
                yield rule, f"the {stage} copy of {id} got {answer}"
        if (held := set(_apply(None, erase[stage]["snapshot"])["preferences"])) != expected:
            yield rule, f"after the {stage} copies, the profile holds {held}"


def _count(history: Json, stored: Json) -> dict[str, int]:
    ops = [op for client in history["clients"] for op in client["sent"]]
    cut_off = [m for m in stored["messages"] if m["status"] == "interrupted"]
    return {
        "sessions": 1,
        "ops acknowledged": sum("ack" in op for op in ops),
        "of them as duplicates": sum(bool(op.get("ack", {}).get("duplicate")) for op in ops),
        "ops refused": sum("refusal" in op for op in ops),
        "events stored": len(stored["log"]),
        "events shown": sum(len(client["shown"]) for client in history["clients"]),
        "questions": sum(message["type"] == "user" for message in stored["messages"]),
        "replies cut off": sum("replyTo" in message for message in cut_off),
        "replies failed": sum(message["status"] == "failed" for message in stored["messages"]),
        "forms reopened": sum(event["name"] == "form-failed" for event in stored["log"]),
        "streams timed out": sum("replyTo" not in message for message in cut_off),
    }


def _empty(session: str) -> Json:
    return {
        "id": session,
        "status": "active",
        "messages": [],
        "metadata": {"messageCount": 0},
        "context": {"session": {"interactionCount": 0}, "business": {}, "ai": {}},
        "forms": {},
        "components": {},
        "preferences": {},
        "workflow": {
            "sessionType": "new",
            "commandCount": 0,
            "commandHistory": [],
            "agentTransitions": [],
        },
    }


def _find(value: Any, path: list[Any]) -> Any:
    for key in path:
        value = value[key]
    return value


def _apply(state: Any, patch: list[Any]) -> Any:
    root = [state]
    for verb, path, *values in patch:
        way = [0, *path]
        parent, key = _find(root, way[:-1]), way[-1]
        if verb == "del":
            del parent[key]
            continue
        # Later steps must not change the log's own values.
        value = json.loads(json.dumps(values[0])) if type(values[0]) in (dict, list) else values[0]
        if verb == "set":
            parent[key] = value
        else:
            parent[key] += value if isinstance(parent[key], str) else [value]
    return root[0]
