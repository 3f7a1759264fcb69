"""A local server that stands in for a model's API."""

import asyncio
import json
import re

import pytest

BREAK, HANG = object(), object()


def chunk(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}


def usage(tokens):
    counts = {"prompt_tokens": 100, "completion_tokens": tokens, "total_tokens": 100 + tokens}
    return {**chunk(), "choices": [], "usage": counts}


def call(index=0, id=None, **function):
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


def says(text):
    return [chunk(role="assistant", content=""), chunk(content=text), chunk("stop")]


class Model:
    """Answers each request with the next script, as server-sent events, or with its status."""

    def __init__(self):
        self.scripts, self.requests = [], []
        self.hung_up_on = asyncio.Event()

    async def handle(self, reader, writer):
        def send(data, name=None):
            event = f"{f'event: {name}' if name else ':'}\ndata: {data}\n\n".encode()
            writer.write(b"%x\r\n%s\r\n" % (len(event), event))

        head = await reader.readuntil(b"\r\n\r\n")
        length = int(re.search(rb"content-length: (\d+)", head, re.I)[1])
        self.requests.append(json.loads(await reader.readexactly(length)))
        if isinstance(script := self.scripts.pop(0), int):
            writer.write(b"HTTP/1.1 %d No\r\nConnection: close\r\n\r\n" % script)
            writer.close()
            return
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
            b"Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
        )
        for step in script:
            if step is HANG:
                await reader.read()
                self.hung_up_on.set()
            if step in (HANG, BREAK):
                break
            send(json.dumps(step), step.get("type"))
        else:
            send("[DONE]")
            writer.write(b"0\r\n\r\n")
        writer.close()


@pytest.fixture(name="model")
async def model_fixture(monkeypatch):
    model = Model()
    async with await asyncio.start_server(model.handle, "127.0.0.1", 0) as server:
        model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield model
