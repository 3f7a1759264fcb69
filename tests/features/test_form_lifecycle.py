"""Starting, submitting, completing and cleaning up a form."""

import pytest

from harness import refused

TEXT = {"type": "string"}
LEAD = {"properties": {"name": TEXT, "note": TEXT}, "required": ["name"]}
MINUTE = 60


async def start(tab, schema=LEAD, form_id="f", **args):
    return await tab.op("form.start", formId=form_id, formType="lead", schema=schema, **args)


def form(tab):
    return tab.state["forms"]["f"]


async def test_starting_again_wipes_nothing(ada):
    event = await start(ada, data={"name": "Ada"})
    assert (event["name"], event["data"]) == ("form-started", {"formId": "f"})
    assert await start(ada, dict(reversed(LEAD.items())), data={"name": "Bob"}) is None
    assert await ada.op("form.start", formId="f", formType="lead") is None
    assert form(ada)["data"] == {"name": "Ada"}
    with refused("conflict", '"lead"'):
        await ada.op("form.start", formId="f", formType="quote", schema=LEAD)


async def test_a_deploy_keeps_the_data_and_validates_it_again(server, ada):
    await start(ada, LEAD | {"x-steps": [["name"], ["note"]]}, data={"note": "hi"})
    await ada.op("form.set", formId="f", field="name", value="A")
    await ada.op("form.step", formId="f", step=2)
    await server.restart()
    ada = await server.tab(sub="ada", role="user")
    schema = {"properties": {"name": {"minLength": 2}, "age": {}}, "required": ["name", "age"]}
    await start(ada, schema)
    assert form(ada)["schema"] == schema
    assert form(ada)["data"] == {"name": "A", "note": "hi"}
    assert form(ada)["validation"]["errors"] == {"name": "Enter at least 2 characters."}
    assert form(ada)["progress"] == {
        "requiredFields": ["name", "age"],
        "completedFields": [],
        "completion": 0,
        "currentStep": 1,
        "totalSteps": 1,
    }
    with refused("invalid"):
        await ada.op("form.set", formId="f", field="note", value="dropped by the deploy")
    await ada.op("form.set", formId="f", field="note", value=None)
    assert form(ada)["data"] == {"name": "A"}


async def test_first_data_holds_only_the_schemas_fields(ada):
    with refused("invalid", '"name", "note"'):
        await start(ada, data={"nmae": "Ada"})


async def test_a_rejected_submit_shows_every_error_in_every_tab(ada, tab):
    await start(ada, LEAD | {"minProperties": 2})
    event = await ada.op("form.submit", formId="f")
    await tab.sync()
    assert (event["name"], event["data"]["fields"]) == ("form-rejected", ["name", ""])
    assert form(tab)["validation"]["errors"] == {
        "name": "Fill in this field.",
        "": "Fill in at least 2 fields.",
    }
    assert form(tab)["status"] == "open"
    assert form(tab)["submission"] == {"attempts": 1, "lastAttempt": event["at"]}
    assert tab.state["context"]["session"]["interactionCount"] == 1


async def test_two_tabs_submit_once_and_nobody_edits_afterwards(ada, tab):
    await start(ada, data={"name": "Ada", "note": " "})
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-submitted"
    assert await tab.op("form.submit", formId="f") is None
    assert await start(ada, {"properties": {"other": TEXT}}) is None
    assert (form(tab)["status"], form(tab)["data"]) == ("submitted", {"name": "Ada"})
    for op, args in {
        "form.set": {"field": "name", "value": "B"},
        "form.insert": {"field": "name", "value": "B"},
        "form.remove": {"field": "name.0"},
        "form.step": {"step": 1},
    }.items():
        with refused("conflict", "submitted"):
            await ada.op(op, formId="f", **args)


async def test_only_the_backend_resets_a_submitted_form(ada, tab):
    await start(ada, data={"name": "Ada"})
    await ada.op("form.submit", formId="f")
    with refused("conflict", "submitted"):
        await start(ada, reset=True)
    await start(tab, reset=True)
    assert (form(tab)["status"], form(tab)["data"]) == ("open", {})
    assert form(tab)["submission"] == {"attempts": 0}


@pytest.mark.parametrize("submitted", [True, False])
async def test_completing_counts_one_attempt_and_tells_the_context(tab, submitted):
    await start(tab, data={"name": "Ada"})
    if submitted:
        await tab.op("form.submit", formId="f")
    at = (await tab.op("form.complete", formId="f", result={"id": 7}))["at"]
    assert (form(tab)["status"], form(tab)["completedAt"]) == ("completed", at)
    answer = {"success": True, "result": {"id": 7}}
    assert form(tab)["submission"] == {"attempts": 1, "lastAttempt": at, **answer}
    last = tab.state["context"]["business"]["lastFormSubmitted"]
    assert last == {"formId": "f", "formType": "lead", "completedAt": at}
    assert await tab.op("form.complete", formId="f") is None
    with refused("conflict", "completed"):
        await tab.op("form.fail", formId="f")


async def test_the_backends_errors_last_until_their_field_changes_or_the_next_submit(tab):
    await start(tab, data={"name": "Ada"})
    await tab.op("form.submit", formId="f")
    errors = {"name": "That name is taken.", "": "Try again."}
    assert (await tab.op("form.fail", formId="f", errors=errors))["name"] == "form-failed"
    assert (form(tab)["status"], form(tab)["submission"]["success"]) == ("open", False)
    assert form(tab)["progress"]["completion"] == 0
    await tab.op("form.set", formId="f", field="note", value="hi")
    await tab.op("form.set", formId="f", field="name", value="Ada")
    assert form(tab)["validation"]["errors"] == errors
    await tab.op("form.set", formId="f", field="name", value="Augusta")
    await tab.op("form.set", formId="f", field="note", value=[])
    assert form(tab)["validation"]["errors"] == {"": "Try again."}
    assert (await tab.op("form.submit", formId="f"))["name"] == "form-submitted"
    assert form(tab)["validation"]["errors"] == {}
    assert "success" not in form(tab)["submission"]


async def test_the_backends_errors_move_with_their_rows(tab):
    await start(tab, {"properties": {"rows": {"type": "array"}}}, data={"rows": ["a", "b", "c"]})
    await tab.op("form.fail", formId="f", errors={"rows.0": "No a.", "rows.2": "No c."})
    await tab.op("form.remove", formId="f", field="rows.0")
    assert form(tab)["validation"]["errors"] == {"rows.1": "No c."}


async def test_a_completed_form_leaves_and_comes_back_completed(server, tab):
    await start(tab, data={"name": "Ada"})
    await tab.op("form.complete", formId="f")
    completed = form(tab)
    await server.clock.advance(5 * MINUTE - 1)
    assert await tab.sync() == []
    await server.clock.advance(1)
    [event] = await tab.sync()
    assert (event["name"], event["data"]) == ("form-cleaned-up", {"formId": "f"})
    assert tab.state["forms"] == {}
    assert await tab.query("form", formId="f") == completed

    await server.restart(down_for=60 * MINUTE)
    ada = await server.tab(sub="ada", role="user")
    await start(ada)
    assert form(ada) == completed
    assert await ada.op("form.submit", formId="f") is None
    await server.clock.advance(5 * MINUTE)
    assert [event["name"] for event in await ada.sync()] == ["form-cleaned-up"]


async def test_a_form_started_afresh_is_not_cleaned_up(server, tab):
    await start(tab, data={"name": "Ada"})
    await tab.op("form.complete", formId="f")
    await start(tab, reset=True)
    await server.clock.advance(10 * MINUTE)
    assert await tab.sync() == []
    assert (await tab.query("form", formId="f"))["status"] == "open"


async def test_clearing_the_session_forgets_completed_forms(tab):
    await start(tab)
    await tab.op("form.complete", formId="f")
    await tab.op("session.clear")
    with refused("not_found", '"f"'):
        await tab.query("form", formId="f")
    with refused("not_found", '"f"'):
        await tab.op("form.submit", formId="f")
    await start(tab)
    assert form(tab)["status"] == "open"


async def test_the_number_of_forms_is_limited(serve):
    tab = await (await serve(max_forms=2)).tab()
    await start(tab, form_id="a")
    await start(tab, form_id="b")
    with refused("too_large", "at most 2 forms"):
        await start(tab, form_id="c")
    assert await start(tab, form_id="b", reset=True, data={"name": "Ada"})
