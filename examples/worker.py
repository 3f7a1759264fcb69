"""A worker that answers from a process of its own, for a server with no reply handler.

    sessionwire serve
    export SESSIONWIRE_TOKEN=$(sessionwire token --sub worker --role service --ttl 24h)
    python -m examples.worker http://localhost:8000

A worker is an ordinary client, without a handler's promises. Run only one. It answers a session's
latest question, and doesn't repeat an answer that its crash cut off.
"""

import asyncio
import logging
import os
import sys

from examples.scripted_model import scripted_model
from sessionwire.client import Client, Session, connect
from sessionwire.protocol import Message, State, Summary


def open_question(state: State) -> Message | None:
    """The latest question, unless it has an answer or an operator."""
    answered: set[str | None] = set()
    for message in reversed(state["messages"]):
        if message["type"] == "assistant":
            answered.add(message.get("replyTo"))  # It may be a late answer to an earlier one.
        elif message["type"] == "user":
            is_taken = answered & {message["id"], None} or "assignee" in state["metadata"]
            return None if is_taken else message
    return None


async def answer(session: Session) -> None:
    tried_at = None
    # After a Stop the question stays open and nothing is written, so try once per change.
    while session.seq != tried_at and (question := open_question(session.state)):
        tried_at = session.seq
        history = await session.history()
        # With reply_to, Stop works even before the first token.
        async with session.stream(reply_to=question["id"]) as reply:
            async for token in scripted_model(history):
                await reply.append(token)


async def work(client: Client) -> None:
    busy: set[str] = set()

    async def attend(session_id: str) -> None:
        try:
            await answer(await client.session(session_id))
        except Exception:
            logging.exception("Could not answer in %s", session_id)
        finally:
            client.leave(session_id)
            busy.remove(session_id)

    def notice(summary: Summary) -> None:
        if summary["status"] == "active" and summary["session"] not in busy:
            busy.add(summary["session"])
            tasks.create_task(attend(summary["session"]))

    async with asyncio.TaskGroup() as tasks:
        changes = client.watch()  # Before the list, so that no question falls between the two.
        cursor = None
        while True:
            page = await client.sessions(cursor=cursor)
            for summary in page["sessions"]:
                notice(summary)
            if not (cursor := page.get("cursor")):
                break
        async for summary in changes:
            notice(summary)


async def main(url: str) -> None:
    async with connect(url, token=os.environ.get("SESSIONWIRE_TOKEN")) as client:
        await work(client)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
