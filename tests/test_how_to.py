"""Each recipe of docs/how-to.md does what it says, on a real socket."""

import ast
import asyncio
import re
import socket
from contextlib import AsyncExitStack
from unittest.mock import AsyncMock

import httpx
import pytest
import uvicorn
from django.conf import settings as django_settings
from django.http import HttpResponse
from django.urls import path

from harness import SECRET
from harness.docs import page
from sessionwire.client import SessionwireError, connect
from sessionwire.server import Sessionwire

SECTIONS = {
    section.partition("\n")[0]: re.findall(r"^```python\n(.*?)^```", section, re.S | re.M)
    for section in re.split(r"^#+ ", page("docs/how-to.md"), flags=re.M)[1:]
}


class Reader:
    """Pastes the page's blocks into one module, and serves the app that they make."""

    def __init__(self, listener, cleanup):
        self.names = {"__name__": "how_to"}
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._listener, self._cleanup = listener, cleanup

    @property
    def wire(self):
        return self.names["wire"]

    async def paste(self, title, block=0, **own_code):
        self.names.update(own_code)
        source = SECTIONS[title][block].replace("http://localhost:8000", self.url)
        code = compile(source, title, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if running := eval(code, self.names):
            await running

    async def serve(self, name=None):
        """Serves the app of this name, or else `wire` in Starlette."""
        if name is None:
            await self.paste("Mount in Starlette")
        config = uvicorn.Config(self.names[name or "app"], lifespan="on", log_config=None)
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([self._listener])
        self._cleanup.push_async_callback(server.shutdown)

    async def session(self, id="s1", token=None):
        connecting = connect(f"{self.url}/sync", token=token)
        return await (await self._cleanup.enter_async_context(connecting)).session(id)

    async def request(self, method, path, **options):
        async with httpx.AsyncClient(base_url=self.url, trust_env=False) as http:
            return await http.request(method, path, **options)

    async def settled(self, session):
        """The state, once the handlers are done and this client has caught up with them."""
        await self.wire.idle(session.id)
        await session.history()
        return session.state


@pytest.fixture
async def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with AsyncExitStack() as cleanup:
        reader = Reader(cleanup.enter_context(socket.create_server(("127.0.0.1", 0))), cleanup)
        await reader.paste("How-tos")
        yield reader


def test_no_block_is_left_out():
    # "Test your app" runs in client/test_testing.py.
    assert sum(map(len, SECTIONS.values())) == 12, "Give the new block a test in this file."


async def test_fastapi_with_a_lifespan_of_its_own(reader):
    database = AsyncMock()
    await reader.paste("Mount in FastAPI", open_database=lambda: database)
    await reader.serve("app")
    await (await reader.session()).add_message("user", "Hello")
    database.__aenter__.assert_awaited_once()


async def test_django(reader):
    class Urls:
        urlpatterns = (path("hello", lambda request: HttpResponse("Django")),)

    django_settings.configure(ROOT_URLCONF=Urls, ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None)
    await reader.paste("Mount in Django")
    await reader.serve("application")
    await (await reader.session()).add_message("user", "Hello")
    assert (await reader.request("GET", "/hello")).text == "Django"


@pytest.mark.parametrize("approved", [True, False])
async def test_tool_approval(reader, approved):
    refund = AsyncMock(return_value="receipt")
    await reader.paste("Ask before running a tool", refund=refund)
    await reader.serve()
    session = await reader.session()
    await session.add_message("user", "Refund order 42")
    waiting = (await reader.settled(session))["messages"][1]
    assert (waiting["status"], refund.await_count) == ("waiting", 0)

    if approved:
        await reader.paste("Ask before running a tool", 1, session=session)
    else:
        await session.respond(waiting["id"], waiting["parts"][0]["id"], "no")
    _, reply = (await reader.settled(session))["messages"]
    assert (reply["status"], refund.await_count) == ("done", int(approved))
    assert reply["parts"][0]["state"] == ("done" if approved else "failed")


async def test_moderation_and_quotas(reader):
    wire = Sessionwire(store="chat.db", secret=SECRET)
    await reader.paste("Moderate messages and set quotas", wire=wire)
    reader.names["QUESTIONS_EACH"] = 2
    await reader.serve()
    session = await reader.session("ada:1", wire.token("ada"))
    card = "4111 1111 1111 1111"
    first = await session.add_message("user", "Hello")
    await session.update_message(first, f"Use {card}.")
    await session.add_message("user", card, parts=[{"id": "p", "type": "text", "text": card}])
    edited, added = session.state["messages"]
    assert edited["content"] == "Use [card]."
    assert added["content"] == added["parts"][0]["text"] == "[card]"
    with pytest.raises(SessionwireError, match="all your questions"):
        await session.retry_message(first)


@pytest.mark.parametrize("blocked", [False, True])
async def test_a_pydantic_form(reader, blocked):
    title = "Take a form from a Pydantic model"
    add_lead = AsyncMock(return_value=9)
    await reader.paste(title, is_blocked=AsyncMock(return_value=blocked), add_lead=add_lead)
    await reader.serve()
    session = await reader.session()
    await reader.paste(title, 1, session=session)
    form = (await reader.settled(session))["forms"]["contact"]
    if blocked:
        assert form["validation"]["errors"] == {"email": "Please use another address."}
    else:
        assert form["submission"]["result"] == {"leadId": 9}
    assert add_lead.await_count == int(not blocked)


async def test_a_synchronous_route_and_a_celery_task(reader):
    await reader.paste("Mount in FastAPI", open_database=AsyncMock)
    await reader.paste("Write from a thread or Celery")
    await reader.paste("Write from a thread or Celery", 1, make_report=lambda: ["All ", "well."])
    await reader.serve("app")
    (await reader.request("POST", "/orders/5/shipped")).raise_for_status()
    await asyncio.to_thread(reader.names["send_report"].apply, ["order:5"], throw=True)
    messages = (await reader.session("order:5")).state["messages"]
    assert [message["content"] for message in messages] == ["Your order has shipped.", "All well."]
