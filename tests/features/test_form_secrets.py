"""`x-secret` values: only the backend reads them, and they leave the store when it is done."""

import asyncio
import json

import pytest
from pydantic import BaseModel, Field, SecretStr

from harness import refused
from harness.docs import blocks

TEXT = {"type": "string"}
SECRET = {"type": "string", "minLength": 8, "x-secret": True}
PLAIN = {"properties": {"name": TEXT, "pin": TEXT}, "required": ["name", "pin"]}
LOGIN = PLAIN | {"properties": {"name": TEXT, "pin": SECRET}}
NESTED = {
    "properties": {
        "owner": {"anyOf": [{"$ref": "#/$defs/Login"}, {"type": "null"}]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Login"}},
        "codes": {"type": "array", "items": SECRET},
        "card": PLAIN | {"x-secret": True},
        "keys": {"type": "array", "x-secret": True},
    },
    "$defs": {"Login": LOGIN},
}
MASK = {"$secret": True}
PIN = "open-sesame"
A, B, C = (f"{PIN}-{letter}" for letter in "abc")
DATA = {"name": "Ada", "pin": PIN}
MASKED = {"name": "Ada", "pin": MASK}


async def start(tab, schema=LOGIN, **args):
    return await tab.op("form.start", formId="f", formType="t", schema=schema, **args)


async def put(tab, field, value, **args):
    return await tab.op("form.set", formId="f", field=field, value=value, **args)


async def secrets(tab):
    return await tab.query("secrets", formId="f")


async def shown(tab):
    """The form, after checking that the tab has never been sent a secret."""
    form = await tab.query("form", formId="f")
    assert PIN not in json.dumps([form, tab.events, tab.state])
    assert tab.state["forms"].get("f", form) == form
    return form


def is_stored(server):
    return PIN.encode() in server.stored_bytes()


async def test_a_secret_is_validated_and_only_the_backend_reads_it(server, ada, tab):
    await start(ada)
    await put(ada, "pin", "short")
    form = await shown(ada)
    assert form["data"] == {"pin": MASK}
    assert form["validation"]["errors"] == {"pin": "Enter at least 8 characters."}
    await put(ada, "pin", PIN)
    await put(ada, "name", "Ada")
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-submitted"
    assert (await shown(ada))["data"] == MASKED
    with refused("forbidden"):
        await secrets(ada)
    with refused("not_found"):
        await tab.query("secrets", formId="other")
    await server.restart()
    assert await secrets(await server.tab()) == {"pin": PIN}


async def test_secrets_are_found_at_any_depth_and_in_drafts_of_the_wrong_shape(tab):
    await start(tab, NESTED, data={"owner": DATA, "codes": [A, ""], "rows": {"pin": {"x": B}}})
    assert await secrets(tab) == {"owner.pin": PIN, "codes.0": A, "rows": {"pin": {"x": B}}}
    await put(tab, "rows", [DATA, C])
    await put(tab, "owner", {"pin": B})
    await put(tab, "card.pin", A)
    await put(tab, "card.name", B)
    for key in (A, B, C):
        await tab.op("form.insert", formId="f", field="keys", value=key)
    await tab.op("form.remove", formId="f", field="keys.1")
    await put(tab, "codes.0", None)
    assert (await shown(tab))["data"] == {
        "owner": {"pin": MASK},
        "rows": [MASKED, MASK],
        "codes": ["", ""],
        "card": MASK,
        "keys": MASK,
    }
    assert await secrets(tab) == {
        "owner.pin": B,
        "rows.0.pin": PIN,
        "rows.1": C,
        "card": {"pin": A, "name": B},
        "keys": [A, C],
    }
    await put(tab, "card", {"pin": MASK})
    assert (await secrets(tab))["card"] == {"pin": A}
    await put(tab, "card.pin", None)
    assert (await shown(tab))["data"]["card"] == {}


async def test_a_secret_moves_with_its_row(tab):
    await start(tab, NESTED, data={"codes": [A, B, C]})
    for name, pin in zip("abc", (A, B, C), strict=True):
        await tab.op("form.insert", formId="f", field="rows", value={"name": name, "pin": pin})
    a, b, c = ({"name": name, "pin": MASK} for name in "abc")
    with refused("invalid", "form.remove"):
        await put(tab, "codes", [MASK, MASK])
    await tab.op("form.remove", formId="f", field="codes.0")
    assert (await secrets(tab)).items() >= {"codes.0": B, "codes.1": C}.items()
    await put(tab, "codes", None)

    await put(tab, "rows", [c, a, b])
    assert await secrets(tab) == {"rows.0.pin": C, "rows.1.pin": A, "rows.2.pin": B}
    await put(tab, "rows", [a, b])
    with refused("invalid", "form.remove"):
        await put(tab, "rows", [b | {"name": "renamed"}])
    await put(tab, "rows", [a, b | {"name": "renamed"}, c])
    await tab.op("form.remove", formId="f", field="rows.0")
    await tab.op("form.insert", formId="f", field="rows", value=a)
    assert await secrets(tab) == {"rows.0.pin": B}
    rows = (await shown(tab))["data"]["rows"]
    assert rows == [{"name": "renamed", "pin": MASK}, {"name": "c"}, {"name": "a"}]


async def test_a_mask_sent_back_keeps_its_secret_and_is_no_answer_without_one(tab):
    await start(tab, NESTED, data={"owner": MASKED})
    assert (await shown(tab))["data"] == {"owner": {"name": "Ada"}}
    await put(tab, "owner.pin", MASK)
    assert (await shown(tab))["validation"]["errors"] == {"owner.pin": "Fill in this field."}
    await put(tab, "owner.pin", PIN)
    assert await put(tab, "owner.pin", MASK) is None
    await put(tab, "owner", {"name": "Augusta", "pin": MASK})
    await put(tab, "owner.name", MASK)
    assert (await shown(tab))["data"] == {"owner": {"pin": MASK}}
    assert await secrets(tab) == {"owner.pin": PIN}


@pytest.mark.parametrize("field", ["owner.pin", "owner", "card.pin"])
async def test_a_right_guess_gets_the_same_answers_as_a_wrong_one(ada, tab, field):
    events = []
    for guess in (PIN, "wrong-guess"):
        await start(tab, NESTED, data={"owner": DATA, "card": DATA}, reset=True)
        errors = dict.fromkeys(["owner", "owner.pin", "card", "card.pin"], "Declined.")
        await tab.op("form.fail", formId="f", errors=errors)
        with refused("conflict"):
            await put(ada, field, "", expect=[[["forms", "f", "data", "owner", "pin"], guess]])
        value = DATA | {"pin": guess} if field == "owner" else guess
        events.append([(await put(ada, field, value))["patch"] for _ in range(2)])
    assert events[0] == events[1]


async def test_a_users_own_schema_is_never_asked_about_a_secret(ada, tab):
    await start(ada, data=DATA)
    await start(ada, {"properties": {"name": TEXT, "pin": {"pattern": "^open"}}})
    form = await shown(ada)
    assert (form["data"], form["progress"]["completedFields"]) == ({"name": "Ada"}, ["name"])
    assert await secrets(tab) == {}


async def test_a_deploy_that_drops_the_keyword_shows_nothing(server, tab):
    await start(tab, data=DATA)
    await start(tab, PLAIN)
    assert await secrets(tab) == {"pin": PIN}
    await put(tab, "pin", A)
    form = await shown(tab)
    assert (form["data"], form["progress"]["completion"]) == (MASKED, 100)
    await start(tab, PLAIN, data={"pin": "public"}, reset=True)
    assert (await shown(tab))["data"] == {"pin": "public"}
    assert not is_stored(server)


@pytest.mark.parametrize("status", ["open", "submitted", "completed", "cleaned up", "reset"])
async def test_a_deploy_that_adds_the_keyword_hides_what_was_stored(server, tab, status):
    await start(tab, PLAIN, data=DATA)
    if status != "open":
        await tab.op("form.submit" if status == "submitted" else "form.complete", formId="f")
    if status == "cleaned up":
        await server.clock.advance(5 * 60)
    assert await start(tab, reset=status == "reset")
    assert await start(tab) is None
    late = await server.tab()
    await late.subscribe(after={"seq": 0, "at": 0})
    assert (await shown(late))["data"] == ({} if status == "reset" else MASKED)
    assert tab.state == late.state
    assert await secrets(tab) == ({"pin": PIN} if status in ("open", "submitted") else {})
    await tab.op("form.complete", formId="f")
    assert not is_stored(server)


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("end", ["complete", "reset", "timeout", "clear"])
async def test_a_discarded_secret_leaves_the_store(server, ada, tab, end, removed):
    await start(tab, data=DATA)
    await put(tab, "pin", None if removed else A)
    await server.restart()  # Now a checkpoint has it too.
    ada, tab = await server.tab(sub="ada", role="user"), await server.tab()
    assert is_stored(server)
    if end == "complete":
        await tab.op("form.complete", formId="f")
    elif end == "reset":
        await start(tab, reset=True)
    else:
        if end == "clear":
            await tab.op("session.clear")
        await server.clock.advance(30 * 60)
    names = {"complete": "form-completed", "reset": "form-started"}
    assert (await ada.sync())[-1]["name"] == names.get(end, "session-timeout")
    assert not is_stored(server)
    await server.restart()
    assert (await server.tab()).state == ada.state


async def test_an_open_form_loses_its_masks_at_the_timeout(server, tab):
    await start(tab)
    await put(tab, "name", "Ada"), await put(tab, "pin", PIN)
    await server.clock.advance(30 * 60)
    form = await shown(tab)
    assert (form["data"], form["progress"]["completion"]) == ({"name": "Ada"}, 50)
    assert form["validation"] == {"errors": {}, "warnings": {}, "touched": ["name"]}
    assert await secrets(tab) == {}
    assert (await tab.op("form.submit", formId="f"))["data"]["fields"] == ["pin"]


@pytest.mark.parametrize("more", [{}, {"note": {"x-sensitive": True}}])
@pytest.mark.parametrize(
    ("answer", "data", "completion"), [("complete", MASKED, 100), ("fail", {"name": "Ada"}, 50)]
)
async def test_a_submitted_form_keeps_its_masks_unless_it_opens_again(
    server, tab, more, answer, data, completion
):
    await start(tab, LOGIN | {"properties": LOGIN["properties"] | more}, data=DATA)
    await tab.op("form.submit", formId="f")
    await tab.op("form.fail", formId="f")
    assert await secrets(tab) == {"pin": PIN}
    await tab.op("form.submit", formId="f")
    await server.clock.advance(30 * 60)
    form = await shown(tab)
    assert (form["data"], form["progress"]["completion"]) == (MASKED, 100)
    assert not is_stored(server)
    await tab.op(f"form.{answer}", formId="f")
    await server.clock.advance(30 * 60)
    form = await shown(tab)
    assert (form["data"], form["progress"]["completion"]) == (data, completion)
    assert await secrets(tab) == {}


async def test_a_pydantic_model_marks_its_secrets(server, ada, tab):
    class Account(BaseModel):
        password: SecretStr = Field(min_length=8)
        spare: SecretStr | None = None
        card: str = Field(json_schema_extra={"x-secret": True})

    server.wire.register_form("t", Account)
    data = {"password": A, "spare": B, "card": C}
    await start(ada, None, data=data)
    assert await start(ada, None) is None
    form = await shown(ada)
    assert (form["data"], form["progress"]["completion"]) == (dict.fromkeys(data, MASK), 100)
    assert form["schema"]["properties"]["password"]["x-secret"] is True
    assert await secrets(tab) == data


async def test_the_documented_handler_gets_the_secret_and_its_event_does_not(server, ada):
    [example] = [code for code in blocks("docs/forms.md", "python") if "SecretStr" in code]
    seen = []

    async def create_account(name, password):
        seen.append((name, password))

    @server.wire.on("form-progress")
    async def watch(session, event):
        seen.append(PIN in repr(event))

    names = {"BaseModel": BaseModel, "SecretStr": SecretStr, "create_account": create_account}
    exec(example, names | {"wire": server.wire})
    await ada.op("form.start", formId="f", formType="signup", data={"name": "Ada"})
    await put(ada, "password", PIN)
    await ada.op("form.submit", formId="f")
    await server.wire.idle("s1")
    assert seen == [False, ("Ada", PIN)]
    assert (await shown(ada))["status"] == "completed"
    assert not is_stored(server)


async def test_what_cannot_be_kept_secret_is_refused(tab):
    with refused("invalid", "whole form"):
        await start(tab, PLAIN | {"x-secret": True})
    await start(tab, data=DATA)
    with refused("too_large", "x-secret"):
        await put(tab, "pin", "x" * 65536)
    assert await secrets(tab) == {"pin": PIN}


@pytest.mark.parametrize("way", ["fork", "import", "import with a plain value"])
@pytest.mark.parametrize("status", ["open", "submitted", "completed"])
async def test_a_copy_has_no_secrets(server, tab, status, way):
    await start(tab, data=DATA)
    if status != "open":
        await tab.op("form.submit" if status == "submitted" else "form.complete", formId="f")
    export = json.dumps(await server.wire.export_session("s1"))
    assert PIN not in export
    if way == "fork":
        await server.wire.fork("s1", to="copy")
    else:
        file = export if way == "import" else export.replace(json.dumps(MASK), json.dumps(A))
        await server.wire.import_session("copy", file.encode())
    copy = await server.tab("copy")
    form = await shown(copy)
    expected = ({"name": "Ada"}, 50) if status == "open" else (MASKED, 100)
    assert (form["data"], form["progress"]["completion"]) == expected
    assert await secrets(copy) == {}
    assert A.encode() not in server.stored_bytes()
    if status == "submitted":
        await copy.op("form.fail", formId="f")
        assert (await shown(copy))["data"] == {"name": "Ada"}


async def test_a_waiting_job_loses_a_value_that_became_secret(server, tab):
    release, seen = asyncio.Event(), []

    @server.wire.on("form-progress")
    async def watch(session, event):
        await release.wait()
        seen.append(PIN in repr(event))

    await start(tab, PLAIN)
    await put(tab, "name", "Ada"), await put(tab, "pin", PIN)
    await start(tab)
    release.set()
    await server.wire.idle("s1")
    assert seen == [False, False]


async def test_a_copy_loses_an_optional_secrets_error_with_it(server, tab):
    await start(tab, LOGIN | {"required": []})
    await put(tab, "pin", "short")
    await server.wire.fork("s1", to="s2")
    assert (await server.tab("s2")).state["forms"]["f"]["validation"]["errors"] == {}
