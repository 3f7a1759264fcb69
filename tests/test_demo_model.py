"""`make demo-model` on an OpenAI-compatible API, which a local server plays."""

import asyncio
import json
import re
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from harness.docs import ROOT, blocks
from sessionwire.client import connect
from sessionwire.demo.model.__main__ import main

KEY = "the-key"
CONTEXT = 100
"""In characters."""


class Completions(BaseHTTPRequestHandler):
    """Echoes the last message, and breaks off if that is "Break"."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = [message["content"] for message in request["messages"]]
        self.server.asked.append(texts[1:])
        if self.path != "/v1/chat/completions":
            self.send(200, "<h1>Welcome</h1>")
        elif self.headers["Authorization"] != f"Bearer {KEY}":
            self.refuse(401, "Bad key")
        elif request["model"] != "llama3.2":
            self.refuse(404, "No such model")
        elif len("".join(texts[1:])) > CONTEXT:
            self.refuse(400, "This is past the maximum context length")
        else:
            choices = [{"delta": {"content": text}} for text in ("Re: ", texts[-1][:5])]
            if texts[-1] != "Break":
                choices.append({"delta": {}, "finish_reason": "stop"})
            self.send(200, "".join(f"data: {json.dumps({'choices': [c]})}\n\n" for c in choices))

    def refuse(self, status, message):
        self.send(status, json.dumps({"error": {"message": message}}))

    def send(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keeps it out of the command's output."""


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
async def demo(api, tmp_path):
    """What make runs for the tutorial's command."""
    command = shlex.split(blocks("docs/tutorial.md", "sh", "The demo on a real model")[0])
    command += ["--dry-run", "--always-make", "ARGS=--port 0"]
    plan = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "local-model" not in plan
    arguments = re.search(r"/python (-m sessionwire.*)", plan)[1]
    arguments = arguments.replace("$MODEL_URL", f"{api.url}/v1").replace("$MODEL", "llama3.2")
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, *shlex.split(arguments)],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
    )
    try:
        greeting = (await process.stdout.readline()).decode()
        yield re.match(r"llama3.2 answers. Open (\S+)", greeting)[1]
    finally:
        process.kill()
        await process.wait()


async def test_it_answers_shortens_the_prompt_and_says_what_failed(api, demo):
    async with connect(demo) as client:
        session = await client.session("demo")
        events = session.events()

        async def ask(text, until="assistant"):
            await session.add_message("user", text)
            while True:
                last = session.state["messages"][-1]
                if last["type"] == until and last["status"] != "streaming":
                    return last["content"]
                await asyncio.wait_for(anext(events), 20)

        assert await ask("Hello") == "Re: Hello"
        assert await ask("Again") == "Re: Again"
        assert api.asked[-1] == ["Hello", "Re: Hello", "Again"]

        assert await ask("x" * CONTEXT) == "Re: xxxxx"
        assert api.asked[-1] == ["x" * CONTEXT]
        assert "too long for the model" in await ask("x" * (CONTEXT + 1), until="system")

        assert "ended without a finish_reason" in await ask("Break", until="system")
        broken = session.state["messages"][-2]
        assert (broken["status"], broken["content"]) == ("failed", "Re: Break")
        assert await ask("Fine") == "Re: Fine"
        assert api.asked[-1] == ["Break", "Re: Break", "Fine"]


@pytest.mark.parametrize(
    ("url", "model", "key", "reason"),
    [
        ("{api}/v1", "", KEY, "Name the model to ask at {api}/v1"),
        ("127.0.0.1/v1", "llama3.2", KEY, "must start with http:// or https://"),
        ("{closed}/v1", "llama3.2", KEY, "No answer from {closed}/v1"),
        ("{api}", "llama3.2", KEY, "{api} sent no chat completion. Does it lack /v1?"),
        ("{api}/v1", "other", KEY, "404 for other: No such model. Check the model's name"),
        ("{api}/v1/chat/completions", "llama3.2", "", "Bad key. Check OPENAI_API_KEY."),
    ],
)
def test_a_wrong_endpoint_stops_it_with_one_line(
    api, tmp_path, monkeypatch, url, model, key, reason
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.chdir(tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        places = {"api": api.url, "closed": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        result = CliRunner().invoke(main, ["--url", url.format(**places), "--model", model])
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1
    assert reason.format(**places) in line
