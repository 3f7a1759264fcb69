"""`wire.wrap` leaves the wrapped app as it was."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
from fastapi import FastAPI, Request

from sessionwire import testing
from sessionwire.server import Sessionwire


def test_the_apps_lifespan_and_url_for_work():
    wire, happened = Sessionwire(open=True), []

    @asynccontextmanager
    async def lifespan(app):
        session = await wire.session("s1")
        await session.add_message("user", "Early")
        await session.history()
        happened.append("started")
        yield {"pool": "open"}
        happened.append("ended")

    @wire.reply
    async def answer(session, message):
        happened.append("answered")

    app = FastAPI(lifespan=lifespan)

    @app.get("/teas/{name}")
    def tea(request: Request, name: str):
        return [request.url_for("tea", name="oolong").path, request.state.pool]

    with testing.serve(wire.wrap(lambda *call: app(*call), "/sync")) as server:
        assert httpx.get(f"{server.url}/teas/sencha").json() == ["/teas/oolong", "open"]
        server.wait_for_handlers(server.connect().session("s1"))
    assert happened == ["started", "answered", "ended"]


def test_the_app_may_have_the_servers_lifespan_already():
    wire = Sessionwire(open=True)
    with testing.serve(wire.wrap(FastAPI(lifespan=wire.lifespan), "/sync")) as server:
        assert httpx.get(f"{server.url}/sync/healthz").is_success


async def test_an_app_that_fails_to_start_stops_the_server(tmp_path):
    @asynccontextmanager
    async def lifespan(app):
        raise OSError("No database")
        yield

    async def receive():
        return {"type": "lifespan.startup"}

    async def send(message):
        sent.append(message["type"])

    app, sent = Sessionwire(tmp_path / "s.db", open=True).wrap(FastAPI(lifespan=lifespan), "/s"), []
    with pytest.raises(RuntimeError, match="wrapped app failed"):
        await app({"type": "lifespan"}, receive, send)
    assert sent == ["lifespan.startup.failed"]


COUNTING = """
import httpx
from sessionwire import testing
from sessionwire.server import Sessionwire

with testing.serve(Sessionwire(open=True)) as server:
    server.connect().session("s1").add_message("user", "Hi")
    print(httpx.get(server.url + "/metrics").text)
"""


def test_the_metrics_stay_out_of_the_apps_multiprocess_files(tmp_path):
    environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-c", COUNTING], env=environment, text=True)
    assert "sessionwire_connections 1.0" in shown
    assert not list(tmp_path.iterdir())
