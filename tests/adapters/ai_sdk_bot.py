"""A reply handler that does what the question's first word says."""

import asyncio

from sessionwire.adapters import ai_sdk
from sessionwire.protocol.state import message_text


class Bot:
    def __init__(self, **options):
        self.options = options
        self.histories = []
        """What each run of the handler was shown."""
        self.paused, self.go_on = asyncio.Event(), asyncio.Event()

    def setup(self, wire):
        ai_sdk.add_routes(wire, **self.options)
        wire.reply(self.reply)

    async def reply(self, session, message):
        self.histories.append([message_text(m) for m in await session.history()])
        if message["type"] == "assistant":
            return await self._act(session, message)
        script = getattr(self, f"on_{message['content'].partition(' ')[0]}", self._echo)
        return await script(session, message)

    async def _pause(self):
        self.paused.set()
        await self.go_on.wait()

    async def _echo(self, session, message):
        async with session.stream() as reply:
            await reply.append(f"{len(self.histories)}: ")
            await reply.append(message["content"])

    async def on_slow(self, session, message):
        async with session.stream() as reply:
            await reply.append("One 🍵")
            await self._pause()
            await reply.append(" two")

    async def on_late(self, session, message):
        await self._pause()
        await self._echo(session, message)

    async def on_silent(self, session, message):
        pass

    async def on_fail(self, session, message):
        async with session.stream() as reply:
            await reply.append("So far")
            raise RuntimeError("a secret")

    async def on_rich(self, session, message):
        async with session.stream() as reply:
            await reply.reason("Hmm")
            await reply.tool_result(await reply.tool("look", {"q": 1}), {"found": 2})
            await reply.tool_result(await reply.tool("leap"), error="Too far")
            await reply.part({"id": "d", "type": "data-count", "data": 1})
            await reply.part({"id": "d", "type": "data-count", "data": 2})
            await reply.part({"type": "file", "url": "/a.png", "mediaType": "image/png"})
            await reply.part({"type": "hologram"})
            await reply.append("Done")
        await session.add_message("assistant", "And more")

    async def on_refund(self, session, message):
        async with session.stream() as reply:
            await reply.append("May I? 🍵")
            for order in message["content"].split()[1:]:
                await reply.tool("refund", {"order": order}, approval=True)

    async def on_private(self, session, message):
        async with session.stream() as reply:
            await reply.reason("SECRET", audience="staff")
            await reply.tool("refund", "SECRET", id="t", approval="staff", audience="staff")

    async def on_hold(self, session, message):
        async with session.stream() as reply:
            await reply.append("May I?")
            call = await reply.tool("refund", approval=True)
            await reply.tool_result(call, await reply.response(call))
            await self._pause()
            await reply.append("Settled")

    async def on_body(self, session, message):
        await session.add_message("assistant", str(ai_sdk.body(await session.history())))

    async def on_finish(self, session, message):
        reason = message["content"].split()[1]
        await session.add_message("assistant", "Cut", metadata={"finishReason": reason})

    async def on_local(self, session, message):
        async with session.stream() as reply:
            await reply.tool("locate", id="mine", client=True)
            await reply.tool("refund", id="theirs", approval=True)

    async def _act(self, session, message):
        async with session.stream() as reply:
            for part in message["parts"]:
                if part.get("state") == "responded":
                    error = None if part["response"] else "Declined"
                    await reply.tool_result(part["id"], "paid", error=error)
            await reply.append("Settled")


async def stored(server, session="s1"):
    """The text and status of each message, once the handlers are done."""
    await server.wire.idle(session)
    messages = await (await server.wire.session(session)).history()
    return [(message_text(message), message["status"]) for message in messages]
