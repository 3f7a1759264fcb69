"""`kill -9` under load loses and doubles nothing."""

import asyncio
import itertools
import json
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from harness import SECRET, Server, ServerProcess
from harness.frames import op

KILLS, WRITERS, IN_FLIGHT = 3, 6, 20


class Writer:
    """Keeps ops in flight, and after a crash sends the unanswered ones again."""

    def __init__(self, number):
        self.name, self.session = f"#w{number}:", f"s{number % 3}"
        self.ids = (f"{self.name}{n}" for n in itertools.count(1))
        self.unanswered, self.acked = [], []

    async def write(self, peer, enough, top_up=True):
        with suppress(ConnectionClosed):
            await peer.send(*[op(id, session=self.session) for id in self.unanswered])
            for answers in itertools.count():
                while top_up and len(self.unanswered) < IN_FLIGHT:
                    self.unanswered.append(next(self.ids))
                    await peer.socket.send(
                        json.dumps(op(self.unanswered[-1], session=self.session))
                    )
                if not self.unanswered:
                    return
                ack = await peer.receive()
                assert (ack["type"], ack["id"]) == ("ack", self.unanswered.pop(0))
                self.acked.append(ack["id"])
                if answers == 150:
                    enough.set()

    async def stored(self, server):
        messages = (await (await server.tab(self.session)).query("history", limit=10**6))[
            "messages"
        ]
        return [m["content"] for m in messages if m["content"].startswith(self.name)]


async def test_every_acknowledged_op_survives(tmp_path):
    writers = [Writer(number) for number in range(WRITERS)]
    server = Server(None)
    settings = {"secret": SECRET, "analysis": "off", "checkpoint_interval": "30ms"}
    async with ServerProcess(tmp_path / "killed.db", **settings) as process:
        server.port = process.port
        for _ in range(KILLS):
            enough = asyncio.Event()
            load = asyncio.gather(*[w.write(await server.peer(), enough) for w in writers])
            await enough.wait()
            await process.kill()
            await load
            await process.start()
            for writer in writers:  # Before anything is sent again.
                assert (await writer.stored(server))[: len(writer.acked)] == writer.acked

        for writer in writers:
            assert writer.unanswered
            await writer.write(await server.peer(), asyncio.Event(), top_up=False)
            assert await writer.stored(server) == writer.acked
        await server.close()
