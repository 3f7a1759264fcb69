"""What is on the screen at Submit is what the backend gets, or the person is told."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from harness import make_token
from harness.page import control, until

TEXT = {"type": "string"}
ROWS = {"type": "array", "items": {"type": "object", "properties": {"a": TEXT, "b": TEXT}}}
SCRIPT = """<script type="module">
import { connect } from "/v1/client/index.js";
import { bindForm } from "/v1/client/forms.js";

window.wire = connect(%s);
window.session = wire.session("s1");
window.form = session.form("f");
const drawn = document.querySelector("sessionwire-form");
if (drawn) drawn.form = form;
else bindForm(document.forms[0], form);
</script>"""


class Forms:
    """One form, and pages on it whose network can be cut."""

    def __init__(self, site, network):
        self.site, self.network = site, network

    async def start(self, properties, data=None, **schema):
        self.backend = await self.site.server.tab()
        await self.op("start", formType="t", schema={"properties": properties, **schema}, data=data)

    async def op(self, verb, **args):
        await self.backend.op(f"form.{verb}", formId="f", **args)

    async def open(self, html="<sessionwire-form></sessionwire-form>", sub="ada", direct=False):
        options = {"url": "/" if direct else self.network.url, "token": make_token(sub, "user")}
        page = await self.site.open(html + SCRIPT % json.dumps(options))
        await self.settle(page)
        return page

    async def settle(self, *pages):
        for page in pages:
            await until(page, "window.session?.status === 'live' && !session.unsent")
        await self.backend.sync()
        for page in pages:
            await until(page, f"session.seq >= {self.backend.seq}")
        return self.backend.state["forms"]["f"]

    async def submit(self, page):
        await button(page, "Submit").click()
        return await self.submitted(page)

    async def submitted(self, page):
        form = await self.settle(page)
        assert form["status"] == "submitted", (form["validation"], form.get("review"))
        return form["data"]

    async def go_offline(self, page):
        self.network.refusing = True
        await self.network.cut()
        await until(page, "wire.status === 'offline'")

    async def come_back(self, page):
        self.network.refusing = False
        await until(page, "(dispatchEvent(new Event('online')), wire.status === 'online')")
        return await self.settle(page)


@pytest.fixture
def forms(site, network):
    return Forms(site, network)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def error(page, field):
    return page.locator(f'[data-error-for="{field}"]')


def notice(page, field=""):
    return page.locator(f'[data-notice-for="{field}"]')


async def reload(page):
    stored = (
        "import('/v1/client/storage.js').then((m) => m.indexedDbAdapter().read('')).then(String)"
    )
    await page.evaluate("dispatchEvent(new Event('pagehide'))")
    text = await page.evaluate(stored)
    await page.reload()
    return text


@pytest.mark.parametrize(
    ("lang", "right", "wrong"),
    [
        (
            "en",
            {"1,200.50": 1200.5, " 1 200 ": 1200, "\uff11\uff12": 12, "\u2212.5": -0.5},
            {"1200,50": "ambiguous"},
        ),
        ("de", {"1200,50": 1200.5, "1.200": 1200, "1.5": 1.5}, {"1,200.50": "ambiguous"}),
        ("fr", {"1 200,5": 1200.5}, {"1.200": "ambiguous", "12k": "a number", "3+": "a number"}),
        ("en-IN", {"12,34,567": 1234567}, {"10000-12000": "a number", "1" * 19: "digits"}),
    ],
)
async def test_numbers_are_read_as_the_page_writes_them(forms, lang, right, wrong):
    await forms.start({"n": {"type": "number"}})
    html = f'<form lang="{lang}"><input name="n" type="number"><button>Submit</button></form>'
    page = await forms.open(html)
    for text, words in wrong.items():
        await control(page, "n").fill(text)
        await button(page, "Submit").click()
        await expect(error(page, "n")).to_contain_text(words)
        await expect(control(page, "n")).to_be_focused()
    for text, number in right.items():
        await control(page, "n").fill(text)
        await page.mouse.wheel(0, 100)
        assert (await forms.settle(page))["data"] == {"n": number}
    assert await forms.submit(page) == {"n": number}


async def test_dates_are_whole_and_keep_their_zone(forms):
    await forms.start({"born": TEXT | {"format": "date"}, "at": TEXT | {"format": "date-time"}})
    page = await forms.open()
    device = await page.context.new_cdp_session(page)
    await device.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    await control(page, "at").fill("2030-01-02T09:30")
    for keys, words in [("0314", "Complete this"), ("031485", "four digits")]:
        await control(page, "born").blur()
        await control(page, "born").press_sequentially(keys)
        await button(page, "Submit").click()
        await expect(error(page, "born")).to_contain_text(words)
    await control(page, "born").fill("1985-03-14")
    assert await forms.submit(page) == {"born": "1985-03-14", "at": "2030-01-02T09:30:00+05:30"}


async def test_defaults_hidden_fields_and_choices_taken_back(forms):
    properties = {
        "land": TEXT | {"default": "DE"},
        "id": TEXT | {"readOnly": True},
        "size": {"enum": ["s", "m"]},
        "pet": {"type": "boolean"},
        "pin": TEXT | {"x-secret": True},
        "tags": {"type": "array", "items": TEXT},
    }
    rule = {"if": {"properties": {"pet": {"const": True}}, "required": ["pet"]}}
    then = {"properties": {"breed": TEXT}, "required": ["breed"]}
    await forms.start(properties, {"id": "7", "pin": "1"}, required=["tags"], **rule, then=then)
    page = await forms.open()
    await expect(control(page, "land")).to_have_value("DE")
    await expect(control(page, "id")).not_to_be_editable()
    await control(page, "pet").check()
    await control(page, "breed").fill("pug")
    await forms.settle(page)
    await forms.go_offline(page)
    await control(page, "pet").uncheck()
    await page.get_by_label("M", exact=True).check()
    for _ in range(2):
        await button(page, "Clear").first.click()
    await button(page, "Add to Tags").click()
    await button(page, "Submit").click()
    await forms.come_back(page)
    assert await forms.submitted(page) == {"land": "DE", "id": "7", "pet": False, "tags": []}


async def test_a_queued_submit_locks_the_form_and_submits_only_what_it_showed(forms):
    await forms.start({"a": TEXT, "b": TEXT, "mail": {"x-sensitive": True}}, {"mail": "hush"})
    page = await forms.open()
    await forms.go_offline(page)
    await control(page, "a").fill("mine")
    await button(page, "Submit").click()
    assert "hush" not in await reload(page)
    await expect(page.get_by_role("status")).to_contain_text("queued")
    await expect(control(page, "a")).not_to_be_editable()

    await forms.op("set", field="b", value="theirs")
    assert (await forms.come_back(page))["status"] == "open"
    await expect(notice(page, "b")).to_contain_text("changed just before")
    await expect(control(page, "b")).to_be_focused()
    assert await forms.submit(page) == {"a": "mine", "b": "theirs", "mail": "hush"}


async def test_offline_edits_keep_their_rows_and_their_ticks(forms):
    extras = {"type": "array", "items": {"enum": ["x", "y", "z"]}}
    await forms.start({"rows": ROWS, "extras": extras}, {"rows": [{"a": n} for n in "123"]})
    page, other = await forms.open(), await forms.open(sub="bo", direct=True)
    await page.bring_to_front()
    await forms.go_offline(page)
    await control(page, "rows.0.b").fill("gone")
    await button(page, "Remove Rows 1").click()
    await control(page, "rows.0.b").fill("two")
    await control(page, "rows.1.b").fill("three")
    await button(page, "Add to Rows").click()
    await page.keyboard.type("mine")
    await page.get_by_label("Z").check()

    await other.bring_to_front()
    await control(other, "rows.1.a").fill("II")
    await button(other, "Remove Rows 3").click()
    await button(other, "Add to Rows").click()
    await other.keyboard.type("theirs")
    await other.get_by_label("X", exact=True).check()
    await forms.settle(other)
    await page.bring_to_front()
    rows = [{"a": "II", "b": "two"}, {"a": "theirs"}, {"a": "mine"}]
    assert (await forms.come_back(page))["data"] == {"rows": rows, "extras": ["x", "z"]}
    await expect(notice(page)).to_contain_text("three")
    await button(page, "Restore").click()
    assert (await forms.submit(page))["rows"] == [*rows, {"b": "three"}]


async def test_two_texts_in_one_field_never_mix_and_the_lost_one_comes_back(forms):
    await forms.start({"a": TEXT, "b": TEXT})
    page = await forms.open()
    await page.evaluate("() => { const now = Date.now(); Date.now = () => now; }")  # No pauses.
    await control(page, "a").press_sequentially("mi")
    for typed in ("ne", ""):
        await forms.settle(page)
        await forms.op("set", field="a", value="theirs")
        await expect(control(page, "a")).to_have_value("theirs")
        await page.keyboard.type(typed)
        await expect(control(page, "a")).to_have_value("mine" if typed else "theirs")
    await control(page, "b").press_sequentially("more keys")
    await expect(notice(page, "a")).to_contain_text("“mine”")
    await button(page, "Restore").click()
    assert await forms.submit(page) == {"a": "mine", "b": "more keys"}


async def test_a_tab_stays_on_the_step_being_edited_when_another_moves_on(forms):
    await forms.start({"a": TEXT, "b": TEXT}, **{"x-steps": [["a"], ["b"]]})
    page = await forms.open()
    await control(page, "a").press_sequentially("ha")
    await forms.op("step", step=2)
    await forms.settle(page)
    await page.keyboard.type("lf")
    await expect(page.get_by_text("Step 1 of 2")).to_be_visible()
    await button(page, "Next").dblclick()
    await expect(control(page, "b")).to_be_focused()
    form = await forms.settle(page)
    assert (form["status"], form["data"]) == ("open", {"a": "half"})


async def test_an_offline_reload_keeps_all_but_the_sensitive_and_names_that(forms):
    person = {"properties": {"name": TEXT, "ssn": TEXT | {"x-sensitive": True, "title": "SSN"}}}
    people = {"type": "array", "items": person}
    await forms.start({"people": people}, {"people": [{"name": "Ann", "ssn": "hush 1"}]})
    page = await forms.open()
    await forms.go_offline(page)
    await button(page, "Add to People").click()
    await control(page, "people.1.ssn").fill("hush 2")
    await control(page, "people.1.name").fill("Bo")
    await expect(notice(page)).to_contain_text("SSN can't be kept")
    await expect(page.get_by_role("status")).to_have_text("You're offline.")
    assert "hush" not in await reload(page)
    await expect(control(page, "people.1.name")).to_have_value("Bo")
    await expect(control(page, "people.0.ssn")).to_have_attribute("placeholder", "Saved")
    await expect(notice(page, "people.1.ssn")).to_contain_text("Enter it again")
    await control(page, "people.1.ssn").fill("hush 3")
    await button(page, "Submit").click()
    await forms.come_back(page)
    expected = [{"name": "Ann", "ssn": "hush 1"}, {"name": "Bo", "ssn": "hush 3"}]
    assert await forms.submitted(page) == {"people": expected}
    await expect(page.locator("[part=notice]")).to_have_count(0)


async def test_what_is_older_than_a_day_is_offered_back(forms):
    await forms.start({"a": TEXT, "rows": ROWS})
    page = await forms.open()
    await forms.go_offline(page)
    await control(page, "a").press_sequentially("old")
    await button(page, "Add to Rows").click()
    await page.keyboard.type("row")
    await button(page, "Submit").click()
    await page.add_init_script("const { now } = Date; Date.now = () => now() + 25 * 3600e3")
    await reload(page)
    assert (await forms.come_back(page))["data"] == {}
    await reload(page)
    await expect(notice(page)).to_contain_text("A: old")
    await button(page, "Restore").click()
    assert await forms.submit(page) == {"a": "old", "rows": [{"a": "row"}]}


async def test_the_idle_timeout_warns_can_be_postponed_and_asks_for_the_answer_again(forms):
    steps = {"x-steps": [["phone"], ["b"]]}
    await forms.start({"phone": TEXT | {"x-sensitive": True}, "b": TEXT}, {"phone": "1"}, **steps)
    await forms.op("step", step=2)
    clock = forms.site.server.clock
    await clock.advance(29 * 60)
    await forms.backend.sync()
    page = await forms.open()
    await button(page, "I'm still here").click()
    await expect(notice(page)).to_be_empty()
    await clock.advance(29 * 60)
    assert (await forms.settle(page))["data"] == {"phone": "1"}

    await clock.advance(60)
    await expect(notice(page)).to_contain_text("Phone was cleared")
    await button(page, "Submit").click()
    await expect(control(page, "phone")).to_be_focused()
    await page.keyboard.type("2")
    await button(page, "Next").click()
    assert await forms.submit(page) == {"phone": "2"}


async def test_a_tab_submits_the_password_that_it_shows(forms):
    await forms.start({"pin": TEXT | {"x-secret": True}})
    page = await forms.open()
    await control(page, "pin").fill("shown")
    await forms.settle(page)
    await forms.go_offline(page)
    await button(page, "Submit").click()
    await forms.op("set", field="pin", value="other")
    assert (await forms.come_back(page))["status"] == "submitted"
    assert await forms.backend.query("secrets", formId="f") == {"pin": "shown"}
    await expect(page.locator("[part=notice]")).to_have_count(0)


async def test_own_markup_starts_the_form_and_keeps_its_checks(forms):
    names = ["given", "rendered", "typed", "source", "script"]
    await forms.start(dict.fromkeys(names, TEXT) | {"rows": ROWS}, {"given": "data"})
    page = await forms.open(
        """<form><input name="given" value="markup"><input name="rendered" value="server">
        <input name="typed"><input name="source" type="hidden" value="ad"><input name="script">
        <input name="csrf" type="hidden" value="k"><input name="rows.1.a" value="second">
        <input name="terms" type="checkbox" required>
        <button type="reset">Reset</button><button>Submit</button></form>
        <script>document.forms[0].typed.value = "early"</script>"""
    )
    start = {"given": "data", "rendered": "server", "source": "ad", "rows": [{}, {"a": "second"}]}
    assert (await forms.settle(page))["data"] == start | {"typed": "early"}
    await control(page, "given").fill("changed")
    await button(page, "Reset").click()
    await expect(control(page, "given")).to_have_value("data")
    assert (await forms.settle(page))["data"] == start

    await page.evaluate("document.forms[0].script.value = 'quiet'")
    await page.evaluate("document.forms[0].source.value = 'mail'")
    await button(page, "Submit").click()
    await expect(control(page, "terms")).to_be_focused()
    await control(page, "terms").check()
    rest = {"source": "mail", "script": "quiet", "rows": [{"a": "second"}]}
    assert await forms.submit(page) == start | rest


async def test_double_clicks_delayed_errors_and_the_focus(forms):
    properties = {"mail": TEXT | {"format": "email"}, "rows": ROWS | {"minItems": 1}}
    await forms.start(properties, {"rows": [{"a": "1"}, {"a": "2"}]}, required=["rows"])
    page = await forms.open(
        """<sessionwire-form></sessionwire-form><script>
        for (const capture of [true, false])
          document.addEventListener("keydown", (e) => e.key === "a" && e.preventDefault(), capture)
        </script>"""
    )
    await control(page, "mail").press_sequentially("a")
    assert (await forms.settle(page))["validation"]["errors"].keys() == {"mail"}
    await page.evaluate("new Promise(requestAnimationFrame)")
    await expect(error(page, "mail")).to_be_empty()
    await button(page, "Remove Rows 1").dblclick()
    await expect(error(page, "mail")).to_have_text("Enter an email address.")
    assert (await forms.settle(page))["data"] == {"mail": "a", "rows": [{"a": "2"}]}

    await control(page, "mail").fill("")
    await button(page, "Remove Rows 1").click()
    await button(page, "Submit").click()
    await expect(error(page, "rows")).not_to_be_empty()
    await expect(button(page, "Add to Rows")).to_be_focused()
    await page.keyboard.press("Enter")
    await page.keyboard.type("x")
    await forms.submit(page)
    await forms.op("fail", errors={"": "We are closed."})
    await expect(page.get_by_text("We are closed.")).to_be_focused()
    await forms.submit(page)
    await forms.op("fail")
    await expect(page.get_by_text("didn't go through")).to_be_focused()


async def test_a_browsers_storage_of_version_1_opens_and_is_sent(forms):
    await forms.start({"a": TEXT, "rows": ROWS}, {"rows": [{"a": "1"}, {"a": "2"}]})
    text = (Path(__file__).parent / "storage-1.json").read_text(encoding="utf-8")
    entries = json.loads(text.replace("SERVER", quote(forms.network.url, safe="")))
    writer = await forms.site.open()
    await writer.evaluate(
        """async (entries) => (await import("/v1/client/storage.js")).indexedDbAdapter().write(
          Object.entries(entries).map(([key, text]) => [key, text.replace(/^\\d+/, Date.now())]),
        )""",
        entries,
    )
    page = await forms.open()
    rows = [{"a": "2", "b": "two"}, {"a": "3"}]
    assert await forms.submitted(page) == {"a": "queued", "rows": rows}
    await expect(control(page, "rows.0.b")).to_have_value("two")


async def test_answers_that_a_page_cant_show_are_named_and_kept(forms):
    marked = {"x-sensitive": True}
    ills = {"type": "array", "items": {"enum": ["a", "b"]}} | marked
    properties = {"smoker": {"type": "boolean"} | marked, "ills": ills, "pills": ills}
    await forms.start(properties, {"smoker": True, "ills": ["a"]})
    page = await forms.open()
    await control(page, "pills").first.check()
    await forms.settle(page)
    await forms.go_offline(page)
    await reload(page)
    for field in properties:
        await expect(notice(page, field)).to_have_text(
            re.compile(r"^\w+ has a saved answer[^.]*\. Clear$")
        )
    await control(page, "pills").last.check()
    await button(page, "Submit").click()
    await forms.come_back(page)
    assert await forms.submitted(page) == {"smoker": True, "ills": ["a"], "pills": ["b"]}


async def test_what_own_markup_leaves_out_is_not_sent_unseen(forms):
    properties = {"a": TEXT, "gift": TEXT, "news": {"type": "boolean", "default": True}}
    await forms.start(properties | {"rows": ROWS}, {"gift": "x", "rows": [{"a": "1"}, {"a": "2"}]})
    page = await forms.open(
        """<form><input name="a" value="Ada"><input name="news" type="checkbox">
        <fieldset hidden disabled><input name="gift"></fieldset><input name="rows.0.a">
        <button>Submit</button></form>"""
    )
    await button(page, "Submit").click()
    await button(page, "Remove Rows 2").click()
    assert await forms.submit(page) == {"a": "Ada", "news": False, "rows": [{"a": "1"}]}


async def test_an_optional_group_can_be_cleared_and_a_backend_error_blocks_next_once(forms):
    address = {
        "properties": {"kind": {"enum": ["home"]}, "city": TEXT},
        "required": ["kind", "city"],
    }
    mail = TEXT | {"format": "email"}
    await forms.start({"mail": mail, "address": address}, **{"x-steps": [["mail"], ["address"]]})
    page = await forms.open()
    await control(page, "mail").fill("ada@straße.de ")
    await page.keyboard.press("Enter")
    await page.get_by_label("Home").check()
    await page.locator("[data-action=clear][data-field=address]").click()
    assert await forms.submit(page) == {"mail": "ada@straße.de"}
    await forms.op("fail", errors={"mail": "Try again."})
    await button(page, "Next").click()
    await expect(control(page, "mail")).to_be_focused()
    await button(page, "Next").click()
    assert await forms.submit(page) == {"mail": "ada@straße.de"}
