"""The examples in docs/python-client.md run, one after the other."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

from harness import make_token
from sessionwire.client import (
    Client,
    ComponentHandle,
    FormHandle,
    Session,
    Stream,
    blocking,
    connect,
)

PAGE = (Path(__file__).parents[2] / "docs" / "python-client.md").read_text()
KINDS = (Client, Session, Stream, FormHandle, ComponentHandle)


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


async def test_the_examples_run(server):
    examples = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert examples
    async with connect(server.url, token=make_token()) as client:
        names = {"token": make_token(), "session": await client.session("s1")}
        for example in examples:
            names["client"] = client  # Some examples connect and close one of their own.
            source = example.replace("http://localhost:8000", server.url)
            code = compile(source, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if code.co_flags & inspect.CO_COROUTINE:
                await eval(code, names)
            else:
                await asyncio.to_thread(eval, code, names)


def test_the_page_names_every_method_of_a_session():
    names = public(Session) - {"seq"}
    assert {name for name in names if not re.search(rf"[`.]{name}\b", PAGE)} == set()


def test_the_blocking_classes_lack_nothing():
    for kind in KINDS:
        assert public(getattr(blocking, kind.__name__)) - {"id", "metadata"} == public(kind) - {
            "id"
        }
