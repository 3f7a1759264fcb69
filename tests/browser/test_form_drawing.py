"""The rarer kinds of schema: `<sessionwire-form>` shows each value, and can take each answer."""

from playwright.async_api import expect

from harness.page import ADA

PAGE = f"""<sessionwire-form session="s1" form-id="f" token="{ADA}"></sessionwire-form>
<script type="module" src="/v1/client/forms.js"></script>"""
TEXT, INTEGER, BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


async def drawn(site, properties, data=None, **rules):
    backend = await (await site.start()).tab()
    schema = {"title": "Order", "properties": properties} | rules
    await backend.op("form.start", formId="f", formType="f", schema=schema, data=data or {})
    page = await site.open(PAGE)
    await expect(page.locator("form")).to_be_visible()
    return backend, page, lambda label: page.get_by_label(label, exact=True)


async def click(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def submitted(backend, page):
    await click(page, "Submit")
    await expect(page.get_by_role("status")).to_contain_text("Submitted")
    await backend.sync()
    return backend.state["forms"]["f"]["data"]


def rows(items):
    return {"type": "array", "items": items}


async def test_tuples_and_lists_of_lists(site):
    pair = {"type": "array", "prefixItems": [{"enum": ["kg", "lb"]}, INTEGER, BOOLEAN]}
    backend, page, field = await drawn(
        site,
        {
            "weight": pair | {"minItems": 3, "maxItems": 3},
            "spare": {"type": "array", "prefixItems": [TEXT, INTEGER], "minItems": 2},
            "grid": rows(rows(INTEGER)),
            "flags": rows(BOOLEAN),
        },
    )
    await field("Weight 2").fill("7")
    await field("Lb").check()
    await expect(page.get_by_role("button", name="Remove Weight")).to_have_count(0)
    await field("Spare 1").fill("half")
    await page.get_by_role("group", name="Spare").get_by_role("button", name="Clear").click()
    await click(page, "Add to Grid")
    await click(page, "Add to Grid 1")
    await field("Grid 1 1").fill("3")
    await click(page, "Add to Flags")
    assert await submitted(backend, page) == {
        "weight": ["lb", 7, False],
        "grid": [[3]],
        "flags": [False],
    }


async def test_free_keys_are_shown_added_and_removed(site):
    backend, page, field = await drawn(
        site,
        {"stock": {"type": "object", "additionalProperties": INTEGER}},
        {"stock": {"nuts": 1, "bolts": 2}, "x-note": "rush"},
        patternProperties={"^x-": TEXT},
    )
    await expect(field("x-note")).to_have_value("rush")
    await field("nuts").fill("")
    await page.keyboard.type("12")
    await click(page, "Remove bolts")
    await page.get_by_role("textbox", name="Add to Stock").fill("no. 8")
    await page.keyboard.press("Enter")
    await page.keyboard.type("5")
    assert await submitted(backend, page) == {"stock": {"nuts": 12, "no. 8": 5}, "x-note": "rush"}


async def test_several_types_odd_choices_and_files(site):
    backend, page, field = await drawn(
        site,
        {
            "width": {"anyOf": [INTEGER, {"const": "auto", "type": "string"}]},
            "height": {"anyOf": [INTEGER, {"const": "auto", "type": "string"}]},
            "code": {"type": ["integer", "string"]},
            "extra": {"type": ["object", "array", "string"]},
            "gift": {"allOf": [{"type": ["string", "boolean"]}, BOOLEAN]},
            "size": {"type": "array", "enum": [[2, 3], [4, 6]]},
            "depot": {"enum": [{"city": "Oslo"}, None]},
            "help": {"type": "null", "description": "Ask us."},
            "scan": {"type": "string", "format": "data-url"},
        },
        {"size": [4, 6]},
    )
    await expect(field("4, 6")).to_be_checked()
    await expect(page.get_by_role("group", name="Help").locator("input")).to_have_count(0)
    await field("Width").fill("40")
    await field("Height").fill("auto")
    await field("Code").fill("1234567890123456789")
    await field("Extra").press_sequentially('{"a": [1]}')
    await field("Gift").check()
    await field("Oslo").check()
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"hi"}
    await page.locator("[type=file]").set_input_files(file)
    await expect(page.locator("[name=scan]")).not_to_have_value("")
    assert await submitted(backend, page) == {
        "width": 40,
        "height": "auto",
        "code": "1234567890123456789",
        "extra": {"a": [1]},
        "gift": True,
        "size": [4, 6],
        "depot": {"city": "Oslo"},
        "scan": "data:text/plain;base64,aGk=",
    }


async def test_starting_values_that_the_usual_control_cannot_hold(site):
    kept = {"at": "10:00:00Z", "note": "one\ntwo", "anything": {"a": 1}}
    backend, page, field = await drawn(
        site,
        {
            "at": {"type": "string", "format": "time"},
            "note": TEXT,
            "anything": {},
            "day": {"type": "string", "format": "date"},
            "address": {"properties": {"zip": TEXT}, "type": "object"},
            "tags": rows(TEXT),
            "plan": {"enum": ["basic"]},
            "seats": INTEGER,
            "room": TEXT,
        },
        kept
        | {"day": "May", "address": "Elm St", "tags": 3, "plan": "gold", "seats": "2", "room": 9},
    )
    await expect(field("Gold")).to_be_checked()
    await field("Basic").check()
    await expect(field("Day")).to_have_value("May")
    await field("Day").fill("2030-05-01")
    await expect(field("Address")).to_have_value("Elm St")
    await field("Address").fill("")
    await field("Zip").fill("0150")
    await field("Tags").fill('["new"]')
    await expect(field("Tags 1")).to_have_value("new")
    assert await submitted(backend, page) == kept | {
        "day": "2030-05-01",
        "address": {"zip": "0150"},
        "tags": ["new"],
        "plan": "basic",
        "seats": 2,
        "room": "9",
    }


async def test_unions_without_a_tag_and_keys_of_several_patterns(site):
    backend, page, field = await drawn(
        site,
        {
            "email": TEXT,
            "phone": TEXT,
            "days": {"oneOf": [rows({"enum": ["mon"]}), rows({"enum": ["sun"]})]},
            "meta": {"patternProperties": {"^s": rows(TEXT), "^n": rows(INTEGER)}},
        },
        {"meta": {"sizes": ["1"], "numbers": [1]}},
        oneOf=[{"required": ["email"]}, {"required": ["phone"]}],
    )
    await expect(page.get_by_text("(Email) or (Phone)")).to_be_visible()
    await field("Phone").fill("555")
    await field("Sun").check()
    await field("numbers").fill("[1, 2]")
    assert await submitted(backend, page) == {
        "phone": "555",
        "days": ["sun"],
        "meta": {"sizes": ["1"], "numbers": [1, 2]},
    }
