"""A seeded case of each fuzz target, and proof that the oracles notice a fault."""

from collections import Counter
from random import Random

import pytest

from sessionwire.features.chat import components, copies
from sessionwire.kernel.session import Session
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import OPS
from sessionwire.protocol.queries import QUERIES
from sessionwire.runtime.outbox import Outbox
from tools.fuzz.oracles import Finding
from tools.fuzz.rig import running_rig
from tools.fuzz.seeds import SCRIPT, message
from tools.fuzz.targets import TARGETS, run_case


@pytest.mark.parametrize("target", TARGETS)
async def test_a_seeded_case(target):
    await run_case(target, 0, tally := Counter())
    assert tally["accepted"] and tally["refused"]


async def test_the_seeds_are_valid_and_leave_nothing_out():
    assert {name for name, _ in SCRIPT} == OPS.keys() | QUERIES.keys()
    async with running_rig(Random(0), Counter()) as rig:
        peer = await rig.connect("service")
        answers = [await peer.ask(message(*step, f"op{n}")) for n, step in enumerate(SCRIPT)]
    assert [answer for answer in answers if answer["type"] == "error"] == []


def crash(real, *args):
    raise KeyError("planted")


def refuse_too_late(real, *args):
    real(*args)
    raise SessionwireError("conflict", "Planted.")


def drop_events(real, outbox, messages):
    if b'"type":"event"' not in messages:
        real(outbox, messages)


@pytest.mark.parametrize(
    ("target", "owner", "name", "fault", "finding"),
    [
        ("frames", Session, "record", crash, "the server logged"),
        ("ops", Session, "record", refuse_too_late, "only an ack means a change"),
        ("ops", Session, "_replay", lambda *_: None, "the store gives the same"),
        ("ops", Outbox, "put", drop_events, "a replica is exact"),
        ("patches", components, "keys_changed_by", lambda *_: [], "the model"),
        ("import", copies, "_restore_components", lambda *_: None, "a copy keeps its content"),
    ],
)
async def test_a_planted_fault_is_found(monkeypatch, target, owner, name, fault, finding):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: fault(real, *args))
    with pytest.raises(Finding, match=finding):
        for seed in range(10):
            await run_case(target, seed, Counter())
