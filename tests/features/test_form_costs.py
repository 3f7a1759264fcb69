"""No schema or answer takes much time or memory, and forms from before a limit stay usable."""

import json

import pytest

from harness import refused

TEXT = {"type": "string"}
PRIVATE = {"type": "string", "x-sensitive": True}
SSN = "078-05-1120"
AMBIGUOUS = "[ab]*a[ab]{5000}c"
LONG_TEXT = "ab" * 100_000


async def start(tab, schema, form_id="f", **args):
    await tab.op("form.start", formId=form_id, formType="t", schema=schema, reset=True, **args)


async def error_of(tab, field, value):
    await tab.op("form.set", formId="f", field=field, value=value)
    return tab.state["forms"]["f"]["validation"]["errors"].get(field)


def with_patterns(patterns):
    return {"properties": {f"f{n}": {"pattern": each} for n, each in enumerate(patterns)}}


def nested(depth, wrap, inner):
    return wrap(nested(depth - 1, wrap, inner)) if depth else inner


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\p{L}\p{M}' -]{1,100}$", "Zoë O'Brien-Ångström", "R2D2"),
        (r"^\p{Lu}[\p{L}\p{M}' -]{0,99}$", "Zoë", "zoë"),
        (r"^.{0,2000}$", "é" * 2000, LONG_TEXT),
        (r"^\S.{0,1999}$", "é" * 2000, LONG_TEXT),
        (r"^[\s\S]{1,100000}$", "a\n" * 50_000, LONG_TEXT),
        (r"^\w{3,64}$", "ada_1815", LONG_TEXT),
        (r"^[^<>]*$", LONG_TEXT, LONG_TEXT + "<"),
        (r"^[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?$", "NO93 8601 1117 947", "NO"),
        (r"^[\w.+-]{1,64}@(?:[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?\.)+[a-z]{2,63}$", "a@b.org", "a@"),
        (r"(?i)^https?://[\w.-]{1,256}\.[a-z]{2,6}\b[^\s<>]*$", "HTTP://a.org/" + "x" * 2000, "a"),
        ("(?x) ^ \\d{3} # area [code\n - \\d{4} $", "555-0100", "5550100"),
        (r"^(?:\S+\s+){0,199}\S+$", "word " * 199 + "end", "word " * 201),
    ],
    ids=lambda text: text[:20],
)
async def test_everyday_patterns_are_within_a_users_limits(ada, pattern, good, bad):
    await start(ada, with_patterns([pattern]))
    assert await error_of(ada, "f0", good) is None
    assert await error_of(ada, "f0", bad) == "Enter this in the expected format."


@pytest.mark.parametrize(
    "pattern",
    [
        AMBIGUOUS,
        f"^{AMBIGUOUS}",
        "^(?:a|b|ab){1,2000}c",
        "(?m)^[ab\n]{5000}c",
        "(?x)a [ab] {5000} c",
    ],
)
async def test_a_long_text_is_refused_by_a_pattern_that_is_slow_on_it(ada, tab, pattern):
    for author in (ada, tab):
        await start(author, with_patterns([pattern]))
        with refused("too_large", "simpler pattern"):
            await error_of(ada, "f0", LONG_TEXT)
        assert await error_of(ada, "f0", "ba")


@pytest.mark.parametrize(
    "patterns",
    [
        [rf"\p{{L}}{{{180 - n}}}" for n in range(60)],
        [rf"^x{n}\d+$" for n in range(2000)],
        ["(a?)" * 2000],
        [r"\d" * 20_000],
        ["(?i)" + r"[\Sa]" * 100],
        [r"(?:\p{ L }{10}){17}x", r"(?:\p{ L }{10}){17}y"],
    ],
    ids=["unrolled", "many", "groups", "long", "folded", "spaced"],
)
async def test_a_schemas_patterns_share_one_allowance(ada, patterns):
    with refused("too_large", "patterns take more than 20 MiB"):
        await start(ada, with_patterns(patterns))
    with refused("too_large"):
        await start(ada, {"patternProperties": dict.fromkeys(patterns, TEXT)})


@pytest.mark.parametrize(
    "schema",
    [
        with_patterns([rf"^\p{{Lu}}\p{{L}}{{1,{100 + n}}}$" for n in range(3)]),
        {"properties": {f"f{n}": {"title": f"{n}"} for n in range(5000)}},
        {"properties": {"f0": {"enum": [{"": 0}] * 12_000}}},
    ],
    ids=["patterns", "fields", "options"],
)
async def test_the_backend_may_start_a_larger_schema_than_a_user(ada, tab, schema):
    await start(tab, schema)
    await error_of(ada, "f0", "Ada")
    assert ada.state["forms"]["f"]["data"] == {"f0": "Ada"}
    with refused("too_large", "MiB once compiled"):
        await start(ada, schema, "mine")


KEYS = {f"{n}{LONG_TEXT[:900]}": 1 for n in range(200)}
COSTLY = {
    "property names": ({"propertyNames": {"pattern": AMBIGUOUS}}, KEYS),
    "pattern properties": ({"patternProperties": {AMBIGUOUS: {}}}, KEYS),
    "warning": ({"x-warn": {"message": "Hm.", "schema": {"pattern": AMBIGUOUS}}}, LONG_TEXT),
    "message": ({"items": TEXT | {"x-message": LONG_TEXT}}, [0] * 1000),
    "regex": ({"format": "regex"}, "".join(f"(?<a{n}>a)" for n in range(10_000))),
    "options": ({"items": {"enum": list(range(1000))}}, [0.1] * 100),
    "multiples": ({"items": {"multipleOf": 1e-300}}, [1.5] * 5000),
    "copies": ({"allOf": [TEXT] * 100}, [{"a": 1}] * 5000),
    "unevaluated": (
        nested(14, lambda inner: {"anyOf": [inner], "unevaluatedProperties": False}, {}),
        {"a": 1},
    ),
}


@pytest.mark.parametrize("name", COSTLY)
async def test_a_value_that_is_costly_under_its_schema_is_refused(ada, name):
    keywords, value = COSTLY[name]
    with refused("too_large", "20,000 checks"):
        await start(ada, {"properties": {"a": keywords}}, data={"a": value})


async def test_a_long_name_is_not_matched_against_a_slow_pattern(ada):
    schema = {"patternProperties": {AMBIGUOUS: TEXT}}
    with refused("too_large", "MiB once compiled"):
        await start(ada, schema | {"x-steps": [[LONG_TEXT]]})
    await start(ada, schema)
    with refused("too_large", "patternProperties"):
        await error_of(ada, LONG_TEXT[:200], "x")


async def test_answers_that_pass_one_by_one_are_counted_together_at_submit(ada, tab):
    await start(ada, with_patterns([AMBIGUOUS] * 3) | {"required": ["f0"]})
    for field in ("f0", "f1", "f2"):
        await error_of(ada, field, "b" * 600)
    with refused("too_large", "20,000 checks"):
        await ada.op("form.submit", formId="f")
    assert (await tab.op("form.complete", formId="f"))["name"] == "form-completed"


async def test_the_timeout_scrubs_forms_that_it_has_no_time_to_validate(server, ada, tab):
    schema = {
        "properties": {
            "name": TEXT,
            "ssn": PRIVATE,
            "age": {"minimum": 18},
            "text": {"pattern": AMBIGUOUS},
        },
        "required": ["name", "ssn"],
    }
    kept = {"name": "Ada", "text": "b" * 600}
    for number in range(20):
        await start(ada, schema, f"f{number}", data=kept | {"ssn": SSN})
        await ada.op("form.set", formId=f"f{number}", field="age", value=17)
        await tab.op("form.fail", formId=f"f{number}", errors={"": f"Not {SSN}."})
    await server.clock.advance(minutes=30)
    await ada.sync()
    assert SSN not in json.dumps(ada.state)
    for form in ada.state["forms"].values():
        assert form["data"] == kept | {"age": 17}
        assert form["validation"]["errors"] == {"age": "Enter 18 or more."}
        assert form["progress"]["completedFields"] == ["name"]
        assert form["progress"]["completion"] == 50


async def test_the_timeout_empties_the_largest_forms_when_there_are_too_many_values(server, ada):
    rows = {"rows": [{"cells": [0] * 10_000}]}
    marked = {"properties": {"rows": {"items": {"properties": {"cells": TEXT, "ssn": PRIVATE}}}}}
    for number in range(13):
        await start(ada, marked, f"f{number}", data=rows)
    await start(ada, {"properties": {"rows": TEXT, "ssn": PRIVATE}}, data=rows | {"ssn": SSN})
    await server.clock.advance(minutes=30)
    await ada.sync()
    assert ada.state["forms"]["f"]["data"] == rows
    assert [form["data"] for form in ada.state["forms"].values()].count({}) == 3


@pytest.mark.parametrize(
    ("patterns", "text"),
    [([AMBIGUOUS], LONG_TEXT), ([rf"\p{{L}}{{{180 - n}}}" for n in range(60)], "x")],
    ids=["text", "patterns"],
)
async def test_a_form_from_before_the_limits_opens_times_out_and_completes(
    server, tab, patterns, text
):
    await start(tab, {"properties": {"f0": TEXT, "ssn": PRIVATE}}, data={"f0": text, "ssn": SSN})
    export = await server.wire.export_session("s1")
    schema = export["state"]["forms"]["f"]["schema"]
    schema["properties"] |= with_patterns(patterns)["properties"]
    await server.wire.import_session("old", export)

    old = await server.tab("old")
    with refused("too_large"):
        await old.op("form.submit", formId="f")
    await server.clock.advance(minutes=30)
    await old.sync()
    assert (await old.query("form", formId="f"))["data"] == {"f0": text}
    await old.op("form.fail", formId="f", errors={"f0": "No."})
    await old.op("form.complete", formId="f")
    await start(old, {"properties": {"f0": TEXT}})
    assert await error_of(old, "f0", 1) == "Enter text."


def if_yes(name, then):
    return {"if": {"properties": {name: {"const": True}}, "required": [name]}, "then": then}


async def submitted(tab):
    await tab.op("form.submit", formId="f")
    return tab.state["forms"]["f"]


@pytest.mark.parametrize("place", ["", "inner."])
async def test_500_fields_with_250_rules_are_within_a_users_limits(ada, place):
    rules = [if_yes(f"q{n}", {"required": [f"a{n}"]}) for n in range(250)]
    fields = {f"{kind}{n}": {"maxLength": 1} for n in range(250) for kind in "qa"}
    schema = {"properties": fields, "allOf": rules}
    data = {f"q{n}": True for n in range(250)} | {f"a{n}": "x" for n in range(1, 250)}
    if place:
        schema, data = {"properties": {"inner": schema}}, {"inner": data}
    await start(ada, schema, data=data)
    assert await error_of(ada, f"{place}a1", "long") == "Enter at most 1 character."
    assert set((await submitted(ada))["validation"]["errors"]) == {f"{place}a0", f"{place}a1"}


@pytest.mark.parametrize("order", [1, -1])
async def test_a_long_chain_of_rules_is_followed_to_its_end(ada, order):
    links = [if_yes(f"q{n}", {"properties": {f"q{n + 1}": {"default": True}}}) for n in range(250)]
    await start(ada, {"properties": {"q0": {"default": True}}, "allOf": links[::order]})
    assert len(ada.state["forms"]["f"]["data"]) == 251
    await error_of(ada, "q1", False)
    assert (await submitted(ada))["data"] == {"q0": True, "q1": False}


async def test_no_default_is_written_in_a_branch_that_another_default_switches_off(ada):
    unless = if_yes("member", True) | {"else": {"properties": {"fee": {"default": 5}}}}
    rules = [unless, if_yes("staff", {"properties": {"member": {"default": True}}})]
    either = [{"properties": {name: {"default": 1}}} for name in "ab"]
    await start(ada, {"allOf": rules, "anyOf": either}, data={"staff": True})
    assert ada.state["forms"]["f"]["data"] == {"staff": True, "member": True}
