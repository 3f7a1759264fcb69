"""`x-secret` fields in `<sessionwire-form>`, against the masks that the server makes."""

import json

from playwright.async_api import expect
from pydantic import BaseModel, Field, SecretStr

from harness.page import ADA, control, eventually, until

PAGE = f"""<sessionwire-form session="s1" form-id="f" token="{ADA}"></sessionwire-form>
<script type="module" src="/v1/client/forms.js"></script>"""
SESSION = "document.querySelector('sessionwire-form').form?.session"
STORAGE = """async () => {
  const result = (ask) => new Promise((done) => (ask.onsuccess = () => done(ask.result)));
  const found = [{ ...localStorage }, { ...sessionStorage }, document.cookie];
  for (const { name } of await indexedDB.databases()) {
    const db = await result(indexedDB.open(name));
    for (const store of db.objectStoreNames)
      found.push(await result(db.transaction(store).objectStore(store).getAll()));
    db.close();
  }
  return JSON.stringify(found);
}"""


class Login(BaseModel):
    password: SecretStr = Field(min_length=8)
    name: str


class Card(BaseModel):
    number: str
    code: str


class Wallet(BaseModel):
    logins: list[Login] = []
    pins: list[SecretStr] = []
    card: Card = Field(json_schema_extra={"x-secret": True})


async def started(site, model, **args):
    tab = await (await site.start()).tab()
    await tab.op("form.start", formId="f", formType="t", schema=model.model_json_schema(), **args)
    return tab


async def opened(site):
    return await settled(await site.open(PAGE))


async def settled(page):
    await until(page, f"{SESSION}?.status === 'live' && !{SESSION}.unsent")
    return page


async def says(page, name, text, *, saved):
    await expect(control(page, name)).to_have_value(text)
    has = expect(control(page, name))
    await (has.to_have_attribute if saved else has.not_to_have_attribute)("placeholder", "Saved")


async def test_a_password_is_typed_in_one_tab_and_saved_in_all(site):
    tab = await started(site, Login)
    two, one = await opened(site), await opened(site)
    await expect(control(one, "password")).to_have_attribute("type", "password")
    await control(one, "password").fill("sesame")
    await expect(two.get_by_text("Enter at least 8 characters.")).to_be_attached()
    await control(one, "password").press_sequentially(" seed")
    await control(one, "name").fill("Augusta")
    await says(await settled(one), "password", "sesame seed", saved=True)
    await says(two, "password", "", saved=True)
    assert await tab.query("secrets", formId="f") == {"password": "sesame seed"}

    await two.reload()
    await says(await settled(two), "password", "", saved=True)
    await two.bring_to_front()
    await two.get_by_role("button", name="Submit").click()
    await expect(control(one, "name")).not_to_be_editable()
    await settled(two)
    assert await tab.query("secrets", formId="f") == {"password": "sesame seed"}
    assert tab.state["forms"]["f"]["status"] == "submitted"
    await tab.op("form.complete", formId="f")
    await expect(control(one, "password")).to_have_value("")


async def test_an_unsent_secret_is_not_in_storage_and_a_lost_one_is_asked_for_again(site):
    tab = await started(site, Login)
    page = await opened(site)
    await site.server.stop()
    await until(page, f"{SESSION}.status !== 'live'")
    await control(page, "password").fill("sesame seed")
    await control(page, "name").fill("Augusta")
    while "Augusta" not in (stored := await page.evaluate(STORAGE)):
        assert "sesame" not in stored
    assert "sesame" not in stored

    await site.server.start()
    await page.evaluate("dispatchEvent(new Event('online'))")
    await settled(page)
    tab = await site.server.tab()
    assert await tab.query("secrets", formId="f") == {"password": "sesame seed"}
    assert "sesame" not in await page.evaluate(STORAGE)
    await site.server.clock.advance(30 * 60)
    await says(page, "password", "", saved=False)


async def test_secrets_in_rows_and_objects(site):
    logins = [{"name": "a", "password": "first secret"}, {"name": "b"}]
    tab = await started(site, Wallet, data={"logins": logins, "pins": [""]})
    page = await opened(site)
    await says(page, "pins.0", "", saved=False)
    await control(page, "pins.0").press_sequentially("123")
    await control(page, "logins.1.password").fill("second secret")
    await control(page, "logins.1.name").press_sequentially("ob")
    await control(page, "card.number").press_sequentially("4242")
    await says(await settled(page), "card.number", "4242", saved=True)
    await says(page, "card.code", "", saved=False)

    await page.locator('[data-action=remove][data-field="logins.0"]').click()
    await says(await settled(page), "logins.0.password", "second secret", saved=True)
    assert await tab.query("secrets", formId="f") == {
        "logins.0.password": "second secret",
        "pins.0": "123",
        "card": {"number": "4242"},
    }
    assert "second secret" not in json.dumps(tab.events)

    # What was typed here is no longer the secret.
    await tab.op("form.set", formId="f", field="card", value={"number": "5555"})
    await says(page, "card.number", "", saved=True)


async def test_a_late_mark_keeps_an_answer_out_of_storage_and_off_a_left_form(site):
    tab = await (await site.start(form_ttl="1s")).tab()
    fields = {"name": {"type": "string"}, "pin": {"type": "string"}}
    schema = {"type": "object", "properties": fields}
    data = {"name": "Ada", "pin": "HUSH"}
    await tab.op("form.start", formId="f", formType="t", schema=schema, data=data)
    await tab.op("form.submit", formId="f")
    fields["pin"]["x-sensitive"] = True
    await tab.op("form.start", formId="f", formType="t", schema=schema)
    page = await site.open(PAGE.replace("form-id", "readonly form-id"))
    await expect(control(page, "pin")).to_have_value("HUSH")
    await page.evaluate(
        "dispatchEvent(new Event('pagehide')), dispatchEvent(new Event('pageshow'))"
    )
    stored = await eventually(page, STORAGE, lambda stored: "Ada" in stored)
    assert "HUSH" not in stored

    await tab.op("form.complete", formId="f")
    await expect(page.locator("form")).to_have_attribute("data-status", "completed")
    await site.server.clock.advance(2)
    await expect(control(page, "pin")).to_have_value("")
    await expect(control(page, "name")).to_have_value("Ada")
    await site.server.wire.erase("s1")
    await expect(control(page, "name")).to_have_value("")
