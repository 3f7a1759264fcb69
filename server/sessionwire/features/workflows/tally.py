"""Counts of the commands and hand-overs that have left a workflow's lists.

An undo reaches only what is still listed, so these never go down. A session's totals are its tally
plus its lists.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.ops import Object

from .entries import Command, command_of, not_undone

KEY = "workflowTally"
MAX_TALLIED = 1000
"""The different entries in each table. Past that, a new one takes the place of the rarest."""
TABLES = ("commands", "failures", "pairs", "triples", "handovers")
"""Each maps names, joined by the separator, to a count. The tally also has the `last` commands."""
SEPARATOR = "\n"  # A name is one line.

Tables = dict[str, Counter[str]]


def empty_internal_state() -> Object:
    return {KEY: None}  # Most sessions have no workflow, and empty tables take most of a kilobyte.


def tally_of(internal: Any) -> Object:
    return internal[KEY] or {"last": [], **{table: {} for table in TABLES}}


def start(tx: Transaction) -> None:
    """Make the tables if there are none. `add` can't, as one op may call it twice."""
    if tx.internal.get(KEY) is None:
        tx.set_internal((KEY,), tally_of(tx.internal))


def totals(workflow: Object, internal: Any) -> Tables:
    """The counts of all that the session has recorded."""
    tally = tally_of(internal)
    tables = _count(tally["last"], not_undone(workflow), workflow["agentTransitions"])
    for name, table in tables.items():
        table.update(tally[name])
    return tables


def commands_in(key: str) -> list[Command]:
    names = key.split(SEPARATOR)
    return list(zip(names[::2], names[1::2], strict=True))


def add(tx: Transaction, commands: Sequence[Object] = (), handovers: Sequence[Object] = ()) -> None:
    """Count an entry that is leaving its list."""
    tally, done = tally_of(tx.internal), [entry for entry in commands if not entry.get("undone")]
    for name, counts in _count(tally["last"], done, handovers).items():
        table = tally[name]
        for key, count in counts.items():
            if key not in table and len(table) >= MAX_TALLIED and name != "failures":
                tx.delete_internal((KEY, name, rarest := min(table, key=table.get)))
                if name == "commands" and rarest in tally["failures"]:
                    tx.delete_internal((KEY, "failures", rarest))
            tx.set_internal((KEY, name, key), table.get(key, 0) + count)
    if done:
        tx.set_internal((KEY, "last"), _last([*tally["last"], *done]))


def fill(tx: Transaction, commands: Sequence[Object], handovers: Sequence[Object]) -> None:
    """Start an empty session's tally with many entries."""
    done = [entry for entry in commands if not entry.get("undone")]
    tables = _count([], done, handovers)
    tally: Object = {name: dict(table.most_common(MAX_TALLIED)) for name, table in tables.items()}
    tally["failures"] = {k: n for k, n in tables["failures"].items() if k in tally["commands"]}
    tx.set_internal((KEY,), tally | {"last": _last(done)})


def _count(before: Sequence[Object], done: Sequence[Object], handovers: Iterable[Object]) -> Tables:
    """A sequence can start among the two commands `before`, which are counted already."""
    keys = [SEPARATOR.join(command_of(entry)) for entry in (*before, *done)]
    own = keys[len(before) :]
    return {
        "commands": Counter(own),
        "failures": Counter(k for k, entry in zip(own, done, strict=True) if not entry["success"]),
        "pairs": Counter(map(SEPARATOR.join, pairwise(keys[max(len(before) - 1, 0) :]))),
        "triples": Counter(map(SEPARATOR.join, zip(keys, keys[1:], keys[2:], strict=False))),
        "handovers": Counter(each["from"] + SEPARATOR + each["to"] for each in handovers),
    }


def _last(done: Sequence[Object]) -> list[Object]:
    kept = ("command", "agent", "timestamp", "success")
    return [{key: entry[key] for key in kept} for entry in done[-2:]]
