"""The docs say what the code does."""

import ast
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
from harness.docs import blocks, page
from sessionwire import testing
from sessionwire.cli.commands import app as cli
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


def test_the_deployment_variables_exist():
    variables = dict(line.split("=") for line in blocks("docs/deployment.md", "ini")[0].split())
    assert isinstance(locate(variables.pop("SESSIONWIRE_STORE")), str)
    check_secret(variables.pop("SESSIONWIRE_SECRET"))
    options = typer.main.get_command(cli).commands["serve"].params
    assert variables.keys() <= {option.envvar for option in options}


async def test_the_session_examples(serve):
    empty, question = map(json.loads, blocks("docs/sessions.md", "json"))
    names = {"Sessionwire": dict, "SECRET": SECRET}
    exec(blocks("docs/sessions.md", "python")[0], names)
    tab = await (await serve(analysis=names["wire"]["analysis"])).tab()
    assert tab.state == empty

    first, *others = re.findall(r"^(\w+\.\w+) +({.*})$", page("docs/sessions.md"), re.M)
    event = await tab.op(first[0], **json.loads(first[1]))
    assert tab.state["messages"] == [question | {"by": event["by"], "timestamp": tab.at}]
    for name, args in others:
        assert await tab.op(name, **json.loads(args))
    question, answer, approved = tab.state["messages"]
    assert (question["content"], question["version"], question["versions"]) == ("Hi", 1, 2)
    assert (answer["content"], answer["status"]) == ("Hello", "done")
    assert approved["parts"][0]["response"] is True
    assert tab.state["components"]["cart"]["state"] == {"items": ["tea", "cup"], "coupon": "SPRING"}

    await tab.op("message.add", type="user", content="More #tea")
    assert tab.state["context"]["business"]["searchHistory"][0]["terms"] == ["#tea"]


async def test_the_form_example(server):
    example = blocks("docs/forms.md", "python")[0]
    code = compile(example, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, {"BaseModel": BaseModel, "Field": Field, "wire": server.wire})
    form = (await server.tab()).state["forms"]["lead"]
    varying = {key: form[key] for key in ("schema", "startedAt", "lastUpdatedAt")}
    assert form == json.loads(blocks("docs/forms.md", "json")[0]) | varying
