"""The native socket cuts frames out of TCP's bytes itself."""

import asyncio
import json
import random

import pytest
from websockets.frames import Frame, Opcode

from harness.frames import op


def text(message, **options):
    return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(**{"mask": True, **options})


@pytest.mark.parametrize("piece", [1, 7, 500, 100_000])
async def test_frames_can_be_cut_anywhere(server, piece):
    peer, rng = await server.peer(), random.Random(piece)
    sizes = [0, 20, 30, 40, 200] + [70_000] * (piece > 100)
    data = b"".join(
        text(op(f"id{size}", content="x" * size)) + Frame(Opcode.PING, b"").serialize(mask=True)
        for size in sizes * 2
    )
    while data:
        cut = rng.randint(1, piece)
        peer.socket.transport.write(data[:cut])
        data = data[cut:]
        await asyncio.sleep(0), await asyncio.sleep(0)  # The server reads each piece by itself.

    assert [(await peer.receive())["id"] for _ in sizes * 2] == [f"id{size}" for size in sizes * 2]


@pytest.mark.parametrize(
    "data",
    [
        text(op("a"), mask=False),
        Frame(Opcode.TEXT, b"[", fin=False).serialize(mask=True) + text(op("a")),
        Frame(Opcode.CONT, b"]").serialize(mask=True) + text(op("a")),
    ],
    ids=["unmasked", "inside another message", "after a stray fragment"],
)
async def test_a_frame_that_breaks_the_websocket_protocol_applies_nothing(server, data):
    peer = await server.peer()
    peer.socket.transport.write(data)
    assert await peer.closed() == (1002, [])
    assert (await server.tab()).seq == 0
