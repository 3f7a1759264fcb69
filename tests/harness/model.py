"""A reply handler that a test speaks through, and the steps of a chat with it."""

import asyncio


class Model:
    """A reply handler that says what the test feeds it. None ends an answer."""

    def __init__(self):
        self.asked, self.tokens, self.ended = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()

    async def __call__(self, session, message):
        try:
            async with session.stream() as reply:
                self.asked.put_nowait([m["content"] for m in await session.history()])
                while (token := await self.tokens.get()) is not None:
                    await reply.append(token)
        finally:
            self.ended.put_nowait(message["content"])

    def say(self, *tokens):
        for token in tokens:
            self.tokens.put_nowait(token)


async def until(tab, name):
    while (await tab.next_event())["name"] != name:
        pass


async def ask(tab, text):
    return (await tab.op("message.add", type="user", content=text))["data"]["messageId"]


async def settled(server, tab):
    await server.wire.idle(tab.session)
    await tab.sync()
    return [(m["content"], m["status"]) for m in tab.state["messages"]]
