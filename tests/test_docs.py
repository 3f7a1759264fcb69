"""The docs say what the code does."""

import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jwt
import typer
from pydantic import BaseModel, Field

from harness import SECRET, make_token
from harness.docs import ROOT, blocks, page
from sessionwire import testing
from sessionwire.cli.commands import app as cli
from sessionwire.settings import Settings
from sessionwire.storage.locations import locate
from sessionwire.transport.tokens import check_secret


def test_the_readme_example():
    exec(blocks("README.md", "python")[0], names := {})
    with testing.serve(names["app"]) as server:
        session = server.connect("ada").session("ada:1")
        session.add_message("user", "Hello")
        server.wait_for_handlers(session)
        assert session.state["messages"][-1]["content"] == "You said: Hello"


async def test_the_protocols_first_exchange(server):
    peer = await server.connect()
    for line in blocks("docs/protocol.md", "wire")[0].splitlines():
        if line.startswith(">"):
            await peer.socket.send(line[2:].replace("TOKEN", make_token("ada", "user")))
        else:
            shown = json.loads(line[2:].replace(", ...", ""))
            assert shown.items() <= (await peer.receive()).items()


def test_the_token_commands():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["sh", "-ec", blocks("docs/access.md", "sh")[0]]
    tokens = subprocess.check_output(script, env=os.environ | {"PATH": path}, text=True).split()
    claims = [jwt.decode(token, options={"verify_signature": False}) for token in tokens]
    assert [(c["role"], c["sessions"]) for c in claims] == [("user", ["ada:*"]), ("service", ["*"])]


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `(\w+)` \| (?:`(.+?)`|none) \|", page("docs/settings.md"), re.M))
    assert listed.keys() == {setting.name for setting in dataclasses.fields(Settings)}
    assert Settings.load({name: value for name, value in listed.items() if value}) == Settings()


def test_the_deployment_variables_exist():
    variables = dict(line.split("=") for line in blocks("docs/deployment.md", "ini")[0].split())
    assert isinstance(locate(variables.pop("SESSIONWIRE_STORE")), str)
    check_secret(variables.pop("SESSIONWIRE_SECRET"))
    options = typer.main.get_command(cli).commands["serve"].params
    assert variables.keys() <= {option.envvar for option in options}


def test_links_lead_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page(path)):
            linked = path.parent / target if target else path
            assert linked.exists(), f"{path.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", page(linked), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{path.name} links to {target}#{anchor}"


async def test_the_session_examples(serve):
    empty, component, update, digest = map(json.loads, blocks("docs/sessions.md", "json"))
    names = {"Sessionwire": dict, "SECRET": SECRET}
    exec(blocks("docs/sessions.md", "python")[0], names)
    tab = await (await serve(analysis=names["wire"]["analysis"])).tab()
    assert tab.state == empty

    await tab.op("message.add", type="user", content="More #tea")
    assert tab.state["context"]["business"]["searchHistory"][0]["terms"] == ["#tea"]
    for name, args in re.findall(r"^(message\.\w+) +({.*})$", page("docs/sessions.md"), re.M):
        await tab.op(name, **json.loads(args))
    assert tab.state["messages"][-1].items() >= {"content": "Hello", "status": "done"}.items()

    state = component["state"] | {"coupon": "x"}
    await tab.op("component.register", componentId="cart", type="cart", state=state)
    await tab.op("component.interact", componentId="cart", type="click")
    await tab.op("component.update", **update)
    assert tab.state["components"]["cart"].keys() == component.keys()
    assert tab.state["components"]["cart"]["state"] == {"items": ["tea", "cup"]}

    business = {"lastProductViewed": "tea", "cartItems": ["tea", "cup"]}
    await tab.op("context.update", updates={"user": {"name": "Ada"}, "business": business})
    await tab.op("message.add", type="user", content="What is in my cart?")
    await tab.op("message.add", type="component", content={"type": "cart", "summary": "2 items"})
    digest["messages"] = [message | {"timestamp": tab.at} for message in digest["messages"]]
    assert await tab.query("recentContext", count=2) == digest


async def test_the_form_example(tab):
    exec(blocks("docs/forms.md", "python")[0], names := {"BaseModel": BaseModel, "Field": Field})
    schema = names["Lead"].model_json_schema()
    await tab.op("form.start", formId="lead", formType="lead", schema=schema)
    await tab.op("form.set", formId="lead", field="email", value="ada@")
    varying = {"schema": schema, "startedAt": tab.at, "lastUpdatedAt": tab.at}
    assert tab.state["forms"]["lead"] == json.loads(blocks("docs/forms.md", "json")[0]) | varying
