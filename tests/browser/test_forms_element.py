"""`<sessionwire-form>`, which draws a form from its schema."""

import enum
import json
from typing import Literal

from playwright.async_api import expect
from pydantic import BaseModel, Field

from harness import make_token
from harness.browser import load_axe
from harness.page import ADA, eventually, until

PAGE = """<meta http-equiv="Content-Security-Policy" content="default-src 'self'; img-src data:;
  require-trusted-types-for 'script'">
<main><h1>Quote</h1>
<sessionwire-form session="s1" form-id="f" token="%s" %s></sessionwire-form></main>
<script type="module" src="/v1/client/forms.js"></script>"""
FORM = "document.querySelector('sessionwire-form').form"


class Cover(enum.StrEnum):
    BASIC = "basic"
    FULL = "full"


class Address(BaseModel):
    zip: str = Field(description="Where the car is kept.")


class Driver(BaseModel):
    name: str
    age: int | None = None


class Card(BaseModel):
    kind: Literal["card"]
    holder: str


class Invoice(BaseModel):
    kind: Literal["invoice"]
    reference: int


class Quote(BaseModel):
    email: str = Field(json_schema_extra={"format": "email"})
    address: Address
    cover: Cover
    previous: Cover | None = None
    drivers: list[Driver] = []
    extras: list[Literal["glass", "towing"]] = []
    payment: Card | Invoice = Field(discriminator="kind")
    garage: bool


STEPS = {"x-steps": [["email", "address", "cover", "previous"], ["drivers"]]}


async def start(site, schema, **args):
    backend = await (await site.start()).tab()
    await backend.op("form.start", formId="f", formType="f", schema=schema, **args)
    return backend


async def drawn(site, attributes="", token=ADA):
    page = await site.open(PAGE % (token, attributes))
    await expect(page.locator("form")).to_be_visible()
    return page


async def settled(backend, *pages):
    for page in pages:
        await until_sent(page)
    await backend.sync()
    return backend.state["forms"]["f"]


async def until_sent(page):
    await eventually(page, f"!{FORM}.session.unsent")  # The policy forbids what `until` does.


async def check_accessibility(page):
    await load_axe(page)
    found = await page.evaluate("axe.run({resultTypes: ['violations']}).then((r) => r.violations)")
    assert [(fault["id"], [node["html"] for node in fault["nodes"]]) for fault in found] == []


async def test_a_pydantic_model_from_the_first_step_to_completion(site):
    backend = await start(site, Quote.model_json_schema() | STEPS)
    page = await drawn(site)
    operator = await drawn(site, "readonly", make_token("olga", "viewer"))
    await page.set_viewport_size({"width": 320, "height": 700})
    await operator.emulate_media(color_scheme="dark")
    await page.bring_to_front()  # A tab behind another has one frame a second.
    field, button = page.get_by_label, lambda name: page.get_by_role("button", name=name)

    await field("Email").fill("ada@example.com")
    await expect(operator.get_by_text("Someone is here")).to_be_visible()
    await expect(operator.get_by_label("Email")).not_to_be_editable()
    await button("Next").click()
    await expect(field("Zip")).to_be_focused()
    await expect(field("Zip")).to_have_attribute("aria-invalid", "true")
    await check_accessibility(page)
    await field("Zip").fill("01234")
    await field("Full", exact=True).check()
    await field("Previous").select_option("Basic")
    await button("Next").click()
    await expect(page.get_by_text("Step 2 of 2")).to_be_visible()
    await button("Add to Drivers").click()
    await page.keyboard.type("Ada")
    await field("Age", exact=True).fill("36")
    await field("Towing").check()
    await field("Invoice").check()
    await expect(field("Holder")).to_have_count(0)
    await field("Reference").fill("7")
    await check_accessibility(operator)
    assert await page.evaluate("document.documentElement.scrollWidth") == 320

    await backend.op("form.set", formId="f", field="email", value="ada@")
    await button("Submit").click()
    await expect(field("Email")).to_be_focused()
    await field("Email").fill("ada@example.com")
    await button("Next").click()
    await button("Submit").click()
    await expect(page.get_by_role("status")).to_contain_text("Submitted")
    assert Quote(**(await settled(backend))["data"]) == Quote(
        email="ada@example.com",
        address=Address(zip="01234"),
        cover=Cover.FULL,
        previous=Cover.BASIC,
        drivers=[Driver(name="Ada", age=36)],
        extras=["towing"],
        payment=Invoice(kind="invoice", reference=7),
        garage=False,
    )
    await backend.op("form.fail", formId="f", errors={"payment.reference": "Unknown."})
    await expect(page.get_by_role("status")).to_contain_text("didn't go through")
    await expect(field("Reference")).to_have_accessible_description("Unknown.")
    await backend.op("form.complete", formId="f")
    await expect(page.get_by_role("status")).to_contain_text("Thank you")
    await expect(page.locator("form")).to_be_hidden()
    await expect(operator.get_by_label("Zip")).to_have_value("01234")


async def test_an_edit_stays_with_its_row(site):
    rows = [{"name": name} for name in ["Ann", "Bo", "Cy"]]
    backend = await start(site, Quote.model_json_schema(), data={"drivers": rows})
    await site.browser.add_init_script(
        """const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (frame) {
          window.held ? held.push(() => send.call(this, frame)) : send.call(this, frame);
        };
        window.release = () => (held.forEach((send) => send()), (held = null));"""
    )
    page = await drawn(site)
    names = page.get_by_label("Name")

    async def type_during(text, op, **args):
        await page.evaluate("held = []")
        await page.keyboard.type(text)
        await backend.op(op, formId="f", **args)
        await page.evaluate("release()")
        return (await settled(backend, page))["data"]["drivers"]

    await names.nth(1).press("End")
    rows = await type_during("bby", "form.set", field="drivers.1.age", value=40)
    assert rows[1] == {"name": "Bobby", "age": 40}
    rows = await type_during("!?", "form.remove", field="drivers.0")
    assert rows == [{"name": "Bobby!?", "age": 40}, {"name": "Cy"}]
    await expect(names.first).to_be_focused()
    await expect(names.last).to_have_value("Cy")
    await page.keyboard.type(" B")
    await page.get_by_role("button", name="Remove Driver 2").click()
    assert (await settled(backend, page))["data"]["drivers"] == [{"name": "Bobby!? B", "age": 40}]


async def test_markup_and_prototype_keys_stay_text_and_properties_work(site):
    markup = "<img src=x onerror=alert(1)>"
    text = {"type": "string", "title": markup, "description": markup, "x-message": markup}
    properties = {
        "__proto__": {"properties": {"polluted": text | {"maxLength": 1}}},
        f'"].{markup}': {"enum": [markup, "__proto__"]},
        **{key: {"type": "string"} for key in ["constructor", "hidden", "setAttribute"]},
    }
    page = await site.open("<sessionwire-form></sessionwire-form>")
    await page.evaluate(
        """async ([token, schema]) => {
          const { connect } = await import("/v1/client/index.js");
          Object.assign(document.querySelector("sessionwire-form"), {
            form: connect({ token }).session("s1").form("f"),
            schema: JSON.parse(schema),
            texts: { submit: "<b>Go</b>" },
          });
          await import("/v1/client/forms.js");
        }""",
        [ADA, json.dumps({"title": markup, "properties": properties})],
    )
    await page.get_by_role("textbox").first.fill(markup)
    await page.get_by_role("radio").first.check()
    await page.get_by_label("Constructor").fill("__proto__")
    await page.get_by_text("<b>Go</b>").click()
    await expect(page.locator("[part=error]").first).to_have_text(markup)
    await until(page, f"{FORM}.current.submission.attempts === 1")
    assert (await settled(await site.server.tab(), page))["data"] == {
        "__proto__": {"polluted": markup},
        f'"].{markup}': markup,
        "constructor": "__proto__",
    }
    await expect(page.locator("img, b")).to_have_count(0)
    assert await page.evaluate("({}).polluted") is None
