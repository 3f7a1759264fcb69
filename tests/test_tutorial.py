"""The tutorial, followed from its first app to its deployment, with the widget in a browser.

The commands that install packages, or that need systemd or a public domain, are left out.
"""

import os
import re
import shlex
import subprocess
import sys
from functools import partial

import pytest
from playwright.async_api import expect

from adapters.scripted_model import model_fixture, says  # noqa: F401
from harness.docs import ROOT, blocks
from harness.process import uvicorn
from harness.stranger import reserve_port
from harness.widget import part, say, shows

step = partial(blocks, "docs/tutorial.md")

ACCOUNTS = """
from types import SimpleNamespace
from fastapi import Cookie

def current_user(sid: int = Cookie()):
    return SimpleNamespace(id=sid)
"""


def serving(command, folder, port=0, **variables):
    """The server is killed when the block ends."""
    program = sys.executable, "-m", *shlex.split(command)
    return uvicorn(*program, port=port, cwd=folder, env=os.environ | variables)


def first_app(seconds_per_word):
    return step("python", "Write the app")[0].replace("sleep(0.3)", f"sleep({seconds_per_word})")


def app_with_sign_in():
    app = first_app(0).partition("@wire.reply")[0] + step("python", "Use a real model")[0]
    return re.sub(r"(?m)^wire = .*\n", step("python", "Guests")[0], app)


def page_for(heading):
    return re.sub("<sessionwire-chat.*\n", step("html", heading)[0], step("html")[0])


def new_secret():
    script = step("sh", "Add sign-in")[0] + 'printf "$SESSIONWIRE_SECRET"'
    return subprocess.check_output(["sh", "-ec", script], text=True)


@pytest.fixture
def port():
    with reserve_port() as reserved:
        yield reserved.getsockname()[1]


async def test_two_tabs_outlast_a_kill_and_a_guest_asks_a_model(tmp_path, browser, model, port):
    start = partial(serving, step("sh", "Write the app")[0], tmp_path)
    (tmp_path / "index.html").write_text(step("html")[0])
    (tmp_path / "app.py").write_text(first_app("3600 if word == 'never' else 0"))
    tabs = one, other = await browser.new_page(), await browser.new_page()
    async with start(port, SESSIONWIRE_JOB_LEASE="2s") as (_, url):
        for tab in tabs:
            await tab.goto(url)
        await say(one, "now or never")
        for tab in tabs:
            await expect(part(tab, "log")).to_contain_text("You said: now or")

    await say(other, "Meanwhile")
    (tmp_path / "app.py").write_text(first_app(0))
    async with start(port):
        for tab in tabs:
            await tab.evaluate("dispatchEvent(new Event('online'))")  # It skips the backoff.
        for tab in tabs:
            for text in "was interrupted", "You said: now or never", "You said: Meanwhile":
                await expect(part(tab, "log")).to_contain_text(text)
            await expect(part(tab, "own")).to_have_count(2)
    await other.close()

    (tmp_path / "index.html").write_text(page_for("Guests"))
    (tmp_path / "app.py").write_text(app_with_sign_in())
    model.scripts.append(says("Welcome"))
    async with start(SESSIONWIRE_SECRET=new_secret()) as (_, url):
        await one.goto(url)
        await say(one, "Hello")
        await shows(["Hello", "Welcome"], one)


async def test_a_user_signs_in_behind_nginx(tmp_path, browser, model, nginx):
    app = app_with_sign_in().replace(", guests=True", "") + step("python", "Your own users")[0]
    (tmp_path / "app.py").write_text(app)
    (tmp_path / "accounts.py").write_text(ACCOUNTS)
    (tmp_path / "index.html").write_text(page_for("Your own users"))

    for folder in "etc/systemd/system", "etc/nginx/conf.d", "state":
        (tmp_path / folder).mkdir(parents=True)
    script = step("sh", "Deploy")[1].replace("sudo ", "").replace("~/sessionwire", str(ROOT))
    script = re.sub(r" /(etc|opt)/", rf" {tmp_path}/\1/", script)
    variables = os.environ | {"SESSIONWIRE_SECRET": new_secret()}
    subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=variables)
    unit = (tmp_path / "etc/systemd/system/sessionwire.service").read_text()
    command = re.search("ExecStart=/opt/sessionwire/bin/(uvicorn .*)", unit)[1]
    settings = (tmp_path / "etc/sessionwire.env").read_text().splitlines()
    site = (tmp_path / "etc/nginx/conf.d/sessionwire.conf").read_text()

    model.scripts.append(says("Welcome back"))
    variables = dict(line.split("=", 1) for line in settings)
    async with serving(command, tmp_path / "state", **variables) as (_, url):
        sync = await nginx(site=site.replace("127.0.0.1:8000", url.removeprefix("http://")))
        url = sync.removesuffix("/sync")
        await browser.add_cookies([{"name": "sid", "value": "7", "url": url}])
        tab = await browser.new_page()
        await tab.goto(url)
        await say(tab, "Hello")
        await shows(["Hello", "Welcome back"], tab)
        assert await tab.evaluate("document.querySelector('sessionwire-chat').session") == "7:chat"
        assert (await browser.request.get(f"{sync}/v1/sessions/7:chat")).status == 401
    assert (tmp_path / "state/chat.db").exists()
