"""The generated pages are up to date, and what they take from docstrings is true."""

import re

import pytest

from harness.docs import page, section
from sessionwire.cli import run
from sessionwire.protocol.ops import OPS
from sessionwire.settings import Settings
from tools import reference
from tools.fuzz.seeds import SCRIPT
from tools.reference.markdown import Undocumented


def test_the_pages_are_up_to_date():
    for path, text in reference.pages().items():
        assert page(path) == text, f"{path.name} is out of date. Run `make docs`."


def test_a_missing_description_is_named(monkeypatch):
    parser = run.make_parser()
    parser.add_argument("--quiet")
    monkeypatch.setattr(run, "make_parser", lambda: parser)
    with pytest.raises(Undocumented, match="sessionwire run --quiet"):
        reference.pages()


def test_the_defaults_can_be_pasted():
    shown = dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \|", page("docs/reference/settings.md"), re.M))
    assert shown and Settings.load(shown) == Settings()


async def test_each_op_makes_the_event_that_it_names(tab):
    for name, args in SCRIPT:
        if name in OPS:
            stated = section("docs/reference/ops.md", f"`{name}`").split("\nEvent: ")[1]
            events = dict(re.findall(r"`([a-z-]+) {(.*?)}`", stated))
            if event := await tab.op(name, **args):
                keys = re.findall(r"\w+\??", events[event["name"]])
                required = {key for key in keys if "?" not in key}
                # Any event for staff alone says so in its data.
                possible = {"audience", *(key.rstrip("?") for key in keys)}
                assert required <= event["data"].keys() <= possible, name
