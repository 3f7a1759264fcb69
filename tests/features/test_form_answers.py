"""What the backend gets is what the person saw and meant."""

import pytest

from harness import refused

TEXT = {"type": "string"}
MASK = {"$secret": True}
FILL_IN = "Fill in this field."
ROWS = {"type": "array", "items": {"properties": {"name": TEXT, "cars": {"type": "array"}}}}
ADDRESS = {
    "type": "object",
    "properties": {"city": TEXT, "land": TEXT | {"default": "DE"}, "flat": {"type": "boolean"}},
    "required": ["city"],
}


@pytest.fixture
def f(ada, tab):
    class Form:
        async def start(self, properties, data=None, **schema):
            schema = {"properties": properties, **schema}
            await tab.op("form.start", formId="f", formType="t", schema=schema, data=data)
            await ada.sync()

        async def do(self, verb, **args):
            return await ada.op(f"form.{verb}", formId="f", **args)

        async def set(self, field, value):
            return await self.do("set", field=field, value=value)

        async def submitted(self, **args):
            await self.do("submit", **args)
            assert self["status"] == "submitted", self["validation"]
            return self["data"]

        def __getitem__(self, key):
            return ada.state["forms"]["f"].get(key)

    return Form()


async def test_defaults_are_in_the_data_wherever_their_field_appears(f):
    row = {"properties": {"seats": {"default": 4}}}
    await f.start(
        {
            "plan": {"default": "pro"},
            "cars": {"type": "array", "items": row},
            "no": {"default": None},
        },
        **{"if": {"properties": {"plan": {"const": "team"}}}},
        then={"properties": {"size": {"default": 5}}},
    )
    assert f["data"] == {"plan": "pro"}
    await f.do("insert", field="cars", value={})
    await f.set("plan", "team")
    assert await f.submitted() == {"plan": "team", "cars": [{"seats": 4}], "size": 5}


async def test_a_default_that_was_taken_away_does_not_come_back(f):
    nullable = {"type": ["integer", "null"], "default": 1}
    tags = {"type": "array", "default": ["a"]}
    number = {"type": "integer", "default": 2}
    await f.start({"land": TEXT | {"default": "DE"}, "n": nullable, "tags": tags, "m": number})
    for field in ("land", "n", "tags", "m"):
        await f.set(field, None)
    await f.do("submit")
    assert (f["data"], f["validation"]["errors"]) == ({}, {"m": FILL_IN})
    await f.set("m", 3)
    assert await f.submitted() == {"land": "", "n": None, "tags": [], "m": 3}


async def test_what_may_be_empty_is_submitted_empty(f):
    texts = {"type": "array", "items": TEXT}
    properties = {"a": texts, "b": texts | {"minItems": 1}, "c": {"type": ["string", "null"]}}
    await f.start(properties, {"b": [" "]}, required=["a", "b", "c"])
    await f.do("submit")
    assert f["validation"]["errors"] == {"b": FILL_IN}
    await f.set("b", ["", "x", " "])
    assert await f.submitted() == {"a": [], "b": ["x"], "c": None}


async def test_a_hidden_field_is_kept_in_the_draft_and_not_submitted(f):
    def if_yes(name, then):
        return {"if": {"properties": {name: {"const": True}}, "required": [name]}, "then": then}

    rules = [
        if_yes("pet", {"properties": {"dog": {"type": "boolean"}}}),
        if_yes("dog", {"properties": {"breed": TEXT}, "required": ["breed"]}),
    ]
    card, bill = ({"properties": {"by": {"const": by}, by: TEXT}} for by in ("card", "bill"))
    data = {"pet": True, "dog": True, "breed": "pug", "pay": {"by": "card", "card": "1"}}
    await f.start({"pet": {"type": "boolean"}, "pay": {"oneOf": [card, bill]}}, data, allOf=rules)
    await f.set("pet", False)
    await f.set("pay.by", "bill")
    assert f["data"]["breed"] == "pug"
    assert await f.submitted() == {"pet": False, "pay": {"by": "bill"}}


async def test_an_optional_object_can_be_taken_back(f):
    await f.start({"address": {"anyOf": [ADDRESS, {"type": "null"}], "default": None}})
    await f.set("address.flat", True)
    assert f["data"] == {"address": {"flat": True, "land": "DE"}}
    assert f["progress"]["requiredFields"] == ["address.city"]
    await f.set("address.flat", False)
    assert await f.submitted() == {}


async def test_a_user_changes_nothing_that_is_read_only(f, ada, tab):
    fixed = {"readOnly": True}
    rows = {"type": "array", "items": {"properties": {"id": fixed, "n": TEXT}}}
    data = {"price": 9, "rows": [{"id": 1}, {"id": 2}], "box": {"id": 3}}
    await f.start({"price": fixed, "rows": rows, "box": rows["items"]}, data)
    for verb, args in [
        ("set", {"field": "price", "value": 1}),
        ("set", {"field": "price", "value": None}),
        ("set", {"field": "rows.0.id", "value": 2}),
        ("set", {"field": "box", "value": {"n": "x"}}),
        ("set", {"field": "rows", "value": [{"id": 7}]}),
        ("insert", {"field": "rows", "value": {"id": 1}}),
        ("start", {"formType": "t", "reset": True, "data": {"price": 1}}),
    ]:
        with refused("forbidden"):
            await f.do(verb, **args)
    await f.do("remove", field="rows.0")
    await f.set("rows.0.n", "x")
    await tab.op("form.set", formId="f", field="price", value=8)
    await f.do("start", formType="t", reset=True)
    assert f["data"] == {"price": 8, "box": {"id": 3}}


async def test_a_bad_row_id_is_told_its_own_rule(f):
    await f.start({"rows": ROWS}, {"rows": []})
    with refused("invalid", "1 to 64 of the characters A-Z a-z 0-9 _ -"):
        await f.do("insert", field="rows", value={}, rowId="a.b")


async def test_a_row_is_found_by_its_id_wherever_it_has_moved(f):
    await f.start({"rows": ROWS}, {"rows": [{"name": "a"}, {"name": "b", "cars": [1, 2]}]})
    for _ in range(2):
        await f.do("insert", field="rows", value={}, rowId="k")
        await f.do("remove", field="rows.#0")
    await f.do("remove", field="rows.#1.cars.#0")
    assert (await f.set("rows.#k.name", "c"))["data"]["field"] == "rows.1.name"
    assert f["data"] == {"rows": [{"name": "b", "cars": [2]}, {"name": "c"}]}
    assert f["rows"] == {"rows": ["1", "k"], "rows.#1.cars": ["1"]}
    with refused("not_found"):
        await f.set("rows.#0.name", "late")

    await f.set("rows", [{"name": "c"}, {"name": "new"}])
    assert (list(f["rows"]), f["rows"]["rows"][0]) == (["rows"], "k")
    with refused("not_found"):
        await f.set("rows.#1.name", "late")


async def test_choices_are_ticked_one_at_a_time(f):
    await f.start({"extras": {"type": "array"}})
    for value, more in [("c", {}), ("a", {"before": ["c"]}), ("c", {}), ("b", {"before": ["c"]})]:
        await f.do("choose", field="extras", value=value, **more)
    await f.do("choose", field="extras", value="a", chosen=False)
    assert f["data"] == {"extras": ["b", "c"]}


async def test_a_submit_of_other_answers_than_were_seen_is_rejected(f):
    await f.start({"a": TEXT, "b": TEXT, "rows": ROWS}, {"a": "new", "rows": [{"name": "x"}]})
    event = await f.do("submit", seen={"a": "old", "b": " ", "rows": []})
    assert (event["name"], f["review"]) == ("form-rejected", {"a": "changed", "rows": "changed"})
    await f.set("a", "newer")
    assert f["review"] == {"rows": "changed"}
    seen = {"a": "newer", "rows": [{"name": "x"}]}
    assert (await f.submitted(seen=seen), f["review"]) == (seen, None)
    assert await f.do("submit", seen=seen) is None
    with refused("conflict"):
        await f.do("submit", seen={"a": "mine"})


async def test_the_secret_that_a_page_shows_is_the_one_submitted(f, tab):
    await f.start({"pin": TEXT | {"x-secret": True}, "puk": {"x-secret": True}})
    await f.set("pin", "another tab's")
    await f.set("puk", "saved")
    assert await f.submitted(seen={"pin": "mine", "puk": MASK}) == {"pin": MASK, "puk": MASK}
    assert await tab.query("secrets", formId="f") == {"pin": "mine", "puk": "saved"}


async def test_a_mask_for_a_sensitive_value_holds_until_that_is_edited(f, ada):
    await f.start({"mail": {"x-sensitive": True}}, {"mail": "a"})
    seen_at = ada.seq
    await f.set("mail", "b")
    await f.do("submit", seen={"mail": MASK}, seenAt=seen_at)
    assert f["review"] == {"mail": "changed"}
    assert await f.submitted(seen={"mail": MASK}, seenAt=ada.seq) == {"mail": "b"}


async def test_the_timeout_can_be_put_off_and_names_what_it_cleared(f, ada, server):
    marked = {"x-sensitive": True}
    data = {"name": "Ada", "ids": {"private key": 1}, "pin": "1"}
    await f.start({"name": TEXT, "ids": marked, "mail": marked, "pin": {"x-secret": True}}, data)
    for _ in range(2):
        await server.clock.advance(29 * 60)
        await f.do("keep")
    assert f["data"] == data | {"pin": MASK}
    await server.clock.advance(30 * 60)
    await ada.sync()
    assert f["review"] == {"ids": "cleared", "pin": "cleared"}
    await f.do("reset")
    assert f["data"] == {"name": "Ada"}


async def test_reset_goes_back_to_the_starting_data(f):
    await f.start({"a": TEXT, "b": {"default": 1}, "rows": ROWS}, {"a": "x", "rows": [{}]})
    for field, value in [("a", "y"), ("b", None), ("rows.0.name", "z")]:
        await f.set(field, value)
    await f.do("reset")
    assert (f["data"], f["validation"]["touched"]) == ({"a": "x", "b": 1, "rows": [{}]}, [])


async def test_a_required_object_that_may_be_null_gets_no_defaults_until_it_is_begun(f):
    address = {"anyOf": [ADDRESS, {"type": "null"}]}
    await f.start({"home": address, "work": address}, required=["home", "work"])
    await f.set("home.city", "Ulm")
    assert await f.submitted() == {"home": {"city": "Ulm", "land": "DE"}, "work": None}


async def test_an_objects_own_rules_hold_when_all_its_fields_may_stay_empty(f):
    maybe = {"type": ["string", "null"]}
    contact = {
        "properties": {"phone": maybe, "email": maybe},
        "required": ["phone", "email"],
        "not": {"additionalProperties": {"type": "null"}},
        "x-message": "Give one of them.",
    }
    await f.start({"contact": contact}, required=["contact"])
    await f.do("submit")
    assert (f["status"], f["validation"]["errors"]) == ("open", {"contact": "Give one of them."})
    await f.set("contact.phone", "1")
    assert await f.submitted() == {"contact": {"phone": "1", "email": None}}
