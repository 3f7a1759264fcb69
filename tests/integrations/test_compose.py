"""What deploy/compose.yaml starts, as local processes: PostgreSQL, two nodes and nginx."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import yaml
from playwright.async_api import expect

from harness import SECRET
from harness.docs import ROOT, blocks, page
from harness.process import uvicorn
from harness.widget import part, say
from sessionwire.cli.worker import STOP_SECONDS
from sessionwire.settings import Settings

SERVICES = yaml.safe_load(page("deploy/compose.yaml"))["services"]
HEALTH_CHECK, COMMAND = map(json.loads, re.findall(r"CMD (\[.*\])", page("deploy/Dockerfile")))


async def is_healthy(node):
    script = HEALTH_CHECK[-1].replace("http://127.0.0.1:8000", node)
    assert node in script
    check = await asyncio.create_subprocess_exec(sys.executable, "-c", script, env={})
    return await check.wait() == 0


async def test_a_guest_is_answered_also_after_a_node_stops(postgres_url, nginx, browser):
    ours = {"SESSIONWIRE_STORE": postgres_url, "SESSIONWIRE_SECRET": SECRET}
    assert ours.keys() <= SERVICES["node1"]["environment"].keys()
    options = {"cwd": ROOT / "deploy/app", "env": os.environ | SERVICES["node1"]["environment"]}
    options["env"] |= ours
    command = [Path(sys.executable).with_name(COMMAND[0]), *COMMAND[1:]]

    async with AsyncExitStack() as stack:
        nodes = [await stack.enter_async_context(uvicorn(*command, **options)) for _ in range(2)]
        urls = [url for _, url in nodes]
        assert all([await is_healthy(url) for url in urls])
        assert "sed 's|//sessionwire/;|//sessionwire;|'" in SERVICES["nginx"]["command"][-1]
        tab = await browser.new_page()
        await tab.goto((await nginx(*urls, mounted=True)).removesuffix("sync"))

        await say(tab, "One")
        await expect(part(tab, "bubble")).to_have_text(["One", "You said: One"])
        nodes[0][0].terminate()
        await nodes[0][0].wait()
        await tab.reload()
        await say(tab, "Two")
        shown = ["One", "You said: One", "Two", "You said: Two"]
        await expect(part(tab, "bubble")).to_have_text(shown)


def test_the_manual_makes_the_secrets_once(tmp_path):
    (tmp_path / "deploy").mkdir()
    script, _ = blocks("docs/deployment.md", "sh")[0].split("docker compose")
    made = set()
    for _ in range(2):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
        made.add((tmp_path / "deploy/.env").read_text())
    (text,) = made
    required = re.findall(r"\$\{(\w+):\?", page("deploy/compose.yaml"))
    assert set(re.findall(r"^(\w+)=\w{64}$", text, re.M)) == set(required)


def test_nothing_is_killed_while_it_drains():
    allowed = [service["stop_grace_period"].removesuffix("s") for service in SERVICES.values()]
    (of_unit,) = re.findall(r"^TimeoutStopSec=(\d+)", page("deploy/sessionwire.service"), re.M)
    assert min(map(int, [*allowed, of_unit])) > Settings().shutdown_grace / 1000 + STOP_SECONDS
